import itertools

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from sepcli.models.source import SourceModel
from sepcli.training import statistics
from sepcli.training.statistics import Accumulator


def create_random_model(random, states, each, bands, spread):
    parts = (
        random.normal(0, spread, (states, each, bands)),
        random.uniform(0.5, 2, (states, each, bands)),
        random.dirichlet(np.full(each, 3), states),
        random.dirichlet(np.full(states, 3)),
        0.8 * random.dirichlet(np.ones(states), states),
    )
    return SourceModel("learned", *(part.astype(np.float32) for part in parts))


def accumulate_statistics(model, frames, weights, states=None):
    accumulator = Accumulator(model, weights.astype(np.float32))
    if states is None:
        accumulator.add_free(frames, accumulator.score_frames(frames))
    else:
        accumulator.add_aligned(frames, accumulator.score_frames(frames), states)
    return accumulator.statistics


def compute_densities(model, frames, weights):
    """[T, S, K]"""
    squares = (frames[:, None, None] - model.means.astype(float)) ** 2 / model.variances
    return model.weights * np.exp(-0.5 * (squares + np.log(2 * np.pi * model.variances)) @ weights)


def assert_moments(actual, posteriors, frames, atol):
    np.testing.assert_allclose(actual.counts, posteriors.sum(axis=0), atol=atol)
    for power, sums in ((1, actual.sums), (2, actual.squares)):
        expected = np.einsum("tsk,td->skd", posteriors, frames**power)
        np.testing.assert_allclose(sums, expected, atol=atol * np.abs(frames).max() ** power)


def test_statistics_equal_a_sum_over_every_path():
    random = np.random.default_rng(0)
    model, weights = create_random_model(random, 3, 2, 4, 0.5), random.uniform(0.2, 1, 4)
    frames = random.normal(0, 1, (5, 4)).astype(np.float32)
    gaussians, moves = compute_densities(model, frames, weights), model.get_full_transitions()
    states, times = gaussians.sum(axis=2), np.arange(5)
    posteriors, transitions, total = np.zeros((5, 3)), np.zeros((3, 3)), 0.0
    for path in map(np.array, itertools.product(range(3), repeat=5)):
        chance = model.occupancy[path[0]] * moves[path[:-1], path[1:]].prod() * states[times, path].prod()
        posteriors[times, path] += chance
        np.add.at(transitions, (path[:-1], path[1:]), chance)
        total += chance
    actual = accumulate_statistics(model, frames, weights)
    np.testing.assert_allclose(actual.totals, [5, np.log(total)], rtol=1e-5)
    np.testing.assert_allclose(actual.transitions, transitions / total, atol=2e-3)
    assert_moments(actual, (posteriors / total / states)[:, :, None] * gaussians, frames, 2e-3)


def test_keeping_the_likeliest_states_stays_close_to_hmmlearn():
    model = create_random_model(np.random.default_rng(1), 30, 1, 12, 1.5)
    peer = GaussianHMM(30, "diag")
    moves = model.get_full_transitions().astype(float)
    peer.means_, peer.covars_ = model.flat_means.astype(float), model.flat_variances.astype(float)
    peer.startprob_, peer.transmat_ = model.occupancy, moves / moves.sum(axis=1, keepdims=True)
    frames = peer.sample(600, random_state=0)[0].astype(np.float32)
    likelihood, posteriors = peer.score_samples(frames)
    actual = accumulate_statistics(model, frames, np.ones(12))
    assert actual.likelihood_per_frame == pytest.approx(likelihood / 600, abs=1e-3)
    assert_moments(actual, posteriors[:, :, None], frames, 0.05)


def test_aligned_frames_go_to_the_gaussians_of_their_state():
    random = np.random.default_rng(2)
    model, frames = create_random_model(random, 3, 2, 4, 0.5), random.normal(0, 1, (6, 4)).astype(np.float32)
    states = np.array([0, 0, 2, 2, 2, 1])
    gaussians = compute_densities(model, frames, np.ones(4)) * np.eye(3)[states][:, :, None]
    actual, each_frame = accumulate_statistics(model, frames, np.ones(4), states), gaussians.sum(axis=(1, 2))
    assert actual.transitions.tolist() == [[1, 0, 1], [0, 0, 0], [0, 1, 2]]
    assert actual.totals[1] == pytest.approx(np.log(each_frame).sum(), rel=1e-5)
    assert_moments(actual, gaussians / each_frame[:, None, None], frames, 1e-4)


@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=20), elements=st.integers(-4, 4)))
def test_top_states_match_a_sort(scores):
    count = min(statistics.STATES_KEPT, scores.shape[1])
    kept, values = statistics._select_top_states(scores, count)
    np.testing.assert_array_equal(kept, np.argsort(-scores, axis=1, kind="stable")[:, :count])
    np.testing.assert_array_equal(values, np.take_along_axis(scores, kept, axis=1))
