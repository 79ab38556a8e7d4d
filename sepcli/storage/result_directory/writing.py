"""Writing results. An HDF5 result is first written as a hidden directory, so that it too can be resumed."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.features.recording import Recording
from sepcli.files import audio
from sepcli.formats import kaldi
from sepcli.formats.rttm import format_rttm
from sepcli.numeric.arrays import Array
from sepcli.runtime import atomic, journal, manifest
from sepcli.runtime.reporting import format_names, log
from sepcli.runtime.shards import Shard
from sepcli.separation.outcome import Separation
from sepcli.storage import results
from sepcli.storage.guard import OutputDirectory
from sepcli.storage.result_directory import state as result_state
from sepcli.storage.result_directory.state import (
    DONE,
    FAILED,
    OUTDATED,
    REMOVED,
    STATUS_DESCRIPTIONS,
    RecordingState,
)
from sepcli.storage.result_directory.update import (
    Job,
    ResultUpdate,
    is_turns_input,
    list_recording_paths,
)
from sepcli.storage.results import REPORT, SAMPLE_TYPE, get_frames_path, get_track_path, get_turns_path

_CHUNK_FRAMES = 64


class ResultWriter:
    """Call `begin`, then `write_recording` or `mark_failed` for each id that it returns, then `finish`.

    Threads, and jobs on other hosts, may write into one directory at once, each its own ids.
    """

    def __init__(self, directory: OutputDirectory, job: Job, analysis: FeatureConfig, encoding: str) -> None:
        self._directory, self._job, self._analysis, self._encoding = directory, job, analysis, encoding
        self.path = directory.path
        self._states: dict[str, RecordingState] = {}
        self._track_numbers = manifest.list_track_numbers(self.path)
        self._has_appended = False

    def begin(self) -> list[str]:
        """Check every file that the job may replace, and declare the job. Returns the ids to separate."""
        state_paths = result_state.get_states_path(self.path), self.path / REPORT
        statuses = list(map(manifest.read_status, state_paths))

        def has_concurrent_write() -> bool:
            return statuses != list(map(manifest.read_status, state_paths))

        try:  # without the lock, so that a refused or up-to-date job creates nothing
            update = ResultUpdate(self._directory, self._job)
        except SepcliError:
            if not has_concurrent_write():
                raise
            update = None
        if update is None or update.has_changes:
            with self._directory.lock():
                if update is None or has_concurrent_write():
                    update = ResultUpdate(self._directory, self._job)
                self._apply_update(update)
        self._states = update.states
        for status in (REMOVED, OUTDATED):
            if ids := [id for id, state in sorted(update.states.items()) if state.status == status]:
                log.warning(
                    f"{self.path}: {STATUS_DESCRIPTIONS[status]}, so kept on disk but not listed in {REPORT} "
                    f"or scored: {format_names(ids)}"
                )
        return update.pending_ids

    def _apply_update(self, update: ResultUpdate) -> None:
        """In this order, a kill between two steps leaves nothing that a reader takes for a whole result."""
        self._directory.delete_files(update.obsolete_paths)
        result_state.write_states(self.path, update.states)
        system = json.dumps(self._job.system.to_json(), indent=1)
        atomic.write_text(result_state.get_system_path(self.path), system + "\n")
        journal.write_records(self.path / REPORT, (update.reports[id] for id in sorted(update.reports)))
        for name in (manifest.LEGACY_JOURNALS["result"], results.LEGACY_SHARD_DIRECTORY):
            atomic.remove_path(self.path / name)

    def write_recording(
        self,
        id: str,
        mixture: Recording,
        mixture_fingerprint: str,
        separation: Separation,
        advance: Callable[[float], object],
    ) -> None:
        """Run `separation` and store its output. Clipping is added to its report's `warnings`."""
        system, task, previous = self._job.system, self._job.tasks[id], self._states[id]
        with ExitStack() as stack:
            staged_files: dict[Path, Path] = {}

            def stage_file(path: Path) -> Path:
                return staged_files.setdefault(path, stack.enter_context(atomic.stage_file(path)))

            self._write_blocks(id, mixture, separation, stage_file, advance)
            turns_path = get_turns_path(self.path, id)
            if (separation.turns or separation.is_diarized) and not is_turns_input(
                self._directory, turns_path
            ):
                atomic.write_text(stage_file(turns_path), format_rttm(id, separation.turns))
            obsolete_paths = [
                path
                for path in list_recording_paths(self.path, id, self._track_numbers)
                if path not in staged_files and not is_turns_input(self._directory, path)
            ]
            files = self._directory.commit_files(staged_files, obsolete_paths)
            with self._directory.lock():
                state = replace(
                    previous,
                    status=DONE,
                    system=system.fingerprint,
                    configuration=system.configuration,
                    version=system.version,
                    fingerprint=task.fingerprint,
                    input=vars(task.input),
                    mixture=mixture_fingerprint,
                    files=files,
                    report={"id": id, **separation.report},
                )
                journal.append_records(self.path / REPORT, [state.report])
                self._append_state(state)

    def mark_failed(self, id: str) -> None:
        """Record that `id` could not be separated. Any earlier files stay, outside the result."""
        with self._directory.lock():
            self._append_state(replace(self._states[id], status=FAILED))

    def _append_state(self, state: RecordingState) -> None:
        result_state.append_states(self.path, [state])
        self._states[state.id], self._has_appended = state, True

    def _write_blocks(
        self,
        id: str,
        mixture: Recording,
        separation: Separation,
        stage_file: Callable[[Path], Path],
        advance: Callable[[float], object],
    ) -> None:
        track_count = len(separation.report["speakers"])
        paths = [stage_file(get_track_path(self.path, id, index + 1)) for index in range(track_count)]
        frames_file, peak = None, 0.0
        with ExitStack() as stack:
            writers = [
                stack.enter_context(audio.open_wav_writer(path, mixture.rate, mixture.length, self._encoding))
                for path in paths
            ]
            for block in separation.blocks:
                for write, samples in zip(writers, block.tracks, strict=True):
                    write(samples)
                if self._encoding != "float":
                    peak = max(peak, np.abs(block.tracks).max(initial=0))
                if block.frames and frames_file is None:
                    from sepcli.storage import hdf5  # tracks alone do not need h5py

                    path = stage_file(get_frames_path(self.path, id))
                    frames_file = stack.enter_context(hdf5.create(path, "frames", self._analysis))
                for name, values in block.frames.items():
                    _append_frames(frames_file, name, values)
                advance(block.tracks.shape[1] / mixture.rate)
        if peak > 1:
            warning = f"a track peaks at {peak:.2f} of full scale, and was clipped to fit {self._encoding}"
            separation.report["warnings"] = [*separation.report.get("warnings", ()), warning]

    def finish(self) -> None:
        """Sort the report, compact the journals, and write any Kaldi tables."""
        if self._has_appended:
            with self._directory.lock():
                journal.compact(self.path / REPORT)
                journal.compact(result_state.get_states_path(self.path))
        with suppress(OSError):
            os.utime(self.path / REPORT)  # so that Make, too, takes an up-to-date result as such
        if self._job.as_kaldi:
            with self._directory.lock():
                tracks = _list_kaldi_tracks(self.path, journal.read(self.path / REPORT).values())
                tables = kaldi.format_tables(list(tracks))
                for name, text in tables.items():
                    self._directory.write_text(self.path / name, text)
                self._directory.delete_files(
                    self.path / name for name in kaldi.RESULT_TABLES if name not in tables
                )
        self._directory.compact_manifest()

    def pack_hdf5(
        self, output: Path | None, ids: Sequence[str], shard: Shard | None, fingerprint: str
    ) -> None:
        """Copy the results of `ids` into an HDF5 file. `fingerprint` identifies this job."""
        from sepcli.storage import hdf5

        states = [self._states[id] for id in sorted(ids)]
        with hdf5.create(output, "result", self._analysis, shard) as file:
            file.attrs.update(stamp=fingerprint, system=json.dumps(self._job.system.to_json()))
            file["report"] = hdf5.encode_strings(
                journal.format_record(state.report).rstrip() for state in states
            )
            file["recording_states"] = hdf5.encode_strings(
                json.dumps(vars(replace(state, files={}, report={}))) for state in states
            )
            for state in states:
                result = results.open_in_directory(self.path, state.report)
                group = file.create_group(results.get_group_name(state.id))
                tracks = result.tracks()
                samples = group.create_dataset("tracks", (len(tracks), tracks[0].length), SAMPLE_TYPE)
                samples.attrs["rate"] = tracks[0].rate
                for index, track in enumerate(tracks):
                    for start, stop in audio.iterate_block_ranges(track.length):
                        samples[index, start:stop] = track.read(start, stop)
                if turns := result.turns():
                    group["turn_times"] = [(turn.start, turn.end) for turn in turns]
                    group["turn_speakers"] = hdf5.encode_strings(turn.label for turn in turns)
                if (path := get_frames_path(self.path, state.id)).exists():
                    with hdf5.read(path, "frames") as frames:
                        frames.copy("/", group, "frames", without_attrs=True)


def _append_frames(file: Any, name: str, values: Array) -> None:
    """Append `values` [2, T, D] along the frame axis of the dataset `name`."""
    source_count, frame_count, band_count = values.shape
    if name not in file:
        shape, chunks = (source_count, 0, band_count), (1, _CHUNK_FRAMES, band_count)
        file.create_dataset(name, shape, np.float32, maxshape=(source_count, None, band_count), chunks=chunks)
    dataset = file[name]
    start = dataset.shape[1]
    dataset.resize(start + frame_count, axis=1)
    dataset[:, start:] = values


def _list_kaldi_tracks(directory: Path, reports: Iterable[journal.Record]) -> Iterator[kaldi.KaldiTrack]:
    for report in reports:
        for index, speaker in enumerate(report["speakers"]):
            words = report["transcripts"][index] if "transcripts" in report else None
            path = get_track_path(directory, report["id"], index + 1)
            yield kaldi.KaldiTrack(report["id"], index + 1, speaker, path.absolute(), words)
