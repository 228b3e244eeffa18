"""The explorer of REINFORCE on the short corridor."""

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit

from hw_lib import parallel, reinforce, tabular
from hw_lib.display.canvas import finish
from hw_lib.display.controls import Slider, create_checkbox
from hw_lib.display.explorers.formatting import format_numbers, format_settings
from hw_lib.display.style import BLUE, GREEN, ORANGE, PINK, YELLOW, add_reference_line
from hw_lib.display.widgets import Explorer, Outcome

SEED_COLORS = BLUE, ORANGE, GREEN, PINK, YELLOW
SEEDS = range(len(SEED_COLORS))
STEP_SIZES = 1e-5, 3e-5, 1e-4, 3e-4, 0.001, 0.002, 0.004, 0.008, 0.0156, 0.03
STEP_COUNT = 200_000
THETA_0 = -3  # “right” has the probability q = expit(θ) = 5%

CODE_TEMPLATE = """\
from hw_lib import reinforce, tabular
from hw_lib.studies import exercise2
my_settings = reinforce.{settings}
my_runs = [reinforce.learn(tabular.short_corridor(), my_settings, seed, [{theta}]) for seed in range({seeds})]
exercise2.corridor(my_runs)"""


def corridor() -> Explorer:
    """Explore the step size and the baseline of REINFORCE on the short corridor, on five seeds.

    Returns
    -------
    Explorer
        Displayed when it is the last expression of a cell.
    """
    mdp = tabular.short_corridor()

    def draw(left: Axes, right: Axes, baseline: bool, step_size: float) -> Outcome:
        method = "baseline" if baseline else "reinforce"
        settings = reinforce.Settings(method=method, step_size=step_size, critic_step=0.01, steps=STEP_COUNT)
        runs = parallel.map_concurrently(lambda seed: reinforce.learn(mdp, settings, seed, [THETA_0]), SEEDS)
        _plot_runs(left, right, runs)
        final_q = format_numbers(*(expit(run.thetas[-1, 0]) for run in runs), spec=".3f")
        code = CODE_TEMPLATE.format(settings=format_settings(settings), theta=THETA_0, seeds=len(SEEDS))
        return Outcome(f"Final probability q = {final_q} on seeds 0 to {SEEDS[-1]}.", code)

    return Explorer(
        draw,
        step_size=Slider("step size α", STEP_SIZES, 1e-4),
        baseline=create_checkbox("learn a baseline", False),
    )


def _plot_runs(left: Axes, right: Axes, runs: list[reinforce.Run]) -> None:
    x_max = STEP_COUNT / 1000
    for seed, run, color in zip(SEEDS, runs, SEED_COLORS, strict=True):
        x, q = run.steps / 1000, expit(run.thetas[:, 0])
        left.plot(x, q, color=color, linewidth=0.7)
        marker_x = np.arange(4 + 6 * seed, x_max, 30)  # staggered, since collapsed runs coincide
        left.plot(marker_x, np.interp(marker_x, x, q), "o", color=color)
        right.plot(x, run.thetas, color=color, label="seed 0" if seed == 0 else str(seed))
    add_reference_line(left, tabular.OPTIMAL_RIGHT_PROBABILITY, "optimal q = 2 − √2", ":")
    finish(left, "steps (thousands)", "probability q of “right”", xlim=(0, x_max), ylim=(-0.06, 1.06))
    finish(right, "steps (thousands)", "θ", xlim=(0, x_max))
