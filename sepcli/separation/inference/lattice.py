"""Posteriors over each frame's pairs of candidate Gaussians."""

from typing import NamedTuple

import numpy as np

from sepcli.numeric.arrays import Array
from sepcli.numeric.kernels import f32, fast_exp, find_max, kernel
from sepcli.numeric.products import ROW_BYTES, add_product
from sepcli.separation.inference.hmm import GaussianHMM

_LANES = ROW_BYTES // 4
_PROBABILITY_FLOOR = 1e-16
"""Keeps every pair possible, and float32 clear of the slow subnormal range."""
MIN_POSTERIOR = 4e-4
"""Estimates leave out pairs with less than this posterior, unless they are among a frame's best."""


class Lattice(NamedTuple):
    """Pair (m, n) of frame t is the first source's Gaussian `first[t, m]` with the second's `second[t, n]`."""

    first: Array
    """[T, M] int32"""
    second: Array
    """[T, N] int32"""
    posteriors: Array
    """[T, M, N] float32"""
    log_likelihood: float


class SparsePairPosteriors(NamedTuple):
    """Pruned pairs in CSR layout: frame t has those from `starts[t]` up to `starts[t + 1]`."""

    starts: Array
    first: Array
    second: Array
    posteriors: Array
    """They sum to one in each frame."""

    def find_best(self) -> Array:
        """[T] The index of each frame's likeliest pair."""
        frames = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        return np.lexsort((-self.posteriors, frames))[self.starts[:-1]]


def compute_frame_posteriors(
    scores: Array, first: Array, second: Array, priors: tuple[Array, Array]
) -> Lattice:
    """Each frame by itself, from the pairs' log-likelihoods `scores` [T, M, N], which this overwrites."""
    for axis, (candidates, prior) in enumerate(zip((first, second), priors, strict=True)):
        scores += np.expand_dims(np.log(np.maximum(prior, 1e-30))[candidates], 2 - axis)
    return Lattice(first, second, scores, normalize_rows(scores.reshape(len(scores), -1)).sum())


def run_forward_backward(
    scores: Array, first: Array, second: Array, hmms: tuple[GaussianHMM, GaussianHMM]
) -> Lattice:
    """Exact joint posteriors over the candidates, one HMM's transitions at a time: T (M + N) M N operations."""
    one, two = hmms
    if len(one.transitions) == len(two.transitions) == 0:
        return compute_frame_posteriors(scores, first, second, (one.priors, two.priors))
    likelihood = normalize_rows(scores.reshape(len(scores), -1)).sum()
    likelihood += _run_forward_backward(
        scores, first, second, one.transitions, two.transitions, one.priors, two.priors
    )
    return Lattice(first, second, scores, likelihood)


def prune_pairs(lattice: Lattice, min_posterior: float = MIN_POSTERIOR) -> SparsePairPosteriors:
    """The pairs with a posterior of `min_posterior` or more, or of half the frame's best."""
    return SparsePairPosteriors(
        *_prune_pairs(lattice.first, lattice.second, lattice.posteriors, f32(min_posterior))
    )


def concatenate_pairs(parts: list[SparsePairPosteriors]) -> SparsePairPosteriors:
    """The pairs of consecutive segments of frames."""
    counts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
    return SparsePairPosteriors(
        np.cumsum(counts), *(np.concatenate(arrays) for arrays in list(zip(*parts, strict=True))[1:])
    )


@kernel
def normalize_rows(scores: Array) -> Array:
    """Turn each row of log `scores` [T, P] into probabilities in place. Returns each row's log Σ exp."""
    totals = np.empty(len(scores))
    for t in range(len(scores)):
        row = scores[t]
        peak = find_max(row)
        total = f32(0)
        for p in range(len(row)):
            below = row[p] - peak
            row[p] = fast_exp(below if below > f32(-32) else f32(-32))
            total += row[p]
        for p in range(len(row)):
            row[p] /= total
        totals[t] = np.log(total) + peak
    return totals


@kernel
def _gather_arcs(transitions: Array, priors: Array, before: Array, after: Array, out: Array) -> None:
    for i in range(len(before)):
        row = transitions[before[i]] if len(transitions) else priors
        for j in range(len(after)):
            out[i, j] = row[np.uint32(after[j])]


@kernel
def _transpose(square: Array, out: Array) -> None:
    for i in range(len(square)):
        for j in range(len(square)):
            out[j, i] = square[i, j]


@kernel
def _multiply_and_normalize(values: Array, factors: Array, out: Array) -> float:
    """out = values × factors over the shape of `factors`, scaled to sum to one. Returns the sum."""
    total = f32(0)
    for m in range(factors.shape[0]):
        for n in range(factors.shape[1]):
            total += values[m, n] * factors[m, n]
    scale = f32(1) / total
    for m in range(factors.shape[0]):
        for n in range(factors.shape[1]):
            out[m, n] = values[m, n] * factors[m, n] * scale + f32(_PROBABILITY_FLOOR)
    return total


@kernel
def _multiply_three(left: Array, middle: Array, right: Array, scratch: Array, out: Array) -> None:
    scratch[:] = 0
    out[:] = 0
    add_product(scratch, left, middle)
    add_product(out, scratch, right)


@kernel
def _run_forward_backward(
    emissions: Array,
    first: Array,
    second: Array,
    transitions_1: Array,
    transitions_2: Array,
    priors_1: Array,
    priors_2: Array,
) -> float:
    """Replace `emissions` [T, M, N] with posteriors. Returns the log-likelihood."""
    frames, count_1, count_2 = emissions.shape
    size_1, size_2 = count_1 + -count_1 % _LANES, count_2 + -count_2 % _LANES
    arcs_1, arcs_2 = (
        np.zeros((frames, size_1, size_1), np.float32),
        np.zeros((frames, size_2, size_2), np.float32),
    )
    transposed_1, transposed_2 = np.empty_like(arcs_1[0]), np.empty_like(arcs_2[0])
    forward = np.zeros((frames, size_1, size_2), np.float32)
    reached, scratch, onward = np.zeros_like(forward[0]), np.zeros_like(forward[0]), np.zeros_like(forward[0])
    for m in range(count_1):
        for n in range(count_2):
            reached[m, n] = priors_1[first[0, m]] * priors_2[second[0, n]] + _PROBABILITY_FLOOR
    likelihood = 0.0
    for t in range(frames):
        if t:
            _gather_arcs(transitions_1, priors_1, first[t - 1], first[t], arcs_1[t])
            _gather_arcs(transitions_2, priors_2, second[t - 1], second[t], arcs_2[t])
            _transpose(arcs_1[t], transposed_1)
            _multiply_three(transposed_1, forward[t - 1], arcs_2[t], scratch, reached)
        likelihood += np.log(_multiply_and_normalize(reached, emissions[t], forward[t]))
    reached[:] = 1
    for t in range(frames - 1, -1, -1):
        _multiply_and_normalize(reached, emissions[t], onward)
        for m in range(count_1):
            for n in range(count_2):
                emissions[t, m, n] = forward[t, m, n]
        _multiply_and_normalize(reached, emissions[t], emissions[t])
        if t:
            _transpose(arcs_2[t], transposed_2)
            _multiply_three(arcs_1[t], onward, transposed_2, scratch, reached)
    return likelihood


@kernel
def _prune_pairs(
    first: Array, second: Array, posteriors: Array, min_posterior: float
) -> tuple[Array, Array, Array, Array]:
    frames, count_1, count_2 = posteriors.shape
    flat = posteriors.reshape(frames, -1)
    thresholds = np.empty(frames, np.float32)
    starts = np.zeros(frames + 1, np.int64)
    for t in range(frames):
        thresholds[t] = threshold = min(min_posterior, f32(0.5) * find_max(flat[t]))
        count = 0
        for p in range(flat.shape[1]):
            count += flat[t, p] >= threshold
        starts[t + 1] = starts[t] + count
    size = starts[frames] + 1
    ones, twos, weights = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32)
    for t in range(frames):
        p, threshold = starts[t], thresholds[t]
        for m in range(count_1):
            for n in range(count_2):
                ones[p], twos[p], weights[p] = first[t, m], second[t, n], posteriors[t, m, n]
                p += posteriors[t, m, n] >= threshold
        total = f32(0)
        for q in range(starts[t], p):
            total += weights[q]
        for q in range(starts[t], p):
            weights[q] /= total
    return starts, ones[:-1], twos[:-1], weights[:-1]
