from dataclasses import replace

import numpy as np
import pytest
import soundfile
from word_models import ANALYSIS, create_word_model

from sepcli.corpus.transcripts import TranscriptFinder
from sepcli.errors import SepcliError
from sepcli.features.bands import compute_log_power
from sepcli.formats.jsgf import parse_grammar, read_grammar
from sepcli.metrics.recognisers import ModelRecogniser, SphinxRecogniser
from sepcli.metrics.words import count_word_errors
from sepcli.models.grammar import Grammar

RATE = ANALYSIS.rate
TONES = {
    "sil": [0] * 3,
    "no": [300, 700, 1100, 1500],
    "so": [1600, 1200, 800, 400],
    "yes": [500, 1700, 900, 1300],
}


def tones(pitches, seconds=0.1):
    samples = np.sin(2 * np.pi * np.outer(pitches, np.arange(seconds * RATE)) / RATE).ravel()
    return samples + np.random.default_rng(0).normal(0, 0.03, len(samples))


def tone_model():
    spectra = [
        compute_log_power(tones([hz], 1), RATE, ANALYSIS).mean(axis=0)
        for word in TONES.values()
        for hz in word
    ]
    model = create_word_model()
    return replace(model, means=np.array(spectra)[:, None], variances=2 * model.variances)


@pytest.mark.parametrize("gain", [1e-3, 1, 100])
@pytest.mark.parametrize("grammar", [None, parse_grammar("public <s> = (yes | no | so)+;")])
def test_a_model_hears_its_words_at_any_level(grammar, gain):
    samples = gain * tones([hz for word in ("sil", "so", "yes", "sil", "no") for hz in TONES[word]])
    assert ModelRecogniser(tone_model(), ANALYSIS, grammar)(samples, RATE) == ("so", "yes", "no")


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(4000), np.arange(5.0)])
def test_nothing_is_heard_in_silence_or_a_click(samples):
    assert ModelRecogniser(tone_model(), ANALYSIS, Grammar.from_sentence(["yes"]))(samples, RATE) == ()


def test_pocketsphinx_names_unknown_words_and_hears_nothing_in_silence():
    pytest.importorskip("pocketsphinx")
    with pytest.raises(SepcliError, match="qqxz"):
        SphinxRecogniser(Grammar.from_sentence(["yes", "qqxz"]))
    assert SphinxRecogniser(Grammar.from_sentence(["yes"]))(np.zeros(800), 8000) == ()


def test_pocketsphinx_follows_a_grammar(speech):
    pytest.importorskip("pocketsphinx")
    recognise, find = SphinxRecogniser(read_grammar(speech / "grid/grid.jsgf")), TranscriptFinder()
    paths = sorted(speech.glob("grid/train/s1/*.flac"))[::90]
    errors = [
        count_word_errors(find(path, path.stem, 16000).words, recognise(*soundfile.read(path)))
        for path in paths
    ]
    assert sum(errors) <= 0.2 * 6 * len(paths)
