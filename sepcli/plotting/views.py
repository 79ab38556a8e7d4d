"""Selecting the excerpt of a result that is plotted, and the figures that its data allow."""

from collections.abc import Sequence
from dataclasses import dataclass

from sepcli.errors import SepcliError
from sepcli.features.analysis import MAX_RATE, FeatureConfig
from sepcli.metrics.segments import find_overlaps, read_block, resample_recording
from sepcli.metrics.signals import AlignedSignals
from sepcli.metrics.summary import MixtureScores
from sepcli.models.labels import Span
from sepcli.plotting import separation
from sepcli.plotting.separation import View
from sepcli.plotting.style import NamedFigures
from sepcli.storage.results import Result

MAX_TRACKS_SHOWN = 4
DEFAULT_LENGTH_S = 12


@dataclass(frozen=True)
class Window:
    """The requested excerpt. Times are seconds of the whole recording, also for a result of an excerpt."""

    start: float | None = None
    length: float | None = None
    frame: float | None = None
    """The time of the frame whose posterior is drawn."""

    def select_start(self, first: float, last: float, turns: Sequence[Span]) -> float:
        """`start`; by default, a time from `first` to `last` that centres `frame` or the first overlap."""
        if self.start is not None:
            return self.start
        overlaps = [
            (max(start, first) + min(end, last)) / 2
            for start, end in find_overlaps(turns)
            if end > first and start < last
        ]
        centres, length = overlaps if self.frame is None else [self.frame], self.length or DEFAULT_LENGTH_S
        return max(first, min(centres[0] - length / 2, last - length)) if centres else first

    def select_time_limits(self, first: float, last: float) -> tuple[float, float]:
        """The axis of a plot of turns: `first` to `last`, narrowed by `start` and `length` if they are given."""
        start = first if self.start is None else self.start
        return start, min(last, start + self.length) if self.length else last


def build_view(
    result: Result,
    signals: AlignedSignals,
    scores: MixtureScores | None,
    turns: Sequence[Span],
    window: Window,
) -> View:
    """Read the excerpt that `window` selects. `turns` are in the time of the whole recording."""
    rate, length = signals.mixture.rate, signals.mixture.length
    stored = result.frames(slice(0))
    analysis = (
        stored.analysis
        if stored
        else FeatureConfig("default", min(rate, 16_000), 48, 8, low_hz=0, pool_above_hz=MAX_RATE)
    )
    hop, end_time = analysis.get_framing(rate).hop, signals.start + length / rate
    first_frame = round((window.select_start(signals.start, end_time, turns) - signals.start) * rate / hop)
    start = first_frame * hop
    stop = min(length, start + round((window.length or DEFAULT_LENGTH_S) * rate))
    contains_frame = window.frame is None or start <= (window.frame - signals.start) * rate <= stop
    if not (0 <= start < stop and contains_frame):
        raise SepcliError(
            f"{result.id}: covers {signals.start:g} to {end_time:.2f} s; give a --start and a --frame inside that"
        )
    stored = result.frames(slice(first_frame, first_frame + (stop - start) // hop + 1))
    tracks, references = (
        read_block([resample_recording(recording, rate) for recording in recordings], start, stop)
        for recordings in (signals.tracks[:MAX_TRACKS_SHOWN], signals.references)
    )
    reference_indices = {
        source["track"]: index for index, source in enumerate(scores.sources if scores else ())
    }
    labels = [f"s{index + 1}" for index in range(len(tracks))]
    speakers = dict(zip(labels, result.report.get("speakers", ()), strict=False))
    return View(
        result.id,
        signals.start + start / rate,
        rate,
        analysis,
        read_block([signals.mixture], start, stop)[0],
        [f"{label} ({speakers[label]})" if label in speakers else label for label in labels],
        list(tracks),
        [references[reference_indices[label]] if label in reference_indices else None for label in labels],
        stored.values if stored else {},
    )


def plot_diagnostics(view: View, result: Result, window: Window) -> NamedFigures:
    """Each figure, other than the spectrograms and the turns, for which the result has the data."""
    if any(samples is not None for samples in view.references):
        yield f"error/{view.id}", separation.plot_errors(view)
    if "posterior_variance" in view.frames:
        yield f"posterior/{view.id}", separation.plot_posterior(view, window.frame)
    if "round_estimates" in view.frames:
        yield f"rounds/{view.id}", separation.plot_rounds(view)
    if result.report.get("rounds"):
        yield (
            f"adaptation/{view.id}",
            separation.plot_adaptation(view.id, view.names, result.report["rounds"]),
        )
