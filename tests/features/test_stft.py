import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sepcli.features.analysis import PRESETS, FeatureConfig
from sepcli.features.bands import compute_log_power, to_bands, to_bins
from sepcli.features.stft import istft, stft


@given(
    st.sampled_from(sorted(PRESETS)), st.sampled_from([8000, 11_025, 16_000, 44_100]), st.integers(1, 5000)
)
def test_the_inverse_restores_every_sample(preset, rate, length):
    samples, framing = np.random.default_rng(length).uniform(-1, 1, length), PRESETS[preset].get_framing(rate)
    spectrum = stft(samples, framing)
    assert len(spectrum) == framing.count_frames(length)
    np.testing.assert_allclose(istft(spectrum, framing, length), samples, atol=1e-4)


@pytest.mark.parametrize("rate", [8000, 22_050, 96_000])
def test_a_tone_has_the_same_features_at_every_rate(rate):
    def compute_features(rate):
        return compute_log_power(np.sin(2 * np.pi * 1000 * np.arange(rate) / rate), rate, FeatureConfig())[30]

    band = compute_features(16_000).argmax()
    assert FeatureConfig().centres_hz[band] == 1000
    assert compute_features(rate).argmax() == band
    assert compute_features(rate)[band] == pytest.approx(compute_features(16_000)[band], abs=0.05)


def test_pooling_undoes_spreading():
    values = np.random.default_rng(0).random((3, FeatureConfig().bands), np.float32)
    np.testing.assert_allclose(
        to_bands(to_bins(values, FeatureConfig(), 513), FeatureConfig()), values, rtol=1e-5
    )


def test_the_algonquin_preset_has_the_papers_128_bins():
    assert PRESETS["algonquin"].edges.tolist() == list(range(1, 130))
