import tracemalloc

import numpy as np
import pytest

from hw_lib import apprenticeship, cartpole, hw09, hw13, sarsa


def measure_memory_ratio(call):
    """Return the peak memory of call(10) divided by that of call(1)."""
    call(2)  # compiles; sizes 1 and 10 then have the same one-off costs
    peaks = []
    for size in 1, 10:
        tracemalloc.start()
        call(size)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return peaks[1] / peaks[0]


@pytest.mark.parametrize(
    "call",
    [
        lambda n: cartpole.returns((1, 2, 30, 15), task=cartpole.Task(max_steps=10_000 * n)),
        lambda n: sarsa.evaluate(sarsa.learn([1] * 32, 0, sarsa.Settings(max_steps=1000 * n)).policy),
    ],
    ids=["cart-pole", "SARSA"],
)
def test_memory_independent_of_episode_length(call):
    assert measure_memory_ratio(call) < 1.5


@pytest.mark.parametrize(
    "call",
    [
        lambda n: cartpole.returns((0, 0, 0, 0), 10_000 * n),
        lambda n: hw09.run(hw09.Settings(iterations=100 * n, max_steps=50)),
        lambda n: hw09.run_many(hw09.Settings(iterations=20), range(4 * n)),
        lambda n: hw13.run(hw13.Settings(iterations=100 * n, episodes=5, evaluations=2)),
        lambda n: (
            apprenticeship.learn(
                [9] * 8, [0] * 8, lambda w: (None, np.sin(w)), iterations=100 * n
            ).mixture_distances
        ),
    ],
    ids=["episodes", "iterations of hw09", "seeds", "iterations of hw13", "iterations of the loop"],
)
def test_memory_at_most_linear_in_work(call):
    assert measure_memory_ratio(call) < 12
