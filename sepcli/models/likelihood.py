"""Likelihoods of one source."""

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.models.source import SourceModel
from sepcli.numeric.arrays import Array

_TILT_HZ = (400.0, 4000.0)
"""Weights fall between these frequencies."""
BAND_EXPONENT = 0.31
"""Neighbouring bands are far from independent, so by default each counts for much less than one."""


def compute_band_weights(analysis: FeatureConfig) -> Array:
    """[D] The exponent on each band's likelihood: one under the papers' presets, else falling with frequency."""
    if not analysis.preset_spec.weights_bands:
        return np.ones(analysis.bands, np.float32)
    hz, widths = analysis.centres_hz, np.diff(analysis.edges) * analysis.bin_hz / 15.625
    return (BAND_EXPONENT * widths**0.5 * (1 + hz / _TILT_HZ[1]) / (1 + hz / _TILT_HZ[0])).astype(np.float32)


class GaussianScorer:
    """Scores frames against every Gaussian of a model in one matrix product."""

    def __init__(self, model: SourceModel, weights: Array) -> None:
        """`weights` [D] are the exponents on the bands' likelihoods."""
        self._centre = model.priors @ model.flat_means  # keeps the squares small enough for float32
        means = model.flat_means - self._centre
        precisions = weights / model.flat_variances
        self._matrix = np.concatenate([means * precisions, -0.5 * precisions], axis=1).T.astype(np.float32)
        normaliser = np.log(2 * np.pi * model.flat_variances) @ weights + (means * means * precisions).sum(
            axis=1
        )
        self._constant = (np.log(np.maximum(model.weights.ravel(), 1e-30)) - 0.5 * normaliser).astype(
            np.float32
        )

    def __call__(self, log_power: Array) -> Array:
        """[T, G] log (weight in its state × density) of each Gaussian, for `log_power` [T, D]."""
        centred = log_power - self._centre
        scores = np.concatenate([centred, centred * centred], axis=1) @ self._matrix
        scores += self._constant
        return scores


def log_sum_exp(values: Array, axis: int = -1) -> Array:
    """log Σ exp along `axis`, of finite values. scipy's costs a slow import and is several times slower."""
    peak = values.max(axis=axis, keepdims=True)
    return np.log(np.exp(values - peak).sum(axis=axis)) + peak.squeeze(axis)


def softmax(values: Array) -> Array:
    """exp(values), scaled to sum to one along the last axis."""
    weights = np.exp(np.maximum(values - values.max(axis=-1, keepdims=True), -60))
    return weights / weights.sum(axis=-1, keepdims=True)


def select_top_k(scores: Array, count: int) -> Array:
    """[T, min(count, N)] int32 columns of the highest `scores` [T, N] in each row, in no order."""
    width = scores.shape[1]
    if count >= width:
        return np.tile(np.arange(width, dtype=np.int32), (len(scores), 1))
    return np.argpartition(scores, width - count, axis=1)[:, width - count :].astype(np.int32)
