"""A set of enrolled speakers, and the space of eigenvoices."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sepcli.models.source import SourceModel
from sepcli.numeric.arrays import Array

_SIMILAR_SPEAKER_FRACTION = 0.15
"""The fraction of training speakers whose occupancies are averaged for a new speaker."""


@dataclass(frozen=True, eq=False)
class Speakers:
    """The mappings may read a model from its file at each look-up."""

    base: SourceModel
    """The speaker-independent model that the speakers were trained from."""
    models: Mapping[str, SourceModel]
    """The model that separates each speaker best."""
    aligned: Mapping[str, SourceModel]
    """Each speaker's adaptation of `base`, state for state, from which eigenvoices are found."""


@dataclass(frozen=True, eq=False)
class Eigenvoices:
    """Shape letter: N training speakers."""

    mean: SourceModel
    """The average voice."""
    directions: Array
    """[E, S, K, D] The change of the means for each unit of weight."""
    variances: Array
    """[E] Of the training speakers' weights, falling."""
    total_variance: float
    """Over all dimensions, kept or not."""
    names: tuple[str, ...]
    weights: Array
    """[N, E]"""
    occupancies: Array
    """[N, S] How much each training speaker uses each state."""

    def build_model(self, weights: Array, occupancy: Array | None = None) -> SourceModel:
        """Weiss and Ellis's eq. 1, for `weights` [E]; optionally with another `occupancy` [S]."""
        model = self.mean.shift_means(np.tensordot(weights.astype(np.float32), self.directions, 1))
        return model if occupancy is None else reweight_states(model, occupancy)

    def estimate_occupancy(self, counts: Array) -> Array:
        """[S] The occupancy of the training speakers whose occupancy is most similar to `counts` [S]."""
        similarity = self._roots @ np.sqrt(counts, dtype=np.float32)
        return self.occupancies[
            np.argsort(-similarity)[: max(1, round(len(similarity) * _SIMILAR_SPEAKER_FRACTION))]
        ].mean(axis=0)

    @cached_property
    def _roots(self) -> Array:
        return np.sqrt(self.occupancies)


def select_frequent_states(model: SourceModel, count: int) -> Array:
    return np.sort(np.argsort(-model.occupancy, kind="stable")[:count])


def prune_states(model: SourceModel, count: int) -> SourceModel:
    """Keep the `count` learned states with the highest occupancy."""
    kept = select_frequent_states(model, count)
    occupancy = model.occupancy[kept] / model.occupancy[kept].sum()
    parts = model.means[kept], model.variances[kept], model.weights[kept]
    return SourceModel(model.topology, *parts, occupancy, model.transitions[kept].take(kept, axis=1))


def reweight_states(model: SourceModel, occupancy: Array) -> SourceModel:
    """Return the model with the state occupancy `occupancy` [S].

    Transitions into each state are scaled by its change of occupancy. Phones and words keep their transitions.
    """
    occupancy = (occupancy / occupancy.sum()).astype(np.float32)
    if model.units:
        return replace(model, occupancy=occupancy)
    transitions = model.transitions * (occupancy / model.occupancy)
    rest = np.maximum(1 - model.transitions.sum(axis=1, keepdims=True), 1e-6)
    return replace(
        model, occupancy=occupancy, transitions=transitions / (transitions.sum(axis=1, keepdims=True) + rest)
    )
