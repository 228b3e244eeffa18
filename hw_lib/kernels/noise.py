"""Gaussian noise for many episodes at once, read from two shuffled tables.

A sample is one of 65,536 quantiles of N(0, 1), times a random sign. For each sample, a hash of the seed
selects an offset in each table, and column j of a batch reads the entries at offset + j. So the samples of
one episode are independent, and the signs keep the correlation between two episodes below 0.001.
"""

from statistics import NormalDist
from typing import Any

import numpy as np

from hw_lib.checks import Array
from hw_lib.kernels.compiler import unchecked

WINDOW_SIZE = 1024  # the maximum number of columns that read from one offset
WORD_MASK = 2**32 - 1


def _create_table(values: Array) -> Array:
    """Shuffle `values` and repeat their start at the end, so that a window can begin at any offset."""
    order = np.random.default_rng(len(values)).random(len(values)).argsort()
    return np.resize(values[order], len(values) + WINDOW_SIZE).astype(np.float32)


_LOWER_QUANTILES = np.array([NormalDist().inv_cdf((k + 0.5) / 2**16) for k in range(2**15)])
QUANTILES = _create_table(np.concatenate([_LOWER_QUANTILES, -_LOWER_QUANTILES[::-1]]))
SIGNS = _create_table(np.repeat([-1, 1], 2**11))


@unchecked
def compute_offsets(key: int, sample_index: Any) -> tuple[Any, Any]:
    """Hash `key` and `sample_index` to an offset in QUANTILES and an offset in SIGNS."""
    word = sample_index
    for salt in 0, key & WORD_MASK, key >> 32:  # each round changes about half of the 32 bits
        word = word ^ salt
        word = ((word ^ (word >> 16)) * 0x21F0AAAD) & WORD_MASK
        word = ((word ^ (word >> 15)) * 0x735A2D97) & WORD_MASK
        word = word ^ (word >> 15)
    return word >> 16, word & (2**12 - 1)
