"""CSV tables, read as spreadsheets save them and written so that spreadsheets leave text as text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sepcli.errors import SepcliError
from sepcli.formats.text import read_text

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 50

_NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")


def normalize_column_name(name: str) -> str:
    """What identifies a column, whatever its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold()


def parse_number(text: str, location: str, *, decimal_comma: bool = True) -> float:
    """A finite number with a decimal point or comma. `1,234` is ambiguous unless `decimal_comma` is set."""
    plain = text.replace("−", "-")
    if not decimal_comma and _THOUSANDS.fullmatch(plain):
        raise SepcliError(f"{location} is {text!r}, which is ambiguous; write it with a decimal point")
    if _NUMBER.fullmatch(plain) and math.isfinite(value := float(plain.replace(",", "."))):
        return value
    raise SepcliError(f"{location} is {text[:40]!r}, which is not a plain number such as 1.5")


@dataclass(frozen=True)
class Row:
    """A table's row. Columns are named in any letter case."""

    location: str
    """The file and line, for messages."""
    values: Sequence[str]
    positions: Mapping[str, int]
    """Where each `normalize_column_name` is in `values`."""
    decimal_comma: bool

    def get(self, column: str) -> str:
        """The cell, or "" if the table has no such column."""
        position = self.positions.get(normalize_column_name(column), len(self.values))
        return self.values[position] if position < len(self.values) else ""

    def get_text(self, column: str) -> str:
        """A cell that must be filled in."""
        if not (value := self.get(column)):
            raise SepcliError(f"{self.location}: {column} is empty")
        return value

    def get_number(self, column: str) -> float:
        """A cell that must hold a number."""
        return parse_number(
            self.get_text(column), f"{self.location}: {column}", decimal_comma=self.decimal_comma
        )


@dataclass(frozen=True)
class Table:
    """`columns` are spelt as in the file."""

    columns: list[str]
    rows: list[Row]

    def has(self, column: str) -> bool:
        return normalize_column_name(column) in map(normalize_column_name, self.columns)


def read_table(path: Path, required: Sequence[str]) -> Table:
    """The rows below the first line that names all the `required` columns, without the empty ones."""
    lines = io.StringIO(read_text(path), newline="").readlines()
    start, separator = _find_header(path, lines, required)
    records = _parse_records(path, lines, start, separator)
    _, header = next(records)
    positions: dict[str, int] = {}
    for position, key in enumerate(map(normalize_column_name, header)):
        if key and positions.setdefault(key, position) != position:
            raise SepcliError(f"{path}: two columns are named {header[position]}; rename one")
    rows = []
    for location, values in records:
        if any(values[len(header) :]):
            raise SepcliError(
                f"{location}: more cells than columns; put quotes around a cell with {separator!r}"
            )
        if any(values) and values != header:  # tables joined with `cat` repeat their header
            rows.append(Row(location, values, positions, decimal_comma=separator == ";"))
    return Table([header[position] for position in positions.values()], rows)


def _find_header(path: Path, lines: list[str], required: Sequence[str]) -> tuple[int, str]:
    """The header's line, and the separator that splits it into the most columns."""
    missing = list(required)
    for index, line in enumerate(islice(lines, MAX_TITLE_LINES)):
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            keys = set(map(normalize_column_name, line.split(separator)))
            missing_here = [column for column in required if normalize_column_name(column) not in keys]
            if not missing_here:
                return index, separator
            missing = min(missing, missing_here, key=len)
    raise SepcliError(f"{path}: no column {' or '.join(missing)}; the header must name {', '.join(required)}")


def _parse_records(
    path: Path, lines: list[str], start: int, separator: str
) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    line_count = 0
    try:
        for cells in reader:
            location = f"{path}, line {start + line_count + 1}"
            if sum(line.count('"') for line in lines[start + line_count : start + reader.line_num]) % 2 and (
                reader.line_num > line_count + 1
            ):
                raise SepcliError(f"{location}: a quotation mark is never closed")
            line_count = reader.line_num
            yield location, [_from_cell(cell) for cell in cells]
    except csv.Error as error:
        raise SepcliError(
            f"{path}, line {start + line_count + 1}: {error}; is a quotation mark left open?"
        ) from error


def _needs_guard(text: str) -> bool:
    """Whether a spreadsheet would take `text` for a formula, or our reader would trim it."""
    bare = text.lstrip("'")
    return bare != bare.strip() or (bare.startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(bare))


def _from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_guard(cell) else cell.strip()


def _to_cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _needs_guard(value) else value


def format_table(rows: Iterable[Mapping[str, object]], columns: Sequence[str] = ()) -> str:
    """CSV with `columns`, or else each key in order of appearance. None and absent keys give empty cells.

    Text that looks like a formula gets a leading apostrophe, which `read_table` takes off again.
    """
    rows = list(rows)
    columns = columns or list({column: None for row in rows for column in row})
    records: list[Sequence[object]] = [columns, *([row.get(column) for column in columns] for row in rows)]
    lines = []
    for cells in records:
        line = io.StringIO()
        csv.writer(line).writerow(map(_to_cell, cells))  # its own line end makes it quote both CR and LF
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    return "".join(lines)
