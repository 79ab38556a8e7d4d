"""Pronunciations, in the forms of Sphinx, CMUdict, HTK and Kaldi."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from sepcli.errors import SepcliError
from sepcli.formats import spelling
from sepcli.formats.htk import unescape
from sepcli.formats.text import read_lines
from sepcli.models.source import SILENCE, Lexicon

_NOT_A_PHONE = re.compile(r"\[.*\]|\d*[.,]\d+(e-?\d+)?|1")
"""HTK's output symbol and Kaldi's probabilities, which may stand between a word and its phones."""


def read_lexicon(path: Path | None = None) -> Lexicon:
    """Lines of a word and its phones. Without a path: CMUdict, or no words if pocketsphinx is absent."""
    if path is None:
        return _read_cmudict()
    exact_entries: dict[str, tuple[tuple[str, ...], ...]] = {}
    punctuated_entries: dict[str, tuple[tuple[str, ...], ...]] = {}
    normalize_phone = cache(spelling.normalize_phone)
    for number, line in enumerate(read_lines(path), 1):
        fields = line.partition(" #")[0].split()
        if not fields or fields[0].startswith((";;", "##")) or fields[0] == "#":
            continue
        name, *phones = fields
        while phones and _NOT_A_PHONE.fullmatch(phones[0]) and len(phones) > 1:
            del phones[0]
        if not phones:
            raise SepcliError(f"{path}, line {number}: {name[:40]!r} has no phones; put spaces between them")
        if "\\" in name:
            name = unescape(name, f"{path}, line {number}")
        word = spelling.normalize_word(name)
        entries = punctuated_entries if spelling.has_outer_punctuation(name) else exact_entries
        pronunciation = tuple(phone for phone in map(normalize_phone, phones) if phone != SILENCE)
        if word != SILENCE and pronunciation and pronunciation not in entries.get(word, ()):
            entries[word] = (*entries.get(word, ()), pronunciation)
    # Transcripts lose their punctuation, so `mr.` must serve for `mr`. But `in.` (inch) is not `in`.
    lexicon = punctuated_entries | exact_entries
    if not lexicon:
        raise SepcliError(f"{path}: holds no pronunciations")
    return lexicon


def _read_cmudict() -> Lexicon:
    if find_spec("pocketsphinx") is None:
        return {}
    from pocketsphinx import get_model_path

    return read_lexicon(Path(get_model_path("en-us/cmudict-en-us.dict")))
