"""HTK's label files and master label files (the HTK Book, chapter 6), and other tools' `.lab` files."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from sepcli.errors import SepcliError
from sepcli.formats import labels, spelling
from sepcli.formats.labels import Line
from sepcli.models.labels import Span, Transcript
from sepcli.models.source import SILENCE

TIME_UNITS_PER_SECOND = 10_000_000
MIN_MEAN_LABEL_S = 0.005
"""Labels that are shorter on average have times in another unit, such as samples or milliseconds."""
_INTEGER = re.compile(r"[0-9]{1,18}")
_DECIMAL = re.compile(r"[0-9]{1,18}(?:[.,][0-9]+)?")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?", re.IGNORECASE)
_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|(.))")
_STATE = re.compile(r".+\[\d+\]|s\d+")
"""What `HVite -f` writes at the lowest level."""
_TRIPHONE = re.compile(r"[^+]+\+[^+]+")


def unescape(text: str, location: str) -> str:
    r"""Resolve HTK's escapes: `\'` for a character, and `\303` for a byte of UTF-8."""
    if "\\" not in text:
        return text
    try:
        return _ESCAPE.sub(lambda match: match[2] or bytes([int(match[1], 8)]), text.encode()).decode()
    except UnicodeDecodeError:
        raise SepcliError(f"{location}: the octal escapes in {text[:40]} are not UTF-8") from None


def _parse_names(path: Path, number: int, fields: Sequence[str]) -> list[str]:
    """The names in `name [score] {name [score]}`. A number is a score only directly after a name."""
    names: list[str] = []
    follows_name = False
    for field in fields:
        follows_name = not (follows_name and _NUMBER.fullmatch(field))
        if follows_name:
            is_quoted = len(field) > 2 and field[0] == field[-1] and field[0] in "'\""
            names.append(unescape(field[1:-1] if is_quoted else field, f"{path}, line {number}"))
    return names


def _starts_with(pattern: re.Pattern[str], fields: Sequence[str], count: int) -> bool:
    """Whether `count` fields match `pattern` and at least one more follows."""
    return len(fields) > count and all(map(pattern.fullmatch, fields[:count]))


def parse_labels(path: Path, lines: Sequence[Line]) -> Transcript:
    """The first alternative of `[start [end]] name [score] {name [score]}`, or a variant that others write."""
    lines = list(takewhile(lambda line: line[1] != ["///"], lines))
    if header_end := next((index for index, (_, fields) in enumerate(lines, 1) if fields == ["#"]), None):
        return _parse_xlabel(path, lines[header_end:])
    rows = [fields for _, fields in lines]
    if any(_starts_with(_DECIMAL, fields, 2) for fields in rows):
        if any(not _INTEGER.fullmatch(time) for fields in rows for time in fields[:2]):
            return _parse_seconds(path, lines)
        spans = labels.parse_spans(path, lines, TIME_UNITS_PER_SECOND)
        return _parse_levels(path, spans, [_parse_names(path, number, f[2:]) for number, f in lines])
    if len(rows) > 1 and all(_starts_with(_DECIMAL, fields, 1) for fields in rows):
        return _parse_start_times(path, lines)
    has_scores = all(len(f) > 1 and _NUMBER.fullmatch(f[1]) and not f[1].isdigit() for f in rows)
    names = [
        name
        for number, fields in lines
        for field in ([fields] if has_scores else [[field] for field in fields])
        for name in _parse_names(path, number, field)
    ]
    return Transcript(spelling.split_words(" ".join(names)))


def _parse_seconds(path: Path, lines: Sequence[Line]) -> Transcript:
    """WaveSurfer's and Audacity's `start end text`."""
    spans = labels.parse_spans(path, lines, 1)
    if any(span.end > 48 * 3600 for span in spans):
        raise SepcliError(f"{path}: mixes decimal seconds with HTK's units of 100 ns; use one of them")
    return labels.classify_spans(
        [replace(span, label=" ".join(fields[2:])) for span, (_, fields) in zip(spans, lines, strict=True)]
    )


def _parse_xlabel(path: Path, lines: Sequence[Line]) -> Transcript:
    """ESPS's and Festival's `end colour label`, in seconds, after a header that ends with `#`."""
    starts = ["0", *(fields[0] for _, fields in lines)]
    timed_lines = [(number, [start, f[0], *f[2:]]) for start, (number, f) in zip(starts, lines, strict=False)]
    return labels.classify_spans(labels.parse_spans(path, timed_lines, 1))


def _parse_start_times(path: Path, lines: Sequence[Line]) -> Transcript:
    """Each label ends where the next starts. The last has no end, so times are kept only if it is silence."""
    if not all(_INTEGER.fullmatch(fields[0]) for _, fields in lines):
        raise SepcliError(f"{path}: has one decimal time per label, which may be its start or end; give both")
    ends = [fields[0] for _, fields in (*lines[1:], lines[-1])]
    timed_lines = [(number, [f[0], end, *f[1:]]) for end, (number, f) in zip(ends, lines, strict=True)]
    spans = labels.parse_spans(path, timed_lines, TIME_UNITS_PER_SECOND)
    names = [_parse_names(path, number, fields[1:]) for number, fields in lines]
    if spelling.normalize_phone(names[-1][0]) == SILENCE:
        return _parse_levels(path, spans[:-1], names[:-1])
    if not (words := _parse_levels(path, spans, names).words):
        raise SepcliError(f"{path}, line {lines[-1][0]}: the last phone has no end time; give it one")
    return Transcript(words)


def _parse_levels(path: Path, spans: Sequence[Span], names: Sequence[list[str]]) -> Transcript:
    """`names` holds each span's labels from the lowest level up. A higher label stands at its first span."""
    if sum(span.end - span.start for span in spans) < MIN_MEAN_LABEL_S * len(spans):
        raise SepcliError(
            f"{path}: its times are too small for HTK's units of 100 ns; convert them to seconds"
        )
    levels = [_merge_spans(spans, names, level) for level in range(max(map(len, names)))]
    if all(_STATE.fullmatch(span.label) for span in levels[0]):
        del levels[0]
        if not levels:
            raise SepcliError(f"{path}: labels states but not their models; run HVite with -m")
    lowest = levels[0]
    if any(_TRIPHONE.fullmatch(span.label) for span in lowest):  # left-phone+right
        lowest = [replace(span, label=span.label.split("-")[-1].split("+")[0]) for span in lowest]
    if len(levels) == 1:
        return labels.classify_spans(lowest)
    speech = [span for span in lowest if spelling.normalize_phone(span.label) != SILENCE]
    speech_starts = [span.start for span in speech]
    words = []
    for word in levels[-1]:  # a word ends with its last phone that is not silence
        own_speech = speech[bisect_left(speech_starts, word.start) : bisect_left(speech_starts, word.end)]
        words.append(
            replace(word, end=max(s.end for s in own_speech)) if own_speech else replace(word, label=SILENCE)
        )
    is_word_model = len(speech) <= len(words) and not labels.are_phones(lowest)
    return labels.create_transcript(words, () if is_word_model else lowest)


def _merge_spans(spans: Sequence[Span], names: Sequence[list[str]], level: int) -> list[Span]:
    merged: list[Span] = []
    for span, row in zip(spans, names, strict=True):
        if len(row) > level:
            merged.append(replace(span, label=row[level]))
        elif merged:
            merged[-1] = replace(merged[-1], end=max(merged[-1].end, span.end))
    return merged


def parse_mlf(path: Path, lines: Sequence[Line]) -> list[tuple[str, Transcript]]:
    """The file patterns of a master label file, each with its labels."""
    entries: list[tuple[str, list[Line]]] = []
    is_in_entry = False
    for number, fields in lines[1:]:
        if is_in_entry:
            is_in_entry = fields != ["."]
            if is_in_entry:
                entries[-1][1].append((number, fields))
        elif "->" in fields or "=>" in fields:
            raise SepcliError(
                f"{path}, line {number}: directories are not searched from an MLF; give the directory itself"
            )
        else:
            entries.append((" ".join(fields).strip('"'), []))
            is_in_entry = True
    if is_in_entry:
        raise SepcliError(
            f"{path}: the labels of {entries[-1][0]} do not end with a line holding a full stop"
        )
    return [(pattern, parse_labels(path, entry_lines)) for pattern, entry_lines in entries]
