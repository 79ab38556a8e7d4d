"""Audacity's label files: lines of start, end and text, separated by tabs, with times in seconds."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from sepcli.errors import SepcliError
from sepcli.formats.labels import check_span
from sepcli.formats.tables import parse_number
from sepcli.models.labels import Span

_TIME = r"(-?[0-9]+(?:[.,][0-9]+)?)"
_LABEL = re.compile(rf"\s*{_TIME}[ \t]+{_TIME}(?:[ \t](.*))?")
_FIRST_LABEL = re.compile(rf"\s*(?:{_TIME} *\t *{_TIME}|[0-9]+\.[0-9]+ +[0-9]+\.[0-9]+)(?:[ \t].*)?")
"""Stricter than `_LABEL`, so that a sentence that starts with two numbers is not a label."""
_DAMAGED_LABEL = re.compile(r"^[^\t]*\t\W*\d|^\W*\d[^\t]*\t[^\t]")
"""A number in either time column: such a line is no title, and must parse."""
_MAX_TITLE_LINES = 5


def find_first_label(lines: Sequence[str]) -> int | None:
    """The index of the first label, after any title or header. None if `lines` are not a label file."""
    indices = [index for index, line in enumerate(lines) if line.strip()][: _MAX_TITLE_LINES + 1]
    return next((index for index in indices if _FIRST_LABEL.fullmatch(lines[index])), None)


def parse_labels(path: Path, lines: Sequence[str]) -> list[Span]:
    """The labels, including point labels. A line that starts with a backslash is a frequency range."""
    spans = []
    first_index = find_first_label(lines) or 0
    for line_number, line in enumerate(lines, 1):
        if line_number <= first_index and not _DAMAGED_LABEL.search(line):
            continue
        location = f"{path}, line {line_number}"
        if match := _LABEL.fullmatch(line):
            start, end = (parse_number(time, f"{location}: a time") for time in match.group(1, 2))
            spans.append(check_span(Span(max(start, 0), max(end, 0), (match[3] or "").strip()), location))
        elif line.strip() and not line.startswith("\\"):
            raise SepcliError(f"{location}: expected a start and an end in seconds and a label, between tabs")
    return spans


def format_labels(spans: Iterable[Span]) -> str:
    """The text of a label file."""
    return "".join(f"{span.start:.6f}\t{span.end:.6f}\t{span.label}\n" for span in spans)
