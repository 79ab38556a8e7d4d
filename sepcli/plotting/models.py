"""Plots of models."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.models.source import SourceModel
from sepcli.models.voices import Eigenvoices
from sepcli.numeric.arrays import Array
from sepcli.plotting import style
from sepcli.plotting.style import Figure, convert_to_db

MAX_MODELS_SHOWN = 8
MAX_NAMES_SHOWN = 100
EIGENVOICES_SHOWN = 3


def _draw_columns(axes: Any, title: str, values: Array, analysis: FeatureConfig, **scale: Any) -> Any:
    axes.set_title(style.shorten_text(title), loc="left")
    return axes.pcolorfast(
        np.arange(len(values) + 1), style.compute_band_edges_khz(analysis), values.T, **scale
    )


def _select_columns(model: SourceModel, values: Array) -> Array:
    """[columns, D] `values` [S, K, D] for each state, or for each Gaussian of a plain mixture."""
    return values[0] if len(values) == 1 else np.einsum("sk,skd->sd", model.weights, values)


def _sort_columns(model: SourceModel) -> Array:
    """Phones and words keep their order; other states go from quiet to loud."""
    levels = _select_columns(model, model.means).mean(axis=1)
    return np.arange(len(levels)) if model.units else np.argsort(levels)


def _label_columns(figure: Figure, axes: Any, model: SourceModel) -> None:
    if model.units:
        units = list(dict.fromkeys(model.units))
        units = units[:: -(-len(units) // MAX_NAMES_SHOWN)]
        centres = [model.units.index(unit) + model.units.count(unit) / 2 for unit in units]
        axes.set_xticks(centres, [style.shorten_text(unit, 12) for unit in units], rotation=90, fontsize=7)
    else:
        axes.set_xlabel(f"{'Gaussian' if len(model.means) == 1 else 'state'}, from quiet to loud")
    figure.supylabel("frequency (kHz)", fontsize=9)


def plot_states(title: str, models: Mapping[str, SourceModel], analysis: FeatureConfig) -> Figure:
    """The mean spectrum of every state, for each of a few models."""
    figure, axes = style.create_panels(
        title, len(models), 1, (10, 1.8 if len(models) > 1 else 3.5), sharey=True
    )
    scale = style.compute_colour_scale(np.concatenate([model.flat_means for model in models.values()]))
    for panel, (name, model) in zip(axes[:, 0], models.items(), strict=True):
        image = _draw_columns(
            panel,
            name,
            convert_to_db(_select_columns(model, model.means)[_sort_columns(model)]),
            analysis,
            **scale,
        )
    _label_columns(figure, axes[-1, 0], model)
    figure.colorbar(image, ax=axes, label="power (dB)", shrink=min(1, 3 / len(models)), pad=0.01)
    return figure


def plot_speaker_space(title: str, voices: Eigenvoices) -> Figure:
    """The training speakers at their first two weights, and each eigenvoice's fraction of the variance."""
    names, weights = voices.names, voices.weights
    figure, ((speaker_panel, variance_panel),) = style.create_panels(
        title, 1, 2, (5, 5.5), width_ratios=(2, 1)
    )
    coordinates = np.pad(weights, ((0, 0), (0, 1)))[:, :2]
    speaker_panel.scatter(*coordinates.T, s=18, color=style.get_colour(1))
    for name, point in zip(names if len(names) <= MAX_NAMES_SHOWN else (), coordinates, strict=False):
        speaker_panel.annotate(
            style.shorten_text(name, 16), point, (3, 3), textcoords="offset points", fontsize=7
        )
    speaker_panel.set(
        xlabel="weight of eigenvoice 1", ylabel="weight of eigenvoice 2", title=f"{len(names)} speakers"
    )
    speaker_panel.margins(0.08)
    speaker_panel.grid(alpha=0.3)
    variance_panel.bar(
        np.arange(1, weights.shape[1] + 1),
        100 * voices.variances / voices.total_variance,
        color=style.get_colour(1),
    )
    variance_panel.locator_params(axis="x", integer=True)
    variance_panel.set(xlabel="eigenvoice", ylabel="fraction of the variance (%)")
    return figure


def plot_eigenvoices(title: str, voices: Eigenvoices, analysis: FeatureConfig) -> Figure:
    """The mean voice, and the change that one standard deviation of each first eigenvoice makes."""
    mean, first = voices.mean, slice(EIGENVOICES_SHOWN)
    changes = voices.directions[first] * np.sqrt(voices.variances[first])[:, None, None, None]
    figure, axes = style.create_panels(title, 1 + len(changes), 1, (10, 1.8), sharex=True, sharey=True)
    order = _sort_columns(mean)
    values = convert_to_db(_select_columns(mean, mean.means)[order])
    image = _draw_columns(
        axes[0, 0], "mean voice", values, analysis, **style.compute_colour_scale(mean.means)
    )
    figure.colorbar(image, ax=axes[0], label="power (dB)", aspect=10, pad=0.01)
    colour_limit = float(np.percentile(abs(convert_to_db(changes)), 99.5))
    for number, change in enumerate(changes, 1):
        values = convert_to_db(_select_columns(mean, change)[order])
        image = _draw_columns(
            axes[number, 0],
            f"eigenvoice {number}",
            values,
            analysis,
            cmap="RdBu_r",
            vmin=-colour_limit,
            vmax=colour_limit,
        )
    figure.colorbar(image, ax=axes[1:], label="change for one s.d. (dB)", aspect=10 * len(changes), pad=0.01)
    _label_columns(figure, axes[-1, 0], mean)
    return figure
