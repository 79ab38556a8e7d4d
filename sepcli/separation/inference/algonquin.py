"""Algonquin: Kristjansson, Attias and Hershey's posterior over both sources' log power, pair by pair.

Covariances are diagonal, so the paper's matrices reduce to scalars in each band.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.features.bands import compute_log_power
from sepcli.features.recording import Recording
from sepcli.numeric.arrays import Array
from sepcli.numeric.kernels import f32, fast_exp, fast_log, inline, kernel
from sepcli.separation.inference.interactions import GaussianParameters
from sepcli.separation.inference.lattice import SparsePairPosteriors

_UNSCORED = -1e30
_PSI_MIXTURES = 64  # mixtures from which ψ is estimated
_PSI_S = 10  # seconds of each, at most


class Linearisation(NamedTuple):
    psi: Array
    """[D] float32 variance of the error in eq. 7."""
    iterations: int
    damping: float


@inline
def _linearize(
    y: Any, psi: Any, mean_1: Any, variance_1: Any, mean_2: Any, variance_2: Any, z_1: Any, z_2: Any
) -> Any:
    """Eq. 11 at the point z: the slope in the first source, y less its predicted mean, and its variance."""
    ratio = fast_exp(-abs(z_1 - z_2))
    larger = f32(1) / (f32(1) + ratio)
    a = larger if z_1 > z_2 else f32(1) - larger
    b = f32(1) - a
    g = (z_1 if z_1 > z_2 else z_2) + fast_log(f32(1) + ratio)
    return a, y - (g + a * (mean_1 - z_1) + b * (mean_2 - z_2)), a * a * variance_1 + b * b * variance_2 + psi


@kernel
def _solve_pair(
    y: Array,
    weights: Array,
    linearisation: Linearisation,
    gaussians_1: GaussianParameters,
    i: int,
    gaussians_2: GaussianParameters,
    j: int,
    out: Array,
) -> float:
    """log γ of one pair, less log(2π) / 2 a band. Fills `out` [4, D] with η₁, η₂ (eq. 13), Φ₁₁, Φ₂₂ (eq. 14)."""
    means_1, means_2, variances_1, variances_2 = (
        gaussians_1.means[i],
        gaussians_2.means[j],
        gaussians_1.variances[i],
        gaussians_2.variances[j],
    )
    z_1, z_2, spread_1, spread_2, psi = out[0], out[1], out[2], out[3], linearisation.psi
    for d in range(len(y)):
        z_1[d], z_2[d] = means_1[d], means_2[d]
    for iteration in range(linearisation.iterations - 1):
        step = f32(1 - linearisation.damping if iteration else 1)
        for d in range(len(y)):
            v_1, v_2 = variances_1[d], variances_2[d]
            a, error, variance = _linearize(y[d], psi[d], means_1[d], v_1, means_2[d], v_2, z_1[d], z_2[d])
            z_1[d] += step * (means_1[d] + a * v_1 * (error / variance) - z_1[d])
            z_2[d] += step * (means_2[d] + (f32(1) - a) * v_2 * (error / variance) - z_2[d])
    total = f32(0)
    for d in range(len(y)):
        v_1, v_2 = variances_1[d], variances_2[d]
        a, error, variance = _linearize(y[d], psi[d], means_1[d], v_1, means_2[d], v_2, z_1[d], z_2[d])
        gain_1, gain_2 = a * v_1 / variance, (f32(1) - a) * v_2 / variance
        z_1[d], z_2[d] = means_1[d] + gain_1 * error, means_2[d] + gain_2 * error
        spread_1[d], spread_2[d] = v_1 - gain_1 * gain_1 * variance, v_2 - gain_2 * gain_2 * variance
        total += weights[d] * (error * error / variance + fast_log(variance))
    return f32(-0.5) * total


@kernel
def score_selected_pairs(
    log_power: Array,
    weights: Array,
    linearisation: Linearisation,
    gaussians_1: GaussianParameters,
    first: Array,
    gaussians_2: GaussianParameters,
    second: Array,
    selected: Array,
) -> Array:
    """[T, M, N] log γ of the pairs `selected` [T, P] (as m N + n) of the candidates `first` and `second`.

    The other pairs are impossible. With no columns in `selected`, all are scored.
    """
    width = second.shape[1]
    scores = np.full((len(log_power), first.shape[1], width), _UNSCORED, np.float32)
    scratch = np.empty((4, log_power.shape[1]), np.float32)
    for t in range(len(log_power)):
        for p in range(selected.shape[1] or first.shape[1] * width):
            m, n = divmod(selected[t, p] if selected.shape[1] else p, width)
            scores[t, m, n] = _solve_pair(
                log_power[t],
                weights,
                linearisation,
                gaussians_1,
                first[t, m],
                gaussians_2,
                second[t, n],
                scratch,
            )
    return scores


@kernel
def compute_posterior_moments(
    log_power: Array,
    band_weights: Array,
    linearisation: Linearisation,
    pairs: SparsePairPosteriors,
    gaussians_1: GaussianParameters,
    gaussians_2: GaussianParameters,
) -> tuple[Array, Array]:
    """The mean and variance [2, T, D] of each source's log power. The variance includes the spread of pairs.

    Bands where `band_weights` [D] is zero keep the prior.
    """
    frames, bands = log_power.shape
    linearisation = Linearisation(
        np.where(band_weights > 0, linearisation.psi, f32(1e12)),
        linearisation.iterations,
        linearisation.damping,
    )
    means, variances = np.zeros((2, frames, bands), np.float32), np.zeros((2, frames, bands), np.float32)
    moments = np.empty((4, bands), np.float32)
    for t in range(frames):
        y = log_power[t]
        for p in range(pairs.starts[t], pairs.starts[t + 1]):
            _solve_pair(
                y,
                band_weights,
                linearisation,
                gaussians_1,
                pairs.first[p],
                gaussians_2,
                pairs.second[p],
                moments,
            )
            for k in range(2):
                for d in range(bands):
                    below = moments[k, d] - y[d]  # about y, so that float32 keeps the variance
                    means[k, t, d] += pairs.posteriors[p] * below
                    variances[k, t, d] += pairs.posteriors[p] * (below * below + moments[2 + k, d])
        for k in range(2):
            for d in range(bands):
                variances[k, t, d] = max(variances[k, t, d] - means[k, t, d] * means[k, t, d], f32(1e-6))
                means[k, t, d] += y[d]
    return means, variances


def learn_psi(training: Sequence[Callable[[], Recording]], analysis: FeatureConfig) -> Array:
    """[D] The mean square of eq. 6's error, in mixtures at equal power of the recordings that these open."""
    squares = []
    for n in np.unique(np.linspace(0, len(training) - 1, _PSI_MIXTURES).astype(int)):
        gaussians_1, gaussians_2 = training[n](), training[(n + len(training) // 2) % len(training)]()
        length = min(gaussians_1.length, gaussians_2.length, _PSI_S * gaussians_1.rate)
        if gaussians_1.rate == gaussians_2.rate and len(training) > 1:
            first, second = (
                x / (x.std() + f32(1e-20)) for x in (gaussians_1.read(0, length), gaussians_2.read(0, length))
            )
            y, x_1, x_2 = (
                compute_log_power(x, gaussians_1.rate, analysis) for x in (first + second, first, second)
            )
            squares.append(np.square(y - np.logaddexp(x_1, x_2)))
    if not squares:
        raise SepcliError("learning ψ takes two training recordings or more, at one sample rate")
    return np.maximum(np.concatenate(squares).mean(axis=0), 1e-3)
