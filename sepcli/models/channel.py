"""Channels: what a room, a microphone and a level add to every frame's log power."""

from functools import cache

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.models.source import SourceModel
from sepcli.numeric.arrays import Array

TERM_COUNT = 8  # the gain and seven cosines
_MIN_RELATIVE_POWER = 1e-6
"""Bands further below the loudest than this (60 dB) are missing rather than filtered."""
_JENSEN_GAP_NATS = 0.8
"""About how far the log of a Gaussian's mean power lies above its mean log power."""


@cache
def get_channel_basis(analysis: FeatureConfig, terms: int = TERM_COUNT) -> Array:
    """[terms, D] Cosines over the mel scale, too smooth to follow harmonics. The first is the gain."""
    mel = np.log1p(analysis.centres_hz / 700) / np.log1p(analysis.rate / 1400)
    return np.cos(np.pi * np.arange(terms)[:, None] * mel).astype(np.float32)


def compute_mean_power(model: SourceModel) -> Array:
    """[D] The model's expected power in each band."""
    return model.priors @ np.exp(model.flat_means + np.float32(_JENSEN_GAP_NATS))


def fit_channel(power: Array, analysis: FeatureConfig) -> Array:
    """[D] The smooth log spectrum nearest to the long-term spectrum `power` [D]."""
    basis = get_channel_basis(analysis).astype(np.float64)
    target = np.log(power + _MIN_RELATIVE_POWER * power.max() + 1e-30)
    return (np.linalg.solve(basis @ basis.T + 1e-6 * np.eye(TERM_COUNT), basis @ target) @ basis).astype(
        np.float32
    )
