"""SI-SDR and SNR, from the inner products of every pair of signals."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log10

import numpy as np

from sepcli.features.recording import Recording
from sepcli.metrics.segments import BLOCK_SAMPLES, read_block
from sepcli.numeric.arrays import Array

FLOOR_DB = -50.0
"""The worst ratio that is reported, and the score of a silent track."""
CEILING_DB = 100.0
"""The best ratio that is reported, and the score of a perfect track."""


def compute_ratio_db(signal_energy: float, error_energy: float) -> float:
    """A ratio of energies, kept finite between `FLOOR_DB` and `CEILING_DB`."""
    if signal_energy <= 0:
        return FLOOR_DB
    if error_energy <= 0:
        return CEILING_DB
    return min(max(10 * (log10(signal_energy) - log10(error_energy)), FLOOR_DB), CEILING_DB)


@dataclass(frozen=True, eq=False)
class InnerProducts:
    """Inner products [signals, signals]. Methods take signals by their index."""

    raw: Array
    centred: Array
    """Of the signals without their means."""

    @classmethod
    def from_signals(cls, signals: Sequence[Recording]) -> InnerProducts:
        """`signals` have one length."""
        length = signals[0].length
        raw, sums = np.zeros((len(signals), len(signals))), np.zeros(len(signals))
        for start in range(0, length, BLOCK_SAMPLES):
            block = read_block(signals, start, min(start + BLOCK_SAMPLES, length), np.float64)
            raw += block @ block.T
            sums += block.sum(axis=1)
        return cls(raw, raw - np.outer(sums, sums) / max(length, 1))

    def is_silent(self, signal: int) -> bool:
        """Whether the signal is empty, all zeros or constant."""
        return bool(self.centred[signal, signal] <= 1e-11 * self.raw[signal, signal])

    def compute_si_sdr(self, reference: int, estimate: int) -> float:
        """Le Roux, Wisdom, Erdogan and Hershey (2019), on zero-mean signals. The reference is not silent."""
        if self.is_silent(estimate):
            return FLOOR_DB
        target = self.centred[reference, estimate] ** 2 / self.centred[reference, reference]
        return compute_ratio_db(target, self.centred[estimate, estimate] - target)

    def compute_snr(self, reference: int, estimate: int) -> float:
        """The reference's energy against that of its difference from the estimate."""
        energy = self.raw[reference, reference]
        return compute_ratio_db(
            energy, energy - 2 * self.raw[reference, estimate] + self.raw[estimate, estimate]
        )
