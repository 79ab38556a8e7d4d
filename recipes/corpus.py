"""The audio that the shipped models are trained on, and the ways in which it is widened."""

from pathlib import Path

import numpy as np
import soundfile
import soxr

from sepcli.features.analysis import FeatureConfig
from sepcli.features.bands import compute_log_power
from sepcli.training.utterance import Utterance

ANALYSIS = FeatureConfig()
RATE = ANALYSIS.rate
TRAINING_CLIPS = 5
"""Of each noise's ten clips, in order of name. The rest are for testing."""


def read(path):
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    samples = soxr.resample(samples.mean(axis=1), rate, RATE)
    return samples - samples.mean()


def read_speakers(directory: Path):
    """Each speaker's recordings."""
    return {
        speaker.name: [read(path) for path in sorted(speaker.rglob("*.flac"))]
        for speaker in sorted(directory.iterdir())
        if speaker.is_dir()
    }


def read_noises(root: Path):
    """The training clips of each noise."""
    kinds = sorted(path for path in (root / "noise").iterdir() if path.is_dir())
    return {kind.name: [read(path) for path in sorted(kind.glob("*.ogg"))[:TRAINING_CLIPS]] for kind in kinds}


def create_utterances(name, recordings):
    return [
        Utterance.from_log_power(f"{name}/{n}", name, compute_log_power(x, RATE, ANALYSIS))
        for n, x in enumerate(recordings)
    ]


def change_speed(samples, speed):
    return soxr.resample(samples, RATE * speed, RATE)


def sample_coloration(random, depth=0.6):
    """A random smooth filter, as a function from Hz to the log of its amplitude gain."""
    weights = random.normal(0, depth, 4) / np.arange(1, 5)
    return lambda hz: (
        np.cos(np.pi * np.outer(np.log1p(hz / 700) / np.log1p(8000 / 700), np.arange(1, 5))) @ weights
    )


def sample_impulse_response(random, seconds=0.25, echo=0.5):
    """An impulse response: the direct sound, then noise of relative amplitude `echo` that falls 60 dB."""
    tail = random.standard_normal(round(seconds * RATE)) * 1e-3 ** np.linspace(0, 1, round(seconds * RATE))
    tail[:40] = 0
    tail *= echo / np.linalg.norm(tail)
    tail[0] = 1
    return tail


def apply_filter(samples, log_gain=None, response=(1.0,)):
    """`samples` filtered by the function `log_gain` of frequency and the impulse `response`."""
    size = 1 << (len(samples) + len(response)).bit_length()
    spectrum = np.fft.rfft(samples, size)
    if len(response) > 1:
        spectrum *= np.fft.rfft(np.float32(response), size)
    if log_gain:
        coarse = np.linspace(0, RATE / 2, 513)
        spectrum *= np.interp(np.linspace(0, RATE / 2, len(spectrum)), coarse, np.exp(log_gain(coarse)))
    return np.fft.irfft(spectrum, size)[: len(samples)].astype(np.float32)


def scale_noise(samples, clip, random, below_db):
    """A segment of `clip`, repeated if need be, that is `below_db` quieter than `samples`."""
    segment = np.resize(np.roll(clip, random.integers(len(clip))), len(samples))
    return segment * np.float32(samples.std() / (clip.std() + 1e-9) * 10 ** (-below_db / 20))
