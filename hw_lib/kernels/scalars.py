"""The `np` of our compiled code, whose `clip` and `where` also map scalars to a scalar.

Numba's own np.clip rejects scalars, and its np.where allocates an array, which is slow.
"""

# mypy: allow-untyped-defs
# Numba compares the signatures of an overload and of its implementation, annotations included.

import sys
from types import ModuleType

import numpy as np
from numba import types
from numba.extending import overload

MODULE_CODE = sys._getframe().f_code  # part of the cache key


def clip(a, a_min=None, a_max=None):
    return np.clip(a, a_min, a_max)


def where(condition, x=None, y=None):
    return np.where(condition) if x is None else np.where(condition, x, y)


@overload(clip)
def _overload_clip(a, a_min=None, a_max=None):
    def clip_scalar(a, a_min=None, a_max=None):
        bounded_below = a if a_min is None else np.maximum(a, a_min)
        return bounded_below if a_max is None else np.minimum(bounded_below, a_max)

    return clip_scalar if isinstance(a, types.Number) else clip


@overload(where)
def _overload_where(condition, x=None, y=None):
    if all(isinstance(numba_type, types.Number | types.Boolean) for numba_type in (condition, x, y)):
        return lambda condition, x=None, y=None: x if condition else y
    if x is None:
        return lambda condition, x=None, y=None: np.where(condition)
    return lambda condition, x=None, y=None: np.where(condition, x, y)


numpy = ModuleType("numpy")
vars(numpy).update(clip=clip, where=where, __getattr__=lambda name: getattr(np, name))
