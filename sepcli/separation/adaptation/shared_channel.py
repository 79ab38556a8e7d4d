"""A channel that filters both sources and that the models were not trained on.

A source's own channel has a tight prior, or it could make one speaker match the other's model. The shared
channel may be large and steep, like a microphone's or a telephone line's cut-offs.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.models.channel import get_channel_basis
from sepcli.numeric.arrays import Array
from sepcli.separation.adaptation.estimation import GAIN_FRAME_COUNT, SourcePair, accumulate_coarse_statistics
from sepcli.separation.observation import MixtureObservation
from sepcli.separation.settings import Settings

_LOW_CUT_HZ = 200.0  # corner of the high-pass basis function
_HIGH_CUT_HZ = 5000.0  # corner of the low-pass basis function
_PRIOR_PRECISION = 5.0  # precision of each weight
_OVERRELAXATION_FACTORS = np.linspace(2.5, 1, 6)
"""Of each EM step. States absorb much of a wrong filter, so plain steps are too small."""
_MIN_LOG_LIKELIHOOD_GAIN = 0.2
"""Predicted nats per frame below which no channel is fitted, as is typical with the enrolment's microphone."""


@cache
def _get_basis(analysis: FeatureConfig) -> Array:
    """[M, D] A cut-off at each end, and the channel's cosines."""
    hz, cosines = analysis.centres_hz, get_channel_basis(analysis)[1:]
    scales = np.maximum(0.4, 0.7 ** np.arange(len(cosines)))[:, None]
    cuts = np.log1p([(_LOW_CUT_HZ / hz) ** 4, (hz / _HIGH_CUT_HZ) ** 8])
    return np.vstack([cuts, scales * cosines])


def fit_shared_channel(
    observation: MixtureObservation, sources: SourcePair, settings: Settings
) -> SourcePair | None:
    """The `sources` after EM for a shared filter and both gains, or None if the predicted gain is too small."""
    is_fixed = settings.equal_gains or not settings.fits_channel
    if is_fixed or any(source.speaker.is_adaptive_noise for source in sources):
        return None
    observation, basis = observation.sample_frames(GAIN_FRAME_COUNT), _get_basis(sources[0].speaker.analysis)
    # [2, 2 + M, D]: how the weights, two gains and then the filter's, move each speaker's means.
    jacobian = np.array([np.vstack([np.outer(own, np.ones(basis.shape[1])), basis]) for own in np.eye(2)])
    weights, priors = np.zeros(2 + len(basis)), np.append([0, 0], np.full(len(basis), _PRIOR_PRECISION))
    gain, start = np.eye(len(sources[0].channel))[0], sources
    for step, overrelaxation in enumerate(_OVERRELAXATION_FACTORS):
        precisions, errors = accumulate_coarse_statistics(observation, sources).swapaxes(0, 1)
        matrix = ((jacobian * precisions[:, None]) @ jacobian.swapaxes(1, 2)).sum(axis=0)
        gradient = np.einsum("kmd,kd->m", jacobian, errors) - priors * weights
        if step == 0:
            predicted_gain = 0.5 * gradient @ np.linalg.solve(matrix + np.diag(priors + 1), gradient)
            if predicted_gain < _MIN_LOG_LIKELIHOOD_GAIN * len(observation.log_power):
                return None
        curvature = (matrix + np.eye(len(gradient))) / overrelaxation + np.diag(priors)
        weights += np.linalg.solve(curvature, gradient).clip(-1.5, 1.5)
        first, second = (
            replace(
                source,
                channel=source.channel + own * gain,
                shared_channel=source.shared_channel + weights[2:] @ basis,
            )
            for source, own in zip(start, weights, strict=False)
        )
        sources = first, second
    return sources
