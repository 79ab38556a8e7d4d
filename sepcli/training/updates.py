"""The M-step: a better model from statistics."""

from dataclasses import replace

import numpy as np

from sepcli.models.source import SourceModel
from sepcli.models.voices import reweight_states
from sepcli.numeric.arrays import Array
from sepcli.training.alignment import estimate_unit_transitions
from sepcli.training.statistics import Statistics

VARIANCE_FLOOR = 0.05
POOLED_FRAMES = 4.0
"""Each variance is estimated as if from this many more frames with the variance pooled over Gaussians."""
COUNT_FLOOR = 0.1
"""Added to each count, so that an unused Gaussian stays possible."""
DISCOUNT = 0.3
"""Taken from each count of transitions, and spread over all states."""
RELEVANCE = 8.0
"""The MAP relevance factor: the prior's weight in frames."""
_FALLBACK_FRAMES = 2.0  # weight of the back-off mean in `update_means`
_SPLIT_OFFSET = 0.2
"""In standard deviations."""


def _estimate_means(statistics: Statistics, prior: Array, frames: float) -> Array:
    return (statistics.sums + frames * prior) / (statistics.counts[..., None] + frames)


def _compute_scatter(statistics: Statistics, means: Array) -> Array:
    """[S, K, D] Σ γ (x - mean)²"""
    return np.maximum(
        statistics.squares - 2 * means * statistics.sums + statistics.counts[..., None] * means**2, 0
    )


def _normalize_counts(counts: Array) -> Array:
    return (counts / counts.sum(axis=-1, keepdims=True)).astype(np.float32)


def _replace_parameters(model: SourceModel, means: Array, variances: Array, counts: Array) -> SourceModel:
    variances = np.maximum(variances, VARIANCE_FLOOR).astype(np.float32)
    return replace(
        model, means=means.astype(np.float32), variances=variances, weights=_normalize_counts(counts)
    )


def update_ml(model: SourceModel, statistics: Statistics) -> SourceModel:
    """Re-estimate everything, with the light smoothing that the constants above describe."""
    counts = statistics.counts[..., None]
    means = _estimate_means(statistics, model.means, 1e-3)
    scatter = _compute_scatter(statistics, means)
    variances = (scatter + POOLED_FRAMES * scatter.sum(axis=(0, 1)) / counts.sum()) / (counts + POOLED_FRAMES)
    if model.units:
        transitions = estimate_unit_transitions(model, statistics.transitions)
    else:
        transitions = np.maximum(statistics.transitions - DISCOUNT, 0) / (
            statistics.transitions.sum(axis=1, keepdims=True) + 1
        )
    model = _replace_parameters(model, means, variances, statistics.counts + COUNT_FLOOR)
    occupancy = _normalize_counts(statistics.counts.sum(axis=1) + COUNT_FLOOR)
    return replace(model, occupancy=occupancy, transitions=transitions.astype(np.float32))


def update_means(prior: SourceModel, statistics: Statistics) -> SourceModel:
    """Weiss and Ellis's speaker-dependent update.

    The weights stay, so an unchanged Gaussian would still model other speakers. One with few
    frames therefore backs off to the speaker's mean in its state, and that on the speaker's overall shift.
    """
    counts, sums = statistics.counts.sum(axis=1)[:, None], statistics.sums.sum(axis=1)
    centres = (prior.weights[..., None] * prior.means).sum(axis=1)
    shifted = centres + (sums - counts * centres).sum(axis=0) / counts.sum()
    states = (sums + _FALLBACK_FRAMES * shifted) / (counts + _FALLBACK_FRAMES)
    return replace(
        prior, means=_estimate_means(statistics, states[:, None], _FALLBACK_FRAMES).astype(np.float32)
    )


def update_map(prior: SourceModel, statistics: Statistics) -> SourceModel:
    """Move means, variances, weights and occupancy from `prior` in proportion to their counts."""
    means = _estimate_means(statistics, prior.means, RELEVANCE)
    variances = (_compute_scatter(statistics, means) + 4 * RELEVANCE * prior.variances) / (
        statistics.counts[..., None] + 4 * RELEVANCE
    )
    model = _replace_parameters(prior, means, variances, statistics.counts + RELEVANCE * prior.weights)
    return reweight_states(
        model, statistics.counts.sum(axis=1) + 0.25 * len(prior.occupancy) * prior.occupancy
    )


def split_gaussians(model: SourceModel, limit: int) -> SourceModel:
    """Split each state's heaviest Gaussians in two, doubling their number but not past `limit`."""
    each = model.weights.shape[1]
    chosen = np.argsort(-model.weights, axis=1, kind="stable")[:, : max(0, min(each, limit - each))]
    rows = np.arange(len(chosen))[:, None]
    step = np.zeros_like(model.means)
    step[rows, chosen] = _SPLIT_OFFSET * np.sqrt(model.variances[rows, chosen])
    weights = model.weights.copy()
    weights[rows, chosen] /= 2
    return replace(
        model,
        means=np.concatenate([model.means - step, (model.means + step)[rows, chosen]], axis=1),
        variances=np.concatenate([model.variances, model.variances[rows, chosen]], axis=1),
        weights=np.concatenate([weights, weights[rows, chosen]], axis=1),
    )
