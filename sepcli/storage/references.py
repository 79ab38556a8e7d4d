"""References: directories from `mix`, LibriMix or wsj0-2mix, and turns in RTTM files."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

from sepcli.corpus.discovery import find_audio_files
from sepcli.corpus.entry import check_unique
from sepcli.errors import SepcliError
from sepcli.features.recording import Recording
from sepcli.files import decoding
from sepcli.files.audio import open_audio
from sepcli.formats.recipes import Mixture, read_recipe
from sepcli.formats.rttm import get_by_recording_id, read_rttm
from sepcli.metrics.segments import SummedRecording
from sepcli.models.labels import Span
from sepcli.runtime import atomic, journal, manifest
from sepcli.runtime.fingerprints import compute_fingerprint, hash_file
from sepcli.runtime.reporting import format_names

RECIPE, TURNS = "recipe.csv", "turns.rttm"
MIXTURE_DIRECTORIES = ("mix", "mix_clean", "mix_both", "mix_single")
STATES = f"{manifest.STATE_DIRECTORY}/reference.jsonl"
"""The journal in which `mix` declares its mixtures, and marks each one that it has written."""


@dataclass(frozen=True)
class Reference:
    """The ground truth of one mixture: its sources, its turns, or both."""

    recipe: Mixture
    source_paths: Sequence[Path] = ()
    mixture_path: Path | None = None
    turns: list[Span] | None = None

    def open_sources(self) -> list[Recording]:
        return [open_audio(path) for path in self.source_paths]

    def open_mixture(self) -> Recording | None:
        """The mixture's file, or else the sum of the sources. None if the reference has no audio."""
        if self.mixture_path:
            return open_audio(self.mixture_path)
        return SummedRecording(self.open_sources()) if self.source_paths else None

    def read_duration(self) -> float:
        """Seconds, from the first source's header or else the last turn; 0 for an unreadable file."""
        if not self.source_paths:
            return max((turn.end for turn in self.turns or ()), default=0.0)
        try:
            return decoding.read_duration(self.source_paths[0], self.recipe.id, None)
        except SepcliError:
            return 0.0

    def compute_fingerprint(self) -> str:
        paths = (*self.source_paths, self.mixture_path)
        return compute_fingerprint(self.recipe, self.turns, [path and hash_file(path) for path in paths])


def list_mixture_directories(directory: Path) -> list[str]:
    """Those of `MIXTURE_DIRECTORIES` that exist in `directory`."""
    return [name for name in MIXTURE_DIRECTORIES if (directory / name).is_dir()]


def _index_audio_files(directory: Path) -> dict[str, Path]:
    depth = len(directory.parts)
    entries = [("/".join((*path.parts[depth:-1], path.stem)), path) for path in find_audio_files(directory)]
    check_unique(entries)
    return dict(entries)


def read_references(
    path: Path, mixtures: str | None = None, recipe: Path | None = None, *, partial: bool = False
) -> dict[str, Reference]:
    """Each mixture's reference, sorted by id, from a directory or an RTTM file.

    Unless `partial`, every mixture that the recipe or any subdirectory lists must be complete.
    """
    names = takewhile(lambda name: (path / name).is_dir(), (f"s{n}" for n in count(1)))
    sources, turns = [_index_audio_files(path / name) for name in names], read_turn_files(path)
    if not (any(sources) or turns):
        raise SepcliError(
            f"{path}: has no audio in s1/ and no RTTM turns, so is not a reference; make one with sepcli mix"
        )
    mixtures = mixtures or next(iter(list_mixture_directories(path)), None)
    mixture_paths = _index_audio_files(path / mixtures) if mixtures else {}
    if recipe is None and (path / RECIPE).is_file():
        recipe = path / RECIPE
    rows = {row.id: row for row in read_recipe(recipe, need_paths=False)} if recipe else {}
    if not partial and not recipe and "reference" in manifest.list_kinds(path):
        raise SepcliError(f"{path}: sepcli mix has not finished here; run it again")
    pending_ids = {id for id, state in journal.read(path / STATES).items() if not state.get("is_done")}
    if pending_ids and not partial:
        raise SepcliError(
            f"{path}: the last sepcli mix has not written {format_names(sorted(pending_ids))}; "
            "run every shard of sepcli mix with the same inputs and options, or give --partial"
        )
    if not any(sources):
        return {
            id: Reference(rows.get(id, Mixture(id)), (), mixture_paths.get(id), turns[id])
            for id in sorted(turns)
        }
    references = {}
    for id in sorted(set(rows).union(mixture_paths, *sources) - pending_ids):
        row = rows.get(id, Mixture(id))
        expected_count = max(len(row.sources), min(2, len(sources)))
        source_paths = [index[id] for index in takewhile(lambda index: id in index, sources)]  # noqa: B023
        if len(source_paths) >= expected_count and (id in mixture_paths or not mixtures):
            references[id] = Reference(
                row, source_paths, mixture_paths.get(id), get_by_recording_id(turns, id)
            )
        elif not partial:
            missing = f"s{len(source_paths) + 1}" if len(source_paths) < expected_count else str(mixtures)
            raise SepcliError(
                f"{path / missing}: has no audio for {id}; run every shard of sepcli mix, or give --partial"
            )
    return references


def is_rttm(path: Path) -> bool:
    return path.suffix.lower() == ".rttm"


def list_turn_files(path: Path) -> dict[Path, str | None]:
    """The RTTM files of a reference, each with the recording id that its name implies, if any."""
    if not path.is_dir():
        return {path: None} if path.exists() else {}
    if (path / TURNS).is_file():
        return {path / TURNS: None}
    root = path / "turns" if (path / "turns").is_dir() or (path / "s1").is_dir() else path
    names = (file.relative_to(root) for file in sorted(root.rglob("*.rttm", case_sensitive=False)))
    return {
        root / name: name.with_suffix("").as_posix()
        for name in names
        if not any(part.startswith(".") for part in name.parts)
    }


def read_turn_files(path: Path) -> dict[str, list[Span]]:
    """Each recording's turns, from an RTTM file or a directory's `turns.rttm`, `turns/` or RTTM files.

    In a directory, a file with at most one recording is that of its name, so an empty file means no speech.
    """
    entries = []
    for file, id in list_turn_files(path).items():
        turns = read_rttm(atomic.get_seekable_path(file))
        if id and len(turns) <= 1:
            turns = {id: next(iter(turns.values()), [])}
        entries += [(id, file, spans) for id, spans in turns.items()]
    check_unique((id, file) for id, file, _ in entries)
    return {id: spans for id, _, spans in entries}
