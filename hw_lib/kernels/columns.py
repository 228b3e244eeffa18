"""Access to the columns of a flat array that has a row for each quantity and a column for each episode.

`rows` holds the offsets of the rows. Numba cannot build a tuple in a loop, so each function is an intrinsic.
"""

from typing import Any

from llvmlite import ir
from numba import types

from hw_lib.checks import Array
from hw_lib.kernels.compiler import replace_with_intrinsic

LANES = 16  # float32 values in the widest SIMD register


def _get_pointers(context: Any, builder: Any, array_type: Any, x: Any, rows: Any, j: Any) -> list[Any]:
    """Return a pointer to x[row + j] for each row."""
    data = context.make_array(array_type)(context, builder, x).data
    starts = [builder.extract_value(rows, k) for k in range(len(rows.type))]
    return [builder.gep(data, [builder.add(start, j)], inbounds=True) for start in starts]


def _set_alias_metadata(access: Any, kind: str) -> Any:
    """Declare that "alias.scope" and "noalias" accesses never overlap, which saves a check per step."""
    add = access.module.add_metadata
    access.set_metadata(kind, add([add(["factors", add(["hw_lib"])])]))
    return access


def _define_read_column(_: Any, x: Any, rows: Any, j: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _get_pointers(context, builder, x, *arguments[:3])
        values = [_set_alias_metadata(builder.load(pointer), "noalias") for pointer in pointers]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(x.dtype, len(rows))(x, rows, types.intp), emit


@replace_with_intrinsic(_define_read_column)
def read_column(x: Array, rows: tuple[int, ...], j: int) -> tuple[Any, ...]:
    return tuple(x[row + j] for row in rows)


def _define_write_column(_: Any, x: Any, rows: Any, j: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for k, pointer in enumerate(_get_pointers(context, builder, x, *arguments[:3])):
            value = builder.extract_value(arguments[3], k)
            _set_alias_metadata(
                builder.store(context.cast(builder, value, values[k], x.dtype), pointer), "noalias"
            )

    return (types.void(x, rows, types.intp, values), emit) if len(values) == len(rows) else None


@replace_with_intrinsic(_define_write_column)
def write_column(x: Array, rows: tuple[int, ...], j: int, values: tuple[Any, ...]) -> None:
    for row, value in zip(rows, values, strict=True):
        x[row + j] = value


def _define_fill_lanes(_: Any, x: Any, rows: Any, j: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for k, pointer in enumerate(_get_pointers(context, builder, x, *arguments[:3])):
            value = builder.extract_value(arguments[3], k)
            block = ir.VectorType(value.type, LANES)(None)
            for lane in range(LANES):
                block = builder.insert_element(block, value, ir.IntType(32)(lane))
            builder.store(block, builder.bitcast(pointer, block.type.as_pointer()), align=4)

    return types.void(x, rows, types.intp, types.UniTuple(x.dtype, len(rows))), emit


@replace_with_intrinsic(_define_fill_lanes)
def fill_lanes(x: Array, rows: tuple[int, ...], j: int, values: tuple[Any, ...]) -> None:
    """Write `values` to the LANES columns that start pointer `j`."""
    for row, value in zip(rows, values, strict=True):
        x[row + j : row + j + LANES] = value


def _define_multiply_columns(_: Any, a: Any, rows_a: Any, b: Any, rows_b: Any, j: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left = _get_pointers(context, builder, a, arguments[0], arguments[1], arguments[4])
        right = _get_pointers(context, builder, b, arguments[2], arguments[3], arguments[4])
        pairs = [
            [_set_alias_metadata(builder.load(pointer), "alias.scope") for pointer in pair]
            for pair in zip(left, right, strict=True)
        ]
        return context.make_tuple(builder, signature.return_type, [builder.fmul(*pair) for pair in pairs])

    return types.UniTuple(a.dtype, len(rows_a))(a, rows_a, b, rows_b, types.intp), emit


@replace_with_intrinsic(_define_multiply_columns)
def multiply_columns(
    a: Array, rows_a: tuple[int, ...], b: Array, rows_b: tuple[int, ...], j: int
) -> tuple[Any, ...]:
    """Multiply column `j` of `a` by that of `b`. `write_column` must never write to these rows."""
    return tuple(a[row_a + j] * b[row_b + j] for row_a, row_b in zip(rows_a, rows_b, strict=True))


def _define_select_tuple(_: Any, condition: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        selected = []
        for k in range(len(b)):
            first, second = (builder.extract_value(option, k) for option in arguments[1:])
            # Adding 0 hides that a value may be written back unchanged. LLVM would then use masked
            # stores, which are slow on AMD's processors without AVX-512.
            second = builder.fadd(second, second.type(0))
            selected.append(builder.select(arguments[0], context.cast(builder, first, a[k], b[k]), second))
        return context.make_tuple(builder, b, selected)

    return (b(types.boolean, a, b), emit) if len(a) == len(b) else None


@replace_with_intrinsic(_define_select_tuple)
def select_tuple(condition: bool, a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return `a if condition else b`. Compiled, it has no branch, and the result has the types of `b`."""
    return a if condition else b
