"""One pass of the engine: an interaction and a search, from frames and two models to likely pairs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sepcli.models.likelihood import select_top_k
from sepcli.numeric.arrays import Array
from sepcli.separation.inference import algonquin, lattice
from sepcli.separation.inference.gaussian_selection import select_gaussians
from sepcli.separation.inference.hmm import GaussianHMM
from sepcli.separation.inference.interactions import LOG_ADD, MAX, score_pairs
from sepcli.separation.inference.lattice import Lattice, SparsePairPosteriors
from sepcli.separation.settings import Settings

_MAX_BUFFERED_PAIRS = 1 << 22
"""A search without dynamics holds the scores of this many pairs at a time."""


class Inference(NamedTuple):
    pairs: SparsePairPosteriors
    log_likelihood: float
    transcripts: tuple[str, ...] = ()
    """Under a grammar, each source's words."""


def build_linearisation(settings: Settings, bands: int) -> algonquin.Linearisation:
    psi = np.broadcast_to(np.array(settings.psi, np.float32), bands).copy()
    return algonquin.Linearisation(psi, settings.iterations, float(settings.damping))


def infer_pairs(
    log_power: Array, weights: Array, hmms: tuple[GaussianHMM, GaussianHMM], settings: Settings
) -> Inference:
    """Search `log_power` [T, D], whose bands' likelihoods have the exponents `weights` [D]."""
    weights = weights * np.float32(settings.scale)
    if settings.search == "viterbi":
        return _infer_viterbi(log_power, weights, hmms, settings)
    if settings.search == "frames":
        hmms = hmms[0].drop_transitions(), hmms[1].drop_transitions()
    sizes = [len(hmm.priors) for hmm in hmms]
    count = settings.candidates or max(sizes)
    first, second = select_gaussians(log_power, weights, hmms, count, settings.parity)
    step = len(log_power)
    if not any(len(hmm.transitions) for hmm in hmms):
        step = max(1, _MAX_BUFFERED_PAIRS // (first.shape[1] * second.shape[1]))

    def search(scores: Array, one: Array, two: Array) -> Lattice:
        return lattice.run_forward_backward(scores, one, two, hmms)

    parts = [
        _score_and_search(
            log_power[t : t + step],
            weights,
            hmms,
            first[t : t + step],
            second[t : t + step],
            settings,
            search,
        )
        for t in range(0, len(log_power), step)
    ]
    return Inference(
        lattice.concatenate_pairs([part.pairs for part in parts]), sum(part.log_likelihood for part in parts)
    )


def _score_and_search(
    y: Array,
    weights: Array,
    hmms: tuple[GaussianHMM, GaussianHMM],
    first: Array,
    second: Array,
    settings: Settings,
    search: Callable[[Array, Array, Array], Lattice],
) -> Inference:
    """Score the candidates' pairs and `search` them. Algonquin rescores the best under log-add, or all."""
    candidates = (hmms[0].gaussians, first, hmms[1].gaussians, second)
    rescoring = settings.interaction == "algonquin"
    selected = np.empty((len(y), 0), np.int32)
    if not rescoring or 0 < settings.pairs < first.shape[1] * second.shape[1]:
        posteriors = search(
            score_pairs(_get_search_interaction(settings), y, weights, *candidates), first, second
        )
        if rescoring:
            selected = select_top_k(posteriors.posteriors.reshape(len(y), -1), settings.pairs)
    if rescoring:
        linearisation = build_linearisation(settings, y.shape[1])
        posteriors = search(
            algonquin.score_selected_pairs(y, weights, linearisation, *candidates, selected), first, second
        )
    return Inference(lattice.prune_pairs(posteriors), posteriors.log_likelihood)


def _get_search_interaction(settings: Settings) -> int:
    return MAX if settings.interaction == "max" else LOG_ADD


def _infer_viterbi(
    y: Array, weights: Array, hmms: tuple[GaussianHMM, GaussianHMM], settings: Settings
) -> Inference:
    """The best path through pairs of states, then posteriors over the Gaussians of those states."""
    from sepcli.separation.inference.beam import run_joint_viterbi

    if all(len(hmm.model.occupancy) == 1 for hmm in hmms):
        return infer_pairs(y, weights, hmms, Settings(**{**vars(settings), "search": "frames", "scale": 1.0}))
    graphs = [hmm.get_graph(settings.grammar) for hmm in hmms]
    allowed = None
    if settings.candidates and not all(hmm.model.units for hmm in hmms):
        allowed = [np.zeros((len(y), len(hmm.model.occupancy)), bool) for hmm in hmms]
        for mask, hmm, kept in zip(
            allowed, hmms, select_gaussians(y, weights, hmms, settings.candidates), strict=True
        ):
            np.put_along_axis(mask, kept // hmm.model.weights.shape[1], True, axis=1)
    parameters = [hmm.gaussians for hmm in hmms]
    nodes, likelihood = run_joint_viterbi(
        graphs,
        parameters,
        y,
        weights,
        _get_search_interaction(settings),
        settings.beam,
        allowed,
        look_ahead=bool(settings.grammar),
    )
    first, second = (
        graph.states[path][:, None] * each + np.arange(each, dtype=np.int32)
        for graph, path, each in zip(
            graphs, nodes, (gaussians.log_weights.shape[1] for gaussians in parameters), strict=True
        )
    )

    def search(scores: Array, one: Array, two: Array) -> Lattice:
        return lattice.compute_frame_posteriors(
            scores, one, two, (hmms[0].model.weights.ravel(), hmms[1].model.weights.ravel())
        )

    words = [
        " ".join(graph.get_words(path)) for graph, path in zip(graphs, nodes, strict=True) if settings.grammar
    ]
    return Inference(
        _score_and_search(y, weights, hmms, first, second, settings, search).pairs, likelihood, tuple(words)
    )
