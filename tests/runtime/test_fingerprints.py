import os

import pytest

from sepcli.runtime import fingerprints
from sepcli.runtime.fingerprints import hash_bytes, hash_file


@pytest.fixture
def read_paths(tmp_path, monkeypatch):
    """The files that were read for hashing, under an empty cache and a clock that needs no waiting."""
    paths, hash_uncached = [], fingerprints.hash_file_uncached
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(fingerprints.time, "time_ns", lambda: 2**62)
    monkeypatch.setattr(
        fingerprints, "hash_file_uncached", lambda path: paths.append(path) or hash_uncached(path)
    )
    fingerprints._open_bucket.cache_clear()
    yield paths
    fingerprints._open_bucket.cache_clear()


def test_a_file_is_read_again_only_when_its_status_changes(read_paths, tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"old")
    assert hash_file(path) == hash_bytes(b"old")
    fingerprints._open_bucket.cache_clear()  # as in a new process
    assert hash_file(path) == hash_bytes(b"old") and read_paths == [path]
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(b"new")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert hash_file(path) == hash_bytes(b"new")


def test_a_file_written_within_the_clock_tick_is_not_cached(read_paths, tmp_path, monkeypatch):
    path = tmp_path / "a"
    path.write_bytes(b"old")
    monkeypatch.setattr(fingerprints.time, "time_ns", lambda: path.stat().st_ctime_ns + 1)
    assert hash_file(path) == hash_file(path) and read_paths == [path, path]


def test_the_cache_need_not_be_writable(read_paths, tmp_path):
    (tmp_path / "cache").write_bytes(b"a file")
    assert hash_file(tmp_path / "cache") == hash_bytes(b"a file")


def test_only_regular_files_are_read(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    assert [hash_file(tmp_path / name) for name in ("fifo", "missing", ".")] == [""] * 3
