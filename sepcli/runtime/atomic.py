"""Atomic file writes, temporary files, and seekable copies of pipes."""

import atexit
import errno
import fcntl
import itertools
import os
import re
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import RLock

from sepcli.errors import SepcliError

STREAM = Path("-")
"""Standard input or output."""
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_PID_NAMESPACE = Path("/proc/self/ns/pid")
_HOST = f"{os.uname().nodename}-{_PID_NAMESPACE.stat().st_ino if _PID_NAMESPACE.exists() else 0}"
"""Containers on one node may share its name, but cannot see each other's processes."""
_TEMPORARY_NAME = re.compile(r"\.sepcli-(?P<host>.*)-(?P<pid>\d{1,9})-\d+\.partial")
_WORKSPACE_SUFFIX = ".unfinished"
_STANDARD_DESCRIPTORS = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}
_DESCRIPTOR_PATH = re.compile(r"/(?:dev|proc/self)/fd/(\d{1,9})")
_REMOTE_JOB_TIMEOUT_S = 7 * 24 * 3600
_COPY_BYTES = 1 << 20
_serial_numbers = itertools.count()
_temporaries: set[Path] = set()
_workspace_outputs: dict[Path, Path] = {}
_lock = RLock()


def remove_path(path: Path) -> None:
    """Delete a temporary or internal file or directory, if it exists. Outputs go through `storage.guard`."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
    _temporaries.discard(path)


@atexit.register
def discard_temporaries() -> None:
    """Delete every temporary file. The process must exit next: the lock stays held, to block other threads."""
    _lock.acquire()
    for path in list(_temporaries):
        remove_path(path)


@cache
def _remove_orphaned_temporaries(directory: Path) -> None:
    """Delete the temporary files of dead jobs. A job on another host counts as dead after a timeout."""
    with suppress(OSError), os.scandir(directory) as items:
        for item in items:
            if not (match := _TEMPORARY_NAME.fullmatch(item.name)):
                continue
            try:
                if match["host"] == _HOST:
                    os.kill(int(match["pid"]), 0)
                elif time.time() - item.stat().st_mtime > _REMOTE_JOB_TIMEOUT_S:
                    remove_path(Path(item))
            except ProcessLookupError:
                remove_path(Path(item))
            except OSError:
                continue


def create_temporary(parent: Path | None = None, *, is_directory: bool = False, mode: int = 0o777) -> Path:
    """A new hidden file or directory that is deleted at exit. Without `parent` it is private, in $TMPDIR."""
    mode &= (0o777 if is_directory else 0o666) & (0o700 if parent is None else 0o777)
    parent = parent or Path(tempfile.gettempdir())
    _remove_orphaned_temporaries(parent)
    with _lock:
        while True:
            path = parent / f".sepcli-{_HOST}-{os.getpid()}-{next(_serial_numbers)}.partial"
            _temporaries.add(path)
            try:
                path.mkdir(mode) if is_directory else path.touch(mode, exist_ok=False)
            except FileExistsError:
                _temporaries.discard(path)
            else:
                return path


def open_workspace(output: Path | None, *, resume: bool = True) -> Path:
    """A private, locked directory for the checkpoints of `output`, from which a killed job resumes."""
    if output is None or is_stream(output):
        return create_temporary(is_directory=True)
    directory = output.with_name(f".{output.name}{_WORKSPACE_SUFFIX}")
    _workspace_outputs[directory] = output
    lock_path = directory / "claim"
    with attach_filename_to_errors(output):
        directory.mkdir(0o700, parents=True, exist_ok=True)
        descriptor = os.open(lock_path, os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # a file system without locks only loses this check
        if error.errno in (errno.EAGAIN, errno.EACCES):
            raise SepcliError(f"{output}: another job is writing it; give each shard its own -o") from error
    for checkpoint in () if resume else set(directory.iterdir()) - {lock_path}:
        remove_path(checkpoint)
    return directory


def get_public_name(path: object) -> str:
    """The output that `path` is a checkpoint of, if it is inside a workspace; otherwise `path`."""
    outputs = (
        output
        for directory, output in _workspace_outputs.items()
        if Path(str(path)).is_relative_to(directory)
    )
    return str(next(outputs, path))


def _get_descriptor(path: Path) -> int | None:
    """The open file descriptor that `path` names, as `/dev/stdout` and `/dev/fd/3` do."""
    match = _DESCRIPTOR_PATH.fullmatch(str(path))
    return int(match[1]) if match else _STANDARD_DESCRIPTORS.get(str(path))


def is_stream(path: Path | None) -> bool:
    """Whether `path` is a pipe, character device or open descriptor: it is not sought in or replaced."""
    if path is None or path == STREAM or _get_descriptor(path) is not None:
        return True
    try:
        mode = path.stat().st_mode
    except OSError, ValueError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode)


def get_display_name(path: Path) -> str:
    """The name of an input in messages."""
    return "standard input" if path == STREAM else str(path)


@contextmanager
def attach_filename_to_errors(name: object) -> Iterator[None]:
    """Set `name` as the filename of an `OSError` that has none, or that has a temporary file's."""
    try:
        yield
    except OSError as error:
        if error.filename is None or _TEMPORARY_NAME.search(str(error.filename)):
            error.filename = str(name)
        error.filename = get_public_name(error.filename)
        raise


@cache
def _spool_stream(path: Path) -> Path:
    if path == STREAM and sys.stdin.isatty():
        raise SepcliError("standard input is a terminal; pipe a file into it, or give the file's name")
    spool = create_temporary()
    source = sys.stdin.buffer if path == STREAM else path.open("rb")
    with attach_filename_to_errors(spool.parent), source, spool.open("wb") as copy:
        shutil.copyfileobj(source, copy, _COPY_BYTES)
    return spool


def get_seekable_path(path: Path) -> Path:
    """`path` itself or, for `-` and other streams, a temporary copy that is the same at every call."""
    return _spool_stream(path) if is_stream(path) else path


def is_hdf5(path: Path) -> bool:
    """Whether the file or stream starts with HDF5's signature. Does not import h5py."""
    source = get_seekable_path(path)
    with suppress(OSError), source.open("rb") as file:
        return file.read(len(HDF5_SIGNATURE)) == HDF5_SIGNATURE
    return False


def _follow_link(path: Path) -> Path:
    return path.resolve() if path.is_symlink() else path


@contextmanager
def stage_file(path: Path) -> Iterator[Path]:
    """Yields an empty temporary file for `commit_file(staged, path)`. It is deleted unless committed."""
    target = _follow_link(path)
    if target.is_dir():
        raise SepcliError(f"{path}: is a directory; give the name of a file to write")
    with attach_filename_to_errors(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        staged = create_temporary(target.parent, mode=0o600 if target.exists() else 0o666)
        try:
            yield staged
        finally:
            remove_path(staged)


def commit_file(staged: Path, path: Path) -> None:
    """Rename `staged` to `path` or to its link's target. A replaced file's mode and owner are preserved."""
    target = _follow_link(path)
    with attach_filename_to_errors(path):
        with suppress(FileNotFoundError):
            status = target.stat()
            for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
                with suppress(OSError):  # only root may set the owner, and only members the group
                    os.chown(staged, owner, group)
            with suppress(PermissionError):  # FAT and some network file systems have no modes
                staged.chmod(stat.S_IMODE(status.st_mode))
        staged.replace(target)


@contextmanager
def write_file(path: Path | None) -> Iterator[Path]:
    """Yields an empty file to fill. On success it replaces `path`, or is copied to it if that is a stream."""
    if path in _temporaries:  # from `stage_file`, whose caller commits it
        yield path
        return
    if path is not None and not is_stream(path):
        with stage_file(path) as staged:
            yield staged
            commit_file(staged, path)
        return
    with attach_filename_to_errors(tempfile.gettempdir()):
        staged = create_temporary()
    try:
        with attach_filename_to_errors(staged.parent):
            yield staged
        _copy_to_stream(staged, path or STREAM)
    finally:
        remove_path(staged)


def _copy_to_stream(source_path: Path, stream: Path) -> None:
    name = "standard output" if stream == STREAM else stream
    with source_path.open("rb") as source, attach_filename_to_errors(name):
        if stream == STREAM:
            shutil.copyfileobj(source, sys.stdout.buffer, _COPY_BYTES)
            sys.stdout.buffer.flush()
            return
        # Opening /dev/stdout by name would truncate a file that the shell redirected it to.
        descriptor = _get_descriptor(stream)
        with stream.open("wb") if descriptor is None else open(descriptor, "wb", closefd=False) as sink:
            shutil.copyfileobj(source, sink, _COPY_BYTES)


def write_text(path: Path | None, text: str) -> None:
    """Write `text` as UTF-8, atomically."""
    with write_file(path) as staged:
        staged.write_bytes(text.encode(errors="surrogateescape"))


def check_id(id: str) -> str:
    """Return `id` if it is a valid relative path inside an output directory."""
    parts = id.split("/")
    if any(part in ("", ".", "..") for part in parts) or re.search(r"[\x00-\x1f]", id):
        raise SepcliError(f"the id {id!r} cannot name a file inside the output directory; rename it")
    if max(len(os.fsencode(part)) for part in parts) > 250:
        raise SepcliError(f"the id {id[:40]!r}... is too long to name a file; keep it within 250 bytes")
    return id


def join_id(directory: Path, id: str, suffix: str = "") -> Path:
    """The path of the file for `id` inside `directory`."""
    return directory / f"{check_id(id)}{suffix}"
