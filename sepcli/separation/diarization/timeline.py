"""Frame masks and speaker activity. Shape letters: T frames, N speakers."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from sepcli.models.labels import Span
from sepcli.numeric.arrays import Array


def find_runs(mask: Array) -> list[tuple[int, int]]:
    """(start, stop) of each run of true values in `mask` [T]."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def split_runs(mask: Array, max_length: int) -> list[tuple[int, int]]:
    """`find_runs`, with the runs over `max_length` frames cut into equal parts."""
    return [
        part
        for start, stop in find_runs(mask)
        for part in pairwise(np.linspace(start, stop, 1 - (start - stop) // max_length, dtype=int).tolist())
    ]


def smooth_frames(values: Array, radius: int) -> Array:
    """The float32 mean of `values` [T, ...] over `radius` frames on each side, as far as there are any."""
    sums = np.concatenate([np.zeros((1, *values.shape[1:])), values.cumsum(axis=0, dtype=np.float64)])
    indices = np.arange(len(values))
    starts, stops = np.maximum(indices - radius, 0), np.minimum(indices + radius + 1, len(values))
    return ((sums[stops] - sums[starts]).T / (stops - starts)).T.astype(np.float32)


def dilate_mask(mask: Array, radius: int) -> Array:
    """Whether any of `mask` [T, ...] within `radius` frames is true."""
    return smooth_frames(mask, radius) > 0


def fill_gaps(mask: Array, max_length: int) -> Array:
    """`mask` [T] with its interior gaps of up to `max_length` frames set."""
    filled = mask.copy()
    for (_, start), (stop, _) in pairwise(find_runs(mask)):
        filled[start:stop] = stop - start <= max_length
    return filled


def find_nearest_frames(mask: Array) -> Array:
    """[T] The index of the true value of `mask` [T] that is nearest to each frame. There must be one."""
    indices = np.flatnonzero(mask)
    return indices[np.searchsorted((indices[1:] + indices[:-1]) / 2, np.arange(len(mask)))]


def convert_to_activity(turns: Sequence[Span], frame_count: int, frame_s: float) -> tuple[list[str], Array]:
    """The speakers who have turns within `frame_count` frames, in order of appearance, and their activity [T, N]."""
    activity: dict[str, Array] = {}
    for turn in sorted(turns, key=lambda turn: turn.start):
        start, stop = (
            int(np.clip(np.ceil(time / frame_s), 0, frame_count)) for time in (turn.start, turn.end)
        )
        if start < stop:
            activity.setdefault(turn.label, np.zeros(frame_count, bool))[start:stop] = True
    return list(activity), np.array(list(activity.values()), bool).reshape(-1, frame_count).T


def convert_to_turns(activity: Array, names: Sequence[str], frame_s: float, duration_s: float) -> list[Span]:
    """The runs of `activity` [T, N] that start within `duration_s`, in order of time."""
    turns = (
        Span(max(0.0, (start - 0.5) * frame_s), min((stop - 0.5) * frame_s, duration_s), name)
        for name, mask in zip(names, activity.T, strict=True)
        for start, stop in find_runs(mask)
    )
    return sorted((turn for turn in turns if turn.start < turn.end), key=lambda turn: turn.start)
