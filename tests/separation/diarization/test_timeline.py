import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sepcli.models.labels import Span
from sepcli.separation.diarization import timeline

masks = st.lists(st.booleans(), min_size=1, max_size=40).map(np.array)


@given(masks, st.integers(0, 6))
def test_dilation_and_smoothing_use_each_neighbourhood(mask, radius):
    windows = [mask[max(0, t - radius) : t + radius + 1] for t in range(len(mask))]
    assert timeline.dilate_mask(mask, radius).tolist() == [window.any() for window in windows]
    np.testing.assert_allclose(
        timeline.smooth_frames(mask, radius), [window.mean() for window in windows], 1e-6
    )


@given(masks, st.integers(1, 6))
def test_split_runs_cover_the_mask_once(mask, max_length):
    runs = timeline.split_runs(mask, max_length)
    assert [t for start, stop in runs for t in range(start, stop)] == np.flatnonzero(mask).tolist()
    assert all(0 < stop - start <= max_length for start, stop in runs)


@given(masks.filter(np.any))
def test_nearest_frames_are_at_the_least_distance(mask):
    indices, nearest = np.arange(len(mask)), timeline.find_nearest_frames(mask)
    assert mask[nearest].all()
    assert (abs(nearest - indices) == abs(np.flatnonzero(mask)[:, None] - indices).min(axis=0)).all()


def test_only_short_interior_gaps_are_filled():
    mask = np.array([0, 1, 0, 0, 1, 0, 0, 0, 1, 0], bool)
    assert timeline.fill_gaps(mask, 2).tolist() == [0, 1, 1, 1, 1, 0, 0, 0, 1, 0]


def test_turns_are_clipped_joined_and_ordered():
    turns = [
        Span(2, 99, "b"),
        Span(-5, 1, "a"),
        Span(0.5, 3, "a"),
        Span(50, 60, "late"),
        Span(-9, -8, "early"),
    ]
    names, activity = timeline.convert_to_activity(turns, 10, 0.5)
    assert names == ["a", "b"]
    assert timeline.convert_to_turns(activity, names, 0.5, 4.6) == [Span(0, 2.75, "a"), Span(1.75, 4.6, "b")]
