"""Mono audio that is read a segment at a time, so that its length does not matter."""

from dataclasses import dataclass
from numbers import Real
from typing import Protocol

import numpy as np

from sepcli.errors import SepcliError
from sepcli.numeric.arrays import Array

MIN_RATE = 4000  # Hz
MAX_RATE = 384_000  # Hz
MAX_AMPLITUDE = 1e12
"""Leaves room to square and add samples in float32."""


class Recording(Protocol):
    """`length` samples at `rate` Hz."""

    @property
    def rate(self) -> int: ...

    @property
    def length(self) -> int: ...

    def read(self, start: int, stop: int) -> Array:
        """Finite float32 samples, for 0 <= start <= stop <= length. Threads may call this at once."""
        ...

    def split_channels(self) -> tuple[Recording, ...]:
        """The live channels, each with this `rate` and `length`, whose mean is this recording.

        Empty unless two or more were averaged: for mono audio, one live channel, or a selected channel.
        """
        ...


@dataclass(frozen=True)
class Samples:
    """A recording in memory."""

    samples: Array
    rate: int

    @classmethod
    def from_array(cls, samples: Array, rate: int) -> Samples:
        """Validate a caller's `samples` and `rate` against the limits for audio files."""
        samples = np.asarray(samples, np.float32)
        if samples.ndim != 1 or not len(samples) or not np.abs(samples).max() <= MAX_AMPLITUDE:
            raise SepcliError(f"samples of shape {samples.shape} must be one row of finite numbers")
        if not (isinstance(rate, Real) and MIN_RATE <= float(rate) <= MAX_RATE):
            raise SepcliError(f"rate={rate!r} must be from {MIN_RATE} to {MAX_RATE} Hz")
        return cls(samples, int(rate))

    @property
    def length(self) -> int:
        return len(self.samples)

    def read(self, start: int, stop: int) -> Array:
        return self.samples[start:stop]

    def split_channels(self) -> tuple[Recording, ...]:
        return ()


@dataclass(frozen=True)
class Excerpt:
    """`length` samples of another recording, from `offset`."""

    whole: Recording
    offset: int
    length: int

    @property
    def rate(self) -> int:
        return self.whole.rate

    def read(self, start: int, stop: int) -> Array:
        return self.whole.read(self.offset + start, self.offset + stop)

    def split_channels(self) -> tuple[Recording, ...]:
        return tuple(Excerpt(channel, self.offset, self.length) for channel in self.whole.split_channels())
