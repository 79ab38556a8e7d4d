"""One source of a mixture: a voice, and how it has been adapted to the recording."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.features.bands import NATS_PER_DB
from sepcli.models.channel import compute_mean_power, get_channel_basis
from sepcli.models.likelihood import compute_band_weights
from sepcli.models.reduction import reduce_model
from sepcli.models.source import SourceModel
from sepcli.models.voices import Eigenvoices, prune_states, select_frequent_states
from sepcli.numeric.arrays import Array
from sepcli.separation.inference.hmm import GaussianHMM
from sepcli.separation.observation import detect_passband
from sepcli.training.perturbation import Perturbation, apply_perturbation
from sepcli.training.trainers import STATES

COARSE_GAUSSIAN_COUNT = 64
"""Gaussians in the reduction of a model."""
_BASS_HZ = 180.0  # high-pitched speakers have no energy below this


@dataclass(frozen=True, eq=False)
class SpeakerModel:
    """A source model with its derived forms, which are cached and shared by all recordings."""

    name: str
    model: SourceModel
    analysis: FeatureConfig
    space: Eigenvoices | None = None
    """For an unknown speaker, the space in which `model` has the `weights` [E]."""
    weights: Array | None = None
    states: Array | slice = field(default_factory=lambda: slice(None))
    """Those of the space's that `model` keeps."""
    is_adaptive_noise: bool = False
    """Whether each Gaussian's mean is re-estimated from the recording."""

    @classmethod
    def from_eigenvoices(
        cls, name: str, analysis: FeatureConfig, space: Eigenvoices, weights: Array, occupancy: Array | None
    ) -> SpeakerModel:
        """The voice with `weights` [E]. Given its `occupancy` [S], it drops the states that it uses least."""
        model = space.build_model(weights, occupancy)
        if occupancy is None or model.topology != "learned" or len(occupancy) <= STATES:
            return cls(name, model, analysis, space, weights)
        return cls(
            name, prune_states(model, STATES), analysis, space, weights, select_frequent_states(model, STATES)
        )

    @cached_property
    def hmm(self) -> GaussianHMM:
        return GaussianHMM.from_model(self.model)

    def shift_pitch(self, pitch: float) -> GaussianHMM:
        """The HMM with its harmonics moved by the factor `pitch`."""
        if pitch not in self._hmms_by_pitch:
            means = apply_perturbation(self.hmm.gaussians.means, self.analysis, Perturbation(pitch))
            self._hmms_by_pitch[pitch] = self.hmm.replace_powers(np.exp(means))
        return self._hmms_by_pitch[pitch]

    @cached_property
    def _hmms_by_pitch(self) -> dict[float, GaussianHMM]:
        return {1.0: self.hmm}

    @cached_property
    def coarse_hmm(self) -> GaussianHMM:
        """A reduced GMM for gain estimation and identification."""
        return GaussianHMM.from_model(
            reduce_model(self.model, compute_band_weights(self.analysis), COARSE_GAUSSIAN_COUNT)
        )

    @cached_property
    def power(self) -> Array:
        """[D] The long-term spectrum."""
        return compute_mean_power(self.model)

    @cached_property
    def bands(self) -> Array:
        """[D] Whether the model's training audio had each band. Missing bass alone is not a cut-off."""
        passband_mask, bass = detect_passband(self.power, self.analysis), self.analysis.centres_hz < _BASS_HZ
        return passband_mask | bass if passband_mask[~bass][0] else passband_mask


@dataclass(frozen=True, eq=False)
class AdaptedSource:
    speaker: SpeakerModel
    channel: Array
    """[C] Weights of `get_channel_basis`, in nats. The first is the gain."""
    shared_channel: Array | float = 0.0
    """[D] What the recording adds to both speakers alike."""

    @classmethod
    def from_gain(
        cls, speaker: SpeakerModel, gain: float, shared_channel: Array | float = 0.0
    ) -> AdaptedSource:
        channel = np.zeros(len(get_channel_basis(speaker.analysis)))
        channel[0] = gain
        return cls(speaker, channel, shared_channel)

    @property
    def offset(self) -> Array:
        """[D]"""
        return (self.channel @ get_channel_basis(self.speaker.analysis) + self.shared_channel).astype(
            np.float32
        )

    @property
    def gain_db(self) -> float:
        """The speaker's power in the recording against the model's own."""
        power = self.speaker.power
        return float(np.log(power @ np.exp(self.offset) / power.sum()) / NATS_PER_DB)

    def rename(self, name: str) -> AdaptedSource:
        return replace(self, speaker=replace(self.speaker, name=name))

    def apply_channel(self, noise: Array, *, coarse: bool = False, pitch: float = 1.0) -> GaussianHMM:
        """The HMM of the speaker as recorded, over stationary noise of power `noise` [D]."""
        hmm = self.speaker.coarse_hmm if coarse else self.speaker.shift_pitch(pitch)
        return hmm.replace_powers(
            np.maximum(hmm.gaussians.powers * np.exp(self.offset), noise * np.float32(0.5))
        )
