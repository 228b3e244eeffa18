"""Validation of arguments. Each error names the parameter, the expected values and the given one."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Seed = int | np.random.Generator


class Diverged(ValueError):
    """The settings were valid, but learning diverged under them."""


def _to_python_scalar(value: Any) -> Any:
    """Convert a NumPy scalar, since a small dtype would overflow in a comparison with a large limit."""
    return value.item() if isinstance(value, np.generic) else value


def _is_in_range(value: Any, number_type: type, low: float, high: float) -> bool:
    is_number = isinstance(value, number_type) and not isinstance(value, bool)
    return is_number and low <= _to_python_scalar(value) <= high


def validate_integer(name: str, value: Any, low: float, high: float) -> int:
    if not _is_in_range(value, Integral, low, high):
        raise ValueError(f"{name} must be an integer from {low:,} to {high:,}, not {value!r}")
    return int(value)


def validate_number(name: str, value: Any, low: float, high: float) -> float:
    if not _is_in_range(value, Real, low, high):
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def validate_choice[T](name: str, value: Any, choices: Sequence[T]) -> T:
    if not np.isscalar(value) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices[choices.index(value)]


def validate_array(name: str, value: Any, *shape: int | None, limit: float = 1e100) -> Array:
    """Return a float copy of `value` with `shape`, in which None stands for any positive length."""
    try:
        array = np.array(value, float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if len(shape) == 2 and array.ndim == 1:
        array = array[None]  # a vector is accepted as a single row
    lengths = tuple(expected or actual for expected, actual in zip(shape, array.shape, strict=False))
    if array.ndim != len(shape) or array.shape != lengths or array.size == 0:
        expected_shape = str(shape).replace("None", "n")
        raise ValueError(f"{name} must have the shape {expected_shape}, not {np.shape(value)}")
    if not np.maximum.reduce(np.abs(array), None) <= limit:
        invalid = array.flat[np.abs(array).argmax()]
        raise ValueError(f"{name} must contain finite numbers from {-limit:g} to {limit:g}, not {invalid:g}")
    return array


def create_rng(seed: Seed) -> np.random.Generator:
    """Return `seed` if it is a generator, and otherwise a new generator seeded with it."""
    return seed if isinstance(seed, np.random.Generator) else np.random.default_rng(draw_seed(seed))


def draw_seed(seed: Seed) -> int:
    """Return `seed` if it is an integer, and otherwise an integer drawn from it."""
    if isinstance(seed, np.random.Generator):
        return int(seed.bit_generator.random_raw()) >> 1
    return validate_integer("seed", seed, 0, 2**63 - 1)
