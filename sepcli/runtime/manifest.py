"""The manifest of an output directory: the files that sepcli wrote there, and their content hashes.

Each kind of output has one journal, `.sepcli/KIND.manifest`. A record's `id` is a relative path, its `hashes`
are the contents that count as sepcli's, and its `status` spares hashing a file that was not touched.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sepcli.errors import SepcliError
from sepcli.runtime import atomic, journal
from sepcli.runtime.fingerprints import format_status
from sepcli.runtime.journal import Record

STATE_DIRECTORY = ".sepcli"
LEGACY_JOURNALS = {"result": f"{STATE_DIRECTORY}/stamps.jsonl", "reference": ".mix.jsonl"}
"""Release 0.1.0 wrote these instead of manifests."""
_TRACK_DIRECTORY = re.compile(r"s[1-9][0-9]{0,2}")
_SUFFIX = ".manifest"
_COPY_TOLERANCE_NS = 2 * 10**9


def is_output_directory(directory: Path) -> bool:
    """Whether a command has written into `directory`. It may hold the user's files too: see `list_output_files`."""
    return (directory / STATE_DIRECTORY).is_dir() or (directory / LEGACY_JOURNALS["reference"]).is_file()


def list_output_files(directory: Path) -> set[Path]:
    """The paths below `directory` that commands with `-o directory` wrote."""
    return {directory / name for kind in list_kinds(directory) for name in read_manifest(directory, kind)}


def list_kinds(directory: Path) -> set[str]:
    """The kinds of output in `directory`."""
    kinds = {path.stem for path in (directory / STATE_DIRECTORY).glob(f"*{_SUFFIX}")}
    return kinds | {kind for kind, name in LEGACY_JOURNALS.items() if (directory / name).is_file()}


def list_track_numbers(directory: Path) -> list[int]:
    """The numbers of the existing subdirectories `s1`, `s2`, and so on."""
    return sorted(
        int(path.name[1:]) for path in directory.glob("s*") if _TRACK_DIRECTORY.fullmatch(path.name)
    )


def get_manifest_path(directory: Path, kind: str) -> Path:
    return directory / STATE_DIRECTORY / f"{kind}{_SUFFIX}"


def read_manifest(directory: Path, kind: str) -> dict[str, Record]:
    """The valid records by relative path. For a directory of release 0.1.0 they are derived from its journal."""
    path = get_manifest_path(directory, kind)
    if kind in LEGACY_JOURNALS and not path.exists():
        list_names = _list_legacy_result if kind == "result" else _list_legacy_reference
        names = list_names(directory, journal.read(directory / LEGACY_JOURNALS[kind]))
        return {name: {"id": name, "hashes": [], "status": read_status(directory / name)} for name in names}
    return {
        name: record for name, record in journal.read(path).items() if isinstance(record.get("hashes"), list)
    }


def read_status(path: Path | str) -> str | None:
    """The value for a record's `status`, or None if the file is missing."""
    try:
        return format_status(os.stat(path))  # noqa: PTH116  (a Path costs more than the call)
    except OSError:
        return None


def _stat_files(directory: Path, names: list[str]) -> dict[str, os.stat_result]:
    statuses = {}
    for name in names:
        with suppress(OSError, SepcliError):
            statuses[name] = atomic.join_id(directory, name).stat()
    return statuses


def _list_legacy_result(directory: Path, records: dict[str, Record]) -> Iterator[str]:
    """Unmodified files, by the recorded size and mtime. Copying the directory may have reset every mtime."""
    stamps = {
        name: str(stamp)
        for record in records.values()
        if isinstance(record.get("files"), dict)
        for name, stamp in record["files"].items()
    }
    statuses = _stat_files(directory, list(stamps))
    exact = {name for name, s in statuses.items() if stamps[name].startswith(f"{s.st_size}:{s.st_mtime_ns}:")}
    copy_time_ns = max((s.st_mtime_ns for name, s in statuses.items() if name.endswith(".wav")), default=0)
    for name, status in statuses.items():
        is_copy = not exact and status.st_mtime_ns <= copy_time_ns + _COPY_TOLERANCE_NS
        if name in exact or (is_copy and stamps[name].startswith(f"{status.st_size}:")):
            yield name


def _list_legacy_reference(directory: Path, records: dict[str, Record]) -> Iterator[str]:
    """The journal has ids only, so a table counts as unmodified if it is no newer than the journal or audio."""
    if not records:
        return
    parents = ["mix", "noise", *(f"s{number}" for number in list_track_numbers(directory))]
    audio = _stat_files(directory, [f"{parent}/{id}.wav" for parent in parents for id in records])
    yield from audio
    statuses = [*audio.values(), (directory / LEGACY_JOURNALS["reference"]).stat()]
    deadline_ns = max(status.st_mtime_ns for status in statuses) + _COPY_TOLERANCE_NS
    tables = _stat_files(directory, ["recipe.csv", "turns.rttm"])
    yield from (name for name, status in tables.items() if status.st_mtime_ns <= deadline_ns)
