"""The state of a result directory: for each recording, whether it belongs to the result and what made it.

A job declares all its recordings before it separates any, so a reader can detect a job that was killed, a
missing shard, and recordings of another system. `report.jsonl` lists only the recordings whose status is `DONE`.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sepcli.errors import SepcliError
from sepcli.runtime import atomic, journal
from sepcli.runtime.journal import Record
from sepcli.runtime.manifest import STATE_DIRECTORY
from sepcli.storage.provenance import InputRecord, System, parse_record

DONE, PENDING, FAILED, REMOVED, OUTDATED = "done", "pending", "failed", "removed", "outdated"
STATUS_DESCRIPTIONS = {
    PENDING: "not finished by the last run",
    FAILED: "failed in the last run",
    REMOVED: "no longer among the inputs",
    OUTDATED: "made by an earlier model or version",
}


@dataclass(frozen=True)
class RecordingState:
    """The first group of fields describes the latest job that declared it; the second, the files on disk."""

    id: str
    status: str
    call: str = ""
    """A fingerprint of the job's input arguments."""
    job: str = ""
    """For a sharded job, the fingerprint of the whole job."""
    shard: str = ""
    """For a sharded job, the shard `I/N` that separates this recording."""

    system: str = ""
    configuration: str = ""
    version: str = ""
    """These three are the `System`'s. They are empty for a recording of release 0.1.0."""
    fingerprint: str = ""
    """Of the system, the input and the recording's own options."""
    input: dict[str, Any] = field(default_factory=dict)
    """An `InputRecord`."""
    mixture: str = ""
    """From `provenance.fingerprint_mixture`."""
    files: dict[str, str] = field(default_factory=dict)
    """Content hashes by relative path."""
    report: dict[str, Any] = field(default_factory=dict)

    def get_input(self) -> InputRecord | None:
        return InputRecord(**self.input) if self.input else None


def parse_state(record: object) -> RecordingState:
    """Validate one stored record. Raises `TypeError` or `SepcliError`."""
    state = parse_record(RecordingState, record)
    if state.input:
        parse_record(InputRecord, state.input)
    if state.status not in (DONE, *STATUS_DESCRIPTIONS):
        raise TypeError(f"the status {state.status!r} is unknown")
    for name in state.files:
        if name.startswith("/") or "../" in name:
            atomic.check_id(name)
    return state


def get_states_path(directory: Path) -> Path:
    return directory / STATE_DIRECTORY / "result.jsonl"


def get_system_path(directory: Path) -> Path:
    return directory / STATE_DIRECTORY / "result.system.json"


def read_states(directory: Path) -> dict[str, RecordingState]:
    """Each recording's state by id. Empty for a directory of release 0.1.0 or of another program."""
    path = get_states_path(directory)
    try:
        return {id: parse_state(record) for id, record in journal.read(path).items()}
    except (TypeError, SepcliError) as error:
        raise SepcliError(f"{path}: is damaged ({error}); delete it and separate the inputs again") from None


def append_states(directory: Path, states: Iterable[RecordingState]) -> None:
    """Hold the directory's lock."""
    journal.append_records(get_states_path(directory), map(vars, states))


def write_states(directory: Path, states: Mapping[str, RecordingState]) -> None:
    """Replace all states. Hold the directory's lock."""
    journal.write_records(get_states_path(directory), (vars(states[id]) for id in sorted(states)))


def read_system(directory: Path) -> System | None:
    """The system of the latest job, or None for a directory of release 0.1.0 or of another program."""
    path = get_system_path(directory)
    try:
        return parse_record(System, json.loads(path.read_bytes()))
    except FileNotFoundError, NotADirectoryError:
        return None
    except (TypeError, ValueError, RecursionError) as error:
        raise SepcliError(f"{path}: is damaged ({error}); delete it and separate the inputs again") from None


def convert_report(report: Record, files: Iterable[str]) -> RecordingState:
    """The state of a recording that has a report line and no state: its system is unknown."""
    return RecordingState(report["id"], DONE, files=dict.fromkeys(files, ""), report=report)
