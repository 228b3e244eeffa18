"""Polynomial approximations that replace libm, which is slower and whose last bits depend on the platform."""

import math
from decimal import Decimal

import numpy as np

from hw_lib.kernels.compiler import unchecked

# The coefficients of √2 sin πr and √2 cos πr for |r| <= 1/2, by power of r; float32, like the cart-pole
S1, S3, S5, S7 = np.array([4.44288294, -7.30781733, 3.59740245, -0.789863798], np.float32)
C0, C2, C4, C6, C8 = np.array([1.41421356, -6.97885475, 5.73951692, -1.8838652, 0.311241024], np.float32)
TURNS_PER_RADIAN = np.float32(1 / math.tau)
ONE = np.float32(1)

# exp(−n) and exp(−n / 64), in decimal arithmetic, which is the same on every platform
EXP_OF_INTEGERS = np.array([float(Decimal(-n).exp()) for n in range(746)])
EXP_OF_64THS = np.array([float((Decimal(-n) / 64).exp()) for n in range(64)])


@unchecked
def sin_cos(x: float) -> tuple[float, float]:
    """Return sin x and cos x by the double-angle formulas, with an error below 5e-6 plus that of x."""
    turns = x * TURNS_PER_RADIAN if isinstance(x, np.float32) else x / math.tau
    r = turns - np.rint(turns)
    q = r * r
    sin_of_half = r * ((S1 + q * S3) + (q * q) * (S5 + q * S7))
    cos_of_half = (C0 + q * C2) + (q * q) * (C4 + q * (C6 + q * C8))
    return sin_of_half * cos_of_half, ONE - sin_of_half * sin_of_half


@unchecked
def cosine(x: float) -> float:
    """Return cos x, with an error below 1e-5 plus the rounding error of x."""
    while abs(x) > 3.7:  # at most once; LLVM would execute the body of an `if` on every call
        turns = x / math.tau
        x = math.tau * (turns - np.rint(turns))
    q = x * x
    low = 0.999994858 - q * 0.499972584
    middle = 0.0416429659 - q * 0.0013813669
    high = 2.37125871e-05 - q * 2.0115656e-07
    return low + (q * q) * middle + (q * q) * (q * q) * high


@unchecked
def exp_of_negative(x: float) -> float:
    """Return exp x for x <= 0, with a relative error below 1e-5. x is clamped at −40 against underflow."""
    x = -40.0 if x < -40.0 else x
    q = x * x
    low = (1 + x * 0.0312498229) + q * (0.000488204718 + x * 5.07479256e-06)
    y = low + (q * q) * (3.89188333e-08 + x * 2.17712318e-10 + q * 6.88098006e-13)  # exp(x / 32)
    for _ in range(5):
        y = y * y
    return y


@unchecked
def exp(x: float) -> float:
    """Return exp x, with a relative error below 1e-13, from two tables and a Taylor series."""
    if not -746 < x < 709.782:
        return 0.0 if x < 0 else x * math.inf  # propagates NaN
    n = int(64 * abs(x))
    r = n / 64 - abs(x)
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120)))))
    decay = EXP_OF_INTEGERS[n // 64] * EXP_OF_64THS[n % 64] * series
    return decay if x <= 0 else 1 / decay
