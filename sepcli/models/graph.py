"""The paths that a search may take through a model's states: any, or those that emit a grammar's sentences.

Shape letters: N nodes, A arcs.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sepcli.errors import SepcliError
from sepcli.models.grammar import Grammar
from sepcli.models.source import SILENCE, Lexicon, SourceModel
from sepcli.numeric.arrays import Array

MAX_NODES = 100_000
MAX_ARCS = 5_000_000


@dataclass(frozen=True, eq=False)
class Graph:
    """A path spends each frame at one node, which emits through a state. Scores are log probabilities."""

    states: Array
    """[N] int32. Many nodes may share a state."""
    offsets: Array
    """[N + 1] The arcs that leave node n are `offsets[n]` up to `offsets[n + 1]`."""
    targets: Array
    """[A] int32"""
    scores: Array
    """[A]"""
    start: Array
    """[N] -inf where a path may not start."""
    final: Array
    """[N] -inf where a path may not end."""
    entries: dict[int, str]
    """The word that begins at each of some nodes."""

    def get_words(self, nodes: Array) -> tuple[str, ...]:
        """The words along a path [T], without silences."""
        entered = nodes[np.diff(nodes, prepend=-1) != 0]
        return tuple(self.entries[node] for node in entered.tolist() if node in self.entries)

    @cached_property
    def frames_to_end(self) -> Array:
        """[N] The fewest further frames in which a path can end."""
        sources = np.repeat(np.arange(len(self.states)), np.diff(self.offsets))
        unreachable = np.iinfo(np.int32).max
        frames = np.where(np.isfinite(self.final), 0, unreachable).astype(np.int32)
        for step in range(len(frames)):
            before = sources[frames[self.targets] == step]
            before = before[frames[before] == unreachable]
            if not len(before):
                break
            frames[before] = step + 1
        return frames


def build_unconstrained_graph(model: SourceModel) -> Graph:
    """One node for each state, joined by the model's own transitions. Paths start and end anywhere."""
    transitions = model.get_full_transitions()
    sources, targets = np.nonzero(transitions > 1e-12)
    start = np.log(np.maximum(model.occupancy, 1e-12))
    arcs = (sources, targets, np.log(transitions[sources, targets]))
    return _build_graph(np.arange(len(start)), arcs, start, np.zeros(len(start)), {})


def get_unit_states(model: SourceModel) -> dict[str, range]:
    """The states of each phone or word, and of silence."""
    ends = {unit: state + 1 for state, unit in enumerate(model.units)}
    starts = [0, *ends.values()]
    return {unit: range(start, end) for start, (unit, end) in zip(starts, ends.items(), strict=False)}


def build_unit_lexicon(model: SourceModel) -> Lexicon:
    """Each unit as a word that is pronounced as itself."""
    return {unit: ((unit,),) for unit in dict.fromkeys(model.units) if unit != SILENCE}


def get_vocabulary(model: SourceModel) -> Lexicon:
    """The words that a model can emit, each with its pronunciations as sequences of units."""
    if not model.units:
        raise SepcliError(
            f"a model with {model.topology} states has no words; "
            "make one with train-si --topology words or --topology phones"
        )
    return build_unit_lexicon(model) if model.topology == "words" else model.lexicon


def format_names(names: Collection[str]) -> str:
    """The first few of `names`, for a message."""
    shown = ", ".join(name[:60] for name in sorted(names)[:8])
    return shown + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")


def build_grammar_graph(model: SourceModel, grammar: Grammar, lexicon: Lexicon | None = None) -> Graph:
    """A chain of nodes for each pronunciation of each word, and optional silence before, between and after words.

    `lexicon` replaces the model's vocabulary.
    """
    lexicon = get_vocabulary(model) if lexicon is None else lexicon
    if missing := {word for word in grammar.words if word not in lexicon}:
        remedy = "recordings of them" if model.topology == "words" else "a --lexicon that has them"
        raise SepcliError(f"the model lacks these words: {format_names(missing)}; train it with {remedy}")
    chains = _ChainBuilder(model)
    arriving: defaultdict[int, list[int]] = defaultdict(list)  # last nodes before each grammar state
    leaving: defaultdict[int, list[tuple[int, float]]] = defaultdict(list)  # first nodes after it
    firsts: dict[tuple[str, int], list[int]] = {}
    for source, target, word, score in grammar.arcs:
        if (word, target) not in firsts:
            ends = [chains.add(units) for units in lexicon[word]]
            firsts[word, target] = [first for first, _ in ends]
            arriving[target] += [last for _, last in ends]
        leaving[source] += [(first, score) for first in firsts[word, target]]
    for grammar_state in sorted({0, *arriving}):
        first, last = chains.add((SILENCE,))
        leaving[grammar_state].append((first, 0.0))
        arriving[grammar_state].append(last)
    entries = {first: word for (word, _), nodes in firsts.items() for first in nodes}
    return chains.build(arriving, leaving, grammar, entries)


def build_sentence_graph(model: SourceModel, words: tuple[str, ...], lexicon: Lexicon | None = None) -> Graph:
    """The paths that emit `words`."""
    return build_grammar_graph(model, Grammar.from_sentence(words), lexicon)


class _ChainBuilder:
    """Runs of nodes, in which a path stays, moves on, or skips a node where the model lets it."""

    def __init__(self, model: SourceModel) -> None:
        self._units = get_unit_states(model)
        self._stay = np.diagonal(model.transitions).clip(1e-6, 1 - 1e-6)
        same_unit = np.array(model.units[2:]) == np.array(model.units[:-2])
        self._skip = np.pad(np.diagonal(model.transitions, 2) * same_unit, (0, 2))
        self._states: list[int] = []

    def add(self, units: tuple[str, ...]) -> tuple[int, int]:
        """The first and last node of a new chain."""
        first = len(self._states)
        self._states += [state for unit in units for state in self._units[unit]]
        _check_limit(len(self._states), MAX_NODES, "nodes")
        return first, len(self._states) - 1

    def build(
        self,
        arriving: dict[int, list[int]],
        leaving: dict[int, list[tuple[int, float]]],
        grammar: Grammar,
        entries: dict[int, str],
    ) -> Graph:
        """The graph in which each chain that arrives at a grammar state leads to each that leaves it."""
        _check_limit(
            sum(len(arriving[grammar_state]) * len(leaving[grammar_state]) for grammar_state in arriving),
            MAX_ARCS,
            "arcs",
        )
        states = np.array(self._states)
        nodes = np.arange(len(states))
        stay, skip = self._stay[states], self._skip[states]
        move = np.log(np.maximum(1 - stay - skip, 1e-6))
        skipping = np.flatnonzero(skip)
        inner = np.delete(nodes, [last for lasts in arriving.values() for last in lasts])
        arcs = [(nodes, nodes, np.log(stay)), (inner, inner + 1, move[inner])]
        arcs.append((skipping, skipping + 2, np.log(skip[skipping])))
        start, final = np.full((2, len(nodes)), -np.inf)
        for grammar_state, lasts in arriving.items():
            firsts, scores = map(np.array, zip(*leaving[grammar_state], strict=True))
            crossing = (move[lasts][:, None] + scores).ravel()
            arcs.append((np.repeat(lasts, len(firsts)), np.tile(firsts, len(lasts)), crossing))
            final[lasts] = grammar.finals.get(grammar_state, -np.inf)
            if grammar_state == 0:
                np.maximum.at(start, firsts, scores)
        return _build_graph(
            states, tuple(map(np.concatenate, zip(*arcs, strict=True))), start, final, entries
        )


def _check_limit(count: int, limit: int, unit_name: str) -> None:
    if count > limit:
        raise SepcliError(
            f"these words need a search graph of over {limit:,} {unit_name}; use a smaller grammar"
        )


def _build_graph(
    states: Array, arcs: tuple[Array, ...], start: Array, final: Array, entries: dict[int, str]
) -> Graph:
    sources, targets, scores = arcs
    order = np.argsort(sources, kind="stable")
    return Graph(
        states.astype(np.int32),
        np.searchsorted(sources[order], np.arange(len(states) + 1)),
        targets[order].astype(np.int32),
        scores[order].astype(np.float32),
        start.astype(np.float32),
        final.astype(np.float32),
        entries,
    )
