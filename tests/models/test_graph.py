from dataclasses import replace

import numpy as np
import pytest
from word_models import create_word_model, sample_words, score_states, to_dense_scores

from sepcli.errors import SepcliError
from sepcli.formats.jsgf import parse_grammar
from sepcli.models.grammar import Arc, Grammar
from sepcli.models.graph import build_grammar_graph, build_sentence_graph, build_unconstrained_graph
from sepcli.models.viterbi import run_viterbi


def test_a_free_graph_has_the_models_transitions():
    model = create_word_model()
    np.testing.assert_allclose(
        np.exp(to_dense_scores(build_unconstrained_graph(model))), model.get_full_transitions(), atol=1e-6
    )


@pytest.mark.parametrize("topology", ["words", "phones"])
@pytest.mark.parametrize("emitted_words", ["yes", "sil no no sil so sil", "so yes sil"])
def test_words_are_recognised_with_or_without_pauses(topology, emitted_words):
    model = create_word_model(topology)
    log_power, states = sample_words(model, emitted_words.split(), np.random.default_rng(0))
    graph = build_grammar_graph(model, Grammar.from_word_loop({"yes", "no", "so"}))
    nodes, _ = run_viterbi(graph, score_states(model, log_power))
    assert graph.get_words(nodes) == tuple(emitted_words.replace("sil", "").split())
    np.testing.assert_array_equal(graph.states[nodes], states)


def test_every_pronunciation_may_be_said():
    model = create_word_model("phones")
    log_power, states = sample_words(
        replace(model, lexicon={"so": (("s", "eh"),)}), ["so"], np.random.default_rng(0)
    )
    graph = build_sentence_graph(model, ("so",))
    np.testing.assert_array_equal(graph.states[run_viterbi(graph, score_states(model, log_power))[0]], states)


def test_a_grammar_overrules_the_sound():
    model = create_word_model()
    log_power, _ = sample_words(model, ["yes", "yes"], np.random.default_rng(0))
    graph = build_grammar_graph(model, parse_grammar("public <s> = (yes | no) so;"))
    assert graph.get_words(run_viterbi(graph, score_states(model, log_power))[0]) == ("yes", "so")


def test_words_skip_states_and_phones_do_not():
    assert build_sentence_graph(create_word_model("words"), ("no",)).frames_to_end[0] == 2
    assert build_sentence_graph(create_word_model("phones"), ("no",)).frames_to_end[0] == 5


def test_refusals():
    model = create_word_model()
    with pytest.raises(SepcliError, match="lacks these words: maybe"):
        build_sentence_graph(model, ("yes", "maybe"))
    with pytest.raises(SepcliError, match="--topology words"):
        build_sentence_graph(replace(model, topology="learned", units=()), ("yes",))
    with pytest.raises(SepcliError, match="smaller grammar"):
        build_grammar_graph(model, Grammar(tuple(Arc(0, n, "yes") for n in range(1, 30_000)), {1: 0.0}))
