"""Small phone and word models with known parameters, and frames drawn from them."""

from dataclasses import replace

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.models.graph import get_unit_states, get_vocabulary
from sepcli.models.labels import Span, Transcript
from sepcli.models.likelihood import GaussianScorer
from sepcli.training.alignment import create_flat_start_model
from sepcli.training.utterance import Utterance

ANALYSIS = FeatureConfig(rate=4000, window_ms=32, hop_ms=16)
HOP_S = 0.016
LEXICON = {"yes": (("y", "eh", "s"),), "no": (("n", "ow"),), "so": (("s", "ow"), ("s", "eh"))}


def create_utterance(transcript, log_power=None, id="ann/1"):
    log_power = np.zeros((1, ANALYSIS.bands), np.float32) if log_power is None else log_power
    return Utterance.from_log_power(id, "ann", log_power, transcript)


def create_word_model(topology="words", seed=0):
    """Random means for the words of LEXICON, and a quiet silence. A whole word has four states."""
    spans = tuple(Span(0, 4 * HOP_S, word) for word in LEXICON)
    model = create_flat_start_model(
        topology, [create_utterance(Transcript(tuple(LEXICON), spans))], LEXICON, ANALYSIS
    )
    means = np.random.default_rng(seed).normal(0, 3, model.means.shape).astype(np.float32)
    means[get_unit_states(model)["sil"]] -= 15
    return replace(model, means=means)


def sample_words(model, words, rng, frames=2):
    """Log power [T, D] and its states, each held for `frames`. "sil" is a pause."""
    pronunciations = {"sil": (("sil",),), **get_vocabulary(model)}
    states = np.repeat(
        [s for word in words for unit in pronunciations[word][0] for s in get_unit_states(model)[unit]],
        frames,
    )
    noise = rng.normal(0, 0.5, (len(states), model.bands))
    return (model.means[states, 0] + noise).astype(np.float32), states


def score_states(model, log_power):
    return GaussianScorer(model, np.ones(model.bands, np.float32))(log_power)


def to_dense_scores(graph):
    """[N, N] A graph's arc scores."""
    scores = np.full((len(graph.states),) * 2, -np.inf)
    sources = np.repeat(np.arange(len(graph.states)), np.diff(graph.offsets))
    np.maximum.at(scores, (sources, graph.targets), graph.scores)
    return scores
