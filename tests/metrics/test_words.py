from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sepcli.metrics.words import (
    compute_best_keyword_accuracy,
    compute_keyword_accuracy,
    count_permuted_word_errors,
    count_word_errors,
    find_challenge_target,
)

TARGET = ("bin", "white", "at", "f", "two", "now")
SENTENCES = st.lists(st.sampled_from(["a", "b", "cc"]), max_size=7).map(tuple)


@cache
def edits(a, b):
    if not a or not b:
        return len(a) + len(b)
    return min(edits(a[1:], b) + 1, edits(a, b[1:]) + 1, edits(a[1:], b[1:]) + (a[0] != b[0]))


@given(SENTENCES, SENTENCES)
def test_word_errors_are_the_edit_distance(reference, hypothesis):
    assert count_word_errors(reference, hypothesis) == edits(reference, hypothesis)


def test_hypotheses_are_matched_to_references():
    assert count_permuted_word_errors([("a", "b"), ("c", "d")], [("c",), ("a", "b")]) == [0, 1]
    assert count_permuted_word_errors([("a", "b"), ("c", "d")], [("c", "d")]) == [2, 0]


@pytest.mark.parametrize(
    ("heard", "by_colour", "by_best"),
    [
        (["lay red by g one soon", "bin white at f two now"], 1, 1),
        (["bin white at s two now", "lay red by g one soon"], 0.5, 0.5),
        (["bin white at g one now", "lay red by f two soon"], 0, 1),
        (["bin white at g one now", "lay white by f two soon"], 0.5, 1),
        (["", "bin blue at f two now"], 0.5, 1),
    ],
)
def test_keywords(heard, by_colour, by_best):
    hypotheses = [sentence.split() for sentence in heard]
    assert compute_keyword_accuracy(TARGET, hypotheses) == by_colour
    assert compute_best_keyword_accuracy(TARGET, hypotheses) == by_best


def test_only_the_challenges_mixtures_have_a_target():
    masker = ("lay", "red", "by", "g", "one", "soon")
    assert find_challenge_target([masker, TARGET]) == TARGET
    assert find_challenge_target([TARGET, TARGET]) is None
    assert find_challenge_target([("a", "white", "one"), masker]) is None
