"""Score files: JSON, which can be merged, and CSV with a row for each source."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path
from threading import Lock
from typing import Any

from sepcli.corpus.entry import check_unique
from sepcli.errors import SepcliError
from sepcli.formats.tables import Row, format_table, normalize_column_name, read_table
from sepcli.formats.text import read_text
from sepcli.metrics import summary, tables
from sepcli.metrics.measures import AVERAGED_KEYS, TITLES
from sepcli.metrics.summary import DIARIZATION_FIELDS, Means, MixtureScores, compute_means
from sepcli.runtime import atomic, journal
from sepcli.runtime.shards import Shard, check_complete
from sepcli.storage.provenance import System, parse_record

MAX_JSON_BYTES = 2**31
MAX_MAGNITUDE = 1e12
"""No score, duration or count is larger; the bound keeps sums of squares finite."""
_COUNT_KEYS = ("words", "word_errors")
_NUMBER_KEYS = (*AVERAGED_KEYS, "level_db", *_COUNT_KEYS)
_TEXT_KEYS = ("source", "track", "speaker", "sex", "track_speaker", "transcript", "heard", "utterance")
_OBSOLETE_KEY = "sar_improvement"
"""Format version 1 has it. It is ignored, since a mixture's own SAR is not defined."""
_CSV_COLUMNS = frozenset(
    map(
        normalize_column_name, ("id", *_TEXT_KEYS, *_NUMBER_KEYS, *DIARIZATION_FIELDS, *TITLES, _OBSOLETE_KEY)
    )
)
"""The keys of the CSV columns that are not conditions."""

type Intervals = dict[str, tuple[float, float] | None]


@dataclass(frozen=True)
class ScoreReport:
    """The scores of one system."""

    mixtures: Sequence[MixtureScores]
    settings: dict[str, Any]
    """The options that the scores depend on. A CSV file has none."""
    skipped: Sequence[str] = ()
    """The ids that could not be scored."""
    shard: Shard | None = None
    system: System | None = None
    """The provenance of the result that was scored, if it records one."""
    probes: dict[str, str] = field(default_factory=dict)
    """In a shard: fingerprints of the whole job's first results and references, which all its shards share."""

    def compute_means(self) -> Means:
        """Each measure's mean over all mixtures."""
        return compute_means(self.mixtures)

    def compute_intervals(self) -> Intervals:
        """Each mean's 95% confidence interval; None where there are too few independent mixtures."""
        return _compute_intervals(self.mixtures)

    def format_table(self, *, each: bool = False) -> str:
        """The means as text. `each` adds a row for each mixture."""
        return tables.format_summary(self.mixtures, by=self.settings.get("by", ()), each=each)

    def format_json(self) -> str:
        """Every score, with the means and confidence intervals overall and by condition."""
        conditions = [(name,) for name in summary.list_conditions(self.mixtures, self.settings.get("by", ()))]
        groups: dict[str, dict[str, Means]] = {}
        group_intervals: dict[str, dict[str, Intervals]] = {}
        for names in (*conditions, (summary.TALKERS, summary.RATIO)):
            for labels, members in summary.group_scores(self.mixtures, *names).items():
                name, label = ",".join(names), ",".join(labels)
                groups.setdefault(name, {})[label] = {"count": len(members)} | compute_means(members)
                group_intervals.setdefault(name, {})[label] = _compute_intervals(members)
        content = {
            "mixtures": [{"id": m.id, **compute_means([m]), **_build_record(m)} for m in self.mixtures],
            "mean": self.compute_means(),
            "intervals": self.compute_intervals(),
            "groups": groups,
            "group_intervals": group_intervals,
            "system": self.system and self.system.to_json(),
            "settings": self.settings,
            "skipped": self.skipped,
            "shard": self.shard and asdict(self.shard),
            "probes": self.probes,
        }
        return json.dumps(content, indent=1, allow_nan=False) + "\n"

    def format_csv(self) -> str:
        """A row for each source, with its mixture's conditions and DER. Undefined measures are empty."""
        rows = []
        for mixture in self.mixtures:
            diarization = compute_means([MixtureScores("", [], diarization=mixture.diarization)])
            conditions = {
                f"recipe_{name}" if normalize_column_name(name) in _CSV_COLUMNS else name: label
                for name, label in mixture.conditions.items()
            }
            rows += [
                {
                    "id": mixture.id,
                    **conditions,
                    **source,
                    **diarization,
                    **(mixture.diarization or {}),
                }
                for source in mixture.sources or [{"source": None}]
            ]
        return format_table(rows)


def _compute_intervals(mixtures: Sequence[MixtureScores]) -> Intervals:
    return {
        key: estimate.interval for key, estimate in summary.estimate_means(mixtures, list(TITLES)).items()
    }


def _build_record(mixture: MixtureScores) -> dict[str, Any]:
    return {name: value for name, value in vars(mixture).items() if value is not None}


def is_json(path: Path) -> bool:
    """Whether the input is a JSON score file, not a result."""
    if path.is_dir() and path != atomic.STREAM:
        return False
    with atomic.get_seekable_path(path).open("rb") as file:
        return file.read(64).lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"{") or path.suffix.lower() == ".json"


def _check_type(name: str, value: Any, expected: type) -> Any:
    if not isinstance(value, expected):
        raise ValueError(f"{name}={value!r:.40} must be of type {expected.__name__}")
    return value


def _check_number(name: str, value: Any, minimum: float = -MAX_MAGNITUDE) -> float:
    if type(value) not in (int, float) or not minimum <= value <= MAX_MAGNITUDE:
        raise ValueError(f"{name}={value!r:.40} must be a number from {minimum:g} to {MAX_MAGNITUDE:g}")
    return value


def _check_texts(name: str, values: Any) -> list[str]:
    return [_check_type(name, value, str) for value in _check_type(name, values, list)]


def _parse_source(record: Any) -> dict[str, Any]:
    source = {
        key: value
        for key, value in _check_type("source", record, dict).items()
        if key in (*_TEXT_KEYS, *_NUMBER_KEYS)
    }
    for key, value in source.items():
        if key in _COUNT_KEYS:
            if _check_number(key, value, 0) % 1:
                raise ValueError(f"{key}={value} must be an integer")
        elif key in _NUMBER_KEYS:
            source[key] = value if value is None else _check_number(key, value)
        elif value is not None or key != "track":
            _check_type(key, value, str)
    return source


def _parse_mixture(record: Any) -> MixtureScores:
    """Validate one element of `mixtures`. Raises `ValueError` or `KeyError`."""
    id = _check_type("id", _check_type("mixture", record, dict)["id"], str)
    try:
        conditions = _check_type("conditions", record["conditions"], dict)
        _check_texts("conditions", list(conditions.values()))
        _check_number(summary.RATIO, float(conditions.get(summary.RATIO, 0)))
        if (diarization := record.get("diarization")) is not None:
            _check_type("diarization", diarization, dict)
            diarization = {
                name: round(_check_number(name, diarization[name], 0), 9) for name in DIARIZATION_FIELDS
            }
        sources = list(map(_parse_source, _check_type("sources", record["sources"], list)))
        return MixtureScores(id, sources, conditions, _check_texts("notes", record["notes"]), diarization)
    except ValueError as error:
        raise ValueError(f"mixture {id}: {error}") from error


def _parse_shard(record: Any) -> Shard | None:
    if record is None:
        return None
    index, count = (
        _check_type(f"shard.{key}", _check_type("shard", record, dict)[key], int)
        for key in ("index", "count")
    )
    if not 1 <= index <= count <= Shard.MAX_COUNT:
        raise ValueError(f"shard={index}/{count} must have 1 <= index <= count <= {Shard.MAX_COUNT}")
    return Shard(index, count, _check_type("shard.whole", record["whole"], str))


def _parse_finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"{text:.40} is not a finite number")
    return value


def read_json(path: Path) -> ScoreReport:
    """Read and validate the output of `ScoreReport.format_json`."""
    text = read_text(atomic.get_seekable_path(path), MAX_JSON_BYTES)
    try:
        content = _check_type(
            "content", json.loads(text, parse_float=_parse_finite, parse_constant=_parse_finite), dict
        )
        mixtures = list(map(_parse_mixture, _check_type("mixtures", content["mixtures"], list)))
        settings, system = _check_type("settings", content["settings"], dict), content.get("system")
        _check_texts("settings.by", settings.get("by", []))
        return ScoreReport(
            mixtures,
            settings,
            _check_texts("skipped", content["skipped"]),
            _parse_shard(content["shard"]),
            system if system is None else parse_record(System, system),
            _check_type("probes", content.get("probes", {}), dict),
        )
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
        raise SepcliError(
            f"{atomic.get_display_name(path)}: is not a whole score file ({cause}); make one with sepcli score --json"
        ) from error


def _parse_csv_row(row: Row, condition_columns: Sequence[str]) -> MixtureScores:
    conditions = {name: row.get(name) for name in condition_columns if row.get(name)}
    if summary.RATIO in conditions:
        conditions[summary.RATIO] = f"{row.get_number(summary.RATIO):zg}"
    source: dict[str, Any] = {key: row.get(key) for key in _TEXT_KEYS if row.get(key)}
    source |= {key: row.get_number(key) for key in _NUMBER_KEYS if row.get(key)}
    if not row.get("speech_s"):
        row.get_text("source")  # refuses a row of totals that a spreadsheet added
    record = {
        "id": row.get_text("id"),
        "conditions": conditions,
        "notes": [],
        "sources": [source] if source else [],
    }
    diarization = {name: row.get_number(name) for name in DIARIZATION_FIELDS} if row.get("speech_s") else None
    try:
        return _parse_mixture(record | {"diarization": diarization})
    except ValueError as error:
        raise SepcliError(f"{row.location}: {error}") from error


def read_csv(path: Path) -> ScoreReport:
    """Read and validate the output of `ScoreReport.format_csv`, in any order of rows."""
    table = read_table(atomic.get_seekable_path(path), ["id", "source"])
    standard_names = {
        normalize_column_name(name): name for name in (summary.SEX_PAIR, summary.TALKERS, summary.RATIO)
    }
    columns = [
        standard_names.get(normalize_column_name(name), name)
        for name in table.columns
        if normalize_column_name(name) not in _CSV_COLUMNS
    ]
    check_unique((f"{row.get_text('id')} {row.get('source')}".strip(), row.location) for row in table.rows)
    mixtures: dict[str, MixtureScores] = {}
    for row in sorted(table.rows, key=lambda row: (row.get("id"), row.get("source"))):
        mixture = _parse_csv_row(row, columns)
        if mixtures.setdefault(mixture.id, mixture) is not mixture:
            mixtures[mixture.id].sources.extend(mixture.sources)
    return ScoreReport(list(mixtures.values()), {})


def _check_same_origin(reports: Sequence[tuple[str, ScoreReport]]) -> System | None:
    """The system of all `reports`. The probes also tell apart results that record no system, and references."""
    scored = [(name, report.system) for name, report in reports if report.mixtures]
    for (first_name, first), (name, system) in pairwise(scored):
        if (first and first.fingerprint) != (system and system.fingerprint):
            differences = (
                system.list_differences(first) if system and first else ["one has no record of its system"]
            )
            raise SepcliError(
                f"{name}: scores another system than {first_name} ({'; '.join(differences[:3])}); "
                "merge the shards of one system, or use sepcli compare"
            )
    probes: dict[str, tuple[str, str]] = {}
    for name, report in reports:
        for subject, fingerprint in report.probes.items():
            first_name, expected = probes.setdefault(subject, (name, fingerprint))
            if fingerprint != expected:
                raise SepcliError(
                    f"{name} and {first_name} are shards of different jobs, since the {subject} differs; "
                    "score every shard on the same result and reference"
                )
    return scored[0][1] if scored else None


def merge_score_files(paths: Sequence[Path], *, partial: bool = False) -> ScoreReport:
    """One system's score files as one report. Unless `partial`, a missing shard or mixture is refused."""
    reports = [
        (atomic.get_display_name(path), read_json(path) if is_json(path) else read_csv(path))
        for path in paths
    ]
    first_name, first = reports[0]
    for name, report in reports:
        if report.settings != first.settings:
            key = next(
                k
                for k in (*first.settings, *report.settings)
                if first.settings.get(k, ...) != report.settings.get(k, ...)
            )
            raise SepcliError(
                f"{name}: was scored with other options than {first_name} ({key} differs); score both alike"
            )
        if report.skipped and not partial:
            raise SepcliError(
                f"{name}: lacks the scores of {report.skipped[0]}; score it again, or give --partial"
            )
    system = _check_same_origin(reports)
    if not partial:
        check_complete((name, report.shard) for name, report in reports)
    check_unique((mixture.id, name) for name, report in reports for mixture in report.mixtures)
    mixtures = sorted((m for _, report in reports for m in report.mixtures), key=lambda mixture: mixture.id)
    skipped = [id for _, report in reports for id in report.skipped]
    return ScoreReport(mixtures, first.settings, skipped, system=system)


class ScoreCheckpoint:
    """The scores computed so far for `output`, stored beside it so that a killed job resumes."""

    def __init__(self, output: Path, settings_fingerprint: str, *, resume: bool) -> None:
        self._settings_fingerprint = settings_fingerprint
        self._directory = atomic.open_workspace(output, resume=resume)
        self._journal, self._lock = self._directory / "scores.jsonl", Lock()
        self._records = journal.read(self._journal)

    def get_or_compute(
        self, id: str, fingerprint: str, compute: Callable[[], MixtureScores]
    ) -> MixtureScores:
        """The stored scores of `id` if they have this `fingerprint`, or else those from `compute`."""
        fingerprint += self._settings_fingerprint
        if self._records.get(id, {}).get("stamp") == fingerprint:
            return _parse_mixture(self._records[id])
        scores = compute()
        with self._lock:
            journal.append_records(self._journal, [{"stamp": fingerprint, **_build_record(scores)}])
        return scores

    def discard(self) -> None:
        atomic.remove_path(self._directory)
