"""Recognisers for `score`, made from users' model and grammar files."""

from functools import lru_cache
from pathlib import Path

from sepcli.errors import SepcliError
from sepcli.formats.jsgf import read_grammar
from sepcli.metrics.recognisers import ModelRecogniser, SphinxRecogniser
from sepcli.models.voices import Speakers
from sepcli.storage.models import base_model, read_voices
from sepcli.workflows.scoring.evaluation import TrackRecognizer


def load_sphinx_recognizer(grammar: Path | None) -> TrackRecognizer:
    """pocketsphinx, which is the same for every speaker."""
    recogniser = SphinxRecogniser(read_grammar(grammar) if grammar else None)
    return lambda track, speaker: recogniser(track.read(0, track.length), track.rate)


def load_model_recognizer(path: Path, grammar: Path | None) -> TrackRecognizer:
    """Our decoder, with the speaker's model if the file has one, and else its speaker-independent model."""
    analysis, voices = read_voices(path)
    if not base_model(voices).units:
        raise SepcliError(
            f"{path}: has no word or phone units; train one with train-si --topology words or phones"
        )
    parsed_grammar = read_grammar(grammar) if grammar else None
    speaker_independent = ModelRecogniser(base_model(voices), analysis, parsed_grammar)
    enrolled = voices.aligned if isinstance(voices, Speakers) else {}

    @lru_cache(maxsize=64)
    def get_recogniser(speaker: str) -> ModelRecogniser:
        return (
            ModelRecogniser(enrolled[speaker], analysis, parsed_grammar)
            if speaker in enrolled
            else speaker_independent
        )

    return lambda track, speaker: get_recogniser(speaker)(track.read(0, track.length), track.rate)
