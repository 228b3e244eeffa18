"""Measures Run All up to the first plot of results, each hand-in and the whole report, with a warm cache."""

import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import nbformat
from checkouts import THIS_CHECKOUT, create_parser, get_program, print_time_header, print_time_row
from jupyter_client import KernelManager

from hw_lib.kernels import disk_cache

SKETCH_NAMES = re.compile("cart-pole|geometry")  # figures that show no result


def measure_first_plot(sheet: str, checkout: Path) -> float:
    """Return the seconds from starting a kernel to the notebook's first figure that is not a sketch."""
    (path,) = checkout.glob(f"notebooks/{sheet}_*.ipynb")
    sources = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    plot_times = []

    def record_plot(message: dict) -> None:
        content = message["content"]
        if "image/png" in content.get("data", {}) and not SKETCH_NAMES.search(str(content.get("metadata"))):
            plot_times.append(time.perf_counter())

    manager = KernelManager()
    manager.kernel_spec.argv[0] = str(get_program(checkout))
    start = time.perf_counter()
    manager.start_kernel(cwd=path.parent, stderr=subprocess.DEVNULL)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready()
        for source in sources:
            reply = client.execute_interactive(source, output_hook=record_plot, allow_stdin=False)["content"]
            if reply["status"] != "ok":
                raise RuntimeError(f"{path} failed with {reply['ename']}: {reply['evalue']}")
            if plot_times:
                return plot_times[0] - start
        raise RuntimeError(f"{path} shows no plot of results")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def measure_build(sheet: str, options: list[str], checkout: Path) -> float:
    """Return the seconds that hw-report takes for the notebooks whose names start with `sheet`."""
    paths = sorted(checkout.glob(f"notebooks/{sheet}*.ipynb"))
    with tempfile.TemporaryDirectory() as output_directory:
        start = time.perf_counter()
        subprocess.run(
            [get_program(checkout, "hw-report"), *paths, *options], cwd=output_directory, check=True
        )
        return time.perf_counter() - start


def measure_with_warm_cache(measure: Callable[[Path], float]) -> float:
    """Measure this checkout, and repeat the measurement if it compiled a kernel."""
    entries = set(disk_cache.get_directory().iterdir())
    seconds = measure(THIS_CHECKOUT)
    return seconds if set(disk_cache.get_directory().iterdir()) <= entries else measure(THIS_CHECKOUT)


GROUPS = {
    "first-plot": {
        "Run All to the first plot of results, Homework 09": partial(measure_first_plot, "hw09"),
        "Run All to the first plot of results, Homework 13": partial(measure_first_plot, "hw13"),
    },
    "hand-in": {
        "`hw-report --short`, Homework 09": partial(measure_build, "hw09", ["--short"]),
        "`hw-report --short`, Homework 13": partial(measure_build, "hw13", ["--short"]),
    },
    "report": {"`hw-report`, both notebooks": partial(measure_build, "hw", [])},
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--only", choices=GROUPS, help="measure one group of rows")
    options = parser.parse_args()
    print_time_header("Work, with a warm cache")
    for group in [options.only] if options.only else GROUPS:
        for name, measure in GROUPS[group].items():
            print_time_row(name, measure_with_warm_cache(measure), options.other and measure(options.other))


if __name__ == "__main__":
    main()
