"""Radial basis features φ(s) on MountainCar, and feature expectations η."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hw_lib import mountain_car as car
from hw_lib.checks import Array
from hw_lib.checks.settings import ValidatedSettings, setting
from hw_lib.kernels.compiler import inline, kernel
from hw_lib.kernels.polynomials import exp_of_negative
from hw_lib.kernels.sums import add_scaled, compute_sum, scale
lazy from hw_lib import recordings


@dataclass(frozen=True, kw_only=True)
class Features(ValidatedSettings):
    """The radial basis functions (RBFs), and the discount factor of their expectations."""

    grid: tuple[int, int] = setting((4, 8), 2, 32, doc="number of RBF centres along position and velocity")
    # From a width of 0.15, the activation of the nearest centre cannot underflow.
    widths: tuple[float, float] = setting(
        (0.37, 0.75), 0.15, 10, doc="standard deviations of the RBFs, in grid spacings"
    )
    normalize: bool = setting(True, doc="divide the RBFs by their sum; otherwise each has the height 1")
    bias: bool = setting(False, doc="add a constant feature of 1")
    gamma: float = setting(0.99, 1e-3, 1, doc="discount factor γ, in SARSA and in η")
    goal_feature: float = setting(
        0.0, 0, 1, doc="if positive, the value of an extra feature that is active in an absorbing goal state"
    )

    @property
    def discounted_goal_feature(self) -> float:
        """The goal feature's discounted sum from the arrival on. With γ = 1, it is active for 100 steps."""
        return self.goal_feature / (1 - self.gamma) if self.gamma < 1 else self.goal_feature * 100

    @property
    def size(self) -> int:
        """The length of φ, η and w. The goal feature comes last."""
        return basis(self).size + (self.goal_feature > 0)


class Basis(NamedTuple):
    """`Features` in the form that compiled code reads."""

    x: Array  # the position of each centre
    v: Array  # the velocity of each centre
    sigma_x: float
    sigma_v: float
    normalize: bool
    bias: bool
    size: int  # the number of features that `activations` fills in


@dataclass(frozen=True)
class Evaluation:
    """Means over a set of episodes."""

    eta: Array  # Σ γᵗ φ(sₜ)
    steps: float  # a truncated episode counts as max_steps
    reached: float  # the fraction that reached the goal


@lru_cache
def basis(features: Features = Features()) -> Basis:
    """Compute the centres and widths of the RBFs.

    Parameters
    ----------
    features : Features or hw13.Settings

    Returns
    -------
    Basis
        The argument `basis` of `activations` and `sarsa.episode`.
    """
    x, dx = np.linspace(car.LEFT, car.RIGHT, features.grid[0], retstep=True)
    v, dv = np.linspace(-car.MAX_SPEED, car.MAX_SPEED, features.grid[1], retstep=True)
    sigma_x = float(dx * features.widths[0])
    sigma_v = float(dv * features.widths[1])
    size = len(x) * len(v) + features.bias
    center_x, center_v = x.repeat(len(v)), np.tile(v, len(x))
    result = Basis(center_x, center_v, sigma_x, sigma_v, features.normalize, features.bias, size)
    activations(0.0, 0.0, result, np.zeros(size))  # uncompiled, so that an error in an edit shows its line
    return result


# The assertion and the `while` loop let Numba drop the index checks, which doubles the speed.
@inline
def activations(x: float, v: float, basis: Basis, phi: Array) -> None:
    """Fill `phi` with φ(x, v): one Gaussian for each centre (basis.x[k], basis.v[k])."""
    n = len(basis.x)
    assert len(basis.v) == n <= len(phi)
    c_x, c_v = -0.5 / basis.sigma_x**2, -0.5 / basis.sigma_v**2
    k = 0
    while k < n:
        z = c_x * (x - basis.x[k]) ** 2 + c_v * (v - basis.v[k]) ** 2
        phi[k] = exp_of_negative(z)  # exp(z) for z <= 0
        k += 1
    if basis.normalize:
        scale(phi[:n], 1 / compute_sum(phi[:n]))  # φ /= Σ φ
    if basis.bias:
        phi[n] = 1


@inline
def sum_discounted_features(states: Array, basis: Basis, gamma: float) -> Array:
    """Return Σ γᵗ φ(sₜ) over the `states` of one episode."""
    eta, phi, discount = np.zeros(basis.size), np.zeros(basis.size), 1.0
    for t in range(len(states)):
        activations(states[t, 0], states[t, 1], basis, phi)
        add_scaled(eta, discount, phi)  # η += γᵗ φ
        discount *= gamma
    return eta


@kernel
def _fill_activations(states: Array, basis: Basis, phis: Array) -> None:
    for i in range(len(states)):
        activations(states[i, 0], states[i, 1], basis, phis[i])


@kernel
def _accumulate_features(
    eta: Array, states: Array, lengths: Array, basis: Basis, gamma: float, discounted_goal_feature: float
) -> int:
    """Add each episode's discounted features to `eta`, and return how many episodes reached the goal."""
    success_count = 0
    for i in range(len(lengths)):
        add_scaled(eta[: basis.size], 1.0, sum_discounted_features(states[i, : lengths[i]], basis, gamma))
        reached_goal = states[i, lengths[i], 0] >= car.GOAL
        success_count += reached_goal
        if reached_goal and len(eta) > basis.size:
            discount = 1.0
            for _ in range(lengths[i]):  # the last bits of a power depend on the processor
                discount *= gamma
            eta[-1] += discount * discounted_goal_feature
    return success_count


def phi(states: ArrayLike, features: Features = Features()) -> Array:
    """Compute the features of states.

    Parameters
    ----------
    states : array_like, shape (n, 2) or (2,)
        Positions and velocities.
    features : Features or hw13.Settings

    Returns
    -------
    ndarray, shape (n, features.size)
    """
    states = car.validate_states("states", states)
    phis = np.zeros((len(states), basis(features).size))
    _fill_activations(states, basis(features), phis)
    if not features.goal_feature:
        return phis
    is_goal = states[:, :1] >= car.GOAL
    return np.hstack([phis * ~is_goal, features.goal_feature * is_goal])


def evaluate_batches(batches: Iterable[car.Batch], features: Features) -> Evaluation:
    """Average the discounted features, the length and the success of the episodes in `batches`."""
    eta = np.zeros(features.size)
    parameters = basis(features), features.gamma, features.discounted_goal_feature
    episode_count = step_count = success_count = 0
    for states, lengths in batches:
        success_count += _accumulate_features(eta, states, lengths, *parameters)
        episode_count += len(lengths)
        step_count += int(lengths.sum())
    return Evaluation(eta / episode_count, step_count / episode_count, success_count / episode_count)


def evaluate_trajectories(trajectories: Iterable[Array], features: Features) -> Evaluation:
    """Evaluate simulated episodes.

    Parameters
    ----------
    trajectories : iterable of ndarray, each of shape (steps + 1, 2)
        The states of each episode, including the last, as `mountain_car.trajectory` returns them.
    features : Features or hw13.Settings

    Returns
    -------
    Evaluation
        The means `.eta` and `.steps`, and the fraction `.reached` of episodes that reached the goal.
    """
    batches = ((states[None], np.array([len(states) - 1])) for states in trajectories)
    return evaluate_batches(batches, features)


def feature_expectations(trajectories: Iterable[ArrayLike], features: Features = Features()) -> Array:
    """Compute the feature expectations of recorded episodes.

    Parameters
    ----------
    trajectories : list of array_like or DataFrame
        Logs with one row for each state. The columns of position and velocity are detected.
    features : Features or hw13.Settings

    Returns
    -------
    ndarray, shape (features.size,)
        The mean of Σ γᵗ φ(sₜ), without the last state of each episode.
    """
    max_steps = features.max_steps if isinstance(features, car.Task) else 0
    return evaluate_trajectories(recordings.read_episodes(trajectories, max_steps), features).eta
