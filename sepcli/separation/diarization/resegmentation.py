"""From clusters to the speakers of every frame. Shape letters: T frames, N speakers."""

from itertools import pairwise

import numpy as np

from sepcli.models.network import ACTIVITY_BIAS
from sepcli.numeric.arrays import Array
from sepcli.separation.diarization.clustering import Centroids
from sepcli.separation.diarization.hyperparameters import Hyperparameters
from sepcli.separation.diarization.segmentation import (
    CELL_FRAMES,
    NO_SPEECH,
    OVERLAP,
    Segmentation,
    normalize_rows,
)
from sepcli.separation.diarization.timeline import fill_gaps, find_runs, smooth_frames

SMOOTHING_FRAMES = 2  # on each side
BLOCK_FRAMES = 1 << 14  # converted to float32 at a time


def detect_speech(segmentation: Segmentation, parameters: Hyperparameters) -> Array:
    """[T]"""
    return (
        1 - smooth_frames(segmentation.count_posteriors[:, NO_SPEECH], SMOOTHING_FRAMES)
        > parameters.speech_threshold
    )


def detect_overlap(segmentation: Segmentation, threshold: float) -> Array:
    """[T]"""
    return smooth_frames(segmentation.count_posteriors[:, OVERLAP], SMOOTHING_FRAMES) > threshold


def compute_speaker_scores(
    segmentation: Segmentation, centroids: Centroids, parameters: Hyperparameters
) -> Array:
    """[T, N] About the logit that each speaker is active, given that someone is."""
    scores = []
    for start in range(0, len(segmentation), BLOCK_FRAMES):
        sources = segmentation.source_vectors[start : start + BLOCK_FRAMES].astype(np.float32)
        speakers = segmentation.speaker_vectors[start // CELL_FRAMES : (start + BLOCK_FRAMES) // CELL_FRAMES]
        cosines = (normalize_rows(speakers.astype(np.float32)) @ centroids.speakers.T).repeat(
            CELL_FRAMES, axis=0
        )
        cosines -= cosines.max(axis=1, keepdims=True)
        scores.append(sources @ centroids.sources.T - ACTIVITY_BIAS + parameters.embedding_scale * cosines)
    return np.concatenate(scores)


def decode_speakers(scores: Array, switch_cost: float) -> Array:
    """[T] The Viterbi path through `scores` [T, N], where every change of speaker costs `switch_cost`.

    This special case is in NumPy so that a conversation needs no compiled kernel.
    """
    path = scores.argmax(axis=1)
    if (path == path[0]).all():
        return path
    totals = scores.copy()
    for previous, current in pairwise(totals):
        current += np.maximum(previous - previous.max(), -switch_cost)
    best, stays = totals.argmax(axis=1), totals >= totals.max(axis=1, keepdims=True) - switch_cost
    path[-1] = best[-1]
    for t in range(len(path) - 2, -1, -1):
        path[t] = path[t + 1] if stays[t, path[t + 1]] else best[t]
    return path


def assign_speakers(scores: Array, is_speech: Array, is_overlap: Array, parameters: Hyperparameters) -> Array:
    """[T, N] One active speaker in each frame of `is_speech` [T], and two in each of `is_overlap` [T]."""
    activity = np.zeros(scores.shape, bool)
    for start, stop in find_runs(is_speech):
        activity[np.arange(start, stop), decode_speakers(scores[start:stop], parameters.switch_cost)] = True
    for start, stop in find_runs(is_speech & is_overlap) if scores.shape[1] > 1 else ():
        remaining = np.where(activity[start:stop], np.float32(-1e4), scores[start:stop])
        activity[np.arange(start, stop), decode_speakers(remaining, parameters.switch_cost)] = True
    return activity


def join_turns(activity: Array, max_pause_frames: int) -> Array:
    """`activity` [T, N] with each speaker's short pauses filled."""
    return np.column_stack([fill_gaps(mask, max_pause_frames) for mask in activity.T])
