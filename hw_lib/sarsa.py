"""SARSA(λ) on MountainCar, with Q(s, a) = θₐᵀφ(s). The action index a refers to `mountain_car.ACTIONS`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from hw_lib import checks, parallel, rbf
from hw_lib import mountain_car as car
from hw_lib.checks import Array, Seed
from hw_lib.checks.settings import setting
from hw_lib.kernels import jit_verification
from hw_lib.kernels.compiler import inline, kernel
from hw_lib.kernels.sums import add_scaled, dot, scale
from hw_lib.results import CompactReprMixin

type PolicyArrays = tuple[Array, rbf.Basis, Array]  # θ, its basis, and a buffer for φ


@dataclass(frozen=True, kw_only=True)
class Settings(car.Task, rbf.Features):
    """The hyperparameters of SARSA(λ), with its task and its features."""

    episodes: int = setting(100, 1, 100_000, doc="number of training episodes for one policy")
    alpha: float = setting(0.06, 1e-6, 100, doc="step size α of SARSA")
    anneal: bool = setting(True, doc="decrease α linearly towards 0 over the episodes")
    lam: float = setting(0.9, 0, 1, doc="trace decay λ")
    epsilon: float = setting(0.0, 0, 1, doc="exploration probability ε during training")
    epsilon_decay: float = setting(1.0, 0, 1, doc="factor on ε after each episode")


class Rules(NamedTuple):
    """The parameters that are constant during one `episode`.

    Parameters
    ----------
    gamma, lam, epsilon, max_steps, start, goal_reward
        As in `Settings`.
    is_expert : bool
        Use the true reward in place of wᵀφ.
    """

    gamma: float
    lam: float
    epsilon: float
    max_steps: int
    start: tuple[float, float] = car.START
    is_expert: bool = False
    goal_reward: float = -1.0


@inline
def choose_action(theta: Array, phi: Array, epsilon: float, rng: Generator) -> tuple[int, float]:
    """Select an ε-greedy action. Ties are broken at random.

    Parameters
    ----------
    theta : ndarray, shape (actions, n)
        The weights of Q.
    phi : ndarray, shape (n,)
        The features of the state.
    epsilon : float
        The probability of a uniformly random action.
    rng : Generator

    Returns
    -------
    a : int
        The index of the action in `mountain_car.ACTIONS`.
    q : float
        Its value θₐᵀφ.
    """
    explore = epsilon > 0 and rng.random() < epsilon
    best, q_best, tie_count = 0, dot(theta[0], phi), 1
    for a in range(1, len(theta)):
        q = dot(theta[a], phi)
        if explore or q == q_best:
            tie_count += 1
            if rng.random() * tie_count < 1:  # reservoir sampling: uniform over the tied actions
                best, q_best = a, q
        elif q > q_best:
            best, q_best, tie_count = a, q, 1
    return best, q_best


@inline
def compute_reward(w: Array, phi: Array, x_next: float, rules: Rules) -> float:
    """Return wᵀφ(s) for an apprentice, and the true reward for the expert."""
    return car.reward(x_next, rules.goal_reward) if rules.is_expert else dot(w, phi)


@inline
def episode(
    theta: Array, w: Array, goal_value: float, basis: rbf.Basis, alpha: float, rules: Rules,
    rng: Generator,
) -> tuple[Array, int]:  # fmt: skip
    """Run one episode of SARSA(λ), and return θ and the number of steps.

    Parameters
    ----------
    theta : ndarray, shape (actions, basis.size)
        The weights of Q; updated in place.
    w : ndarray, shape (basis.size,)
        The weights of the reward wᵀφ(s).
    goal_value : float
        The value of the goal state; 0 without a goal feature.
    basis : rbf.Basis
    alpha : float
        The step size.
    rules : Rules
    rng : Generator

    Returns
    -------
    theta : ndarray, shape (actions, basis.size)
    steps : int
    """
    trace, phi, steps = np.zeros(theta.shape), np.zeros(basis.size), 0
    x, v = car.first_state(rules.start, rng)
    rbf.activations(x, v, basis, phi)
    a, _ = choose_action(theta, phi, rules.epsilon, rng)
    while x < car.GOAL and steps < rules.max_steps:
        x, v = car.move(x, v, car.ACTIONS[a])
        reward = compute_reward(w, phi, x, rules)  # wᵀφ(s), or the expert's true reward
        q = dot(theta[a], phi)
        add_scaled(trace[a], 1.0, phi)  # eₐ += φ(s)
        rbf.activations(x, v, basis, phi)  # from here on, phi is φ(s′) and a is a′
        a, q_next = choose_action(theta, phi, rules.epsilon, rng)
        delta = reward + rules.gamma * (q_next if x < car.GOAL else goal_value) - q
        add_scaled(theta, alpha * delta, trace)  # θ += α δ e
        scale(trace, rules.gamma * rules.lam)  # e *= γ λ
        steps += 1
    return theta, steps


@cache
def _create_trainer(center_count: int, size: int) -> kernel:
    """Compile the loop over episodes for one length of φ, since a constant length makes it faster."""

    @kernel
    def train(
        lengths: Array, alphas: Array, epsilons: Array, theta: Array, w: Array, goal_value: float,
        basis: rbf.Basis, rules: Rules, rng: Generator,
    ) -> Array:  # fmt: skip
        assert theta.shape == (len(car.ACTIONS), size)
        assert len(w) == basis.size == size
        assert len(basis.x) == center_count
        for i in range(len(lengths)):
            current = Rules(*(rules[:2] + (epsilons[i],) + rules[3:]))  # noqa: RUF005 (Numba has no _replace)
            theta, lengths[i] = episode(theta, w, goal_value, basis, alphas[i], current, rng)
        return theta

    return train


def _create_rules(settings: Settings, is_expert: bool) -> Rules:
    names = (name for name in Rules._fields if name != "is_expert")
    return Rules(is_expert=is_expert, **{name: getattr(settings, name) for name in names})


@lru_cache(256)
def _get_verified_trainer(settings: Settings) -> kernel:
    """Return the compiled loop after comparing it with plain Python, in the valley and at the goal."""
    basis, rng = rbf.basis(settings), np.random.default_rng(0)
    train = _create_trainer(len(basis.x), basis.size)
    theta, w = rng.random((len(car.ACTIONS), basis.size)) / 100, rng.random(basis.size)
    steps = max(3, jit_verification.get_step_count(train) * 32 // max(basis.size, 32))
    in_valley = _create_rules(settings, is_expert=False)._replace(max_steps=steps // 2)
    at_goal = _create_rules(settings, is_expert=True)._replace(max_steps=2, start=(car.GOAL - 1e-6,) * 2)
    alphas, epsilons = np.full(2, 0.3 / basis.size), np.array([0.5, settings.epsilon])
    for rules in in_valley, at_goal:
        arguments = np.zeros(2, np.int64), alphas, epsilons, theta, w, 1.0, basis, rules, rng
        jit_verification.verify_kernel(train, arguments, outputs=1)
    return train


@inline
def select_greedy_action(x: float, v: float, policy: PolicyArrays, rng: Generator) -> int:
    theta, basis, phi = policy
    rbf.activations(x, v, basis, phi)
    a, _ = choose_action(theta, phi, 0.0, rng)
    return car.ACTIONS[a]


@cache
def _create_simulator(center_count: int, size: int) -> Callable[..., Iterator[car.Batch]]:
    """Compile greedy episodes for one length of φ. The assertions let LLVM drop the index checks."""

    @inline
    def select_action(x: float, v: float, policy: PolicyArrays, rng: Generator) -> int:
        theta, basis, phi = policy
        assert theta.shape == (len(car.ACTIONS), size)
        assert len(phi) == size >= center_count + basis.bias
        assert len(basis.x) == len(basis.v) == center_count
        return select_greedy_action(x, v, policy, rng)

    return car.create_batch_simulator(select_action)


@dataclass(frozen=True, repr=False)
class Policy(CompactReprMixin):
    """The greedy policy of Q. `policy(position, velocity)` returns its action."""

    weights: Array  # θ, of shape (actions, features), without the goal feature
    settings: Settings

    def q(self, states: ArrayLike) -> Array:
        """Compute action values.

        Parameters
        ----------
        states : array_like, shape (n, 2) or (2,)
            Positions and velocities.

        Returns
        -------
        ndarray, shape (n, actions)
            Q(s, a), in the order of `mountain_car.ACTIONS`.
        """
        phis = rbf.phi(states, self.settings)[:, : self.weights.shape[1]]
        return phis @ self.weights.T

    def __call__(self, position: float, velocity: float) -> int:
        rng = np.random.default_rng(abs(hash((position, velocity))))  # equal states break ties equally
        return select_greedy_action(position, velocity, self._create_arrays(), rng)

    def simulate_batches(self, episodes: int, task: car.Task, rng: Generator) -> Iterator[car.Batch]:
        basis = rbf.basis(self.settings)
        return _create_simulator(len(basis.x), basis.size)(self._create_arrays(), episodes, task, rng)

    def _create_arrays(self) -> PolicyArrays:
        basis = rbf.basis(self.settings)
        theta = checks.validate_array("weights", self.weights, len(car.ACTIONS), basis.size)
        return theta, basis, np.zeros(basis.size)


@dataclass(frozen=True, repr=False)
class TrainingResult(CompactReprMixin):
    policy: Policy
    lengths: Array  # of the training episodes
    diverged: bool


def create_random_policy(settings: Settings) -> Policy:
    """Create the policy with θ = 0, which acts at random because all actions tie."""
    return Policy(np.zeros((len(car.ACTIONS), rbf.basis(settings).size)), settings)


def true_reward(settings: Settings) -> Array | None:
    """Express the true reward as wᵀφ(s), if it is a multiple of the sum of the RBFs or of one feature.

    Both sides are computed on a grid of states, so the result follows edits to the features or the reward.

    Parameters
    ----------
    settings : Settings

    Returns
    -------
    ndarray of shape (settings.size,), or None
        The weights w, or None if there are no such weights. `learn` and `planner.plan` accept both.
    """
    states = car.create_state_grid(40)
    next_positions = [[car.move(x, v, action)[0] for x, v in states.tolist()] for action in car.ACTIONS]
    rewards = np.array([[car.reward(x, settings.goal_reward) for x in row] for row in next_positions])
    phis = rbf.phi(states, settings)
    all_rbfs = np.arange(settings.size) < len(rbf.basis(settings).x)
    for is_used in all_rbfs, *np.eye(settings.size, dtype=bool):
        feature = phis[:, is_used].sum(axis=1)
        index = np.abs(feature).argmax()
        weight = round(rewards[0, index] / (feature[index] or 1), 12)
        if np.allclose(weight * feature, rewards, rtol=1e-9, atol=1e-9):
            return np.where(is_used, weight, 0.0)
    return None


def learn(
    w: ArrayLike | None = None, seed: Seed = 0, settings: Settings = Settings(), strict: bool = True
) -> TrainingResult:
    """Train a policy by SARSA(λ), from θ = 0.

    Parameters
    ----------
    w : array_like of shape (settings.size,), or None
        The weights of the reward wᵀφ(s). None selects the true reward.
    seed : int or Generator
    settings : Settings
    strict : bool
        Raise `checks.Diverged` if θ diverges. With False, the resulting policy acts at random.

    Returns
    -------
    TrainingResult
        The greedy `.policy`, the `.lengths` of the training episodes, and whether θ `.diverged`.
    """
    rng, basis = checks.create_rng(seed), rbf.basis(settings)
    rules = _create_rules(settings, is_expert=w is None)
    w = np.zeros(settings.size) if w is None else checks.validate_array("w", w, settings.size, limit=1e12)
    goal_value = w[-1] * settings.discounted_goal_feature
    alphas, epsilons = _compute_schedules(settings)
    theta = create_random_policy(settings).weights
    lengths = np.zeros(settings.episodes, np.int64)

    train = _get_verified_trainer(settings)
    batch_size = 1 + 10**8 // (settings.max_steps * max(basis.size, 32))
    for offset in range(0, settings.episodes, batch_size):  # Ctrl-C is handled only between kernel calls
        parallel.raise_if_cancelled()
        batch = slice(offset, offset + batch_size)
        schedules = alphas[batch], epsilons[batch]
        theta = train(lengths[batch], *schedules, theta, w[: basis.size], goal_value, basis, rules, rng)

    max_reward = max(1, abs(settings.goal_reward)) if rules.is_expert else np.abs(w).max()
    limit = 100 * (settings.max_steps * max_reward + abs(goal_value))
    if np.abs(theta).max() <= limit:
        return TrainingResult(Policy(theta, settings), lengths, diverged=False)
    if strict:
        raise checks.Diverged(f"SARSA diverged: |θ| exceeds {limit:.3g}; set alpha below {settings.alpha:g}")
    return TrainingResult(create_random_policy(settings), lengths, diverged=True)


@lru_cache(8)
def _compute_schedules(settings: Settings) -> tuple[Array, Array]:
    """Return α and ε for each episode."""
    alphas = np.full(settings.episodes, settings.alpha)
    if settings.anneal:
        alphas *= 1 - np.arange(settings.episodes) / settings.episodes
    factors = [settings.epsilon] + [settings.epsilon_decay] * (settings.episodes - 1)
    return alphas, np.cumprod(factors)


def evaluate(policy: Any, episodes: int = 50, seed: Seed = 0) -> rbf.Evaluation:
    """Estimate a policy's feature expectations and its steps to the goal from the same greedy episodes.

    Parameters
    ----------
    policy : Policy or planner.Policy
        From `learn`, `planner.plan` or `hw13.run`.
    episodes : int
    seed : int or Generator

    Returns
    -------
    rbf.Evaluation
        The means `.eta` and `.steps`, and the fraction `.reached` of episodes that reached the goal.
    """
    if not hasattr(policy, "simulate_batches"):
        raise ValueError(f"policy must come from sarsa.learn or planner.plan, not {policy!r}")
    episodes = checks.validate_integer("episodes", episodes, 1, 10**6)
    batches = policy.simulate_batches(episodes, policy.settings, checks.create_rng(seed))
    return rbf.evaluate_batches(batches, policy.settings)
