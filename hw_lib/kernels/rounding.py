"""Rounding for BLAS results that feed back into a simulation, since their last bits depend on the CPU."""

import numpy as np
from numpy.typing import ArrayLike

from hw_lib.checks import Array


def round_mantissa(x: ArrayLike) -> Array:
    """Round each mantissa to 16 bits. Entries below 2⁻³⁰ of the largest are rounding error, and become 0."""
    x = np.asarray(x, float)
    mantissas, exponents = np.frexp(x)
    rounded = np.ldexp(np.rint(mantissas * 2**16), exponents - 16)
    return np.where(np.abs(x) < np.abs(x).max() / 2**30, 0.0, rounded)
