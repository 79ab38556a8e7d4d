"""Plain-text tables of scores and comparisons."""

from collections.abc import Sequence
from itertools import groupby

from sepcli.metrics.bootstrap import CONFIDENCE_LEVEL, Estimate
from sepcli.metrics.comparison import ComparisonRow
from sepcli.metrics.measures import FRACTION_KEYS, KEYWORD_KEYS, TITLES
from sepcli.metrics.summary import (
    RATIO,
    TALKERS,
    MixtureScores,
    compute_means,
    estimate_means,
    group_scores,
    list_conditions,
)

INTERVAL_TITLE = f"{CONFIDENCE_LEVEL:.0%} CI"


def format_value(key: str, value: float | None, sign: str = "-") -> str:
    """A value of the measure `key` in its display unit. `sign` is a format specification's sign option."""
    if value is None:
        return "-"
    return (
        f"{100 * value:{sign}z.1f}"
        if key in FRACTION_KEYS
        else f"{value:{sign}z.{3 if 'stoi' in key else 2}f}"
    )


def format_estimate(key: str, estimate: Estimate) -> str:
    """The mean, with the margin of its confidence interval if it has one."""
    margin = "" if estimate.margin is None else f" ± {format_value(key, estimate.margin)}"
    return format_value(key, estimate.value) + margin


def format_summary(scores: Sequence[MixtureScores], *, by: Sequence[str] = (), each: bool = False) -> str:
    """The table of means, then keyword accuracy in the challenge's layout. `each` adds every mixture."""
    keys = list(compute_means(scores))

    def build_row(name: str, members: Sequence[MixtureScores]) -> list[str]:
        means = compute_means(members)
        return [name, str(len(members)), *(format_value(key, means.get(key)) for key in keys)]

    rows = [["", "mixtures", *(TITLES[key] for key in keys)]]
    rows += [build_row(mixture.id, [mixture]) for mixture in scores if each]
    for condition in list_conditions(scores, by):
        if len(groups := group_scores(scores, condition)) > 1:
            rows += [build_row(f"{condition} {label}", members) for (label,), members in groups.items()]
    margins = {key: e.margin for key, e in estimate_means(scores, keys).items() if e.margin is not None}
    if margins:
        cells = [f"±{format_value(key, margins[key])}" if key in margins else "-" for key in keys]
        rows.append([f"{INTERVAL_TITLE} of the mean", "", *cells])
    tables = [[*rows, build_row("mean", scores)]]
    tables += [_build_keyword_table(scores, key) for key in KEYWORD_KEYS if key in keys]
    return "\n".join(_align_columns(table) for table in tables if table)


def _build_keyword_table(scores: Sequence[MixtureScores], key: str) -> list[list[str]]:
    cells = group_scores(scores, TALKERS, RATIO)
    ratios = [ratio for (ratio,) in group_scores(scores, RATIO)]
    rows = [[TITLES[key], *(f"{ratio} dB" for ratio in ratios), "mean"]]
    for (talkers,), members in group_scores(scores, TALKERS).items():
        groups = [*(cells.get((talkers, ratio), []) for ratio in ratios), members]
        rows.append([talkers, *(format_value(key, compute_means(group).get(key)) for group in groups)])
    return rows if cells else []


def format_comparison(rows: Sequence[ComparisonRow]) -> str:
    """A table for each measure, with a line for each group and the systems side by side."""
    tables = []
    for key, measure_rows in groupby(rows, lambda row: row.measure):
        groups = [list(group) for _, group in groupby(measure_rows, lambda row: (row.condition, row.label))]
        table = [[TITLES[key], "mixtures", groups[0][0].system]]
        for row in groups[0][1:]:
            table[0] += [row.system, "difference", INTERVAL_TITLE, "p"]
        for baseline, *others in groups:
            name = "all" if baseline.condition is None else f"{baseline.condition} {baseline.label}"
            table.append([name, str(baseline.mixture_count), format_estimate(key, baseline.mean)])
            for row in others:
                table[-1] += [format_estimate(key, row.mean), *_format_difference(key, row.difference)]
        tables.append(_align_columns(table))
    return "\n".join(tables)


def _format_difference(key: str, difference: Estimate | None) -> list[str]:
    value = format_value(key, difference.value if difference else None, "+")
    if difference is None or difference.interval is None:
        return [value, "-", "-"]
    low, high = (format_value(key, bound, "+") for bound in difference.interval)
    return [value, f"[{low}, {high}]", f"{difference.p_value:.4f}"]


def _align_columns(rows: list[list[str]]) -> str:
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "".join(
        "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths, strict=False)]) + "\n"
        for name, *cells in rows
    )
