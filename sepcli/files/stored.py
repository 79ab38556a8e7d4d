"""Contiguous arrays in a file, which any number of threads can read at once."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.recording import MAX_AMPLITUDE, Recording
from sepcli.numeric.arrays import Array

FULL_SCALE = 32768
"""Of 16-bit samples."""


def read_rows(descriptor: int, offset: int, dtype: np.dtype, width: int, start: int, stop: int) -> Array:
    """[stop - start, width] of the array that lies at `offset` in an open file. Threads need no lock."""
    rows = np.empty((stop - start, width), dtype)
    rest = rows.reshape(-1).view(np.uint8).data
    offset += start * width * dtype.itemsize
    while rest:
        if not (size := os.preadv(descriptor, [rest], offset)):
            raise SepcliError("a file became shorter while it was being read; run the command again")
        rest, offset = rest[size:], offset + size
    return rows


@dataclass(frozen=True, slots=True)
class Stored:
    """An array at `offset` in the file `path`. Reading it needs neither h5py's lock nor a file kept open."""

    path: Path
    offset: int
    dtype: np.dtype
    width: int = 1
    name: str | None = None
    """For an input, its name in messages. Its floating-point values are then checked as they are read."""

    max_magnitude: float = MAX_AMPLITUDE

    def read_rows(self, first: int, count: int, start: int, stop: int) -> Array:
        """[stop - start, width] of the `count` rows from `first`, with `stop` held to `count`."""
        stop = min(stop, count)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            rows = read_rows(
                descriptor, self.offset, self.dtype, self.width, first + min(start, stop), first + stop
            )
        finally:
            os.close(descriptor)
        is_checked = self.name and self.dtype.kind == "f" and rows.size
        if is_checked and not (rows.min() >= -self.max_magnitude and rows.max() <= self.max_magnitude):
            raise SepcliError(
                f"{self.name}: is damaged (it holds NaN, infinite or huge values); make it again"
            )
        return rows


@dataclass(frozen=True)
class StoredRecording:
    """`length` samples of a stored array, from `first`."""

    stored: Stored
    first: int
    length: int
    rate: int

    def read(self, start: int, stop: int) -> Array:
        samples = self.stored.read_rows(self.first, self.length, start, stop)[:, 0]
        return samples if samples.dtype.kind == "f" else samples * np.float32(1 / FULL_SCALE)

    def split_channels(self) -> tuple[Recording, ...]:
        return ()
