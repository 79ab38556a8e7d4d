"""Algonquin against the paper's matrix equations and against numerical integration."""

import numpy as np
import pytest
from sampling import WEIGHTS, create_random_model, sample_mixture

from sepcli.features.analysis import PRESETS
from sepcli.features.recording import Samples
from sepcli.models.source import SourceModel
from sepcli.separation.inference import algonquin
from sepcli.separation.inference.hmm import GaussianHMM
from sepcli.separation.inference.inference import build_linearisation, infer_pairs
from sepcli.separation.settings import Settings

EXACT = {"interaction": "algonquin", "search": "frames", "candidates": 0, "pairs": 0}


def posterior(y, models, weights=None, **settings):
    """Means and variances [2, T, D], and the log-likelihood."""
    y, settings = np.float32(y), Settings(**{**EXACT, **settings})
    weights = np.ones(y.shape[1], np.float32) if weights is None else weights
    hmms = tuple(map(GaussianHMM.from_model, models))
    actual = infer_pairs(y, weights, hmms, settings)
    how = build_linearisation(settings, y.shape[1])
    moments = algonquin.compute_posterior_moments(
        y, weights, how, actual.pairs, *(hmm.gaussians for hmm in hmms)
    )
    return *moments, actual.log_likelihood - y.size * np.log(2 * np.pi) / 2


def mixture(means, variances, weights):
    return SourceModel.from_mixture(*map(np.float32, (means, variances, weights)))


def solve_with_matrices(y, mean, variance, psi, iterations):
    """Eq. 13 and 14, and the logarithm of γ, for one pair whose two Gaussians are stacked."""
    bands, z = len(y), mean
    prior, noise = np.diag(1 / variance), np.eye(bands) / psi
    for _ in range(iterations):
        g = np.logaddexp(z[:bands], z[bands:])
        slopes = np.hstack([np.diag(np.exp(z[:bands] - g)), np.diag(np.exp(z[bands:] - g))])
        target = y - g + slopes @ z
        phi = np.linalg.inv(prior + slopes.T @ noise @ slopes)
        z = phi @ (prior @ mean + slopes.T @ noise @ target)
    determinants = sum(np.linalg.slogdet(matrix)[1] for matrix in (prior, noise, phi))
    exponent = mean @ prior @ mean + target @ noise @ target - z @ np.linalg.solve(phi, z)
    return z, np.diag(phi), (determinants - exponent - bands * np.log(2 * np.pi)) / 2


@pytest.mark.parametrize("iterations", [1, 4])
def test_the_exact_mode_is_the_papers_matrix_equations(iterations):
    random = np.random.default_rng(0)
    one, two = (
        mixture(random.normal(0, 0.8, (n, 5)), random.uniform(0.5, 2, (n, 5)), random.dirichlet([9] * n))
        for n in (3, 4)
    )
    y = random.normal(1, 0.7, 5)
    pairs = [
        solve_with_matrices(
            y, np.append(mean, other_mean), np.append(variance, other_variance), 0.2, iterations
        )
        for mean, variance in zip(one.flat_means, one.flat_variances, strict=True)
        for other_mean, other_variance in zip(two.flat_means, two.flat_variances, strict=True)
    ]
    etas, phis, log_gammas = map(np.array, zip(*pairs, strict=True))
    joint = np.outer(one.priors, two.priors).ravel() * np.exp(log_gammas)
    shares = joint / joint.sum()
    means, variances, likelihood = posterior([y], (one, two), psi=0.2, iterations=iterations, damping=0)
    np.testing.assert_allclose(means.ravel(), shares @ etas, atol=0.01)
    np.testing.assert_allclose(variances.ravel(), shares @ (phis + etas**2) - (shares @ etas) ** 2, atol=0.01)
    assert likelihood == pytest.approx(np.log(joint.sum()), abs=0.01)


@pytest.mark.parametrize("y", [-1.0, 0.5, 2.0, 4.0])
def test_one_band_agrees_with_numerical_integration(y):
    models = (
        mixture([[-2], [3]], [[0.2], [0.3]], [0.5, 0.5]),
        mixture([[-3], [1]], [[0.3], [0.2]], [0.3, 0.7]),
    )
    x, step = np.linspace(-8, 8, 801, retstep=True)

    def normal(x, mean, variance):
        return np.exp(-0.5 * (x - mean) ** 2 / variance) / np.sqrt(2 * np.pi * variance)

    first, second = (model.priors @ normal(x, model.flat_means, model.flat_variances) for model in models)
    joint = np.outer(first, second) * normal(y, np.logaddexp.outer(x, x), 0.1)
    marginals = np.array([joint.sum(axis=1), joint.sum(axis=0)]) / joint.sum()
    means, variances, likelihood = posterior([[y]], models, psi=0.1)
    np.testing.assert_allclose(means.ravel(), marginals @ x, atol=0.12)
    np.testing.assert_allclose(variances.ravel(), marginals @ x**2 - (marginals @ x) ** 2, rtol=0.25)
    assert likelihood == pytest.approx(np.log(joint.sum() * step**2), abs=0.2)


def test_a_masked_or_missing_band_is_filled_in_from_the_prior():
    models = mixture([[-6, 1]], [[0.7, 0.9]], [1]), mixture([[5, 1]], [[1, 1]], [1])
    means, variances, _ = posterior([[6, 30]], models, np.float32([1, 0]), psi=0.01)
    np.testing.assert_allclose(means[:, 0], [[-6, 1], [6, 1]], atol=0.02)
    np.testing.assert_allclose(variances[:, 0], [[0.7, 0.9], [0.01, 1]], atol=0.002)


@pytest.mark.parametrize("search", ["frames", "forward-backward"])
def test_pruning_keeps_the_exact_posterior(search):
    models = [create_random_model(seed, 70) for seed in (0, 1)]
    y = sample_mixture(models, frames=40)[0].log_power
    exact = posterior(y, models, WEIGHTS, search=search)
    pruned = posterior(y, models, WEIGHTS, search=search, candidates=16, pairs=8)
    for actual, expected in zip(pruned, exact, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=0.01)


def test_psi_is_learned_from_mixtures():
    """Two complex Gaussians of one power give an error of log(1 + u), with u even on -1 to 1."""
    noises = np.random.default_rng(0).normal(size=(4, 40_000))
    psi = algonquin.learn_psi([lambda x=x: Samples.from_array(x, 8000) for x in noises], PRESETS["algonquin"])
    expected = np.mean(np.log1p(np.linspace(-1, 1, 200_001)[1:]) ** 2)
    assert psi[4:-4].mean() == pytest.approx(expected, rel=0.05)
