"""The noisy cart-pole of Homework 09, under a linear Gaussian policy.

State    (p, ṗ, φ, φ̇): cart position (m), pole angle from the vertical (rad), and their velocities.
Start    `Task.start`.
Action   the force θᵀs + N(0, σ²) in N, clipped to ±10.
Step     explicit Euler, then Gaussian noise on p and φ.
Reward   −1 for the step that violates |p| <= 2.4 or |φ| <= 12° and terminates the episode; otherwise +1.

The functions from `first_state` to `policy_step` define the task. An edit to them affects every call.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hw_lib import checks
from hw_lib.checks import Array, Seed
from hw_lib.checks.settings import ValidatedSettings, setting
from hw_lib.kernels.batch import BatchSimulator, Episodes
from hw_lib.kernels.compiler import inline
from hw_lib.kernels.polynomials import sin_cos

# Episodes run in float32. A Python float in the dynamics also works, but promotes to slower float64.
MAX_FORCE: Any = np.float32(10)  # N
TRACK: Any = np.float32(2.4)  # m, from the centre to either end
FOUR_THIRDS: Any = np.float32(4 / 3)

GAINS = "p", "ṗ", "φ", "φ̇"  # a name for each entry of θ
MAX_THETA = 1e12  # keeps θᵀs finite in float32
MAX_EPISODES = 10**7  # in one call, over all policies

type State = tuple[float, float, float, float]
type Theta = tuple[float, ...]
type Step = tuple[State, float, bool]  # next state, reward, is_running
START: State = (0.0, 0.0, 0.0, 0.0)


class Noise(NamedTuple):
    """Independent samples of N(0, 1), redrawn for the start and for each step. A new field adds one."""

    action: float
    position: float
    angle: float


@dataclass(frozen=True, kw_only=True)
class Task(ValidatedSettings):
    """The parameters of the cart-pole and of its policy's noise."""

    variance: float = setting(0.5, 1e-12, 1e4, doc="variance σ² of the policy, in N²")
    gamma: float = setting(1.0, 1e-3, 1, doc="discount factor γ")
    max_steps: int = setting(5000, 1, 100_000, doc="step limit of an episode")
    max_degrees: float = setting(12.0, 0.1, 90, doc="pole angle beyond which the episode fails, in degrees")
    position_noise: float = setting(0.01, 0, 1, doc="standard deviation of the noise on p per step, in m")
    angle_noise: float = setting(0.001, 0, 1, doc="standard deviation of the noise on φ per step, in rad")
    gravity: float = setting(9.8, 0.01, 1000, doc="gravitational acceleration, in m/s²")
    cart_mass: float = setting(1.0, 1e-3, 1000, doc="mass of the cart, in kg")
    pole_mass: float = setting(0.1, 1e-3, 1000, doc="mass of the pole, in kg")
    half_length: float = setting(0.5, 0.01, 100, doc="half the length of the pole, in m")
    start: State = setting(START, -100, 100, doc="initial (p, ṗ, φ, φ̇), within the limits; φ is in rad")
    tau: float = setting(0.02, 1e-4, 1, doc="time step, in s; the state noise is not scaled by it")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not is_within_limits(self.start, self):
            raise ValueError(
                f"start must have |p| <= {TRACK:g} m and |φ| <= {self.max_angle:.4f} rad, not {self.start}"
            )

    @property
    def sigma(self) -> float:
        return math.sqrt(self.variance)

    @property
    def max_angle(self) -> float:
        """`max_degrees` in rad."""
        return math.radians(self.max_degrees)


@inline
def first_state(noise: Noise, task: Task) -> State:
    """Return the initial state of an episode."""
    p, p_dot, phi, phi_dot = task.start
    return p, p_dot, phi, phi_dot


@inline
def observe(state: State, noise: Noise, task: Task) -> State:
    """Return the policy's observation of `state`."""
    p, p_dot, phi, phi_dot = state
    return p, p_dot, phi, phi_dot


@inline
def policy(observation: State, theta: Theta, noise: Noise, task: Task) -> float:
    """Sample the action from N(θᵀs, σ²)."""
    p, p_dot, phi, phi_dot = observation
    mean = theta[0] * p + theta[1] * p_dot + theta[2] * phi + theta[3] * phi_dot
    return mean + task.sigma * noise.action


@inline
def move(state: State, force: float, task: Task) -> State:
    """Take one explicit Euler step of the equations of motion."""
    p, p_dot, phi, phi_dot = state
    sin, cos = sin_cos(phi)
    mass = task.cart_mass + task.pole_mass
    rho = task.pole_mass * task.half_length / mass
    u = force / mass + rho * phi_dot**2 * sin
    denominator = FOUR_THIRDS * task.half_length - rho * cos * cos
    phi_ddot = (task.gravity * sin - u * cos) / denominator
    p_ddot = u - rho * cos * phi_ddot
    tau = task.tau
    return p + tau * p_dot, p_dot + tau * p_ddot, phi + tau * phi_dot, phi_dot + tau * phi_ddot


@inline
def is_within_limits(state: State, task: Task) -> bool:
    """Return whether `state` is within the position and angle limits of `task`."""
    p, _, phi, _ = state
    return abs(p) <= TRACK and abs(phi) <= task.max_angle


@inline
def reward(state: State, force: float, task: Task) -> float:
    """Return the reward of the step that led to `state`."""
    return 1.0 if is_within_limits(state, task) else -1.0


@inline
def advance(state: State, action: float, t: float, noise: Noise, task: Task) -> Step:
    """Apply `action`, and return the next state, the reward and `is_running`."""
    force = min(max(action, -MAX_FORCE), MAX_FORCE)
    p, p_dot, phi, phi_dot = move(state, force, task)
    p += task.position_noise * noise.position
    phi += task.angle_noise * noise.angle
    next_state = p, p_dot, phi, phi_dot
    is_running = is_within_limits(next_state, task)
    return next_state, reward(next_state, force, task), is_running


@inline
def policy_step(state: State, theta: Theta, t: float, noise: Noise, task: Task) -> Step:
    """Take step `t` of an episode, counted from 0, under the policy `theta`."""
    observation = observe(state, noise, task)
    action = policy(observation, theta, noise, task)
    return advance(state, action, t, noise, task)


NO_NOISE = Noise._make(0.0 for _ in Noise._fields)
_simulator = BatchSimulator(first_state, policy_step, Noise, Task, len(GAINS))


def play(
    thetas: ArrayLike, episodes: int = 20, seed: Seed = 0, shared_noise: bool = False, task: Task = Task()
) -> Episodes:
    """Simulate episodes under each of several policies.

    Parameters
    ----------
    thetas : array_like, shape (policies, 4) or (4,)
        The gains on (p, ṗ, φ, φ̇) of each policy, up to ±1e12.
    episodes : int
        Episodes for each policy; at most 1e7 in total.
    seed : int or Generator
    shared_noise : bool
        Use common random numbers: episode j of every policy gets the same noise.
    task : Task

    Returns
    -------
    Episodes
        `.returns` and `.steps`, of shape (policies, episodes), and `.last_states`, of shape
        (policies, episodes, 4). `.steps` includes the step that fails.
    """
    thetas = checks.validate_array("thetas", thetas, None, len(GAINS), limit=MAX_THETA)
    episodes = checks.validate_integer("episodes", episodes, 1, MAX_EPISODES // len(thetas))
    shared_noise = checks.validate_choice("shared_noise", shared_noise, (False, True))
    return _simulator.simulate(thetas, episodes, checks.draw_seed(seed), shared_noise, task)


def returns(
    thetas: ArrayLike, episodes: int = 20, seed: Seed = 0, shared_noise: bool = False, task: Task = Task()
) -> Array:
    """Sample the returns of several policies.

    Parameters
    ----------
    thetas : array_like, shape (policies, 4) or (4,)
        The gains on (p, ṗ, φ, φ̇) of each policy, up to ±1e12.
    episodes : int
        Episodes for each policy; at most 1e7 in total.
    seed : int or Generator
    shared_noise : bool
        Use common random numbers: episode j of every policy gets the same noise.
    task : Task

    Returns
    -------
    ndarray, shape (policies, episodes)
    """
    return play(thetas, episodes, seed, shared_noise, task).returns


def trajectory(theta: ArrayLike, seed: Seed = 0, task: Task = Task()) -> Array:
    """Simulate one episode, with the noise of the first episode of `play`.

    Parameters
    ----------
    theta : array_like, shape (4,)
        The gains on (p, ṗ, φ, φ̇).
    seed : int or Generator
    task : Task

    Returns
    -------
    ndarray, shape (steps + 1, 4)
        The states, in m, m/s, rad and rad/s.
    """
    theta = checks.validate_array("theta", theta, len(GAINS), limit=MAX_THETA)
    return _simulator.simulate_trajectory(theta, checks.draw_seed(seed), task)


def step(state: ArrayLike, force: float, task: Task = Task()) -> tuple[float, ...]:
    """Take one step without noise, at t = 0.

    Parameters
    ----------
    state : array_like, shape (4,)
        (p, ṗ, φ, φ̇) in m, m/s, rad and rad/s. It may be outside the limits.
    force : float
        In N; clipped to ±`MAX_FORCE`.
    task : Task

    Returns
    -------
    tuple of float
        The next state.
    """
    current_state = tuple(checks.validate_array("state", state, len(first_state(NO_NOISE, task))))
    action = np.float64(checks.validate_number("force", force, -1e100, 1e100))
    next_state, _, _ = advance(current_state, action, 0.0, NO_NOISE, task)
    return tuple(map(float, next_state))


def compute_upright_return(task: Task) -> float:
    """Compute the return of an episode that stays in the zero state with zero force."""
    upright: Any = tuple(np.zeros(len(first_state(NO_NOISE, task))))
    steps, gamma = task.max_steps, task.gamma
    discounted_steps = steps if gamma == 1 else (1 - gamma**steps) / (1 - gamma)
    return float(reward(upright, 0.0, task)) * discounted_steps
