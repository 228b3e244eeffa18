"""The worker process of throughput.py. It reads a workload's name from each line, and prints its rate.

It runs under the Python of either checkout, so it uses only documented calls of hw_lib.
"""

import os
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
lazy import cartpole_jax
lazy import gymnasium_loops
lazy import sarsa_numba

from hw_lib import cartpole, hw09, hw13, parallel, reinforce, sarsa, tabular

MIN_SECONDS = 0.15
OFFSETS = np.random.default_rng(0).uniform(0, 0.2, (21, 4))
SURVIVING = np.add(OFFSETS, (3, 5, 60, 12))
RAGGED = np.add(OFFSETS, (0.5, 2, 11, 13))  # the lengths of the episodes vary widely
RPROP = hw09.Settings(update="rprop", shared_noise=True, iterations=30)


def run_cartpole(thetas: np.ndarray, seed: int, **options: object) -> int:
    return cartpole.play(thetas, seed=seed, **options).steps.sum()


def run_jax_cartpole(thetas: np.ndarray, seed: int) -> int:
    return np.asarray(cartpole_jax.count_steps(seed, thetas.repeat(20, 0).T.astype(np.float32))).sum()


def run_sarsa(seed: int, **changes: object) -> int:
    return sarsa.learn(None, seed, sarsa.Settings(**changes)).lengths.sum()


def run_reinforce(seed: int) -> int:
    return reinforce.learn(tabular.frozen_lake(), reinforce.Settings(steps=100_000), seed).steps[-1]


def run_seeds(run: Callable[..., object], threads: int, _: int) -> int:
    return len(parallel.over_seeds(lambda seed: run(seed=seed), range(8), threads))


# Each takes a seed, and returns the number of environment steps.
STEP_WORKLOADS: dict[str, Callable[[int], int]] = {
    "Cart-pole, all survive": partial(run_cartpole, SURVIVING),
    "Cart-pole, ragged": partial(run_cartpole, RAGGED),
    "Cart-pole, short episodes": partial(run_cartpole, OFFSETS),
    "Cart-pole, all survive, shared noise": partial(run_cartpole, SURVIVING, shared_noise=True),
    "Cart-pole, all survive, 7 episodes": partial(run_cartpole, SURVIVING, episodes=7),
    "Cart-pole, all survive, 45°": partial(run_cartpole, SURVIVING, task=cartpole.Task(max_degrees=45)),
    "JAX, all survive": partial(run_jax_cartpole, SURVIVING),
    "JAX, ragged": partial(run_jax_cartpole, RAGGED),
    "Gymnasium, vectorised": lambda seed: gymnasium_loops.run_cartpole(seed),
    "`sarsa.learn`": run_sarsa,
    "`sarsa.learn`, 5 × 5 grid": partial(run_sarsa, grid=(5, 5)),
    "`sarsa.learn`, 8 × 8 grid": partial(run_sarsa, grid=(8, 8)),
    "plain Numba": lambda seed: sarsa_numba.run_sarsa(np.random.default_rng(seed)),
    "Gymnasium and NumPy": lambda seed: gymnasium_loops.run_sarsa(seed),
    "`reinforce.learn`, FrozenLake": run_reinforce,
}
SEED_RUNS = {"`hw09.run`": hw09.run, "`hw09.run`, Rprop": partial(hw09.run, RPROP), "`hw13.run`": hw13.run}
# Each returns the number of seeds.
SEED_WORKLOADS = {
    f"{name}, {label}": partial(run_seeds, run, threads)
    for name, run in SEED_RUNS.items()
    for threads, label in [(1, "1 thread"), (2, "2 threads")]
}


def measure_rate(workload: Callable[[int], int], clock: Callable[[], float]) -> float:
    total, seed, start = 0, 0, clock()
    while clock() - start < MIN_SECONDS:
        seed += 1
        total += int(workload(seed))
    return total / (clock() - start)


def main() -> None:
    cores = os.sched_getaffinity(0)
    for line in sys.stdin:
        name = line.strip()
        if name in STEP_WORKLOADS:
            os.sched_setaffinity(0, {min(cores)})  # JAX is faster on one core, and its threads inherit this
            print(measure_rate(STEP_WORKLOADS[name], time.process_time) / 1e6, flush=True)
        else:
            os.sched_setaffinity(0, cores)
            print(measure_rate(SEED_WORKLOADS[name], time.perf_counter), flush=True)


if __name__ == "__main__":
    main()
