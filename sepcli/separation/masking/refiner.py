"""A small convolutional network that corrects the factorial HMM's mask.

It is speaker-independent; the HMM assigns the speakers. For each cell it gives a change of the mask's logit
and, for single bins, a complex filter over the bin and its four neighbours in time and frequency, which can
separate two harmonics that share the bin. recipes/refiner.py trains it.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sepcli.numeric.arrays import Array
from sepcli.numeric.kernels import f32, kernel
from sepcli.numeric.products import ROW_BYTES, add_product
from sepcli.separation.masking.refiner_features import CELL_OF_BAND, CELLS, FINE, FIRST_BIN
from sepcli.separation.masking.winograd import SCRATCH, convolve, transform_taps

GROUP = 4
"""Cells in a frequency position. The layers represent a frame as `POSITION_COUNT` vectors of C channels."""
POSITION_COUNT = CELLS // GROUP
TAPS = 5
OUTPUTS = 1 + 2 * TAPS
CORRECTION = 2.0  # scales the logit output
TAP = 0.25  # scales the filter outputs


class Local(NamedTuple):
    """A residual layer over three frames, `dilation` apart, and then over three positions."""

    dilation: Array
    time: Array
    """[3, C, C]"""
    bias: Array
    frequency: Array
    """[3, C, C]"""

    def __call__(self, x: Array) -> None:
        _apply_local_layer(
            x, int(self.dilation), transform_taps(self.time), self.bias, transform_taps(self.frequency)
        )


class Across(NamedTuple):
    """A residual layer in which all positions of a frame are mixed, through N channels."""

    down: Array
    """[C, N]"""
    mix: Array
    """[PLACES N, PLACES N]"""
    bias: Array
    up: Array
    """[N, C]"""

    def __call__(self, x: Array) -> None:
        rows = x.reshape(-1, x.shape[2])
        mixed = np.maximum((rows @ self.down).reshape(len(x), -1) @ self.mix + self.bias, 0)
        _add_by_frame(x, mixed.reshape(len(x), POSITION_COUNT, -1), self.up)


@dataclass(frozen=True, eq=False)
class Refiner:
    """The network's weights, as contiguous float32."""

    first: Array = field(repr=False)
    """[3, GROUP CUES, C]"""
    places: Array = field(repr=False)
    """[PLACES, C] The first layer's bias,"""
    strangers: Array = field(repr=False)
    """[C] and what is added to it when neither speaker is enrolled."""
    layers: tuple[Local | Across, ...] = field(repr=False)
    last: Array = field(repr=False)
    """[C, GROUP OUTPUTS]"""

    def predict(self, features: Array, strangers: bool) -> Array:
        """[T, CELLS, OUTPUTS] for `features` [T, CELLS, CUES]."""
        bias = self.places + self.strangers if strangers else self.places
        x = _apply_input_layer(features.reshape(len(features), POSITION_COUNT, -1), self.first, bias)
        for layer in self.layers:
            layer(x)
        size = self.last.shape[1]
        last = np.pad(self.last, ((0, 0), (0, -size % (ROW_BYTES // 4))))
        out = np.zeros((len(x), POSITION_COUNT, last.shape[1]), np.float32)
        _add_by_frame(out, x, last)
        return out[:, :, :size].reshape(len(x), CELLS, OUTPUTS)


def compress_mask_range(mask: Any) -> Any:
    """Keeps a mask's logit finite."""
    return 0.98 * mask + 0.01


def correct_mask(mask: Array, outputs: Array) -> Array:
    """[T, BANDS] The first source's `mask` after the network's `outputs`."""
    mask = compress_mask_range(mask)
    odds = np.exp(np.clip(CORRECTION * outputs[:, :, 0], -30, 30))[:, CELL_OF_BAND]
    return mask * odds / (mask * odds + (1 - mask))


@kernel
def add_filtered(first: Array, spectrum: Array, outputs: Array, advances: Array) -> None:
    """Add to the `first` source's spectrum [T, F] the mixture's `spectrum` through the network's filters."""
    near = np.zeros(TAPS, np.complex64)
    for t in range(len(spectrum)):
        for cell in range(FINE):
            f, taps = FIRST_BIN + cell, outputs[t, cell]
            near[0], near[1], near[2] = spectrum[t, f], spectrum[t, f - 1], spectrum[t, f + 1]
            near[3] = spectrum[t - 1, f] * advances[cell] if t else 0
            near[4] = spectrum[t + 1, f] * advances[cell].conjugate() if t + 1 < len(spectrum) else 0
            real, imaginary = f32(0), f32(0)
            for k in range(TAPS):
                a, b = taps[1 + 2 * k], taps[2 + 2 * k]
                real += a * near[k].real - b * near[k].imag
                imaginary += a * near[k].imag + b * near[k].real
            first[t, f] += complex(f32(TAP) * real, f32(TAP) * imaginary)


@kernel
def _add_by_frame(out: Array, x: Array, matrix: Array) -> None:
    for t in range(len(x)):
        add_product(out[t], x[t], matrix)


@kernel
def _copy(source: Array, target: Array) -> None:
    """numba's assignment of slices does not vectorise."""
    for p in range(source.shape[0]):
        for c in range(source.shape[1]):
            target[p, c] = source[p, c]


@kernel
def _apply_input_layer(features: Array, taps: Array, bias: Array) -> Array:
    x = np.empty((len(features), *bias.shape), np.float32)
    padded = np.zeros((POSITION_COUNT + 2, features.shape[2]), np.float32)
    for t in range(len(features)):
        _copy(features[t], padded[1:-1])
        _copy(bias, x[t])
        for k in range(3):
            add_product(x[t], padded[k : k + POSITION_COUNT], taps[k])
    return x


@kernel
def _apply_local_layer(x: Array, dilation: int, time: Array, bias: Array, frequency: Array) -> None:
    """Works in place on `x` [T, PLACES, C], on four frames `dilation` apart at a time.

    Over positions, row r of `places[k]` is the k-th of the six inputs that the r-th run of four positions needs.
    """
    channels, runs = len(bias), POSITION_COUNT // 4
    frames, places = (
        np.zeros((6, POSITION_COUNT, channels), np.float32),
        np.zeros((6, POSITION_COUNT, channels), np.float32),
    )
    four, scratch = (
        np.empty((4, POSITION_COUNT, channels), np.float32),
        np.empty((SCRATCH, POSITION_COUNT, channels), np.float32),
    )
    for phase in range(dilation):
        frames[4] = 0
        for start in range(phase, len(x), 4 * dilation):
            _copy(frames[4], frames[0])
            for k in range(5):
                if start + k * dilation < len(x):
                    _copy(x[start + k * dilation], frames[k + 1])
                else:
                    frames[k + 1] = 0
            convolve(frames, time, scratch, four)
            for k in range(4):
                for p in range(POSITION_COUNT):
                    for c in range(channels):
                        places[p % 4 + 1, k * runs + p // 4, c] = max(four[k, p, c] + bias[c], f32(0))
                _copy(places[4, k * runs : (k + 1) * runs - 1], places[0, k * runs + 1 : (k + 1) * runs])
                _copy(places[1, k * runs + 1 : (k + 1) * runs], places[5, k * runs : (k + 1) * runs - 1])
            convolve(places, frequency, scratch, four)
            for k, t in enumerate(range(start, min(len(x), start + 4 * dilation), dilation)):
                for p in range(POSITION_COUNT):
                    for c in range(channels):
                        x[t, p, c] += four[p % 4, k * runs + p // 4, c]
