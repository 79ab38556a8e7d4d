"""Gaussian selection: each frame's candidate Gaussians for both sources without scoring every pair.

Under the max interaction a pair costs, in each band, what its louder member costs alone. So each Gaussian
gets a 16-bit key for each band, with its mean in the high byte and its cost in the low one, and a pair's cost
is the sum of the larger keys, less the part that does not depend on the frame. A few of one source's Gaussians
are scored against all of the other's, the best of those against all of the first's, and so on: max-product
message passing between the two HMMs, with the last frame's result as the prior.
"""

from typing import Any, NamedTuple

import numpy as np

from sepcli.models.likelihood import select_top_k
from sepcli.numeric.arrays import Array
from sepcli.numeric.kernels import approximate_log, f32, fast_exp, find_max, kernel
from sepcli.numeric.products import ROW_BYTES, add_product
from sepcli.separation.inference.hmm import GaussianHMM
from sepcli.separation.inference.interactions import GaussianParameters

i16: Any = np.int16
_PROBES = 8  # Gaussians of one source that are scored against all of the other's
_PASSES = 2  # message-passing iterations per frame
_STEPS_PER_NAT = 7  # resolution of a key's high byte
_HEADROOM = 6.0  # nats between a band's largest mean and the top of that byte's range
_SPREAD_BITS = 0x3F
_LARGEST_ERROR = 40.0
"""The squared error, in variances, at which the cost of the band with the largest weight saturates."""
_MASKED_ERROR = 3.0
"""Before the other source is known, a band louder than a Gaussian costs it at most this."""
_NEIGHBOURS = 8  # Gaussians of an adjacent frame that send messages
_MESSAGE_EXPONENT = 0.7
"""The exponent on an adjacent frame's message."""
_IMPOSSIBLE = -1e9


class _Columns(NamedTuple):
    """A source's Gaussians [D, G], with G padded for `add_product`."""

    means: Array
    """int16, in 256ths of a step. `_SPREAD_BITS` hold the cost of the variance instead."""
    slopes: Array
    """int16. The error in 128ths of a step, times this over 2¹⁶, is the root of 128 times its cost."""
    offsets: Array
    """[G, G of the other source] Minus the sum of each pair's larger high bytes."""
    priors: Array
    forward: Array
    """[G, G] Each row is the distribution of the next frame's Gaussian, over its prior; or no rows."""
    backward: Array
    """Likewise for the previous frame's."""


def _pad_columns(values: Array, rows: bool = False, fill: float = 0) -> Array:
    size = values.shape[-1]
    padded = size + -size % (ROW_BYTES // 2)
    if padded == size:
        return np.ascontiguousarray(values)
    out = np.full((padded if rows and len(values) else len(values), padded), fill, values.dtype)
    out[: len(values), :size] = values
    return out


def select_gaussians(
    log_power: Array,
    weights: Array,
    hmms: tuple[GaussianHMM, GaussianHMM],
    count: int,
    parity: int | None = None,
) -> tuple[Array, Array]:
    """For each source, the `count` likeliest Gaussians [T, count] of each frame of `log_power` [T, D].

    Adjacent bands are correlated, so `parity` selects the even or odd ones and doubles their weights.
    """
    sizes = [len(hmm.priors) for hmm in hmms]
    if max(sizes) <= count:
        return select_top_k(np.empty((len(log_power), sizes[0])), count), select_top_k(
            np.empty((len(log_power), sizes[1])), count
        )
    if parity is not None and weights[parity::2].any():
        weights = np.where(np.arange(len(weights)) % 2 == parity, 2 * weights, 0)
    used = weights > 0
    scale = 255 / (_LARGEST_ERROR * weights.max())
    scaled = (scale * weights).astype(np.float32)
    top = np.maximum(*(hmm.gaussians.means.max(axis=0) for hmm in hmms)) + f32(_HEADROOM)
    min_log_variances = np.minimum(*(hmm.gaussians.log_variances.min(axis=0) for hmm in hmms))
    parts = [
        [
            _pad_columns(part.T[used])
            for part in _quantize_gaussians(hmm.gaussians, top, min_log_variances, scaled)
        ]
        for hmm in hmms
    ]
    levels = [means & np.int16(-256) for means, _ in parts]
    one, two = (
        _Columns(
            parts[k][0],
            parts[k][1],
            -_sum_of_larger(np.ascontiguousarray(levels[k].T), levels[1 - k]),
            _pad_columns(np.log(hmm.priors)[None], fill=_IMPOSSIBLE)[0],
            _pad_columns(hmm.lifts[0], rows=True),
            _pad_columns(hmm.lifts[1], rows=True),
        )
        for k, hmm in enumerate(hmms)
    )
    masked = np.round(scaled[used] * _MASKED_ERROR).astype(np.int16)
    y = (
        (((log_power - top) * (128 * _STEPS_PER_NAT)).clip(-32_767, 0) + 16_383)
        .astype(np.int16)
        .compress(used, 1)
    )
    ceiling = i16(min(255, 65535 // y.shape[1]))
    first, second = _compute_max_marginals(y, masked, ceiling, f32(-0.5 / scale), one, two)
    return _select_approximate_top_k(first, min(count, sizes[0])), _select_approximate_top_k(
        second, min(count, sizes[1])
    )


@kernel
def _quantize_gaussians(
    gaussians: GaussianParameters, top: Array, min_log_variances: Array, scaled: Array
) -> tuple[Array, Array]:
    """[G, D] The `means` and `slopes` of `_Columns`."""
    means, slopes = np.empty(gaussians.means.shape, np.int16), np.empty(gaussians.means.shape, np.int16)
    for g in range(len(means)):
        for d in range(len(top)):
            mean = max((gaussians.means[g, d] - top[d]) * f32(256 * _STEPS_PER_NAT), f32(-65_535)) + f32(
                32_767
            )
            spread = min(
                (gaussians.log_variances[g, d] - min_log_variances[d]) * scaled[d] + f32(0.5),
                f32(_SPREAD_BITS),
            )
            means[g, d] = (np.int32(mean) & ~_SPREAD_BITS) | np.int32(spread)
            slope = np.sqrt(f32(128) * gaussians.precisions[g, d] * scaled[d]) * f32(512 / _STEPS_PER_NAT)
            slopes[g, d] = np.int32(min(slope, f32(32_767)))
    return means, slopes


@kernel
def _sum_of_larger(left: Array, right: Array) -> Array:
    out = np.zeros((len(left), right.shape[1]), np.int16)
    add_product(out, left, right)
    return out


@kernel
def _select_by_bisection(scores: Array, selected: Array) -> None:
    """Fill `selected` with the indices of the highest `scores`, by bisecting for the threshold."""
    high = find_max(scores)
    low = high - f32(256)
    for _ in range(13):
        middle = f32(0.5) * (low + high)
        above = np.int32(0)
        for g in range(len(scores)):
            above = np.int32(above + np.int32(scores[g] > middle))
        if above > len(selected):
            low = middle
        else:
            high = middle
            if above == len(selected):
                break
    selected_count = 0
    for g in range(len(scores)):
        if scores[g] > high:
            selected[selected_count] = g
            selected_count += 1
    for upper, lower in ((high, low), (low, f32(-np.inf))):  # ties at the threshold, then any
        for g in range(len(scores)):
            if selected_count == len(selected):
                return
            if lower < scores[g] <= upper:
                selected[selected_count] = g
                selected_count += 1


@kernel
def _select_approximate_top_k(scores: Array, count: int) -> Array:
    """A faster `select_top_k` that ignores differences under 0.03 and to scores 256 below the highest."""
    selected = np.zeros((len(scores), count), np.int32)
    for t in range(len(scores)):
        _select_by_bisection(scores[t], selected[t])
    return selected


@kernel
def _add_message(belief: Array, lifts: Array, out: Array) -> None:
    """Add to `out` [G] the log message of an adjacent frame's log `belief` [G] through the transitions."""
    if len(lifts) == 0:
        return
    selected = np.empty(_NEIGHBOURS, np.int32)
    _select_by_bisection(belief, selected)
    peak = belief[selected].max()
    message = np.zeros(len(out), np.float32)
    total = f32(0)
    for i in selected:
        weight = fast_exp(f32(0.6) * (belief[i] - peak))
        total += weight
        for g in range(len(out)):
            message[g] += weight * lifts[i, g]
    for g in range(len(out)):
        out[g] += f32(_MESSAGE_EXPONENT) * approximate_log(message[g] / total + f32(1e-4))


@kernel
def _fill_keys(
    y: Array, masked: Array, ceiling: int, source: _Columns, keys: Array, single_costs: Array
) -> None:
    """The `keys` [D, G] of one frame, and each Gaussian's cost `single_costs` [G] against an unknown partner."""
    single_costs[:] = 0
    for d in range(len(y)):
        level, max_cost, means, slopes, row = y[d], masked[d], source.means[d], source.slopes[d], keys[d]
        for g in range(len(single_costs)):
            # Every step is cut back to 16 bits, or numba would widen it to 64.
            mean = means[g]
            error = i16(level - (mean >> 1))
            root = i16(error * slopes[g] >> 16)
            root = root if root < i16(181) else i16(181)
            root = root if root > i16(-181) else i16(-181)
            cost = i16((i16(root * root) >> 7) + (mean & _SPREAD_BITS))
            cost = cost if cost < ceiling else ceiling
            row[g] = (mean & -256) | cost
            single_costs[g] += max_cost if (error > 0) & (cost > max_cost) else cost


@kernel
def _score_probes(
    selected: Array,
    offsets: Array,
    keys: Array,
    other_keys: Array,
    unit: float,
    prior: Array,
    marginal: Array,
) -> None:
    """Score the `selected` Gaussians of one source against all of the other's, and raise the other's `marginal`."""
    rows = np.empty((len(selected), len(keys)), np.int16)
    sums = np.empty((len(selected), len(marginal)), np.int16)
    for n, i in enumerate(selected):
        for d in range(len(keys)):
            rows[n, d] = keys[d, i]
        for g in range(len(marginal)):
            sums[n, g] = offsets[i, g]
    add_product(sums, rows, other_keys)
    for n, i in enumerate(selected):
        start = prior[i]
        for g in range(len(marginal)):
            score = start + unit * f32(np.uint16(sums[n, g]))
            marginal[g] = score if score > marginal[g] else marginal[g]


@kernel
def _compute_max_marginals(
    y: Array, masked: Array, ceiling: int, unit: float, one: _Columns, two: _Columns
) -> tuple[Array, Array]:
    """[T, G] for each source: the log-probability, up to a constant, of each Gaussian's best pair."""
    sources = (one, two)
    out = (np.empty((len(y), len(one.priors)), np.float32), np.empty((len(y), len(two.priors)), np.float32))
    keys = (np.empty_like(one.means), np.empty_like(two.means))
    single_costs = (np.empty(len(one.priors), np.uint16), np.empty(len(two.priors), np.uint16))
    priors = (np.empty_like(one.priors), np.empty_like(two.priors))
    beliefs = (np.empty_like(one.priors), np.empty_like(two.priors))
    selected = np.empty((2, _PROBES), np.int32)
    for t in range(len(y)):
        for k in range(2):
            prior, score, cost = priors[k], beliefs[k], single_costs[k]
            _fill_keys(y[t], masked, ceiling, sources[k], keys[k], cost)
            for g in range(len(prior)):
                prior[g] = sources[k].priors[g]
            if t:
                _add_message(out[k][t - 1], sources[k].forward, prior)
            for g in range(len(prior)):
                score[g] = prior[g] + unit * f32(cost[g])
            out[k][t] = _IMPOSSIBLE
        for _ in range(_PASSES):
            for k in range(2):
                _select_by_bisection(beliefs[k], selected[k])
            for k in range(2):
                marginal, prior, score = out[1 - k][t], priors[1 - k], beliefs[1 - k]
                _score_probes(
                    selected[k], sources[k].offsets, keys[k], keys[1 - k], unit, priors[k], marginal
                )
                for g in range(len(score)):
                    score[g] = marginal[g] + prior[g]
        for k in range(2):
            marginal, score = out[k][t], beliefs[k]
            for g in range(len(score)):
                marginal[g] = score[g]
    for k in range(2):
        for t in range(len(y) - 2, -1, -1):
            _add_message(out[k][t + 1], sources[k].backward, out[k][t])
    return out
