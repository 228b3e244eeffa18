"""Homework 13: apprenticeship learning on MountainCar."""

import math
import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from hw_lib import apprenticeship, checks, parallel, rbf, sarsa
from hw_lib import mountain_car as car
from hw_lib.checks import Array, Seed
from hw_lib.checks.settings import setting
from hw_lib.kernels.rounding import round_mantissa
lazy from hw_lib import planner, recordings

# A policy function, recorded trajectories, their evaluation, or None for an expert trained by SARSA
type Expert = car.PolicyFunction | Iterable[ArrayLike] | rbf.Evaluation | None


@dataclass(frozen=True, kw_only=True)
class Settings(sarsa.Settings):
    """The settings of Homework 13. The defaults are the sheet's values, where it gives them."""

    method: str = setting(
        "projection", *apprenticeship.METHODS, doc="update of η̄: projection, closest mixture or mean of all η"
    )
    clip: bool = setting(False, doc="clip the projection coefficient c to [0, 1]")
    solver: str = setting(
        "sarsa", "sarsa", "value_iteration", doc="solver for each πᵢ; it does not affect the expert"
    )
    iterations: int = setting(50, 1, apprenticeship.MAX_ITERATIONS, doc="number of policies after π₀")
    demonstrations: int = setting(50, 1, 10_000, doc="number of episodes for η*")
    evaluations: int = setting(50, 1, 10_000, doc="number of episodes for each η(πᵢ)")
    tolerance: float = setting(0.05, 0, 0.9, doc="termination distance, as a fraction of the first distance")
    stop_early: bool = setting(False, doc="end the loop at the termination distance")


# The variant with the best apprentices, tuned on seeds from 1000 up
BEST = Settings(method="average", goal_feature=0.3, alpha=0.15, lam=0.87, epsilon=0.05)


@dataclass(frozen=True, repr=False)
class Run(apprenticeship.Result):
    """An `apprenticeship.Result` with the performance of each policy on MountainCar.

    Attributes
    ----------
    steps, reached : ndarray, shape (iterations + 1,)
        The mean length of the episodes that gave η(πᵢ), and the fraction that reached the goal.
        A truncated episode counts as `max_steps`.
    expert : callable or None
        The expert's policy; None for recorded trajectories.
    expert_steps, expert_reached : float
        `steps` and `reached` of the demonstrations.
    expert_lengths : ndarray or None
        The length of each training episode, if SARSA trained the expert.
    diverged : int
        The number of SARSA runs that diverged.
    settings : Settings
    fresh_seed : int
        Seeds the evaluation episodes of `fresh`.
    """

    steps: Array
    reached: Array
    expert: car.PolicyFunction | None
    expert_steps: float
    expert_reached: float
    expert_lengths: Array | None
    diverged: int
    settings: Settings
    fresh_seed: int
    _evaluation_cache: dict[tuple[int, int], rbf.Evaluation] = field(default_factory=dict, repr=False)

    def fresh(self, mixture: ArrayLike, episodes: int | None = None) -> rbf.Evaluation:
        """Evaluate a mixture of policies on episodes that the loop did not use.

        Parameters
        ----------
        mixture : array_like, shape (m,)
            The probabilities of π₀ … πₘ₋₁.
        episodes : int, optional
            Episodes for each policy; by default `settings.evaluations`.

        Returns
        -------
        rbf.Evaluation
            The weighted means `.eta`, `.steps` and `.reached`.
        """
        weights = checks.validate_array("mixture", mixture, None)
        if len(weights) > len(self.policies) or weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
            raise ValueError(
                f"mixture must be at most {len(self.policies)} probabilities that sum to 1, "
                f"not {reprlib.repr(weights.tolist())}"
            )
        support = np.flatnonzero(weights).tolist()
        evaluations = [self._evaluate_policy(i, episodes or self.settings.evaluations) for i in support]
        eta = weights[support] @ [evaluation.eta for evaluation in evaluations]
        steps = float(weights[support] @ [evaluation.steps for evaluation in evaluations])
        reached = float(weights[support] @ [evaluation.reached for evaluation in evaluations])
        return rbf.Evaluation(eta, steps, round(reached, 12))  # the weights sum to 1 only up to rounding

    def _evaluate_policy(self, i: int, episodes: int) -> rbf.Evaluation:
        if (i, episodes) not in self._evaluation_cache:
            self._evaluation_cache[i, episodes] = sarsa.evaluate(self.policies[i], episodes, self.fresh_seed)
        return self._evaluation_cache[i, episodes]

    @property
    def missed(self) -> Array:
        """For each i, whether most episodes of πᵢ fail to reach the goal."""
        return self.reached < 0.5

    @cached_property
    def mixture_steps(self) -> Array:
        """For each i, the mean steps of the closest mixture of π₀ … πᵢ on evaluation episodes."""
        return np.array([self.fresh(mixture).steps for mixture in self.mixtures()])

    @cached_property
    def mixture_reached(self) -> Array:
        """For each i, the fraction of the closest mixture's evaluation episodes that reach the goal."""
        return np.array([self.fresh(mixture).reached for mixture in self.mixtures()])

    @property
    def apprentice_steps(self) -> float:
        """The mean steps of the final mixture on evaluation episodes."""
        return float(self.fresh(self.mixture).steps)

    @property
    def close_at(self) -> int | None:
        """The first i whose distance is at most `settings.tolerance` times the first distance, or None."""
        indices = np.flatnonzero(self.distances <= self.settings.tolerance * self.distances[0])
        return int(indices[0]) if indices.size else None

    @property
    def termination_index(self) -> int:
        """The last i under the sheet's stopping criteria: `close_at`, or else the final iteration."""
        return len(self.steps) - 1 if self.close_at is None else self.close_at


class _Solver:
    """Optimises the policies of one run. It uses neither the true reward nor the demonstrations."""

    def __init__(self, settings: Settings, rng: Generator, strict: bool) -> None:
        self.settings, self.rng, self.strict = settings, rng, strict
        self.divergence_count = 0
        self.warm_start_policy: planner.Policy | None = None

    def optimize(self, w: Array) -> car.PolicyFunction:
        direction = round_mantissa(w / math.hypot(*w))
        if self.settings.solver == "value_iteration":
            self.warm_start_policy = planner.plan(direction, self.settings, self.warm_start_policy)
            return self.warm_start_policy
        training = sarsa.learn(direction, self.rng, self.settings, self.strict)
        self.divergence_count += training.diverged
        return training.policy


def run(settings: Settings = Settings(), seed: Seed = 0, expert: Expert = None, strict: bool = True) -> Run:
    """Run apprenticeship learning on MountainCar.

    Parameters
    ----------
    settings : Settings
    seed : int or Generator
    expert : callable, list of trajectories or None
        A policy `expert(position, velocity)`, or recorded episodes with one state in each row.
        With None, SARSA trains the expert on the true reward.
    strict : bool
        Raise `checks.Diverged` if SARSA diverges. With False, that policy acts at random.

    Returns
    -------
    Run
        `.steps`, `.reached`, `.distances`, `.policies` and more, with one entry for each i from 0.
    """
    rng = checks.create_rng(seed)
    expert_training = None
    if expert is None:
        expert_training = sarsa.learn(None, rng, settings, strict)
        expert = expert_training.policy
    demonstrations = evaluate_expert(expert, settings, rng)

    solver = _Solver(settings, rng, strict)
    evaluate = partial(sarsa.evaluate, episodes=settings.evaluations, seed=rng)
    policy_0 = sarsa.create_random_policy(settings)
    evaluation_0 = evaluate(policy_0)
    eta_expert, eta_0 = demonstrations.eta.copy(), evaluation_0.eta
    projection = apprenticeship.create_projection(settings.method, settings.clip, eta_0)
    tolerance = settings.tolerance * math.dist(eta_expert, eta_0) if settings.stop_early else 0

    loop = apprenticeship.run_apprenticeship(
        eta_expert, eta_0, solver.optimize, evaluate, settings.iterations, projection
    )
    result, evaluations = apprenticeship.record_iterates(policy_0, evaluation_0, loop, eta_expert, tolerance)
    return Run(
        **vars(result),
        steps=np.array([evaluation.steps for evaluation in evaluations]),
        reached=np.array([evaluation.reached for evaluation in evaluations]),
        expert=expert if callable(expert) else None,
        expert_steps=demonstrations.steps,
        expert_reached=demonstrations.reached,
        expert_lengths=expert_training.lengths if expert_training else None,
        diverged=solver.divergence_count + (expert_training.diverged if expert_training else 0),
        settings=settings,
        fresh_seed=checks.draw_seed(rng),
    )


def run_many(
    settings: Settings = Settings(),
    seeds: Iterable[int] = parallel.SEEDS,
    expert: Expert = None,
    strict: bool = True,
) -> list[Run]:
    """Call `run` for each seed, on all cores.

    Parameters
    ----------
    settings : Settings
    seeds : iterable of int
    expert : callable, list of trajectories or None
        A policy `expert(position, velocity)`, or recorded episodes with one state in each row.
        With None, SARSA trains an expert for each seed.
    strict : bool
        Raise `checks.Diverged` if SARSA diverges. With False, that policy acts at random.

    Returns
    -------
    list of Run
        In the order of `seeds`.
    """
    if expert is not None and not callable(expert):  # read the recordings only once
        expert = evaluate_expert(expert, settings, checks.create_rng(0))
    return parallel.over_seeds(lambda seed: run(settings, seed, expert, strict), seeds)


def evaluate_expert(expert: Expert, settings: Settings, rng: Generator) -> rbf.Evaluation:
    """Compute η*, the mean steps and the success rate of the expert's demonstrations."""
    if isinstance(expert, rbf.Evaluation):
        return expert
    trajectories: Iterable[Array]
    if callable(expert):
        trajectories = sample_trajectories(expert, settings.demonstrations, settings, rng)
    elif recordings.is_log_collection(expert):
        trajectories = recordings.read_episodes(expert, settings.max_steps)
    else:
        raise ValueError(
            "expert must be a function of (position, velocity) or a list of trajectories, "
            f"not {reprlib.repr(expert)}"
        )
    return rbf.evaluate_trajectories(trajectories, settings)


def sample_trajectories(
    policy: car.PolicyFunction, count: int, task: car.Task, rng: Generator
) -> Iterator[Array]:
    """Simulate episodes of a policy.

    Parameters
    ----------
    policy : callable
        `policy(position, velocity)` returns the action.
    count : int
        The number of episodes.
    task : mountain_car.Task or Settings
        Gives `start` and `max_steps`.
    rng : Generator

    Yields
    ------
    ndarray, shape (steps + 1, 2)
        The states of one episode.
    """
    if hasattr(policy, "simulate_batches"):  # the solvers' policies run in compiled code
        for states, lengths in policy.simulate_batches(count, task, rng):
            for trajectory, length in zip(states, lengths, strict=False):
                yield trajectory[: length + 1].copy()
    else:
        for _ in range(count):
            yield car.trajectory(policy, car.first_state(task.start, rng), task.max_steps)


def simulate_from_midpoint(policy: car.PolicyFunction, task: car.Task) -> Array:
    """Simulate one episode from the midpoint of `task.start`.

    Parameters
    ----------
    policy : callable
        `policy(position, velocity)` returns the action.
    task : mountain_car.Task or Settings

    Returns
    -------
    ndarray, shape (steps + 1, 2)
        The states.
    """
    midpoint = sum(task.start) / 2
    midpoint_task = replace(task, start=(midpoint, midpoint))
    return next(sample_trajectories(policy, 1, midpoint_task, checks.create_rng(0)))
