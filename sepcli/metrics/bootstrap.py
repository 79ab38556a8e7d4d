"""Confidence intervals and p-values for means over mixtures that may share source utterances.

Mixtures that share an utterance are correlated, so the resampling unit is the utterance. A mixture belongs to
the unit of each of its shared utterances, or is its own unit if it shares none. The standard error is the
multiway cluster-robust one, and a symmetric bootstrap-t over the units supplies the critical value.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from sepcli.numeric.arrays import Array

CONFIDENCE_LEVEL = 0.95
RESAMPLE_COUNT = 1999
"""The smallest p-value is 1 / (RESAMPLE_COUNT + 1)."""
MIN_UNIT_COUNT = 5
"""With fewer units, too many resamples repeat a single unit and have no variance."""
MAX_BLOCK_ELEMENTS = 2**20
"""Bounds the memory of a block of resamples."""
NEGLIGIBLE_ERROR = 1e-9


@dataclass(frozen=True)
class Estimate:
    """A mean with its uncertainty. `margin` and `p_value` are None if there are too few independent units."""

    value: float
    margin: float | None = None
    """Half the width of the confidence interval."""
    p_value: float | None = None
    """Two-sided, for the hypothesis that the true mean is zero."""

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.margin is None else (self.value - self.margin, self.value + self.margin)


def bootstrap_ratios(
    numerators: Array, denominators: Array, utterances: Sequence[Collection[str]]
) -> list[Estimate | None]:
    """Estimate Σ numerators / Σ denominators for each column of two [mixtures, keys] arrays.

    `utterances` identifies each mixture's source utterances, where known. A column whose denominators are all
    zero gives None. The result is deterministic.
    """
    totals = denominators.sum(axis=0)
    divisors = np.where(totals > 0, totals, 1)
    values = numerators.sum(axis=0) / divisors
    residuals = (numerators - values * denominators) / divisors

    cell_indices, (member_cells, member_units) = _assign_units(utterances)
    cell_residuals = _sum_rows(residuals, cell_indices)
    unit_residuals = _sum_rows(cell_residuals[member_cells], member_units)
    is_defined = _sum_rows(denominators, cell_indices) > 0
    unit_counts = (_sum_rows(is_defined[member_cells], member_units) > 0).sum(axis=0)
    unit_counts = np.minimum(unit_counts, is_defined.sum(axis=0))
    if unit_counts.max(initial=0) < MIN_UNIT_COUNT:
        return [
            Estimate(float(value)) if total else None for value, total in zip(values, totals, strict=True)
        ]

    # A cell's own square appears once for each of its units, and must count once.
    squares = np.square(cell_residuals)
    variances = np.square(unit_residuals).sum(axis=0) - (np.bincount(member_cells) - 1) @ squares
    variances = np.maximum(variances, squares.sum(axis=0)) * unit_counts / np.maximum(unit_counts - 1, 1)
    pivots = _resample_pivots(unit_residuals)
    return [
        None
        if not total
        else Estimate(value)
        if count < MIN_UNIT_COUNT
        else _build_estimate(value, error, column)
        for value, total, count, error, column in zip(
            values.tolist(), totals, unit_counts, np.sqrt(variances).tolist(), pivots.T, strict=True
        )
    ]


def _assign_units(utterances: Sequence[Collection[str]]) -> tuple[Array, Array]:
    """Each mixture's cell [mixtures], and the memberships [2, M] as (cell, unit).

    A cell holds the mixtures of one set of utterances, such as one pair at several ratios.
    """
    cells: dict[tuple[str | int, ...], int] = {}
    cell_indices = [
        cells.setdefault(tuple(sorted(set(names))) or (index,), len(cells))
        for index, names in enumerate(utterances)
    ]
    cell_counts = Counter(name for cell in cells for name in cell)
    units: dict[str | int, int] = {}
    memberships = [
        (index, units.setdefault(name, len(units)))
        for cell, index in cells.items()
        for name in [name for name in cell if cell_counts[name] > 1] or cell[:1]
    ]
    return np.array(cell_indices, int), np.array(memberships, int).reshape(-1, 2).T


def _sum_rows(rows: Array, group_indices: Array) -> Array:
    sums = np.zeros((group_indices.max(initial=-1) + 1, rows.shape[1]))
    np.add.at(sums, group_indices, rows)
    return sums


def _resample_pivots(unit_residuals: Array) -> Array:
    """[RESAMPLE_COUNT, keys] The absolute t statistic of each resample; infinite if it has no variance."""
    unit_count = len(unit_residuals)
    centred = unit_residuals - unit_residuals.mean(axis=0)
    moments = np.hstack([centred, np.square(centred)])
    rng, block_size = np.random.default_rng(0), max(1, MAX_BLOCK_ELEMENTS // unit_count)
    blocks = []
    for start in range(0, RESAMPLE_COUNT, block_size):
        row_count = min(block_size, RESAMPLE_COUNT - start)
        draws = rng.integers(unit_count, size=(row_count, unit_count))
        draws += unit_count * np.arange(row_count)[:, None]
        blocks.append(np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape) @ moments)
    sums, square_sums = np.hsplit(np.concatenate(blocks), 2)
    variances = (square_sums - np.square(sums) / unit_count) * unit_count / (unit_count - 1)
    has_variance = variances > NEGLIGIBLE_ERROR * square_sums
    return np.where(has_variance, abs(sums) / np.sqrt(np.where(has_variance, variances, 1)), np.inf)


def _build_estimate(value: float, standard_error: float, pivots: Array) -> Estimate:
    if standard_error < NEGLIGIBLE_ERROR:
        return Estimate(value, 0.0, 1.0 if abs(value) < NEGLIGIBLE_ERROR else 1 / (RESAMPLE_COUNT + 1))
    critical_value = float(np.sort(pivots)[round(CONFIDENCE_LEVEL * (RESAMPLE_COUNT + 1)) - 1])
    if np.isinf(critical_value):  # almost every unit has the same value, as with a few errors in a small set
        return Estimate(value)
    exceedance_count = int((pivots >= abs(value) / standard_error).sum())
    return Estimate(value, critical_value * standard_error, (exceedance_count + 1) / (RESAMPLE_COUNT + 1))
