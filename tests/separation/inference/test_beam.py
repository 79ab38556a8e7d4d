from dataclasses import replace

import numpy as np
import pytest
from word_models import create_word_model, sample_words, to_dense_scores

from sepcli.formats.jsgf import parse_grammar
from sepcli.models.graph import build_grammar_graph, build_unconstrained_graph
from sepcli.separation.inference.beam import run_joint_viterbi
from sepcli.separation.inference.interactions import LOG_ADD, MAX, GaussianParameters

GRAMMAR = parse_grammar("public <s> = (yes | no) [so] (yes | no);")


def search(graphs, models, log_power, beam, interaction=MAX, allowed=None, weight=1.0):
    weights = np.full(log_power.shape[1], weight)
    return run_joint_viterbi(
        graphs,
        [GaussianParameters.from_model(model) for model in models],
        log_power,
        weights,
        interaction,
        beam,
        allowed,
    )


def add_gaussians(count, model, rng):
    shape = (len(model.units), count, model.bands)
    weights = rng.dirichlet([3] * count, shape[0])
    return replace(
        model,
        means=rng.normal(0, 1, shape).astype(np.float32),
        variances=rng.uniform(0.5, 2, shape),
        weights=weights,
    )


def run_reference_viterbi(graphs, models, log_power, allowed, weight):
    """The product of the two graphs, written out, under Weiss and Ellis's eq. 2."""
    one, two = models
    louder = one.means[:, :, None, None] > two.means
    mean = np.where(louder, one.means[:, :, None, None], two.means)
    variance = np.where(louder, one.variances[:, :, None, None], two.variances)
    priors = np.log(one.weights[:, :, None, None] * two.weights)
    a, b = graphs
    arcs = (to_dense_scores(a)[:, None, :, None] + to_dense_scores(b)[None, :, None, :]).reshape(
        len(a.states) * len(b.states), -1
    )
    arriving, back = np.add.outer(a.start, b.start).ravel(), []
    for t, y in enumerate(log_power):
        pairs = (priors - 0.5 * weight * ((y - mean) ** 2 / variance + np.log(variance)).sum(axis=-1)).max(
            axis=(1, 3)
        )
        pairs[~np.outer(allowed[0][t], allowed[1][t])] = -np.inf
        best = arriving + pairs[np.ix_(a.states, b.states)].ravel()
        back.append((best[:, None] + arcs).argmax(axis=0))
        arriving = (best[:, None] + arcs).max(axis=0)
    best += np.add.outer(a.final, b.final).ravel()
    path = [best.argmax()]
    for came_from in back[-2::-1]:
        path.append(came_from[path[-1]])
    return np.array(np.divmod(path[::-1], len(b.states))), best.max()


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("grammar", [False, True])
@pytest.mark.parametrize("gaussians", [2, 3])
def test_a_wide_beam_is_the_exact_search(gaussians, grammar, masked):
    rng = np.random.default_rng(1)
    models = [add_gaussians(gaussians, create_word_model(topology), rng) for topology in ("words", "phones")]
    graphs = [
        build_grammar_graph(models[0], GRAMMAR) if grammar else build_unconstrained_graph(models[0]),
        build_unconstrained_graph(models[1]),
    ]
    log_power = rng.normal(0.5, 1, (12, models[0].bands))
    allowed = [rng.random((12, len(model.units))) < (0.8 if masked else 1) for model in models]
    nodes, total = search(graphs, models, log_power, 10_000, MAX, allowed if masked else None, 0.3)
    expected_nodes, expected_total = run_reference_viterbi(graphs, models, log_power, allowed, 0.3)
    np.testing.assert_array_equal(nodes, expected_nodes)
    assert total == pytest.approx(expected_total, rel=1e-5)


@pytest.mark.parametrize("interaction", [MAX, LOG_ADD])
def test_a_narrow_beam_reads_both_sentences(interaction):
    rng, models = np.random.default_rng(0), [create_word_model(seed=1), create_word_model(seed=2)]
    first, _ = sample_words(models[0], ["sil", "yes", "so", "no"], rng)
    second, _ = sample_words(models[1], ["no", "so", "no", "sil"], rng)
    graphs = [build_grammar_graph(model, GRAMMAR) for model in models]
    nodes, _ = search(graphs, models, np.logaddexp(first, second), 20, interaction)
    assert [graph.get_words(path) for graph, path in zip(graphs, nodes, strict=True)] == [
        ("yes", "so", "no"),
        ("no", "so", "no"),
    ]


@pytest.mark.parametrize(("frames", "words"), [(0, 0), (1, 1), (30, 2)])
def test_there_is_always_a_path_and_it_ends_where_it_can(frames, words):
    model = create_word_model()
    graph = build_grammar_graph(model, parse_grammar("public <s> = yes no;"))
    log_power = np.tile(model.means[model.units.index("yes"), 0], (frames, 1))
    nothing = [np.zeros((frames, len(model.units)), bool)] * 2
    nodes, total = search([graph, graph], [model, model], log_power, 1, allowed=nothing)
    assert nodes.shape == (2, frames) and np.isfinite(total)
    assert max(len(graph.get_words(path)) for path in nodes) == words
    assert np.isfinite(to_dense_scores(graph)[nodes[:, :-1], nodes[:, 1:]]).all()
