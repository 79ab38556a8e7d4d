"""Recognisers of one talker, to run on separated audio. Each is called with mono samples and their rate."""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.features.bands import compute_log_power, remove_dc_offset
from sepcli.models.channel import compute_mean_power, fit_channel, get_channel_basis
from sepcli.models.grammar import Grammar
from sepcli.models.graph import build_grammar_graph, format_names, get_vocabulary
from sepcli.models.likelihood import GaussianScorer, compute_band_weights, log_sum_exp
from sepcli.models.source import SourceModel
from sepcli.numeric.arrays import Array

Recogniser = Callable[[Array, int], tuple[str, ...]]

MAX_LOOP_WORDS = 1000
WORD_PENALTY = 0.5
"""Without a grammar each word costs this many nats for each band that counts in full, against insertions."""
PASSES = 4
"""Of decoding, each through the channel that the last one found."""
SPHINX_RATE = 16_000


class ModelRecogniser:
    """Viterbi decoding with a phone or word model, at any level and through any smooth filter."""

    def __init__(self, model: SourceModel, analysis: FeatureConfig, grammar: Grammar | None = None) -> None:
        """Without a grammar, any of the model's words may follow any other."""
        weights = compute_band_weights(analysis)
        if grammar is None:
            words = get_vocabulary(model)
            if not 0 < len(words) <= MAX_LOOP_WORDS:
                raise SepcliError(
                    f"the model has {len(words):,} words, and 1 to {MAX_LOOP_WORDS:,} can be recognised "
                    "without a grammar; give --grammar"
                )
            grammar = Grammar.from_word_loop(words, WORD_PENALTY * float(weights.sum()))
        self._model, self._analysis = model, analysis
        self._graph = build_grammar_graph(model, grammar)
        self._scorer = GaussianScorer(model, weights)
        self._precisions = weights / model.flat_variances
        self._channel = fit_channel(compute_mean_power(model), analysis)
        # Masks and digital silence give log powers far below the model's training data.
        self._floor = (model.flat_means - 2 * np.sqrt(model.flat_variances))[model.priors > 0].min(axis=0)

    def __call__(self, samples: Array, rate: int) -> tuple[str, ...]:
        if not len(samples) or not np.ptp(samples):
            return ()
        features = compute_log_power(samples, rate, self._analysis)
        power = np.exp(features, dtype=np.float64).mean(axis=0)
        channel = fit_channel(power, self._analysis) - self._channel
        for _ in range(PASSES):
            words, channel = self._decode(features, channel)
        return words

    def _decode(self, features: Array, channel: Array) -> tuple[tuple[str, ...], Array]:
        """The words through one channel [D], and the smooth channel that best fits their path."""
        from sepcli.models.viterbi import run_viterbi  # pocketsphinx does not need numba

        features = np.maximum(features - channel, self._floor)
        scores = self._scorer(features).reshape(len(features), *self._model.weights.shape)
        alignment = run_viterbi(self._graph, log_sum_exp(scores))
        if alignment is None:
            return (), channel
        states = self._graph.states[alignment[0]]
        gaussians = states * scores.shape[2] + scores[np.arange(len(states)), states].argmax(axis=1)
        means, precisions = self._model.flat_means[gaussians], self._precisions[gaussians]
        basis = get_channel_basis(self._analysis)
        errors = (precisions * (features - means)).sum(axis=0)
        terms = np.linalg.lstsq((basis * precisions.sum(axis=0)) @ basis.T, basis @ errors)[0]
        return self._graph.get_words(alignment[0]), channel + terms @ basis


class SphinxRecogniser:
    """pocketsphinx's US English model, with a grammar or its own language model. A lock serializes calls."""

    def __init__(self, grammar: Grammar | None = None) -> None:
        try:
            from pocketsphinx import Decoder
        except ImportError:
            raise SepcliError("this recogniser needs pocketsphinx; pip install 'sepcli[asr]'") from None
        self._lock = threading.Lock()
        self._decoder = Decoder(loglevel="FATAL", **({"lm": None, "bestpath": False} if grammar else {}))
        if grammar:
            self._constrain(grammar)

    def _constrain(self, grammar: Grammar) -> None:
        if missing := {word for word in grammar.words if self._decoder.lookup_word(word) is None}:
            raise SepcliError(
                f"pocketsphinx's dictionary lacks these words of the grammar: {format_names(missing)}"
            )
        end = 1 + max(arc.target for arc in grammar.arcs)
        arcs: list[Any] = [
            (source, target, math.exp(score), word) for source, target, word, score in grammar.arcs
        ]
        arcs += [(node, end, math.exp(score)) for node, score in grammar.finals.items()]
        self._decoder.add_fsg("grammar", self._decoder.create_fsg("grammar", 0, end, arcs))
        self._decoder.activate_search("grammar")

    def __call__(self, samples: Array, rate: int) -> tuple[str, ...]:
        import soxr

        samples = soxr.resample(remove_dc_offset(samples), rate, SPHINX_RATE)
        if not samples.any():
            return ()
        pcm = np.round(samples / np.abs(samples).max() * 16384).astype(np.int16)
        with self._lock:
            self._decoder.reinit_feat()  # resets the channel and noise estimates
            self._decoder.start_utt()
            self._decoder.process_raw(pcm.tobytes(), full_utt=True)
            self._decoder.end_utt()
            hypothesis = self._decoder.hyp()
            return tuple(hypothesis.hypstr.split()) if hypothesis else ()
