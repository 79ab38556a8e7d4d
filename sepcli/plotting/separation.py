"""Plots of one separated recording."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sepcli.features.analysis import FeatureConfig
from sepcli.features.bands import compute_log_power
from sepcli.metrics.segments import find_overlaps
from sepcli.models.labels import Span
from sepcli.numeric.arrays import Array
from sepcli.plotting import style
from sepcli.plotting.style import Figure, convert_to_db, draw_frames

MAX_ROUNDS_SHOWN = 6


@dataclass(frozen=True, eq=False)
class View:
    """The excerpt of a result that is plotted, from `start` seconds. Signals have one length."""

    id: str
    start: float
    rate: int
    analysis: FeatureConfig
    mixture: Array
    names: list[str]
    tracks: list[Array]
    references: list[Array | None]
    """The reference that was matched with each track."""
    frames: Mapping[str, Array]
    """The result's values [rows, T, D] for the excerpt, in the bands of `analysis`."""

    def compute_features(self, samples: Array) -> Array:
        return compute_log_power(samples, self.rate, self.analysis)

    @cached_property
    def observed(self) -> Array:
        """[T, D] The mixture's log power."""
        return self.compute_features(self.mixture)

    @cached_property
    def reference_features(self) -> list[Array | None]:
        """[T, D] Each reference's log power."""
        return [None if samples is None else self.compute_features(samples) for samples in self.references]

    def draw_spectrogram(self, axes: Any, title: str, log_power: Array) -> Any:
        """A spectrogram on the mixture's colour scale."""
        scale = style.compute_colour_scale(self.observed)
        return draw_frames(axes, title, convert_to_db(log_power), self.analysis, self.start, **scale)


def _create_grid(title: str, rows: int, columns: int) -> tuple[Figure, Any]:
    figure, axes = style.create_panels(title, rows, columns, (4.6, 1.75), sharex=True, sharey=True)
    style.label_time_frequency_axes(figure)
    return figure, axes


def plot_spectrograms(view: View) -> Figure:
    """The mixture and the mask, then each estimate above its reference."""
    has_references = any(reference is not None for reference in view.reference_features)
    figure, axes = _create_grid(view.id, 3 if has_references else 2, max(2, len(view.tracks)))
    image = view.draw_spectrogram(axes[0, 0], "mixture", view.observed)
    estimates = np.array([view.compute_features(track) for track in view.tracks])
    for column, (name, estimate, reference) in enumerate(
        zip(view.names, estimates, view.reference_features, strict=True)
    ):
        view.draw_spectrogram(axes[1, column], f"estimate {name}", estimate)
        if reference is not None:
            view.draw_spectrogram(axes[2, column], f"reference for {name}", reference)
    magnitudes = np.exp(estimates / 2)
    mask_values = magnitudes[0] / magnitudes.sum(axis=0)
    title = f"mask: the fraction assigned to {view.names[0]}"
    mask = draw_frames(
        axes[0, 1], title, mask_values, view.analysis, view.start, cmap="RdBu_r", vmin=0, vmax=1
    )
    figure.colorbar(mask, ax=axes[0], label="fraction", aspect=10, pad=0.01)
    figure.colorbar(image, ax=axes[1:], label="power (dB)", aspect=10 * len(axes[1:]), pad=0.01)
    return _hide_empty_panels(figure, axes)


def _hide_empty_panels(figure: Figure, axes: Any) -> Figure:
    for panel in axes.flat:
        if not panel.has_data():
            panel.set_axis_off()
    return figure


def plot_rounds(view: View) -> Figure:
    """Weiss and Ellis's figure 1: both sources' estimates after each round of adaptation."""
    estimates = view.frames["round_estimates"]
    count = len(estimates) // 2
    round_indices = np.linspace(0, count - 1, min(count, MAX_ROUNDS_SHOWN)).round().astype(int)
    has_references = any(reference is not None for reference in view.reference_features[:2])
    figure, axes = _create_grid(f"{view.id}: adaptation", 1 + len(round_indices) + has_references, 2)
    for source, (name, reference) in enumerate(zip(view.names[:2], view.reference_features, strict=False)):
        image = view.draw_spectrogram(axes[0, source], "mixture", view.observed)
        for row, number in enumerate(round_indices, 1):
            view.draw_spectrogram(
                axes[row, source], f"{name} after round {number + 1}", estimates[2 * number + source]
            )
        if reference is not None:
            view.draw_spectrogram(axes[-1, source], f"reference for {name}", reference)
    figure.colorbar(image, ax=axes, label="power (dB)", shrink=0.5, pad=0.01)
    return _hide_empty_panels(figure, axes)


def plot_adaptation(id: str, names: Sequence[str], history: Sequence[Mapping[str, Any]]) -> Figure:
    """The likelihood, the gains and the first eigenvoice weights, from a report's `rounds`."""
    figure, ((likelihood, gains, weights),) = style.create_panels(f"{id}: adaptation", 1, 3, (3.2, 2.6))
    numbers = np.arange(1, len(history) + 1)
    likelihood.plot(numbers, [entry["log_likelihood"] for entry in history], "ko-")
    for source, name in enumerate(names[:2]):
        line_style = {"color": style.get_colour(source), "marker": "o"}
        gains.plot(
            numbers,
            [entry["gains_db"][source] for entry in history],
            label=style.shorten_text(name, 24),
            **line_style,
        )
        path = np.array([[*entry["weights"][source], 0, 0][:2] for entry in history])
        weights.plot(*path.T, **line_style)
        for index in {0, len(path) - 1}:
            weights.annotate(f"round {index + 1}", path[index], (4, 4), textcoords="offset points")
    likelihood.set(xlabel="round", ylabel="log likelihood", xticks=numbers)
    gains.set(xlabel="round", ylabel="gain (dB)", xticks=numbers)
    gains.legend()
    weights.set(xlabel="weight of eigenvoice 1", ylabel="weight of eigenvoice 2")
    weights.margins(0.25)
    return figure


def plot_posterior(view: View, time: float | None = None) -> Figure:
    """Algonquin's figure 1: one frame's posteriors; by default, where the weaker source is loudest."""
    means, deviations = view.frames["posterior_mean"], np.sqrt(view.frames["posterior_variance"])
    hop = view.analysis.hop_ms / 1000
    count = min(means.shape[1], len(view.observed))
    loudest = np.exp(means[:, :count]).sum(axis=2).min(axis=0).argmax()
    frame = int(loudest) if time is None else min(round((time - view.start) / hop), count - 1)
    title = f"{view.id}: the frame at {view.start + frame * hop:.2f} s"
    figure, axes = style.create_panels(title, 3, 1, (8.5, 1.9), sharex=True, sharey=True)
    khz = view.analysis.centres_hz / 1000
    for panel, heading in zip(axes[:, 0], ["mixture", *view.names], strict=False):
        panel.plot(khz, convert_to_db(view.observed[frame]), "k", linewidth=0.8, label="mixture")
        panel.set_title(style.shorten_text(heading), loc="left")
        panel.set(ylabel="power (dB)", xlim=(0, khz[-1]))
    for source, reference in enumerate(view.reference_features[:2]):
        panel, line_colour = axes[1 + source, 0], style.get_colour(source)
        mean, deviation = convert_to_db(means[source, frame]), convert_to_db(deviations[source, frame])
        panel.plot(khz, mean, color=line_colour, label="posterior mean")
        panel.fill_between(
            khz, mean - deviation, mean + deviation, color=line_colour, alpha=0.25, lw=0, label="± 1 s.d."
        )
        if reference is not None:
            label = f"true {style.shorten_text(view.names[source], 24)}"
            axes[0, 0].plot(
                khz, convert_to_db(reference[frame]), "--", color=line_colour, linewidth=1, label=label
            )
            panel.plot(khz, convert_to_db(reference[frame]), ":", color="0.25", linewidth=1.2, label="true")
    for panel in axes[:, 0]:
        panel.legend(loc="upper right", ncols=4)
    axes[-1, 0].set_xlabel("frequency (kHz)")
    return figure


def plot_errors(view: View) -> Figure:
    """Algonquin's figure 3: each reference, its posterior mean or else its track, and the error in dB."""
    sources = [(n, reference) for n, reference in enumerate(view.reference_features) if reference is not None]
    figure, axes = _create_grid(f"{view.id}: error", 3, len(sources))
    means = view.frames.get("posterior_mean", ())
    floor = style.compute_colour_scale(view.observed)["vmin"]
    for column, (n, reference) in enumerate(sources):
        estimate = means[n] if n < len(means) else view.compute_features(view.tracks[n])
        image = view.draw_spectrogram(axes[0, column], f"reference for {view.names[n]}", reference)
        view.draw_spectrogram(axes[1, column], "posterior mean" if n < len(means) else "estimate", estimate)
        count = min(len(reference), len(estimate))
        error = abs(
            np.subtract(*(np.maximum(convert_to_db(x[:count]), floor) for x in (estimate, reference)))
        )
        title = f"absolute error (mean {error.mean():.1f} dB)"
        error_image = draw_frames(
            axes[2, column], title, error, view.analysis, view.start, cmap="Greys", vmin=0, vmax=30
        )
    figure.colorbar(image, ax=axes[:2], label="power (dB)", aspect=20, pad=0.01)
    figure.colorbar(error_image, ax=axes[2], label="error (dB)", aspect=10, pad=0.01)
    return figure


def plot_turns(id: str, versions: Mapping[str, Sequence[Span]], time_limits: tuple[float, float]) -> Figure:
    """Who speaks when, in each of `versions` (such as a result and its reference), with the overlaps shaded."""
    speakers = {name: sorted({turn.label for turn in spans}) for name, spans in versions.items()}
    height = min(0.5 + 0.35 * max(map(len, speakers.values())), 12)
    figure, axes = style.create_panels(
        f"{id}: turns, with overlaps shaded", len(versions), 1, (10, height), sharex=True
    )
    for panel, (name, spans) in zip(axes[:, 0], versions.items(), strict=True):
        shaded = [(start, end - start) for start, end in find_overlaps(spans)]
        panel.broken_barh(shaded, (-0.5, len(speakers[name])), color="0.82", linewidth=0)
        for row, speaker in enumerate(speakers[name]):
            bars = [(turn.start, turn.end - turn.start) for turn in spans if turn.label == speaker]
            panel.broken_barh(bars, (row - 0.3, 0.6), color=style.get_colour(row), linewidth=0)
        panel.set_yticks(
            range(len(speakers[name])), [style.shorten_text(speaker, 24) for speaker in speakers[name]]
        )
        panel.set(ylim=(max(len(speakers[name]), 1) - 0.5, -0.5))
        panel.set_title(style.shorten_text(name), loc="left")
    axes[-1, 0].set(xlabel="time (s)", xlim=time_limits)
    return figure
