"""The sentences that a speaker may say, as an automaton over words."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Arc(NamedTuple):
    """A transition between two grammar states that emits `word`."""

    source: int
    target: int
    word: str
    log_probability: float = 0.0


@dataclass(frozen=True)
class Grammar:
    """Sentences start at state 0. Every arc emits a word, and every state lies on some sentence."""

    arcs: tuple[Arc, ...]
    finals: Mapping[int, float]
    """The states where a sentence may end, with the log probability of ending there."""

    @classmethod
    def from_sentence(cls, words: Sequence[str]) -> Grammar:
        """Just these words, in order."""
        return cls(tuple(Arc(state, state + 1, word) for state, word in enumerate(words)), {len(words): 0.0})

    @classmethod
    def from_word_loop(cls, words: Collection[str], penalty: float = 0.0) -> Grammar:
        """Any number of these words, all equally likely, each at a further cost of `penalty` nats."""
        return cls(
            tuple(Arc(0, 0, word, -math.log(len(words)) - penalty) for word in sorted(words)), {0: 0.0}
        )

    @property
    def words(self) -> set[str]:
        """The vocabulary."""
        return {arc.word for arc in self.arcs}
