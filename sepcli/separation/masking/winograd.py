"""Winograd's F(4, 3): four outputs of a filter with three matrix taps, in six products instead of twelve."""

import numpy as np

from sepcli.numeric.arrays import Array, copy_aligned
from sepcli.numeric.kernels import kernel
from sepcli.numeric.products import add_product

_TAPS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], np.float32) / 24
_INPUTS = np.zeros((8, 6), np.float32)  # `add_product` takes rows in fours
_INPUTS[:6] = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_OUTPUTS = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]], np.float32
)
SCRATCH = 8 + 6


def transform_taps(taps: Array) -> Array:
    """[6, C, C] A filter's `taps` [3, C, C] as `convolve` takes them."""
    return copy_aligned((_TAPS @ taps.reshape(3, -1)).reshape(6, *taps.shape[1:]))


@kernel
def convolve(six: Array, taps: Array, scratch: Array, four: Array) -> None:
    """Set `four[n]` [R, C] to Σ `six[n + k]` @ tap k. `scratch` is [SCRATCH, R, C]."""
    spread, products = scratch[:8], scratch[8:]
    scratch.reshape(-1)[:] = 0
    four.reshape(-1)[:] = 0
    add_product(spread.reshape(8, -1), _INPUTS, six.reshape(6, -1))
    for k in range(6):
        add_product(products[k], spread[k], taps[k])
    add_product(four.reshape(4, -1), _OUTPUTS, products.reshape(6, -1))
