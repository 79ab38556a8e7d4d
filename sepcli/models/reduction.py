"""Model reduction by k-means, for gain estimation and speaker identification."""

import numpy as np

from sepcli.models.source import SourceModel
from sepcli.numeric.arrays import Array

_KMEANS_ITERATION_COUNT = 6  # k-means iterations


def cluster_kmeans(points: Array, mass: Array, count: int) -> Array:
    """[N, at most count] One-hot membership of `points` [N, D] with weights `mass` [N], by k-means.

    The start is spread evenly through the mass along the first principal axis, so nothing is random.
    """
    points = points - mass @ points / mass.sum()
    axis = points[np.argmax(mass * np.square(points).sum(axis=1))]
    for _ in range(4):
        axis = (mass * (points @ axis)) @ points
        axis /= np.linalg.norm(axis) + 1e-30
    order = np.argsort(points @ axis)
    indices = np.searchsorted(np.cumsum(mass[order]), (np.arange(count) + 0.5) / count * mass.sum())
    centres = points[order[np.unique(indices.clip(max=len(order) - 1))]]
    for _ in range(_KMEANS_ITERATION_COUNT):
        nearest = (np.square(centres).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        members = (nearest[:, None] == np.unique(nearest)).astype(np.float32)
        centres = (members.T * mass) @ points / (mass @ members)[:, None]
    return members


def reduce_model(model: SourceModel, weights: Array, count: int) -> SourceModel:
    """A plain mixture of at most `count` Gaussians, each with the moments of a cluster of the model's.

    `weights` [D] scale each band's squared distance.
    """
    means, priors = model.flat_means, np.maximum(model.priors, 1e-12)
    members = cluster_kmeans(means * np.sqrt(weights), priors, count)
    totals = priors @ members
    averaging = members.T * priors / totals[:, None]
    centres = averaging @ means
    variances = averaging @ (model.flat_variances + np.square(means - members @ centres))
    return SourceModel.from_mixture(centres, variances, totals)
