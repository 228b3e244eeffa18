"""Compares a short compiled run with plain Python, since Numba's semantics silently differ in a few cases."""

import sys
from copy import deepcopy
from types import FrameType
from typing import Any

import numpy as np

from hw_lib.kernels import compile_errors
from hw_lib.kernels.compiler import Function, inline_functions, kernel

FIRST_STEP_COUNT = 120
LATER_STEP_COUNT = 6  # for each further set of settings, where an explorer waits for the result


def get_step_count(compiled: kernel) -> int:
    """Return the number of steps for the next verification of `compiled`."""
    return LATER_STEP_COUNT if compiled.is_verified else FIRST_STEP_COUNT


def verify_kernel(
    compiled: kernel, arguments: tuple[Any, ...], outputs: int, tolerance: float = 1e-7
) -> None:
    """Raise SyntaxError unless `compiled` matches Python in its result and its first `outputs` arguments.

    Python runs first, so an error that both would raise has a traceback with its line.
    """
    if not _matches_python(compiled, arguments, outputs, tolerance):
        function = _find_mismatched_function(compiled.python_function, arguments, tolerance)
        raise compile_errors.create_mismatch_error(function)
    compiled.is_verified = True


def _matches_python(compiled: kernel, arguments: Any, outputs: int, tolerance: float) -> bool:
    results = []
    for function in compiled.python_function, compiled:
        copies = deepcopy(arguments)
        with np.errstate(all="ignore"):
            results.append(_flatten_values((function(*copies), copies[:outputs])))
    expected, actual = results
    return len(expected) == len(actual) and all(
        _is_close(a, b, tolerance) for a, b in zip(expected, actual, strict=True)
    )


def _flatten_values(value: Any) -> list[np.ndarray]:
    """Return the numbers and arrays in nested tuples and lists."""
    if isinstance(value, tuple | list):
        return [array for item in value for array in _flatten_values(item)]
    return [np.asarray(value, float)] if isinstance(value, int | float | np.generic | np.ndarray) else []


def _is_close(expected: np.ndarray, actual: np.ndarray, tolerance: float) -> bool:
    """Compare with `tolerance` relative to the largest finite entry of `expected`."""
    if expected.shape != actual.shape:
        return False
    if expected.tobytes() == actual.tobytes():
        return True
    magnitude = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(expected, actual, rtol=0, atol=tolerance * magnitude, equal_nan=True)


def _find_mismatched_function(
    entry_point: Function, arguments: tuple[Any, ...], tolerance: float
) -> Function:
    """Return the first `@inline` function that differs from Python when compiled alone, innermost first."""
    functions_by_code = {function.__code__: function for function in inline_functions}
    argument_stack, finished_calls = [], []

    def record_call(frame: FrameType, event: str, _: Any) -> None:
        code = frame.f_code
        if code in functions_by_code and event == "call":
            names = code.co_varnames[: code.co_argcount]
            argument_stack.append(deepcopy([frame.f_locals[name] for name in names]))
        elif code in functions_by_code and event == "return":
            finished_calls.append((functions_by_code[code], argument_stack.pop()))

    copies, previous_profiler = deepcopy(arguments), sys.getprofile()
    sys.setprofile(record_call)
    try:
        entry_point(*copies)
    finally:
        sys.setprofile(previous_profiler)
    kernels = {function: kernel(function, boundscheck=True) for function, _ in finished_calls}
    for function, call_arguments in finished_calls:
        if not _matches_python(kernels[function], call_arguments, len(call_arguments), tolerance / 100):
            return function
    return entry_point
