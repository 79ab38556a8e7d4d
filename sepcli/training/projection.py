"""The weights of directions in which a model's means may move: Weiss and Ellis's eq. 4 to 9."""

from typing import Any, NamedTuple

import numpy as np

from sepcli.models.source import SourceModel
from sepcli.numeric.arrays import Array


class MeanStatistics(NamedTuple):
    """Sufficient statistics for a shift of each Gaussian's mean. Both are [G, D]."""

    precisions: Array
    """Σ γ / σ²"""
    errors: Array
    """Σ γ (x - μ) / σ²"""

    @classmethod
    def from_sums(cls, model: SourceModel, counts: Array, sums: Array, weights: Array) -> MeanStatistics:
        """From the `counts` [G] and `sums` [G, D] of clean frames, with exponents `weights` [D] on the bands."""
        counts, precisions = counts.reshape(-1, 1), weights / model.flat_variances
        errors = sums.reshape(len(counts), -1) - counts * model.flat_means
        return cls((counts * precisions).astype(np.float32), (errors * precisions).astype(np.float32))


def solve_weights(
    statistics: MeanStatistics, directions: Array, shared: Array, current: Array, prior_precisions: Array
) -> Array:
    """[E + C] The likeliest weights of `directions` [E, G, D], and of `shared` [C, D], which move all Gaussians.

    In the paper `shared` is a row of ones, its weight is the gain, and there is no prior. `statistics` are
    relative to means that have the weights `current` [E + C]; the prior is normal about zero.
    """
    used: Any = np.flatnonzero(statistics.precisions.sum(axis=1) > 1e-6) if len(directions) else slice(None)
    precisions, errors = statistics.precisions[used], statistics.errors[used]
    used_directions = (
        directions.take(used, axis=1) if len(directions) else np.empty((0, *errors.shape), np.float32)
    )
    weighted = used_directions * precisions
    flat = used_directions.reshape(len(used_directions), errors.size)
    cross = weighted.sum(axis=1) @ shared.T  # eq. 7
    matrix = np.block(
        [
            [weighted.reshape(flat.shape) @ flat.T, cross],  # eq. 6
            [cross.T, (shared * precisions.sum(axis=0)) @ shared.T],  # eq. 9
        ]
    ).astype(np.float64)
    gradient = np.concatenate([flat @ errors.ravel(), shared @ errors.sum(axis=0)])  # eq. 5 and 8
    ridge = 1e-6 * np.diagonal(matrix) + 1e-12
    return current + np.linalg.solve(
        matrix + np.diag(prior_precisions + ridge), gradient - prior_precisions * current
    )
