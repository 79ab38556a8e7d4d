"""Pair scores, forward-backward and screening against the plain equations."""

import numpy as np
import pytest
from sampling import WEIGHTS, create_random_model, sample_mixture

from sepcli.separation.inference import lattice
from sepcli.separation.inference.gaussian_selection import select_gaussians
from sepcli.separation.inference.hmm import GaussianHMM
from sepcli.separation.inference.inference import infer_pairs
from sepcli.separation.inference.interactions import LOG_ADD, MAX, score_all_pairs, score_pairs
from sepcli.separation.masking.estimates import compute_hard_estimates, compute_mask_statistics
from sepcli.separation.settings import Settings

MODELS = create_random_model(1, 5), create_random_model(2, 7)
HMMS = tuple(map(GaussianHMM.from_model, MODELS))
TABLES = [hmm.gaussians for hmm in HMMS]


def compute_reference_scores(y, combine):
    a, b = MODELS[0].flat_means[:, None], MODELS[1].flat_means
    variances = np.where(a > b, MODELS[0].flat_variances[:, None], MODELS[1].flat_variances)
    return -0.5 * ((y[:, None, None] - combine(a, b)) ** 2 / variances + np.log(variances)) @ WEIGHTS


@pytest.mark.parametrize(
    ("interaction", "combine", "error"), [(MAX, np.maximum, 1e-4), (LOG_ADD, np.logaddexp, 0.1)]
)
def test_pair_scores_follow_equation_2(interaction, combine, error):
    y = sample_mixture(MODELS, frames=9)[0].log_power
    together, first, second = score_all_pairs(y, WEIGHTS, *TABLES)
    scores = score_pairs(interaction, y, WEIGHTS, TABLES[0], first, TABLES[1], second)
    np.testing.assert_allclose(scores, compute_reference_scores(y, combine), rtol=error, atol=10 * error)
    if interaction == LOG_ADD:
        np.testing.assert_allclose(together, scores, atol=0.01)


def test_forward_backward_equals_that_of_the_product_chain():
    random = np.random.default_rng(0)
    scores = random.normal(0, 2, (8, 3, 4)).astype(np.float32)
    first, second = (np.array([random.permutation(5)[:n] for _ in scores], np.int32) for n in (3, 4))
    emissions = np.exp(scores.reshape(8, -1), dtype=float)
    arcs = [
        np.kron(
            *(hmm.transitions[np.ix_(x[t], x[t + 1])] for hmm, x in zip(HMMS, (first, second), strict=True))
        )
        for t in range(7)
    ]
    forward, backward = [np.kron(HMMS[0].priors[first[0]], HMMS[1].priors[second[0]]) * emissions[0]], [1]
    for t in range(7):
        forward.append(forward[-1] @ arcs[t] * emissions[t + 1])
        backward.insert(0, arcs[6 - t] @ (emissions[7 - t] * backward[0]))
    actual = lattice.run_forward_backward(scores, first, second, HMMS)
    expected = [a * b / forward[-1].sum() for a, b in zip(forward, backward, strict=True)]
    np.testing.assert_allclose(actual.posteriors.reshape(8, -1), expected, atol=1e-4)
    assert actual.log_likelihood == pytest.approx(np.log(forward[-1].sum()), abs=1e-3)


def test_screening_keeps_the_true_states_of_large_models():
    models = create_random_model(3, 200), create_random_model(4, 130)
    observation, states = sample_mixture(models)
    kept = select_gaussians(observation.log_power, WEIGHTS, tuple(map(GaussianHMM.from_model, models)), 8)
    for candidates, true in zip(kept, states, strict=True):
        assert candidates.shape == (150, 8)
        assert (candidates == true[:, None]).any(axis=1).mean() > 0.97


@pytest.mark.parametrize("search", ["forward-backward", "viterbi", "frames"])
@pytest.mark.parametrize("interaction", ["log-add", "max", "algonquin"])
def test_every_search_and_interaction_finds_the_true_pairs(search, interaction):
    observation, states = sample_mixture(MODELS, frames=40)
    pairs = infer_pairs(
        observation.log_power, WEIGHTS, HMMS, Settings(interaction, search, candidates=4, pairs=6)
    ).pairs
    a, b = (model.flat_means[true] for model, true in zip(MODELS, states, strict=True))
    np.testing.assert_allclose(
        compute_mask_statistics(pairs, *TABLES).mask, 1 / (1 + np.exp(b - a)), atol=0.02
    )
    expected = np.where(a > b, [observation.log_power, b], [a, observation.log_power])  # eq. 3
    np.testing.assert_allclose(compute_hard_estimates(observation.log_power, pairs, *TABLES), expected)
