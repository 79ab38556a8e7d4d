"""Journals: files of JSON lines that concurrent jobs append to, and that stay readable after a kill."""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import Any

from sepcli.errors import SepcliError
from sepcli.runtime import atomic

Record = dict[str, Any]
_thread_lock = Lock()
_decoder = json.JSONDecoder()


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Exclude other threads, processes and hosts. The system releases the lock of a killed job."""
    with _thread_lock, atomic.attach_filename_to_errors(path), path.open("ab") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        yield


def format_record(record: Record) -> str:
    """`record` as one line. NumPy scalars and arrays become JSON numbers and arrays."""
    return json.dumps(record, default=lambda value: value.tolist()) + "\n"


def append_records(path: Path, records: Iterable[Record]) -> None:
    """Append whole lines or nothing. With concurrent writers, hold a lock: NFS cannot append atomically."""
    with atomic.attach_filename_to_errors(path), path.open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        is_truncated = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
        remaining = (b"\n" if is_truncated else b"") + "".join(map(format_record, records)).encode()
        try:
            while remaining:
                remaining = remaining[file.write(remaining) :]
        except OSError:
            file.truncate(size)
            raise


def write_records(path: Path, records: Iterable[Record]) -> None:
    """Replace the journal atomically."""
    atomic.write_text(path, "".join(map(format_record, records)))


def read(path: Path, *, strict: bool = False) -> dict[str, Record]:
    """The last record of each `id`. A truncated or invalid line is skipped or, if `strict`, an error."""
    records = {}
    with (
        suppress(FileNotFoundError, NotADirectoryError),
        path.open(encoding="utf-8-sig", errors="replace") as file,
    ):
        for line_number, line in enumerate(file, 1):
            try:
                record = _decoder.decode(line)
            except ValueError, RecursionError:
                record = None
            if isinstance(record, dict) and isinstance(record.get("id"), str):
                records[record["id"]] = record
            elif strict and line.strip():
                raise SepcliError(
                    f"{path}, line {line_number}: is truncated or damaged; run the job that wrote it again"
                )
    return records


def compact(path: Path) -> list[Record]:
    """Rewrite the journal with the last record of each id, sorted, and return those. Hold the lock."""
    records = [record for _, record in sorted(read(path).items())]
    write_records(path, records)
    return records
