"""Diarization error rate (DER): overlaps are scored, and speakers are mapped optimally."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from sepcli.errors import SepcliError
from sepcli.models.labels import Span
from sepcli.numeric.arrays import Array
from sepcli.numeric.assignment import solve_assignment

MAX_SPEAKERS = 1000
"""For each recording. Time grows with the product of the two speaker counts."""


@dataclass(frozen=True)
class DiarizationErrors:
    """Durations in seconds of speaker time. Add instances to pool recordings."""

    speech_s: float = 0.0
    """Reference speech; a second in which two speakers are active counts twice."""
    miss_s: float = 0.0
    false_alarm_s: float = 0.0
    confusion_s: float = 0.0

    def __add__(self, other: DiarizationErrors) -> DiarizationErrors:
        return DiarizationErrors(*(value + vars(other)[name] for name, value in vars(self).items()))

    @property
    def error_rate(self) -> float | None:
        """The DER as a fraction, or None without reference speech."""
        error_s = self.miss_s + self.false_alarm_s + self.confusion_s
        return error_s / self.speech_s if self.speech_s else None


def compute_diarization_errors(
    reference: Sequence[Span],
    hypothesis: Sequence[Span],
    *,
    collar_s: float = 0.0,
    region: tuple[float, float] = (-inf, inf),
) -> DiarizationErrors:
    """Compare the turns of one recording.

    `collar_s` is the total width of the unscored interval centred on each reference boundary, as in
    pyannote.metrics. Only the time inside `region` (start, end) is scored. Overlapping turns of one speaker
    count once.
    """
    if not 0 <= collar_s < inf:
        raise SepcliError(f"collar={collar_s} must be a finite number of seconds, 0 or more")
    collars = [(time - collar_s / 2, time + collar_s / 2) for t in reference for time in (t.start, t.end)]
    turn_intervals = [(turn.start, turn.end) for turn in (*reference, *hypothesis)]
    boundaries = np.unique(np.clip([*turn_intervals, *collars], *region))
    durations = np.diff(boundaries) * ~_compute_coverage(collars, boundaries)
    reference_activity = _compute_activity(reference, boundaries)
    hypothesis_activity = _compute_activity(hypothesis, boundaries)

    cooccurrence = np.zeros((len(reference_activity), len(hypothesis_activity)))
    hypothesis_matrix = np.array(list(hypothesis_activity.values()), bool)
    for row, is_active in zip(cooccurrence if hypothesis else (), reference_activity.values(), strict=False):
        row[:] = hypothesis_matrix[:, is_active] @ durations[is_active]
    correct_s = sum(cooccurrence[pair] for pair in solve_assignment(cooccurrence).items())

    zeros = np.zeros(len(durations))
    reference_count = sum(reference_activity.values(), zeros)
    hypothesis_count = sum(hypothesis_activity.values(), zeros)
    matched_count = np.minimum(reference_count, hypothesis_count)
    return DiarizationErrors(
        speech_s=float(reference_count @ durations),
        miss_s=float((reference_count - matched_count) @ durations),
        false_alarm_s=float((hypothesis_count - matched_count) @ durations),
        confusion_s=max(0.0, round(float(matched_count @ durations - correct_s), 9)),
    )


def _compute_coverage(intervals: Iterable[tuple[float, float]], boundaries: Array) -> Array:
    """[len(boundaries) - 1] Whether any of `intervals` covers the segment between consecutive boundaries."""
    starts, ends = np.searchsorted(boundaries, np.reshape(list(intervals), (-1, 2))).T
    size = len(boundaries) + 1
    return (np.bincount(starts, minlength=size) - np.bincount(ends, minlength=size)).cumsum()[:-2] > 0


def _compute_activity(turns: Sequence[Span], boundaries: Array) -> dict[str, Array]:
    """The coverage of each speaker's turns, by label."""
    intervals = defaultdict(list)
    for turn in turns:
        intervals[turn.label].append((turn.start, turn.end))
    if len(intervals) > MAX_SPEAKERS:
        raise SepcliError(f"the turns have {len(intervals)} speakers; at most {MAX_SPEAKERS} can be scored")
    return {label: _compute_coverage(spans, boundaries) for label, spans in intervals.items()}
