import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sampling import ANALYSIS

from sepcli.features.recording import Samples
from sepcli.separation.outcome import Block
from sepcli.separation.streaming import sample_log_power, stream_blocks


@given(st.integers(1, 20_000) | st.sampled_from([5120, 5121, 10_240]), st.integers(1, 3))
def test_blocks_cover_every_sample_and_frame_once(length, jobs):
    samples = np.random.default_rng(0).random(length, np.float32)

    def process_segment(audio_segment):
        numbers = audio_segment.start // audio_segment.framing.hop + np.arange(len(audio_segment.log_power))
        return Block(np.stack([audio_segment.samples, -audio_segment.samples]), {"number": numbers[None]})

    blocks = list(stream_blocks(Samples(samples, 4000), ANALYSIS, process_segment, jobs, 80))
    np.testing.assert_array_equal(np.hstack([block.tracks for block in blocks]), [samples, -samples])
    assert np.hstack([block.frames["number"][0] for block in blocks]).tolist() == list(
        range(length // 64 + 1)
    )


def test_blocks_that_disagree_fade_into_each_other():
    def process_segment(audio_segment):
        return Block(np.full((1, len(audio_segment.samples)), audio_segment.start, np.float32))

    blocks = stream_blocks(Samples(np.zeros(20_000, np.float32), 4000), ANALYSIS, process_segment, 1, 80)
    track = np.hstack([block.tracks[0] for block in blocks])
    assert track[-1] > 10_000
    assert np.abs(np.diff(track)).max() < 11


def test_a_survey_finds_the_little_sound_in_a_long_silence():
    samples = np.zeros(4000 * 600, np.float32)
    samples[1_000_000:1_020_000] = np.random.default_rng(0).normal(0, 0.1, 20_000)
    assert (sample_log_power(Samples(samples, 4000), ANALYSIS).mean(axis=1) > -20).mean() > 0.7
