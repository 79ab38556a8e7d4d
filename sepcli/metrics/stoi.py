"""Short-time objective intelligibility (Taal, Hendriks, Heusdens and Jensen, 2011), a block at a time."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sepcli.features.recording import Recording
from sepcli.metrics.segments import read_block
from sepcli.numeric.arrays import Array

RATE = 10_000
HOP = 128
FFT_SIZE = 512
BANDS = 15
SEGMENT = 30
"""Frames over which envelopes are correlated: 384 ms."""
SPEECH_RANGE_DB = 40
"""Frames of the reference this far below its loudest are left out."""
CLIP = 1 + 10 ** (15 / 20)
"""Bounds the distortion of a band in a frame at -15 dB."""

_WINDOW = np.hanning(2 * HOP + 2)[1:-1].astype(np.float32)
_EDGES = np.rint(150 * 2 ** ((2 * np.arange(BANDS + 1) - 1) / 6) * FFT_SIZE / RATE).astype(int)
_THIRD_OCTAVES = np.repeat(np.eye(BANDS, dtype=np.float32), 2 * np.diff(_EDGES), axis=0)
"""Sums the squared real and imaginary parts of each band's bins."""
_FRAMES_PER_BLOCK = 512
_EPSILON = np.float32(1e-30)


def compute_stoi(reference: Recording, estimates: Sequence[Recording]) -> Array | None:
    """[estimates] Each one's STOI, or None if the reference has less than a segment of speech."""
    energies = np.concatenate(
        [[], *(np.vecdot(frames[0], frames[0]) for frames in _iterate_frames([reference]))]
    )
    speech = energies > energies.max(initial=0) * 10 ** (-SPEECH_RANGE_DB / 10)
    segments = int(speech.sum()) - SEGMENT
    if segments < 1:
        return None
    speech_frames = (
        frames[:, speech[n * _FRAMES_PER_BLOCK : (n + 1) * _FRAMES_PER_BLOCK]]
        for n, frames in enumerate(_iterate_frames([reference, *estimates]))
    )
    lead_in = np.zeros((1 + len(estimates), 1, 2 * HOP), np.float32)
    envelopes = map(_compute_envelopes, _add_context([lead_in], speech_frames, frames=3))
    total = sum(map(_sum_correlations, _add_context(envelopes, frames=SEGMENT)), np.zeros(len(estimates)))
    return total / (segments * BANDS)


@cache
def _build_resampler(rate: int) -> tuple[Array, int, int]:
    """The authors' filter (Octave's `resample`) as a matrix [inputs, outputs], its step and half width."""
    ratio = Fraction(RATE, rate).limit_denominator(1000)
    up, down = ratio.numerator, ratio.denominator
    if ratio == 1:
        return np.eye(HOP, dtype=np.float32), HOP, 0
    half = int(np.ceil(52 / 28.714 * 20 * max(up, down)))
    taps = np.kaiser(2 * half + 1, 0.1102 * (60 - 8.7)) * np.sinc(np.arange(-half, half + 1) / max(up, down))
    periods, half_width = -(-64 // up), half // up + 1
    inputs = np.arange(-half_width, periods * down + half_width)
    lags = np.arange(periods * up) * down - inputs[:, None] * up
    matrix = np.where(abs(lags) <= half, taps[(lags + half).clip(0, 2 * half)], 0) * (up / taps.sum())
    return matrix.astype(np.float32), periods * down, half_width


def _iterate_frames(signals: Sequence[Recording]) -> Iterator[Array]:
    """Blocks [signals, frames, 2 HOP] of windowed frames at `RATE`."""
    matrix, step, half_width = _build_resampler(signals[0].rate)
    inputs, outputs = matrix.shape
    count = (-(-signals[0].length * outputs // step) - 1) // HOP - 1
    for first in range(0, count, _FRAMES_PER_BLOCK):
        start, stop = first * HOP, (min(first + _FRAMES_PER_BLOCK, count) + 1) * HOP
        row, last_row = start // outputs, (stop - 1) // outputs
        block = read_block(signals, row * step - half_width, last_row * step - half_width + inputs)
        rows = np.ascontiguousarray(sliding_window_view(block, inputs, axis=1)[:, ::step])
        samples = (rows @ matrix).reshape(len(signals), -1)[:, start - row * outputs : stop - row * outputs]
        yield sliding_window_view(samples, 2 * HOP, axis=1)[:, ::HOP] * _WINDOW


def _add_context(*streams: Iterable[Array], frames: int) -> Iterator[Array]:
    """Blocks [signals, T, ...] that overlap so that each run of `frames` frames is in exactly one."""
    buffer = None
    for stream in streams:
        for block in stream:
            buffer = block if buffer is None else np.concatenate([buffer[:, 1 - frames :], block], axis=1)
            if buffer.shape[1] >= frames:
                yield buffer


def _compute_envelopes(frames: Array) -> Array:
    """[signals, T - 2, BANDS] Eq. 1, of the signal that overlapping and adding the speech frames gives."""
    hops = frames[:, 1:, :HOP] + frames[:, :-1, HOP:]
    padded = np.zeros((len(frames), hops.shape[1] - 1, FFT_SIZE), np.float32)
    np.multiply(hops[:, :-1], _WINDOW[:HOP], out=padded[..., :HOP])
    np.multiply(hops[:, 1:], _WINDOW[HOP:], out=padded[..., HOP : 2 * HOP])
    parts = np.fft.rfft(padded, norm="ortho").view(np.float32)[..., 2 * _EDGES[0] : 2 * _EDGES[-1]]
    return np.sqrt(np.square(parts) @ _THIRD_OCTAVES)


def _sum_correlations(envelopes: Array) -> Array:
    """[signals - 1] Eq. 3 and 5, summed over bands and segments; the first signal is the reference."""

    def dot(a: Array, b: Array) -> Array:
        return np.einsum("nk,nk->k", a, b)

    element_count = (envelopes.shape[1] - SEGMENT + 1) * BANDS
    clean, *others = (sliding_window_view(signal.ravel(), element_count)[::BANDS] for signal in envelopes)
    norms, ceiling = np.sqrt(dot(clean, clean)), clean * np.float32(CLIP)
    clean = clean - clean.mean(axis=0)
    centred_norms = np.sqrt(dot(clean, clean))
    sums = []
    for other in others:
        clipped = other * (norms / (np.sqrt(dot(other, other)) + _EPSILON))
        np.minimum(clipped, ceiling, out=clipped)
        clipped -= clipped.mean(axis=0)
        sums.append(
            np.sum(
                dot(clean, clipped) / (centred_norms * np.sqrt(dot(clipped, clipped)) + _EPSILON), dtype=float
            )
        )
    return np.array(sums)
