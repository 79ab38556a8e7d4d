"""BSS-eval's SDR, SIR and SAR (Vincent, Gribonval and Févotte, 2006), as in `bss_eval_sources`.

The three need only the energy of an estimate's projections on the delayed references. That follows from
correlations, so no filter is ever applied, and all estimates share the references' factorisations.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sepcli.features.recording import Recording
from sepcli.metrics.ratios import compute_ratio_db
from sepcli.metrics.segments import BLOCK_SAMPLES, read_block
from sepcli.numeric.arrays import Array

TAPS = 512
"""The length of the filter that an estimate is allowed to have put on a reference."""
RIDGE = 1e-11
"""Keeps the projection defined for pure tones and for references that are copies of each other."""
_FFT_SIZE = 4096
_STEP = _FFT_SIZE - TAPS


def compute_bss_eval(references: Sequence[Recording], estimates: Sequence[Recording]) -> Array:
    """[references, estimates, 3] SDR, SIR and SAR in dB. All have one length, and no reference is silent."""
    count = len(references)
    correlations, energies = _compute_correlations([*references, *estimates], count)
    norms = np.sqrt(np.where(energies > 0, energies, 1))
    correlations /= norms[:count, None, None] * norms[None, :, None]
    reference_correlations, estimate_correlations = correlations[:, :count], correlations[:, count:]
    joint = _compute_projections(reference_correlations, estimate_correlations)
    scores = np.empty((count, len(estimates), 3))
    for n in range(count):
        own = slice(n, n + 1)
        targets = (
            joint[0]
            if n == 0
            else _compute_projections(reference_correlations[own, own], estimate_correlations[own])[0]
        )
        for m, (target, speech) in enumerate(zip(targets, joint.sum(axis=0), strict=True)):
            scores[n, m] = (
                compute_ratio_db(target, 1 - target),
                compute_ratio_db(target, speech - target),
                compute_ratio_db(speech, 1 - speech),
            )
    return scores


def _compute_correlations(signals: Sequence[Recording], count: int) -> tuple[Array, Array]:
    """[count, signals, TAPS] Σ_t x_n[t] x_m[t + lag] for the first `count` signals n; all energies."""
    length, stride = signals[0].length, BLOCK_SAMPLES // _STEP * _STEP
    cross = np.zeros((count, len(signals), _FFT_SIZE // 2 + 1), np.complex128)
    energies = np.zeros(len(signals))
    for start in range(0, length, stride):
        size = min(stride, -(-(length - start) // _STEP) * _STEP)
        block = read_block(signals, start, start + size + TAPS, np.float64)
        segments = sliding_window_view(block, _FFT_SIZE, axis=1)[:, ::_STEP]
        spectra = np.fft.rfft(segments)
        for n in range(count):
            cross[n] += (np.fft.rfft(segments[n, :, :_STEP], _FFT_SIZE).conj() * spectra).sum(axis=1)
        energies += np.vecdot(block[:, :size], block[:, :size])
    return np.fft.irfft(cross)[..., :TAPS], energies


def _compute_projections(reference_correlations: Array, estimate_correlations: Array) -> Array:
    """[references, estimates] The fraction of each estimate that each reference explains beyond those before it.

    With G the Gram matrix of the delayed references and C their products with the estimates, the Cholesky
    factor of [[G, C], [Cᵀ, cI]] holds the estimates' coordinates in an orthonormal basis, whatever c is.
    """
    count, estimates, _ = estimate_correlations.shape
    size = count * TAPS
    matrix = np.zeros((size + estimates, size + estimates))
    for i in range(count):
        for j in range(i, count):
            lags = np.concatenate([reference_correlations[i, j, :0:-1], reference_correlations[j, i]])
            matrix[i * TAPS : (i + 1) * TAPS, j * TAPS : (j + 1) * TAPS] = sliding_window_view(lags, TAPS)[
                ::-1
            ]
    matrix[:size, size:] = estimate_correlations.transpose(0, 2, 1).reshape(size, estimates)
    np.fill_diagonal(matrix, np.append(np.full(size, 1 + RIDGE), np.full(estimates, 2.0 * estimates)))
    coordinates = np.linalg.cholesky(matrix.T)[size:, :size]  # the transpose is in LAPACK's order
    return np.square(coordinates).reshape(estimates, count, TAPS).sum(axis=2).T
