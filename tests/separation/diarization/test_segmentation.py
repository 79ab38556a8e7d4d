"""The built-in network on the demo's synthetic voices."""

import numpy as np
import pytest
import soxr
from conversation_fixtures import RATE, concatenate_speech, render_sources

from sepcli.features.recording import Samples
from sepcli.models.labels import Span
from sepcli.models.network import NetworkRole
from sepcli.separation.diarization import clustering
from sepcli.separation.diarization.diarizer import diarize_speech
from sepcli.separation.diarization.hyperparameters import Hyperparameters
from sepcli.separation.diarization.segmentation import run_segmentation
from sepcli.separation.diarization.timeline import convert_to_activity
from sepcli.storage.networks import read_network


def segment_samples(samples, rate=RATE, jobs=1):
    return run_segmentation(Samples(np.float32(samples), rate), read_network(NetworkRole.DIARIZER), jobs)


def measure_agreement(turns):
    """The fraction of the detected speech that has exactly the right speaker."""
    segmentation = segment_samples(render_sources(turns).sum(axis=0))
    activity = diarize_speech(segmentation, Hyperparameters()).activity
    expected = convert_to_activity(turns, len(segmentation), segmentation.frame_s)[1]
    assert activity.shape == expected.shape
    return (activity == expected).all(axis=1)[activity.any(axis=1)].mean()


def test_level_rate_and_threads_make_no_difference():
    samples = concatenate_speech("ann")[: 20 * RATE]
    expected = segment_samples(samples)
    actual = segment_samples(soxr.resample(samples * 1e-3, RATE, 48_000), 48_000, jobs=2)
    assert np.abs(expected.count_posteriors - actual.count_posteriors).mean() < 0.005
    assert np.corrcoef(expected.source_vectors.ravel(), actual.source_vectors.ravel())[0, 1] > 0.995


@pytest.mark.parametrize("names", [("ann", "bob"), ("bob", "ann", "cal")])
def test_speakers_are_counted_and_numbered_in_order_of_appearance(names):
    assert measure_agreement([Span(6 * n, 6 * n + 6, names[n % len(names)]) for n in range(9)]) > 0.93


def test_an_interviewer_who_says_little_is_found():
    turns = [Span(0, 25, "ann"), Span(25, 28, "bob"), Span(28, 55, "ann"), Span(55, 58, "bob")]
    assert measure_agreement(turns) > 0.96


def test_clusters_of_a_subsample_label_the_whole(monkeypatch):
    monkeypatch.setattr(clustering, "MAX_SEGMENTS", 20)
    assert measure_agreement([Span(5 * n, 5 * n + 5, ("ann", "bob")[n % 2]) for n in range(14)]) > 0.93


def test_steady_noise_is_no_speaker():
    hiss = np.random.default_rng(0).normal(0, 0.01, 40 * RATE)
    hum = sum(0.01 / n * np.sin(2 * np.pi * 100 * n * np.arange(40 * RATE) / RATE) for n in range(1, 9))
    voice = concatenate_speech("ann")[: 40 * RATE] * (np.arange(40 * RATE) // (10 * RATE) % 2)
    assert not diarize_speech(segment_samples(hiss + hum), Hyperparameters()).activity.any()
    assert diarize_speech(segment_samples(voice + hiss + hum), Hyperparameters()).speaker_count == 1
