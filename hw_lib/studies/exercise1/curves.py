"""The learning curve of one run."""

from matplotlib.figure import Figure

from hw_lib.display import style
from hw_lib.finite_differences import Run

AXIS_LABELS = {"xlabel": "iteration k", "ylabel": "return $J(θ_k)$"}


def sheet_plot(run: Run) -> Figure:
    """Plot J over k for `run`, a result of `hw09.run`."""
    figure, ax = style.panels(1)
    ax.plot(run.returns, color=style.BLUE, linewidth=1)
    ax.set(**AXIS_LABELS)
    style.use_integer_ticks(ax)
    return figure
