import io

import av
import numpy as np
import pytest

from sepcli.features.recording import Samples
from sepcli.plotting.page_audio import encode_audio

DECODED_RATE = 48_000


def generate_bursts(rate):
    """Chirps from 3.3 to 5 s and from 21.1 s to the end, between digital silence."""
    times = np.arange(23 * rate) / rate
    is_active = ((times > 3.3) & (times < 5)) | (times > 21.1)
    return (0.4 * is_active * np.sin(2 * np.pi * (200 * times + 10 * times**2))).astype(np.float32)


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
def test_opus_keeps_the_timing_and_level_across_skipped_silence(rate):
    media_type, data = encode_audio(Samples(generate_bursts(rate), rate), gain=2)
    with av.open(io.BytesIO(data)) as container:
        frames = list(container.decode(audio=0))
    decoded, expected = (
        np.concatenate([frame.to_ndarray()[0] for frame in frames]),
        2 * generate_bursts(DECODED_RATE),
    )
    assert media_type == "audio/webm" and len(data) < 30_000
    assert np.square(decoded[: len(expected)] - expected).sum() < 0.05 * np.square(expected).sum()
    assert np.abs(decoded[6 * DECODED_RATE : 21 * DECODED_RATE]).max() < 1e-4
    assert frames[-1].time == pytest.approx((len(decoded) - frames[-1].samples) / DECODED_RATE, abs=0.01)
