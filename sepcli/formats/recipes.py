"""LibriMix-style recipes: a row for each mixture, with its sources, their gains and its conditions."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, takewhile
from pathlib import Path, PurePosixPath

from sepcli.errors import SepcliError
from sepcli.formats.tables import Row, Table, format_table, normalize_column_name, parse_number, read_table
from sepcli.formats.text import read_lines
from sepcli.runtime import atomic

ID = "mixture_ID"
RATIO = "ratio_dB"
MAX_RATIO_DB = 120
_SOURCE_COLUMNS = {
    "path": "source_{}_path",
    "gain": "source_{}_gain",
    "speaker": "speaker_{}_ID",
    "sex": "speaker_{}_sex",
    "transcript": "source_{}_transcript",
    "utterance": "source_{}_utterance",
}
_WSJ0_LINE = re.compile(r"(?:[^\s,;]+\.\w+[ \t]+[-+]?\d[\d.,e-]*(?:[ \t]+|$)){2,}")
_SEXES = {"f": "F", "female": "F", "woman": "F", "m": "M", "male": "M", "man": "M"}


@dataclass(frozen=True)
class Source:
    """One source of a mixture. Unknown text fields are empty."""

    path: str = ""
    gain: float | None = None
    """Linear, on amplitude. A mixture's sources all have one, or none has."""
    speaker: str = ""
    sex: str = ""
    transcript: str = ""
    utterance: str = ""
    """Its id, where `path` is a Kaldi `wav.scp` or a feature file."""


@dataclass(frozen=True)
class Mixture:
    """A recipe's row."""

    id: str
    sources: tuple[Source, ...] = ()
    noise: Source | None = None
    """Is added to the mixture, but is not a source to recover."""
    ratio_db: float | None = None
    """The level of the first source against the second."""
    others: dict[str, str] = field(default_factory=dict)
    """The columns that sepcli does not interpret."""


def normalize_sex(label: str) -> str:
    """`F` or `M` for their usual spellings; any other label as it is."""
    return _SEXES.get(label.casefold().rstrip("."), label)


def is_recipe_file(path: Path) -> bool:
    """Whether the input `path` is a recipe rather than a corpus."""
    return path.suffix.lower() in (".csv", ".tsv") or atomic.is_stream(path) or _is_wsj0_list(path)


def _is_wsj0_list(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return any(_WSJ0_LINE.fullmatch(line.strip()) for line in file.read(4096).splitlines()[:5])


def _read_wsj0_list(path: Path) -> list[Mixture]:
    """wsj0-2mix's lines of `path level path level`, in dB. Ids are the file names that its script gives."""
    mixtures: dict[str, Mixture] = {}
    for line_number, line in enumerate(read_lines(path), 1):
        if not (fields := line.split()) or fields[0].startswith("#"):
            continue
        location = f"{path}, line {line_number}"
        if len(fields) != 4:
            raise SepcliError(f"{location}: expected two paths, each followed by its level in dB")
        first, second = (PurePosixPath(field.replace("\\", "/")) for field in fields[::2])
        first_db, second_db = (parse_number(field, f"{location}: a level") for field in fields[1::2])
        if abs(first_db - second_db) > MAX_RATIO_DB:
            raise SepcliError(f"{location}: the levels must be within {MAX_RATIO_DB} dB of each other")
        id = f"{first.stem}_{fields[1]}_{second.stem}_{fields[3]}"
        sources = tuple(Source(str(source), speaker=source.parent.name) for source in (first, second))
        mixtures[id] = Mixture(id, sources, ratio_db=first_db - second_db)
    return list(mixtures.values())


def read_recipe(path: Path, *, need_paths: bool = True) -> list[Mixture]:
    """The mixtures of a recipe. Without `need_paths`, ids and conditions are enough."""
    if _is_wsj0_list(path):
        return _read_wsj0_list(path)
    table = read_table(path, [ID, "source_1_path", "source_2_path"] if need_paths else [ID])
    numbers = list(
        takewhile(lambda n: any(table.has(c.format(n)) for c in _SOURCE_COLUMNS.values()), count(1))
    )
    known_columns = [ID, RATIO, "noise_path", "noise_gain"]
    known_columns += [column.format(n) for n in numbers for column in _SOURCE_COLUMNS.values()]
    others = [
        column
        for column in table.columns
        if normalize_column_name(column) not in set(map(normalize_column_name, known_columns))
    ]
    mixtures = []
    for id, row in _iterate_rows_by_id(path, table):
        columns = [{name: column.format(n) for name, column in _SOURCE_COLUMNS.items()} for n in numbers]
        while len(columns) > 2 and not any(map(row.get, columns[-1].values())):
            columns.pop()
        has_gains = any(row.get(names["gain"]) for names in columns)
        sources = tuple(
            Source(
                row.get_text(names["path"]) if need_paths else row.get(names["path"]),
                row.get_number(names["gain"]) if has_gains else None,
                _normalize_speaker_id(row.get(names["speaker"])),
                normalize_sex(row.get(names["sex"])),
                row.get(names["transcript"]),
                row.get(names["utterance"]),
            )
            for names in columns
        )
        noise = (
            Source(row.get("noise_path"), _parse_optional_number(row, "noise_gain"))
            if row.get("noise_path")
            else None
        )
        ratio_db = _parse_optional_number(row, RATIO)
        if abs(ratio_db or 0) > MAX_RATIO_DB:
            raise SepcliError(f"{row.location}: {RATIO} must be within ±{MAX_RATIO_DB} dB")
        mixtures.append(Mixture(id, sources, noise, ratio_db, {name: row.get(name) for name in others}))
    return mixtures


def _normalize_speaker_id(name: str) -> str:
    """pandas saves LibriSpeech's speaker 1088 as 1088.0 once the column has a gap."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", name)


def _parse_optional_number(row: Row, column: str) -> float | None:
    return row.get_number(column) if row.get(column) else None


def build_recipe_row(mixture: Mixture) -> dict[str, object]:
    """The non-empty cells of the mixture's row, by column."""
    row: dict[str, object] = {ID: mixture.id}
    for n, source in enumerate(mixture.sources, 1):
        row |= {column.format(n): getattr(source, name) for name, column in _SOURCE_COLUMNS.items()}
    if mixture.noise:
        row |= {"noise_path": mixture.noise.path, "noise_gain": mixture.noise.gain}
    row[RATIO] = "" if mixture.ratio_db is None else f"{mixture.ratio_db:z.12g}"
    return {column: value for column, value in (row | mixture.others).items() if value not in ("", None)}


def format_recipe(mixtures: Iterable[Mixture]) -> str:
    """The CSV text of a recipe. Columns that would be empty are left out."""
    return format_table(map(build_recipe_row, mixtures))


def read_speaker_pairs(path: Path) -> dict[str, tuple[str, str]]:
    """The two speakers of each mixture, by its id."""
    table = read_table(path, [ID, "speaker_1_ID", "speaker_2_ID"])
    return {
        id: (
            _normalize_speaker_id(row.get_text("speaker_1_ID")),
            _normalize_speaker_id(row.get_text("speaker_2_ID")),
        )
        for id, row in _iterate_rows_by_id(path, table)
    }


def _iterate_rows_by_id(path: Path, table: Table) -> Iterator[tuple[str, Row]]:
    if not table.rows:
        raise SepcliError(f"{path}: no mixtures below the header")
    seen = set()
    for row in table.rows:
        if (id := row.get_text(ID)) in seen:
            raise SepcliError(f"{row.location}: the id {id!r} is used twice; give each mixture its own")
        seen.add(id)
        yield id, row
