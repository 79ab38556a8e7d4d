"""Every signal measure of one mixture's tracks, under the best permutation of sources."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import log10

import numpy as np

from sepcli.errors import SepcliError
from sepcli.features.recording import Recording, Samples
from sepcli.metrics.bss_eval import TAPS, compute_bss_eval
from sepcli.metrics.measures import BSS_EVAL, DEFAULT_SIGNAL_MEASURES, IMPROVEMENTS, SIGNAL_MEASURES
from sepcli.metrics.pesq import compute_pesq
from sepcli.metrics.ratios import CEILING_DB, InnerProducts
from sepcli.metrics.segments import SummedRecording, resample_recording, select_segments
from sepcli.metrics.stoi import compute_stoi
from sepcli.numeric.assignment import solve_assignment

MAX_SOURCES = 8
MAX_TRACKS = 16


@dataclass(frozen=True)
class AlignedSignals:
    """A result's tracks, with the part of the reference that they cover, which begins at `start` seconds."""

    start: float
    references: list[Recording]
    mixture: Recording
    tracks: list[Recording]


@dataclass(frozen=True)
class SourceScore:
    """The measures of one reference source."""

    track: int | None
    """The index of the assigned track; None if there were too few tracks."""
    values: dict[str, float | None]
    """Measures, their improvements, and the track's `level_db` against the mixture. None is undefined."""


def score_signals(
    references: Sequence[Recording],
    tracks: Sequence[Recording],
    mixture: Recording | None = None,
    *,
    measures: Collection[str] = DEFAULT_SIGNAL_MEASURES,
    keep_order: bool = False,
    intervals: Sequence[tuple[float, float]] | None = None,
) -> list[SourceScore]:
    """Score each reference against its track under the permutation with the best mean SI-SDR.

    Signals are resampled to the first reference's rate, and truncated or padded to the longest reference.
    Missing tracks are silent, and extra ones are ignored. `mixture` defaults to the sum of the references.
    With `intervals` (in seconds), their concatenation is scored under the whole recording's permutation.
    """
    source_count, rate = len(references), references[0].rate
    if source_count > MAX_SOURCES or len(tracks) > MAX_TRACKS:
        raise SepcliError(
            f"{source_count} references and {len(tracks)} tracks exceed the limits of {MAX_SOURCES} and {MAX_TRACKS}"
        )
    references = [resample_recording(reference, rate) for reference in references]
    missing_tracks = [Samples(np.zeros(0, np.float32), rate)] * (source_count - len(tracks))
    length = max(reference.length for reference in references)
    signals = [
        select_segments(resample_recording(signal, rate), [(0, length)])
        for signal in (*references, *tracks, *missing_tracks, mixture or SummedRecording(references))
    ]
    products = InnerProducts.from_signals(signals)
    permutation = range(source_count) if keep_order else _find_best_permutation(products, source_count)
    if intervals is not None:
        segments = [
            (min(round(start * rate), length), min(round(end * rate), length)) for start, end in intervals
        ]
        signals = [select_segments(signal, segments) for signal in signals]
        products = InnerProducts.from_signals(signals)
    track_indices = [source_count + track for track in permutation]
    value_pairs = _compute_measures(signals, products, track_indices, measures)
    scores = []
    for source, track in enumerate(permutation):
        values: dict[str, float | None] = {}
        for name in filter(measures.__contains__, SIGNAL_MEASURES):
            pair = value_pairs.get((source, name))
            values[name] = float(pair[0]) if pair else None
            if name in IMPROVEMENTS:
                values[IMPROVEMENTS[name]] = float(pair[0] - pair[1]) if pair else None
        values["level_db"] = _compute_level_db(products, track_indices[source])
        scores.append(SourceScore(track if track < len(tracks) else None, values))
    return scores


def _find_best_permutation(products: InnerProducts, source_count: int) -> list[int]:
    """Each reference's track. `products` covers the references, the tracks, then the mixture."""
    track_indices = range(source_count, len(products.raw) - 1)
    si_sdr = [
        [
            0.0 if products.is_silent(source) else products.compute_si_sdr(source, track)
            for track in track_indices
        ]
        for source in range(source_count)
    ]
    return list(solve_assignment(np.array(si_sdr)).values())


def _compute_measures(
    signals: Sequence[Recording],
    products: InnerProducts,
    track_indices: Sequence[int],
    measures: Collection[str],
) -> dict[tuple[int, str], tuple[float, float]]:
    """(the track's value, the mixture's value) for each (source, measure) that is defined."""
    active_sources = [source for source in range(len(track_indices)) if not products.is_silent(source)]
    pairs = {}
    for source in active_sources:
        track = track_indices[source]
        estimates = [signals[track], signals[-1]]
        pairs[source, "si_sdr"] = products.compute_si_sdr(source, track), products.compute_si_sdr(source, -1)
        pairs[source, "snr"] = products.compute_snr(source, track), products.compute_snr(source, -1)
        if "stoi" in measures and (stoi := compute_stoi(signals[source], estimates)) is not None:
            pairs[source, "stoi"] = stoi[0], stoi[1]
        if "pesq" in measures:
            track_pesq, mixture_pesq = (compute_pesq(signals[source], estimate) for estimate in estimates)
            if track_pesq is not None and mixture_pesq is not None:
                pairs[source, "pesq"] = track_pesq, mixture_pesq
    if active_sources and set(BSS_EVAL) & set(measures) and signals[0].length > TAPS * len(active_sources):
        table = compute_bss_eval(
            [signals[source] for source in active_sources],
            [*(signals[track_indices[source]] for source in active_sources), signals[-1]],
        )
        for row, source in enumerate(active_sources):
            for column, name in enumerate(BSS_EVAL):
                if name != "sir" or len(active_sources) > 1:
                    pairs[source, name] = table[row, row, column], table[row, -1, column]
    return pairs


def _compute_level_db(products: InnerProducts, signal: int) -> float | None:
    if products.is_silent(-1):
        return None
    return 10 * log10(max(products.raw[signal, signal] / products.raw[-1, -1], 10 ** (-CEILING_DB / 10)))
