"""A noise model that is estimated from the recording."""

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.models.likelihood import compute_band_weights
from sepcli.models.reduction import reduce_model
from sepcli.models.source import SourceModel
from sepcli.separation.observation import MixtureObservation
from sepcli.training.projection import MeanStatistics

MAX_GAUSSIAN_COUNT = 2  # at most
QUIET_PERCENTILE = 40  # frames below this percentile of level initialize the model
STEP_SIZE = 1.5  # over-relaxation of each update
PRIOR_FRAMES = 2.0  # weight of the current means


def initialize_noise_model(observation: MixtureObservation, analysis: FeatureConfig) -> SourceModel:
    """A mixture of the quieter frames."""
    loudness = observation.log_power @ observation.weights
    quiet = observation.log_power[loudness <= np.percentile(loudness, QUIET_PERCENTILE)]
    frames = SourceModel.from_mixture(quiet, np.full_like(quiet, 0.2), np.ones(len(quiet)))
    return reduce_model(frames, compute_band_weights(analysis), min(MAX_GAUSSIAN_COUNT, len(quiet) // 16 + 1))


def update_noise_model(model: SourceModel, statistics: MeanStatistics, frames: float) -> SourceModel:
    """Update each mean from `statistics`, which was accumulated over `frames` frames."""
    prior = PRIOR_FRAMES * statistics.precisions.sum(axis=0) / frames + 1e-6
    return model.shift_means(STEP_SIZE * statistics.errors / (statistics.precisions + prior))
