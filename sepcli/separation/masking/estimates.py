"""From posteriors over pairs of Gaussians to an estimate of each source."""

from typing import NamedTuple

import numpy as np

from sepcli.numeric.arrays import Array
from sepcli.numeric.kernels import f32, kernel
from sepcli.separation.inference.interactions import GaussianParameters
from sepcli.separation.inference.lattice import SparsePairPosteriors

_POSTERIOR_EXPONENT = 0.6
"""Tempers the posteriors, which are overconfident."""


class MaskStatistics(NamedTuple):
    """Posterior moments, each [T, D]."""

    mask: Array
    """The first source's expected share of the power."""
    mask_std: Array
    """The standard deviation of that share between pairs."""
    first: Array
    """The first source's expected log power under its model alone."""
    second: Array


def compute_mask_statistics(
    pairs: SparsePairPosteriors, gaussians_1: GaussianParameters, gaussians_2: GaussianParameters
) -> MaskStatistics:
    """Average each pair's Wiener filter over the posterior."""
    return MaskStatistics(
        *_accumulate_mask_moments(
            pairs, pairs.posteriors ** np.float32(_POSTERIOR_EXPONENT), gaussians_1, gaussians_2
        )
    )


@kernel
def _accumulate_mask_moments(
    pairs: SparsePairPosteriors,
    tempered: Array,
    gaussians_1: GaussianParameters,
    gaussians_2: GaussianParameters,
) -> tuple[Array, Array, Array, Array]:
    out = np.zeros((4, len(pairs.starts) - 1, gaussians_1.means.shape[1]), np.float32)
    for t in range(out.shape[1]):
        mask, mask_std, first, second = out[0, t], out[1, t], out[2, t], out[3, t]
        total = f32(0)
        for p in range(pairs.starts[t], pairs.starts[t + 1]):
            total += tempered[p]
        for p in range(pairs.starts[t], pairs.starts[t + 1]):
            i, j, weight = pairs.first[p], pairs.second[p], tempered[p] / total
            for d in range(len(mask)):
                share = gaussians_1.powers[i, d] / (gaussians_1.powers[i, d] + gaussians_2.powers[j, d])
                mask[d] += weight * share
                mask_std[d] += weight * share * share
            for d in range(len(mask)):
                first[d] += weight * gaussians_1.means[i, d]
                second[d] += weight * gaussians_2.means[j, d]
        for d in range(len(mask)):
            mask_std[d] = np.sqrt(max(mask_std[d] - mask[d] * mask[d], f32(0)))
    return out[0], out[1], out[2], out[3]


def compute_hard_estimates(
    log_power: Array,
    pairs: SparsePairPosteriors,
    gaussians_1: GaussianParameters,
    gaussians_2: GaussianParameters,
) -> Array:
    """[2, T, D] Weiss and Ellis's eq. 3 for each frame's best pair: the mixture where a source's mean is the
    larger, and that mean elsewhere.
    """
    top = pairs.find_best()
    first, second = gaussians_1.means[pairs.first[top]], gaussians_2.means[pairs.second[top]]
    return np.stack([np.where(first > second, log_power, first), np.where(first > second, second, log_power)])
