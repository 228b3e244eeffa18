"""Homework 09, Exercise 2: REINFORCE on the short corridor."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from hw_lib import reinforce, tabular
from hw_lib.display import style


def corridor(runs: Sequence[reinforce.Run]) -> Figure:
    """Plot the probability q of "right" over training, with one line for each run.

    Parameters
    ----------
    runs : sequence of results of `reinforce.learn` on `tabular.short_corridor()`
    """
    figure, ax = style.panels(1)
    for run in runs:
        q = (1 + np.tanh(run.thetas[:, 0] / 2)) / 2  # the logistic function, without overflow
        ax.plot(run.steps, q, color=style.BLUE, linewidth=0.8, label="learnt q")
    style.add_reference_line(ax, tabular.OPTIMAL_RIGHT_PROBABILITY, "optimal q = 2 − √2")
    ax.set(xlabel="environment steps", ylabel="probability q of “right”", ylim=(0, 1))
    return style.add_figure_legend(figure)
