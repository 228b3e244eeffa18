"""Array arithmetic that is vectorised and has a fixed order, so it gives the same bits on every processor.

LLVM may not reorder a sum, and BLAS, which `@` calls, chooses its order by the processor. Each function
checks its lengths once, whereas a loop in an `@inline` function checks every index.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types

from hw_lib.checks import Array
from hw_lib.kernels.compiler import replace_with_intrinsic, request_wide_vectors, unchecked

BLOCK_SIZE = 32  # terms in one pairwise sum


@unchecked
def dot(a: Array, b: Array) -> float:
    """Return aᵀb for two vectors."""
    if len(a) != len(b):
        raise ValueError("dot: a and b must have the same length")
    request_wide_vectors()
    result = 0.0
    for block in range(len(a) // BLOCK_SIZE):
        result += _sum_block(a, b, block * BLOCK_SIZE)
    for k in range(len(a) // BLOCK_SIZE * BLOCK_SIZE, len(a)):
        result += a[k] * b[k]
    return result


@unchecked
def compute_sum(a: Array) -> float:
    """Return the sum of the vector `a`."""
    request_wide_vectors()
    result = 0.0
    for block in range(len(a) // BLOCK_SIZE):
        result += _sum_block(a, None, block * BLOCK_SIZE)
    for k in range(len(a) // BLOCK_SIZE * BLOCK_SIZE, len(a)):
        result += a[k]
    return result


@unchecked
def add_scaled(a: Array, weight: float, b: Array) -> None:
    """Compute `a += weight * b` in place."""
    if a.shape != b.shape:
        raise ValueError("add_scaled: a and b must have the same shape")
    request_wide_vectors()
    for k in range(a.size):
        a.flat[k] += weight * b.flat[k]


@unchecked
def scale(a: Array, factor: float) -> None:
    """Compute `a *= factor` in place."""
    request_wide_vectors()
    for k in range(a.size):
        a.flat[k] *= factor


def _define_sum_block(_: Any, a: Any, b: Any, start: Any) -> Any:
    int32, block_type = ir.IntType(32), ir.VectorType(ir.DoubleType(), BLOCK_SIZE)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        def load_block(array_type: Any, value: Any) -> Any:
            array = context.make_array(array_type)(context, builder, value)
            if array_type.layout == "C" and array_type.dtype == types.float64:
                pointer = builder.gep(array.data, [arguments[2]])
                return builder.load(builder.bitcast(pointer, block_type.as_pointer()), align=8)
            getitem = context.get_function(operator.getitem, array_type.dtype(array_type, types.intp))
            block = block_type(None)
            for lane in range(BLOCK_SIZE):
                item = getitem(builder, (value, builder.add(arguments[2], arguments[2].type(lane))))
                item = context.cast(builder, item, array_type.dtype, types.float64)
                block = builder.insert_element(block, item, int32(lane))
            return block

        terms = load_block(a, arguments[0])
        if b != types.none:
            terms = builder.fmul(terms, load_block(b, arguments[1]))
        while half := terms.type.count // 2:
            masks = (ir.VectorType(int32, half)(list(range(first, first + half))) for first in (0, half))
            terms = builder.fadd(*(builder.shuffle_vector(terms, terms, mask) for mask in masks))
        return builder.extract_element(terms, int32(0))

    are_vectors = all(isinstance(array, types.Array) and array.ndim == 1 for array in {a, b} - {types.none})
    return (types.float64(a, b, types.intp), emit) if are_vectors else None


@replace_with_intrinsic(_define_sum_block)
def _sum_block(a: Array, b: Array | None, start: int) -> float:
    """Sum BLOCK_SIZE terms of `a`, or of `a * b`, by repeatedly adding the second half to the first."""
    terms = a[start : start + BLOCK_SIZE].astype(float)
    if b is not None:
        terms *= b[start : start + BLOCK_SIZE]
    while half := len(terms) // 2:
        terms = terms[:half] + terms[half:]
    return terms[0]
