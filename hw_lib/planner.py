"""A nearly exact, model-based solver for MountainCar: value iteration on a fine grid."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from hw_lib import checks, rbf, sarsa, tabular
from hw_lib import mountain_car as car
from hw_lib.checks import Array
from hw_lib.kernels.compiler import inline, kernel
from hw_lib.kernels.rounding import round_mantissa
from hw_lib.results import CompactReprMixin

N = 128  # grid points along the position and along the velocity
MAX_GAMMA = 0.999  # with γ = 1, a positive reward outside the goal would have an infinite value


class ValueFunction(NamedTuple):
    values: Array  # V at the grid points
    goal_value: float
    gamma: float
    uses_true_reward: bool
    goal_reward: float


@inline
def find_corners(x: float, v: float) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """Return the indices of the four grid points around (x, v), and their bilinear weights."""
    i = (min(x, car.GOAL) - car.LEFT) / (car.GOAL - car.LEFT) * (N - 1)
    j = (v + car.MAX_SPEED) / (2 * car.MAX_SPEED) * (N - 1)
    row, column = min(int(i), N - 2), min(int(j), N - 2)
    first = row * N + column
    f, g = i - row, j - column  # the fractional offsets within the cell
    indices = first, first + 1, first + N, first + N + 1
    weights = (1 - f) * (1 - g), (1 - f) * g, f * (1 - g), f * g
    return indices, weights


@kernel
def _fill_transitions(
    states: Array, goal_reward: float, probabilities: Array, successors: Array, rewards: Array
) -> None:
    for s in range(len(states)):
        for a in range(len(car.ACTIONS)):
            x, v = car.move(states[s, 0], states[s, 1], car.ACTIONS[a])
            indices, weights = find_corners(x, v)
            for k in range(4):
                probabilities[s, a, k] = weights[k]
                successors[s, a, k] = tabular.END if x >= car.GOAL else indices[k]
                rewards[s, a, k] = car.reward(x, goal_reward)


@lru_cache(2)
def _create_grid_mdp(gamma: float, goal_reward: float) -> tabular.MDP:
    """Create the MDP in which a step leads to each corner of its cell with that corner's weight."""
    shape = N * N, len(car.ACTIONS), 4
    transitions = np.empty(shape), np.empty(shape, np.int64), np.empty(shape)
    _fill_transitions(car.create_state_grid(N), goal_reward, *transitions)
    return tabular.MDP(*transitions, np.full(N * N, 1 / N**2), gamma)


@lru_cache(2)
def _compute_grid_features(settings: sarsa.Settings) -> Array:
    return rbf.phi(car.create_state_grid(N), settings)


@inline
def select_greedy_action(x: float, v: float, function: ValueFunction, _: Generator | None) -> int:
    """Return the first action with the highest value after a one-step lookahead."""
    V = function.values
    best_action, best_value = car.ACTIONS[0], -np.inf
    for action in car.ACTIONS:
        x_next, v_next = car.move(x, v, action)
        (a, b, c, d), weights = find_corners(x_next, v_next)
        interpolated = weights[0] * V[a] + weights[1] * V[b] + weights[2] * V[c] + weights[3] * V[d]
        value = function.goal_value if x_next >= car.GOAL else interpolated
        if function.uses_true_reward:  # unlike wᵀφ(s), it can depend on the action
            value = car.reward(x_next, function.goal_reward) + function.gamma * value
        if value > best_value:
            best_action, best_value = action, value
    return best_action


_simulate_batches = car.create_batch_simulator(select_greedy_action)


@dataclass(frozen=True, repr=False)
class Policy(CompactReprMixin):
    """The greedy policy of a value function. `policy(position, velocity)` returns its action."""

    value_function: ValueFunction
    settings: sarsa.Settings

    def __call__(self, position: float, velocity: float) -> int:
        return select_greedy_action(position, velocity, self.value_function, None)

    def simulate_batches(self, episodes: int, task: car.Task, rng: Generator) -> Iterator[car.Batch]:
        return _simulate_batches(self.value_function, episodes, task, rng)


def plan(w: ArrayLike | None, settings: sarsa.Settings, warm_start: Policy | None = None) -> Policy:
    """Compute the optimal policy by value iteration on a 128 × 128 grid.

    Parameters
    ----------
    w : array_like of shape (settings.size,), or None
        The weights of the reward wᵀφ(s). None selects the true reward.
    settings : sarsa.Settings or hw13.Settings
        The task and the features. `gamma` is limited to 0.999.
    warm_start : Policy, optional
        The result for a similar reward, whose values are the initial guess.

    Returns
    -------
    Policy
        A function of (position, velocity), which `sarsa.evaluate` also accepts.
    """
    mdp = _create_grid_mdp(min(settings.gamma, MAX_GAMMA), settings.goal_reward)
    reward, goal_value = None, 0.0
    if w is not None:
        w = checks.validate_array("w", w, settings.size)
        phis = _compute_grid_features(settings)
        state_rewards = round_mantissa(np.einsum("sk,k->s", phis, w))  # `@` would wait for BLAS threads
        goal_value = float(w[-1] * settings.discounted_goal_feature)
        reaches_goal = mdp.successors[..., 0] == tabular.END
        reward = state_rewards[:, None] + reaches_goal * mdp.gamma * goal_value
    initial_values = warm_start.value_function.values if warm_start else None
    values = tabular.value_iteration(mdp, initial_values, 1e-4, reward)
    return Policy(ValueFunction(values, goal_value, mdp.gamma, w is None, settings.goal_reward), settings)
