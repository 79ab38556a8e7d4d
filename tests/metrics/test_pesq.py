import numpy as np
import pytest
import soxr
from pesq import pesq

from sepcli.features.recording import Samples
from sepcli.files.audio import read_audio
from sepcli.metrics.pesq import MIN_SCORE, compute_pesq


@pytest.mark.parametrize(("rate", "mode"), [(8000, "nb"), (16_000, "wb")])
def test_pesq_matches_the_package_in_the_mode_of_the_sample_rate(demo, rate, mode):
    clean = soxr.resample(*read_audio(demo / "test/ann/01.flac"), rate)
    noisy = clean + np.random.default_rng(0).normal(0, 0.003, len(clean)).astype(np.float32)
    assert compute_pesq(Samples(clean, rate), Samples(noisy, rate)) == pytest.approx(
        pesq(rate, clean, noisy, mode)
    )
    assert compute_pesq(Samples(clean, rate), Samples(0 * clean, rate)) == MIN_SCORE
    assert compute_pesq(Samples(clean[5000:5400], rate), Samples(noisy[5000:5400], rate)) is None


def test_more_utterances_than_the_c_code_holds_are_scored_in_segments():
    bursts = np.random.default_rng(0).normal(0, 0.1, (70, 4400)).astype(np.float32)
    bursts[:, 2200:] = 0
    recording = Samples(bursts.ravel(), 8000)
    assert compute_pesq(recording, recording) > 4.4
