"""The type of arrays, whose shapes docstrings give, and their layout for kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_CACHE_LINE = 64  # bytes


def copy_aligned(values: Array) -> Array:
    """Return a float32 copy aligned to a cache line, so that a kernel's vector loads never span two lines."""
    buffer = np.empty(4 * values.size + _CACHE_LINE, np.uint8)
    copy = (
        buffer[-buffer.ctypes.data % _CACHE_LINE :][: 4 * values.size].view(np.float32).reshape(values.shape)
    )
    copy[...] = values
    return copy
