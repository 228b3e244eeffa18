"""Policy gradients on a finite MDP: REINFORCE, with or without a baseline, and one-step actor-critic."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from hw_lib import checks, parallel, tabular
from hw_lib.checks import Array, Seed
from hw_lib.checks.settings import ValidatedSettings, setting
from hw_lib.kernels import jit_verification
from hw_lib.kernels.compiler import inline, kernel
from hw_lib.kernels.polynomials import exp
from hw_lib.results import CompactReprMixin
from hw_lib.simulator import (
    MDPArrays,
    add_features,
    compute_preferences,
    create_mdp_arrays,
    sample_index,
    sample_transition,
)
from hw_lib.tabular import END, MDP

METHODS = "reinforce", "baseline", "actor_critic"
STEPS_PER_CALL = 1_000_000  # Ctrl-C is handled only between kernel calls

type Episode = list[tuple[int, int, float, Array]]  # s, a, r and π(· | s) for each step


@dataclass(frozen=True, kw_only=True)
class Settings(ValidatedSettings):
    """The hyperparameters of the policy gradient methods."""

    method: str = setting("reinforce", *METHODS, doc="gradient estimator")
    step_size: float | None = setting(
        None, 1e-9, 1e3, doc="step size α; `None` is 0.1, which REINFORCE scales down for large returns"
    )
    critic_step: float = setting(0.1, 1e-9, 1, doc="step size β of the baseline or critic")
    steps: int = setting(500_000, 1, 10**8, doc="number of environment steps of the whole run")
    max_steps: int = setting(10_000, 1, 100_000, doc="step limit of an episode")


@inline
def softmax(h: Array) -> Array:
    """Return probabilities proportional to exp(h)."""
    pi = np.empty(len(h))
    largest, total = max(h), 0.0
    for a in range(len(h)):
        pi[a] = exp(h[a] - largest)  # the shift cancels, and prevents overflow
        total += pi[a]
    for a in range(len(h)):
        pi[a] /= total
    return pi


@inline
def add_score(theta: Array, weight: float, x: Array, s: int, a: int, pi: Array) -> None:
    """θ += weight · ∇log π(a | s), where ∇log π(a | s) = x(s, a) − Σ π(b | s) x(s, b)."""
    for b in range(len(pi)):
        coefficient = (b == a) - pi[b]
        add_features(theta, weight * coefficient, x, s, b)


@inline
def sample_episode(mdp: MDPArrays, theta: Array, rng: Generator) -> tuple[Episode, int]:
    """Return one episode of the softmax policy, and its final state."""
    episode: Episode = []
    s = sample_index(mdp.start, rng)
    while s != END and len(episode) < mdp.max_steps:
        pi = softmax(compute_preferences(theta, mdp.x, s))
        a = sample_index(pi, rng)
        r, s_next = sample_transition(mdp, s, a, rng)
        episode.append((s, a, r, pi))
        s = s_next
    return episode, s


@inline
def compute_returns(episode: Episode, final_value: float, gamma: float) -> Array:
    """Return the reward-to-go Gₜ of each step. `final_value` is 0 unless the episode was truncated."""
    G = np.empty(len(episode))
    G_next = final_value
    for t in range(len(G) - 1, -1, -1):
        _, _, r, _ = episode[t]
        G_next = r + gamma * G_next
        G[t] = G_next
    return G


@inline
def apply_policy_gradient(
    mdp: MDPArrays, episode: Episode, G: Array, theta: Array, V: Array, alpha: float,
) -> None:  # fmt: skip
    """θ += α Σₜ γᵗ (Gₜ − V(sₜ)) ∇log π(aₜ | sₜ)."""
    discount = 1.0
    for t, (s, a, _, pi) in enumerate(episode):
        add_score(theta, alpha * discount * (G[t] - V[s]), mdp.x, s, a, pi)
        discount *= mdp.gamma


@inline
def run_reinforce_episode(
    mdp: MDPArrays, theta: Array, V: Array, alpha: float, beta: float, rng: Generator,
) -> tuple[Array, int]:  # fmt: skip
    """Update θ and the baseline V from one episode. With β = 0 there is no baseline."""
    episode, final_state = sample_episode(mdp, theta, rng)
    G = compute_returns(episode, V[final_state], mdp.gamma)
    apply_policy_gradient(mdp, episode, G, theta, V, alpha)
    for t, (s, _, _, _) in enumerate(episode):  # after θ, or V would bias the gradient
        V[s] += beta * (G[t] - V[s])
    return theta, len(episode)


@inline
def run_actor_critic_episode(
    mdp: MDPArrays, theta: Array, V: Array, alpha: float, beta: float, rng: Generator,
) -> tuple[Array, int]:  # fmt: skip
    """Update θ and the critic V after each step of one episode, by the TD error δ."""
    s = sample_index(mdp.start, rng)
    t, discount = 0, 1.0
    while s != END and t < mdp.max_steps:
        pi = softmax(compute_preferences(theta, mdp.x, s))
        a = sample_index(pi, rng)
        r, s_next = sample_transition(mdp, s, a, rng)
        delta = r + mdp.gamma * V[s_next] - V[s]
        add_score(theta, alpha * discount * delta, mdp.x, s, a, pi)
        V[s] += beta * delta
        s, t, discount = s_next, t + 1, discount * mdp.gamma
    return theta, t


@cache
def _create_trainer(run_episode: Callable[..., tuple[Array, int]]) -> kernel:
    @kernel
    def train(min_steps: int, mdp: MDPArrays, theta: Array, arguments: tuple[Any, ...]) -> tuple[Array, int]:
        """Run whole episodes until they total `min_steps` steps. Return θ and that total."""
        step_count = 0
        while step_count < min_steps:
            theta, length = run_episode(mdp, theta, *arguments)
            step_count += length
        return theta, step_count

    return train


def _verify_trainer(train: kernel, mdp: MDPArrays, theta: Array) -> None:
    """Compare a few short episodes with plain Python. V is random, so that θ changes without rewards."""
    rng, steps = np.random.default_rng(0), jit_verification.get_step_count(train)
    V = rng.random(len(mdp.start) + 1)
    arguments = steps, mdp._replace(max_steps=steps // 4), theta, (V, 1e-3, 0.1, rng)
    jit_verification.verify_kernel(train, arguments, outputs=len(arguments))


@dataclass(frozen=True, repr=False)
class Run(CompactReprMixin):
    steps: Array  # (101,): the environment steps up to each checkpoint
    thetas: Array  # (101, n)
    step_size: float


def learn(
    mdp: MDP,
    settings: Settings = Settings(),
    seed: Seed = 0,
    theta: ArrayLike | None = None,
    compiled: bool = True,
) -> Run:
    """Train a softmax policy, up to the end of the episode in which `settings.steps` is reached.

    Parameters
    ----------
    mdp : tabular.MDP
        It must have features, of shape (states, actions, n).
    settings : Settings
    seed : int or Generator
    theta : array_like of shape (n,), optional
        The initial parameters; by default 0.
    compiled : bool
        With False, the same functions run as plain Python, for `print` or a debugger, with equal results.

    Returns
    -------
    Run
        `.thetas` (101, n) and `.steps` (101,) after each percent of the run, and the `.step_size` used.
    """
    rng, n = checks.create_rng(seed), mdp.x.shape[2]
    theta = np.zeros(n) if theta is None else checks.validate_array("theta", theta, n)
    V = np.zeros(len(mdp.start) + 1)  # the last entry is V[END]
    has_critic = settings.method == "actor_critic"
    alpha = settings.step_size or (0.1 if has_critic else _estimate_step_size(mdp, theta))
    beta = 0.0 if settings.method == "reinforce" else settings.critic_step
    arrays = create_mdp_arrays(mdp, settings.max_steps)
    trainer = _create_trainer(run_actor_critic_episode if has_critic else run_reinforce_episode)
    if compiled and not trainer.is_verified:
        _verify_trainer(trainer, arrays, theta)
    train = trainer if compiled else trainer.python_function

    steps, thetas = [0], [theta]
    for percent in range(1, 101):
        parallel.raise_if_cancelled()
        min_steps = (percent * settings.steps + 99) // 100 - steps[-1]
        next_theta, step_count = train(min_steps, arrays, thetas[-1].copy(), (V, alpha, beta, rng))
        steps.append(steps[-1] + step_count)
        thetas.append(next_theta)
    if not np.abs(thetas).max() < 1e100:
        raise checks.Diverged(f"θ diverged: |θ| exceeds 1e+100; set step_size below {alpha:g}")
    return Run(np.array(steps), np.array(thetas), alpha)


def _estimate_step_size(mdp: MDP, theta: Array) -> float:
    """Return 0.1 / max(1, T G), since one update of REINFORCE sums T terms of magnitude G."""
    samples = sample(mdp, theta, 100)
    horizon = 1 / (1 - mdp.gamma) if mdp.gamma < 1 else np.inf
    T = min(samples.steps.mean(), horizon)
    G = np.abs(samples.returns).mean()
    return 0.1 / float(max(1, T * G))


class Samples(NamedTuple):
    """One entry for each (policy, episode)."""

    returns: Array
    steps: Array
    gradients: Array  # REINFORCE's estimate from that episode alone


@kernel
def _fill_samples(index: int, out: Samples, mdp: MDPArrays, thetas: Array, V: Array, rng: Generator) -> int:
    """Fill `out` from the flat `index` on, for about `STEPS_PER_CALL` steps. Return the next index."""
    step_count = 0
    while index < out.steps.size and step_count < STEPS_PER_CALL:
        i, j = divmod(index, out.steps.shape[1])
        episode, final_state = sample_episode(mdp, thetas[i], rng)
        G = compute_returns(episode, V[final_state], mdp.gamma)
        apply_policy_gradient(mdp, episode, G, out.gradients[i, j], V, 1.0)
        out.returns[i, j], out.steps[i, j] = G[0], len(G)
        index += 1
        step_count += len(G)
    return index


def sample(
    mdp: MDP, thetas: ArrayLike, episodes: int, seed: Seed = 0, baseline: ArrayLike | None = None
) -> Samples:
    """Sample episodes of at most 10,000 steps under each θ, without learning.

    Parameters
    ----------
    mdp : tabular.MDP
    thetas : array_like, shape (policies, n) or (n,)
    episodes : int
        Episodes for each policy.
    seed : int or Generator
    baseline : array_like of shape (states,), optional
        The baseline b(s) of the gradient estimates; by default 0.

    Returns
    -------
    Samples
        `.returns` and `.steps`, of shape (policies, episodes), and REINFORCE's single-episode
        `.gradients`, of shape (policies, episodes, n).
    """
    rng = checks.create_rng(seed)
    thetas = checks.validate_array("thetas", thetas, None, mdp.x.shape[2])
    episodes = checks.validate_integer("episodes", episodes, 1, 10**8 // thetas.size)
    V = np.zeros(len(mdp.start) + 1)
    if baseline is not None:
        V[:END] = checks.validate_array("baseline", baseline, len(mdp.start))
    arrays = create_mdp_arrays(mdp, Settings.max_steps)
    shape = len(thetas), episodes
    samples = Samples(np.zeros(shape), np.zeros(shape), np.zeros((*shape, thetas.shape[1])))
    index = 0
    while index < samples.steps.size:
        parallel.raise_if_cancelled()
        index = _fill_samples(index, samples, arrays, thetas, V, rng)
    return samples


def policy(mdp: MDP, theta: ArrayLike) -> Array:
    """Compute the softmax policy.

    Parameters
    ----------
    mdp : tabular.MDP
    theta : array_like, shape (n,)

    Returns
    -------
    ndarray, shape (states, actions)
        The probabilities π(a | s), proportional to exp(θᵀx(s, a)).
    """
    theta = checks.validate_array("theta", theta, mdp.x.shape[2])
    return np.array([softmax(h) for h in mdp.x @ theta])


def value(mdp: MDP, theta: ArrayLike) -> float:
    """Compute the exact expected return of the softmax policy.

    Parameters
    ----------
    mdp : tabular.MDP
    theta : array_like, shape (n,)

    Returns
    -------
    float
        J(θ), averaged over the start distribution.
    """
    return float(tabular.average_over_start(mdp, tabular.values(mdp, policy(mdp, theta))))
