"""Who speaks when, from a segmentation and whatever turns are known. Shape letters: T frames, N speakers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sepcli.models.likelihood import softmax
from sepcli.models.network import ACTIVITY_BIAS
from sepcli.numeric.arrays import Array
from sepcli.separation.diarization import resegmentation
from sepcli.separation.diarization.clustering import Centroids, Partition, build_partitions, select_partition
from sepcli.separation.diarization.hyperparameters import Hyperparameters
from sepcli.separation.diarization.segmentation import (
    CELL_FRAMES,
    OVERLAP,
    SINGLE_SPEAKER,
    Segmentation,
    normalize_rows,
)
from sepcli.separation.diarization.timeline import dilate_mask, find_nearest_frames, find_runs, smooth_frames
from sepcli.separation.request import DEFAULT_MAX_SPEAKERS

NEIGHBOURHOOD_FRAMES = 16  # on each side, in which an active speaker is preferred as the second of an overlap
UNLABELLED_SPEECH_S = 3.0  # this much speech between two of the user's turns is diarized
MIN_COVERAGE = 0.7  # if the user's turns cover less of the speech, all the rest is diarized
MIN_MARKED_OVERLAP = 0.01  # of the speech; turns that mark more overlap are taken to mark all of it
CERTAIN_LOGIT = 2.0  # above which a speaker is added to the tracks against the user's turns


@dataclass(frozen=True, eq=False)
class Diarization:
    activity: Array
    """[T, N] The turns. Speakers are in order of appearance, after those of the user's turns."""
    assignment: Array
    """[T, N] The one or two tracks that receive each frame, pauses included."""
    posteriors: Array
    """[T, N] The probability that each speaker is active, given that someone is."""
    count_confidence: float

    @property
    def speaker_count(self) -> int:
        return self.activity.shape[1]

    def find_single_speaker_frames(self) -> Array:
        """[T, N]"""
        return self.activity & self.assignment & (self.assignment.sum(axis=1, keepdims=True) == 1)


def diarize_speech(
    segmentation: Segmentation,
    parameters: Hyperparameters,
    min_count: int = 1,
    max_count: int = DEFAULT_MAX_SPEAKERS,
    anchored: Array | None = None,
    count_enrolled: Callable[[Array], int] | None = None,
) -> Diarization:
    """Find `min_count` to `max_count` speakers. The activity `anchored` [T, N] of the first N is kept.

    `count_enrolled(embeddings)` says how many different enrolled speakers are among the clusters. It keeps apart
    voices that clustering alone would merge.
    """
    anchored = np.zeros((len(segmentation), 0), bool) if anchored is None else anchored
    is_speech = resegmentation.detect_speech(segmentation, parameters)
    is_free = _find_unlabelled_frames(segmentation, anchored, is_speech)
    if anchored.size and not (is_free & is_speech).any():
        max_count = max(min_count, anchored.shape[1])
    is_overlap = is_speech & resegmentation.detect_overlap(segmentation, parameters.overlap_threshold)
    partitions = build_partitions(segmentation, anchored, min_count, parameters)
    partition, count_confidence = select_partition(partitions, 1, max_count)
    while count_enrolled and (finer := _get_finer_partition(partitions, partition, max_count)):
        if count_enrolled(finer.centroids.speakers) <= max(1, count_enrolled(partition.centroids.speakers)):
            break
        partition = finer
    centroids = partition.centroids
    if partition.cluster_count < max_count:
        centroids = _add_hidden_speaker(segmentation, centroids, is_overlap & is_free, parameters)
    if len(centroids.sources) < min_count:
        partition, count_confidence = select_partition(partitions, min_count, max_count)
        centroids = partition.centroids

    scores = resegmentation.compute_speaker_scores(segmentation, centroids, parameters)
    detected = resegmentation.assign_speakers(scores, is_speech, is_overlap, parameters)
    fixed = np.pad(anchored, ((0, 0), (0, scores.shape[1] - anchored.shape[1])))
    activity = _ensure_speaker_count(fixed | (detected & is_free[:, None]), scores, min_count)
    first_frames = np.where(activity.any(axis=0), activity.argmax(axis=0), len(activity))
    first_frames[: anchored.shape[1]] = -1
    order = np.argsort(first_frames, kind="stable")[: max(1, activity.any(axis=0).sum())]
    activity, detected, fixed, scores = (part[:, order] for part in (activity, detected, fixed, scores))

    is_separated = resegmentation.detect_overlap(segmentation, parameters.separation_threshold)
    is_certain = detected & ((scores > CERTAIN_LOGIT) | ~fixed.any(axis=1, keepdims=True))
    if (fixed.sum(axis=1) > 1).sum() > MIN_MARKED_OVERLAP * fixed.sum():
        is_separated, is_certain = is_separated & is_free, is_certain & ~fixed.any(axis=1, keepdims=True)
    margin_frames = segmentation.count_frames(parameters.separation_margin_s)
    assignment = assign_tracks(activity | is_certain, scores + 1e3 * fixed, is_separated, margin_frames)
    joined = resegmentation.join_turns(activity & ~fixed, segmentation.count_frames(parameters.max_pause_s))
    posteriors = _compute_posteriors(segmentation, scores)
    return Diarization(
        fixed | joined, assignment, posteriors, 1.0 if min_count == max_count else count_confidence
    )


def keep_turns(segmentation: Segmentation, parameters: Hyperparameters, anchored: Array) -> Diarization:
    """The activity `anchored` [T, N] exactly. The network only ranks three or more simultaneous speakers."""
    centroids = build_partitions(segmentation, anchored, 1, parameters)[-1].centroids
    scores = resegmentation.compute_speaker_scores(segmentation, centroids, parameters)
    assignment = assign_tracks(anchored, scores, np.zeros(len(anchored), bool), margin_frames=0)
    return Diarization(anchored, assignment, _compute_posteriors(segmentation, scores), 1.0)


def assign_tracks(activity: Array, scores: Array, is_separated: Array, margin_frames: int) -> Array:
    """[T, N] The active speaker with the best of `scores` [T, N], or in a pause the nearest one; and a second
    speaker around overlaps and where `is_separated` [T].
    """
    assignment, is_active = np.zeros_like(activity), activity.any(axis=1)
    first = np.where(activity, scores, -np.inf).argmax(axis=1)
    assignment[np.arange(len(first)), first[find_nearest_frames(is_active)] if is_active.any() else 0] = True
    is_separated = dilate_mask(is_separated | (activity.sum(axis=1) > 1), margin_frames)
    if activity.shape[1] > 1:
        nearness = smooth_frames(activity, NEIGHBOURHOOD_FRAMES) + activity
        second = np.where(assignment, -np.inf, smooth_frames(scores, 4) + 1e4 * nearness).argmax(axis=1)
        assignment[is_separated, second[is_separated]] = True
    return assignment


def _find_unlabelled_frames(segmentation: Segmentation, anchored: Array, is_speech: Array) -> Array:
    """[T] Where turns may be added. Complete turns leave out only noise and brief sounds, which stay unlabelled."""
    is_free = ~anchored.any(axis=1)
    if (is_speech & ~is_free).sum() > MIN_COVERAGE * is_speech.sum():
        for start, stop in find_runs(is_free):
            is_free[start:stop] = is_speech[start:stop].sum() >= segmentation.count_frames(
                UNLABELLED_SPEECH_S
            )
    return is_free


def _get_finer_partition(
    partitions: list[Partition], partition: Partition, max_count: int
) -> Partition | None:
    return next(
        (each for each in partitions if each.cluster_count == partition.cluster_count + 1 <= max_count), None
    )


def _add_hidden_speaker(
    segmentation: Segmentation, centroids: Centroids, is_overlap: Array, parameters: Hyperparameters
) -> Centroids:
    """`centroids`, with one more if much of `is_overlap` [T] has only one of these speakers in it."""
    frames = np.flatnonzero(is_overlap)
    vectors = segmentation.source_vectors[frames].astype(np.float32)
    products = vectors @ centroids.sources.T
    is_unexplained = (products > ACTIVITY_BIAS - CERTAIN_LOGIT).sum(axis=1) < 2
    if is_unexplained.sum() < max(segmentation.count_frames(parameters.hidden_speaker_s), len(frames) / 2):
        return centroids
    residuals = vectors - products.max(axis=1, keepdims=True) * centroids.sources[products.argmax(axis=1)]
    speakers = segmentation.speaker_vectors[frames // CELL_FRAMES].astype(np.float32)
    added = (normalize_rows(rows[is_unexplained].sum(axis=0)) for rows in (residuals, speakers))
    return Centroids(*map(np.vstack, zip(centroids, added, strict=True)))


def _ensure_speaker_count(activity: Array, scores: Array, min_count: int) -> Array:
    """`activity` [T, N] in which, while fewer than `min_count` speak, an inactive speaker gets their best frames."""
    if activity.any():
        for speaker in np.flatnonzero(~activity.any(axis=0))[
            : max(0, min_count - activity.any(axis=0).sum())
        ]:
            margins = smooth_frames(scores[:, speaker] - scores.max(axis=1), CELL_FRAMES)
            centre = int(np.where(activity.any(axis=1), margins, -np.inf).argmax())
            activity[max(0, centre - CELL_FRAMES) : centre + CELL_FRAMES, speaker] = True
    return activity


def _compute_posteriors(segmentation: Segmentation, scores: Array) -> Array:
    single, overlap = (
        segmentation.count_posteriors[:, [count]] + 1e-6 for count in (SINGLE_SPEAKER, OVERLAP)
    )
    return (single * softmax(scores) + overlap * (0.5 + 0.5 * np.tanh(scores / 2))) / (single + overlap)
