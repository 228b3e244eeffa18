"""Schematic figures that show no result."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hw_lib import apprenticeship, cartpole
from hw_lib.checks import Array
from hw_lib.display.style import BLUE, GREEN, GREY, INK, panels


def draw_cart_pole() -> Figure:
    """Draw the cart-pole on its track, with the symbols of the equations of motion."""
    figure, ax = panels(1, 1.15)
    track = float(cartpole.TRACK)
    ax.plot([-track, -track, track, track], [0.1, -0.2, -0.2, 0.1], color=GREY)
    ax.bar(0.6, 0.18, 0.5, -0.18, color=INK)
    ax.plot([0.6, 0.95], [0, 0.94], color=BLUE, linewidth=3)
    ax.plot([0.6, 0.6], [0, 1], ":", color=GREY)
    ax.text(0.65, 0.75, "φ")
    ax.text(0.9, 0.42, "pole: mass m, length 2ℓ")
    ax.text(0.92, -0.1, "cart: mass $m_c$")
    ax.text(0.3, -0.12, "force a ⟶", ha="right")
    ax.set(xlabel="cart position p (m)", xticks=[-track, 0, track])
    ax.set(aspect="equal", ylim=(-0.25, 1), yticks=[])
    ax.spines["left"].set_visible(False)
    return figure


def draw_projection() -> Figure:
    """Draw the max-margin step beside the projection step, both computed for example points in a plane."""
    etas = np.array([[0, 0], [1.9, 1.5], [4.6, 0.6]])
    target = np.array([3.3, 2.3])
    figure, (left, right) = panels(height=1.55)

    closest = apprenticeship.closest_mixture(etas, target) @ etas
    left.set_title("Max-margin: closest point of the convex hull")
    left.fill(*etas.T, color=GREEN, alpha=0.15)
    _draw_arrow(left, closest, target, "$w_3$")
    _draw_point(left, closest, "$η_μ$", above=False)
    for j, eta in enumerate(etas):
        _draw_point(left, eta, f"$η(π_{j})$")

    before = np.array([0.6, 0.2])
    after = apprenticeship.project(before, etas[2], target)
    right.set_title("Projection: closest point of a line")
    _draw_arrow(right, before, etas[2], "$d_i$")
    _draw_arrow(right, before, target, "$w_i$")
    _draw_arrow(right, after, target, "$w_{i+1}$")
    _draw_point(right, before, r"$\barη_{i-1}$", above=False)
    _draw_point(right, after, r"$\barη_i$", above=False)
    _draw_point(right, etas[2], "$η(π_i)$")

    for ax in left, right:
        _draw_point(ax, target, "$η^*$")
        ax.set(xlim=(-0.5, 5.3), ylim=(-0.3, 2.8), aspect="equal")
        ax.set_axis_off()
    return figure


def _draw_arrow(ax: Axes, start: Array, end: Array, name: str) -> None:
    ax.annotate(
        "", tuple(end), tuple(start), arrowprops={"arrowstyle": "->", "color": GREY, "linewidth": 1.2}
    )
    ax.annotate(name, tuple((start + end) / 2), (4, -8), textcoords="offset points")


def _draw_point(ax: Axes, point: Array, name: str, above: bool = True) -> None:
    ax.plot(*point, "o", color=BLUE, markersize=4)
    ax.annotate(name, tuple(point), (0, 6 if above else -11), textcoords="offset points", ha="center")
