"""Gains, channels and names are recovered from sampled mixtures."""

import numpy as np
import pytest
from sampling import ANALYSIS, create_random_speaker, sample_mixture

from sepcli.models.channel import get_channel_basis
from sepcli.separation.adaptation.fitting import adapt_sources
from sepcli.separation.adaptation.identification import identify_speakers
from sepcli.separation.settings import Settings

VOICES = [create_random_speaker(seed) for seed in range(9)]


def fit_sources(observation, settings):
    return adapt_sources(
        observation, identify_speakers(observation, (VOICES[:1], VOICES[1:2]), settings).sources, settings
    )


@pytest.mark.parametrize("gains", [(0, 0), (1.2, -0.8), (-9, -7)])
def test_gains_are_recovered(gains):
    observation = sample_mixture([voice.model for voice in VOICES[:2]], gains)[0]
    actual = [source.channel[0] for source in fit_sources(observation, Settings())[-1].sources]
    np.testing.assert_allclose(actual, gains, atol=0.25)


def test_one_speaker_twice_gets_two_gains():
    actual = identify_speakers(
        sample_mixture([VOICES[0].model] * 2, (0.8, -0.8))[0], (VOICES[:1], VOICES[:1]), Settings()
    )
    assert actual.sources[0].channel[0] - actual.sources[1].channel[0] == pytest.approx(1.6, abs=0.3)


def test_given_gains_are_kept():
    observation = sample_mixture([voice.model for voice in VOICES[:2]])[0]
    last = fit_sources(observation, Settings(gains_db=(4, -2), rounds=2))[-1]
    assert last.to_report()["gains_db"] == [4, -2]


def test_a_channel_is_recovered_as_the_likelihood_rises():
    tilt = 0.9 * get_channel_basis(ANALYSIS)[1]
    passes = fit_sources(
        sample_mixture([voice.model for voice in VOICES[:2]], (tilt, -tilt))[0], Settings(rounds=3)
    )
    np.testing.assert_allclose([source.channel[1] for source in passes[-1].sources], [0.9, -0.9], atol=0.15)
    assert (np.diff([each.to_report()["log_likelihood"] for each in passes]) > -0.02).all()
    assert passes[-1].inference.log_likelihood > passes[0].inference.log_likelihood + 100


def test_a_shared_low_cut_is_recovered_and_none_is_invented():
    cut, models = -np.log1p((180 / ANALYSIS.centres_hz) ** 4), [voice.model for voice in VOICES[:2]]
    for source in identify_speakers(
        sample_mixture(models, (cut, cut))[0], (VOICES, VOICES), Settings()
    ).sources:
        assert source.speaker in VOICES[:2]
        np.testing.assert_allclose(source.offset, cut, atol=0.8)
    assert cut.min() < -4
    assert (
        np.abs(fit_sources(sample_mixture(models)[0], Settings())[-1].sources[0].shared_channel).max() < 0.2
    )


@pytest.mark.parametrize("pair", [(2, 7), (8, 0), (4, 4)])
def test_both_speakers_are_named_even_if_they_are_one(pair):
    observation = sample_mixture([VOICES[n].model for n in pair], (0.7, -0.7))[0]
    actual = identify_speakers(observation, (VOICES, VOICES), Settings())
    assert sorted(source.speaker.name for source in actual.sources) == sorted(f"v{n}" for n in pair)
    assert actual.confidence > 0.9
