"""How numba kernels are compiled, and the elementary functions that vectorise inside them."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.extending import intrinsic

from sepcli.numeric.arrays import Array
from sepcli.numeric.kernel_cache import KernelCache, RepeatableCompiler

# All of fast-math but the promise of no infinities and NaNs: searches use -inf for "impossible".
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
}
f32: Any = np.float32
"""Kernels mix these with Python numbers, as numba allows and numpy's type stubs do not."""


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code on disk."""
    compiled: Any = numba.njit(pipeline_class=RepeatableCompiler, **_OPTIONS)(function)
    KernelCache(function).attach(compiled)
    return cast(Function, compiled)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` into each kernel that calls it, so that the caller's loop still vectorises."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))


def _build_bitcast(source: Any, target: Any) -> Any:
    def resolve_type(_context: Any, _value: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return intrinsic(resolve_type)


_bits = _build_bitcast(numba.float32, numba.int32)
_from_bits = _build_bitcast(numba.int32, numba.float32)


@inline
def approximate_log(x: Any) -> Any:
    """ln x of a positive float32 within 0.03 (0.13 dB), computed from its exponent and mantissa bits."""
    return f32(_bits(x)) * f32(8.262958e-8) - f32(87.99986)


@inline
def fast_log(x: Any) -> Any:
    """ln x of a positive float32 within 1e-5."""
    bits = _bits(x)
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)
    mantissa = _from_bits(np.int32(bits - np.int32(exponent << 23)))
    z = (mantissa - f32(1)) / (mantissa + f32(1))
    square = z * z
    return f32(exponent) * f32(0.69314718) + z * (f32(2) + square * (f32(0.6665) + square * f32(0.4120)))


@inline
def fast_exp(x: Any) -> Any:
    """exp x of a float32 within a relative 1e-5; x is clipped to ±80."""
    x = x if x > f32(-80) else f32(-80)
    x = (x if x < f32(80) else f32(80)) * f32(1.44269504)
    exponent = np.floor(x)
    r = x - exponent
    fraction = f32(1.0000026) + r * (
        f32(0.69300383) + r * (f32(0.24144275) + r * (f32(0.05201146) + r * f32(0.01353417)))
    )
    return fraction * _from_bits(np.int32(np.int32(np.int32(exponent) + 127) << 23))


@kernel
def find_max(values: Array) -> Any:
    """The maximum, found on the floats' bits, since only an integer maximum vectorises."""
    bits = values.view(np.int32)
    top = np.int32(-(2**31))
    for p in range(len(bits)):
        top = max(top, np.int32(bits[p] ^ ((bits[p] >> 31) & 0x7FFFFFFF)))
    return np.int32(top ^ ((top >> 31) & 0x7FFFFFFF)).view(np.float32)
