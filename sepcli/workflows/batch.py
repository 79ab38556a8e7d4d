"""Runs a separation over many recordings and stores the result, for `separate` and `algonquin`."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sepcli.corpus import corpus
from sepcli.corpus.corpus import CorpusOptions
from sepcli.errors import SepcliError, UsageError
from sepcli.features.analysis import FeatureConfig
from sepcli.features.recording import Recording
from sepcli.files.audio import select_excerpt
from sepcli.formats import kaldi
from sepcli.runtime import atomic
from sepcli.runtime.fingerprints import compute_fingerprint
from sepcli.runtime.parallel import ordered_map
from sepcli.runtime.reporting import FailureCollector, log, track_progress
from sepcli.runtime.shards import Shard, assign_shards, rotate_items
from sepcli.separation.outcome import Separation
from sepcli.storage import results
from sepcli.storage.guard import OutputGuard
from sepcli.storage.provenance import InputLocator, System, fingerprint_mixture
from sepcli.storage.result_directory.update import Job, Task, check_same_inputs
from sepcli.storage.result_directory.writing import ResultWriter

type Work = Callable[[str, Recording, int], Separation]
"""`work(id, recording, jobs)`. It runs on several threads at once; a `SepcliError` skips that recording."""
_TRACK_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a")
LONG_RECORDING_S = 60.0
"""A longer recording gets all the threads, so that only one is in memory at a time."""


@dataclass(frozen=True)
class Batch:
    """The inputs, the output, and the options about files and jobs."""

    inputs: tuple[Path, ...]
    output: Path | None
    """A directory or an HDF5 file. None is standard output."""
    reading: CorpusOptions = field(default_factory=CorpusOptions)
    start: float = 0.0
    end: float | None = None
    encoding: str | None = None
    """Of the tracks: by default float, or pcm16 with `kaldi`."""
    kaldi: bool = False
    shard: Shard | None = None
    force: bool = False
    overwrite: bool = False
    jobs: int = 1

    def __post_init__(self) -> None:
        if self.encoding not in (None, "float", "pcm16", "pcm24", "pcm32"):
            raise UsageError(f"encoding={self.encoding!r} must be float, pcm16, pcm24 or pcm32")
        if self.end is not None and self.end <= self.start:
            raise UsageError("--end must be after --start")
        if (self.kaldi or self.track_encoding != "float") and not results.is_directory_output(self.output):
            raise UsageError("--encoding and --kaldi need -o DIRECTORY")
        if self.output and self.output.suffix.lower() in _TRACK_SUFFIXES and not self.output.is_dir():
            raise UsageError(f"each voice has a track, so -o names a directory, such as {self.output.stem}")
        if self.kaldi and self.track_encoding != "pcm16":
            raise UsageError("--kaldi writes 16-bit audio; leave out --encoding")

    @property
    def track_encoding(self) -> str:
        return self.encoding or ("pcm16" if self.kaldi else "float")


class BatchRun:
    """Finds the batch's recordings. `separate_all` then writes those that are not up to date.

    `other_inputs` are the files read besides the recordings, such as the model and the turns.
    """

    def __init__(
        self, batch: Batch, analysis: FeatureConfig, other_inputs: Iterable[Path | None] = ()
    ) -> None:
        self._batch, self._analysis = batch, analysis
        utterances = corpus.find_entries(batch.inputs, batch.reading, analysis)
        self._utterance_ids = {entry.name: entry.id for entry in utterances}
        self.entries = {
            entry.id: entry for entry in sorted(corpus.assign_result_ids(utterances), key=lambda e: e.id)
        }
        """The recordings of all shards, by id."""
        self.guard = OutputGuard([*batch.inputs, *other_inputs], overwrite=batch.overwrite)
        """Protects every input. Check any further output of the command with it."""
        self.guard.add_inputs(entry.path for entry in utterances)
        for path in batch.inputs:
            if (path / "wav.scp").is_file():
                self.guard.add_inputs(path / name for name in kaldi.RESULT_TABLES)
        self._failures = FailureCollector()

    def separate_all(
        self, system: System, work: Work, get_recording_options: Callable[[str], object] = lambda id: None
    ) -> None:
        """Store what `work` returns for each recording. Raises `SkippedInputsError` if any failed.

        `get_recording_options(id)` returns what describes that one recording and is not part of `system`, such as
        its speakers, gains and turns: JSON values, or objects with a complete `repr`.
        """
        batch = self._batch
        system = replace(system, options=system.options | {"encoding": batch.track_encoding})
        job = self._create_job(system, get_recording_options)
        if batch.output and results.is_directory_output(batch.output):
            directory = self.guard.open_directory(batch.output, "result")
            writer = ResultWriter(directory, job, self._analysis, batch.track_encoding)
            self._separate_pending(writer, job, work)
            writer.finish()
        else:
            self._write_hdf5(job, work)
        self._failures.finish(len(self._failures.names.union(job.list_own_ids())))

    def _create_job(self, system: System, get_recording_options: Callable[[str], object]) -> Job:
        batch, output = self._batch, self._batch.output
        if results.is_directory_output(output):
            base_directory = output
        else:
            base_directory = None if output is None or atomic.is_stream(output) else output.parent
        locator = InputLocator(base_directory, batch.reading.audio.channel)
        tasks = {}
        for id, entry in rotate_items(list(self.entries.items()), batch.shard):
            if self._failures.attempt(id, partial(atomic.check_id, id)):
                try:
                    options = get_recording_options(id)
                except SepcliError as error:  # `work` raises it again, for this recording only
                    options = str(error)
                record = locator.locate_entry(entry, self._utterance_ids[id])
                values = system.fingerprint, record.content, batch.start, batch.end, options
                tasks[id] = Task(record, compute_fingerprint(*values))
        shard, tasks = batch.shard, dict(sorted(tasks.items()))
        if shard:
            indices = assign_shards([self.entries[id].estimate_duration() for id in tasks], shard.count)
            for id, index in zip(list(tasks), indices, strict=True):
                tasks[id] = replace(tasks[id], shard=str(Shard(index, shard.count)))
            shard = shard.of(f"{id} {task.fingerprint} {task.shard}" for id, task in tasks.items())
        call = compute_fingerprint(sorted(os.path.realpath(path) for path in batch.inputs))
        return Job(system, tasks, call, shard, batch.force, batch.kaldi)

    def _write_hdf5(self, job: Job, work: Work) -> None:
        from sepcli.storage import hdf5

        output, ids = self._batch.output, job.list_own_ids()
        self.guard.check_hdf5_file(output, "result", job.shard)
        fingerprint = compute_fingerprint({id: job.tasks[id].fingerprint for id in ids}, job.shard)
        if not job.force and hdf5.is_current(output, fingerprint):
            log.info(f"{output} is up to date")
            return
        if output and self.guard.needs_ownership(output):
            with hdf5.read(output, "result") as file:
                check_same_inputs(output, job, results.read_file_states(file).values())
        workspace = atomic.open_workspace(output, resume=not job.force)
        own_job = replace(job, tasks={id: job.tasks[id] for id in ids})
        directory = OutputGuard(overwrite=True).open_directory(workspace, "result")
        writer = ResultWriter(directory, own_job, self._analysis, "float")
        self._separate_pending(writer, own_job, work)
        if (done_ids := [id for id in ids if id not in self._failures.names]) or job.shard:
            writer.pack_hdf5(output, done_ids, job.shard, "" if self._failures.names else fingerprint)
        atomic.remove_path(workspace)

    def _separate_pending(self, writer: ResultWriter, job: Job, work: Work) -> None:
        batch = self._batch
        pending_ids, own_count = writer.begin(), len(job.list_own_ids())
        if len(pending_ids) < own_count:
            log.info(f"{own_count - len(pending_ids)} of {own_count} recordings are up to date")
        seconds = {
            id: max(0.0, min(self.entries[id].estimate_duration(), batch.end or float("inf")) - batch.start)
            for id in pending_ids
        }
        with track_progress(sum(seconds.values()), "s of audio") as advance:

            def attempt(id: str, jobs: int) -> None:
                self._failures.attempt(id, partial(self._separate_recording, id, jobs, writer, work, advance))
                if id in self._failures.names:
                    writer.mark_failed(id)

            short_ids = [id for id in pending_ids if seconds[id] <= LONG_RECORDING_S]
            thread_count = min(batch.jobs, len(short_ids) or 1)
            for _ in ordered_map(partial(attempt, jobs=batch.jobs // thread_count), short_ids, thread_count):
                pass
            for id in pending_ids:
                if seconds[id] > LONG_RECORDING_S:
                    attempt(id, batch.jobs)
        if done := [seconds[id] for id in pending_ids if id not in self._failures.names]:
            log.info(f"recordings separated: {len(done)}, minutes: {sum(done) / 60:.1f}")

    def _separate_recording(
        self, id: str, jobs: int, writer: ResultWriter, work: Work, advance: Callable[[float], object]
    ) -> None:
        batch, entry = self._batch, self.entries[id]
        mixture = select_excerpt(entry.open(), batch.start, batch.end, id)
        separation = work(id, mixture, jobs)
        if batch.start or batch.end:
            separation.report.update(start=batch.start, end=batch.start + mixture.length / mixture.rate)
        is_audio_file = entry.container is None and not atomic.is_stream(entry.path)
        fingerprint = fingerprint_mixture(entry.path, mixture) if is_audio_file else ""
        writer.write_recording(id, mixture, fingerprint, separation, advance)
        for warning in separation.report.get("warnings", ()):
            log.warning(f"{id}: {warning}")
