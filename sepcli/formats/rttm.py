"""RTTM, the diarisers' format for who speaks when."""

import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

from sepcli.errors import SepcliError
from sepcli.formats.tables import parse_number
from sepcli.formats.text import read_lines
from sepcli.models.labels import Span

_OTHER_TYPES = re.compile(
    r"SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-LEX|NON-SPEECH|FILLER|EDIT|IP|SU|CB|A/P|SPKR-INFO",
    re.IGNORECASE,
)
_FIRST_FIELD = re.compile(r'"?([^\s",;]*)"?(.?)')


def read_rttm(path: Path) -> dict[str, list[Span]]:
    """Each recording's turns in order of time, labelled with their speakers. Empty turns are left out."""
    turns: dict[str, list[Span]] = {}
    has_title = False
    for number, line in enumerate(map(str.strip, read_lines(path)), 1):
        location = f"{path}, line {number}"
        kind, separator = _FIRST_FIELD.findall(line)[0]
        if not kind or kind.startswith("#") or _OTHER_TYPES.fullmatch(kind):
            continue
        if kind == "SPEAKER" or (kind.upper() == "SPEAKER" and (turns or "<" in line)):
            id, turn = _parse_turn(line, separator, location)
            turns.setdefault(id, []).extend([turn] if turn.end > turn.start else [])
        elif turns:
            raise SepcliError(f"{location}: {kind[:40]!r} is not an RTTM type; a turn starts with SPEAKER")
        else:
            has_title = True
    if has_title and not turns:
        raise SepcliError(f"{path}: has no SPEAKER lines, so is not RTTM")
    return {id: sorted(spans, key=lambda span: (span.start, span.end)) for id, spans in turns.items()}


def _parse_turn(line: str, separator: str, location: str) -> tuple[str, Span]:
    """Fields are split at what follows the first one, since spreadsheets write tabs, commas or semicolons."""
    fields = line.split(separator) if separator in (",", ";", "\t") else []
    fields = [field.strip() for field in (fields if len(fields) >= 8 else line.strip('"').split())]
    fields = [field[1:-1] if len(field) > 1 and field[0] == field[-1] == '"' else field for field in fields]
    if len(fields) > 10 and fields[6] == fields[-2] == fields[-1] == "<NA>" and "<NA>" not in fields[7:-2]:
        fields[7:-2] = [" ".join(fields[7:-2])]  # a name that was typed with spaces
    if len(fields) < 8 or any(fields[10:]) or fields[7].upper() in ("", "<NA>"):
        raise SepcliError(
            f"{location}: expected SPEAKER recording channel start duration <NA> <NA> name <NA> <NA>"
        )
    start = parse_number(fields[3], f"{location}: the start")
    duration = parse_number(fields[4], f"{location}: the duration")
    if duration < 0:
        raise SepcliError(f"{location}: the duration is negative")
    if start + duration == math.inf:
        raise SepcliError(f"{location}: start={start:g} and duration={duration:g} are too large")
    spelled_name = unquote(fields[5])
    name = spelled_name if _replace_spaces(spelled_name) == fields[7] else fields[7]
    return fields[1], Span(max(start, 0.0), start + duration, name)


def _replace_spaces(text: str) -> str:
    """RTTM has no quoting, so white space in a field becomes underscores."""
    return re.sub(r"\s", "_", text)


def get_by_recording_id[Value](turns: Mapping[str, Value], id: str) -> Value | None:
    """The turns of the recording `id`, which a diarizer may have named without its directories."""
    name = PurePosixPath(id).name
    keys = (id, _replace_spaces(id), name, _replace_spaces(name))
    return next((turns[key] for key in keys if key in turns), None)


def format_rttm(id: str, turns: Iterable[Span]) -> str:
    """The RTTM text of one recording's turns.

    A name with spaces is also percent-encoded in the orthography field, from which `read_rttm` restores it.
    """
    lines = []
    for turn in turns:
        name = _replace_spaces(turn.label)
        orthography = "<NA>" if name == turn.label else quote(turn.label, errors="replace")
        lines.append(
            f"SPEAKER {_replace_spaces(id)} 1 {turn.start:.3f} {turn.end - turn.start:.3f} "
            f"{orthography} <NA> {name} <NA> <NA>\n"
        )
    return "".join(lines)
