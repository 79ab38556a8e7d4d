"""Between bins and bands, and from samples to features."""

from functools import cache

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.features.stft import stft
from sepcli.numeric.arrays import Array

POWER_FLOOR = 1e-18
"""Keeps the logarithm of digital silence finite; below the rounding noise of 24-bit audio."""
NATS_PER_DB = float(np.log(10) / 10)


@cache
def _get_pooling_matrix(analysis: FeatureConfig) -> tuple[int, Array]:
    """How many bands are single bins, and the matrix that averages the bins above those."""
    widths = np.diff(analysis.edges)
    single_bin_count = int(np.argmax(np.append(widths, 2) > 1))
    pooled = widths[single_bin_count:]
    return single_bin_count, np.repeat(np.diag(1 / pooled), pooled, axis=0).astype(np.float32)


def to_bands(values: Array, analysis: FeatureConfig) -> Array:
    """[T, D] The mean of `values` [T, F] in each band. Bins that low-rate audio lacks count as zero."""
    first, last = analysis.edges[0], analysis.edges[-1]
    if values.shape[1] < last:
        values = np.pad(values, ((0, 0), (0, last - values.shape[1])))
    single_bin_count, matrix = _get_pooling_matrix(analysis)
    return np.concatenate(
        [values[:, first : first + single_bin_count], values[:, first + single_bin_count : last] @ matrix],
        axis=1,
    )


def to_bins(values: Array, analysis: FeatureConfig, bins: int) -> Array:
    """[..., bins] Each bin takes its band's value in `values` [..., D]; bins outside take the nearest band's."""
    band = np.searchsorted(analysis.edges, np.arange(bins), side="right") - 1
    return np.take(values, band.clip(0, analysis.bands - 1), axis=-1)


def compute_band_log_power(spectrum: Array, analysis: FeatureConfig) -> Array:
    """[T, D] float32 natural log of the power in each band of `spectrum` [T, F]."""
    power = np.square(np.abs(spectrum[:, : analysis.edges[-1]]))
    return np.log(to_bands(power, analysis) + np.float32(POWER_FLOOR))


def remove_dc_offset(samples: Array) -> Array:
    """`samples` as float32 with no DC offset."""
    samples = np.asarray(samples, np.float32)
    return samples - samples.mean() if len(samples) else samples


def compute_log_power(samples: Array, rate: int, analysis: FeatureConfig) -> Array:
    """[T, D] The features of mono `samples`."""
    samples = remove_dc_offset(samples)
    if analysis.preemphasis:
        # The coefficient is raised to the ratio of rates so that the filter keeps its corner frequency.
        ratio = rate / analysis.rate
        samples[1:] -= np.float32(analysis.preemphasis ** (1 / ratio)) * samples[:-1]
        samples *= np.float32(ratio)
    return compute_band_log_power(stft(samples, analysis.get_framing(rate)), analysis)
