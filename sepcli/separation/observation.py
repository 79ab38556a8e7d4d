"""A mixture's log power, with its passband and stationary noise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.models.likelihood import compute_band_weights
from sepcli.numeric.arrays import Array, copy_aligned

_DYNAMIC_RANGE_NATS = 20.0
"""Frames are floored this far (87 dB) below the loudest band's mean, since models lack digital silence."""
_FLOOR_S = 0.1  # power is averaged over this window for the noise estimate
_FLOOR_PERCENTILE = 2  # the noise floor is this percentile of those averages
_NOISE_MARGIN_NATS = 1.1
"""A noise's mean lies less than this many nats above its quietest moments."""
_HIGH_CUT_NATS = 4.6
"""A spectrum that falls by this many nats (20 dB) within `_HIGH_CUT_OCTAVES`, and stays low, has a cut-off."""
_HIGH_CUT_OCTAVES = 0.25
_SPEECH_HZ = (250.0, 3000.0)
"""Every channel passes this range."""
_LOW_CUT_NATS = 6.9
"""Bands below that range that are this many nats (30 dB) under its loudest were cut off."""


@dataclass(frozen=True, eq=False)
class MixtureObservation:
    log_power: Array
    """[T, D]"""
    weights: Array
    """[D] Exponents on the bands' likelihoods; zero for bands that the recording or a model lacks."""
    noise: Array
    """[D] The power of the stationary noise, if it is to be modelled."""
    floor: float

    @classmethod
    def from_log_power(
        cls, log_power: Array, rate: int, analysis: FeatureConfig, *, noise: bool
    ) -> MixtureObservation:
        """The observation of `log_power` [T, D], which came from audio at `rate`."""
        power = np.exp(log_power)
        spectrum = power.mean(axis=0)
        passband_mask = detect_passband(spectrum, analysis) & (
            analysis.edges[1:] * analysis.bin_hz <= rate / 2 + analysis.bin_hz
        )
        floor = float(np.log(spectrum.max())) - _DYNAMIC_RANGE_NATS
        noise_floor = _estimate_noise_floor(power, analysis) if noise else np.zeros_like(spectrum)
        return cls(
            copy_aligned(np.maximum(log_power, np.float32(floor))),
            compute_band_weights(analysis) * passband_mask,
            noise_floor,
            floor,
        )

    def restrict_bands(self, bands: Array) -> MixtureObservation:
        """The observation with only the `bands` [D] that the models have."""
        if not (weights := self.weights * bands).any():
            raise SepcliError("has no frequencies in common with the model; check its sample rate")
        return replace(self, weights=weights)

    def replace_frames(self, log_power: Array) -> MixtureObservation:
        """Other frames of the same recording."""
        return replace(self, log_power=copy_aligned(np.maximum(log_power, np.float32(self.floor))))

    def remove_channel(self, offset: Array | float) -> MixtureObservation:
        """The observation before a filter added `offset` [D] to its log power."""
        return replace(
            self,
            log_power=copy_aligned(self.log_power - offset),
            noise=copy_aligned(self.noise / np.exp(offset)),
        )

    def sample_frames(self, count: int) -> MixtureObservation:
        """At most `count` frames, evenly spread."""
        return replace(
            self, log_power=np.ascontiguousarray(self.log_power[:: -(-len(self.log_power) // count)])
        )

    def compute_relative_level(self, power: Array) -> float:
        """How many nats louder the frames are than the long-term spectrum `power` [D]."""
        return float(np.log((self._spectrum @ self.weights + 1e-30) / (power @ self.weights + 1e-30)))

    @property
    def is_steady(self) -> bool:
        """Whether there is only stationary noise."""
        return self.compute_relative_level(self.noise) < _NOISE_MARGIN_NATS

    @cached_property
    def _spectrum(self) -> Array:
        return np.exp(self.log_power).mean(axis=0)


def detect_passband(power: Array, analysis: FeatureConfig) -> Array:
    """[D] Whether each band of the long-term spectrum `power` [D] lies between the channel's cut-offs."""
    level, hz = np.log(power + 1e-30), analysis.centres_hz
    loudest_above = np.maximum.accumulate(level[::-1])[::-1]
    later = np.searchsorted(hz, hz * 2**_HIGH_CUT_OCTAVES).clip(max=len(hz) - 1)
    drops = (level - loudest_above[later]) * (hz > _SPEECH_HZ[1] * 0.8)
    passband_mask = np.ones(len(hz), bool)
    if drops.max() > _HIGH_CUT_NATS:
        edge = int(np.argmax(drops > _HIGH_CUT_NATS))
        passband_mask[edge:] = loudest_above[edge:] > level[edge] - _HIGH_CUT_NATS / 2
    inside = (hz >= _SPEECH_HZ[0]) & (hz <= _SPEECH_HZ[1])
    if analysis.preset_spec.detects_low_cutoff and inside.any():
        passband_mask &= (hz >= _SPEECH_HZ[0]) | (
            np.maximum.accumulate(level) > level[inside].max() - _LOW_CUT_NATS
        )
    return passband_mask


def _estimate_noise_floor(power: Array, analysis: FeatureConfig) -> Array:
    """[D] The level that each band keeps even in the quietest moments, digital silence aside."""
    run = max(1, round(_FLOOR_S * 1000 / analysis.hop_ms))
    count = len(power) // run
    if count < 8:
        return np.zeros(power.shape[1], np.float32)
    smooth = power[: count * run].reshape(count, run, -1).mean(axis=1)
    non_silent = smooth[smooth.sum(axis=1) >= 1e-10 * smooth.sum(axis=1).max()]
    rank = len(non_silent) * _FLOOR_PERCENTILE // 100
    return np.partition(non_silent, rank, axis=0)[rank]
