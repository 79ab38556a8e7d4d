"""Speaker clustering: k-means on short single-speaker segments, then agglomerative merging with reassignment.

Shape letters: M segments, K clusters, T frames, N speakers.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sepcli.numeric.arrays import Array
from sepcli.separation.diarization.hyperparameters import Hyperparameters
from sepcli.separation.diarization.segmentation import (
    CELL_FRAMES,
    SINGLE_SPEAKER,
    Segmentation,
    normalize_rows,
    pool_cells,
)
from sepcli.separation.diarization.timeline import split_runs

UNLABELLED = -1
MAX_SEGMENTS = 4000  # a longer recording is subsampled
MAX_RUN_CELLS = 256  # searched for a change point at a time
MIN_CELL_WEIGHT = 0.5  # a cell's mean posterior of single-speaker speech
MAX_INITIAL_CLUSTERS = 24
KMEANS_ITERATIONS = 6
CONFIDENCE_SCALE = 0.04  # of similarity, for one unit of logit


class Centroids(NamedTuple):
    """Unit-length rows, one for each cluster or segment."""

    sources: Array
    speakers: Array

    def compute_similarities(self, other: Centroids, parameters: Hyperparameters) -> Array:
        weight = parameters.embedding_weight
        return (1 - weight) * self.sources @ other.sources.T + weight * self.speakers @ other.speakers.T


class Partition(NamedTuple):
    centroids: Centroids
    margin: float
    """How far the two most similar clusters are from being merged; negative if they should be."""

    @property
    def cluster_count(self) -> int:
        return len(self.centroids.sources)


@dataclass(frozen=True, eq=False)
class _Segments:
    vectors: Centroids
    durations_s: Array
    anchors: Array
    """[M] The cluster that the user's turns assign to each segment, or UNLABELLED."""

    @property
    def anchor_count(self) -> int:
        return int(self.anchors.max()) + 1

    def compute_centroids(self, labels: Array) -> Centroids:
        weights = (labels == np.arange(labels.max() + 1)[:, None]) * self.durations_s
        return Centroids(*(normalize_rows(weights @ rows) for rows in self.vectors))

    def reassign_labels(self, labels: Array, parameters: Hyperparameters) -> Array:
        """One step of k-means, unless it would empty a cluster."""
        scores = self.vectors.compute_similarities(self.compute_centroids(labels), parameters)
        updated = np.where(self.anchors == UNLABELLED, scores.argmax(axis=1), self.anchors)
        return updated if np.bincount(updated, minlength=scores.shape[1]).all() else labels


def _split_at_changes(vectors: Array, max_length: int) -> list[int]:
    """The starts of segments of at most `max_length` rows of `vectors`, by binary splits of greatest contrast."""
    if len(vectors) <= max_length:
        return [0]
    counts = np.arange(1, len(vectors))
    contrasts = np.square((vectors - vectors.mean(axis=0)).cumsum(axis=0)[:-1]).sum(axis=1)
    split = 1 + int((contrasts / (counts * counts[::-1]) ** 0.75).argmax())
    before, after = (
        _split_at_changes(vectors[:split], max_length),
        _split_at_changes(vectors[split:], max_length),
    )
    return before + [split + start for start in after]


def _build_segments(
    segmentation: Segmentation, anchored: Array, min_count: int, max_segment_s: float
) -> _Segments:
    """Segments of single-speaker speech: `min_count` if there are that many cells, and one of each anchor."""
    weights = pool_cells(segmentation.count_posteriors[:, SINGLE_SPEAKER])
    sources, is_clear = pool_cells(segmentation.source_vectors), weights > MIN_CELL_WEIGHT
    is_clear[np.argsort(-weights, kind="stable")[:min_count]] = True
    shares = pool_cells(anchored)
    masks = {UNLABELLED: is_clear & ~shares.any(axis=1)}
    for speaker, own in enumerate(shares.T):
        is_alone = is_clear & (own > 0.5) & (own == shares.sum(axis=1))
        masks[speaker] = is_alone if is_alone.any() else own > 0
    max_length = max(
        1,
        min(segmentation.count_frames(max_segment_s) // CELL_FRAMES, int(is_clear.sum()) // (2 * min_count)),
    )
    rows: list[tuple[Array, Array, float, int]] = []
    for anchor, mask in masks.items():
        spans = [
            (start + first, start + last)
            for start, stop in split_runs(mask, MAX_RUN_CELLS)
            for first, last in pairwise([*_split_at_changes(sources[start:stop], max_length), stop - start])
        ]
        for start, stop in spans[:: len(spans) // MAX_SEGMENTS + 1]:
            own = weights[start:stop] + np.float32(0.01)
            rows.append(
                (own @ sources[start:stop], own @ segmentation.speaker_vectors[start:stop], own.sum(), anchor)
            )
    source_sums, speaker_sums, sizes, anchors = map(np.array, zip(*rows, strict=True))
    vectors = Centroids(normalize_rows(source_sums), normalize_rows(speaker_sums))
    return _Segments(vectors, sizes * np.float32(CELL_FRAMES * segmentation.frame_s), anchors)


def _initialize_labels(segments: _Segments, min_count: int, parameters: Hyperparameters) -> Array:
    """[M] The anchored clusters, and k-means clusters of the other segments from a seeded k-means++ start."""
    labels, free = segments.anchors.copy(), np.flatnonzero(segments.anchors == UNLABELLED)
    distances, generator = np.full(len(free), np.inf), np.random.default_rng(0)
    for index in range(min(len(free), max(MAX_INITIAL_CLUSTERS, min_count))):
        chances = (np.square(distances.clip(max=1)) * segments.durations_s[free] + 1e-12) * (distances >= 0)
        seed = generator.choice(len(free), p=chances / chances.sum())
        centroid = Centroids(*(rows[free[seed], None] for rows in segments.vectors))
        candidates = (1 - segments.vectors.compute_similarities(centroid, parameters)[free, 0]).clip(min=0)
        candidates[seed] = -1  # a seed keeps its cluster
        is_nearer = candidates < distances
        labels[free[is_nearer]], distances[is_nearer] = segments.anchor_count + index, candidates[is_nearer]
    for _ in range(KMEANS_ITERATIONS):
        labels = segments.reassign_labels(labels, parameters)
    return labels


def build_partitions(
    segmentation: Segmentation, anchored: Array, min_count: int, parameters: Hyperparameters
) -> list[Partition]:
    """Partitions with ever fewer clusters. The first N of each are the speakers of `anchored` [T, N].

    The first has at least `min_count` clusters, if the recording has that many cells without an anchor.
    """
    segments = _build_segments(segmentation, anchored, min_count, parameters.max_segment_s)
    return list(_merge_clusters(segments, _initialize_labels(segments, min_count, parameters), parameters))


def _merge_clusters(segments: _Segments, labels: Array, parameters: Hyperparameters) -> Iterator[Partition]:
    """Yield the partition `labels`, and one after each merge of the most similar clusters. Anchors stay apart."""
    while True:
        centroids, durations_s = segments.compute_centroids(labels), np.bincount(labels, segments.durations_s)
        similarities = centroids.compute_similarities(centroids, parameters)
        similarities += parameters.small_cluster_bonus / np.minimum.outer(durations_s, durations_s)
        similarities += parameters.crowd_bonus * (len(durations_s) > 2)
        similarities[np.tril_indices(len(durations_s))] = -np.inf
        similarities[:, : segments.anchor_count] = -np.inf
        yield Partition(centroids, parameters.merge_threshold - float(similarities.max()))
        if similarities.max() == -np.inf:
            return
        kept, merged = divmod(int(similarities.argmax()), len(durations_s))
        labels = np.where(labels == merged, kept, labels)
        labels = segments.reassign_labels(labels - (labels > merged), parameters)


def select_partition(partitions: list[Partition], min_count: int, max_count: int) -> tuple[Partition, float]:
    """The first of `partitions` within the counts that needs no merge, and the probability that its count is right."""
    allowed = [each for each in partitions if min_count <= each.cluster_count <= max_count]
    allowed = allowed or [partitions[0 if partitions[0].cluster_count < min_count else -1]]
    margins = np.array([-np.inf, *(each.margin for each in allowed[:-1]), np.inf])
    index = int(np.argmax(margins > 0))
    logits = np.array([margins[index], -margins[:index].max()]) / CONFIDENCE_SCALE
    return allowed[index - 1], float(np.prod(0.5 + 0.5 * np.tanh(logits / 2)))
