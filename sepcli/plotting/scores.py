"""Plots of score tables."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

from sepcli.errors import SepcliError
from sepcli.metrics.comparison import Systems
from sepcli.metrics.measures import ERROR_RATE_KEYS, FRACTION_KEYS, TITLES
from sepcli.metrics.summary import (
    RATIO,
    TALKERS,
    MixtureScores,
    compute_means,
    estimate_means,
    group_scores,
    select_main_keys,
)
from sepcli.metrics.tables import INTERVAL_TITLE, format_estimate
from sepcli.plotting import style
from sepcli.plotting.style import Figure, NamedFigures


def plot_systems(systems: Systems, measure: str | None) -> NamedFigures:
    """A figure for `measure`, or else for each of the main measures."""
    means = compute_means(mixture for scores in systems.values() for mixture in scores)
    available = [key for key, mean in means.items() if mean is not None]
    keys = [measure] if measure else select_main_keys(available) or available[:1]
    if not keys or keys[0] not in available:
        raise SepcliError(
            f"{next(iter(systems))}: has no {measure or 'scores'}; it has {', '.join(available) or 'none'}"
        )
    for key in keys:
        yield f"scores/{key}", plot_measure(systems, key)


def plot_measure(systems: Systems, measure: str) -> Figure:
    """`measure` against the ratio, for each talker condition and for all; then its distribution."""
    all_scores = [mixture for scores in systems.values() for mixture in scores]
    conditions = [label for (label,) in group_scores(all_scores, TALKERS)]
    ratios = [float(ratio) for (ratio,) in group_scores(all_scores, RATIO)]
    names = [*(conditions if len(conditions) > 1 else []), "all"] if ratios else []
    scale = 100 if measure in FRACTION_KEYS else 1
    unit = "" if measure in FRACTION_KEYS or measure.startswith(("stoi", "pesq")) else " (dB)"
    figure, (axes,) = style.create_panels(
        f"{TITLES[measure]}, with the {INTERVAL_TITLE} of each mean",
        1,
        len(names) + 1,
        (3.0 if names else 6, 3),
        sharey=True,
    )
    lines, labels = [], []
    for index, (system, scores) in enumerate(systems.items()):
        line_style: dict[str, Any] = {
            "color": style.get_colour(index),
            "marker": "os^vD"[index % 5],
            "markersize": 4,
        }
        for panel, name in zip(axes, names, strict=False):
            selected = [mixture for mixture in scores if name in ("all", mixture.conditions.get(TALKERS))]
            _draw_by_ratio(panel, selected, measure, scale, line_style)
            panel.set(title=name, xlabel="ratio (dB)")
        means = (compute_means([mixture]).get(measure) for mixture in scores)
        values = sorted(
            (scale * mean for mean in means if mean is not None), reverse=measure in ERROR_RATE_KEYS
        )
        percentiles = [100 * (rank + 0.5) / len(values) for rank in range(len(values))]
        lines += axes[-1].plot(percentiles, values, **line_style, markevery=max(1, len(values) // 25))
        estimate = estimate_means(scores, [measure]).get(measure)
        labels.append(
            style.shorten_text(system, 40)
            + (f" (mean {format_estimate(measure, estimate)})" if estimate else "")
        )
    axes[-1].set(title="each mixture, worst first", xlabel="percentile", xlim=(0, 100))
    axes[0].set_ylabel(TITLES[measure] + unit)
    for panel in axes:
        panel.grid(alpha=0.3)
    for panel in axes[:-1]:
        panel.set_xticks(ratios)
        panel.xaxis.set_inverted(True)
    figure.legend(lines, labels, loc="outside lower center", ncols=min(len(labels), 3), frameon=False)
    return figure


def _draw_by_ratio(
    panel: Any, scores: Sequence[MixtureScores], measure: str, scale: float, line_style: Mapping[str, Any]
) -> None:
    estimates = {
        float(ratio): estimate
        for (ratio,), members in group_scores(scores, RATIO).items()
        if (estimate := estimate_means(members, [measure]).get(measure))
    }
    means = [scale * estimate.value for estimate in estimates.values()]
    margins = [nan if estimate.margin is None else scale * estimate.margin for estimate in estimates.values()]
    panel.errorbar(list(estimates), means, margins, capsize=3, elinewidth=0.8, **line_style)
