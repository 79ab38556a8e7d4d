"""Viterbi over pairs of nodes, one from each source's graph, keeping the best few pairs a frame.

A token is a pair of nodes with the score of the best path to it. Tokens move along one graph and then along
the other, so a frame costs the sum of the two nodes' arcs and not their product.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sepcli.models.graph import Graph
from sepcli.models.likelihood import select_top_k
from sepcli.models.viterbi import check_size
from sepcli.numeric.arrays import Array
from sepcli.numeric.kernels import f32, inline, kernel
from sepcli.separation.inference.interactions import MAX, GaussianParameters, score_pair

_NON_FINAL_SCORE = -1e4  # finite look-ahead score of a non-final node
_MAX_EXACT_PAIRS = (
    4  # with more Gaussian pairs per state pair, tokens are first pruned on each state's best Gaussian
)
_PREPRUNING_FACTOR = 2  # that pruning keeps this multiple of the beam


class _Tokens(NamedTuple):
    first: Array
    second: Array
    scores: Array
    parents: Array
    """Each token's index in the frame before."""

    def take(self, chosen: Array) -> _Tokens:
        return _Tokens(*(values[chosen] for values in self))


def run_joint_viterbi(
    graphs: Sequence[Graph],
    parameters: Sequence[GaussianParameters],
    log_power: Array,
    weights: Array,
    interaction: int,
    beam: int,
    allowed: Sequence[Array] | None = None,
    *,
    look_ahead: bool = False,
) -> tuple[Array, float]:
    """The nodes [2, T] of the best path for the mixture's `log_power` [T, D], and its log-likelihood.

    A pair of states scores as the best of its pairs of Gaussians; `weights` [D] are the bands' exponents.
    `allowed` holds, for each source, a mask [T, S] of the states to try; it is waived in a frame where no
    token can reach them. Tokens that could not end in time are dropped, so the path ends where the graphs
    allow unless T is too short for any that does. Memory is twelve bytes a token a frame.

    With `look_ahead`, tokens are ranked by their score plus each source's look-ahead score. In a grammar that keeps
    the best path with a tenth of the beam, since a token that postpones its words no longer ranks first.
    """
    frames = len(log_power)
    log_power, weights = (np.ascontiguousarray(values, np.float32) for values in (log_power, weights))
    score_cache = np.full([len(gaussians.log_weights) for gaussians in parameters], np.nan, np.float32)
    history: list[tuple[Array, Array, Array]] = []
    tokens, total = None, 0.0
    lookahead = [
        _compute_lookahead_scores(*source, log_power, weights)
        for source in zip(graphs, parameters, strict=True)
        if look_ahead
    ]
    all_members = [np.indices(gaussians.log_weights.shape)[1] for gaussians in parameters]
    best_members = []
    if all_members[0].shape[1] * all_members[1].shape[1] > _MAX_EXACT_PAIRS:
        best_members = [
            _score_single_source(log_power, weights, gaussians).argmax(axis=2, keepdims=True)
            for gaussians in parameters
        ]

    def score_tokens(tokens: _Tokens, t: int, members: list[Array]) -> Array:
        states = graphs[0].states[tokens.first], graphs[1].states[tokens.second]
        frame = score_cache, interaction, log_power[t], weights, parameters[0], parameters[1]
        return tokens.scores + _score_emissions(states, (members[0], members[1]), *frame)

    def prune_tokens(tokens: _Tokens, scores: Array, t: int, count: int) -> _Tokens:
        ranks = (
            scores + lookahead[0][t, tokens.first] + lookahead[1][t, tokens.second] if lookahead else scores
        )
        return tokens.take(select_top_k(ranks[None], count)[0])

    for t in range(frames):
        masks = [None, None] if allowed is None else [each[t] for each in allowed]
        tokens = _advance_tokens(tokens, graphs, masks, frames - 1 - t)
        last = t == frames - 1
        if best_members and len(tokens.scores) > _PREPRUNING_FACTOR * beam and not last:
            tokens = prune_tokens(
                tokens,
                score_tokens(tokens, t, [each[t] for each in best_members]),
                t,
                _PREPRUNING_FACTOR * beam,
            )
        tokens = tokens._replace(scores=score_tokens(tokens, t, all_members))
        if len(tokens.scores) > beam and not last:
            tokens = prune_tokens(tokens, tokens.scores, t, beam)
        peak = tokens.scores.max()
        tokens.scores[:] -= peak  # keeps float32 exact enough over any length
        total += float(peak)
        history.append((tokens.first, tokens.second, tokens.parents))
    nodes = np.empty((2, frames), np.int32)
    if tokens is None:
        return nodes, total
    ending = tokens.scores + graphs[0].final[tokens.first] + graphs[1].final[tokens.second]
    ending = ending if np.isfinite(ending).any() else tokens.scores
    index = int(ending.argmax())
    total += float(ending[index])
    for t in reversed(range(frames)):
        nodes[0, t], nodes[1, t], index = (values[index] for values in history[t])
    return nodes, total


def _compute_lookahead_scores(
    graph: Graph, gaussians: GaussianParameters, log_power: Array, weights: Array
) -> Array:
    """[T, N] The best score from each node after each frame to the end, against an unknown other source."""
    check_size(graph, len(log_power))
    final = np.maximum(graph.final, f32(_NON_FINAL_SCORE))
    state_scores = _score_single_source(log_power, weights, gaussians).max(axis=2)
    return _run_backward_viterbi(
        state_scores, graph.states, graph.offsets, graph.targets, graph.scores, final
    )


@kernel
def _score_single_source(log_power: Array, weights: Array, gaussians: GaussianParameters) -> Array:
    """[T, S, K] Scores in which a band far above a Gaussian is the other source's, at a fixed cost."""
    states, each = gaussians.log_weights.shape
    scores = np.empty((len(log_power), states, each), np.float32)
    for g in range(states * each):
        for t in range(len(log_power)):
            total = f32(0)
            for d in range(len(weights)):
                error = log_power[t, d] - gaussians.means[g, d]
                cost = error * error * gaussians.precisions[g, d]
                total += weights[d] * (f32(1) if (error > 0) & (cost > 1) else cost)
            scores[t, g // each, g % each] = f32(-0.5) * total
    return scores


@kernel
def _run_backward_viterbi(
    state_scores: Array, states: Array, offsets: Array, targets: Array, arc_scores: Array, final: Array
) -> Array:
    out = np.empty((len(state_scores), len(states)), np.float32)
    onward = final
    for t in range(len(out) - 1, -1, -1):
        for node in range(len(states)):
            out[t, node] = onward[node]
        onward = np.full(len(states), -np.inf, np.float32)
        for node in range(len(states)):
            for arc in range(offsets[node], offsets[node + 1]):
                score = arc_scores[arc] + state_scores[t, states[targets[arc]]] + out[t, targets[arc]]
                onward[node] = max(onward[node], score)
    return out


def _advance_tokens(
    tokens: _Tokens | None, graphs: Sequence[Graph], masks: Sequence[Array | None], remaining_frames: int
) -> _Tokens:
    """The tokens of the next frame, or of the first, before it is scored. `remaining_frames` frames follow it."""
    if tokens is None:
        gaussians_1, gaussians_2 = (
            _find_start_nodes(graph, mask, remaining_frames)
            for graph, mask in zip(graphs, masks, strict=True)
        )
        first, second = np.repeat(gaussians_1, len(gaussians_2)), np.tile(gaussians_2, len(gaussians_1))
        return _Tokens(first, second, graphs[0].start[first] + graphs[1].start[second], np.zeros_like(first))
    tokens = tokens._replace(parents=np.arange(len(tokens.scores), dtype=np.int32))
    for graph, mask, other in zip(graphs, masks, graphs[::-1], strict=True):
        for open_nodes in _list_node_masks(graph, mask, remaining_frames):
            moved = _expand_tokens(
                *tokens, len(other.states), graph.offsets, graph.targets, graph.scores, open_nodes
            )
            if len(moved[0]):
                break
        tokens = _Tokens(moved[1], moved[0], moved[2], moved[3])  # the other source's turn
    return tokens


def _list_node_masks(graph: Graph, mask: Array | None, remaining_frames: int) -> list[Array]:
    """[N] masks of the nodes that a token may enter, from the strictest to none at all."""
    in_time = graph.frames_to_end <= remaining_frames
    looser = [in_time, np.ones_like(in_time)]
    return looser if mask is None else [in_time & mask[graph.states], *looser]


def _find_start_nodes(graph: Graph, mask: Array | None, remaining_frames: int) -> Array:
    choices = (
        np.flatnonzero(np.isfinite(graph.start) & each)
        for each in _list_node_masks(graph, mask, remaining_frames)
    )
    return next(nodes for nodes in choices if len(nodes)).astype(np.int32)


@kernel
def _expand_tokens(
    moving: Array,
    fixed: Array,
    scores: Array,
    parents: Array,
    fixed_count: int,
    offsets: Array,
    targets: Array,
    arc_scores: Array,
    open_nodes: Array,
) -> tuple[Array, Array, Array, Array]:
    """Move one source's nodes along their arcs, keeping the best token for each pair of nodes."""
    # Only tokens with the same fixed node can merge, so they are linked in a list and expanded together.
    head, following = np.full(fixed_count, -1, np.int32), np.empty(len(fixed), np.int32)
    capacity = 0
    for token in range(len(fixed)):
        following[token], head[fixed[token]] = head[fixed[token]], token
        capacity += offsets[moving[token] + 1] - offsets[moving[token]]
    capacity = min(capacity, fixed_count * len(open_nodes))
    new_moving, new_fixed, new_parents = (
        np.empty(capacity, np.int32),
        np.empty(capacity, np.int32),
        np.empty(capacity, np.int32),
    )
    new_scores = np.empty(capacity, np.float32)
    slots = np.full(len(open_nodes), -1, np.int32)
    count = 0
    for node in range(fixed_count):
        token, first_slot = head[node], count
        while token >= 0:
            for arc in range(offsets[moving[token]], offsets[moving[token] + 1]):
                target = targets[arc]
                if not open_nodes[target]:
                    continue
                slot, score = slots[target], scores[token] + arc_scores[arc]
                if slot < first_slot:
                    slots[target], new_moving[count], new_fixed[count] = count, target, node
                    new_scores[count], new_parents[count] = score, parents[token]
                    count += 1
                elif score > new_scores[slot]:
                    new_scores[slot], new_parents[slot] = score, parents[token]
            token = following[token]
    return new_moving[:count], new_fixed[:count], new_scores[:count], new_parents[:count]


@kernel
def _score_emissions(
    states: tuple[Array, Array],
    members: tuple[Array, Array],
    score_cache: Array,
    interaction: int,
    y: Array,
    weights: Array,
    gaussians_1: GaussianParameters,
    gaussians_2: GaussianParameters,
) -> Array:
    """The frame's score for each token's two `states`, over the Gaussians `members` [S, any] of each.

    `score_cache` [S1, S2] is NaN before and after.
    """
    size_one, size_two = gaussians_1.log_weights.shape[1], gaussians_2.log_weights.shape[1]
    costs_one, costs_two = gaussians_1.means[:0], gaussians_2.means[:0]
    if interaction == MAX and members[0].shape[1] * members[1].shape[1] > _MAX_EXACT_PAIRS:
        costs_one, costs_two = (
            _compute_band_costs(y, weights, gaussians_1),
            _compute_band_costs(y, weights, gaussians_2),
        )
    scores = np.empty(len(states[0]), np.float32)
    for token in range(len(scores)):
        a, b = states[0][token], states[1][token]
        if np.isnan(score_cache[a, b]):
            best = f32(-np.inf)
            if len(costs_one):
                best = _score_best_max_pair(gaussians_1, costs_one, a, gaussians_2, costs_two, b)
            else:
                for k in members[0][a]:
                    for m in members[1][b]:
                        i, j = np.uint32(a * size_one + k), np.uint32(b * size_two + m)
                        score = score_pair(interaction, y, weights, gaussians_1, i, gaussians_2, j)
                        best = max(
                            best, score + gaussians_1.log_weights[a, k] + gaussians_2.log_weights[b, m]
                        )
            score_cache[a, b] = best
        scores[token] = score_cache[a, b]
    for token in range(len(scores)):
        score_cache[states[0][token], states[1][token]] = np.nan
    return scores


@kernel
def _compute_band_costs(y: Array, weights: Array, gaussians: GaussianParameters) -> Array:
    """[G, D] What a band adds to `score_pair` under the max interaction, if that Gaussian is the louder."""
    costs = np.empty_like(gaussians.means)
    for g in range(len(costs)):
        for d in range(len(y)):
            error = y[d] - gaussians.means[g, d]
            cost = error * error * gaussians.precisions[g, d] + gaussians.log_variances[g, d]
            costs[g, d] = f32(-0.5) * weights[d] * cost
    return costs


@inline
def _score_best_max_pair(
    gaussians_1: GaussianParameters,
    costs_1: Array,
    a: Any,
    gaussians_2: GaussianParameters,
    costs_2: Array,
    b: Any,
) -> Any:
    """The best pair of the Gaussians of states `a` and `b`. Taking two of each at a time halves the reading."""
    size_1, size_2, best = gaussians_1.log_weights.shape[1], gaussians_2.log_weights.shape[1], f32(-np.inf)
    for k in range(0, size_1, 2):
        for m in range(0, size_2, 2):
            next_k, next_m = min(k + 1, size_1 - 1), min(m + 1, size_2 - 1)
            i, next_i = np.uint32(a * size_1 + k), np.uint32(a * size_1 + next_k)
            j, next_j = np.uint32(b * size_2 + m), np.uint32(b * size_2 + next_m)
            p = q = r = s = f32(0)
            for d in range(costs_1.shape[1]):
                own, next_own = costs_1[i, d], costs_1[next_i, d]
                other, next_other = costs_2[j, d], costs_2[next_j, d]
                p += own if gaussians_1.means[i, d] > gaussians_2.means[j, d] else other
                q += own if gaussians_1.means[i, d] > gaussians_2.means[next_j, d] else next_other
                r += next_own if gaussians_1.means[next_i, d] > gaussians_2.means[j, d] else other
                s += next_own if gaussians_1.means[next_i, d] > gaussians_2.means[next_j, d] else next_other
            weight, next_weight = gaussians_2.log_weights[b, m], gaussians_2.log_weights[b, next_m]
            best = max(best, max(p + weight, q + next_weight) + gaussians_1.log_weights[a, k])
            best = max(best, max(r + weight, s + next_weight) + gaussians_1.log_weights[a, next_k])
    return best
