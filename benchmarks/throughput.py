"""Measures the speed of the kernels against their baselines and another checkout. Use an idle machine."""

import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from checkouts import THIS_CHECKOUT, create_parser, get_program

ROUND_COUNT = 5
# Pairs of a workload and its baseline, by their names in workloads.py
STEP_ROWS = [
    ("Cart-pole, all survive", "JAX, all survive"),
    ("Cart-pole, ragged", "JAX, ragged"),
    ("Cart-pole, all survive", "Gymnasium, vectorised"),
    ("Cart-pole, short episodes", "Cart-pole, all survive"),
    ("Cart-pole, all survive, shared noise", "Cart-pole, all survive"),
    ("Cart-pole, all survive, 7 episodes", "Cart-pole, all survive"),
    ("Cart-pole, all survive, 45°", "Cart-pole, all survive"),
    ("`sarsa.learn`", "plain Numba"),
    ("`sarsa.learn`", "Gymnasium and NumPy"),
    ("`sarsa.learn`, 5 × 5 grid", "`sarsa.learn`"),
    ("`sarsa.learn`, 8 × 8 grid", "`sarsa.learn`"),
    ("`reinforce.learn`, FrozenLake", "`sarsa.learn`"),
]
SEED_ROWS = [
    (f"{run}, 2 threads", f"{run}, 1 thread") for run in ("`hw09.run`", "`hw09.run`, Rprop", "`hw13.run`")
]

type Worker = Callable[[str], float]  # the name of a workload to its rate


def start_worker(checkout: Path, stack: ExitStack) -> Worker:
    command = [get_program(checkout), Path(__file__).with_name("workloads.py")]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    stack.enter_context(process)

    def request_rate(name: str) -> float:
        print(name, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    return request_rate


def print_table(rows: list[tuple[str, str]], unit: str, round_count: int, workers: list[Worker]) -> None:
    """Alternate between a workload, its baseline and the other checkout, and print medians of the rounds."""
    print(
        f"\n| Workload | {unit} | Baseline | Speed ÷ baseline | Speed ÷ other checkout |",
        "|:--|--:|:--|--:|--:|",
        sep="\n",
    )
    for name, baseline in rows:
        requests = [partial(workers[0], baseline), *(partial(worker, name) for worker in workers)]
        # The first round compiles, and is dropped.
        _, *rounds = ([request() for request in requests] for _ in range(round_count + 1))
        rate = median(rates[1] for rates in rounds)
        baseline_ratio = median(rates[1] / rates[0] for rates in rounds)
        other_ratio = f"{median(rates[1] / rates[2] for rates in rounds):.2f}" if len(workers) > 1 else ""
        print(f"| {name} | {rate:.3g} | {baseline} | {baseline_ratio:.2f} | {other_ratio} |", flush=True)


def main() -> None:
    other = create_parser(__doc__).parse_args().other
    with ExitStack() as stack:
        workers = [start_worker(checkout, stack) for checkout in (THIS_CHECKOUT, other) if checkout]
        print_table(STEP_ROWS, "Million steps per CPU second", ROUND_COUNT, workers)
        print_table(SEED_ROWS, "Seeds per second", 3, workers)


if __name__ == "__main__":
    main()
