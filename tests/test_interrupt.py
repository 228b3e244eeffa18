import threading
from queue import Empty

import pytest
from jupyter_client.manager import start_new_kernel

from hw_lib import parallel

LONG_RUNS = [
    "cartpole.returns([1, 2, 30, 15], 10**7, task=cartpole.Task(max_steps=100_000))",
    "hw09.run_many(hw09.Settings(iterations=100_000, max_steps=100_000, theta0=(1, 2, 30, 15)))",
    "sarsa.learn([1] * 32, settings=sarsa.Settings(episodes=100_000, max_steps=100_000, alpha=0.01))",
]


def test_interrupt_stops_long_run_and_keeps_kernel_usable():
    manager, client = start_new_kernel()

    def execute_cell(code):
        return client.execute_interactive(code, timeout=120, allow_stdin=False)["content"]["status"]

    try:
        warm_up = "from hw_lib import cartpole, hw09, sarsa; hw09.run_many(seeds=[0]); sarsa.learn()"
        assert execute_cell(warm_up) == "ok"
        for code in LONG_RUNS:
            client.execute(code, stop_on_error=False)
            with pytest.raises(Empty):
                client.get_shell_msg(timeout=1)
            manager.interrupt_kernel()
            assert client.get_shell_msg(timeout=60)["content"]["ename"] == "KeyboardInterrupt"
            assert execute_cell("assert cartpole.returns([1, 2, 30, 15]).min() == 5000") == "ok"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_failed_seed_cancels_other_seeds():
    started, cancelled = threading.Event(), threading.Event()

    def run(seed):
        if seed == 0:
            started.wait(60)
            raise ValueError("seed 0 fails")
        started.set()
        try:
            for _ in range(6000):
                parallel.raise_if_cancelled()
                cancelled.wait(0.01)
        except KeyboardInterrupt:
            cancelled.set()

    with pytest.raises(ValueError, match="seed 0 fails"):
        parallel.over_seeds(run, range(2), threads=2)
    assert cancelled.wait(60)
