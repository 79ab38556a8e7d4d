"""Fitting speakers to a mixture: their gains, channels and eigenvoice weights."""

from dataclasses import replace

import numpy as np

from sepcli.features.bands import NATS_PER_DB
from sepcli.models.channel import get_channel_basis
from sepcli.models.likelihood import GaussianScorer, softmax
from sepcli.numeric.arrays import Array
from sepcli.numeric.kernels import approximate_log, f32, kernel
from sepcli.separation.adaptation.noise import update_noise_model
from sepcli.separation.adaptation.sources import AdaptedSource, SpeakerModel
from sepcli.separation.inference import lattice
from sepcli.separation.inference.interactions import GaussianParameters, score_all_pairs
from sepcli.separation.inference.lattice import SparsePairPosteriors
from sepcli.separation.observation import MixtureObservation
from sepcli.separation.settings import Settings
from sepcli.training.projection import MeanStatistics, solve_weights

SourcePair = tuple[AdaptedSource, AdaptedSource]

GAIN_FRAME_COUNT = 96  # frames sampled for gain estimation
GAIN_STEP_COUNT = 4  # EM steps
OVERRELAXATION_FACTOR = 3.0
"""States absorb much of a wrong gain, so a plain EM step is too small by about this factor."""
CHANNEL_SPREAD = 0.25
"""The prior standard deviation of the channel's first cosine, in nats."""
_MIN_POSTERIOR = 0.01
"""Pairs with a lower posterior are left out of the statistics."""
_SYMMETRY_OFFSET = 0.5  # nats; breaks the symmetry of one model used twice
_FIXED_PRECISION = 1e9  # a prior precision that fixes a parameter
_CONVERGENCE_THRESHOLD = 1e-2  # mean squared change of the means, in nats², that ends a projection
_MAX_PROJECTION_STEPS = 10


def accumulate_mixture_statistics(
    observation: MixtureObservation,
    pairs: SparsePairPosteriors,
    gaussians_1: GaussianParameters,
    gaussians_2: GaussianParameters,
) -> tuple[MeanStatistics, MeanStatistics]:
    """Statistics for each source's means, with each band weighted by that source's share of the power."""
    first, second = _accumulate_statistics(
        observation.log_power, observation.weights, observation.noise / 2, pairs, gaussians_1, gaussians_2
    )
    return MeanStatistics(*first), MeanStatistics(*second)


@kernel
def _accumulate_statistics(
    y: Array,
    weights: Array,
    noise: Array,
    pairs: SparsePairPosteriors,
    gaussians_1: GaussianParameters,
    gaussians_2: GaussianParameters,
) -> tuple[Array, Array]:
    bands = y.shape[1]
    first, second = (
        np.zeros((2, len(gaussians_1.means), bands), np.float32),
        np.zeros((2, len(gaussians_2.means), bands), np.float32),
    )
    precision, gradient = np.empty(bands, np.float32), np.empty(bands, np.float32)
    for t in range(len(y)):
        for p in range(pairs.starts[t], pairs.starts[t + 1]):
            if pairs.posteriors[p] < _MIN_POSTERIOR:
                continue
            i, j = pairs.first[p], pairs.second[p]
            for d in range(bands):
                a, b = gaussians_1.powers[i, d], gaussians_2.powers[j, d]
                precision_a, precision_b = gaussians_1.precisions[i, d], gaussians_2.precisions[j, d]
                precision[d] = (
                    pairs.posteriors[p] * weights[d] * (precision_a if a > b else precision_b) / (a + b)
                )
                gradient[d] = precision[d] * (y[t, d] - approximate_log(a + b))
            for out, powers, g in ((first, gaussians_1.powers, i), (second, gaussians_2.powers, j)):
                for d in range(bands):
                    own = powers[g, d] if powers[g, d] > noise[d] else f32(0)
                    out[0, g, d] += own * precision[d]
                    out[1, g, d] += own * gradient[d]
    return first, second


def _get_channel_priors(source: AdaptedSource, settings: Settings) -> Array:
    """[C] Prior precisions of the gain and of the other channel weights."""
    order = np.arange(len(source.channel))
    spread = CHANNEL_SPREAD * (1 if source.speaker.space is None else 2)
    priors = np.maximum(order, 1) / spread**2
    if not settings.fits_channel:
        priors[:] = _FIXED_PRECISION
    priors[0] = _FIXED_PRECISION if settings.gains_db or settings.equal_gains else 0
    return priors


def initialize_sources(
    observation: MixtureObservation, speakers: tuple[SpeakerModel, SpeakerModel], settings: Settings
) -> SourcePair:
    """The speakers at `settings.gains_db`, or else each with half of the recording's power."""
    if settings.gains_db:
        gains = [gain * NATS_PER_DB for gain in settings.gains_db]
    elif settings.equal_gains:
        gains = [observation.compute_relative_level(speakers[0].power + speakers[1].power)] * 2
    else:
        gains = [
            0.0 if speaker.is_adaptive_noise else observation.compute_relative_level(2 * speaker.power)
            for speaker in speakers
        ]
        if speakers[0].model is speakers[1].model:  # EM never leaves equal gains for one model twice
            gains = [gains[0] + _SYMMETRY_OFFSET, gains[1] - _SYMMETRY_OFFSET]
    return AdaptedSource.from_gain(speakers[0], gains[0]), AdaptedSource.from_gain(speakers[1], gains[1])


def accumulate_coarse_statistics(observation: MixtureObservation, sources: SourcePair) -> Array:
    """[2, 2, D] Each speaker's `MeanStatistics` for a shift of all its means, from coarse GMMs."""
    gaussians_1, gaussians_2 = (source.apply_channel(observation.noise, coarse=True) for source in sources)
    solution = lattice.compute_frame_posteriors(
        *score_all_pairs(
            observation.log_power, observation.weights, gaussians_1.gaussians, gaussians_2.gaussians
        ),
        (gaussians_1.priors, gaussians_2.priors),
    )
    statistics = accumulate_mixture_statistics(
        observation, lattice.prune_pairs(solution, 0.02), gaussians_1.gaussians, gaussians_2.gaussians
    )
    return np.array([[part.sum(axis=0) for part in own] for own in statistics])


def fit_gains(
    observation: MixtureObservation,
    sources: SourcePair,
    settings: Settings,
    steps: int = GAIN_STEP_COUNT,
    prior_precision: float = 0.0,
) -> SourcePair:
    """EM for both gains on coarse models. `prior_precision` is the precision of a prior at the current gains."""
    if settings.gains_db:
        return sources
    observation = observation.sample_frames(GAIN_FRAME_COUNT)
    start = np.array([source.channel[0] for source in sources])
    gains = start.copy()
    for _ in range(steps):
        sums = accumulate_coarse_statistics(observation, sources).sum(axis=2)
        precisions, errors = sums.sum(axis=0) if settings.equal_gains else sums.T
        gradients = errors - prior_precision * (gains - start)
        gains += np.clip(
            OVERRELAXATION_FACTOR * gradients / (precisions + OVERRELAXATION_FACTOR * prior_precision + 1),
            -1.5,
            1.5,
        )
        first, second = (
            replace(t, channel=np.append(gain, t.channel[1:])) for t, gain in zip(sources, gains, strict=True)
        )
        sources = first, second
    return sources


def update_source(
    source: AdaptedSource, statistics: MeanStatistics, counts: Array | None, settings: Settings
) -> AdaptedSource:
    """The speaker after one solution of eq. 4, given `statistics` relative to its current means.

    With the Gaussians' `counts` [G], an unknown speaker also gets similar speakers' occupancy, and a prior on
    the eigenvoice weights.
    """
    speaker, basis = source.speaker, get_channel_basis(source.speaker.analysis)
    if speaker.is_adaptive_noise and counts is not None:
        return replace(
            source,
            speaker=replace(speaker, model=update_noise_model(speaker.model, statistics, counts.sum())),
        )
    gain_term = np.eye(len(basis))[0] * source.channel  # the gain's prior is centred on its current value
    priors, current = _get_channel_priors(source, settings), source.channel - gain_term
    if speaker.space is None or speaker.weights is None:
        return replace(
            source, channel=gain_term + solve_weights(statistics, np.empty(0), basis, current, priors)
        )
    space, count = speaker.space, len(speaker.weights)
    priors = np.concatenate([(counts is not None) / space.variances, priors])
    directions = space.directions[:, speaker.states].reshape(count, *statistics.errors.shape)
    solution = solve_weights(
        statistics, directions, basis, np.concatenate([speaker.weights, current]), priors
    )
    occupancy = None
    if counts is not None:
        state_counts = np.zeros(len(space.mean.occupancy))
        state_counts[speaker.states] = counts.reshape(speaker.model.weights.shape).sum(axis=1)
        occupancy = space.estimate_occupancy(state_counts)
    return AdaptedSource(
        SpeakerModel.from_eigenvoices(speaker.name, speaker.analysis, space, solution[:count], occupancy),
        gain_term + solution[count:],
        source.shared_channel,
    )


def project_source(
    source: AdaptedSource, log_power: Array, weights: Array, settings: Settings
) -> AdaptedSource:
    """Weiss and Ellis's section 4.4: fit a speaker to an estimate [T, D] of their own log power.

    Posteriors come from the model without its dynamics, and are recomputed until the weights converge.
    """
    for _ in range(_MAX_PROJECTION_STEPS):
        model = source.speaker.model.shift_means(source.offset)
        gaussian_count = model.weights.shape[1]
        posteriors = softmax(
            GaussianScorer(model, weights)(log_power) + np.log(model.occupancy).repeat(gaussian_count)
        )
        statistics = MeanStatistics.from_sums(
            model, posteriors.sum(axis=0), posteriors.T @ log_power, weights
        )
        source = update_source(source, statistics, None, settings)
        if (
            np.square(source.speaker.model.flat_means + source.offset - model.flat_means).mean()
            < _CONVERGENCE_THRESHOLD
        ):
            break
    return source
