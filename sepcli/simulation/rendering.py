"""Render a mixture's specification to samples, a block at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.recording import Recording
from sepcli.files.audio import MAX_AMPLITUDE, iterate_block_ranges
from sepcli.models.labels import Span
from sepcli.numeric.arrays import Array
from sepcli.simulation.specs import MixtureSpec

LEVEL_DB = -28.0
"""The RMS level, against full scale, of each of two sources at a ratio of 0 dB."""
FADE_S = 0.01
"""Turns are cut out of running speech, and would click without this."""


@dataclass(frozen=True)
class Rendering:
    """The sources and then any noise, which add up to the mixture."""

    rate: int
    length: int
    gains: list[float]
    """The sources'."""
    blocks: Iterator[Array]
    """[signals, samples]"""


class _SampleStream:
    """Reads any number of samples at a time from a stream of blocks, and zeros after its end."""

    def __init__(self, blocks: Iterable[Array]) -> None:
        self._blocks = iter(blocks)
        self._buffer: Array | None = np.zeros(0, np.float32)

    def read(self, count: int) -> Array:
        samples, filled_count = np.zeros(count, np.float32), 0
        while filled_count < count and self._buffer is not None:
            part, rest = np.split(self._buffer, [count - filled_count])
            samples[filled_count : filled_count + len(part)] = part
            filled_count += len(part)
            self._buffer = rest if filled_count == count else next(self._blocks, None)
        return samples


def _concatenate_recordings(recordings: Iterable[Recording], rate: int) -> Iterator[Array]:
    """The recordings end to end, at `rate`."""
    for recording in recordings:
        blocks = (recording.read(start, stop) for start, stop in iterate_block_ranges(recording.length))
        if recording.rate == rate:
            yield from blocks
        else:
            import soxr

            resampler = soxr.ResampleStream(recording.rate, rate, 1)
            yield from (resampler.resample_chunk(block.copy()) for block in blocks)
            yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _fill_turns(speech: _SampleStream, turns: Iterable[Span], rate: int) -> Iterator[Array]:
    position = 0
    for turn in turns:
        start, end = max(position, round(turn.start * rate)), round(turn.end * rate)
        yield np.zeros(start - position, np.float32)
        steps = np.arange(end - start)
        yield speech.read(end - start) * np.minimum((np.minimum(steps, steps[::-1]) + 1) / (FADE_S * rate), 1)
        position = end


def render_mixture(spec: MixtureSpec, rate: int | None = None) -> Rendering:
    """At `rate` or else the lowest of the sources' rates. A noise that is too short is repeated."""
    first_recordings = [entries[0].open() for entries in spec.audio]
    rate = rate or min(recording.rate for recording in first_recordings)
    lengths = [max(1, round(recording.length * rate / recording.rate)) for recording in first_recordings]
    length = round(spec.turns[-1].end * rate) if spec.turns else (max if spec.pad else min)(lengths)

    def open_sources() -> Iterator[_SampleStream]:
        for source, first, entries in zip(spec.mixture.sources, first_recordings, spec.audio, strict=True):
            speech = _SampleStream(
                _concatenate_recordings(chain([first], (entry.open() for entry in entries[1:])), rate)
            )
            turns = [turn for turn in spec.turns if turn.label == source.speaker]
            yield _SampleStream(_fill_turns(speech, turns, rate)) if spec.turns else speech

    gains = [1.0 if source.gain is None else source.gain for source in spec.mixture.sources]
    if spec.mixture.ratio_db is not None and spec.mixture.sources[0].gain is None:
        gains = _compute_gains(spec, list(open_sources()), length, spec.mixture.ratio_db)
    streams, scales = list(open_sources()), list(gains)
    if spec.noise and spec.mixture.noise:
        streams.append(_SampleStream(_concatenate_recordings(repeat(spec.noise.open(), length), rate)))
        scales.append(1.0 if spec.mixture.noise.gain is None else spec.mixture.noise.gain)
    if max(map(abs, scales)) > MAX_AMPLITUDE:
        raise SepcliError(f"a gain is above {MAX_AMPLITUDE:g}; gains are linear, and usually near 1")
    column = np.array(scales, np.float32)[:, None]
    return Rendering(rate, length, gains, (block * column for block in _stack_blocks(streams, length)))


def _stack_blocks(streams: Sequence[_SampleStream], length: int) -> Iterator[Array]:
    return (
        np.array([stream.read(stop - start) for stream in streams])
        for start, stop in iterate_block_ranges(length)
    )


def _compute_gains(
    spec: MixtureSpec, sources: Sequence[_SampleStream], length: int, ratio_db: float
) -> list[float]:
    """Gains that put the first source's energy `ratio_db` above each other's, to six figures."""
    energies = np.sum(
        [np.square(block, dtype=float).sum(axis=1) for block in _stack_blocks(sources, length)], axis=0
    )
    gains = []
    for n, energy in enumerate(energies):
        if not energy:
            raise SepcliError(
                f"{spec.audio[n][0].path}: is silent, so no gain gives it a ratio; leave it out"
            )
        level_db = LEVEL_DB + (ratio_db if n == 0 else -ratio_db) / 2
        gains.append(float(f"{10 ** (level_db / 20) * np.sqrt(length / energy):.6g}"))
    return gains
