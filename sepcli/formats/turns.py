"""Read speaker turns from RTTM, TextGrid or Audacity label files."""

import re
import unicodedata
from pathlib import Path

from sepcli.errors import SepcliError
from sepcli.formats import audacity, textgrid
from sepcli.formats.rttm import get_by_recording_id, read_rttm
from sepcli.formats.text import read_lines, read_text
from sepcli.models.labels import Span
from sepcli.runtime import atomic

_RTTM_OR_EMPTY = re.compile(r"\bSPEAKER\b|\A\s*\Z", re.IGNORECASE)
_SUFFIXES = (".rttm", ".textgrid", ".txt")


def read_turns(path: Path) -> dict[str, list[Span]]:
    """Each recording's turns in order of time, from a file, a stream, or the label files below a directory.

    RTTM names its recordings. In the other formats the id is the file's relative path without its extension.
    """
    if path == atomic.STREAM or not path.is_dir():
        return _read_file(atomic.get_seekable_path(path), path.stem)
    turns: dict[str, list[Span]] = {}
    sources: dict[str, Path] = {}
    for file in list_turn_files(path):
        for id, spans in _read_file(file, file.relative_to(path).with_suffix("").as_posix()).items():
            source = sources.setdefault(id, file)
            if turns.setdefault(id, spans) != spans:
                raise SepcliError(
                    f"{source} and {file} give different turns for {id}; remove one, or name one"
                )
    if not turns:
        raise SepcliError(f"{path}: holds no turns in .rttm, .TextGrid or Audacity .txt files")
    return turns


def select_turns(all_turns: dict[str, list[Span]], path: Path, id: str, recording_count: int) -> list[Span]:
    """The turns of `id` in `read_turns(path)`. A lone recording takes a file's only turns, whatever their id."""
    turns = get_by_recording_id(all_turns, id)
    if turns is None and len(all_turns) == recording_count == 1 and not path.is_dir():
        (turns,) = all_turns.values()
    if turns is None:
        raise SepcliError(
            f"{id}: has no turns in {path}, whose file name, or second field in RTTM, must be {id}"
        )
    return turns


def list_turn_files(path: Path) -> list[Path]:
    """The files that `read_turns(path)` reads. In a directory, text files other than labels are ignored."""
    if path == atomic.STREAM or not path.is_dir():
        return [path]
    return [
        file
        for file in sorted(path.rglob("[!.]*"))
        if file.suffix.lower() in _SUFFIXES
        and file.is_file()
        and (file.suffix.lower() != ".txt" or _is_audacity_file(file))
    ]


def _is_audacity_file(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return audacity.find_first_label(file.read(4096).splitlines()) is not None


def _read_file(path: Path, id: str) -> dict[str, list[Span]]:
    if path.suffix.lower() == ".textgrid" or textgrid.has_textgrid_header(path):
        turns = {id: textgrid.read_turns(path)}
    elif _is_audacity_file(path):
        turns = {id: audacity.parse_labels(path, read_lines(path))}
    elif path.suffix.lower() == ".rttm" or _RTTM_OR_EMPTY.search(read_text(path)):
        turns = read_rttm(path)
    else:
        raise SepcliError(
            f"{path}: is not RTTM, a TextGrid, or Audacity labels (start, end, name, between tabs)"
        )
    return {id: _normalize_turns(path, spans) for id, spans in turns.items()}


def _normalize_turns(path: Path, spans: list[Span]) -> list[Span]:
    """Without point labels, with times in whole microseconds, and with one spelling of each name."""
    turns = []
    for span in spans:
        start, end = round(span.start, 6), round(span.end, 6)
        if end > start:
            if not (name := " ".join(unicodedata.normalize("NFC", span.label).split())):
                raise SepcliError(f"{path}: the label at {start:g} s has no text; give it a speaker's name")
            turns.append(Span(start, end, name))
    return sorted(set(turns), key=lambda turn: (turn.start, turn.end, turn.label))
