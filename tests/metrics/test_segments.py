import numpy as np
import pytest
import soxr

from sepcli.features.recording import Samples
from sepcli.metrics.segments import ConcatenatedSegments, ResampledRecording, find_overlaps
from sepcli.models.labels import Span


def test_overlaps_need_two_different_speakers_and_are_merged():
    turns = [
        Span(0, 5, "a"),
        Span(1, 2, "a"),
        Span(4, 9, "b"),
        Span(5, 6, "c"),
        Span(9, 12, "a"),
        Span(11, 13, "b"),
    ]
    assert find_overlaps(turns) == [(4, 6), (11, 12)]
    assert find_overlaps([]) == []


def test_concatenated_segments_allow_random_access():
    joined = ConcatenatedSegments(
        Samples(np.arange(10, dtype=np.float32), 8000), [(1, 3), (4, 4), (5, 6), (8, 12)]
    )
    expected = [1, 2, 5, 8, 9, 0, 0]
    assert joined.length == 7
    for start in range(8):
        for stop in range(start, 8):
            assert joined.read(start, stop).tolist() == expected[start:stop]


@pytest.mark.parametrize(("input_rate", "output_rate"), [(8000, 16_000), (44_100, 8000), (8000, 11_025)])
def test_resampled_blocks_equal_one_pass(input_rate, output_rate):
    samples = np.random.default_rng(0).normal(size=2 * input_rate + 7).astype(np.float32)
    resampled = ResampledRecording(Samples(samples, input_rate), output_rate)
    blocks = [resampled.read(*block) for block in [(0, 3), (3, 9001), (9001, resampled.length)]]
    np.testing.assert_allclose(
        np.concatenate(blocks)[16:], soxr.resample(samples, input_rate, output_rate)[16:], atol=1e-3
    )
