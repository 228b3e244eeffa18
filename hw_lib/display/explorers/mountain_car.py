"""The two explorers of apprenticeship learning on MountainCar: a whole run, and one iteration."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hw_lib import checks, hw13, mountain_car, parallel, rbf
from hw_lib.checks import Array
from hw_lib.display.animations import animate_cars
from hw_lib.display.canvas import finish
from hw_lib.display.controls import Slider, create_checkbox, create_dropdown, disable_when
from hw_lib.display.explorers.formatting import format_numbers, format_settings
from hw_lib.display.phase_plots import GRID_POSITIONS, GRID_STATES, GRID_VELOCITIES
from hw_lib.display.style import BLUE, GREY, INK, ORANGE, add_reference_line
from hw_lib.display.widgets import RUN_CACHE_SIZE, Explorer, Outcome

SOLVERS = {"SARSA": "sarsa", "value iteration": "value_iteration"}
METHODS = {"projection": "projection", "maximum margin": "max_margin", "average": "average"}
REWARD_COLORMAP, POSITIVE_COLOR, NEGATIVE_COLOR = "PuOr_r", "#E08214", "#8073AC"
Y_MARGIN = 1.05  # unlike autoscaling, this gives most runs equal limits, so the cached y axes are reused
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")

CODE_TEMPLATE = """\
from hw_lib import {modules}
from hw_lib.studies import apprentices
my_run = hw13.run({arguments})
apprentices.steps.sheet_plot(my_run)"""


def apprenticeship(settings: hw13.Settings, seed: int = 0) -> Explorer:
    """Explore the steps and the distance to η* over the iterations i, with an episode of any policy πᵢ.

    Parameters
    ----------
    settings : hw13.Settings
        The initial values of the controls, and the values of all settings that have no control.
    seed : int, default 0
        The initial seed.

    Returns
    -------
    Explorer
        Displayed when it is the last expression of a cell.
    """

    def draw(left: Axes, right: Axes, seed: int, slow: bool, i: int | str, **changes: Any) -> Outcome:
        run = _run_cached(replace(settings, **changes), seed, slow)
        index = run.closest if i == "closest" else _validate_iteration(run, i, minimum=0)
        _plot_steps(left, run, index)
        _plot_distances(right, run)
        animation = animate_cars(_format_policy_name(index), *_simulate_episodes(run, index))
        code = _format_code(run.settings, seed, slow)
        return Outcome(_summarize_run(run), code, animation, {"i": len(run.rewards)})

    controls = {
        "solver": create_dropdown("solver", SOLVERS, settings.solver),
        "method": create_dropdown("method", METHODS, settings.method),
        "slow": create_dropdown("expert", {"SARSA": False, "slow": True}, False),
        "alpha": Slider("step size α", (0.01, 0.03, 0.06, 0.1, 0.15, 0.3, 1, 5), settings.alpha),
        "lam": Slider("trace decay λ", (0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 1), settings.lam),
        "epsilon": Slider("exploration ε", (0, 0.01, 0.05, 0.1, 0.3, 1), settings.epsilon),
        "goal_feature": Slider("goal feature", (0, 0.1, 0.3, 1), settings.goal_feature),
        "demonstrations": Slider("demonstrations", (1, 2, 5, 10, 20, 50, 100, 200), settings.demonstrations),
        "seed": Slider("seed", parallel.SEEDS, seed),
        "i": Slider("iteration i", ("closest", *range(settings.iterations + 1)), "closest"),
        "clip": create_checkbox("clip c to [0, 1]", settings.clip),
    }
    disable_when(controls["clip"], lambda method: method != "projection", controls["method"])
    for name in "alpha", "lam", "epsilon":  # SARSA's hyperparameters
        sources = controls["solver"], controls["slow"]
        disable_when(controls[name], lambda solver, slow: solver != "sarsa" and slow, *sources)
    return Explorer(draw, **controls)


def _plot_steps(ax: Axes, run: hw13.Run, i: int) -> None:
    ax.plot(run.steps, "o-", color=BLUE, linewidth=0.5, markersize=2.5, markevery=~run.missed, label="πᵢ")
    ax.plot(np.flatnonzero(run.missed), run.steps[run.missed], "x", color=ORANGE, label="fails")
    add_reference_line(ax, run.expert_steps, "expert")
    ax.axvline(i, color=INK, linewidth=0.8, linestyle=":", label="selected i")
    finish(ax, "iteration i", "steps", ylim=(0, Y_MARGIN * max(*run.steps, run.expert_steps)))


def _plot_distances(ax: Axes, run: hw13.Run) -> None:
    percentages = 100 * (run.distances / run.distances[0])
    ax.plot(percentages, color=BLUE, label="‖η* − η̄ᵢ‖")
    add_reference_line(ax, 100 * run.settings.tolerance, "termination threshold")
    finish(ax, "iteration i", "distance (% of initial)", ylim=(0, Y_MARGIN * percentages.max()))


def _summarize_run(run: hw13.Run) -> str:
    i = run.closest
    failure_count = run.missed[1:].sum()  # π₀ is random, not learnt
    return (
        f"The expert {_describe_performance(run.expert_steps, run.expert_reached)}. "
        f"The policy closest to η*, at i = {i}, {_describe_performance(run.steps[i], run.reached[i])}. "
        f"Of {len(run.rewards)} policies, {failure_count} fail in most episodes."
    )


def projection(settings: hw13.Settings, seed: int = 0) -> Explorer:
    """Explore one iteration i: its reward, an episode of πᵢ, and the projection that updates η̄.

    Parameters
    ----------
    settings : hw13.Settings
        The initial values of the controls, and the values of all settings that have no control.
        `method` is ignored: it is always "projection".
    seed : int, default 0
        The initial seed.

    Returns
    -------
    Explorer
        Displayed when it is the last expression of a cell.
    """
    grid_features = rbf.phi(GRID_STATES, settings)

    def draw(left: Axes, right: Axes, seed: int, i: int, **changes: Any) -> Outcome:
        run = _run_cached(replace(settings, method="projection", **changes), seed, False)
        i = _validate_iteration(run, i, minimum=1)
        episodes = _simulate_episodes(run, i)
        _plot_reward(left, grid_features @ run.rewards[i - 1], *episodes)
        _plot_projection(right, run, i)
        animation = animate_cars(_format_policy_name(i), *episodes)
        code = _format_code(run.settings, seed, slow=False)
        return Outcome(_summarize_iteration(run, i), code, animation, {"i": len(run.rewards)})

    return Explorer(
        draw,
        i=Slider("iteration i", range(1, settings.iterations + 1), 1),
        seed=Slider("seed", parallel.SEEDS, seed),
        solver=create_dropdown("solver", SOLVERS, settings.solver),
        clip=create_checkbox("clip c to [0, 1]", settings.clip),
    )


def _plot_reward(ax: Axes, rewards: Array, expert: Array, apprentice: Array) -> None:
    """Plot `rewards`, which has one entry for each of `GRID_STATES`, and two trajectories."""
    x_limits, v_limits = GRID_POSITIONS[[0, -1]], GRID_VELOCITIES[[0, -1]]
    color_limit = 1.4 * np.abs(rewards).max()  # omits the darkest colours, so that the trajectories show
    ax.imshow(
        rewards.reshape(len(GRID_VELOCITIES), len(GRID_POSITIONS)),
        REWARD_COLORMAP,
        clim=(-color_limit, color_limit),
        extent=(*x_limits, *v_limits),
        origin="lower",
        aspect="auto",
        interpolation="bilinear",
        interpolation_stage="data",  # faster than interpolating four colour channels
    )
    ax.plot(*apprentice.T, color=BLUE, label="πᵢ")
    ax.plot(*expert.T, "--", color=INK, label="expert")
    ax.plot([], [], "s", color=POSITIVE_COLOR, label="reward > 0")  # legend entries only
    ax.plot([], [], "s", color=NEGATIVE_COLOR, label="< 0")
    finish(ax, "position x", "velocity v", xlim=x_limits, ylim=v_limits)


def _plot_projection(ax: Axes, run: hw13.Run, i: int) -> None:
    """Plot the four points in their plane: the old η̄ at the origin, η(πᵢ) to its right, and η* above."""
    offsets = np.array([run.etas[i], run.eta_expert, run.eta_bars[i]]) - run.eta_bars[i - 1]
    q, r = np.linalg.qr(offsets[:2].T)
    eta, eta_expert, new = offsets @ (q * np.sign(np.diag(r)))
    old = np.zeros(2)
    ax.plot(*np.transpose([new, old, eta]), color=GREY, linewidth=0.8)
    ax.plot(*np.transpose([old, eta_expert, new]), ":", color=GREY)
    ax.plot(*old, "o", color=GREY, markersize=9, markerfacecolor="none", label="old η̄")
    ax.plot(*eta, "s", color=BLUE, markersize=6, label="η(πᵢ)")
    ax.plot(*new, "o", color=ORANGE, markersize=4, label="new η̄")
    ax.plot(*eta_expert, "*", color=INK, markersize=8, label="η*")
    ax.margins(0.15)
    ax.set_aspect("equal", "datalim")
    finish(ax, "η along the line", "η orthogonal to it")


def _summarize_iteration(run: hw13.Run, i: int) -> str:
    return (
        f"{_format_policy_name(i)} {_describe_performance(run.steps[i], run.reached[i])}. "
        f"The unclipped projection coefficient is c = {format_numbers(run.coefficients[i - 1])}, "
        f"and the distance goes from {run.distances[i - 1]:.2f} to {run.distances[i]:.2f}."
    )


@lru_cache(RUN_CACHE_SIZE)
def _run_cached(settings: hw13.Settings, seed: int, slow: bool) -> hw13.Run:
    return hw13.run(settings, seed, mountain_car.slow_expert if slow else None)


def _validate_iteration(run: hw13.Run, i: object, minimum: int) -> int:
    """Return `i`, or the last iteration if `run` terminated before `i`."""
    return min(checks.validate_integer("iteration i", i, minimum, run.settings.iterations), len(run.rewards))


def _simulate_episodes(run: hw13.Run, i: int) -> list[Array]:
    """Return the states of one episode of the expert and of one episode of πᵢ."""
    policies: list[Any] = [run.expert, run.policies[i]]
    return [hw13.simulate_from_midpoint(policy, run.settings) for policy in policies]


def _describe_performance(mean_steps: float, success_rate: float) -> str:
    """Report `mean_steps` only if no episode was truncated."""
    if success_rate == 1:
        return f"takes {mean_steps:.0f} steps"
    if success_rate == 0:
        return "never reaches the goal"
    return f"fails in {1 - success_rate:.0%} of its episodes"


def _format_code(settings: hw13.Settings, seed: int, slow: bool) -> str:
    modules = "hw13"
    arguments = f"hw13.{format_settings(settings)}, seed={seed}"
    if slow:
        modules += ", mountain_car"
        arguments += ", expert=mountain_car.slow_expert"
    return CODE_TEMPLATE.format(modules=modules, arguments=arguments)


def _format_policy_name(i: int) -> str:
    return "π" + str(i).translate(SUBSCRIPTS)
