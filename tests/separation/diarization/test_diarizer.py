"""Clustering and resegmentation, on ideal network outputs for known turns."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sepcli.models.labels import Span
from sepcli.models.network import SOURCE_DIMENSION, SPEAKER_DIMENSION
from sepcli.separation.diarization.diarizer import diarize_speech, keep_turns
from sepcli.separation.diarization.hyperparameters import Hyperparameters
from sepcli.separation.diarization.resegmentation import decode_speakers
from sepcli.separation.diarization.segmentation import Segmentation, pool_cells
from sepcli.separation.diarization.timeline import convert_to_activity

FRAME_S = 0.032
FRAME_COUNT = 1000
PARAMETERS = Hyperparameters()
TURNS = [Span(1, 8, "a"), Span(7, 13, "b"), Span(15, 21, "c"), Span(21, 26, "a"), Span(26, 31, "b")]


def build_activity(turns):
    return convert_to_activity(turns, FRAME_COUNT, FRAME_S)[1]


def build_segmentation(activity):
    """Each speaker has their own axis, plus noise."""
    generator = np.random.default_rng(0)
    sources, speakers = (
        10 * activity @ np.eye(activity.shape[1], size) + generator.normal(0, 0.5, (len(activity), size))
        for size in (SOURCE_DIMENSION, SPEAKER_DIMENSION)
    )
    posteriors = np.eye(3, dtype=np.float32)[activity.sum(axis=1).clip(max=2)]
    return Segmentation(FRAME_S, posteriors, np.float16(sources), np.float16(pool_cells(speakers)))


def measure_error(actual, expected):
    assert actual.shape == expected.shape
    return (actual != expected).any(axis=1).mean()


def test_speakers_turns_and_overlaps_are_recovered():
    activity = build_activity(TURNS)
    diarization = diarize_speech(build_segmentation(activity), PARAMETERS)
    assert measure_error(diarization.activity, activity) < 0.02
    assert diarization.count_confidence > 0.9
    assert diarization.posteriors[activity].mean() > 0.9


@pytest.mark.parametrize(
    ("min_count", "max_count", "expected"), [(1, 1, 1), (1, 2, 2), (2, 6, 3), (5, 5, 5), (30, 32, 30)]
)
def test_the_count_range_is_obeyed(min_count, max_count, expected):
    diarization = diarize_speech(build_segmentation(build_activity(TURNS)), PARAMETERS, min_count, max_count)
    assert diarization.speaker_count == diarization.activity.any(axis=0).sum() == expected


def test_a_speaker_who_is_never_alone_is_found():
    activity = build_activity([Span(0, 30, "a"), Span(10, 18, "b")])
    assert measure_error(diarize_speech(build_segmentation(activity), PARAMETERS).activity, activity) < 0.02


def test_complete_turns_are_kept_even_where_the_network_finds_more():
    anchored = build_activity(TURNS)
    segmentation = build_segmentation(build_activity([*TURNS, Span(13.5, 14.5, "noise")]))
    np.testing.assert_array_equal(
        diarize_speech(segmentation, PARAMETERS, anchored=anchored).activity, anchored
    )


def test_turns_that_overlap_only_by_rounding_still_have_their_overlaps_separated():
    activity = build_activity([Span(0, 17, "a"), Span(14, 32, "b")])
    anchored = build_activity([Span(0, 15.53, "a"), Span(15.5, 32, "b")])
    diarization = diarize_speech(build_segmentation(activity), PARAMETERS, 2, anchored=anchored)
    assert (diarization.assignment >= activity).all()


def test_a_few_turns_anchor_the_rest():
    activity, anchored = build_activity(TURNS), build_activity([Span(16, 18, "c"), Span(27, 29, "b")])
    diarization = diarize_speech(build_segmentation(activity), PARAMETERS, 2, anchored=anchored)
    assert measure_error(diarization.activity, activity[:, ::-1]) < 0.02


def test_kept_turns_override_the_network():
    anchored = build_activity([Span(0, 4, "x"), Span(4, 32, "y")])
    diarization = keep_turns(build_segmentation(build_activity(TURNS)), PARAMETERS, anchored)
    np.testing.assert_array_equal(diarization.assignment, anchored)


spans = st.builds(
    lambda start, length, label: Span(start, start + length, label),
    st.floats(0, 31),
    st.floats(0.04, 9),
    st.sampled_from("abcd"),
)


@given(st.lists(spans, max_size=6), st.lists(spans, max_size=3), st.integers(1, 5))
def test_every_frame_goes_to_one_or_two_tracks(turns, user_turns, min_count):
    anchored = build_activity(user_turns)
    min_count = max(min_count, anchored.shape[1])
    diarization = diarize_speech(
        build_segmentation(build_activity(turns)), PARAMETERS, min_count, anchored=anchored
    )
    assert set(diarization.assignment.sum(axis=1)) <= {1, 2}
    assert (diarization.activity[:, : anchored.shape[1]] >= anchored).all()
    assert np.isfinite(diarization.posteriors).all()


@given(st.integers(0, 1000))
def test_the_decoded_path_is_the_best_of_all(seed):
    scores, switch_cost = np.random.default_rng(seed).normal(size=(6, 3)), 0.8
    paths = np.array(list(product(range(3), repeat=6)))
    totals = scores[np.arange(6), paths].sum(axis=1) - switch_cost * (np.diff(paths) != 0).sum(axis=1)
    assert decode_speakers(scores, switch_cost).tolist() == paths[totals.argmax()].tolist()
