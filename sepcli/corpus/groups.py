"""Group a corpus by a label other than the speaker, so that a model is trained for each label."""

import csv
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sepcli.corpus.entry import Entry, check_speakers
from sepcli.errors import SepcliError
from sepcli.formats.tables import normalize_column_name
from sepcli.formats.text import read_lines

_SEX_TABLES = ("spk2gender", "SPEAKERS.TXT")
_HEADERS = ("speaker", "speakerid", "id", "name"), ("label", "group", "sex", "gender")
_SEXES = {"f": "f", "female": "f", "m": "m", "male": "m"}
_SEX_PREFIXED_NAME = re.compile(r"[fm][a-z]{3}\d/s[aix]\d+|([fm]\w{2,4})/(an|cen)\d+-\1-b", re.IGNORECASE)
"""A speaker and a file as TIMIT and AN4 name them, with the sex as the first letter."""


def read_labels(path: Path) -> dict[str, list[str]]:
    """Each case-folded name's label, once for every row that has it. Sexes become `f` and `m`.

    Kaldi's tables have no header, so the columns are the first two unless a row names them.
    A title is only a row that names nobody.
    """
    lines = [line for line in read_lines(path) if line.strip() and not line.startswith(("; ", "#"))]
    line_counts = {mark: sum(mark in line for line in lines) for mark in "|\t;,"}
    separator = max(line_counts, key=line_counts.__getitem__)
    if 2 * line_counts[separator] <= len(lines):
        separator, lines = " ", [" ".join(line.split()) for line in lines]
    labels: dict[str, list[str]] = {}
    columns = [0, 1]
    for line in lines:
        try:
            cells = [
                cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            ]
        except csv.Error as error:
            raise SepcliError(f"{path}: is not a table of speakers and labels ({error})") from error
        keys = list(map(normalize_column_name, cells))
        header_columns = [next((keys.index(key) for key in known if key in keys), -1) for known in _HEADERS]
        if min(header_columns) >= 0:
            columns = header_columns
        elif len(cells) > max(columns) and all(cells[column] for column in columns):
            name, label = (cells[column] for column in columns)
            labels.setdefault(name.casefold(), []).append(_SEXES.get(label.lower(), label))
    return labels


def _look_up_label(entry: Entry, labels: Mapping[str, list[str]], table: object) -> str:
    matches = labels.get(entry.id.casefold())
    if not matches:
        check_speakers([entry])
        matches = labels.get(entry.speaker.casefold())
    if not matches:
        raise SepcliError(
            f"{table}: has no label for {entry.speaker}; each row needs a speaker and then a label"
        )
    if len(set(matches)) > 1:
        raise SepcliError(
            f"{table}: gives {entry.speaker} the labels {' and '.join(sorted(set(matches)))}; keep one"
        )
    return matches[0]


def find_sexes(entries: Sequence[Entry], inputs: Sequence[Path]) -> list[str]:
    """Each entry's `f` or `m`, from a table in or above an input, or else from TIMIT's or AN4's names."""
    roots = [Path(os.path.normpath(path.absolute())) for path in inputs]
    directories = {directory: None for root in roots for directory in (root, *root.parents[:3])}
    tables = list(
        filter(Path.is_file, (directory / name for directory in directories for name in _SEX_TABLES))
    )
    if tables:
        labels = {name: rows for table in reversed(tables) for name, rows in read_labels(table).items()}
        return [_look_up_label(entry, labels, tables[0]) for entry in entries]
    for entry in entries:
        if not _SEX_PREFIXED_NAME.fullmatch(f"{entry.speaker}/{entry.path.stem}"):
            raise SepcliError(
                f"{entry.path}: found no {' or '.join(_SEX_TABLES)} that gives the sex of {entry.speaker}; "
                "give --group-by a table of speakers and labels, or `initial` if names start with f or m"
            )
    return [entry.speaker[0].lower() for entry in entries]


def group_entries(entries: Sequence[Entry], by: str, inputs: Sequence[Path]) -> list[Entry]:
    """`entries` with labels for speakers. `by` is `speaker`, `sex`, `folder`, `initial` or a table's path."""
    if by in ("speaker", "initial"):
        check_speakers(entries)
    if by == "speaker":
        return list(entries)
    readable = [entry for entry in entries if not entry.is_unreadable]
    if by == "sex":
        labels = find_sexes(readable, inputs)
    elif by == "folder":
        labels = [
            entry.id.split("/")[-2] if "/" in entry.id else entry.path.parent.name for entry in readable
        ]
    elif by == "initial":
        labels = [entry.speaker[0].lower() for entry in readable]
    else:
        table = read_labels(Path(by))
        labels = [_look_up_label(entry, table, by) for entry in readable]
    relabelled = [replace(entry, speaker=label) for entry, label in zip(readable, labels, strict=True)]
    return relabelled + [entry for entry in entries if entry.is_unreadable]
