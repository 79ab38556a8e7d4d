"""Block-wise processing: reading segments, sampling excerpts, and cross-fading the tracks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sepcli.features import bands
from sepcli.features.analysis import FeatureConfig, Framing
from sepcli.features.recording import Recording
from sepcli.features.stft import stft
from sepcli.numeric.arrays import Array
from sepcli.runtime.parallel import ordered_map
from sepcli.separation.outcome import Block

BLOCK_FRAMES = 1024
MARGIN_FRAMES = 40  # context on each side of a block
_FADE_FRAMES = 8  # cross-fade into the next block, within the margin
_EXCERPT_COUNT = 20  # excerpts of a long recording on which models are adapted
_EXCERPT_FRAMES = 80
_MIN_RELATIVE_POWER = 0.003
"""Sampling skips excerpts with less than this share of the power of the louder ones."""


@dataclass(frozen=True, eq=False)
class AudioSegment:
    """Samples of a recording, from its sample `start`."""

    samples: Array
    rate: int
    analysis: FeatureConfig
    start: int = 0

    @classmethod
    def read(cls, recording: Recording, analysis: FeatureConfig, start: int, stop: int) -> AudioSegment:
        """The part of `start` to `stop` that lies within the recording."""
        start = max(start, 0)
        return cls(recording.read(start, min(stop, recording.length)), recording.rate, analysis, start)

    @property
    def framing(self) -> Framing:
        return self.analysis.get_framing(self.rate)

    @cached_property
    def spectrum(self) -> Array:
        """[T, F] With no DC offset."""
        return stft(bands.remove_dc_offset(self.samples), self.framing)

    @cached_property
    def log_power(self) -> Array:
        """[T, D]"""
        if self.analysis.preemphasis:
            return bands.compute_log_power(self.samples, self.rate, self.analysis)
        return bands.compute_band_log_power(self.spectrum, self.analysis)


def sample_log_power(recording: Recording, analysis: FeatureConfig) -> Array:
    """[T, D] The log power of excerpts from all over the audible parts of a recording."""
    size = (_EXCERPT_FRAMES - 1) * analysis.get_framing(recording.rate).hop
    starts = np.arange(0, max(1, recording.length - size + 1), size)
    power = np.array(
        [recording.read(start, min(start + size, recording.length)).var() for start in starts.tolist()]
    )
    audible = starts[power >= _MIN_RELATIVE_POWER * (np.percentile(power, 95) or power.max())]
    selected = audible[np.linspace(0, len(audible) - 1, min(_EXCERPT_COUNT, len(audible))).astype(int)]
    return np.concatenate(
        [AudioSegment.read(recording, analysis, at, at + size).log_power for at in selected]
    )


def stream_blocks(
    recording: Recording,
    analysis: FeatureConfig,
    process_segment: Callable[[AudioSegment], Block],
    jobs: int,
    frames: int = BLOCK_FRAMES,
) -> Iterator[Block]:
    """Run `process_segment` on overlapping segments on `jobs` threads, and yield blocks of `frames` frames."""
    hop = analysis.get_framing(recording.rate).hop
    size, margin, fade = frames * hop, MARGIN_FRAMES * hop, _FADE_FRAMES * hop

    def process_block(start: int) -> tuple[Block, Array]:
        audio_segment = AudioSegment.read(recording, analysis, start - margin, start + size + margin)
        block, first = process_segment(audio_segment), start - audio_segment.start
        own = slice(first // hop, None if start + size >= recording.length else (first + size) // hop)
        tracks, kept = block.tracks[:, first:], {name: part[:, own] for name, part in block.frames.items()}
        return Block(tracks[:, :size], kept), tracks[:, size : size + fade]

    tail = None
    for block, next_tail in ordered_map(process_block, range(0, recording.length, size), jobs):
        if tail is not None:
            head = block.tracks[:, : tail.shape[1]]
            head += (tail - head) * np.linspace(1, 0, tail.shape[1], dtype=np.float32)
        tail = next_tail
        yield block
