from itertools import product

import numpy as np
import pytest
from word_models import create_word_model, to_dense_scores

from sepcli.models.graph import build_sentence_graph
from sepcli.models.viterbi import run_viterbi


@pytest.mark.parametrize("seed", range(3))
def test_against_every_path(seed):
    model = create_word_model()
    graph = build_sentence_graph(model, ("no",))
    scores = np.random.default_rng(seed).normal(0, 3, (5, len(model.units)))
    paths = np.array(list(product(range(len(graph.states)), repeat=5)))
    totals = graph.start[paths[:, 0]] + to_dense_scores(graph)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    totals += scores[np.arange(5), graph.states[paths]].sum(axis=1) + graph.final[paths[:, -1]]
    nodes, total = run_viterbi(graph, scores)
    np.testing.assert_array_equal(nodes, paths[totals.argmax()])
    assert total == pytest.approx(totals.max(), abs=1e-4)


@pytest.mark.parametrize("frames", [0, 2])
def test_too_few_frames(frames):
    model = create_word_model()
    assert run_viterbi(build_sentence_graph(model, ("no",)), np.zeros((frames, len(model.units)))) is None
