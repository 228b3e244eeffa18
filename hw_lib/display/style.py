"""Colours, sizes and axis helpers for all figures. Importing this module sets matplotlib's theme."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from hw_lib import cartpole
from hw_lib.display import page

WIDTH = 6.5  # the report's text width, in inches
INK, GREY = "#222222", "#8a8a8a"

# From the colour-blind palettes of Okabe and Ito and of Paul Tol
BLUE, ORANGE, GREEN, YELLOW, PINK = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7"
PURPLE = "#AA4499"
SPARE = ["#117733", "#332288", "#999933", "#CC6677", "#44AA99", "#661100", "#6699CC"]
PALETTE = [BLUE, ORANGE, GREEN, PURPLE, YELLOW, PINK, *SPARE]

# Arguments of sns.lineplot for the median and a band from the 10th to the 90th percentile
MEDIAN_BAND: dict[str, Any] = {
    "estimator": "median",
    "errorbar": lambda values: np.percentile(values.to_numpy(), [10, 90]),
    "err_kws": {"linewidth": 0},
    "legend": False,
}

sns.set_theme(
    context="paper",
    style="ticks",
    palette=PALETTE,
    font="DejaVu Sans",
    rc={
        **dict.fromkeys(("font.size", "axes.labelsize", "axes.titlesize", "legend.fontsize"), 8),
        **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), 7.5),
        **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
        **dict.fromkeys(("axes.linewidth", "xtick.major.width", "ytick.major.width"), 0.7),
        **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 3),
        "figure.constrained_layout.wspace": 0.05,
        "axes.titlelocation": "left",
        "lines.linewidth": 1.2,
        "lines.markersize": 3.5,
        "legend.columnspacing": 1.3,
        "legend.handlelength": 1.8,
        "legend.borderaxespad": 0.1,
        "savefig.dpi": 150,
        "svg.hashsalt": "hw_lib",  # makes the SVG files reproducible
    },
)


def get_colors(names: Iterable[str]) -> dict[str, str]:
    """Return a colour for each of `names`, in the order of `PALETTE`."""
    return dict(zip(names, cycle(PALETTE), strict=False))


def get_gain_colors() -> dict[str, str]:
    """Return the colour of each name in `cartpole.GAINS`, for all figures and explorers."""
    return dict(zip(cartpole.GAINS, cycle(PALETTE[1:]), strict=False))


class DisplayableFigure(Figure):
    """A figure that is displayed as a cell's last line, without pyplot."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return page.render_png(self), {"width": page.FIGURE_WIDTH_PIXELS}


def panels(columns: int = 2, height: float = 2.2, **options: Any) -> tuple[Figure, Any]:
    """Create a figure of the report's text width, with one row of axes.

    Parameters
    ----------
    columns : int
    height : float
        In inches.
    **options
        Passed to `Figure.subplots`, such as `sharey` or `width_ratios`.

    Returns
    -------
    figure : Figure
    axes : Axes, or an array of `columns` of them
    """
    figure = DisplayableFigure((WIDTH, height), layout="constrained")
    return figure, figure.subplots(1, columns, **options)


def add_figure_legend(figure: Figure, columns: int = 5) -> Figure:
    """Add one legend of `columns` columns above all axes, with each label once, and return `figure`."""
    pairs = (pair for ax in figure.axes for pair in zip(*ax.get_legend_handles_labels(), strict=True))
    handles = {label: handle for handle, label in pairs}
    figure.legend(list(handles.values()), list(handles), loc="outside upper center", ncols=columns)
    return figure


def use_integer_ticks(*axes: Axes) -> None:
    """Put the x ticks of each of `axes` on integers."""
    for ax in axes:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=(1, 2, 5, 10)))


def use_log_scale(ax: Axes) -> None:
    """Give `ax` a logarithmic y axis with ticks at 1, 2, 5, 10, …, if all its data are positive."""
    if ax.dataLim.ymin > 0:
        ax.set_yscale("log")
        ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")


def add_reference_line(ax: Axes, y: float, label: str, linestyle: str = "--") -> None:
    """Draw a horizontal line at `y` in `ax`, with `label` in the legend."""
    ax.axhline(y, color=INK, linestyle=linestyle, linewidth=0.8, label=label)
