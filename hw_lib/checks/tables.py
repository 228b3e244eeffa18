"""Validation of the tables and arrays that define a finite MDP."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from hw_lib import checks
from hw_lib.checks import Array

END = -1  # the successor of a step that terminates the episode

type Transition = tuple[float, int, float, bool]  # probability, next state, reward, terminated
type Table = Mapping[int, Mapping[int, Sequence[Transition]]]  # by state and action, as in Gymnasium


def parse_table(table: Table) -> tuple[Array, Array, Array]:
    """Return probabilities, successors and rewards. Short outcome lists are padded with probability 0."""
    try:
        state_count = len(table)
        action_count = max(len(table[s]) for s in range(state_count))
        transitions = {(s, a): list(table[s][a]) for s, a in np.ndindex(state_count, action_count)}
    except LookupError, TypeError, ValueError:
        raise ValueError(
            "table[s][a] must list outcomes for the states 0, 1, …, with the same actions 0, 1, … in each"
        ) from None
    checks.validate_integer("states × actions", state_count * action_count, 1, 4000)

    max_outcome_count = max(len(rows) for rows in transitions.values())
    outcomes = np.zeros((state_count, action_count, max_outcome_count, 4))
    for (s, a), rows in transitions.items():
        name = f"table[{s}][{a}]"
        numbers = checks.validate_array(name, rows, len(rows) or None, 4)
        validate_probabilities(name, numbers[:, 0], None)
        outcomes[s, a, : len(rows)] = numbers

    probabilities, successors, rewards, terminated = np.moveaxis(outcomes, 3, 0)
    _validate_indices("the next states in table", successors, range(state_count))
    return probabilities, np.where(terminated, END, successors), rewards


def validate_mdp_arrays(
    chances: Array, successors: Array, rewards: Array, start: ArrayLike, features: ArrayLike | None
) -> dict[str, Array]:
    """Return read-only copies by name. Kernels rely on this validation and check no index."""
    chances = validate_probabilities("chances (states, actions, outcomes)", chances, None, None, None)
    state_count, action_count, _ = chances.shape
    successors = checks.validate_array("successors", successors, *chances.shape)
    _validate_indices(f"successors (END is {END})", successors, range(END, state_count))
    if np.isscalar(start):
        start = np.arange(state_count) == checks.validate_integer("start", start, 0, state_count - 1)
    arrays = {
        "chances": chances,
        "successors": successors.astype(np.int64),
        "rewards": checks.validate_array("rewards", rewards, *chances.shape),
        "start": validate_probabilities("start", start, state_count),
    }
    if features is not None:
        arrays["features"] = checks.validate_array("features", features, state_count, action_count, None)
    for array in arrays.values():
        array.flags.writeable = False
    return arrays


def validate_probabilities(name: str, value: ArrayLike, *shape: int | None) -> Array:
    """Return the distributions along the last axis, renormalised. They may be rounded to four decimals."""
    probabilities = checks.validate_array(name, value, *shape)
    sums = probabilities.sum(axis=-1, keepdims=True)
    is_invalid = (probabilities.min(axis=-1) < 0) | (np.abs(sums[..., 0] - 1) > 5e-4)
    if is_invalid.any():
        row = np.array2string(probabilities[is_invalid][0], threshold=8, separator=", ")
        raise ValueError(f"{name} must contain probabilities that sum to 1, not {row}")
    return probabilities / sums


def validate_state_action_array(
    name: str, value: ArrayLike, state_count: int, action_count: int, *trailing_shape: None
) -> Array:
    """Return an array (states, actions, …), or (states, 1, …) if `value` has no action axis."""
    if np.ndim(value) <= 1 + len(trailing_shape):
        return checks.validate_array(name, value, state_count, *trailing_shape)[:, None]
    column_count = 1 if np.shape(value)[1] == 1 else action_count
    return checks.validate_array(name, value, state_count, column_count, *trailing_shape)


def _validate_indices(name: str, indices: Array, allowed: range) -> None:
    invalid = indices[~np.isin(indices, allowed)]
    if invalid.size:
        raise ValueError(f"{name} must be integers from {allowed[0]} to {allowed[-1]}, not {invalid[0]:g}")
