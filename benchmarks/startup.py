"""Measures the time from starting a process to the result of a sheet, with a warm and an empty cache."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from checkouts import THIS_CHECKOUT, create_parser, get_program, print_time_header, print_time_row

ROUND_COUNT = 3


def measure_process(checkout: Path, arguments: list[str], cache_home: str) -> float:
    """Return the wall-clock seconds of a Python process of `checkout`."""
    env = os.environ | {"XDG_CACHE_HOME": cache_home}
    start = time.perf_counter()
    subprocess.run(
        [get_program(checkout), *arguments], cwd=checkout, env=env, check=True, stdout=subprocess.PIPE
    )
    return time.perf_counter() - start


def measure_starts(checkout: Path, sheet: str) -> tuple[float, float]:
    """Return the seconds of the first and the second start."""
    arguments = ["-c", f"from hw_lib import {sheet}; {sheet}.run()"]
    with tempfile.TemporaryDirectory() as cache_home:
        first = measure_process(checkout, arguments, cache_home)
        return first, measure_process(checkout, arguments, cache_home)


def main() -> None:
    other = create_parser(__doc__).parse_args().other
    checkouts = [THIS_CHECKOUT, other] if other else [THIS_CHECKOUT]
    print_time_header("New process to the result of")
    warm_seconds = {}
    for sheet in "hw09", "hw13":
        rounds = [
            {checkout: measure_starts(checkout, sheet) for checkout in checkouts} for _ in range(ROUND_COUNT)
        ]
        for index, cache_state in enumerate(["empty cache", "warm cache"]):
            medians = {checkout: median(times[checkout][index] for times in rounds) for checkout in checkouts}
            print_time_row(f"`{sheet}.run()`, {cache_state}", medians[THIS_CHECKOUT], medians.get(other))
        warm_seconds[sheet] = medians[THIS_CHECKOUT]
    numpy_seconds = measure_process(THIS_CHECKOUT, ["benchmarks/finite_differences_numpy.py"], "")
    speedup = numpy_seconds / warm_seconds["hw09"]
    print(f"\nIn vectorised NumPy, `hw09.run()` takes {numpy_seconds:.1f} s, {speedup:.1f} times as long.")


if __name__ == "__main__":
    main()
