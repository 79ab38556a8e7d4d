"""One spelling for words and phones, whether they come from a transcript, a lexicon or a grammar."""

import re
import unicodedata

from sepcli.models.source import SILENCE

_MARKER = re.compile(r"sil|sp|spn|pau|epi|h#|!sil|!enter|!exit|sent-start|sent-end|<.*>|\[.*\]|\+.+\+|")
_VARIANT = re.compile(r"\(\d+\)$")
_PUNCTUATION = '.,;:!?"()-–—…“”„«»¿¡'


def normalize_word(text: str) -> str:
    """Lower case, without outer punctuation or a variant's "(2)". Markers and noises become silence."""
    text = unicodedata.normalize("NFC", text).strip().lower().replace("’", "'")
    bare = _VARIANT.sub("", text).strip(_PUNCTUATION)
    return SILENCE if _MARKER.fullmatch(text) or _MARKER.fullmatch(bare) else bare


def has_outer_punctuation(text: str) -> bool:
    """Whether normalization strips punctuation from `text`, other than a variant's "(2)"."""
    bare = _VARIANT.sub("", text)
    return bare != bare.strip(_PUNCTUATION)


def split_words(text: str) -> tuple[str, ...]:
    """The words of a sentence, without silences."""
    return tuple(token for token in map(normalize_word, text.split()) if token != SILENCE)


def normalize_phone(text: str) -> str:
    """Lower case, without CMUdict's stress digit or Kaldi's position in the word."""
    text = re.sub(r"_[BIES]$", "", text.strip()).lower()
    text = re.sub(r"^([aeiou][a-z])[012]$", r"\1", text)
    return SILENCE if _MARKER.fullmatch(text) else text
