"""The E-step: sufficient statistics, which add up over utterances, threads and shards."""

from dataclasses import dataclass, fields

import numpy as np

from sepcli.models.likelihood import GaussianScorer, log_sum_exp
from sepcli.models.source import SourceModel
from sepcli.numeric.arrays import Array
from sepcli.numeric.kernels import kernel

STATES_KEPT = 8
"""Forward-backward considers each frame's likeliest states only."""
_MIN_POSTERIOR = 1e-3


@dataclass(eq=False)
class Statistics:
    """Sums over frames, in float64."""

    counts: Array
    """[S, K] Σ γ"""
    sums: Array
    """[S, K, D] Σ γ x"""
    squares: Array
    """[S, K, D] Σ γ x²"""
    transitions: Array
    """[S, S] Σ ξ"""
    totals: Array
    """[2] Frames, and their log-likelihood."""

    @classmethod
    def zeros(cls, model: SourceModel) -> Statistics:
        shape = model.means.shape
        return cls(
            np.zeros(shape[:2]), np.zeros(shape), np.zeros(shape), np.zeros(shape[:1] * 2), np.zeros(2)
        )

    def __iadd__(self, other: Statistics) -> Statistics:
        for field in fields(self):
            getattr(self, field.name)[...] += getattr(other, field.name)
        return self

    @property
    def likelihood_per_frame(self) -> float:
        return float(self.totals[1] / max(self.totals[0], 1))


class Accumulator:
    """Adds frames to `statistics` under one model."""

    def __init__(self, model: SourceModel, weights: Array) -> None:
        """`weights` [D] are the exponents on the bands' likelihoods."""
        self.statistics = Statistics.zeros(model)
        self._model = model
        self._scorer = GaussianScorer(model, weights)
        self._transitions = model.get_full_transitions().astype(np.float32)

    def score_frames(self, log_power: Array) -> tuple[Array, Array]:
        """The log-likelihood of `log_power` [T, D] under each Gaussian [T, S, K] and each state [T, S]."""
        gaussians = self._scorer(log_power).reshape(len(log_power), *self._model.weights.shape)
        return gaussians, gaussians[:, :, 0] if gaussians.shape[2] == 1 else log_sum_exp(gaussians)

    def add_free(self, log_power: Array, scores: tuple[Array, Array]) -> None:
        """Baum-Welch: the frames may follow any path."""
        kept, kept_scores = _select_top_states(
            np.ascontiguousarray(scores[1]), min(STATES_KEPT, scores[1].shape[1])
        )
        posteriors, likelihood = _run_forward_backward(
            kept_scores,
            kept,
            self._transitions,
            self._model.occupancy,
            self.statistics.transitions,
        )
        self._add(log_power, scores, kept, posteriors, likelihood)

    def add_aligned(self, log_power: Array, scores: tuple[Array, Array], states: Array) -> None:
        """Viterbi training: frame t is in `states[t]`."""
        np.add.at(self.statistics.transitions, (states[:-1], states[1:]), 1)
        kept = states.astype(np.int32)[:, None]
        likelihood = np.take_along_axis(scores[1], kept, axis=1).sum(dtype=np.float64)
        self._add(log_power, scores, kept, np.ones(kept.shape), float(likelihood))

    def _add(
        self, x: Array, scores: tuple[Array, Array], kept: Array, posteriors: Array, likelihood: float
    ) -> None:
        total = self.statistics
        x, states = np.ascontiguousarray(x, np.float32), np.ascontiguousarray(scores[1])
        _add_frames(x, scores[0], states, kept, posteriors, total.counts, total.sums, total.squares)
        total.totals += (len(x), likelihood)


@kernel
def _select_top_states(scores: Array, count: int) -> tuple[Array, Array]:
    """[T, count] The columns of the highest `scores` [T, S] in each row, and those scores.

    The previous frame's columns give a lower bound that few others exceed, so this is faster than `select_top_k`.
    """
    kept, values = (
        np.zeros((len(scores), count), np.int32),
        np.full((len(scores), count), -np.inf, np.float32),
    )
    passing = np.empty(scores.shape[1], np.int32)
    for t in range(len(scores)):
        row, floor, passing_count = scores[t], np.float32(np.inf), 0
        for n in range(count):
            floor = min(floor, row[kept[t - 1, n] if t else n])
        for s in range(len(row)):
            passing[np.uint32(passing_count)] = s
            passing_count += row[s] >= floor
        for s in passing[:passing_count]:
            if row[s] > values[t, count - 1]:
                n = count - 1
                while n and values[t, n - 1] < row[s]:
                    kept[t, n], values[t, n] = kept[t, n - 1], values[t, n - 1]
                    n -= 1
                kept[t, n], values[t, n] = s, row[s]
    return kept, values


@kernel
def _run_forward_backward(
    scores: Array, kept: Array, transitions: Array, start: Array, counts: Array
) -> tuple[Array, float]:
    """Posteriors [T, N] of the states `kept` [T, N], and the log-likelihood. Adds to `counts` [S, S]."""
    frames, width = kept.shape
    emission = np.empty((frames, width))
    forward = np.empty((frames, width))
    arcs = np.empty((frames, width, width), np.float32)
    scale = np.empty(frames)
    likelihood = 0.0
    for t in range(frames):
        peak = scores[t].max()
        total = 0.0
        for j in range(width):
            arriving = 0.0
            if t == 0:
                arriving = start[kept[t, j]] + 1e-20
            else:
                for i in range(width):
                    arcs[t, i, j] = transitions[kept[t - 1, i], kept[t, j]] + 1e-20
                    arriving += forward[t - 1, i] * arcs[t, i, j]
            emission[t, j] = np.exp(scores[t, j] - peak)
            forward[t, j] = arriving * emission[t, j]
            total += forward[t, j]
        for j in range(width):
            forward[t, j] /= total
        scale[t] = total
        likelihood += np.log(total) + peak
    backward = np.ones(width)
    for t in range(frames - 1, 0, -1):
        for j in range(width):
            forward[t, j] *= backward[j]
            emission[t, j] *= backward[j] / scale[t]
        for i in range(width):
            backward[i] = 0.0
            for j in range(width):
                onward = arcs[t, i, j] * emission[t, j]
                backward[i] += onward
                if forward[t - 1, i] * onward > _MIN_POSTERIOR:
                    counts[kept[t - 1, i], kept[t, j]] += forward[t - 1, i] * onward
    for j in range(width):
        forward[0, j] *= backward[j]
    return forward, likelihood


@kernel
def _add_frames(
    x: Array,
    gaussians: Array,
    states: Array,
    kept: Array,
    posteriors: Array,
    counts: Array,
    sums: Array,
    squares: Array,
) -> None:
    for t in range(len(x)):
        for n in range(kept.shape[1]):
            s = kept[t, n]
            for k in range(counts.shape[1]):
                share = gaussians[t, s, k] - states[t, s]
                weight = posteriors[t, n] * np.exp(share) if share > -10 else 0.0
                if weight > _MIN_POSTERIOR:
                    counts[s, k] += weight
                    for d in range(x.shape[1]):
                        value = weight * x[t, d]
                        sums[s, k, d] += value
                        squares[s, k, d] += value * x[t, d]
