"""Measures the success rates of the two BEST variants on the reported seeds, and of CMA-ES."""

import math
from dataclasses import replace

import cma
import numpy as np

from hw_lib import cartpole, hw09, hw13, mountain_car, sarsa
from hw_lib.parallel import SEEDS
from hw_lib.studies import exercise1
from hw_lib.studies.apprentices.variants import EVALUATION_EPISODES, is_near_expert
from hw_lib.studies.rates import Rate

POPULATION_SIZE = 8
TUNING_SEEDS = range(1000, 1032)
WIDTHS = {"(0.37, 0.75)": (0.37, 0.75), "(1/3, 1)": (1 / 3, 1), "(0.5, 0.5)": (0.5, 0.5)}


def count_cma_episodes(sigma: float, seed: int) -> float:
    """Count the episodes until the search mean balances the pole. Candidates share one episode's noise."""
    rng, settings = np.random.default_rng(seed), hw09.Settings()
    options = {"popsize": POPULATION_SIZE, "seed": seed + 1, "verbose": -9}
    search = cma.CMAEvolutionStrategy(np.zeros(4), sigma, options)
    for k in range(1, 201):
        thetas = search.ask()
        search.tell(thetas, (-cartpole.returns(thetas, 1, rng, True)[:, 0]).tolist())
        if hw09.is_successful(search.mean, settings.max_return, settings, seed):  # evaluates every mean
            return k * POPULATION_SIZE
    return math.inf


def is_closest_policy_near_expert(run: hw13.Run) -> bool:
    evaluation = sarsa.evaluate(run.policies[run.closest], EVALUATION_EPISODES, run.fresh_seed)
    return is_near_expert(evaluation.steps, evaluation.reached, run.expert_steps, run.expert_reached)


def main() -> None:
    print("\n| Cart-pole | Successful seeds | Median episodes |\n|:--|--:|--:|")
    best = exercise1.Comparison({"BEST": hw09.BEST})["BEST"]
    print(f"| `hw09.BEST` | {best.rate} | {best.median_episodes:g} |")
    sigma = min(
        (2, 10, 30, 100),
        key=lambda sigma: np.median([count_cma_episodes(sigma, seed) for seed in TUNING_SEEDS]),
    )
    episode_counts = [count_cma_episodes(sigma, seed) for seed in SEEDS]
    print(f"| CMA-ES, σ₀ = {sigma} | {Rate(np.isfinite(episode_counts))} | {np.median(episode_counts):g} |")

    print("\n| Expert |", *(f"Successful seeds, RBF widths {name} |" for name in WIDTHS))
    print("|:--|--:|--:|--:|")
    experts = {"SARSA": None, "swinging": mountain_car.swinging_expert, "slow": mountain_car.slow_expert}
    for name, expert in experts.items():
        variants = (hw13.run_many(replace(hw13.BEST, widths=pair), SEEDS, expert) for pair in WIDTHS.values())
        print(
            f"| {name} |",
            *(f"{Rate(map(is_closest_policy_near_expert, runs))} |" for runs in variants),
            flush=True,
        )


if __name__ == "__main__":
    main()
