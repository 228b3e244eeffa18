"""Ablations of finished runs: another choice of the apprentice, and another solver."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hw_lib import hw13, parallel, planner, sarsa
from hw_lib.kernels.rounding import round_mantissa
from hw_lib.studies.apprentices.variants import is_near_expert

EPISODE_COUNT = 100  # evaluation episodes for each policy


def evaluate_candidates(runs: Sequence[hw13.Run], seeds: Sequence[int]) -> pd.DataFrame:
    """Evaluate the candidates for the apprentice, two baselines and the expert on 100 new episodes.

    Parameters
    ----------
    runs : sequence of results of `hw13.run`
    seeds : sequence of int
        The seed of each run.

    Returns
    -------
    DataFrame
        One row per `seed` and `policy`: "random policy", "random-reward baseline" (as many policies as the
        run trained, each for a w uniform on [−1, 1]), "last policy", "closest policy" and "expert". It
        has the mean `steps`, the proportion `reached`, the `distance` of η to η*, and `near_expert`: whether
        both mostly reach the goal, and the steps are within 10% of those of the demonstrations.
    """
    runs_by_seed = dict(zip(seeds, runs, strict=True))

    def evaluate_seed(seed: int) -> pd.DataFrame:
        run = runs_by_seed[seed]
        candidates = {
            "random policy": run.policies[0],
            "random-reward baseline": _select_from_random_rewards(run, np.random.default_rng([seed, 1])),
            "last policy": run.policies[-1],
            "closest policy": run.policies[run.closest],
            "expert": run.expert,
        }
        rows = []
        for name, policy in candidates.items():
            result = sarsa.evaluate(policy, EPISODE_COUNT, run.fresh_seed)
            is_near = is_near_expert(result.steps, result.reached, run.expert_steps, run.expert_reached)
            distance = math.dist(result.eta, run.eta_expert)
            rows.append((seed, name, result.steps, result.reached, distance, is_near))
        return pd.DataFrame(rows, columns=["seed", "policy", "steps", "reached", "distance", "near_expert"])

    return pd.concat(parallel.over_seeds(evaluate_seed, seeds), ignore_index=True)


def _select_from_random_rewards(run: hw13.Run, rng: np.random.Generator) -> sarsa.Policy:
    settings = run.settings
    rewards = 2 * rng.random((max(len(run.rewards), 1), settings.size)) - 1
    policies = [sarsa.learn(w, rng, settings, strict=False).policy for w in rewards]
    etas = [sarsa.evaluate(policy, settings.evaluations, rng).eta for policy in policies]
    return policies[np.linalg.norm(etas - run.eta_expert, axis=1).argmin()]


def solve_failed_rewards(runs: Sequence[hw13.Run], seeds: Sequence[int]) -> pd.DataFrame:
    """Apply value iteration to the reward of each run's first failing policy after π₀.

    Parameters
    ----------
    runs : sequence of results of `hw13.run`
    seeds : sequence of int
        The seed of each run.

    Returns
    -------
    DataFrame
        One row per `seed` that has such a policy, with its iteration `i`. `fails` says whether the policy of
        value iteration fails too. `value` is that policy's wᵀη, `sarsa_value` is wᵀη(πᵢ) and
        `expert_value` is wᵀη*, for ‖w‖ = 1.
    """
    runs_by_seed = dict(zip(seeds, runs, strict=True))

    def solve_seed(seed: int) -> tuple | None:
        run = runs_by_seed[seed]
        if not run.missed[1:].any():
            return None
        i = 1 + run.missed[1:].argmax()
        w = round_mantissa(run.rewards[i - 1] / run.distances[i - 1])
        result = sarsa.evaluate(planner.plan(w, run.settings), EPISODE_COUNT, run.fresh_seed)
        return seed, i, result.reached < 0.5, w @ result.eta, w @ run.etas[i], w @ run.eta_expert

    rows = [row for row in parallel.over_seeds(solve_seed, seeds) if row]
    return pd.DataFrame(rows, columns=["seed", "i", "fails", "value", "sarsa_value", "expert_value"])
