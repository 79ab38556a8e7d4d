"""Models of one speaker: adapted from a base, projected onto eigenvoices, or trained from scratch."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.features.presets import Normalization
from sepcli.models.channel import compute_mean_power, fit_channel, get_channel_basis
from sepcli.models.source import SourceModel
from sepcli.models.voices import Eigenvoices, prune_states, reweight_states
from sepcli.numeric.arrays import Array
from sepcli.training import updates
from sepcli.training.perturbation import PERTURBATIONS
from sepcli.training.projection import MeanStatistics, solve_weights
from sepcli.training.statistics import Statistics
from sepcli.training.trainers import (
    STATES,
    EMTrainer,
    build_channel_normalizer,
    check_length,
    compute_training_weights,
    create_random_start_trainer,
    estimate_speaker_channel,
    limit_gaussian_count,
    sum_duration,
)
from sepcli.training.utterance import Utterance

AUGMENTED_DURATION_S = 1200.0
"""Enrolment is perturbed until it is this long, or the perturbations run out."""
MIN_FROM_SCRATCH_S = 100.0
"""With less enrolment than this, adapting the base's states beats learning new ones."""

_PROJECTION_STEP_COUNT = 3  # EM steps for the eigenvoice weights
_SYNTHETIC_FRAME_COUNT = 4000  # synthetic frames drawn from a model's means


def create_sd_trainers(
    utterances: Sequence[Utterance],
    analysis: FeatureConfig,
    base: SourceModel | Eigenvoices,
    *,
    update: str | None = None,
    states: int | None = None,
    steps: int | None = None,
    seed: int = 0,
) -> dict[str, EMTrainer]:
    """One speaker's "aligned" model and, if `update` is "own", their "own"; else it is "map" or "means"."""
    mean = base.mean if isinstance(base, Eigenvoices) else base
    update = update or analysis.preset_spec.speaker_update or ("map" if mean.units else "own")
    if update != "own":
        return {
            "aligned": create_adaptation_trainer(
                utterances, analysis, mean, means_only=update == "means", steps=steps
            )
        }
    return {
        "own": create_speaker_trainer(
            utterances, analysis, base, size=states or STATES, steps=steps, seed=seed
        ),
        "aligned": create_adaptation_trainer(utterances, analysis, mean, steps=min(2, steps or 2)),
    }


def create_adaptation_trainer(
    utterances: Sequence[Utterance],
    analysis: FeatureConfig,
    base: SourceModel,
    *,
    means_only: bool = False,
    steps: int | None = None,
) -> EMTrainer:
    """One speaker's version of `base`, state for state: by MAP, or by the paper's update of the means."""
    check_length(utterances, analysis)
    channel: Array | float = 0.0
    if analysis.preset_spec.normalization is Normalization.SPEAKER_CHANNEL:
        channel = estimate_speaker_channel(utterances, analysis) - fit_channel(
            compute_mean_power(base), analysis
        )
    rule = updates.update_means if means_only else updates.update_map
    return EMTrainer(
        analysis,
        utterances,
        steps or 2,
        lambda: base.shift_means(channel),
        lambda _, statistics, _step: rule(base.shift_means(channel), statistics),
    )


def adapt_base_to_model(base: SourceModel, model: SourceModel, analysis: FeatureConfig) -> SourceModel:
    """Adapt `base` to a speaker for whom only `model` exists, using its means as frames."""
    frames = model.flat_means.repeat(np.ceil(model.priors * _SYNTHETIC_FRAME_COUNT).astype(int), axis=0)
    return create_adaptation_trainer(
        [Utterance.from_log_power("", "", frames)], analysis, base, means_only=bool(base.units)
    ).train()


def create_speaker_trainer(
    utterances: Sequence[Utterance],
    analysis: FeatureConfig,
    base: SourceModel | Eigenvoices,
    *,
    size: int = STATES,
    steps: int | None = None,
    seed: int = 0,
) -> EMTrainer:
    """The best model of one speaker that has at most `size` Gaussians. The preset may augment the data."""
    check_length(utterances, analysis)
    mean, length, copies = (
        base.mean if isinstance(base, Eigenvoices) else base,
        sum_duration(utterances, analysis),
        1,
    )
    if analysis.preset_spec.augments_enrolment:
        copies = min(len(PERTURBATIONS), round(AUGMENTED_DURATION_S / length) | 1)
    if copies == 1 or length >= MIN_FROM_SCRATCH_S or mean.topology != "learned":
        topology = "mixture" if mean.topology == "mixture" else "learned"
        size = limit_gaussian_count(utterances, copies, size)
        default_step_count = 4 if copies > 1 else analysis.preset_spec.speaker_step_count
        return create_random_start_trainer(
            utterances,
            analysis,
            topology,
            size,
            steps or default_step_count,
            seed,
            copies,
            build_channel_normalizer(utterances, analysis),
        )

    @cache
    def get_prior() -> SourceModel:
        if isinstance(base, Eigenvoices):
            return project_onto_eigenvoices(base, utterances, analysis)[0]
        return create_adaptation_trainer(utterances, analysis, base).start()

    def update(_model: SourceModel, statistics: Statistics, step: int) -> SourceModel:
        model = updates.update_map(get_prior(), statistics)
        if step < (steps or 2) - 1:
            return model
        get_prior.cache_clear()
        return prune_states(model, size)

    return EMTrainer(analysis, utterances, steps or 2, get_prior, update, copies)


def project_onto_eigenvoices(
    space: Eigenvoices, utterances: Sequence[Utterance], analysis: FeatureConfig
) -> tuple[SourceModel, Array]:
    """The voice in `space` that best explains one speaker's clean `utterances`, and its weights [E].

    By default the channel is fitted too, the weights have a prior, and MAP adds what the space cannot express.
    """
    is_unregularized = not analysis.preset_spec.regularizes_eigenvoices
    count, shared = len(space.variances), get_channel_basis(analysis, *([1] if is_unregularized else []))
    priors = np.concatenate([(0 if is_unregularized else 1) / space.variances, np.zeros(len(shared))])
    trainer = create_adaptation_trainer(utterances, analysis, space.mean)
    level = fit_channel(compute_mean_power(trainer.start()), analysis) - fit_channel(
        compute_mean_power(space.mean), analysis
    )
    weights = np.concatenate([np.zeros(count), np.linalg.lstsq(shared.T, level)[0]])
    directions = space.directions.reshape(count, -1, analysis.bands)

    def build_model() -> SourceModel:
        return space.build_model(weights[:count]).shift_means(weights[count:] @ shared)

    for step in range(_PROJECTION_STEP_COUNT):
        model = build_model()
        statistics = trainer.accumulate(model, step)
        mean_statistics = MeanStatistics.from_sums(
            model, statistics.counts, statistics.sums, compute_training_weights(analysis)
        )
        weights = solve_weights(mean_statistics, directions, shared, weights, priors)
    if is_unregularized:
        return build_model(), weights[:count]
    get_prior = reweight_states(build_model(), space.estimate_occupancy(statistics.counts.sum(axis=1)))
    return updates.update_map(get_prior, statistics), weights[:count]
