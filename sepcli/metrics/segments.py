"""Blockwise access to sums, segments and resampled views of recordings."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import gcd

import numpy as np

from sepcli.features.recording import Recording, Samples
from sepcli.models.labels import Span
from sepcli.numeric.arrays import Array

BLOCK_SAMPLES = 2**18
"""About how many samples of each signal are held at a time."""
RESAMPLING_MARGIN_SAMPLES = 512
"""Context on each side of a block, at the lower rate; longer than soxr's filter."""


def read_block(recordings: Sequence[Recording], start: int, stop: int, dtype: type = np.float32) -> Array:
    """[recordings, stop - start] Samples before a recording's start or after its end are zeros."""
    block: Array = np.zeros((len(recordings), stop - start), dtype)
    for row, recording in zip(block, recordings, strict=True):
        first, last = max(start, 0), min(stop, recording.length)
        if first < last:
            row[first - start : last - start] = recording.read(first, last)
    return block


@dataclass(frozen=True)
class SummedRecording:
    """The sum of recordings that have one sample rate."""

    parts: Sequence[Recording]

    @property
    def rate(self) -> int:
        return self.parts[0].rate

    @property
    def length(self) -> int:
        return max(part.length for part in self.parts)

    def read(self, start: int, stop: int) -> Array:
        return read_block(self.parts, start, stop).sum(axis=0)

    def split_channels(self) -> tuple[Recording, ...]:
        return ()


class ConcatenatedSegments:
    """Segments `(start, stop)` of a recording, concatenated. Samples past its end are zeros."""

    def __init__(self, recording: Recording, segments: Sequence[tuple[int, int]]) -> None:
        self._recording, self._segments = recording, segments
        self._offsets = [0, *accumulate(stop - start for start, stop in segments)]
        self.rate, self.length = recording.rate, self._offsets[-1]

    def read(self, start: int, stop: int) -> Array:
        pieces = [np.zeros(0, np.float32)]
        while start < stop:
            index = bisect_right(self._offsets, start) - 1
            shift, end = self._segments[index][0] - self._offsets[index], min(stop, self._offsets[index + 1])
            pieces.append(read_block([self._recording], start + shift, end + shift)[0])
            start = end
        return np.concatenate(pieces)

    def split_channels(self) -> tuple[Recording, ...]:
        return ()


@dataclass(frozen=True)
class ResampledRecording:
    """`recording` at the sample rate `rate`, with random access."""

    recording: Recording
    rate: int

    @property
    def length(self) -> int:
        return round(self.recording.length * self.rate / self.recording.rate)

    def read(self, start: int, stop: int) -> Array:
        import soxr

        period_count = gcd(self.rate, self.recording.rate)  # a period starts on a sample at both rates
        input_period, output_period = self.recording.rate // period_count, self.rate // period_count
        margin = 1 + RESAMPLING_MARGIN_SAMPLES // min(input_period, output_period)
        first, last = start // output_period - margin, stop // output_period + 1 + margin
        block = read_block([self.recording], first * input_period, last * input_period)[0]
        offset = first * output_period
        return soxr.resample(block, self.recording.rate, self.rate)[start - offset : stop - offset]

    def split_channels(self) -> tuple[Recording, ...]:
        return ()


def resample_recording(recording: Recording, rate: int) -> Recording:
    """`recording` at `rate` Hz; the same object if it already has that rate."""
    return recording if recording.rate == rate else ResampledRecording(recording, rate)


def select_segments(recording: Recording, segments: Sequence[tuple[int, int]]) -> Recording:
    """Concatenate `segments`; the samples are cached in memory if there are at most four blocks."""
    concatenated = ConcatenatedSegments(recording, segments)
    return (
        concatenated
        if concatenated.length > 4 * BLOCK_SAMPLES
        else Samples(concatenated.read(0, concatenated.length), concatenated.rate)
    )


def find_overlaps(turns: Sequence[Span]) -> list[tuple[float, float]]:
    """The sorted intervals, in seconds, in which two or more different speakers are active."""
    events = sorted(
        (time, step, turn.label) for turn in turns for time, step in ((turn.start, 1), (turn.end, -1))
    )
    active_turn_counts: Counter[str] = Counter()
    segments: list[tuple[float, float]] = []
    for (start, step, label), (end, _, _) in pairwise(events):
        active_turn_counts[label] += step
        if not active_turn_counts[label]:
            del active_turn_counts[label]
        if len(active_turn_counts) > 1 and end > start:
            if segments and segments[-1][1] == start:
                start = segments.pop()[0]
            segments.append((start, end))
    return segments
