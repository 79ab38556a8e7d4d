"""Data augmentation on log power: pitch, speed and gain perturbation."""

from functools import cache
from typing import NamedTuple

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.numeric.arrays import Array

_ENVELOPE_HZ = 150.0  # standard deviation of the kernel that smooths harmonics out of the envelope


class Perturbation(NamedTuple):
    pitch: float = 1.0
    """Moves the harmonics under a fixed envelope."""
    speed: float = 1.0
    """Moves both."""
    gain: float = 0.0
    """In nats of power."""


PERTURBATIONS = (
    Perturbation(),
    Perturbation(0.96, 1.00, +0.7),
    Perturbation(1.04, 1.00, -0.7),
    Perturbation(1.00, 0.98, -0.7),
    Perturbation(1.00, 1.02, +0.7),
    Perturbation(0.92, 1.00, -0.4),
    Perturbation(1.08, 1.00, +0.4),
    Perturbation(1.03, 0.96, +1.2),
    Perturbation(0.97, 1.04, -1.2),
    Perturbation(0.97, 0.97, 0.0),
    Perturbation(1.03, 1.03, 0.0),
    Perturbation(0.88, 1.01, +0.3),
    Perturbation(1.14, 0.99, -0.3),
)
"""The mildest first. The less enrolment there is, the more of them are used."""


@cache
def _get_warping_matrix(analysis: FeatureConfig, factor: float) -> Array:
    centres = analysis.centres_hz
    return np.array([np.interp(centres / factor, centres, row) for row in np.eye(len(centres))], np.float32)


@cache
def _get_smoothing_matrix(analysis: FeatureConfig) -> Array:
    centres = analysis.centres_hz
    kernel = (
        np.exp(-0.5 * np.square((centres[:, None] - centres) / _ENVELOPE_HZ))
        * np.diff(analysis.edges)[:, None]
    )
    return np.where(kernel > 1e-6, kernel / kernel.sum(axis=0), 0).astype(np.float32)


def apply_perturbation(log_power: Array, analysis: FeatureConfig, change: Perturbation) -> Array:
    """[T, D] `log_power` [T, D] after `change`."""
    if change == Perturbation():
        return log_power
    magnitude = np.exp(log_power * np.float32(0.5))
    if change.pitch != 1:
        envelope = magnitude @ _get_smoothing_matrix(analysis)
        magnitude = envelope * ((magnitude / envelope) @ _get_warping_matrix(analysis, change.pitch))
    if change.speed != 1:
        magnitude = magnitude @ _get_warping_matrix(analysis, change.speed)
    return 2 * np.log(magnitude) + np.float32(change.gain)
