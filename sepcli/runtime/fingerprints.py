"""Fingerprints of values and of file contents, by which a job detects what has changed."""

import hashlib
import json
import os
import stat
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock

import xxhash

from sepcli import __version__

_READ_BYTES = 1 << 18
_BUCKET_COUNT = 128
_INODES_PER_RUN = 4096
"""Consecutive inodes share a bucket, so that the files of one directory need few buckets."""
_MAX_BUCKET_BYTES = 1 << 22
_HASH_LENGTH = 32
_CLOCK_TICK_NS, _COARSE_CLOCK_TICK_NS = 20_000_000, 2_000_000_000
"""Upper bounds on the timestamp resolution of file systems with and without fractions of a second."""
_buckets_lock = Lock()
_encoder = json.JSONEncoder(default=repr, check_circular=False)


def compute_fingerprint(*values: object) -> str:
    """A fingerprint of JSON values, or of other values by their `repr`, and of sepcli's version."""
    text = _encoder.encode([__version__, values])
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def format_status(status: os.stat_result) -> str:
    """The fields of `status` that change whenever the file's content does."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def hash_bytes(data: bytes) -> str:
    """The 128-bit XXH3 hash of `data`, in hexadecimal."""
    return xxhash.xxh3_128_hexdigest(data)


def hash_file_uncached(path: Path) -> str:
    """`hash_bytes` of the file's content."""
    state = xxhash.xxh3_128()
    descriptor = os.open(path, os.O_RDONLY)
    try:
        while block := os.read(descriptor, _READ_BYTES):
            state.update(block)
    finally:
        os.close(descriptor)
    return state.hexdigest()


def hash_file(path: Path) -> str:
    """`hash_bytes` of the file's content, or "" if `path` is not a readable regular file.

    Hashes are cached per user. A file is read again only if its size, mtime, ctime or inode has changed.
    """
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            return ""
        key = hash_bytes(os.fsencode(f"{path}:{format_status(status)}")).encode()
        with _buckets_lock:
            bucket = _open_bucket(status.st_ino // _INODES_PER_RUN % _BUCKET_COUNT)
            content_hash = bucket.get_hash(key)
        if content_hash is None:
            # A second write within one clock tick would leave the timestamps, and so the key, unchanged.
            tick_ns = _CLOCK_TICK_NS if status.st_ctime_ns % 10**9 else _COARSE_CLOCK_TICK_NS
            is_cacheable = abs(time.time_ns() - status.st_ctime_ns) > tick_ns
            content_hash = hash_file_uncached(path)
            if is_cacheable:
                with _buckets_lock:
                    bucket.add_hash(key, content_hash)
    except OSError, ValueError:
        return ""
    return content_hash


def get_cache_directory() -> Path:
    """The user's cache directory for sepcli, which need not exist."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "sepcli"  # noqa: PTH111


class _HashBucket:
    """An append-only file of `key + hash` lines that concurrent jobs share. An I/O error is a cache miss."""

    def __init__(self, path: Path) -> None:
        self._hashes: dict[bytes, bytes] = {}
        self._descriptor: int | None = None
        self._offset = 0
        with suppress(OSError):
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            if path.exists() and path.stat().st_size > _MAX_BUCKET_BYTES:
                path.unlink()
            self._descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)

    def get_hash(self, key: bytes) -> str | None:
        if key not in self._hashes and self._descriptor is not None:
            with suppress(OSError):
                self._read_appended_lines(self._descriptor)
        content_hash = self._hashes.get(key)
        return None if content_hash is None else content_hash.decode(errors="replace")

    def _read_appended_lines(self, descriptor: int) -> None:
        if (size := os.fstat(descriptor).st_size) > self._offset:
            *lines, incomplete = os.pread(descriptor, size - self._offset, self._offset).split(b"\n")
            self._offset = size - len(incomplete)
            for line in lines:
                if len(line) == 2 * _HASH_LENGTH:
                    self._hashes[line[:_HASH_LENGTH]] = line[_HASH_LENGTH:]

    def add_hash(self, key: bytes, content_hash: str) -> None:
        self._hashes[key] = content_hash.encode()
        if self._descriptor is not None:
            with suppress(OSError):
                os.write(self._descriptor, key + self._hashes[key] + b"\n")


@cache
def _open_bucket(index: int) -> _HashBucket:
    return _HashBucket(get_cache_directory() / "hashes" / f"{index:02x}")
