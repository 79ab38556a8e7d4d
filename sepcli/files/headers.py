"""Compare the size in an audio file's header with the bytes on disk. libsndfile ignores a mismatch."""

import os
import re
import struct
from enum import Enum, auto
from typing import BinaryIO

SIZE_TOLERANCE_BYTES = 128
"""Some writers store the size of the file where the size of the samples belongs."""
MIN_UNLISTED_BYTES = 1 << 16
"""Fewer bytes than this after a non-empty `data` chunk are padding or a tag, not samples."""
_MAX_CHUNK_COUNT = 1000
_CHUNK_ID = re.compile(rb"[ -~]{4}")


class TruncatedError(Exception):
    """The file ends before its stated duration, or holds a packet that cannot be decoded."""


class HeaderSize(Enum):
    """How the header's size relates to the file."""

    CONSISTENT = auto()
    TOO_LARGE = auto()
    """The file is truncated."""
    TOO_SMALL = auto()
    """Samples continue past it: the writer crashed, wrote to a pipe, or overflowed 32 bits."""
    CONCATENATED = auto()
    """A second WAV file follows the first."""


def is_truncated(stated_size: int, actual_size: int) -> bool:
    """Whether `stated_size` exceeds `actual_size` and is not the placeholder of a writer that cannot seek."""
    is_placeholder = (
        0x7F00_0000 <= stated_size <= 0x8000_0000  # sox, arecord and GStreamer
        or 0xFFFF_0000 <= stated_size <= 0xFFFF_FFFF  # ffmpeg
        or stated_size >= 1 << 62
    )
    return stated_size > actual_size + SIZE_TOLERANCE_BYTES and not is_placeholder


def check_header_size(file: BinaryIO) -> HeaderSize:
    """Check a WAV, RF64, Wave64 or AVI file. Any other format is `CONSISTENT`."""
    file_size = file.seek(0, os.SEEK_END)
    file.seek(0)
    header = file.read(28)
    if header[:4] == b"RIFF" and header[8:12] == b"WAVE":
        return _check_data_chunk(file, file_size)
    size_field = {b"RIFF": header[4:8], b"riff": header[16:24], b"RF64": header[20:28]}.get(header[:4], b"")
    if is_truncated(int.from_bytes(size_field, "little"), file_size):
        return HeaderSize.TOO_LARGE
    return HeaderSize.CONSISTENT


def _check_data_chunk(file: BinaryIO, file_size: int) -> HeaderSize:
    offset = 12
    for _ in range(_MAX_CHUNK_COUNT):
        chunk_id, size = _read_chunk_header(file, offset)
        offset += 8
        if chunk_id == b"data":
            break
        offset += size + size % 2
        if offset >= file_size:
            return HeaderSize.CONSISTENT
    else:
        return HeaderSize.CONSISTENT
    if is_truncated(size, file_size - offset):
        return HeaderSize.TOO_LARGE
    end = offset + size
    if end >= file_size:
        return HeaderSize.CONSISTENT
    for start in (end, end + size % 2):  # not every writer pads an odd chunk
        next_id, next_size = _read_chunk_header(file, start)
        if next_id == b"RIFF":
            return HeaderSize.CONCATENATED
        if next_id.startswith((b"ID3", b"TAG")) or (
            _CHUNK_ID.fullmatch(next_id) and next_size <= min(file_size - start, 1 << 28)
        ):
            return HeaderSize.CONSISTENT
    return (
        HeaderSize.TOO_SMALL if not size or file_size - end >= MIN_UNLISTED_BYTES else HeaderSize.CONSISTENT
    )


def _read_chunk_header(file: BinaryIO, offset: int) -> tuple[bytes, int]:
    file.seek(offset)
    return struct.unpack("<4sI", file.read(8).ljust(8, b"\0"))
