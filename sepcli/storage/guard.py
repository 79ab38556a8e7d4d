"""The output guard, which decides for every command whether a path may be replaced or deleted.

A command replaces only what sepcli wrote, of the same kind, and unmodified since. `overwrite` lifts that, except
for inputs and directories. A workflow creates one `OutputGuard` and checks its outputs before it starts work:

    guard = OutputGuard(inputs, overwrite=overwrite)
    guard.check_hdf5_file(output, "model")                  # then hdf5.create(output, ...)
    guard.check_named_file(output, (".json", ".csv"))       # then atomic.write_text(output, ...)
    directory = guard.open_directory(output, "export")      # then directory.write_file(path), write_text, ...
    directory.check_files(paths)
"""

import stat
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock
from typing import NoReturn

from sepcli.errors import SepcliError
from sepcli.runtime import atomic, journal, manifest
from sepcli.runtime.fingerprints import format_status, hash_file, hash_file_uncached
from sepcli.runtime.shards import Shard

_TRACK_KINDS = {"result": "a result", "reference": "a reference directory from sepcli mix"}
"""Their readers take all of `s1/`, `s2/`, ... as theirs, so they cannot share a directory."""
_FOREIGN = "exists and was not written by this command"
_MODIFIED = "was modified after sepcli wrote it"


class OutputGuard:
    """`inputs` are all the files that the command reads; None stands for an option that was not given."""

    def __init__(self, inputs: Iterable[Path | None] = (), *, overwrite: bool = False) -> None:
        self.overwrite = overwrite
        self._pending_inputs = list(inputs)
        self._input_identities: set[tuple[int, int]] = set()
        self._lock = RLock()

    def add_inputs(self, inputs: Iterable[Path | None]) -> None:
        """Add the inputs that were discovered inside the command's arguments."""
        self._pending_inputs += inputs

    def is_input(self, path: Path) -> bool:
        """Whether `path` is one of the inputs, under any name."""
        if (identity := _get_identity(path)) is None:
            return False
        with self._lock:
            self._input_identities.update(filter(None, map(_get_identity, set(self._pending_inputs))))
            self._pending_inputs.clear()
        return identity in self._input_identities

    def check_hdf5_file(self, path: Path | None, kind: str, shard: Shard | None = None) -> None:
        """Raise unless `shard` may write an HDF5 file of `kind` to `path`. None is standard output."""
        from sepcli.storage import hdf5

        if path in (None, atomic.STREAM) and sys.stdout.isatty():
            raise SepcliError("standard output is a terminal; name the output with -o, or pipe it on")
        if path is None or not self.needs_ownership(path):
            return
        try:
            with hdf5.read(path) as file:
                actual_kind, is_modified = str(file.attrs["kind"]), hdf5.is_modified(file)
                writer_shard = hdf5.read_writer_shard(file)
        except SepcliError:
            raise_refusal(path, f"exists and is not {hdf5.KINDS[kind][0]}")
        if actual_kind != kind:
            raise_refusal(path, f"is {hdf5.KINDS[actual_kind][0]}, not {hdf5.KINDS[kind][0]}")
        if is_modified:
            raise_refusal(path, _MODIFIED)
        if shard and writer_shard and writer_shard.count == shard.count and writer_shard.index != shard.index:
            raise_refusal(path, f"is the output of shard {writer_shard}, and shard {shard} needs its own")

    def check_named_file(self, path: Path | None, extensions: Collection[str]) -> None:
        """Raise unless a table or picture may be written to `path`, which `-o` itself names.

        An existing file is replaced only if it has one of the `extensions` that the command writes.
        """
        if path is None or not self.needs_ownership(path):
            return
        if path.suffix.lower() not in extensions:
            raise_refusal(path, f"exists, and its extension is not one of {', '.join(extensions)}")
        if any(name.name == path.name for name in _list_sibling_outputs(path)):
            raise_refusal(path, "is part of another command's output")

    def open_directory(self, path: Path, kind: str) -> OutputDirectory:
        """The output directory `path`, for files of `kind`, such as "result". Nothing is written yet."""
        if atomic.is_stream(path) or (path.exists() and not path.is_dir()):
            raise SepcliError(f"{path}: is not a directory; give -o the name of a directory")
        if kind in _TRACK_KINDS and not self.overwrite:
            track = next(_list_tracks(path), None)  # first: a concurrent job writes its manifest, then tracks
            kinds = manifest.list_kinds(path)
            for other_kind in kinds & _TRACK_KINDS.keys() - {kind}:
                raise_refusal(path, f"is {_TRACK_KINDS[other_kind]}")
            if track and kind not in kinds:
                self.needs_ownership(track)
                raise_refusal(track, _FOREIGN)
        return OutputDirectory(self, path, kind)

    def needs_ownership(self, path: Path) -> bool:
        """Whether `path` holds data that only its writer may replace. Raises if nothing may replace it."""
        if atomic.is_stream(path):
            return False
        try:
            status = path.stat()
        except FileNotFoundError:
            return False
        except NotADirectoryError:
            parent = next(parent for parent in path.parents if parent.exists())
            raise SepcliError(
                f"{parent}: is a file, so {path} cannot be written; choose another -o"
            ) from None
        if self.is_input(path):
            raise SepcliError(f"{path}: writing it would replace an input; choose another -o")
        if not stat.S_ISREG(status.st_mode):
            file_type = "a directory" if stat.S_ISDIR(status.st_mode) else "not a regular file"
            raise SepcliError(f"{path}: is {file_type}, so a file cannot replace it; choose another -o")
        return status.st_size > 0 and not self.overwrite


def raise_refusal(path: Path, cause: str) -> NoReturn:
    """Raise the error for an output that only `--overwrite` may replace."""
    raise SepcliError(f"{path}: {cause}; move it, choose another -o, or give --overwrite")


def _get_identity(path: Path | None) -> tuple[int, int] | None:
    if path is not None and path != atomic.STREAM:
        with suppress(OSError, ValueError):
            status = path.stat()
            return status.st_dev, status.st_ino
    return None


def _list_sibling_outputs(path: Path) -> Iterator[Path]:
    """The files that a result or reference directory lists beside `path`, such as `recipe.csv`."""
    for kind in manifest.list_kinds(path.parent) & _TRACK_KINDS.keys():
        yield from (Path(name) for name in manifest.read_manifest(path.parent, kind) if "/" not in name)


def _list_tracks(directory: Path) -> Iterator[Path]:
    for number in manifest.list_track_numbers(directory):
        yield from (path for path in (directory / f"s{number}").rglob("[!.]*") if path.is_file())


class OutputDirectory:
    """Writes and deletes files below `path`, and records them in its manifest.

    Threads, and jobs on several hosts, may share the directory. Every method takes paths below `path`.
    """

    def __init__(self, guard: OutputGuard, path: Path, kind: str) -> None:
        self.guard, self.path, self.kind = guard, path, kind
        self.state_directory = path / manifest.STATE_DIRECTORY
        self._manifest_path = manifest.get_manifest_path(path, kind)
        self._part_count = len(path.parts)
        self._records = manifest.read_manifest(path, kind)
        self._thread_lock, self._is_locked, self._has_written = RLock(), False, False

    def get_name(self, path: Path) -> str:
        """`path` relative to the directory."""
        return "/".join(path.parts[self._part_count :])

    def is_recorded(self, path: Path) -> bool:
        """Whether sepcli wrote a file at `path`, modified since or not."""
        return self.get_name(path) in self._records

    def get_unmodified_hash(self, path: Path) -> str | None:
        """The file's content hash if it is as sepcli wrote it ("" if it was adopted unhashed), else None."""
        return self._get_hash_by_name(self.get_name(path))

    def _get_hash_by_name(self, name: str) -> str | None:
        record = self._records.get(name)
        if record is None or (status := manifest.read_status(f"{self.path}/{name}")) is None:
            return None
        if status == record.get("status"):
            return record["hashes"][-1] if record["hashes"] else ""
        return content_hash if (content_hash := hash_file(self.path / name)) in record["hashes"] else None

    def has_hashes(self, hashes: Mapping[str, str]) -> bool:
        """Whether the files still have the `hashes` that `commit_files` returned."""
        return all(self._get_hash_by_name(name) == hashes[name] for name in hashes)

    def is_unmodified(self, path: Path) -> bool:
        """Whether the file exists and is as sepcli wrote it."""
        return self.get_unmodified_hash(path) is not None

    def check_files(self, paths: Iterable[Path]) -> None:
        """Raise unless each of `paths` may be replaced or deleted."""
        for path in paths:
            if self.guard.needs_ownership(path) and not self.is_unmodified(path):
                if self._manifest_path.exists():
                    with self.lock():  # another job may have written it since the manifest was read
                        self._records |= manifest.read_manifest(self.path, self.kind)
                        if self.is_unmodified(path) or not path.exists():
                            continue
                cause = _MODIFIED if self.is_recorded(path) else _FOREIGN
                is_turns = self.kind == "result" and path.suffix == ".rttm"
                raise_refusal(path, f"{cause} (to separate by it, give it as --turns)" if is_turns else cause)

    def adopt_files(self, paths: Iterable[Path]) -> None:
        """Count existing `paths` as sepcli's: for files of release 0.1.0 that are recognised by content."""
        for path in paths:
            name = self.get_name(path)
            self._records.setdefault(name, {"id": name, "hashes": [], "status": manifest.read_status(path)})

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude other threads and jobs. It is reentrant, and creates the directory and its manifest."""
        with self._thread_lock:
            if self._is_locked:
                yield
                return
            with atomic.attach_filename_to_errors(self.path):
                self.state_directory.mkdir(parents=True, exist_ok=True)
            with journal.lock_file(self.state_directory / "lock"):
                self._is_locked = True
                try:
                    if not self._manifest_path.exists():
                        self._create_manifest()
                    yield
                finally:
                    self._is_locked = False

    def _create_manifest(self) -> None:
        for name, record in self._records.items():
            if not record["hashes"] and record["status"] == manifest.read_status(self.path / name):
                record["hashes"] = [hash_file(self.path / name)]
        journal.write_records(self._manifest_path, self._records.values())
        for other_kind in _TRACK_KINDS.keys() - {self.kind} if self.kind in _TRACK_KINDS else ():
            if other_kind in manifest.list_kinds(self.path):  # `open_directory` requires `overwrite` for this
                self._delete_kind(other_kind)

    def _delete_kind(self, kind: str) -> None:
        other = OutputDirectory(self.guard, self.path, kind)
        for name in other._records:
            with suppress(SepcliError):
                path = atomic.join_id(self.path, name)
                if other.is_unmodified(path) and not self.guard.is_input(path):
                    path.unlink()
        state_files = [other._manifest_path, self.path / manifest.LEGACY_JOURNALS[kind]]
        state_files += self.state_directory.glob(f"{kind}.*")
        for path in state_files + ([self.path / "report.jsonl"] if kind == "result" else []):
            path.unlink(missing_ok=True)

    def commit_files(
        self, staged_files: Mapping[Path, Path], obsolete_paths: Collection[Path] = ()
    ) -> dict[str, str]:
        """Rename each file from `atomic.stage_file` to its key, and delete `obsolete_paths`.

        Returns the new content hashes by relative path.
        """
        hashes = {path: hash_file_uncached(staged) for path, staged in staged_files.items()}
        with self.lock():
            self.check_files([*staged_files, *obsolete_paths])
            # Both contents are recorded before the rename, so a kill leaves no file that looks foreign.
            self._append_records(
                {"id": self.get_name(path), "hashes": [*filter(None, [self.get_unmodified_hash(path)]), new]}
                for path, new in hashes.items()
            )
            for path, staged in staged_files.items():
                atomic.commit_file(staged, path)
            self._append_records(
                {"id": self.get_name(path), "hashes": [new], "status": format_status(path.stat())}
                for path, new in hashes.items()
            )
            self.delete_files(obsolete_paths)
        return {self.get_name(path): content_hash for path, content_hash in hashes.items()}

    def _append_records(self, records: Iterable[journal.Record]) -> None:
        records = list(records)
        journal.append_records(self._manifest_path, records)
        self._records |= {record["id"]: record for record in records}
        self._has_written = True

    @contextmanager
    def write_file(self, path: Path) -> Iterator[Path]:
        """Yields an empty file to fill, which replaces `path` on success."""
        self.check_files([path])
        with atomic.stage_file(path) as staged:
            yield staged
            self.commit_files({path: staged})

    def write_text(self, path: Path, text: str) -> None:
        """Write `text` as UTF-8."""
        with self.write_file(path) as staged:
            staged.write_bytes(text.encode(errors="surrogateescape"))

    def delete_files(self, paths: Iterable[Path]) -> None:
        """Delete those of `paths` that exist, if all may be deleted."""
        if existing := [path for path in paths if path.exists()]:
            with self.lock():
                self.check_files(existing)
                for path in existing:
                    path.unlink(missing_ok=True)
                self._has_written = True

    def compact_manifest(self) -> None:
        """Drop superseded records and those of deleted files. Call it after the last write."""
        if self._has_written:
            with self.lock():
                records = manifest.read_manifest(self.path, self.kind)
                live = (record for name, record in sorted(records.items()) if (self.path / name).exists())
                journal.write_records(self._manifest_path, live)
