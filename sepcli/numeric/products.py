"""Matrix products inside kernels, with the running sums held in vector registers.

numba's vectoriser keeps one sum in a register; a tile of them is three to five times faster, so the tile is
written with LLVM's portable vector types.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic

from sepcli.numeric.arrays import Array
from sepcli.numeric.kernels import kernel

_CONFIGURED_FEATURES = vars(config)["CPU_FEATURES"]
_FEATURES = (
    binding.get_host_cpu_features().flatten() if _CONFIGURED_FEATURES is None else _CONFIGURED_FEATURES
)
_VECTOR_BYTES, _WIDE_VECTOR_COUNT = (64, 4) if "+avx512bw" in _FEATURES else (32, 2)
ROWS = 4
"""The row count of a result must be a multiple of this."""
ROW_BYTES = 64
"""The size of a result's row in bytes must be a multiple of this."""


def _build_tile_intrinsic(vectors: int) -> Any:
    @intrinsic
    def add_tile(_context: Any, out: Any, left: Any, right: Any, row: Any, column: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            arrays = [
                context.make_array(t)(context, builder, a)
                for t, a in zip(signature.args[:3], arguments, strict=False)
            ]
            widths = [builder.extract_value(array.shape, 1) for array in arrays]
            lanes = _VECTOR_BYTES * 8 // out.dtype.bitwidth
            vector = ir.VectorType(context.get_value_type(out.dtype), lanes)
            index, zeros = widths[0].type, ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)
            rows = [builder.add(arguments[3], index(r)) for r in range(ROWS)]
            columns = [builder.add(arguments[4], index(v * lanes)) for v in range(vectors)]

            def get_element_pointer(array: int, i: Any, j: Any) -> Any:
                return builder.gep(arrays[array].data, [builder.add(builder.mul(i, widths[array]), j)])

            def get_vector_pointer(array: int, i: Any, j: Any) -> Any:
                return builder.bitcast(get_element_pointer(array, i, j), vector.as_pointer())

            def accumulate(total: Any, a: Any, b: Any) -> Any:
                if out.dtype == types.float32:
                    return builder.fadd(total, builder.fmul(a, b, flags=["contract"]), flags=["contract"])
                return builder.add(total, builder.select(builder.icmp_signed(">", a, b), a, b))

            pointers = [[get_vector_pointer(0, i, j) for j in columns] for i in rows]
            sums = [
                [cgutils.alloca_once_value(builder, builder.load(p, align=1)) for p in line]
                for line in pointers
            ]
            with cgutils.for_range(builder, widths[1]) as loop:
                lower = [builder.load(get_vector_pointer(2, loop.index, j), align=1) for j in columns]
                for i, line in zip(rows, sums, strict=True):
                    first = builder.insert_element(
                        vector(ir.Undefined), builder.load(get_element_pointer(1, i, loop.index)), index(0)
                    )
                    upper = builder.shuffle_vector(first, vector(ir.Undefined), zeros)
                    for total, b in zip(line, lower, strict=True):
                        builder.store(accumulate(builder.load(total), upper, b), total)
            for line, totals in zip(pointers, sums, strict=True):
                for pointer, total in zip(line, totals, strict=True):
                    builder.store(builder.load(total), pointer, align=1)

        if out.layout == left.layout == right.layout == "C" and out.dtype == left.dtype == right.dtype:
            return types.none(out, left, right, types.intp, types.intp), generate
        return None

    return add_tile


_add_wide_tile, _add_narrow_tile = (
    _build_tile_intrinsic(_WIDE_VECTOR_COUNT),
    _build_tile_intrinsic(ROW_BYTES // _VECTOR_BYTES),
)


@kernel
def add_product(out: Array, left: Array, right: Array) -> None:
    """Add the product of `left` [I, D] and `right` [D, J] to `out` [I, J]; all are contiguous.

    For float32 that is Σ left × right. For int16 it is Σ max(left, right), which wraps on overflow.
    """
    wide, narrow = _WIDE_VECTOR_COUNT * _VECTOR_BYTES // out.itemsize, ROW_BYTES // out.itemsize
    wide_column_count = out.shape[1] // wide * wide
    for column in range(0, wide_column_count, wide):
        for row in range(0, out.shape[0], ROWS):
            _add_wide_tile(out, left, right, row, column)
    for column in range(wide_column_count, out.shape[1], narrow):
        for row in range(0, out.shape[0], ROWS):
            _add_narrow_tile(out, left, right, row, column)
