"""A grid search for the α and λ with which SARSA learns an expert."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import count, islice, product

import pandas as pd

from hw_lib import checks, hw13, parallel, sarsa
from hw_lib.studies.rates import Rate

ALPHAS = 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1
LAMBDAS = 0.5, 0.8, 0.9, 0.95
FINALIST_COUNT = 5
FIRST_TUNING_SEED = 1000
SEED_COUNTS = 8, 32, 32  # for all pairs, for the finalists, and for the best pair against the current one

type Pair = tuple[float, float]  # α and λ


def evaluate_experts(settings: hw13.Settings, seeds: Iterable[int]) -> pd.DataFrame:
    """Train and evaluate the expert of each seed, without the apprenticeship loop.

    Parameters
    ----------
    settings : hw13.Settings
    seeds : iterable of int

    Returns
    -------
    DataFrame
        One row per `seed`: whether the expert `always_reaches` the goal in its demonstrations, and its
        mean `steps`.
    """

    def evaluate_seed(seed: int) -> tuple[int, bool, float]:
        rng = checks.create_rng(seed)
        expert = sarsa.learn(None, rng, settings, strict=False).policy
        result = sarsa.evaluate(expert, settings.demonstrations, rng)
        return seed, result.reached == 1, result.steps

    return pd.DataFrame(
        parallel.over_seeds(evaluate_seed, seeds), columns=["seed", "always_reaches", "steps"]
    )


def _rank_pairs(settings: hw13.Settings, pairs: Iterable[Pair], seeds: list[int]) -> list[Pair]:
    """Sort `pairs` by the number of experts that always reach the goal, and then by their steps."""

    def compute_rank(pair: Pair) -> tuple[float, float]:
        experts = evaluate_experts(replace(settings, alpha=pair[0], lam=pair[1]), seeds)
        return -experts["always_reaches"].sum(), experts["steps"].mean()

    return sorted(pairs, key=compute_rank)


@dataclass(frozen=True)
class Advice:
    """The best α and λ, evaluated on seeds that took no part in selecting them."""

    alpha: float
    lam: float
    experts: Rate  # that reach the goal in every demonstration
    steps: float  # their median
    current_experts: Rate  # the same as `experts`, with the current α and λ

    @property
    def helps(self) -> bool:
        return self.experts.beats(self.current_experts)

    def __str__(self) -> str:
        if not self.helps:
            return "A search over α and λ, which keeps a value that was entered, finds no better pair."
        return (
            f"With `alpha={self.alpha:g}, lam={self.lam:g}` in the settings, it always reaches the goal on "
            f"{self.experts} tuning seeds, against {self.current_experts} with the values used here."
        )


def advice(settings: hw13.Settings, reported: Collection[int]) -> Advice:
    """Search for the α and λ that most often give an expert that always reaches the goal.

    Parameters
    ----------
    settings : hw13.Settings
        If its `alpha` or `lam` differs from the default, that value is kept.
    reported : collection of int
        Seeds to exclude. The search uses others, from 1000 up.

    Returns
    -------
    Advice
        `.alpha` and `.lam`; the `Rate` of such `.experts` and their median `.steps`; and whether that
        `.helps` significantly. It prints as one sentence.
    """
    tuning_seeds = (seed for seed in count(FIRST_TUNING_SEED) if seed not in reported)
    grid_seeds, finalist_seeds, test_seeds = (list(islice(tuning_seeds, size)) for size in SEED_COUNTS)
    alphas = [settings.alpha] if "alpha" in settings.changes() else ALPHAS
    lambdas = [settings.lam] if "lam" in settings.changes() else LAMBDAS
    finalists = _rank_pairs(settings, product(alphas, lambdas), grid_seeds)[:FINALIST_COUNT]
    alpha, lam = _rank_pairs(settings, finalists, finalist_seeds)[0]
    best = evaluate_experts(replace(settings, alpha=alpha, lam=lam), test_seeds)
    current = evaluate_experts(settings, test_seeds)
    return Advice(
        alpha,
        lam,
        Rate(best["always_reaches"]),
        float(best["steps"].median()),
        Rate(current["always_reaches"]),
    )
