"""Two solvers of Bellman's equations on a finite MDP. Neither uses BLAS, so their bits are reproducible."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from hw_lib import checks, parallel
from hw_lib.checks import Array
from hw_lib.kernels.compiler import kernel

MAX_SWEEPS = 100_000
MAX_STATES = 5000  # of `solve_discounted_sums`, whose matrix then takes 200 MB


class Transitions(NamedTuple):
    """Transitions without self-loops: an action repeats until the state changes, which saves many sweeps."""

    repeats: Array  # (states, actions): their discounted number; infinite for an absorbing action if γ = 1
    weights: Array  # (states, actions, outcomes): the discounted probability of exiting by that outcome
    successors: Array  # the same shape; the terminal state has the last index


def build_transitions(probabilities: Array, successors: Array, gamma: float) -> Transitions:
    state_count = len(probabilities)
    outflows = gamma * probabilities * (successors != np.arange(state_count)[:, None, None])
    exit_probabilities = 1 - gamma + outflows.sum(axis=2)
    with np.errstate(divide="ignore"):
        repeats = 1 / exit_probabilities
    weights = outflows / np.where(exit_probabilities, exit_probabilities, 1)[..., None]
    destinations = np.where(weights > 0, successors % (state_count + 1), state_count)  # avoids 0 · ∞
    return Transitions(repeats, weights, destinations.astype(np.uint32))


def iterate_values(
    transitions: Transitions, rewards: Array, gamma: float, v: Array, tolerance: float
) -> tuple[Array, bool]:
    """Sweep V(s) ← maxₐ Q(s, a) in alternating order, until the relative change is below `tolerance`.

    Return V and whether it converged. Infinite entries stay infinite.
    """
    repeats, weights, successors = transitions
    total_rewards = np.multiply(rewards, repeats, out=np.zeros(repeats.shape), where=rewards != 0)
    min_norm = 1e-6 * _compute_max_norm(v)  # lets a decay towards V = 0 converge
    v = np.append(v, 0.0)
    ascending = np.arange(len(total_rewards), dtype=np.uint32)
    descending = ascending[::-1].copy()
    change = change_at_extrapolation = np.inf
    sweep_states = _create_sweep_kernel(*weights.shape[1:])
    for sweep_count in range(2, MAX_SWEEPS + 1, 2):
        parallel.raise_if_cancelled()
        previous_v, previous_change = v.copy(), change
        sweep_states(total_rewards, weights, successors, ascending, v)
        sweep_states(total_rewards, weights, successors, descending, v)
        with np.errstate(invalid="ignore"):
            changes = v - previous_v  # NaN where V stays infinite, which fmax ignores
        change = np.fmax.reduce(np.abs(changes))
        if change <= tolerance * max(_compute_max_norm(v), min_norm):
            return v[:-1], True
        if gamma < 1 and sweep_count % 8 == 0 and change < 0.9 * change_at_extrapolation:
            # Aitken extrapolation: the changes shrink geometrically, so add the rest of their series.
            # Plain sweeps must correct a bad extrapolation before the next one.
            ratio = min(change / previous_change, gamma)
            change_at_extrapolation = change
            v += changes * (ratio / (1 - ratio))
    return v[:-1], False


def _compute_max_norm(v: Array) -> float:
    """Return the largest finite |V|."""
    norm = np.abs(v).max()
    return norm if np.isfinite(norm) else np.abs(v[np.isfinite(v)]).max(initial=0)


@cache
def _create_sweep_kernel(action_count: int, outcome_count: int) -> Callable[..., None]:
    """Return a sweep with constant loop lengths, which compiles to faster code."""

    @kernel
    def sweep_states(rewards: Array, weights: Array, successors: Array, order: Array, v: Array) -> None:
        for s in order:
            best = -np.inf
            for a in range(action_count):
                q = rewards[s, a]
                for k in range(outcome_count):
                    q += weights[s, a, k] * v[successors[s, a, k]]
                if q > best:
                    best = q
            v[s] = best

    return sweep_states


def solve_discounted_sums(probabilities: Array, successors: Array, gamma: float, c: Array) -> Array:
    """Return E Σ γᵗ c(sₜ) from each state, for `c` of shape (states, n).

    `probabilities` and `successors` have the shape (states, actions, outcomes), and include the policy.
    """
    state_count = checks.validate_integer("the number of states, for exact values,", len(c), 1, MAX_STATES)
    p = np.zeros((state_count, state_count + 1))  # the last column is the terminal state
    np.add.at(p, (np.arange(state_count)[:, None, None], successors), gamma * probabilities)
    x = c.copy()
    _eliminate_states(p, p[:, -1] + (1 - gamma), x)
    return x


@kernel
def _eliminate_states(p: Array, terminal: Array, x: Array) -> None:
    """Solve x = c + p x in place, given c in `x`. Row s of `p` sums to 1 − terminal[s]. Both are overwritten.

    This is Grassmann-Taksar-Heyman elimination. An exit probability is a sum and never a difference, so it
    stays accurate when it is tiny. If it is 0, any c other than 0 gives ±∞.
    """
    state_count, column_count = x.shape
    for s in range(state_count):
        exit_probability, stop = terminal[s], s + 1
        for successor in range(s + 1, state_count):
            if p[s, successor] > 0:
                exit_probability += p[s, successor]
                stop = successor + 1
        for k in range(column_count):
            if x[s, k] != 0:
                x[s, k] /= exit_probability
        terminal[s] = terminal[s] / exit_probability if exit_probability > 0 else 1.0
        for successor in range(s + 1, stop):
            p[s, successor] /= exit_probability
        for predecessor in range(s + 1, state_count):
            inflow = p[predecessor, s]
            if inflow > 0:
                terminal[predecessor] += inflow * terminal[s]
                for successor in range(s + 1, stop):
                    p[predecessor, successor] += inflow * p[s, successor]
                for k in range(column_count):
                    x[predecessor, k] += inflow * x[s, k]
    for s in range(state_count - 1, -1, -1):
        for successor in range(s + 1, state_count):
            if p[s, successor] > 0:
                for k in range(column_count):
                    x[s, k] += p[s, successor] * x[successor, k]
