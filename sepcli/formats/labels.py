"""Timed labels as transcripts: what all formats share, and TIMIT's, GRID's and NIST's CTM."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from sepcli.errors import SepcliError
from sepcli.formats import spelling
from sepcli.models.labels import Span, Transcript
from sepcli.models.source import SILENCE

GRID_RATE = 25_000
MAX_MEAN_PHONE_S = 0.15
"""Phones last about 0.08 s on average, and words about 0.3 s."""
MIN_WORD_FRACTION = 0.3
"""Short labels are words if this fraction of them is spelled like no phone."""
_ARPABET = re.compile(r"a[aehowxy]|[cdhjstz]h|e[hry]|i[hxy]|ng|o[wy]|u[hw]|[bdfgklmnprstvwyz]")
_WORD = re.compile(r"(?!(?:axr|eng|[bdgptk]cl)$)[^\W\d_ː]{3,}.*|it|is|to|of|we|he|at|be|do|go|no|so|me|my")
"""Three letters, except in TIMIT's phones, or a frequent English word of two."""

type Line = tuple[int, list[str]]
"""A line's number and fields."""


def split_lines(lines: Iterable[str]) -> list[Line]:
    """The non-empty lines."""
    return [(number, line.split()) for number, line in enumerate(lines, 1) if line.strip()]


def check_span(span: Span, location: str) -> Span:
    """Return `span` if its times are finite, in order and not negative."""
    if not 0 <= span.start <= span.end < math.inf:
        raise SepcliError(f"{location}: start={span.start:g} s must be between 0 and end={span.end:g} s")
    return span


def create_transcript(words: Iterable[Span] = (), phones: Iterable[Span] = ()) -> Transcript:
    """A transcript from spans whose labels are spelled as in a file."""
    word_spans, phone_spans = (
        tuple(
            replace(span, label=normalize(span.label)) for span in sorted(spans, key=lambda span: span.start)
        )
        for spans, normalize in ((words, spelling.normalize_word), (phones, spelling.normalize_phone))
    )
    return Transcript(tuple(s.label for s in word_spans if s.label != SILENCE), word_spans, phone_spans)


def are_phones(spans: Iterable[Span]) -> bool:
    """Whether labels are phones rather than words, by their spelling and mean duration."""
    speech = [span for span in create_transcript(phones=spans).phone_spans if span.label != SILENCE]
    if sum(span.end - span.start for span in speech) < MAX_MEAN_PHONE_S * len(speech):
        return sum(bool(_WORD.fullmatch(span.label)) for span in speech) < MIN_WORD_FRACTION * len(speech)
    return all(_ARPABET.fullmatch(s.label) for s in speech) and any(len(s.label) > 1 for s in speech)


def classify_spans(spans: Sequence[Span]) -> Transcript:
    """A transcript from one level of labels, which may be phrases, words or phones."""
    if any(len(span.label.split()) > 1 for span in spans):
        return Transcript(
            spelling.split_words(" ".join(s.label for s in sorted(spans, key=lambda s: s.start)))
        )
    return create_transcript(phones=spans) if are_phones(spans) else create_transcript(words=spans)


def _parse_times(fields: Sequence[str]) -> list[float]:
    return [float(field.replace(",", ".")) for field in fields]


def parse_spans(path: Path, lines: Iterable[Line], rate: float) -> list[Span]:
    """Lines of `start end label` with `rate` units per second, as in TIMIT and GRID."""
    spans = []
    for number, fields in lines:
        try:
            (start, end), label = _parse_times(fields[:2]), fields[2]
        except ValueError, IndexError:
            raise SepcliError(f"{path}, line {number}: expected a start, an end and a label") from None
        spans.append(check_span(Span(start / rate, end / rate, label), f"{path}, line {number}"))
    return spans


def parse_ctm(path: Path, lines: Iterable[Line]) -> dict[str, dict[str, Transcript]]:
    """Transcripts by recording and channel, from `recording channel start duration label [confidence]`.

    Between `<ALT_BEGIN>` and `<ALT_END>` only the first alternative counts. `@` is the empty word.
    """
    recordings: dict[str, dict[str, list[Span]]] = {}
    is_later_alternative = False
    for number, fields in lines:
        label = "".join(fields[4:5])
        if label.upper() in ("<ALT_BEGIN>", "<ALT>", "<ALT_END>"):
            is_later_alternative = label.upper() == "<ALT>"
        elif not (fields[0].startswith(";;") or is_later_alternative or label == "@"):
            location = f"{path}, line {number}"
            try:
                (start, duration), label = _parse_times(fields[2:4]), fields[4]
            except ValueError, IndexError:
                raise SepcliError(
                    f"{location}: expected recording, channel, start, duration, label"
                ) from None
            span = check_span(Span(start, start + duration, label), location)
            recordings.setdefault(fields[0], {}).setdefault(fields[1], []).append(span)
    if is_later_alternative:
        raise SepcliError(f"{path}: its last <ALT> has no <ALT_END>")
    has_phones = are_phones(
        s for channels in recordings.values() for spans in channels.values() for s in spans
    )
    return {
        recording: {
            channel: create_transcript(phones=spans) if has_phones else create_transcript(words=spans)
            for channel, spans in channels.items()
        }
        for recording, channels in recordings.items()
    }
