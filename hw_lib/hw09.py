"""Homework 09, Exercise 1: finite differences on the cart-pole."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.random import Generator

from hw_lib import cartpole, checks, finite_differences, parallel
from hw_lib.checks import Array, Seed
from hw_lib.checks.settings import setting
from hw_lib.finite_differences import Objective, Run

TEST_EPISODES = 100  # evaluation episodes of the success criterion
DIVERGENCE_THRESHOLD = 1e7  # on the largest |θᵢ|


@dataclass(frozen=True, kw_only=True)
class Settings(finite_differences.Settings, cartpole.Task):
    """The settings of Homework 09. The defaults are the sheet's, where it gives one."""

    episodes: int = setting(20, 1, 10_000, doc="number of episodes for each estimate of J")
    shared_noise: bool = setting(False, doc="use common random numbers for all policies of an iteration")
    theta0: tuple[float, ...] = setting((0.0,) * len(cartpole.GAINS), -1e6, 1e6, doc="initial θ")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.validate_perturbation_count(len(self.theta0))
        max_episodes = cartpole.MAX_EPISODES // (self.perturbations + 1)
        checks.validate_integer("episodes", self.episodes, 1, max_episodes)

    @cached_property
    def max_return(self) -> float:
        """The return of an episode in which the pole stays upright for `max_steps` steps."""
        return cartpole.compute_upright_return(self)

    @cached_property
    def has_default_reward(self) -> bool:
        """Whether `cartpole.reward` gives the sheet's returns on a sample of episodes."""
        thetas = np.random.default_rng(0).uniform(-2, 20, (16, len(cartpole.GAINS)))
        sample = cartpole.play(thetas, 4, task=replace(self, gamma=1, max_steps=min(self.max_steps, 500)))
        return bool(np.isin(sample.steps - sample.returns, (0, 2)).all())  # failing on step n returns n − 2


# The variant that needed the fewest episodes until success, in a search on seeds from 1000 up
BEST = Settings(
    update="rprop",
    step_size=15,
    cap=(7.5, 30),
    perturbations=len(cartpole.GAINS) + 3,
    perturbation_range=(-1.5, 3),
    intercept=True,
    episodes=1,
    shared_noise=True,
)


def estimate_returns(thetas: Array, settings: Settings, rng: Generator) -> Array:
    """Estimate J for each row of `thetas` as the mean return of new episodes.

    Parameters
    ----------
    thetas : ndarray, shape (policies, 4)
    settings : Settings
        The task, `episodes` and `shared_noise`.
    rng : Generator

    Returns
    -------
    ndarray, shape (policies,)
    """
    returns = cartpole.returns(thetas, settings.episodes, rng, settings.shared_noise, settings)
    return returns.mean(axis=1)


def create_objective(settings: Settings, rng: Generator) -> Objective:
    """Create the cart-pole's objective for `finite_differences.ascend`.

    Parameters
    ----------
    settings : Settings
    rng : Generator
        The source of the episodes' noise.

    Returns
    -------
    callable
        Maps `thetas` of shape (policies, 4) to `estimate_returns(thetas, settings, rng)`.
    """
    return partial(estimate_returns, settings=settings, rng=rng)


def run(settings: Settings = Settings(), seed: Seed = 0, stop: Callable[[float], bool] | None = None) -> Run:
    """Learn a cart-pole policy by gradient ascent with finite differences.

    Parameters
    ----------
    settings : Settings
    seed : int or Generator
    stop : callable, optional
        The run ends early at the first k for which `stop(J)` is true.

    Returns
    -------
    finite_differences.Run
        `.returns`, `.thetas`, `.gradients`, `.step_sizes` and `.tried`, with one row for each k from 0.
    """
    rng = checks.create_rng(seed)
    return finite_differences.ascend(create_objective(settings, rng), settings.theta0, settings, rng, stop)


def run_many(settings: Settings = Settings(), seeds: Iterable[int] = parallel.SEEDS) -> list[Run]:
    """Call `run` for each seed, on all cores.

    Parameters
    ----------
    settings : Settings
    seeds : iterable of int

    Returns
    -------
    list of finite_differences.Run
        In the order of `seeds`.
    """
    return parallel.over_seeds(lambda seed: run(settings, seed), seeds)


def exceeds_return_threshold(estimate: float | Array, settings: Settings) -> bool | Array:
    """Test whether an estimate of J is high enough for success.

    Parameters
    ----------
    estimate : float or ndarray
    settings : Settings

    Returns
    -------
    bool or ndarray
        Whether `estimate` is at least 80% of `settings.max_return`. Under an edited reward, it always is.
    """
    threshold = 0.8 * settings.max_return if settings.has_default_reward else -np.inf
    return estimate >= threshold


def is_successful(theta: Array, estimate: float, settings: Settings, seed: int) -> bool:
    """Test whether a policy balances the pole.

    Parameters
    ----------
    theta : ndarray, shape (4,)
    estimate : float
        The estimate of J(θ), which must pass `exceeds_return_threshold`.
    settings : Settings
    seed : int
        Seeds the `TEST_EPISODES` evaluation episodes.

    Returns
    -------
    bool
        Whether those episodes last 98% of `max_steps` on average.
    """
    if not exceeds_return_threshold(estimate, settings):
        return False
    steps = cartpole.play(theta, TEST_EPISODES, seed, task=settings).steps
    return bool(steps.mean() >= 0.98 * settings.max_steps)


def has_diverged(theta: Array) -> bool:
    """Return whether an entry of `theta` exceeds `DIVERGENCE_THRESHOLD` in magnitude."""
    return bool(np.abs(theta).max() > DIVERGENCE_THRESHOLD)


def balanced_at(run: Run, settings: Settings, seed: int) -> float:
    """Find the first iteration of a run whose θ passes `is_successful`.

    Parameters
    ----------
    run : finite_differences.Run
    settings : Settings
        The settings of `run`.
    seed : int
        Seeds the evaluation episodes.

    Returns
    -------
    int or float
        The first successful k, or infinity.
    """
    for k, theta in enumerate(run.thetas):
        if is_successful(theta, run.returns[k], settings, seed):
            return k
    return np.inf


def run_until_success(settings: Settings, seed: int, *, min_iterations: int = 0) -> tuple[Run, float]:
    """Compute `run(settings, seed)` and its `balanced_at`, ending early on success or divergence.

    Parameters
    ----------
    settings : Settings
    seed : int
        Seeds both the run and the evaluation episodes.
    min_iterations : int
        A successful run continues up to this k. A run whose θ has diverged does not.

    Returns
    -------
    run : finite_differences.Run
    first_success : int or float
        The first successful k, or infinity.
    """
    min_iterations = checks.validate_integer("min_iterations", min_iterations, 0, 100_000)
    rng = checks.create_rng(seed)
    objective = create_objective(settings, rng)
    records, first_success = [], np.inf
    for k, record in enumerate(finite_differences.record_iterates(objective, settings.theta0, settings, rng)):
        records.append(record)
        if k < first_success and is_successful(record.theta, record.J, settings, seed):
            first_success = k
        if has_diverged(record.theta) or k >= max(first_success, min_iterations):
            break
    return Run.from_records(records), first_success
