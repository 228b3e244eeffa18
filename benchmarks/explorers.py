"""Measure the latency from a key press on an explorer's slider to the new image, in JupyterLab in Chromium.

    python benchmarks/explorers.py [CHECKOUT]

Each slider of the four explorers is pressed once, directly after Reset or the explorer's creation. So its run
is not prefetched, except that an explorer's first slider has a head start of a fraction of a second.
A second pass, on another seed, rests the pointer on each slider for a second first. With another checkout
(after its `make setup`), the two take turns, and the ratios are this checkout ÷ the other.
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from browser import MODEL, execute_command, launch_chromium, open_notebook, start_jupyterlab, write_notebook
from nbformat.v4 import new_code_cell

IMPORTS = "from hw_lib import hw09, hw13\nfrom hw_lib.display import explorers\n"
EXPLORER_ARGUMENTS = {
    "finite_differences": "hw09.Settings(), {seed}",
    "corridor": "",
    "projection": "hw13.Settings(), {seed}",
    "apprenticeship": "hw13.Settings(), {seed} + 5",  # it shares cached runs with `projection`
}
PASSES = {"first press, without a pause": (0, 0), "first press, after 1 s of hovering": (10, 1)}  # seed, s
PREFETCH_END_SECONDS = 6  # after this, a checkout no longer takes CPU time from the other
START_TIMER = """handle => {
    const image = handle.closest(".hw-explorer").querySelector("img");
    const nextEvent = (el, type) => new Promise(resolve => el.addEventListener(type, resolve, {once: true}));
    window.latency = nextEvent(handle, "keydown").then(async key => {
        const timeout = new Promise((_, reject) => setTimeout(reject, 60000, new Error("no new image")));
        await Promise.race([nextEvent(image, "load"), timeout]);
        await new Promise(requestAnimationFrame);
        return performance.now() - key.timeStamp;
    });
}"""


def open_empty_notebook(stack, browser, checkout):
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    write_notebook(directory / "benchmark.ipynb", [new_code_cell()])
    server = stack.enter_context(start_jupyterlab(directory, checkout / ".venv/bin/python"))
    return open_notebook(browser, server, "benchmark.ipynb")


def create_explorer(page, name, seed):
    """Run a cell that displays the explorer `name`, in place of the previous one."""
    source = f"{IMPORTS}explorers.{name}({EXPLORER_ARGUMENTS[name].format(seed=seed)})"
    page.evaluate(f"text => {MODEL}.cells.get(0).sharedModel.setSource(text)", source)
    execute_command(page, "notebook:run-cell")
    page.locator(".hw-explorer img").wait_for()


def measure_press(page, handle, hover_seconds):
    """Return the milliseconds from one arrow key on `handle` to the new image. Then reset the explorer."""
    initial_url = page.locator(".hw-explorer img").get_attribute("src")
    is_at_maximum = handle.get_attribute("aria-valuenow") == handle.get_attribute("aria-valuemax")
    handle.evaluate(START_TIMER)
    if hover_seconds:
        handle.hover()
        time.sleep(hover_seconds)
    handle.press("ArrowLeft" if is_at_maximum else "ArrowRight")
    latency = page.evaluate("latency")
    page.get_by_role("button", name="Reset").dispatch_event("click")
    page.wait_for_function("url => document.querySelector('.hw-explorer img').src === url", arg=initial_url)
    return latency


def measure_pass(page, seed, hover_seconds):
    """Return the latency of each slider of each explorer, by label."""
    results = {}
    for name in EXPLORER_ARGUMENTS:
        create_explorer(page, name, seed)
        for slider in page.locator(".hw-explorer .widget-slider").all():
            label = slider.locator(".widget-label").text_content()
            if label not in ("step-size bounds", "Rprop's cap"):  # no effect under the normalised step
                latency = measure_press(page, slider.locator(".noUi-handle"), hover_seconds)
                results[f"{name}: {label}"] = latency
    return results


def print_row(label, values):
    ratios = [f"{values[0] / value:6.2f}" for value in values[1:]]
    print(f"  {label:38}", *(f"{value:6.0f} ms" for value in values), *ratios, flush=True)


def main(*other_checkouts):
    checkouts = [Path(__file__).absolute().parents[1], *(Path(path).absolute() for path in other_checkouts)]
    with launch_chromium() as browser, ExitStack() as stack:
        pages = [open_empty_notebook(stack, browser, checkout) for checkout in checkouts]
        for title, (seed, hover_seconds) in PASSES.items():
            results = []
            for page in pages:
                results.append(measure_pass(page, seed, hover_seconds))
                time.sleep(PREFETCH_END_SECONDS)
            print(f"{title}:", " | ".join(map(str, checkouts)))
            columns = [list(result.values()) for result in results]
            for label, *latencies in zip(results[0], *columns, strict=True):
                print_row(label, latencies)
            print_row("MEDIAN", [median(column) for column in columns])
            print_row("TOTAL", [sum(column) for column in columns])


if __name__ == "__main__":
    main(*sys.argv[1:])
