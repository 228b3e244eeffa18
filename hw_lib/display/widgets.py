"""The `Explorer` widget, which renders and caches one frame for each combination of control values."""

import gc
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import ipywidgets
from IPython import get_ipython
from IPython.display import display

from hw_lib import parallel
from hw_lib.display import page
from hw_lib.display.canvas import Canvas, append_text
from hw_lib.display.controls import Slider, get_input_states
from hw_lib.display.result_view import ResultView

PREFETCH_SECONDS = 5  # after the browser's request, during which a prefetch may start
PREFETCH_OFFSETS = 1, -1, 2, -2  # slider steps from the current value
FRAME_CACHE_SIZE = 128
RUN_CACHE_SIZE = 32  # for the built-in explorers, so that selecting an iteration does not repeat the run
FALLBACK_HINT = "For the controls, choose Run → Run All Cells in JupyterLab."

type Values = dict[str, Any]  # the value of each control, by name


@dataclass(frozen=True)
class Outcome:
    """What an explorer's `draw` function returns.

    Parameters
    ----------
    summary : str
        Plain text that is shown below the plots.
    code : str, optional
        Python source that reproduces the run.
    animation : dict, optional
        An episode from `hw_lib.display.animations`, which the browser plays.
    limits : dict of str to int, optional
        The largest value that this run allows for a `Slider`, by the slider's name.
    """

    summary: str
    code: str = ""
    animation: dict[str, Any] = field(default_factory=dict)
    limits: dict[str, int] = field(default_factory=dict)


class Frame(NamedTuple):
    png: bytes
    outcome: Outcome


class Job(NamedTuple):
    explorer: Explorer
    values: Values
    is_prefetch: bool
    cancelled: threading.Event


# All explorers share these, so that no explorer's prefetching competes with another's requested run.
_jobs: list[Job] = []
_lock = threading.RLock()  # guards `_jobs`, the frame caches and the result views


def _cancel_jobs(predicate: Callable[[Job], bool]) -> None:
    with _lock:
        for job in filter(predicate, _jobs):
            job.cancelled.set()
        _jobs[:] = [job for job in _jobs if not job.cancelled.is_set()]


def _cancel_prefetching(_: object = None) -> None:
    _cancel_jobs(lambda job: job.is_prefetch)


class Explorer:
    """Controls above two plots, which are redrawn whenever a control changes.

    Parameters
    ----------
    draw : callable
        ``draw(left, right, **values)`` plots on two matplotlib Axes, calls `finish` on each and returns an
        `Outcome`. It runs in a worker thread, also for values that are only prefetched. Frames are cached,
        so equal values must give equal plots. If it raises, the message replaces the plots.
    **controls : Slider or ipywidgets.ValueWidget
        Each control's `value` is passed to `draw` under the control's keyword.

    Attributes
    ----------
    outcome : Outcome
        The outcome that is displayed.
    job : concurrent.futures.Future
        Completes when the latest change of a control is displayed.
    """

    def __init__(self, draw: Callable[..., Outcome], **controls: Any) -> None:
        self.draw = draw
        self.controls = controls
        self.defaults = self._get_values()
        self.result_view = ResultView(input_states=get_input_states(controls.values()))
        reset_button = ipywidgets.Button(description="Reset")
        control_grid = ipywidgets.GridBox([*controls.values(), reset_button])
        self.view = ipywidgets.VBox([control_grid, self.result_view])
        self.view.add_class("hw-explorer")

        self._canvas = Canvas()
        self._frames: dict[tuple[Any, ...], Frame] = {}  # least recently used first
        self._worker = ThreadPoolExecutor(1)  # one thread, since `draw` need not be thread-safe

        _cancel_prefetching()
        self._render_and_show(self.defaults)
        frame = self._get_cached_frame(self.defaults)
        png = frame.png if frame else self._canvas.render_png()
        self.fallback_png = append_text(png, f"{self.outcome.summary}\n{FALLBACK_HINT}")

        reset_button.on_click(self.reset)
        for control in controls.values():
            control.observe(self._handle_change, "value")
        self.result_view.on_msg(lambda _, message, buffers: self.prefetch(message["control_index"]))
        if shell := get_ipython():
            shell.events.register("pre_run_cell", _cancel_prefetching)
        gc.freeze()  # a full collection of Numba's objects would delay some frames by 0.2 s
        sys.setswitchinterval(0.0005)  # handling one message acquires the GIL many times

    def reset(self, _: object = None) -> None:
        """Restore the controls' initial values, and rewind the animation."""
        for name, value in self.defaults.items():
            self.controls[name].value = value
        self._handle_change()
        self.result_view.send("rewind")

    def prefetch(self, control_index: int) -> None:
        """Prefetch the frames for each slider's adjacent values, starting at `control_index`, if given.

        The browser requests this, so it starts only when the kernel has no cell queued."""
        with _lock:
            if any(job.explorer.result_view.status == "running" for job in _jobs):
                return
            candidates = self._get_prefetch_candidates(control_index)
            _cancel_jobs(lambda job: job.is_prefetch and job.values not in candidates[:1])
            deadline = time.monotonic() + PREFETCH_SECONDS
            for values in candidates:
                self._submit_job(partial(self._prefetch_frame, values, deadline), values, is_prefetch=True)

    def _ipython_display_(self) -> None:
        """Display the widgets, with `fallback_png` for a front end that has no live kernel."""
        data = {**self.view._repr_mimebundle_(), "image/png": self.fallback_png, "text/plain": "An explorer"}
        metadata = {"hw_report": {"role": "explorer"}, "image/png": {"width": page.FIGURE_WIDTH_PIXELS}}
        display(data, metadata=metadata, raw=True)

    def _get_values(self) -> Values:
        return {name: control.value for name, control in self.controls.items()}

    def _handle_change(self, _: object = None) -> None:
        with _lock, self.result_view.hold_sync():
            values = self._get_values()
            _cancel_jobs(lambda job: job.values != values if job.explorer is self else job.is_prefetch)
            self.result_view.input_states = get_input_states(self.controls.values())
            if frame := self._get_cached_frame(values):
                self._show_frame(frame, "done")
            else:
                self.result_view.status = "running"
            self.job = self._submit_job(partial(self._render_and_show, values), values, is_prefetch=False)

    def _submit_job(self, task: Callable[[], None], values: Values, *, is_prefetch: bool) -> Future[None]:
        cancelled = threading.Event()
        _jobs.append(Job(self, values, is_prefetch, cancelled))
        return self._worker.submit(parallel.run_cancellable, cancelled, task)

    def _get_prefetch_candidates(self, control_index: int) -> list[Values]:
        """Return the adjacent values that are not cached, in order of priority."""
        preferred: list[Values] = []
        others: list[Values] = []
        for offset in PREFETCH_OFFSETS:
            for index, (name, control) in enumerate(self.controls.items()):
                if not isinstance(control, Slider) or control.disabled:
                    continue
                values = self._get_values() | {name: control.get_adjacent_option(offset)}
                if not self._get_cached_frame(values):
                    (preferred if index == control_index else others).append(values)
        return preferred + others

    def _prefetch_frame(self, values: Values, deadline: float) -> None:
        if time.monotonic() < deadline:
            self._render_frame(values)

    def _render_frame(self, values: Values) -> Frame:
        parallel.raise_if_cancelled()
        if frame := self._get_cached_frame(values):
            return frame
        self._canvas.clear_data()
        outcome = self.draw(*self._canvas.panels, **values)
        frame = Frame(self._canvas.render_png(), outcome)
        with _lock:
            self._frames[tuple(values.values())] = frame
            if len(self._frames) > FRAME_CACHE_SIZE:
                del self._frames[next(iter(self._frames))]
        return frame

    def _get_cached_frame(self, values: Values) -> Frame | None:
        key = tuple(values.values())
        with _lock:
            if frame := self._frames.pop(key, None):
                self._frames[key] = frame
            return frame

    def _render_and_show(self, values: Values) -> None:
        try:
            frame = self._render_frame(values)
        except Exception as error:  # an exception in the worker thread would otherwise be invisible
            self._show_error(error)
            return
        with _lock:
            if values == self._get_values():
                self._show_frame(frame, "done")
                for name, limit in frame.outcome.limits.items():
                    self.controls[name].set_upper_limit(limit)
            elif self.result_view.status == "running":
                self._show_frame(frame, "running")  # outdated, but newer than the displayed frame

    def _show_frame(self, frame: Frame, status: str) -> None:
        self.outcome = outcome = frame.outcome
        self.result_view.show_result(frame.png, outcome.summary, outcome.code, outcome.animation, status)

    def _show_error(self, error: Exception) -> None:
        with _lock:
            parallel.raise_if_cancelled()
            self.outcome = Outcome(str(error) if isinstance(error, ValueError) else repr(error))
            self.result_view.show_error(self.outcome.summary)
