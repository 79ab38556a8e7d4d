"""The two gains under a grammar, found by decoding at several ratios.

Frame by frame, two similar speakers explain a mixture almost as well at equal gains as at the true ones. Whole
sentences tell them apart, and the gains in turn keep each sentence on one track.
"""

from dataclasses import replace

import numpy as np

from sepcli.features.bands import NATS_PER_DB
from sepcli.models.source import SourceModel
from sepcli.separation.adaptation.estimation import SourcePair
from sepcli.separation.adaptation.sources import AdaptedSource
from sepcli.separation.inference.beam import run_joint_viterbi
from sepcli.separation.inference.interactions import LOG_ADD, GaussianParameters
from sepcli.separation.observation import MixtureObservation
from sepcli.separation.settings import Settings

RATIOS_DB = (0, 3, 6, 9, 13)  # tried with both signs
BEAM = 200  # tokens kept in each trial decoding


def fit_ratio(observation: MixtureObservation, sources: SourcePair, settings: Settings) -> SourcePair:
    """The speakers at the likeliest ratio of powers with the same sum as theirs. Given gains are kept."""
    if settings.grammar is None or settings.gains_db or settings.equal_gains:
        return sources
    speakers = [source.speaker for source in sources]
    graphs = [speaker.hmm.get_graph(settings.grammar) for speaker in speakers]
    shared_channel = sources[0].shared_channel
    models = [_merge_state_gaussians(speaker.model).shift_means(shared_channel) for speaker in speakers]
    powers = np.log([(speaker.power * np.exp(shared_channel)) @ observation.weights for speaker in speakers])
    levels = np.logaddexp(*(powers + [source.channel[0] for source in sources])) - powers

    def compute_gains(ratio_db: float) -> list[float]:
        return list(levels - np.logaddexp(0, np.array([-ratio_db, ratio_db]) * NATS_PER_DB))

    def compute_log_likelihood(ratio_db: float) -> float:
        gaussians = [
            GaussianParameters.from_model(model.shift_means(gain))
            for model, gain in zip(models, compute_gains(ratio_db), strict=True)
        ]
        return run_joint_viterbi(
            graphs, gaussians, observation.log_power, observation.weights, LOG_ADD, BEAM, look_ahead=True
        )[1]

    signs = (1,) if speakers[0].model is speakers[1].model else (1, -1)
    first, second = compute_gains(
        max(sorted({sign * ratio for sign in signs for ratio in RATIOS_DB}), key=compute_log_likelihood)
    )
    return AdaptedSource.from_gain(speakers[0], first, shared_channel), AdaptedSource.from_gain(
        speakers[1], second, shared_channel
    )


def _merge_state_gaussians(model: SourceModel) -> SourceModel:
    weights = model.weights[:, :, None]
    means = (weights * model.means).sum(axis=1, keepdims=True)
    variances = (weights * (model.variances + np.square(model.means - means))).sum(axis=1, keepdims=True)
    return replace(model, means=means, variances=variances, weights=np.ones((len(means), 1), np.float32))
