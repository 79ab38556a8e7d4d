from dataclasses import replace

import numpy as np
import pytest
import word_models
from scipy.optimize import linear_sum_assignment

from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.models.labels import Transcript
from sepcli.models.source import SourceModel
from sepcli.training import enrolment, trainers, updates
from sepcli.training.utterance import Utterance

DEFAULT = FeatureConfig(rate=4000, window_ms=16, hop_ms=8)
PLAIN = replace(DEFAULT, preset="algonquin")
MOVES = np.float32([[0.8, 0.2, 0], [0, 0.6, 0.4], [0.5, 0, 0.5]])


def create_true_model(spread=2.0):
    random, shape = np.random.default_rng(0), (3, 1, PLAIN.bands)
    means, variances = np.float32([random.normal(0, spread, shape), random.uniform(0.5, 1.5, shape)])
    occupancy = np.linalg.matrix_power(MOVES, 100)[0]
    return SourceModel("learned", means, variances, np.ones((3, 1), np.float32), occupancy, MOVES)


def sample_utterances(model, frames=3000, count=4, speaker="ann"):
    random, utterances = np.random.default_rng(1), []
    for number in range(count):
        states = [0]
        for chance in random.random(frames - 1):
            states.append(min(2, np.searchsorted(np.cumsum(model.transitions[states[-1]]), chance)))
        log_power = random.normal(model.flat_means[states], np.sqrt(model.flat_variances[states]))
        utterances.append(
            Utterance.from_log_power(f"{speaker}/{number}", speaker, log_power.astype(np.float32))
        )
    return utterances


def collect_likelihoods(schedule):
    model, actual = schedule.start(), []
    for step in range(schedule.steps):
        statistics = schedule.accumulate(model, step)
        actual.append(statistics.likelihood_per_frame)
        model = schedule.advance(model, statistics, step)
    return actual


def list_arrays(model):
    return [model.means, model.variances, model.weights, model.occupancy, model.transitions]


@pytest.mark.parametrize("analysis", [DEFAULT, PLAIN], ids=["default", "plain"])
@pytest.mark.parametrize(
    "size", [{"topology": "learned", "states": 20}, {"topology": "mixture", "gaussians": 20}]
)
def test_the_likelihood_rises_at_every_step(analysis, size):
    frames = np.random.default_rng(0).normal(size=(8000, 3)).cumsum(axis=0) % 6
    frames = frames @ np.random.default_rng(1).normal(size=(3, analysis.bands))
    utterances = [Utterance.from_log_power("a", "ann", frames.astype(np.float32))]
    assert np.diff(collect_likelihoods(trainers.create_si_trainer(utterances, analysis, **size))).min() > 0


@pytest.mark.parametrize("means_only", [False, True])
def test_the_likelihood_rises_at_every_step_of_adaptation(means_only):
    base = create_true_model(0.3)
    voice = base.shift_means(np.random.default_rng(2).normal(0, 0.4, base.means.shape))
    schedule = enrolment.create_adaptation_trainer(
        sample_utterances(voice, 1000), PLAIN, base, means_only=means_only, steps=4
    )
    assert np.diff(collect_likelihoods(schedule)).min() > 0


@pytest.mark.parametrize("topology", ["learned", "mixture"])
def test_parameters_are_recovered_from_sampled_frames(topology):
    true = create_true_model(0.5)
    schedule = trainers.create_si_trainer(
        sample_utterances(true), PLAIN, topology=topology, states=3, gaussians=3, steps=25
    )
    actual = schedule.train()
    order = linear_sum_assignment(np.square(true.means - actual.flat_means).sum(axis=2))[1]
    np.testing.assert_allclose(actual.flat_means[order], true.flat_means, atol=0.1)
    np.testing.assert_allclose(actual.flat_variances[order], true.flat_variances, rtol=0.12)
    np.testing.assert_allclose(actual.priors[order], true.priors, atol=0.02)
    if topology == "learned":
        np.testing.assert_allclose(actual.get_full_transitions()[np.ix_(order, order)], MOVES, atol=0.025)


def test_phones_are_recovered_from_a_flat_start_and_split():
    true, random = word_models.create_word_model("phones"), np.random.default_rng(0)
    utterances = []
    for number in range(30):
        words = tuple(random.choice(["yes", "no"], 3))
        frames = word_models.sample_words(true, ("sil", *words, "sil"), random, 4)[0]
        utterances.append(word_models.create_utterance(Transcript(words), frames, str(number)))
    actual = trainers.create_si_trainer(
        utterances, word_models.ANALYSIS, topology="phones", gaussians=3, lexicon=word_models.LEXICON
    ).train()
    assert actual.units == true.units and actual.weights.shape == (len(true.units), 3)
    np.testing.assert_allclose(
        np.einsum("sk,skd->sd", actual.weights, actual.means)[3:], true.means[3:, 0], atol=0.25
    )


def test_adaptation_moves_what_it_hears_and_the_means_update_takes_the_rest_along():
    base = create_true_model(4.0)
    voice = replace(base.shift_means(0.5), transitions=np.float32([[0.5, 0.5, 0]] * 3))
    by_map, by_means = (
        enrolment.create_adaptation_trainer(sample_utterances(voice), PLAIN, base, means_only=only).train()
        for only in (False, True)
    )
    for actual in (by_map, by_means):
        np.testing.assert_allclose(actual.means[:2], voice.means[:2], atol=0.06)
    np.testing.assert_allclose(by_map.means[2], base.means[2], atol=1e-6)
    np.testing.assert_allclose(by_means.means[2], voice.means[2], atol=0.06)
    np.testing.assert_allclose(by_map.occupancy, [0.5, 0.5, 0], atol=0.02)
    np.testing.assert_equal(list_arrays(by_means)[1:], list_arrays(base)[1:])


def test_splitting_keeps_each_state_s_mean():
    model = updates.split_gaussians(updates.split_gaussians(create_true_model(), 3), 3)
    assert model.weights.tolist() == [[0.25, 0.5, 0.25]] * 3
    np.testing.assert_allclose(
        np.einsum("sk,skd->sd", model.weights, model.means), create_true_model().flat_means, atol=1e-6
    )


def test_the_seed_fixes_the_model_and_the_threads_do_not_matter(monkeypatch):
    monkeypatch.setattr(trainers, "_BATCH_FRAMES", 1000)
    utterances = sample_utterances(create_true_model())

    def train_model(seed, jobs):
        return list_arrays(trainers.create_si_trainer(utterances, DEFAULT, states=12, seed=seed).train(jobs))

    np.testing.assert_equal(train_model(0, 1), train_model(0, 3))
    assert not np.allclose(train_model(0, 1)[0], train_model(1, 1)[0])


def test_a_speaker_s_channel_is_left_out_of_the_shared_model():
    near, far = (
        sample_utterances(create_true_model()),
        sample_utterances(create_true_model().shift_means(-6), speaker="bob"),
    )
    model = trainers.create_si_trainer(near + far, DEFAULT, states=6).train()
    distances = np.abs(model.means - (create_true_model().flat_means - 3)).mean(axis=2)
    assert distances.min(axis=1).max() < 0.5


def test_little_audio_gets_few_states_and_bad_audio_is_refused():
    assert (
        trainers.create_si_trainer(sample_utterances(create_true_model(), 250, 1), DEFAULT).train().gaussians
        == 10
    )
    with pytest.raises(SepcliError, match=r"ann has 0\.08 s"):
        trainers.create_si_trainer(sample_utterances(create_true_model(), 10, 1), DEFAULT)
    with pytest.raises(SepcliError, match="silent"):
        trainers.create_si_trainer(sample_utterances(create_true_model().shift_means(-60), 100), DEFAULT)
    (damaged,) = sample_utterances(create_true_model(), 100, 1)
    damaged.read(0, 100)[50] = np.nan
    with pytest.raises(SepcliError, match="damaged"):
        enrolment.create_adaptation_trainer([damaged], PLAIN, create_true_model()).train()
