"""Sampling from a finite MDP, with sparse features.

The indices come from a validated MDP, so compiled code skips the index checks, which would halve its speed.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hw_lib.checks import Array
from hw_lib.kernels.compiler import unchecked
from hw_lib.tabular import MDP


class MDPArrays(NamedTuple):
    """An MDP and its step limit, in the form that compiled code reads."""

    probabilities: Array
    successors: Array
    rewards: Array
    start: Array
    gamma: float
    x: Array  # (states, actions, k, 2): the index and the value of each nonzero entry of x(s, a)
    max_steps: int


def create_mdp_arrays(mdp: MDP, max_steps: int) -> MDPArrays:
    is_zero = mdp.x == 0
    max_nonzero_count = (~is_zero).sum(axis=2).max()
    indices = np.argsort(is_zero, axis=2, kind="stable")[..., :max_nonzero_count]
    x = np.stack([indices, np.take_along_axis(mdp.x, indices, axis=2)], axis=3)
    # Numba would compile each kernel again for read-only arrays, so these are writable copies.
    arrays = map(np.copy, (mdp.chances, mdp.successors, mdp.rewards, mdp.start))
    return MDPArrays._make([*arrays, mdp.gamma, x, max_steps])


@unchecked
def compute_preferences(theta: Array, x: Array, s: int) -> Array:
    """Return θᵀx(s, a) for each action a."""
    h = np.zeros(x.shape[1])
    for a in range(len(h)):
        for k in range(x.shape[2]):
            h[a] += theta[int(x[s, a, k, 0])] * x[s, a, k, 1]
    return h


@unchecked
def add_features(theta: Array, weight: float, x: Array, s: int, a: int) -> None:
    """θ += weight · x(s, a)."""
    for k in range(x.shape[2]):
        theta[int(x[s, a, k, 0])] += weight * x[s, a, k, 1]


@unchecked
def sample_index(probabilities: Array, rng: Generator) -> int:
    """Sample an index with `probabilities`. It is in range even if they are invalid."""
    remainder, k = rng.random() - probabilities[0], 0
    while remainder >= 0 and k < len(probabilities) - 1:
        k += 1
        remainder -= probabilities[k]
    return k


@unchecked
def sample_transition(mdp: MDPArrays, s: int, a: int, rng: Generator) -> tuple[float, int]:
    """Sample the reward and the next state."""
    outcome = sample_index(mdp.probabilities[s, a], rng)
    return mdp.rewards[s, a, outcome], mdp.successors[s, a, outcome]
