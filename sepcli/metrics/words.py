"""Word errors, and the keywords of the 2006 Speech Separation Challenge."""

from collections.abc import Sequence

import numpy as np

from sepcli.numeric.assignment import solve_assignment

Words = Sequence[str]

TARGET_COLOUR = "white"
_LETTERS = frozenset("abcdefghijklmnopqrstuvwxyz")
_DIGITS = {"zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"}
_COLOURS = {"blue", "green", "red", TARGET_COLOUR}


def count_word_errors(reference: Words, hypothesis: Words) -> int:
    """The fewest substitutions, insertions and deletions that turn one into the other."""
    hypothesis_array = np.array(hypothesis, str)
    steps = np.arange(len(hypothesis_array) + 1)
    row = steps
    for word in reference:
        row = np.append(row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (hypothesis_array != word)))
        row = np.minimum.accumulate(row - steps) + steps  # insertions
    return int(row[-1])


def count_permuted_word_errors(references: Sequence[Words], hypotheses: Sequence[Words]) -> list[int]:
    """Each reference's word errors, when the hypotheses are matched to them so as to make the fewest.

    The word error rate is the sum of these over the number of words in the references.
    """
    hypotheses = [*hypotheses, *[()] * (len(references) - len(hypotheses))]
    errors = [
        [count_word_errors(reference, hypothesis) for hypothesis in hypotheses] for reference in references
    ]
    order = solve_assignment(-np.array(errors))
    return [row[order[index]] for index, row in enumerate(errors)]


def extract_keywords(words: Words) -> tuple[str | None, str | None]:
    """The last letter and the last digit, so that "a" as an article earlier in a sentence does not count."""
    letter, digit = (next((w for w in reversed(words) if w in kind), None) for kind in (_LETTERS, _DIGITS))
    return letter, digit


def is_grid_sentence(words: Words) -> bool:
    """Whether these are a command, colour, preposition, letter, digit and adverb."""
    return len(words) == 6 and words[1] in _COLOURS and words[3] in _LETTERS and words[4] in _DIGITS


def find_challenge_target(references: Sequence[Words]) -> Words | None:
    """The sentence to report: the only one that says "white". None if this is no mixture of the challenge."""
    white = [words for words in references if TARGET_COLOUR in words]
    return white[0] if len(white) == 1 and is_grid_sentence(white[0]) else None


def _compute_keyword_fraction(target: Words, hypothesis: Words) -> float:
    return (
        sum(a == b for a, b in zip(extract_keywords(target), extract_keywords(hypothesis), strict=True)) / 2
    )


def compute_keyword_accuracy(target: Words, hypotheses: Sequence[Words]) -> float:
    """The fraction of the target's letter and digit in the hypothesis that says "white".

    If both say it, or neither, this is their mean: the expected score of a random choice.
    """
    candidates = [words for words in hypotheses if TARGET_COLOUR in words] or hypotheses
    return sum(_compute_keyword_fraction(target, words) for words in candidates) / len(candidates)


def compute_best_keyword_accuracy(target: Words, hypotheses: Sequence[Words]) -> float:
    """The same for the better hypothesis, whatever its colour: Weiss and Ellis's "cheating" condition."""
    return max(_compute_keyword_fraction(target, words) for words in hypotheses)
