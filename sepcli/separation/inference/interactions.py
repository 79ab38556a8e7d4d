"""How two Gaussians, one from each source, explain a frame of the mixture."""

from typing import Any, NamedTuple

import numpy as np

from sepcli.models.source import SourceModel
from sepcli.numeric.arrays import Array, copy_aligned
from sepcli.numeric.kernels import approximate_log, f32, inline, kernel
from sepcli.numeric.products import ROW_BYTES, ROWS, add_product

MAX, LOG_ADD = 0, 1
"""The interactions that are cheap enough for a search. Algonquin rescores what log-add finds."""


class GaussianParameters(NamedTuple):
    """A model's Gaussians as the kernels read them: contiguous float32, Gaussian k of state s in row s K + k."""

    means: Array
    """[G, D]"""
    powers: Array
    """[G, D] exp(means)"""
    variances: Array
    """[G, D]"""
    precisions: Array
    """[G, D]"""
    log_variances: Array
    """[G, D]"""
    log_weights: Array
    """[S, K]"""

    @classmethod
    def from_model(cls, model: SourceModel) -> GaussianParameters:
        means, variances = model.flat_means, model.flat_variances
        log_weights = np.log(np.maximum(model.weights, 1e-30), dtype=np.float32)
        rows = means, np.exp(means), variances, 1 / variances, np.log(variances)
        return cls._make([*map(copy_aligned, rows), log_weights])


@inline
def _combine_gaussians(
    interaction: int, gaussians_1: GaussianParameters, i: int, gaussians_2: GaussianParameters, j: int, d: int
) -> Any:
    """The mixture's mean, precision and log variance in band d, by Weiss and Ellis's eq. 2.

    The variance is that of the larger mean. The mean is that one (MAX), or the log of the summed powers.
    """
    a, b = gaussians_1.powers[i, d], gaussians_2.powers[j, d]
    mean_a, mean_b = gaussians_1.means[i, d], gaussians_2.means[j, d]
    precision_a, precision_b = gaussians_1.precisions[i, d], gaussians_2.precisions[j, d]
    log_variance_a, log_variance_b = gaussians_1.log_variances[i, d], gaussians_2.log_variances[j, d]
    mean = approximate_log(a + b) if interaction == LOG_ADD else (mean_a if a > b else mean_b)
    return mean, precision_a if a > b else precision_b, log_variance_a if a > b else log_variance_b


@inline
def score_pair(
    interaction: int,
    y: Array,
    weights: Array,
    gaussians_1: GaussianParameters,
    i: Any,
    gaussians_2: GaussianParameters,
    j: Any,
) -> Any:
    """log p(y [D] | `gaussians_1`[i], `gaussians_2`[j]), with exponents `weights` [D] on the bands.

    The constant -log(2π) / 2 a band is left out.
    """
    total = f32(0)
    for d in range(len(y)):
        mean, precision, log_variance = _combine_gaussians(interaction, gaussians_1, i, gaussians_2, j, d)
        total += weights[d] * ((y[d] - mean) * (y[d] - mean) * precision + log_variance)
    return f32(-0.5) * total


@kernel
def score_pairs(
    interaction: int,
    log_power: Array,
    weights: Array,
    gaussians_1: GaussianParameters,
    first: Array,
    gaussians_2: GaussianParameters,
    second: Array,
) -> Array:
    """[T, M, N] `score_pair` of each frame's Gaussians `first` [T, M] with its Gaussians `second` [T, N]."""
    scores = np.empty((len(log_power), first.shape[1], second.shape[1]), np.float32)
    for t in range(len(log_power)):
        y = log_power[t]
        for m in range(first.shape[1]):
            for n in range(second.shape[1]):
                scores[t, m, n] = score_pair(
                    interaction, y, weights, gaussians_1, first[t, m], gaussians_2, second[t, n]
                )
    return scores


def score_all_pairs(
    log_power: Array, weights: Array, gaussians_1: GaussianParameters, gaussians_2: GaussianParameters
) -> tuple[Array, Array, Array]:
    """Log-add scores [T, G1, G2] of two small models, and the lists [T, G1] and [T, G2] of all their Gaussians.

    A pair's mean and precision do not depend on the frame, so this is one matrix product.
    """
    frames, centre = len(log_power), log_power.mean(axis=0)
    y = (log_power - centre).T
    statistics = np.zeros((2 * len(y) + 1, frames + -frames % (ROW_BYTES // 4)), np.float32)
    statistics[:, :frames] = np.concatenate([y, y * y, np.ones((1, frames), np.float32)])
    sizes = len(gaussians_1.means), len(gaussians_2.means)
    scores = _score_all_pairs(statistics, centre, weights, gaussians_1, gaussians_2)[
        : sizes[0] * sizes[1], :frames
    ]
    first, second = (np.tile(np.arange(size, dtype=np.int32), (frames, 1)) for size in sizes)
    return np.ascontiguousarray(scores.T).reshape(frames, *sizes), first, second


@kernel
def _score_all_pairs(
    statistics: Array,
    centre: Array,
    weights: Array,
    gaussians_1: GaussianParameters,
    gaussians_2: GaussianParameters,
) -> Array:
    bands, count = len(centre), len(gaussians_1.means) * len(gaussians_2.means)
    scores = np.zeros((count + -count % ROWS, statistics.shape[1]), np.float32)
    terms = np.zeros((ROWS, len(statistics)), np.float32)
    for pair in range(count):
        i, j = divmod(pair, len(gaussians_2.means))
        row = terms[pair % ROWS]
        linear, quadratic, constant = row[:bands], row[bands:], f32(0)
        for d in range(bands):
            mean, precision, log_variance = _combine_gaussians(LOG_ADD, gaussians_1, i, gaussians_2, j, d)
            mean -= centre[d]
            linear[d], quadratic[d] = weights[d] * precision * mean, f32(-0.5) * weights[d] * precision
            constant += weights[d] * (mean * mean * precision + log_variance)
        row[-1] = f32(-0.5) * constant
        if pair % ROWS == ROWS - 1 or pair == count - 1:
            start = pair - pair % ROWS
            add_product(scores[start : start + ROWS], terms, statistics)
    return scores
