"""A log in any format gives the η* of its plain states, or an error that names the cause."""

import csv
import datetime
import functools
import io
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest

from hw_lib import hw13, rbf, recordings
from hw_lib import mountain_car as car

SETTINGS = hw13.Settings(iterations=1, episodes=1, evaluations=1, goal_feature=0.3)
STARTS = np.linspace(-0.6, -0.4, 21)
EPISODES = [car.trajectory(car.swinging_expert, (x, 0.0)) for x in STARTS]
TRUNCATED = car.trajectory(car.timid_expert, max_steps=100)


@functools.cache
def record_transitions(x, extra_steps=0):
    """Return Gymnasium's (state, action, reward, next state), with `extra_steps` next_state the goal."""
    env, log = gymnasium.make("MountainCar-v0").unwrapped, []
    env.state = state = np.array([x, 0.0])
    for _ in range(len(car.trajectory(car.swinging_expert, (x, 0.0))) - 1 + extra_steps):
        action = 1 + car.swinging_expert(*state)
        next_state, reward, *_ = env.step(action)
        log.append((state, action, reward, next_state))
        state = next_state
    return log


@functools.cache
def simulate(x):
    return car.trajectory(car.swinging_expert, (x, 0.0))


def create_frame(x):
    """Put times and text first, the velocity before the position, and leave the last action blank."""
    states = simulate(x)
    columns = {
        "time": pd.date_range("2026-01-01", periods=len(states), freq="20ms"),
        "author": "me",
        "episode": 0,
        "step": range(len(states)),
        "vel": states[:, 1],
        "pos": states[:, 0],
        "action": pd.array([2] * (len(states) - 1) + [None], "Int64"),
    }
    return pd.DataFrame(columns)


def create_csv(x):
    return io.StringIO(create_frame(x).to_csv())


def create_transition_frame(x, other="next"):
    """Put the columns in alphabetical order, so that `other` precedes the current state."""
    states = simulate(x)
    current, shifted = (states[:-1], states[1:]) if other == "next" else (states, [states[0], *states[:-1]])
    columns = ["position", "velocity", f"{other}_position", f"{other}_velocity"]
    return pd.DataFrame(np.hstack([current, shifted]), columns=columns).sort_index(axis=1)


FORMATS = {
    "next state first": create_transition_frame,
    "next state first, three decimals": lambda x: create_transition_frame(x).round(3),
    "next state in between": lambda x: create_transition_frame(x).iloc[:, [0, 2, 1, 3]],
    "next state first, in tuples": lambda x: [row[::-1] for row in record_transitions(x)],
    "previous state first": lambda x: create_transition_frame(x, "old"),
    "previous state last": lambda x: create_transition_frame(x, "yester"),
    "state and next state on axis 1": lambda x: np.stack([simulate(x)[:-1], simulate(x)[1:]], axis=1),
    "one environment on axis 1": lambda x: simulate(x)[:, None],
    "an acceleration column first": lambda x: np.c_[
        np.diff(simulate(x)[:, 1], prepend=0), simulate(x)[:, ::-1]
    ],
    "a blank last action": lambda x: (
        [(*row[0], row[1]) for row in record_transitions(x)] + [(*simulate(x)[-1], None)]
    ),
    "a last action of NaN": lambda x: np.column_stack([simulate(x), [2] * (len(simulate(x)) - 1) + [np.nan]]),
    "no last action": lambda x: [row[:2] for row in record_transitions(x)] + [(simulate(x)[-1],)],
    "a column of text": lambda x: [(*state, "right") for state in simulate(x)],
    "an array of text": lambda x: np.array([(*state, "right") for state in simulate(x)]),
    "a column of times": lambda x: [(datetime.datetime(2026, 1, 1), *state) for state in simulate(x)],
    "a column of steps first": lambda x: np.column_stack([np.arange(len(simulate(x))), simulate(x)]),
    "pairs in an object array": lambda x: np.array([row[:2] for row in record_transitions(x)], object),
    "pictures and infos": lambda x: [(np.zeros((40, 60, 3)), {"lives": 1}, state) for state in simulate(x)],
    "all that reset returns": lambda x: [(simulate(x)[0], {}), *simulate(x)[1:]],
    "dicts as rows": lambda x: [{"action": row[1], "state": row[0]} for row in record_transitions(x)],
    "a dict of columns": lambda x: {
        "seed": 1,
        "actions": [row[1] for row in record_transitions(x)],
        "states": simulate(x),
    },
    "a DataFrame": create_frame,
    "a DataFrame of states": lambda x: pd.DataFrame(record_transitions(x)),
    "records": lambda x: create_frame(x).to_records(),
    "pandas.read_csv": lambda x: pd.read_csv(create_csv(x)),
    "csv.reader": lambda x: list(csv.reader(create_csv(x))),
    "numpy.genfromtxt": lambda x: np.genfromtxt(create_csv(x), delimiter=","),
    "padded with its last row": lambda x: np.pad(simulate(x), ((0, 300), (0, 0)), "edge"),
    "padded with zeros": lambda x: np.pad(simulate(x)[:-1], ((0, 300), (0, 0))),
    "padded with NaN": lambda x: np.pad(simulate(x), ((0, 300), (0, 0)), constant_values=np.nan),
    "the next start in place of the last state": lambda x: np.vstack([simulate(x)[:-1], (-0.5, 0)]),
    "without the last state": lambda x: [row[0] for row in record_transitions(x)],
    "pairs of state and action": lambda x: [row[:2] for row in record_transitions(x)],
    "whole transitions": record_transitions,
    "a column of actions": lambda x: np.array([(*row[0], row[1]) for row in record_transitions(x)]),
    "past the goal": lambda x: np.array([(*row[0], row[1]) for row in record_transitions(x, 30)]),
    "three decimals": lambda x: simulate(x).round(3),
    "four decimals, without the last state": lambda x: np.round([row[0] for row in record_transitions(x)], 4),
}


@pytest.mark.parametrize("create_log", FORMATS.values(), ids=FORMATS)
def test_log_format_gives_same_result_as_plain_states(create_log):
    logs = [create_log(x) for x in STARTS]
    run = hw13.run(SETTINGS, expert=logs)
    assert (run.expert_steps, run.expert_reached) == (np.mean([len(states) - 1 for states in EPISODES]), 1)
    assert run.eta_expert == pytest.approx(rbf.feature_expectations(EPISODES, SETTINGS), abs=0.03)
    assert (rbf.feature_expectations(logs, SETTINGS) == run.eta_expert).all()
    for actual, expected in zip(recordings.read_episodes(logs, 500), EPISODES, strict=True):
        np.testing.assert_allclose(actual, expected, atol=0.0015)


CONCATENATED = {
    "whole": [np.vstack(EPISODES)],
    "with the first rows of one more": [np.vstack([*EPISODES, EPISODES[0][:3]])],
    "pairs": [np.array([row[:2] for x in STARTS for row in record_transitions(x)], object)],
    "past the goal": [[row for x in STARTS for row in record_transitions(x, 5)]],
    "one DataFrame": pd.concat([create_frame(x).assign(episode=i) for i, x in enumerate(STARTS)]),
}


@pytest.mark.parametrize("log", CONCATENATED.values(), ids=CONCATENATED)
def test_concatenated_episodes_are_split(log):
    for actual, expected in zip(recordings.read_episodes(log, 500), EPISODES, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)  # Gymnasium's states are float32


@pytest.mark.parametrize("limit", [150, 200])
@pytest.mark.parametrize("last", [None, -1], ids=["whole", "without the last state"])
def test_time_limit_error_gives_working_remedy(limit, last):
    failure = car.trajectory(car.timid_expert, max_steps=limit)
    with pytest.raises(ValueError, match=r"trajectory 1 ends before.*set max_steps.*in 1 of its 2 episodes"):
        hw13.run(expert=[EPISODES[0], failure[:last]])
    settings = hw13.Settings(iterations=1, max_steps=limit)
    assert hw13.run(settings, expert=[EPISODES[0], failure[:last]]).expert_reached == 0.5
    run = hw13.run(settings, expert=[failure[:last]])
    assert (run.expert_steps, run.expert_reached) == (limit, 0)
    assert run.eta_expert == pytest.approx(0.99 ** np.arange(limit) @ rbf.phi(failure[:-1]))


def test_failure_may_end_during_ascent_or_exceed_max_steps():
    ascent = EPISODES[0][:-5]
    assert len(recordings.read_episodes([ascent], len(ascent) - 1)[0]) == len(ascent)
    assert len(recordings.read_episodes([TRUNCATED], 50)[0]) == len(TRUNCATED)


def truncate_at(position, states):
    return states[: np.argmax(states[:, 0] >= position) + 1]


INCOMPLETE = {
    "two states short": ([states[:-2] for states in EPISODES], "2 steps from the goal. Its last states are"),
    "one log, two states short": ([EPISODES[0][:-2]], "Its last states are missing"),
    "one among whole ones": ([*EPISODES, EPISODES[0][:-9]], "trajectory 21 .* Its last states are missing"),
    "a goal of 0.45": ([truncate_at(0.45, states) for states in EPISODES], "an earlier goal, such as 0.45"),
    "cut to one length": (
        [states[:105] for states in EPISODES[:9]],
        "All 9 .* were truncated to that length",
    ),
    "two decimals": ([states.round(2) for states in EPISODES], "rounded to two decimals"),
    "two decimals in float32": ([EPISODES[3].round(2).astype(np.float32)], "rounded to two decimals"),
}


@pytest.mark.parametrize("max_steps", [500, 50, 0])
@pytest.mark.parametrize(("logs", "cause"), INCOMPLETE.values(), ids=INCOMPLETE)
def test_incomplete_episode_never_counts_as_failure(logs, cause, max_steps):
    with pytest.raises(ValueError, match=cause) as error:
        recordings.read_episodes(logs, max_steps)
    assert "max_steps" not in str(error.value)


def replace_row(row, values):
    states = EPISODES[0].copy()
    states[row] = values
    return states


def stack_environments(count):
    return np.stack([states[:100] for states in EPISODES[:count]], axis=1)


def write_csv(**options):
    return io.StringIO(pd.DataFrame(EPISODES[0], columns=["x", "v"]).to_csv(index=False, **options))


INVALID = {
    "two environments": (stack_environments(2), r"axis 1 of an array \(steps, environments, 2\)"),
    "environments in a dict": ({"observations": stack_environments(2), "actions": [2] * 100}, "axis 1"),
    "many environments in a dict": ({"observations": stack_environments(20)}, "axis 1"),
    "environments on axis 0": (stack_environments(3).swapaxes(0, 1), "axis 0, for one environment"),
    "semicolons, by pandas": (pd.read_csv(write_csv(sep=";")), "with the separator ';'"),
    "tabs, by csv.reader": (list(csv.reader(write_csv(sep="\t"))), r"with the separator '\\t'"),
    "commas, read as semicolons": (pd.read_csv(write_csv(), sep=";"), "with the separator ','"),
    "semicolons, by NumPy": (np.genfromtxt(write_csv(sep=";"), delimiter=","), "check the separator"),
    "unsplit lines": (write_csv(sep=" ").readlines(), "with the separator ' '"),
    "decimal commas": (pd.read_csv(write_csv(sep=";", decimal=","), sep=";"), "decimal=','"),
    "semicolons and decimal commas": (pd.read_csv(write_csv(sep=";", decimal=",")), "separator ';'"),
    "an episode object": (SimpleNamespace(observations=EPISODES[0]), r"pass \[episode.observations for"),
    "a start in the goal": ([(0.51, 0.01), (0.52, 0.01), (0.531, 0.011)], "must start before the goal"),
    "every second step": (EPISODES[0][::2], r"row \d of trajectory 1 cannot follow"),
    "a lost row": (np.delete(EPISODES[0], 70, axis=0), "row 70 of trajectory 1 cannot follow"),
    "reversed": (EPISODES[0][::-1], "row 1 of trajectory 1 cannot follow"),
    "a blank state": (replace_row(70, np.nan), "row 70 of trajectory 1 has no number"),
    "a blank first position": (replace_row(0, (np.nan, 0)), "row 0 of trajectory 1 has no number"),
    "an infinite state": (replace_row(70, np.inf), "row 70 of trajectory 1 has no number"),
    "typographic minus signs": (np.char.replace(EPISODES[0].astype(str), "-", "−"), "row 0 .* has no number"),
    "a state out of range": (replace_row(70, 9), r"row 70 of trajectory 1 is \[9.0, 9.0\]"),
    "incomplete": (EPISODES[0][:30], "trajectory 1 ends before .* incomplete"),
    "incomplete and padded": (np.pad(TRUNCATED, ((0, 80), (0, 0))), "after 101 rows.* incomplete"),
    "joined to half an episode": (
        np.vstack([EPISODES[0], EPISODES[1][:30]]),
        f"rows {len(EPISODES[0])} to .* incomplete",
    ),
    "scaled": (EPISODES[0] * (1, 14), "a velocity within ±0.07"),
    "states as text": ([(str(state), 2, -1) for state in EPISODES[0]], "text such as"),
    "positions alone": (EPISODES[0][:, :1], "no column of positions .* with one of velocities"),
    "transposed": (EPISODES[0].T, "one row for each step"),
    "a file's name": ("demo.npy", "trajectory 1 is 'demo.npy'"),
    "empty": ([], "two or more rows"),
    "one row of a log": (record_transitions(-0.5)[0], "Put a single log into a list"),
}


@pytest.mark.parametrize(("log", "cause"), INVALID.values(), ids=INVALID)
def test_invalid_log_error_names_cause(log, cause):
    with pytest.raises(ValueError, match=cause):
        hw13.run(expert=[EPISODES[0], log])


def test_run_many_reads_iterator_of_recordings_once():
    episodes = [car.trajectory(car.slow_expert, (x, 0.0)) for x in (-0.55, -0.45)]
    settings = hw13.Settings(iterations=2)
    runs = hw13.run_many(settings, [0, 1], (states.tolist() for states in episodes))
    assert (runs[1].steps == hw13.run(settings, 1, episodes).steps).all()
    assert runs[0].expert_steps == np.mean([len(states) - 1 for states in episodes])


@pytest.mark.parametrize(
    ("log", "cause"),
    [(stack_environments(2), "axis 1"), (SimpleNamespace(observations=EPISODES[0]), "observations")],
)
def test_invalid_log_without_list_error_names_cause(log, cause):
    with pytest.raises(ValueError, match=cause):
        hw13.run(expert=log)


def test_array_of_padded_episodes_is_read_along_axis_0():
    padded = np.array([np.pad(states, ((0, 200 - len(states)), (0, 0))) for states in EPISODES])
    np.testing.assert_equal(recordings.read_episodes(padded, 500), EPISODES)
