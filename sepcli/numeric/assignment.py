"""The linear assignment problem."""

from itertools import permutations
from math import perm

import numpy as np

from sepcli.numeric.arrays import Array

MAX_ENUMERATED_ASSIGNMENTS = 720
"""Up to this count, enumeration is faster than importing scipy.optimize (0.4 s) for a whole run."""
TIE_DECIMALS = 9


def solve_assignment(benefits: Array) -> dict[int, int]:
    """Map rows of `benefits` [rows, columns] to distinct columns so that the total benefit is maximal.

    The mapping has min(rows, columns) entries. Enumerated problems break ties toward the identity.
    """
    row_count, column_count = benefits.shape
    if row_count > column_count:
        return {row: column for column, row in solve_assignment(benefits.T).items()}
    if perm(column_count, row_count) > MAX_ENUMERATED_ASSIGNMENTS:
        from scipy.optimize import linear_sum_assignment

        columns = linear_sum_assignment(benefits, maximize=True)[1]
    else:
        candidates = np.array(list(permutations(range(column_count), row_count)), int)
        totals = benefits[np.arange(row_count), candidates].sum(axis=1)
        columns = candidates[totals.round(TIE_DECIMALS).argmax()]
    return dict(enumerate(columns.tolist()))
