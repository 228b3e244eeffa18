"""Runs an experiment on many seeds in threads, with a progress bar and cancellation by Ctrl-C."""

import threading
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
lazy from concurrent.futures import ThreadPoolExecutor

lazy from joblib import Parallel, delayed
lazy from threadpoolctl import threadpool_limits

from hw_lib import checks
from hw_lib.progress import show_progress

SEEDS = range(32)  # the reported seeds; tune on others
MAX_SEEDS = 10_000

_thread_state = threading.local()


def over_seeds[T](
    run: Callable[[int], T], seeds: Iterable[int] = SEEDS, threads: int | None = None
) -> list[T]:
    """Compute `[run(seed) for seed in seeds]` in parallel threads.

    Ctrl-C or an exception in one seed cancels the others.

    Parameters
    ----------
    run : callable
        Takes a seed. The library's compiled calls release the GIL, so they run in parallel.
    seeds : iterable of int
        From 1 to 10,000 seeds.
    threads : int, optional
        From 1 to 1024. The default is one for each core.

    Returns
    -------
    list
        The results, in the order of `seeds`.
    """
    seed_list = validate_seeds(seeds)
    worker_count = -1 if threads is None else checks.validate_integer("threads", threads, 1, 1024)
    cancelled = threading.Event()
    tasks = (delayed(run_cancellable)(cancelled, partial(run, seed)) for seed in seed_list)
    try:
        with threadpool_limits(1, "blas"):  # BLAS threads would compete with the workers
            results = Parallel(worker_count, backend="threading", return_as="generator")(tasks)
            return list(show_progress(results, len(seed_list)))
    finally:
        cancelled.set()


def validate_seeds(seeds: Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        raise ValueError(f"seeds must be a list or a range, such as range(32), not {seeds!r}")
    seed_list = [checks.draw_seed(seed) for seed in islice(seeds, MAX_SEEDS + 1)]
    if not 1 <= len(seed_list) <= MAX_SEEDS:
        actual = "more" if seed_list else "0"
        raise ValueError(f"seeds must have from 1 to {MAX_SEEDS:,} integers, not {actual}")
    return seed_list


def run_cancellable[T](cancelled: threading.Event, run: Callable[[], T]) -> T:
    """Return `run()`. Once `cancelled` is set, its next `raise_if_cancelled` raises KeyboardInterrupt."""
    _thread_state.cancelled = cancelled
    try:
        return run()
    finally:
        del _thread_state.cancelled


def raise_if_cancelled() -> None:
    """Raise KeyboardInterrupt if this thread's `run_cancellable` was cancelled. Long loops call this."""
    if hasattr(_thread_state, "cancelled") and _thread_state.cancelled.is_set():
        raise KeyboardInterrupt


def map_concurrently[T](run: Callable[[int], T], seeds: Iterable[int]) -> list[T]:
    """Like `over_seeds` for a few short runs: it has no progress bar, and is cancelled with its caller."""
    cancelled = getattr(_thread_state, "cancelled", threading.Event())
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(run_cancellable, cancelled, partial(run, seed)) for seed in seeds]
    return [future.result() for future in futures]
