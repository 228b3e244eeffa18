"""MountainCar as in Sutton and Barto (2018), Example 10.1.

State    position x in [−1.2, 0.6] and velocity v in [−0.07, 0.07], per step.
Start    x uniform on `Task.start`, v = 0.
Action   −1 (push left), 0 (coast) or 1 (push right).
Reward   −1 for each step, except `Task.goal_reward` for the one that reaches x >= 0.5 and terminates.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from hw_lib import checks
from hw_lib.checks import Array
from hw_lib.checks.settings import ValidatedSettings, setting
from hw_lib.kernels.compiler import inline, kernel
from hw_lib.kernels.polynomials import cosine

LEFT, RIGHT, GOAL = -1.2, 0.6, 0.5
MAX_SPEED = 0.07
PUSH, GRAVITY = 0.001, 0.0025
START = -0.6, -0.4
ACTIONS = -1, 0, 1  # all integers or all floats, since Numba indexes only homogeneous tuples

type PolicyFunction = Callable[[float, float], int]  # maps (position, velocity) to an action
type Batch = tuple[Array, Array]  # states (episodes, max_steps + 1, 2), and episode lengths (episodes,)


@dataclass(frozen=True, kw_only=True)
class Task(ValidatedSettings):
    """The parameters of MountainCar's episodes."""

    max_steps: int = setting(500, 1, 100_000, doc="step limit of an episode")
    start: tuple[float, float] = setting(
        START, LEFT, 0.49, doc="(low, high) of the uniform initial position; the two may be equal"
    )
    goal_reward: float = setting(
        -1.0, -1e6, 1e6, doc="true reward of the step that reaches the goal; only the expert receives it"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = self.start
        if not low <= high < GOAL:
            raise ValueError(f"start must be (low, high) with low <= high < GOAL = {GOAL}, not {self.start}")


@inline
def first_state(start: tuple[float, float], rng: Generator) -> tuple[float, float]:
    """Sample the initial state, with the position uniform on `start`."""
    low, high = start
    return low + (high - low) * rng.random(), 0.0


@inline
def reward(x: float, goal_reward: float) -> float:
    """Return the true reward of the step that leads to the position `x`."""
    return goal_reward if x >= GOAL else -1.0


@inline
def move(x: float, v: float, action: int) -> tuple[float, float]:
    """Return the next position and velocity. The left wall stops the car."""
    v = v + PUSH * action - GRAVITY * cosine(3 * x)
    v = min(max(v, -MAX_SPEED), MAX_SPEED)
    x = x + v
    if x <= LEFT:
        return LEFT, 0.0
    return min(x, RIGHT), v


def step(position: float, velocity: float, action: int) -> tuple[float, float]:
    """Take one step.

    Parameters
    ----------
    position : float
        In [−1.2, 0.6].
    velocity : float
        In [−0.07, 0.07], as the change of position per step.
    action : {-1, 0, 1}

    Returns
    -------
    (float, float)
        The next position and velocity.
    """
    margin = 1 + 1e-6  # a limit that was stored as float32 lies slightly outside
    return move(
        checks.validate_number("position", position, LEFT * margin, RIGHT * margin),
        checks.validate_number("velocity", velocity, -MAX_SPEED * margin, MAX_SPEED * margin),
        checks.validate_choice("action", action, ACTIONS),
    )


@inline
def simulate_episode(
    states: Array, x: float, v: float, select_action: Callable[..., int], policy: Any, rng: Any
) -> int:
    """Fill `states` with one episode of `select_action(x, v, policy, rng)`, and return its length."""
    t = 0
    states[t, 0], states[t, 1] = x, v
    while x < GOAL and t + 1 < len(states):
        action = select_action(x, v, policy, rng)
        x, v = move(x, v, action)
        t += 1
        states[t, 0], states[t, 1] = x, v
    return t


def trajectory(
    driver: PolicyFunction, state: tuple[float, float] = (-0.5, 0.0), max_steps: int = 500
) -> Array:
    """Simulate one episode.

    Parameters
    ----------
    driver : callable
        The policy: `driver(position, velocity)` returns −1, 0 or 1.
    state : (float, float)
        The initial position and velocity.
    max_steps : int
        The step limit.

    Returns
    -------
    ndarray, shape (steps + 1, 2)
        The position and velocity of each state, including the last.
    """

    def select_action(x: float, v: float, *_: None) -> int:
        action = driver(x, v)
        if type(action) is int and action in ACTIONS:  # fast path
            return action
        return checks.validate_choice("action", action, ACTIONS)

    max_steps = checks.validate_integer("max_steps", max_steps, 1, 100_000)
    states = np.empty((max_steps + 1, 2))
    x, v = validate_states("state", state)[-1].tolist()
    length = simulate_episode(states, x, v, select_action, None, None)
    return states[: length + 1]


def create_batch_simulator(select_action: Callable[..., int]) -> Callable[..., Iterator[Batch]]:
    """Compile `simulate_episode` with `select_action`, for many episodes in one call."""

    @kernel
    def fill_batch(
        states: Array, lengths: Array, start: tuple[float, float], policy: Any, rng: Generator
    ) -> None:
        for i in range(len(lengths)):
            x, v = first_state(start, rng)
            lengths[i] = simulate_episode(states[i], x, v, select_action, policy, rng)

    def simulate_batches(policy: Any, episodes: int, task: Task, rng: Generator) -> Iterator[Batch]:
        """Yield batches of episodes. Each overwrites the states of the previous one."""
        batch_size = max(1, 2**15 // task.max_steps)
        states = np.empty((batch_size, task.max_steps + 1, 2))
        for offset in range(0, episodes, batch_size):
            lengths = np.empty(min(batch_size, episodes - offset), np.int64)
            fill_batch(states, lengths, task.start, policy, rng)
            yield states, lengths

    return simulate_batches


def create_state_grid(points: int) -> Array:
    """Return the states (points², 2) of a regular grid over all positions before the goal."""
    positions = np.linspace(LEFT, GOAL - 1e-9, points)
    velocities = np.linspace(-MAX_SPEED, MAX_SPEED, points)
    return np.column_stack([positions.repeat(points), np.tile(velocities, points)])


def validate_states(name: str, states: ArrayLike) -> Array:
    """Return `states` as an array (n, 2) of positions and velocities within their limits."""
    states = checks.validate_array(name, states, None, 2)
    x, v = states.T
    is_outside = (x < LEFT - 1e-4) | (x > RIGHT + 1e-4) | (abs(v) > MAX_SPEED + 1e-4)
    if is_outside.any():
        raise ValueError(
            f"a state must be a position in [{LEFT}, {RIGHT}] and a velocity within ±{MAX_SPEED}, "
            f"but row {is_outside.argmax()} of {name} is {states[is_outside][0].tolist()}"
        )
    return states


def swinging_expert(position: float, velocity: float) -> int:
    """Return the action along `velocity`. This policy reaches the goal in about 120 steps."""
    return 1 if velocity >= 0 else -1


def slow_expert(position: float, velocity: float) -> int:
    """Return 1 if `velocity` >= 0, and otherwise 0. This policy reaches the goal in about 195 steps."""
    return 1 if velocity >= 0 else 0


def timid_expert(position: float, velocity: float) -> int:
    """Return the action along `velocity`, or against it from a speed of 0.03. It never reaches the goal."""
    action = swinging_expert(position, velocity)
    return action if abs(velocity) < 0.03 else -action
