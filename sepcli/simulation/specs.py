"""The specification of a mixture: everything that is decided before any audio is read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from sepcli.corpus.corpus import CorpusOptions, find_entries
from sepcli.corpus.entry import Entry
from sepcli.corpus.transcripts import TranscriptFinder
from sepcli.errors import SepcliError
from sepcli.formats.recipes import Mixture, Source
from sepcli.models.labels import Span
from sepcli.runtime.fingerprints import compute_fingerprint

_NOMINAL_LABEL_RATE = 16_000
"""Only the words of a transcript are used here, not their times."""


@dataclass(frozen=True, eq=False)
class MixtureSpec:
    """If the sources have no gains, rendering scales them to the mixture's `ratio_db`."""

    mixture: Mixture
    audio: Sequence[Sequence[Entry]]
    """Each source's recording or, in a conversation, the recordings that fill its turns."""
    noise: Entry | None = None
    turns: Sequence[Span] = ()
    """A conversation's turns, labelled with the sources' speakers."""
    pad: bool = False
    """Pad the sources to the longest, instead of cutting them to the shortest."""

    def list_entries(self) -> list[Entry]:
        return [entry for entries in self.audio for entry in entries] + ([self.noise] if self.noise else [])

    def estimate_duration(self) -> float:
        """Seconds, from the headers."""
        if self.turns:
            return self.turns[-1].end
        return (max if self.pad else min)(entry.estimate_duration() for (entry,) in self.audio)

    def compute_fingerprint(self) -> str:
        """Changes whenever the rendered audio may."""
        gains = [source and source.gain for source in (*self.mixture.sources, self.mixture.noise)]
        inputs = [entry.compute_fingerprint() for entry in self.list_entries()]
        return compute_fingerprint(gains, self.mixture.ratio_db, self.turns, self.pad, inputs)


def resolve_recipe(
    mixtures: Sequence[Mixture], roots: Sequence[Path], noise_root: Path | None, options: CorpusOptions
) -> list[MixtureSpec]:
    """Paths start at the first of `roots` in which a source of the recipe exists."""

    def resolve_path(root: Path, source: Source) -> Path:
        path = root.absolute() / source.path
        return path if path.exists() else root.absolute() / source.path.replace("\\", "/")

    @cache
    def index_entries(path: Path, options: CorpusOptions) -> dict[str, Entry]:
        return {entry.id: entry for entry in find_entries([path], options)}

    def find_entry(root: Path, source: Source, options: CorpusOptions) -> Entry:
        path = resolve_path(root, source)
        if path.is_dir() and not source.utterance:
            raise SepcliError(f"{path}: is a directory; a recipe's paths must name audio files")
        entries = index_entries(path, options)
        if source.utterance not in entries and (source.utterance or len(entries) != 1):
            raise SepcliError(
                f"{path}: has no utterance {source.utterance!r}; name one of its {len(entries)} in the column "
                "source_N_utterance"
            )
        return entries[source.utterance or next(iter(entries))]

    sources = [source for mixture in mixtures for source in mixture.sources]
    candidates = (
        root
        for source in sorted(sources, key=lambda source: Path(source.path).is_absolute())
        for root in roots
        if resolve_path(root, source).exists()
    )
    if (root := next(candidates, None)) is None:
        raise SepcliError(
            f"{resolve_path(roots[0], sources[0])}: no such file; give --root the directory where the paths start"
        )
    # LibriMix takes the first channel of WHAM's stereo noises.
    noise_options = replace(options, audio=replace(options.audio, channel=options.audio.channel or 1))
    return [
        MixtureSpec(
            mixture,
            [[find_entry(root, source, options)] for source in mixture.sources],
            find_entry(noise_root or root, mixture.noise, noise_options) if mixture.noise else None,
        )
        for mixture in mixtures
    ]


def add_transcripts(spec: MixtureSpec, finder: TranscriptFinder) -> MixtureSpec:
    """`spec` with the words of each source for which the recipe gives none."""
    if spec.turns:
        return spec
    sources = []
    for source, (entry,) in zip(spec.mixture.sources, spec.audio, strict=True):
        transcript = None if source.transcript else finder.find_transcript(entry, _NOMINAL_LABEL_RATE)
        sources.append(replace(source, transcript=" ".join(transcript.words)) if transcript else source)
    return replace(spec, mixture=replace(spec.mixture, sources=tuple(sources)))


def make_paths_relative(
    specs: Sequence[MixtureSpec], output: Path, root: Path | None, noise_root: Path | None
) -> list[MixtureSpec]:
    """`specs` without absolute paths, since recipes are shared. Others are unchanged.

    Paths then start at `root`, or else the working directory if it contains them all, or else `output`.
    """
    sources = [source for spec in specs for source in (*spec.mixture.sources, spec.mixture.noise) if source]
    if not any(Path(source.path).is_absolute() for source in sources):
        return list(specs)
    paths = {entry.container or entry.path for spec in specs for entry in spec.list_entries()}
    is_inside = not any(os.path.relpath(path).startswith(os.pardir + os.sep) for path in paths)
    root = root or (Path() if is_inside else output)

    def relocate(source: Source, entry: Entry, start: Path) -> Source:
        return replace(source, path=get_relative_path(entry.container or entry.path, start))

    relative_specs = []
    for spec in specs:
        pairs = zip(spec.mixture.sources, spec.audio, strict=True)
        mixture = replace(spec.mixture, sources=tuple(relocate(s, entries[0], root) for s, entries in pairs))
        if mixture.noise and spec.noise:
            mixture = replace(mixture, noise=relocate(mixture.noise, spec.noise, noise_root or root))
        relative_specs.append(replace(spec, mixture=mixture))
    return relative_specs


def get_relative_path(path: Path, start: Path) -> str:
    """`path` relative to `start`. The system resolves `..` from a symbolic link's target, so this does too."""
    relative_path = os.path.relpath(path, start)
    return os.path.relpath(path, start.resolve()) if relative_path.startswith(os.pardir) else relative_path
