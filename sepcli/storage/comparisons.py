"""The output of `compare`, as a table, JSON or CSV."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sepcli.formats.tables import format_table
from sepcli.metrics.bootstrap import CONFIDENCE_LEVEL, RESAMPLE_COUNT, Estimate
from sepcli.metrics.comparison import ComparisonRow
from sepcli.metrics.tables import format_comparison
from sepcli.storage.provenance import System


@dataclass(frozen=True)
class Comparison:
    """Each system's means, and its paired differences from the first."""

    systems: Mapping[str, System | None]
    """Each system's provenance, if it has one, by name."""
    rows: Sequence[ComparisonRow]

    def format_table(self) -> str:
        return format_comparison(self.rows)

    def format_json(self) -> str:
        content = {
            "baseline": next(iter(self.systems)),
            "systems": {name: system and system.to_json() for name, system in self.systems.items()},
            "confidence_level": CONFIDENCE_LEVEL,
            "resample_count": RESAMPLE_COUNT,
            "rows": list(map(_build_record, self.rows)),
        }
        return json.dumps(content, indent=1, allow_nan=False) + "\n"

    def format_csv(self) -> str:
        return format_table(map(_build_record, self.rows))


def _build_record(row: ComparisonRow) -> dict[str, object]:
    return {
        **{name: value for name, value in vars(row).items() if name not in ("mean", "difference")},
        **_flatten_estimate("mean", row.mean),
        **_flatten_estimate("difference", row.difference),
        "p_value": row.difference and row.difference.p_value,
    }


def _flatten_estimate(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    low, high = (estimate and estimate.interval) or (None, None)
    return {name: estimate.value if estimate else None, f"{name}_low": low, f"{name}_high": high}
