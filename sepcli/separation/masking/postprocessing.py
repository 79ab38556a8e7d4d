"""Post-processing of two tracks: detects an inactive speaker and a failed separation."""

import numpy as np

from sepcli.numeric.arrays import Array

UNSEPARATED_WARNING = (
    "the evidence is too weak to tell the two voices apart, so each track still holds much of both; "
    "enrol the speakers, or give more of the recording"
)
_MAX_INACTIVE_POWER = 0.01  # an inactive track has less than this fraction of the other's power
_MAX_INACTIVE_PEAK_POWER = 0.04  # and less than this fraction in its loudest window
_PEAK_WINDOW_S = 0.2  # that window's length, about one syllable
_BASELINE_CORRELATION = 0.09  # the correlation of well separated tracks
_BLEND_SLOPE = 4.0  # blend weight per unit of correlation above that
_MAX_BLEND_WEIGHT = 0.6
_MAX_CORRELATION = 0.55  # tracks with a higher correlation count as unseparated


def zero_inactive_track(tracks: Array, rate: int) -> Array:
    """The `tracks` [2, samples] or, if one holds no speaker, their sum on the other and silence on it."""
    power = tracks.var(axis=1)
    weak, size = int(power[1] <= power[0]), min(tracks.shape[1], round(_PEAK_WINDOW_S * rate))
    window_powers = tracks[weak, : tracks.shape[1] // size * size].reshape(-1, size).var(axis=1)
    if (
        power[weak] > _MAX_INACTIVE_POWER * power[1 - weak]
        or window_powers.max() > _MAX_INACTIVE_PEAK_POWER * power[1 - weak]
    ):
        return tracks
    return merge_into_track(tracks, 1 - weak)


def merge_into_track(tracks: Array, index: int = 0) -> Array:
    merged = np.zeros_like(tracks)
    merged[index] = tracks.sum(axis=0)
    return merged


def _compute_correlation(tracks: Array) -> float:
    """Pearson's correlation, which is high where the mask is near one half."""
    first, second = tracks - tracks.mean(axis=1, keepdims=True, dtype=np.float64)
    return float(first @ second / (np.sqrt((first @ first) * (second @ second)) + 1e-300))


def blend_with_mixture(tracks: Array) -> Array:
    """Interpolate `tracks` [2, N] toward their mean, by a weight that rises with their correlation."""
    blend_weight = np.float32(
        np.clip(_BLEND_SLOPE * (_compute_correlation(tracks) - _BASELINE_CORRELATION), 0, _MAX_BLEND_WEIGHT)
    )
    return tracks + blend_weight * (tracks.mean(axis=0) - tracks)


def is_unseparated(tracks: Array) -> bool:
    """Whether the `tracks`, blended or not, are too correlated to count as separated."""
    return _compute_correlation(tracks) > _MAX_CORRELATION
