"""A digest of everything that Numba compiles into a function, equal in every process for equal code.

It is computed from the objects in memory and never from source files, so it describes the code that was
imported. It covers bytecode, line numbers, defaults, closures and the globals that the bytecode loads,
recursively. File paths are excluded, so copies of the library have the same digests.
"""

import builtins
import dis
import hashlib
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types

# Objects of these packages are described by name. The cache key includes the packages' versions.
VERSIONED_PACKAGES = {"builtins", "cmath", "llvmlite", "math", "numba", "numpy", "_operator", "operator"}
UNDEFINED = object()  # has no description
SCALAR_TYPES = bool, bytes, complex, float, int, str, slice, type(None), type(...)
PLAIN_NUMBA_TYPES = (
    types.Array, types.Boolean, types.NoneType, types.Number, types.NumPyRandomGeneratorType,
)  # fmt: skip

# By id: the object that is described in place of a global, such as the code generator of an intrinsic.
substitutes: dict[int, Any] = {}
inline_options: dict[Callable[..., Any], Any] = {}  # the compiler options of each inline function
_compiled_digests: defaultdict[Callable[..., Any], set[str | None]] = defaultdict(set)


class UnsupportedValueError(Exception):
    """The value has no description that is valid in another process."""


def compute_fingerprint(value: Any) -> str | None:
    """Return the SHA-256 digest of `value`, or None if it refers to an object that cannot be described."""
    try:
        return _compute_digest(_describe(value, {}))
    except UnsupportedValueError:
        return None


def record_compilation(function: Any) -> None:
    """Record the digest with which `function` is compiled.

    Numba reuses that code after a global has changed. The function then has no fingerprint any more.
    """
    try:
        digest = _compute_function_digest(function, {})
    except UnsupportedValueError:
        digest = None
    _compiled_digests[function].add(digest)


def _compute_digest(description: Any) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()


def _describe(value: Any, digests: dict[FunctionType, str | None]) -> Any:
    """Return nested sequences of scalars that identify `value`. `digests` has the functions visited."""
    value = substitutes.get(id(value), value)
    match value:
        case _ if type(value) in SCALAR_TYPES:
            return value
        case np.ndarray() | np.generic() if not value.dtype.hasobject:
            layout = type(value).__name__, value.dtype.descr, value.shape, value.strides
            return layout, hashlib.sha256(value.tobytes()).hexdigest()
        case np.dtype():
            return repr(value)
        case tuple():
            return _describe(type(value), digests), [_describe(item, digests) for item in value]
        case frozenset():
            return sorted(repr(_describe(item, digests)) for item in value)
        case type() if issubclass(value, tuple) and hasattr(value, "_fields"):
            return value.__name__, value._fields, _describe(value.__new__.__defaults__, digests)
        case CodeType():
            names = value.co_qualname, value.co_names, value.co_varnames, value.co_freevars
            parameters = value.co_argcount, value.co_kwonlyargcount, value.co_flags
            bytecode = value.co_code, value.co_exceptiontable, value.co_firstlineno, value.co_linetable
            return names, parameters, bytecode, _describe(value.co_consts, digests)
        case types.UniTuple() | types.Tuple() | types.NamedUniTuple() | types.NamedTuple():
            return _describe((getattr(value, "instance_class", tuple), *value.types), digests)
        case types.Omitted():
            return "omitted", _describe(value.value, digests)
        case _ if isinstance(value, PLAIN_NUMBA_TYPES):
            return str(value)
        case _ if name := _get_versioned_name(value):
            return "import", name
        case FunctionType():
            return "function", _compute_function_digest(value, digests)
    raise UnsupportedValueError


def _get_versioned_name(value: Any) -> str | None:
    """Return the qualified name of a module, class or function of VERSIONED_PACKAGES, and otherwise None."""
    if isinstance(value, ModuleType):
        name = value.__name__
    else:
        name = f"{getattr(value, '__module__', None)}.{getattr(value, '__qualname__', '<locals>')}"
    return name if name.partition(".")[0] in VERSIONED_PACKAGES and "<locals>" not in name else None


def _compute_function_digest(function: FunctionType, digests: dict[FunctionType, str | None]) -> str:
    if function not in digests:
        digests[function] = None  # a recursive call finds this
        try:
            closure = tuple(cell.cell_contents for cell in function.__closure__ or ())
        except ValueError:  # an unassigned variable, which Numba reports
            raise UnsupportedValueError from None
        defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
        loaded = tuple(_resolve_global(path, function) for path in _list_global_paths(function.__code__))
        parts = function.__code__, closure, defaults, loaded, inline_options.get(function)
        digests[function] = _compute_digest(_describe(parts, digests))
    digest = digests[function]
    if digest is None or _compiled_digests.get(function, set()) - {digest}:
        raise UnsupportedValueError
    return digest


def _resolve_global(path: list[str], function: FunctionType) -> Any:
    """Return the global `path[0]` of `function`. If it is a module, return its attribute instead."""
    name, *attributes = path
    value = function.__globals__.get(name, getattr(builtins, name, UNDEFINED))
    for attribute in attributes:
        if isinstance(value, ModuleType):
            value = getattr(value, attribute, UNDEFINED)
    return value


@cache
def _list_global_paths(code: CodeType) -> list[list[str]]:
    """Return the name of each global that `code` loads, followed by its chain of attribute names."""
    paths: list[list[str]] = []
    is_in_chain = False
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            paths.append([instruction.argval])
            is_in_chain = True
        elif instruction.opname == "LOAD_ATTR" and is_in_chain:
            paths[-1].append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            is_in_chain = False
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and constant.co_name != "__annotate__":
            paths += _list_global_paths(constant)
    return paths
