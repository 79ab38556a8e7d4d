"""The best path of one source through a graph, for alignment and recognition."""

import numpy as np

from sepcli.errors import SepcliError
from sepcli.models.graph import Graph
from sepcli.numeric.arrays import Array
from sepcli.numeric.kernels import kernel

MAX_CELLS = 200_000_000
"""Frames times nodes; each takes four bytes."""


def check_size(graph: Graph, frames: int) -> None:
    """Refuse a search that holds a value for each frame and node, if those are too many."""
    if frames * len(graph.states) > MAX_CELLS:
        raise SepcliError(
            f"{frames:,} frames are too many to search with {len(graph.states):,} nodes; "
            "cut the recording into sentences"
        )


def run_viterbi(graph: Graph, state_scores: Array) -> tuple[Array, float] | None:
    """The best path's nodes [T] and log-likelihood, given each state's log-likelihood [T, S].

    None if no path can end in T frames.
    """
    check_size(graph, len(state_scores))
    if not len(state_scores):
        return None
    state_scores = np.ascontiguousarray(state_scores, np.float32)
    nodes, score = _search(
        state_scores, graph.states, graph.offsets, graph.targets, graph.scores, graph.start, graph.final
    )
    return (nodes, score) if np.isfinite(score) else None


@kernel
def _search(
    state_scores: Array,
    states: Array,
    offsets: Array,
    targets: Array,
    scores: Array,
    start: Array,
    final: Array,
) -> tuple[Array, float]:
    frames, count = len(state_scores), len(states)
    backpointers = np.zeros((frames, count), np.int32)
    arriving, best = start.astype(np.float64), np.empty(count)
    for t in range(frames):
        for node in range(count):
            best[node] = arriving[node] + state_scores[t, states[node]]
            arriving[node] = -np.inf
        for node in range(count):
            if best[node] > -np.inf:
                for arc in range(offsets[node], offsets[node + 1]):
                    if best[node] + scores[arc] > arriving[targets[arc]]:
                        arriving[targets[arc]] = best[node] + scores[arc]
                        backpointers[t, targets[arc]] = node
    last = 0
    for node in range(count):
        best[node] += final[node]
        last = node if best[node] > best[last] else last
    nodes = np.empty(frames, np.int32)
    nodes[-1] = last
    for t in range(frames - 2, -1, -1):
        nodes[t] = backpointers[t, nodes[t + 1]]
    return nodes, best[last]
