"""Plots of the steps and the distance over the iterations."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hw_lib import apprenticeship, hw13
from hw_lib.display import style


def sheet_plot(result: apprenticeship.Result) -> Figure:
    """Plot the distance ‖η* − η̄ᵢ‖ over i, and for a run on MountainCar also the steps of πᵢ.

    Parameters
    ----------
    result : result of `apprenticeship.learn` or `hw13.run`
    """
    figure, axes = style.panels(2 if isinstance(result, hw13.Run) else 1, squeeze=False)
    left, right = axes[0, 0], axes[0, -1]
    if isinstance(result, hw13.Run):
        left.plot(result.steps, "o-", color=style.BLUE, linewidth=0.5, label="$π_i$")
        format_steps_axes(left, [result])
    right.plot(result.distances, ".-", color=style.ORANGE, label="distance")
    format_distance_axes(right, result.distances[0])
    return style.add_figure_legend(figure)


def whole_runs(runs: Sequence[hw13.Run]) -> Figure:
    """Plot the steps of πᵢ and the distance over i, with one line for each run and the first run marked.

    Parameters
    ----------
    runs : sequence of results of `hw13.run`
    """
    figure, (left, right) = style.panels(height=2.4)
    for ax, curves in (left, [run.steps for run in runs]), (right, [run.distances for run in runs]):
        for curve in curves[1:]:
            ax.plot(curve, color=style.GREY, linewidth=0.4, alpha=0.5, label="other seeds")
        ax.plot(curves[0], ".-", color=style.BLUE, label="first seed")
    format_steps_axes(left, runs)
    format_distance_axes(right, runs[0].distances[0])
    return style.add_figure_legend(figure)


def format_steps_axes(ax: Axes, runs: Sequence[hw13.Run]) -> None:
    """Label the axes, and mark the median steps of the experts of `runs`."""
    expert_steps = float(np.median([run.expert_steps for run in runs]))
    style.add_reference_line(ax, expert_steps, "expert" if len(runs) == 1 else "median expert")
    ax.set(xlabel="iteration i", ylabel="mean steps", ylim=(0, 1.05 * runs[0].settings.max_steps))
    style.use_integer_ticks(ax)


def format_distance_axes(ax: Axes, initial_distance: float) -> None:
    """Label the axes, with a logarithmic scale that is linear near 0, so that a distance of 0 is visible."""
    ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(initial_distance or 1) - 2), linscale=0.3)
    ax.set(xlabel="iteration i", ylabel=r"distance $‖η^* − \barη_i‖$")
    ax.yaxis.set_major_formatter("{x:g}")
    style.use_integer_ticks(ax)
