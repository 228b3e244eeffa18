"""Extraction of MountainCar episodes from users' logs."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hw_lib import mountain_car as car
from hw_lib.checks import Array, logs

STATE_TOLERANCE = 2e-3  # accepts states that are rounded to three decimals
MAX_ASCENT_STEPS = 100  # of the final ascent to the goal
MAX_TRAILING_ROWS = 10  # after the last of several episodes, logged before the recorder stopped
MAX_LAG = 4  # largest time shift between two state columns of one log, as with frame stacking


class Recording(NamedTuple):
    """The logged states of one episode, and its name in error messages."""

    name: str
    states: Array


def is_log_collection(value: Any) -> bool:
    """Return whether `value` has `.observations`, or is an iterable other than a string."""
    return hasattr(value, "observations") or (isinstance(value, Iterable) and not isinstance(value, str))


def read_episodes(trajectories: Any, max_steps: int = 0) -> list[Array]:
    """Return the states (steps + 1, 2) of each episode. A failed one must have at least `max_steps` rows."""
    recordings = []
    for i, log in enumerate([trajectories] if _is_single_log(trajectories) else trajectories):
        name = f"trajectory {i}"
        recordings += _split_episodes(name, _extract_states(name, log))
    if not recordings:
        raise ValueError("trajectories must contain at least one episode, but is empty")

    episodes = [_complete_episode(recording, max_steps) for recording in recordings]
    pairs = zip(recordings, episodes, strict=True)
    failures = [recording for recording, states in pairs if states[-1, 0] < car.GOAL]
    failures.sort(key=lambda failure: len(failure.states))  # report the shortest first
    _validate_failures(failures, recordings, max_steps)
    return episodes


def _is_single_log(trajectories: Any) -> bool:
    """Recognise one DataFrame, one episode object, or one array (steps, environments, 2)."""
    if isinstance(trajectories, np.ndarray) and trajectories.dtype.kind == "f":
        has_pairs = trajectories.shape[2:] == (2,) and trajectories.size > 0
        return has_pairs and _is_trajectory(trajectories[:, 0]) and _has_state_magnitudes(trajectories[:, 0])
    return hasattr(trajectories, "columns") or hasattr(trajectories, "observations")


# Selection of the columns


def _extract_states(name: str, log: Any) -> Array:
    """Return the position and velocity columns of `log`, which obey Δx = v.

    If none do, return two columns in the right ranges, so that `_split_episodes` can name the faulty row.
    """
    table = logs.convert_to_table(name, log)
    velocity_columns = _find_columns_within(table, -car.MAX_SPEED, car.MAX_SPEED)
    pairs = []
    for x in _find_columns_within(table, car.LEFT, car.RIGHT):
        if candidates := [table[:, [x, v]] for v in velocity_columns if v != x]:
            pairs.append(min(candidates, key=_compute_residual))
    if trajectories := list(filter(_is_trajectory, pairs)):
        return _select_current_states(name, trajectories)
    if pairs:
        return pairs[0]
    logs.raise_if_misparsed(name, log)
    if table.shape[1] == 2 and not _has_nan(table).all():
        return table
    raise ValueError(
        f"{name} has no column of positions in [{car.LEFT}, {car.RIGHT}] with one of velocities within "
        f"±{car.MAX_SPEED}. Both must be plain numbers, and not scaled, binned or text such as '[-0.5 0.]'"
    )


def _select_current_states(name: str, trajectories: list[Array]) -> Array:
    """Return the current state among time-shifted `trajectories`. Raise if one is not a shifted copy."""
    selected, *others = list(filter(_has_state_magnitudes, trajectories)) or trajectories[:1]
    for other in others:
        lags = sorted(range(-MAX_LAG, MAX_LAG + 1), key=abs)
        lag = next((lag for lag in lags if _is_shifted_copy(other, selected, lag)), None)
        if lag is None:
            raise ValueError(
                f"{name} must contain one environment, but each row has the states of several, as along "
                "axis 1 of an array (steps, environments, 2). Pass each environment as its own log, "
                "as in [observations[:, i] for i in range(observations.shape[1])]"
            )
        if lag:
            earlier, later = (other, selected) if lag > 0 else (selected, other)
            selected = later if _starts_with_padding(earlier) else earlier
    return selected


def _is_shifted_copy(copy: Array, original: Array, lag: int) -> bool:
    """Return whether row t of `copy` equals row t − `lag` of `original`, in nearly all rows."""
    differences = copy - np.roll(original, lag, axis=0)
    differences = differences[~_has_nan(differences)]
    return bool((abs(differences) < 1e-6).all(axis=1).sum() > 0.9 * (len(differences) - abs(lag)))


def _starts_with_padding(states: Array) -> bool:
    """Return whether the first row is a placeholder, as in a column of previous states."""
    is_repeated = (states[0] == states[1]).all() and not _is_rounded(states[~_has_nan(states)], 3)
    return bool(is_repeated or not _is_valid_transition(states[:2])[0])


def _find_columns_within(table: Array, low: float, high: float) -> list[int]:
    """Return the indices of the columns that vary, and lie mostly in [low, high]."""
    indices = []
    for j, column in enumerate(table.T):
        numbers = column[~np.isnan(column) & (column != 0)]  # without padding
        is_inside = (low - STATE_TOLERANCE <= numbers) & (numbers <= high + STATE_TOLERANCE)
        if is_inside.sum() > 0.9 * len(numbers) and np.ptp(numbers) > 0:
            indices.append(j)
    return indices


def _compute_residual(states: Array) -> float:
    """Return the mean of |Δx − v|, with outliers and blank rows limited to twice the tolerance."""
    return np.fmin(abs(np.diff(states[:, 0]) - states[1:, 1]), 2 * STATE_TOLERANCE).mean()


def _is_trajectory(states: Array) -> bool:
    complete_rows = states[~_has_nan(states)]
    return len(complete_rows) > 1 and bool(_is_valid_transition(complete_rows).mean() > 0.9)


def _has_state_magnitudes(states: Array) -> bool:
    """Return whether the columns are as large as position and velocity. Small ones obey Δx = v trivially."""
    max_position, max_speed = np.nanmax(abs(states), axis=0)
    return bool(max_position > car.MAX_SPEED + STATE_TOLERANCE and max_speed > 2 * STATE_TOLERANCE)


def _has_nan(states: Array) -> Array:
    return np.isnan(states).any(axis=1)


def _is_valid_transition(states: Array) -> Array:
    """Return, for each row but the first, whether it can follow the previous row."""
    x_previous = states[:-1, 0]
    x, v = states[1:].T
    has_moved = abs(np.minimum(x_previous + v, car.RIGHT) - x) <= STATE_TOLERANCE
    has_hit_wall = (x <= car.LEFT + STATE_TOLERANCE) & (
        x_previous <= car.LEFT + car.MAX_SPEED + STATE_TOLERANCE
    )
    return has_moved | has_hit_wall


# Division of the rows into episodes


def _split_episodes(name: str, states: Array) -> list[Recording]:
    """Split one log at each reset to an initial state."""
    first_row = int(np.isnan(states).all(axis=1).argmin())  # skips header rows, which are all NaN
    end = _find_padding_start(states)
    if end - first_row < 2:
        raise ValueError(
            f"{name} must contain at least one step, but has no transition after row {first_row}"
        )
    _validate_rows(name, states, first_row, end)

    resets = first_row + 1 + np.flatnonzero(~_is_valid_transition(states[first_row:end]))
    for row in resets:
        if not _is_initial_state(*states[row]):
            _validate_precision(name, states[first_row:end])
            raise ValueError(
                f"row {row} of {name} cannot follow the row before it: the position must change by the "
                "velocity. Log every step, once and in order, and give each episode its own array"
            )
    if not resets.size:
        return [Recording(name, states[first_row:end])]
    bounds = list(pairwise([first_row, *resets, end]))
    if end - resets[-1] <= MAX_TRAILING_ROWS:
        bounds.pop()
    return [Recording(f"the episode in rows {a} to {b - 1} of {name}", states[a:b]) for a, b in bounds]


def _find_padding_start(states: Array) -> int:
    """Return the index from which all rows are blank, or repeat the last state with an invalid transition."""
    end = len(states) - int(_has_nan(states)[::-1].argmin())
    first_repeat = end - 1
    while first_repeat > 0 and (states[first_repeat - 1] == states[end - 1]).all():
        first_repeat -= 1
    for row in range(max(first_repeat, 1), end):
        if not _is_valid_transition(states[row - 1 : row + 1])[0]:
            return row
    return end


def _is_initial_state(x: float, v: float) -> bool:
    """Return whether (`x`, `v`) is an initial state or one step after one, since some logs begin there."""
    max_speed = car.PUSH + car.GRAVITY
    low, high = car.START
    return abs(v) <= max_speed and low - max_speed <= x <= high + max_speed


def _validate_rows(name: str, states: Array, first_row: int, end: int) -> None:
    blank_rows = first_row + np.flatnonzero(_has_nan(states[first_row:end]))
    if blank_rows.size:
        raise ValueError(f"row {blank_rows[0]} of {name} has no number for its position or its velocity")
    car.validate_states(name, np.nan_to_num(states[:end]))  # with the header, to keep the row numbers


def _is_rounded(values: Array, decimals: int) -> bool:
    return np.allclose(values, values.round(decimals), rtol=0, atol=1e-6)


def _validate_precision(name: str, states: Array) -> None:
    for quantity, column in zip(("positions", "velocities"), states.T, strict=True):
        if _is_rounded(column, 2):
            raise ValueError(
                f"the {quantity} of {name} are rounded to two decimals or fewer, but an action changes the "
                f"velocity by only {car.PUSH}. Log at least three decimals"
            )


# Termination of an episode


def _complete_episode(recording: Recording, max_steps: int) -> Array:
    """Cut the states at the goal, or append the last state, which a log of (state, action) lacks."""
    name, states = recording
    past_goal = np.flatnonzero(states[:, 0] > car.GOAL)  # a position equal to GOAL may be rounded up
    if past_goal.size and past_goal[0] == 0:
        raise ValueError(f"{name} must start before the goal at {car.GOAL}, not at {states[0, 0]:.3f}")
    if past_goal.size:
        return states[: past_goal[0] + 1]
    if states[-1, 0] == car.GOAL or len(states) == max_steps + 1:
        return states

    # η depends on the last state only through whether it is in the goal.
    x, v = car.move(states[-1, 0], states[-1, 1], max(car.ACTIONS))
    if x >= car.GOAL - STATE_TOLERANCE / 2:
        return np.vstack([states, (max(x, car.GOAL), v)])
    if len(states) == max_steps:
        return np.vstack([states, (x, v)])
    return states


def _validate_failures(failures: list[Recording], recordings: list[Recording], max_steps: int) -> None:
    """Raise unless each episode in `failures` was truncated by the step limit, and is not just incomplete."""
    max_length = max(len(recording.states) for recording in recordings)
    all_have_max_length = all(len(failure.states) == max_length for failure in failures)
    missing_steps = [_count_steps_to_goal(failure.states) for failure in failures]
    timed_out = all_have_max_length and missing_steps.count(None) >= len(missing_steps) / 2

    for (name, states), step_count in zip(failures, missing_steps, strict=True):
        row_count = len(states)
        is_at_limit = row_count in (max_steps, max_steps + 1)
        is_past_limit = row_count > max_steps and (timed_out or step_count is None)
        if is_at_limit or is_past_limit:
            continue

        _validate_precision(name, states)
        problem = f"{name} ends before the goal after {row_count} rows, at the position {states[-1, 0]:.3f}"
        if timed_out:
            raise ValueError(
                f"{problem}, but max_steps is {max_steps}. Record whole episodes. Or, if the recorder had a "
                f"time limit, set max_steps to it: the expert then fails in {len(failures)} of its "
                f"{len(recordings)} episodes"
            )
        remedy = f"Record each episode until the position is at least {car.GOAL}"
        if all_have_max_length and len(failures) > 1:
            raise ValueError(
                f"{problem}. All {len(failures)} failed episodes were truncated to that length, most "
                f"of them during the final ascent. {remedy}"
            )
        if step_count is None:
            raise ValueError(f"{problem}. It is incomplete, since other episodes are longer: remove it")
        raise ValueError(
            f"{problem}, about {step_count} steps from the goal. Its last states are missing, or its "
            f"recorder had an earlier goal, such as 0.45. {remedy}"
        )


def _count_steps_to_goal(states: Array) -> int | None:
    """Count the steps that an episode in its final ascent lacks. Return None for any other episode."""
    x, v = states[-1]
    if x < states[:, 0].max():
        return None
    for step_count in range(1, MAX_ASCENT_STEPS):
        x, v = car.move(x, v, max(car.ACTIONS))
        if x >= car.GOAL:
            return step_count
        if v <= 0:
            break
    return None
