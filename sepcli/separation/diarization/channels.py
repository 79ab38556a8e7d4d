"""Recordings with one speaker on each channel, such as a call recorder's."""

from collections.abc import Iterator, Sequence

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.features.recording import Recording
from sepcli.separation.outcome import Block
from sepcli.separation.streaming import AudioSegment

EXCERPT_S = 2.0
MAX_EXCERPTS = 200
DOMINANCE_RATIO = 100.0  # of power; a channel dominates a band if it is 20 dB above the rest
MIN_DOMINATED_FRACTION = 0.7  # of the recording's energy
MIN_CHANNEL_FRACTION = 0.5  # of each channel's own energy
BLOCK_LENGTH = 1 << 19  # samples
_ANALYSIS = FeatureConfig()


def are_channels_isolated(channels: Sequence[Recording]) -> bool:
    """Whether most sound is on one channel at a time. With a pair of room microphones, it is on all of them."""
    length, size = channels[0].length, round(EXCERPT_S * channels[0].rate)
    energies = np.zeros((2, len(channels)))
    for start in range(0, length, max(size, length // MAX_EXCERPTS)):
        power = np.exp(
            [AudioSegment.read(channel, _ANALYSIS, start, start + size).log_power for channel in channels]
        )
        is_dominant = power > DOMINANCE_RATIO * (power.sum(axis=0) - power)
        energies += (power * is_dominant).sum(axis=(1, 2)), power.sum(axis=(1, 2))
    dominated, total = energies
    return bool(
        dominated.sum() > MIN_DOMINATED_FRACTION * total.sum()
        and all(dominated > MIN_CHANNEL_FRACTION * total)
    )


def copy_channels(
    channels: Sequence[Recording], track_indices: Sequence[int], track_count: int
) -> Iterator[Block]:
    """Each of `channels` unchanged, on the track at its entry of `track_indices`."""
    for start in range(0, channels[0].length, BLOCK_LENGTH):
        stop = min(start + BLOCK_LENGTH, channels[0].length)
        tracks = np.zeros((track_count, stop - start), np.float32)
        tracks[list(track_indices)] = [channel.read(start, stop) for channel in channels]
        yield Block(tracks)
