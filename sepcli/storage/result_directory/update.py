"""Decides what a job changes in a result directory, and refuses a job that would lose data or mix systems."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote

from sepcli.errors import SepcliError
from sepcli.formats import kaldi
from sepcli.runtime import journal, manifest
from sepcli.runtime.journal import Record
from sepcli.runtime.reporting import format_names
from sepcli.runtime.shards import Shard
from sepcli.storage import results
from sepcli.storage.guard import OutputDirectory, raise_refusal
from sepcli.storage.provenance import InputRecord, System
from sepcli.storage.result_directory import state as result_state
from sepcli.storage.result_directory.state import DONE, FAILED, OUTDATED, PENDING, REMOVED, RecordingState
from sepcli.storage.results import REPORT

_LEGACY_UTTERANCE_ID = re.compile(r"[^-]*-(.*)-s\d+")


@dataclass(frozen=True)
class Task:
    """One recording of a job."""

    input: InputRecord
    fingerprint: str
    """Of the system, the input and the recording's own options."""
    shard: str = ""
    """The shard `I/N` that separates it, if the job is sharded."""


@dataclass(frozen=True)
class Job:
    """One call of `separate` or `algonquin`. `tasks` has the recordings of all shards, by id."""

    system: System
    tasks: Mapping[str, Task]
    call: str
    """A fingerprint of the input arguments."""
    shard: Shard | None = None
    force: bool = False
    as_kaldi: bool = False

    def list_own_ids(self) -> list[str]:
        """The recordings of this shard."""
        shard = str(self.shard or "")
        return [id for id, task in self.tasks.items() if task.shard == shard]


def check_same_inputs(output: Path, job: Job, states: Iterable[RecordingState]) -> None:
    """Refuse a `job` in which the id of one of `states` comes from a different input."""
    for state in states:
        previous, task = state.get_input(), job.tasks.get(state.id)
        if previous and task and not previous.is_same_input(task.input):
            raise SepcliError(
                f"{output}: already holds {state.id} from another input ({previous.path or previous.name}); "
                "rename the input, choose another -o, or give --overwrite"
            )


@dataclass
class ResultUpdate:
    """The changes that must precede a job's first separation. Construction only reads, and raises a refusal."""

    directory: OutputDirectory
    job: Job
    states: dict[str, RecordingState] = field(default_factory=dict)
    reports: dict[str, Record] = field(default_factory=dict)
    """The new content of `report.jsonl`."""
    pending_ids: list[str] = field(default_factory=list)
    """The recordings that this job must separate."""
    obsolete_paths: list[Path] = field(default_factory=list)
    has_changes: bool = False

    def __post_init__(self) -> None:
        self._path, self._overwrite = self.directory.path, self.directory.guard.overwrite
        stored_states, stored_system = (
            result_state.read_states(self._path),
            result_state.read_system(self._path),
        )
        stored_reports = self._read_reports()
        self._track_numbers = manifest.list_track_numbers(self._path)
        self.states = stored_states | {
            id: result_state.convert_report(report, self._list_recorded_files(id))
            for id, report in stored_reports.items()
            if id not in stored_states
        }
        previous_states = dict(self.states)
        if not result_state.get_states_path(self._path).exists():
            self.directory.adopt_files(_list_legacy_tables(self._path, stored_reports))
        self._declare_tasks()
        self._review_other_recordings(previous_states, stored_system)
        self._select_reports(previous_states, stored_reports)
        self.has_changes = (
            self.states != stored_states
            or self.reports.keys() != stored_reports.keys()
            or stored_system != self.job.system
            or self._is_report_damaged
        )
        self._check_tables()

    def _read_reports(self) -> dict[str, Record]:
        path, self._is_report_damaged = self._path / REPORT, False
        if self.directory.guard.needs_ownership(path) and "result" not in manifest.list_kinds(self._path):
            raise_refusal(path, "exists and was not written by this command")
        if "result" not in manifest.list_kinds(self._path):
            return {}
        try:
            return journal.read(path, strict=True)
        except SepcliError:
            self._is_report_damaged = True
            return journal.read(path)

    def _list_recorded_files(self, id: str) -> list[str]:
        try:
            paths = list_recording_paths(self._path, id, self._track_numbers)
        except SepcliError:
            return []
        return [self.directory.get_name(path) for path in paths if path.exists()]

    def _has_files(self, state: RecordingState) -> bool:
        return any((self._path / name).exists() for name in state.files)

    def _is_up_to_date(self, state: RecordingState, task: Task) -> bool:
        return state.fingerprint == task.fingerprint and self.directory.has_hashes(state.files)

    def _declare_tasks(self) -> None:
        job = self.job
        own_shard, whole = str(job.shard or ""), job.shard.whole if job.shard else ""
        for id, task in job.tasks.items():
            state = self.states.get(id) or RecordingState(id, PENDING)
            if state.input != vars(task.input) and not self._overwrite and self._has_files(state):
                check_same_inputs(self._path, job, [state])
            if task.shard != own_shard and state.job == whole:
                continue  # another shard of the same job manages it
            is_own = task.shard == own_shard
            is_done = is_own and not job.force and self._is_up_to_date(state, task)
            if is_own and not is_done:
                self.pending_ids.append(id)
            status, source = (DONE, vars(task.input)) if is_done else (PENDING, state.input)
            declaration = {
                "status": status,
                "call": job.call,
                "job": whole,
                "shard": task.shard,
                "input": source,
            }
            is_declared = id in self.states and declaration.items() <= vars(state).items()
            self.states[id] = state if is_declared else replace(state, **cast(Any, declaration))
        for id in self.pending_ids:
            paths = list_recording_paths(self._path, id, self._track_numbers)
            self.directory.check_files(path for path in paths if not is_turns_input(self.directory, path))

    def _review_other_recordings(self, previous: Mapping[str, RecordingState], stored: System | None) -> None:
        """Set the status of each recording that the result holds and the job does not."""
        system, conflicting_ids = self.job.system, []
        has_new_system = stored is None or stored.fingerprint != system.fingerprint
        repeated_calls = {self.job.call} | {previous[id].call for id in self.job.tasks if id in previous}
        locations = {task.input.location for task in self.job.tasks.values()}
        for id in sorted(previous.keys() - self.job.tasks.keys()):
            state = previous[id]
            is_other_system = state.system != system.fingerprint
            if not self._has_files(state):
                # A concurrent job of the same system may be about to write it.
                is_abandoned = self._overwrite or state.call in repeated_calls or has_new_system
                if state.status != PENDING or is_abandoned:
                    del self.states[id]
            elif is_other_system and self._overwrite:
                paths = (self._path / name for name in state.files)
                self.obsolete_paths += [
                    path
                    for path in paths
                    if self.directory.is_unmodified(path) and not self.directory.guard.is_input(path)
                ]
                del self.states[id]
            elif state.call in repeated_calls and self._is_input_removed(state, locations):
                self.states[id] = replace(state, status=REMOVED)
            elif is_other_system and state.status in (DONE, PENDING):
                self.states[id] = replace(state, status=OUTDATED)
                if state.version == system.version and state.configuration != system.configuration:
                    conflicting_ids.append(id)
            elif state.status == PENDING and self._overwrite:
                self.states[id] = replace(state, status=FAILED)
        if conflicting_ids:
            differences = "; ".join(stored.list_differences(system)[:3]) if stored else ""
            raise SepcliError(
                f"{self._path}: holds {format_names(conflicting_ids)} from another system"
                f"{f' ({differences})' if differences else ''}; include those inputs, choose another -o, "
                "or give --overwrite to delete them"
            )

    def _is_input_removed(self, state: RecordingState, job_locations: set[str | None]) -> bool:
        record = state.get_input()
        if record is None or record.is_piped:
            return False
        if record.path and not (self._path / record.path).exists():
            return True
        # Its file holds other recordings of this job, as a feature file does, or its path was not stored.
        return state.call == self.job.call and (record.path is None or record.location in job_locations)

    def _select_reports(self, previous: Mapping[str, RecordingState], stored: Mapping[str, Record]) -> None:
        self.reports = {
            id: stored.get(id, state.report) for id, state in self.states.items() if state.status == DONE
        }
        for id in () if self._overwrite else sorted(stored.keys() - self.reports.keys()):
            is_modified = journal.format_record(stored[id]) != journal.format_record(previous[id].report)
            if is_modified and previous[id].status == DONE:
                raise_refusal(self._path / REPORT, f"the line of {id} was modified after sepcli wrote it")

    def _check_tables(self) -> None:
        """Kaldi tables describe the whole report, so they are deleted until a job with `--kaldi` finishes."""
        tables = [self._path / name for name in kaldi.RESULT_TABLES]
        recorded = [path for path in tables if self.directory.is_recorded(path) and path.exists()]
        self.directory.check_files(tables if self.job.as_kaldi else recorded)
        if self.has_changes or not self.job.as_kaldi:
            self.obsolete_paths += recorded
        self.has_changes |= bool(self.obsolete_paths)


def list_recording_paths(directory: Path, id: str, track_numbers: Iterable[int]) -> list[Path]:
    """Every file that a reader would take as part of the recording `id`."""
    tracks = [results.get_track_path(directory, id, number) for number in track_numbers]
    return [*tracks, results.get_turns_path(directory, id), results.get_frames_path(directory, id)]


def is_turns_input(directory: OutputDirectory, path: Path) -> bool:
    """Whether `path` is a result's RTTM that is also this job's `--turns`. It is then left as it is."""
    return path.suffix == ".rttm" and directory.guard.is_input(path)


def _list_legacy_tables(directory: Path, reports: Mapping[str, Record]) -> Iterator[Path]:
    """Release 0.1.0 did not record its Kaldi tables. They are recognised by listing only the result's tracks."""
    has_transcripts = any("transcripts" in report for report in reports.values())
    for name in kaldi.RESULT_TABLES if reports else ():
        if (path := directory / name).is_file() and (name != "text" or has_transcripts):
            rows = [line.split() for line in path.read_text(errors="surrogateescape").splitlines()]
            keys = [key for row in rows for key in (row[1:] if name == "spk2utt" else row[:1])]
            matches = map(_LEGACY_UTTERANCE_ID.fullmatch, keys)
            if all(match and unquote(match[1]) in reports for match in matches):
                yield path
