"""The refiner's input features, from the mixture and the factorial HMM's posterior."""

import numpy as np

from sepcli.features.analysis import Framing
from sepcli.numeric.arrays import Array
from sepcli.numeric.kernels import f32, fast_exp, inline, kernel
from sepcli.separation.masking.estimates import MaskStatistics

FIRST_BIN = 4
FINE = 92
"""Under the default analysis, the first `FINE` bands are the single bins from `FIRST_BIN` on."""
BANDS = 160
UNPAIRED = 96
CELLS = 128
"""A cell is one of the first `UNPAIRED` bands, or two of the rest."""
CELL_OF_BAND = np.minimum(np.arange(BANDS), (np.arange(BANDS) + UNPAIRED) // 2)
FEATURE_COUNT = 12
SWAP = np.diag(np.array([-1] * 3 + [1] * 9, np.float32))[[0, 1, 2, 4, 3, 5, 6, 7, 8, 9, 10, 11]]
"""Features times this are those with the sources exchanged."""


def compute_phase_advances(framing: Framing) -> Array:
    """[FINE] The phase advance per frame of a sinusoid at the centre of each single-bin band."""
    return np.exp(
        2j * np.pi * np.arange(FIRST_BIN, FIRST_BIN + FINE) * framing.hop / framing.fft_size
    ).astype(np.complex64)


def compute_refiner_features(
    spectrum: Array, log_power: Array, statistics: MaskStatistics, framing: Framing
) -> Array:
    """[T, CELLS, CUES] from the mixture's `spectrum` [T, F] and `log_power` [T, BANDS]."""
    level = np.log(np.exp(log_power[:, :FINE]).mean())
    near = spectrum[:, FIRST_BIN : FIRST_BIN + FINE + 1]
    phases = near / (np.abs(near) + np.float32(1e-20))
    time_phase_change = np.zeros((len(phases), FINE), np.complex64)
    time_phase_change[1:] = phases[1:, :-1] * (phases[:-1, :-1] * compute_phase_advances(framing)).conj()
    return _assemble_features(
        log_power, f32(level), statistics, time_phase_change, -phases[:, 1:] * phases[:, :-1].conj()
    )


@inline
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, f32(low)), f32(high))


@kernel
def _assemble_features(
    y: Array,
    level: float,
    statistics: MaskStatistics,
    time_phase_change: Array,
    frequency_phase_change: Array,
) -> Array:
    out = np.empty((len(y), CELLS, FEATURE_COUNT), np.float32)
    band = np.zeros((FEATURE_COUNT, BANDS), np.float32)
    for t in range(len(y)):
        for d in range(BANDS):
            loudness = f32(0.25) * (y[t, d] - level)
            magnitude = min(fast_exp(loudness), f32(6))
            sign = f32(2) * statistics.mask[t, d] - f32(1)
            band[0, d], band[1, d], band[7, d] = sign, sign * magnitude, magnitude
            band[6, d] = _clip(loudness + f32(1), -2, 3)
        for d in range(BANDS):
            band[2, d] = _clip(f32(0.2) * (statistics.first[t, d] - statistics.second[t, d]), -2, 2)
            band[3, d] = _clip(f32(1 / 3) * (y[t, d] - statistics.first[t, d]), -2, 3)
            band[4, d] = _clip(f32(1 / 3) * (y[t, d] - statistics.second[t, d]), -2, 3)
            band[5, d] = f32(4) * statistics.mask_std[t, d]
        for d in range(FINE):
            band[8, d], band[9, d] = time_phase_change[t, d].real, time_phase_change[t, d].imag
            band[10, d], band[11, d] = frequency_phase_change[t, d].real, frequency_phase_change[t, d].imag
        for cell in range(UNPAIRED):
            for c in range(FEATURE_COUNT):
                out[t, cell, c] = band[c, cell]
        for cell in range(UNPAIRED, CELLS):
            for c in range(FEATURE_COUNT):
                out[t, cell, c] = f32(0.5) * (band[c, 2 * cell - UNPAIRED] + band[c, 2 * cell - UNPAIRED + 1])
    return out
