"""Conversations between the demo's synthetic voices, and their scores."""

from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr

from sepcli.models.labels import Span

RATE = 16_000
TURNS = [Span(0, 7, "ann"), Span(5.5, 12.5, "bob"), Span(11, 17, "ann"), Span(15.5, 22, "bob")]


@cache
def concatenate_speech(name):
    """A voice's sentences end to end. The third voice, cal, is ann's slowed down."""
    if name == "cal":
        return soxr.resample(concatenate_speech("ann")[30 * RATE :], RATE * 0.78, RATE)
    paths = sorted((Path(__file__).parent.parent / "examples/demo/enrol" / name).glob("*.flac"))
    samples = np.concatenate([soundfile.read(path, dtype="float32")[0] for path in paths])
    return samples * np.float32(0.05 / samples.std())


def render_sources(turns=TURNS):
    """[people, samples] in order of appearance."""
    names = list(dict.fromkeys(turn.label for turn in turns))
    voices = np.zeros((len(names), round(max(turn.end for turn in turns) * RATE)), np.float32)
    for turn in turns:
        span = slice(round(turn.start * RATE), round(turn.end * RATE))
        voices[names.index(turn.label), span] = concatenate_speech(turn.label)[span]
    return voices


def extract_intervals(signals, *intervals, rate=RATE):
    return np.concatenate([signals[..., round(a * rate) : round(b * rate)] for a, b in intervals], axis=-1)


def compute_si_sdr(track, source):
    track, source = (np.float64(x) - x.mean() for x in (track, source))
    target = source * (track @ source) / (source @ source)
    return 10 * np.log10(target.var() / (np.var(track - target) + 1e-30) + 1e-30)


def compute_overlap_gain(tracks, voices, intervals=((5.5, 7), (11, 12.5), (15.5, 17)), rate=RATE):
    """The mean SI-SDR improvement inside the overlaps of `TURNS`, with the tracks in the order of `voices`."""
    tracks, voices = (extract_intervals(signals, *intervals, rate=rate) for signals in (tracks, voices))
    pairs = zip(tracks, voices, strict=True)
    return np.mean(
        [compute_si_sdr(track, voice) - compute_si_sdr(voices.sum(axis=0), voice) for track, voice in pairs]
    )
