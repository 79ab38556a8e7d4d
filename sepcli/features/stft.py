"""The short-time Fourier transform and its inverse."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sepcli.features.analysis import Framing
from sepcli.numeric.arrays import Array


@cache
def _get_hann_window(length: int) -> Array:
    return np.hanning(length + 1)[:-1].astype(np.float32)


def stft(samples: Array, framing: Framing) -> Array:
    """[T, F] complex64. The scale is such that a sound has the same spectrum at every sample rate."""
    half = framing.window // 2
    padded = np.pad(np.asarray(samples, np.float32), half)
    frames = sliding_window_view(padded, framing.window)[:: framing.hop]
    window = _get_hann_window(framing.window) * np.float32(framing.fft_size / half)
    return np.fft.rfft(frames * window, framing.fft_size, norm="forward")


def _overlap_add(frames: Array, hop: int) -> Array:
    count, window = frames.shape
    parts = -(-window // hop)
    total = np.zeros((count + parts, hop), np.float32)
    for part in range(parts):
        piece = frames[:, part * hop : (part + 1) * hop]
        total[part : part + count, : piece.shape[1]] += piece
    return total.ravel()


def istft(spectrum: Array, framing: Framing, length: int) -> Array:
    """[length] The signal whose STFT is nearest to `spectrum` [T, F] in least squares."""
    half = framing.window // 2
    window = _get_hann_window(framing.window)
    frames = np.fft.irfft(spectrum, framing.fft_size)[:, : framing.window]
    frames *= window * np.float32(half)
    coverage = _overlap_add(np.broadcast_to(window * window, frames.shape), framing.hop)
    inside = slice(half, half + length)
    return _overlap_add(frames, framing.hop)[inside] / np.maximum(coverage[inside], np.float32(1e-6))
