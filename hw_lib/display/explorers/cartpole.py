"""The explorer of finite differences on the cart-pole."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from matplotlib.axes import Axes

from hw_lib import cartpole, checks, hw09, parallel
from hw_lib.display.animations import animate_cartpole
from hw_lib.display.canvas import finish
from hw_lib.display.controls import Slider, create_checkbox, create_dropdown, disable_when
from hw_lib.display.explorers.formatting import format_numbers, format_settings
from hw_lib.display.style import BLUE, GREY, INK, get_gain_colors
from hw_lib.display.widgets import RUN_CACHE_SIZE, Explorer, Outcome
from hw_lib.finite_differences import Rprop, Run

CODE_TEMPLATE = """\
from hw_lib import hw09
from hw_lib.studies import exercise1
my_run = hw09.run(hw09.{settings}, seed={seed})
exercise1.curves.sheet_plot(my_run)"""


def finite_differences(settings: hw09.Settings, seed: int = 0) -> Explorer:
    """Explore the return J and the gains θ over the iterations k, with an episode under any θₖ.

    Parameters
    ----------
    settings : hw09.Settings
        The initial values of the controls, and the values of all settings that have no control.
    seed : int, default 0
        The initial seed.

    Returns
    -------
    Explorer
        Displayed when it is the last expression of a cell.
    """
    run_cached = lru_cache(RUN_CACHE_SIZE)(_run_and_summarize)
    initial_run, _ = run_cached(settings, seed)

    def draw(left: Axes, right: Axes, seed: int, k: int, **changes: Any) -> Outcome:
        current = replace(settings, **changes)
        checks.validate_integer("iteration k", k, 0, current.iterations)
        run, summary = run_cached(current, seed)
        _plot_returns(left, run, initial_run, k)
        _plot_gains(right, run)
        code = CODE_TEMPLATE.format(settings=format_settings(current), seed=seed)
        states = cartpole.trajectory(run.thetas[k], seed, current)
        return Outcome(summary, code, animate_cartpole(states, current, f"One episode at k = {k}"))

    return Explorer(draw, **_create_controls(settings, seed))


def _create_controls(settings: hw09.Settings, seed: int) -> dict[str, Any]:
    rules = {"normalised step": "normalized", "Rprop": "rprop"}
    bounds = None, (0.01, 5), (0.1, 5), (0.25, 5), (0.5, 5), (1, 20)
    ranges = (-2, 2), (-1, 1), (-0.1, 0.1), (0, 0.02), (0, 0.05), (0, 0.2), (0, 0.5), (0, 1), (0, 2)
    counts = [M for M in (4, 5, 10, 20, 40, 80) if len(cartpole.GAINS) <= M]
    controls = {
        "update": create_dropdown("update rule", rules, settings.update),
        "step_size": Slider("step size α", (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5), settings.step_size),
        "cap": Slider("step-size bounds", bounds, settings.cap),
        "perturbations": Slider("perturbations M", counts, settings.perturbations),
        "perturbation_range": Slider("range of δθ", ranges, settings.perturbation_range),
        "episodes": Slider("episodes per J", (1, 2, 5, 10, 20, 40, 80), settings.episodes),
        "variance": Slider("variance σ²", (0.01, 0.1, 0.5, 2, 10, 50), settings.variance),
        "half_length": Slider("half-length ℓ", (0.1, 0.25, 0.5, 1, 2, 4), settings.half_length),
        "seed": Slider("seed", parallel.SEEDS, seed),
        "k": Slider("iteration k", range(settings.iterations + 1), settings.iterations),
        "shared_noise": create_checkbox("common random numbers", settings.shared_noise),
    }
    disable_when(controls["cap"], _ignores_bounds, controls["update"])
    return controls


def _ignores_bounds(update: object) -> bool:
    return not issubclass(update, Rprop) if isinstance(update, type) else update == "normalized"


def _run_and_summarize(settings: hw09.Settings, seed: int) -> tuple[Run, str]:
    """Return a run and its summary. They are cached together, since the test for success runs episodes."""
    run = hw09.run(settings, seed)
    k = hw09.balanced_at(run, settings, seed)
    success = f"First success at k = {k}." if k <= settings.iterations else "No iteration succeeds."
    J = format_numbers(run.returns[-1], spec=".0f" if settings.has_default_reward else ".4g")
    theta = format_numbers(*run.thetas[-1])
    return run, f"Final return J = {J} with θ = ({theta}). {success}"


def _plot_returns(ax: Axes, run: Run, initial_run: Run, k: int) -> None:
    ax.plot(initial_run.returns, color=GREY, linewidth=3, alpha=0.4, label="initial run")
    ax.plot(run.returns, color=BLUE, linewidth=0.9, label="current run")
    ax.axvline(k, color=INK, linewidth=0.8, linestyle=":", label="selected k")
    min_return = min(run.returns.min(), initial_run.returns.min())
    finish(ax, "iteration k", "return J", ylim=(0 if min_return >= 0 else None, None))


def _plot_gains(ax: Axes, run: Run) -> None:
    colors = get_gain_colors()
    for name, gains in zip(cartpole.GAINS, run.thetas.T, strict=True):
        ax.plot(gains, color=colors[name], label=name)
    finish(ax, "iteration k", "gains θ")
