"""Writes a reference directory: `mix/`, `s1/`, `s2/`, `recipe.csv` and `turns.rttm`."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from sepcli.files.audio import open_wav_writer
from sepcli.formats.recipes import Mixture, format_recipe, read_recipe
from sepcli.formats.rttm import format_rttm, get_by_recording_id, read_rttm
from sepcli.models.labels import Span
from sepcli.numeric.arrays import Array
from sepcli.runtime import atomic, journal, manifest
from sepcli.runtime.journal import Record
from sepcli.storage.guard import OutputDirectory
from sepcli.storage.references import RECIPE, STATES, TURNS


class ReferenceWriter:
    """Call `begin`, then `write_mixture` for each id that it returns, then `finish`.

    The shards of one `job` may write into a directory at once. Mixtures with other ids are kept.
    """

    def __init__(self, directory: OutputDirectory, mixtures: Sequence[Mixture], job: str) -> None:
        self._directory, self._path, self._job = directory, directory.path, job
        self._mixtures = {mixture.id: mixture for mixture in mixtures}
        self._fingerprints: Mapping[str, str] = {}
        self._audio_directories = [
            "mix",
            "noise",
            *(f"s{n}" for n in manifest.list_track_numbers(self._path)),
        ]

    def _list_new_paths(self, mixture: Mixture) -> list[Path]:
        """The files of the sources, of any noise, and of the mixture."""
        names = [f"s{n + 1}" for n in range(len(mixture.sources))] + ["noise"] * bool(mixture.noise) + ["mix"]
        return self._join_paths(mixture.id, names)

    def _join_paths(self, id: str, directory_names: Iterable[str]) -> list[Path]:
        return [atomic.join_id(self._path / name, id, ".wav") for name in directory_names]

    def _is_up_to_date(self, state: Record) -> bool:
        files = state.get("files")
        return (
            state.get("fingerprint") == self._fingerprints[state["id"]]
            and isinstance(files, dict)
            and self._directory.has_hashes(files)
        )

    def begin(self, fingerprints: Mapping[str, str], *, force: bool) -> list[str]:
        """Check the files to replace, and declare the job. Returns the ids of `fingerprints` to write."""
        self._fingerprints = fingerprints
        states = journal.read(self._path / STATES)
        done_ids = {
            id for id in fingerprints if not force and self._is_up_to_date(states.get(id, {"id": id}))
        }
        pending_ids = [id for id in fingerprints if id not in done_ids]
        for id, mixture in self._mixtures.items():
            paths = self._list_new_paths(mixture)  # also validates the ids of other shards
            if id in fingerprints and id not in done_ids:
                self._directory.check_files({*paths, *self._join_paths(id, self._audio_directories)})
        self._directory.check_files([self._path / RECIPE, self._path / TURNS])
        self._read_rows()
        with self._directory.lock():
            states = journal.read(self._path / STATES)
            for id in self._mixtures:
                state = states.get(id, {"id": id})
                if id in fingerprints or state.get("job") != self._job:
                    states[id] = state | {"job": self._job, "is_done": id in done_ids}
            for id in states.keys() - self._mixtures.keys():
                if not states[id].get("is_done") and not self._join_paths(id, ["mix"])[0].exists():
                    del states[id]
            journal.write_records(self._path / STATES, states.values())
            for name in (manifest.LEGACY_JOURNALS["reference"], ".mix.lock"):
                atomic.remove_path(self._path / name)
        return pending_ids

    def _read_rows(self) -> list[Mixture]:
        path = self._path / RECIPE
        is_readable = self._directory.is_recorded(path) and path.is_file() and path.stat().st_size
        return read_recipe(path, need_paths=False) if is_readable else []

    def write_mixture(
        self, id: str, gains: Sequence[float], blocks: Iterable[Array], *, rate: int, length: int
    ) -> None:
        """Write `blocks` [signals, samples] and their sum."""
        with ExitStack() as staging:
            paths = self._list_new_paths(self._mixtures[id])
            staged_files = {path: staging.enter_context(atomic.stage_file(path)) for path in paths}
            with ExitStack() as stack:
                writers = [
                    stack.enter_context(open_wav_writer(path, rate, length)) for path in staged_files.values()
                ]
                for block in blocks:
                    for write, samples in zip(writers, [*block, block.sum(axis=0)], strict=True):
                        write(samples)
            obsolete_paths = set(self._join_paths(id, self._audio_directories)) - set(paths)
            files = self._directory.commit_files(staged_files, obsolete_paths)
        state = {"id": id, "job": self._job, "is_done": True, "fingerprint": self._fingerprints[id]}
        with self._directory.lock():
            journal.append_records(self._path / STATES, [state | {"files": files, "gains": gains}])

    def finish(self, turns: Mapping[str, Sequence[Span]]) -> int:
        """List the job's mixtures, with the gains that any shard has computed. Returns the count of others."""
        with self._directory.lock():
            states = {state["id"]: state for state in journal.compact(self._path / STATES)}
            rows = {row.id: row for row in self._read_rows() if self._join_paths(row.id, ["mix"])[0].exists()}
            for id, mixture in self._mixtures.items():
                state = states.get(id, {})
                gains = state.get("gains", ()) if state.get("is_done") else ()
                if len(gains) == len(mixture.sources) and mixture.sources[0].gain is None:
                    sources = (replace(s, gain=gain) for s, gain in zip(mixture.sources, gains, strict=True))
                    mixture = replace(mixture, sources=tuple(sources))
                rows[id] = mixture
            turns_path = self._path / TURNS
            has_turns = self._directory.is_recorded(turns_path) and turns_path.is_file()
            stored_turns = read_rttm(turns_path) if has_turns else {}
            all_turns = {
                id: turns[id] if id in turns else get_by_recording_id(stored_turns, id) or () for id in rows
            }
            if any(all_turns.values()):
                self._directory.write_text(
                    turns_path, "".join(format_rttm(*item) for item in all_turns.items())
                )
            else:
                self._directory.delete_files([turns_path])
            self._directory.write_text(self._path / RECIPE, format_recipe(rows.values()))
        self._directory.compact_manifest()
        return len(rows) - len(self._mixtures)
