"""Plots in MountainCar's plane of position and velocity."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hw_lib import hw13, mountain_car, rbf
from hw_lib.display import style

GRID_POSITIONS = np.linspace(mountain_car.LEFT, mountain_car.GOAL - 1e-3, 48)
GRID_VELOCITIES = np.linspace(-mountain_car.MAX_SPEED, mountain_car.MAX_SPEED, 40)
GRID_STATES = np.stack(np.meshgrid(GRID_POSITIONS, GRID_VELOCITIES), axis=2).reshape(-1, 2)


def plot_trajectory(
    ax: Axes, policy: mountain_car.PolicyFunction, task: mountain_car.Task, **line_options: Any
) -> int:
    """Plot one episode of `policy` from the midpoint of `task.start`, and label the axes.

    Parameters
    ----------
    ax : Axes
    policy : function of (position, velocity)
    task : hw13.Settings
    **line_options
        Passed to `ax.plot`, such as `color` or `label`.

    Returns
    -------
    int
        The steps of the episode.
    """
    positions, velocities = hw13.simulate_from_midpoint(policy, task).T
    ax.plot(positions, velocities, linewidth=1.1, marker="o", markevery=[0], **line_options)
    ax.set(
        xlabel="position x", xlim=(GRID_POSITIONS[0] - 0.02, GRID_POSITIONS[-1]), xticks=[-1, -0.5, 0, 0.5]
    )
    ax.set(ylabel="velocity v", ylim=GRID_VELOCITIES[[0, -1]], yticks=[-0.05, 0, 0.05])
    return len(positions) - 1


def plot_rewards(run: hw13.Run) -> Figure:
    """Plot the first four rewards wᵢᵀφ / ‖wᵢ‖ of `run`, each with an episode of πᵢ and of the expert.

    Parameters
    ----------
    run : result of `hw13.run`, with an expert that is a policy
    """
    if (expert := run.expert) is None:
        raise ValueError("run.expert must be a policy, but run was trained on recorded trajectories")
    features = rbf.phi(GRID_STATES, run.settings)
    rewards = [features @ w / np.linalg.norm(w) for w in run.rewards[:4]]
    levels = (np.abs(rewards).max(initial=0) or 1) * np.linspace(-1, 1, 15)
    figure = style.DisplayableFigure((style.WIDTH, 3.3), layout="constrained")
    axes = figure.subplots(2, 2, sharex=True, sharey=True)
    for i, (ax, reward) in enumerate(zip(axes.flat, rewards, strict=False), 1):
        values = reward.reshape(len(GRID_VELOCITIES), len(GRID_POSITIONS))
        contours = ax.contourf(GRID_POSITIONS, GRID_VELOCITIES, values, levels, cmap="PuOr_r")
        plot_trajectory(ax, expert, run.settings, color=style.INK, linestyle="--", label="expert")
        steps = plot_trajectory(ax, run.policies[i], run.settings, color=style.GREEN, label="policy $π_i$")
        ax.set_title(f"i = {i}: {steps} steps (mean {run.steps[i]:.0f})")
        ax.label_outer()
    for ax in axes.flat[len(rewards) :]:
        ax.set_axis_off()
    if rewards:
        figure.colorbar(contours, ax=axes, label="reward", ticks=MaxNLocator(5, symmetric=True), pad=0.02)
    return style.add_figure_legend(figure)
