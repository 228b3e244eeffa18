"""The decorators that compile a function with Numba. With NUMBA_DISABLE_JIT=1, it runs as plain Python.

Fast-math is off, so that a seed gives the same bits on every processor.
"""

import sys
import threading
import traceback
import uuid
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from numba import config, njit, types
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import intrinsic, overload

from hw_lib.kernels import compile_errors, constants, disk_cache, fingerprint, pipeline, scalars

type Function = Callable[..., Any]

OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}  # 1 / 0 is infinite, as in NumPy
IN_PYTHON = object()  # true in Python, and False in compiled code
# The modules that affect every kernel, as they were imported
COMPILER_CODE = sys._getframe().f_code, disk_cache.MODULE_CODE, pipeline.MODULE_CODE, scalars.MODULE_CODE

inline_functions: list[Function] = []
# Maps the id of a global to its value in compiled code
_replacements: dict[int, Any] = {id(np): scalars.numpy, id(IN_PYTHON): False}
fingerprint.substitutes[id(IN_PYTHON)] = "IN_PYTHON"
_lock = threading.Lock()


def inline[F: Function](function: F) -> F:
    """Register `function` so that kernels can call it. It is inlined, with bounds checks.

    Parameters
    ----------
    function : callable
        A function in the subset of Python and NumPy that Numba compiles.

    Returns
    -------
    callable
        `function` itself, so calls from Python still run as plain Python.
    """
    inline_functions.append(function)
    constants.freeze_module(function)
    return _register_overload(function, boundscheck=True)


def unchecked[F: Function](function: F) -> F:
    """Like `inline`, without bounds checks. It is for internal functions that users do not edit."""
    return _register_overload(function, boundscheck=False)


def _register_overload[F: Function](function: F, boundscheck: bool) -> F:
    def get_implementation(*_: Any, **__: Any) -> Function:
        fingerprint.record_compilation(function)
        return _copy_for_numba(function)

    options: Any = {
        "forceinline": True,
        "boundscheck": boundscheck,
        "pipeline_class": pipeline.InlineCompiler,
    }
    overload(function, jit_options=OPTIONS | options, strict=False)(get_implementation)
    fingerprint.inline_options[function] = boundscheck
    return function


def replace_with_intrinsic[F: Function](definition: Function) -> Callable[[F], F]:
    """Return a decorator whose function is replaced by the Numba intrinsic `definition` in compiled code."""

    def decorate(function: F) -> F:
        _replacements[id(function)] = intrinsic(definition)
        fingerprint.substitutes[id(function)] = definition
        return function

    return decorate


def _define_request_wide_vectors(_: Any) -> Any:
    def emit(context: Any, *_: Any) -> None:
        context.active_code_library.has_wide_vectors = True

    return types.void(), emit


@replace_with_intrinsic(_define_request_wide_vectors)
def request_wide_vectors() -> None:
    """Compile the calling function, and all its callers, with 512-bit vectors if the processor has them.

    This is not the default, since those instructions slow down kernels that are mostly scalar.
    """


def _copy_for_numba(function: Any) -> Function:
    """Return a copy of `function` with `_replacements` in its globals; other Numba code is unaffected."""
    namespace = {
        name: _replacements.get(id(value), value) for name, value in function.__globals__.copy().items()
    }
    namespace["__name__"] = __name__  # loading a cached kernel imports this module
    copy = FunctionType(function.__code__, namespace, None, function.__defaults__, function.__closure__)
    # Numba numbers its symbols per process, so kernels that different processes cached could collide.
    copy.__qualname__ = f"_{uuid.uuid4().hex}.{function.__name__}"
    return copy


class kernel:
    """Decorator for a function that is compiled, or loaded from the disk cache, at its first call.

    It releases the GIL. Its own indexing is bounds-checked only if `boundscheck` is true; `@inline`
    functions are always checked.
    """

    def __init__(self, function: Function, boundscheck: bool = False) -> None:
        self.python_function = function
        self.boundscheck = boundscheck
        self.dispatcher: Any = None
        self.is_verified = False  # whether it has agreed with plain Python at least once

    def __call__(self, *arguments: Any) -> Any:
        constants.raise_if_reloaded()
        if config.DISABLE_JIT:  # type: ignore[attr-defined]
            return self.python_function(*arguments)
        if self.dispatcher is None:  # not earlier, since the function's globals must all be defined
            self._create_dispatcher()
        try:
            return self.dispatcher(*arguments)
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise compile_errors.create_compile_error(error) from None
        except IndexError as error:
            error.add_note(compile_errors.TRACEBACK_HINT)
            raise
        except SystemError:  # Numba raises this for a KeyboardInterrupt while it returns an array
            if "KeyboardInterrupt" in traceback.format_exc():
                raise KeyboardInterrupt from None
            raise

    def _create_dispatcher(self) -> None:
        with _lock:
            if self.dispatcher is None:
                options: Any = {"boundscheck": self.boundscheck, "pipeline_class": pipeline.KernelCompiler}
                fingerprint.record_compilation(self.python_function)
                dispatcher = njit(nogil=True, **OPTIONS, **options)(_copy_for_numba(self.python_function))
                source = self.python_function, self.boundscheck, COMPILER_CODE
                dispatcher._cache = disk_cache.KernelCache(source)
                self.dispatcher = dispatcher
