"""Eigenvoice weights and gains are recovered from sampled frames and mixtures."""

from dataclasses import replace

import numpy as np
import pytest
from sampling import ANALYSIS, WEIGHTS, create_random_model, sample_mixture, sample_speech

from sepcli.models.voices import Eigenvoices
from sepcli.separation.adaptation.estimation import project_source
from sepcli.separation.adaptation.fitting import adapt_sources
from sepcli.separation.adaptation.inventory import SpeakerInventory
from sepcli.separation.adaptation.sources import AdaptedSource, SpeakerModel
from sepcli.separation.settings import Settings

WEISS = replace(ANALYSIS, preset="weiss")
TRUE = np.array([[0.7, -0.5, 0.3], [-0.6, 0.5, -0.4]])
GAINS = (0.5, -0.5)


@pytest.fixture(scope="module")
def space():
    random, mean = np.random.default_rng(0), create_random_model(0)
    directions = random.normal(0, 0.5, (3, *mean.means.shape)).astype(np.float32)
    weights = random.normal(size=(30, 3)).astype(np.float32)
    occupancies = random.dirichlet(np.full(12, 50), 30).astype(np.float32)
    return Eigenvoices(mean, directions, np.ones(3), 3.0, tuple(map(str, range(30))), weights, occupancies)


def test_the_papers_update_recovers_a_clean_voice(space):
    frames = sample_speech(space.build_model(TRUE[0]).shift_means(1.5), 300, 0)[0].astype(np.float32)
    start = AdaptedSource.from_gain(SpeakerModel("", space.mean, WEISS, space, np.zeros(3)), 0.0)
    actual = project_source(start, frames, WEIGHTS, Settings.from_preset(WEISS))
    np.testing.assert_allclose(actual.speaker.weights, TRUE[0], atol=0.03)
    assert actual.channel[0] == pytest.approx(1.5, abs=0.03)


def test_the_papers_start_gives_each_source_a_level_of_the_first_weights(space):
    observation = sample_mixture([space.build_model(np.array([weight, 0, 0])) for weight in (1.2, -1.2)])[0]
    sources = (
        SpeakerInventory(space, WEISS)
        .select_sources(observation, None, Settings.from_preset(WEISS, gains_db=(0, 0)))
        .sources
    )
    np.testing.assert_allclose(sorted(source.speaker.weights[0] for source in sources), [-1.2, 1.2], atol=0.5)


@pytest.mark.parametrize(("analysis", "rounds", "error"), [(WEISS, 5, 0.25), (ANALYSIS, 7, 0.15)])
def test_both_voices_are_recovered_from_their_mixture(space, analysis, rounds, error):
    observation = sample_mixture([space.build_model(each) for each in TRUE], GAINS, 400)[0]
    start = [
        AdaptedSource.from_gain(SpeakerModel("", space.build_model(each), analysis, space, each), 0.0)
        for each in TRUE / 4
    ]
    passes = adapt_sources(observation, start, Settings.from_preset(analysis))
    assert len(passes) == rounds + 1
    np.testing.assert_allclose([source.speaker.weights for source in passes[-1].sources], TRUE, atol=error)
    np.testing.assert_allclose([source.channel[0] for source in passes[-1].sources], GAINS, atol=0.35)
    assert passes[-1].inference.log_likelihood > passes[0].inference.log_likelihood
