"""Edits to the library's source, each compared with a plain NumPy loop that has the same change."""

import re
from pathlib import Path

import numpy as np
import pytest
import reference_sarsa
from editing import copy_library, run_experiment

from hw_lib import sarsa

HOW_TO = (Path(__file__).parents[1] / "docs/how-to.md").read_text("utf-8")


def read_diff_recipe(heading):
    """Return the edit in a section of the how-to as (module, old text, new text)."""
    section = HOW_TO.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    lines = re.search(r"```diff\n(.*?)```", section, re.DOTALL)[1].splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] == sign) for sign in "-+")
    return re.search(r"hw_lib/(\w+)\.py", section)[1], old, new


def insert_recipe(module, anchor, code):
    """Return the edit that inserts `code`, which the how-to must print, before the line `anchor`."""
    assert code in HOW_TO
    return module, anchor, f"    {code}\n{anchor}"


# The cart-pole

THETA = 0, 0.5, 6, 7
FORCE = "    force = min(max(action, -MAX_FORCE), MAX_FORCE)\n"
REWARD = "    return 1.0 if is_within_limits(state, task) else -1.0\n"
START = "= task.start\n"
OBSERVATION = 'of `state`."""\n    p, p_dot, phi, phi_dot = state\n'
SETTING = "    gamma: float"

# name: (the arguments of `simulate_cart_pole`, then the edits)
CART_POLE_EDITS = {
    "random start, bias gain, wind, string annotations": (
        {"start_noise": 0.08, "bias": 0.3, "wind": 2},
        ("cartpole", START, START + "    phi += 0.08 * noise.angle\n"),
        ("cartpole", 'GAINS = "p", "ṗ", "φ", "φ̇"', 'GAINS = "p", "ṗ", "φ", "φ̇", "bias"'),
        insert_recipe("cartpole", "    return mean + ", "mean += theta[4]"),
        insert_recipe("cartpole", SETTING, "wind: float = setting(2.0, 0, 10)"),
        ("cartpole", FORCE, FORCE + "    force += task.wind * np.sin(0.05 * t)\n"),
        ("cartpole", "import math\n", "from __future__ import annotations\nimport math\n"),
    ),
    "quadratic cost, two actions": (
        {
            "reward": lambda s, force, is_running: -(s[2] ** 2 + 0.01 * s[0] ** 2 + 0.001 * force**2),
            "actuator": lambda action: np.where(action > 0, 10, -10),
        },
        insert_recipe("cartpole", REWARD, "p, _, phi, _ = state"),
        insert_recipe("cartpole", REWARD, "return -(phi**2 + 0.01 * p**2 + 0.001 * force**2)"),
        ("cartpole", FORCE, "    force = 10 if action > 0 else -10\n"),
    ),
    "swing-up": (
        {"start_angle": 3.0, "max_angle": np.inf, "reward": lambda s, force, is_running: np.cos(s[2])},
        ("cartpole", START, START + "    phi += 3.0\n"),
        ("cartpole", " and abs(phi) <= task.max_angle\n\n", "\n\n"),
        ("cartpole", REWARD, "    return np.cos(state[2])\n"),
    ),
    "noisy observations, friction, lookup table that covers only states within the limits": (
        {"sensor_noise": 0.2, "friction": 0.1, "reward": lambda s, force, is_running: 1 + (s[2] > 0)},
        insert_recipe("cartpole", "    angle: float\n", "sensor: float"),
        ("cartpole", OBSERVATION, OBSERVATION + "    phi += 0.2 * noise.sensor\n"),
        insert_recipe("cartpole", "    tau = task.tau\n", "p_ddot -= 0.1 * np.sign(p_dot)"),
        ("cartpole", FORCE, FORCE + "    force *= (1.0, 1.0)[int(abs(state[2]) / 0.105)]\n"),
        ("cartpole", REWARD, "    return 1 + (state[2] > 0)\n"),
    ),
}


def simulate_cart_pole(
    reward=lambda s, force, is_running: np.where(is_running, 1, -1),
    actuator=lambda action: np.clip(action, -10, 10),
    wind=0,
    start_noise=0,
    bias=0,
    sensor_noise=0,
    friction=0,
    start_angle=0,
    max_angle=np.radians(12),
):
    """Return the returns and steps of 8,000 episodes, in float64, with γ = 0.998 and up to 700 steps."""
    rng, count = np.random.default_rng(0), 8000
    s, running, returns, steps = np.zeros((4, count)), np.arange(count), np.zeros(count), np.zeros(count)
    s[2] = start_angle + start_noise * rng.normal(size=count)
    for t in range(700):
        p, v, a, w = s
        z = rng.normal(size=(4, len(running)))
        action = THETA @ np.array([p, v, a + sensor_noise * z[3], w]) + bias + 0.5**0.5 * z[0]
        force = actuator(action) + wind * np.sin(0.05 * t)
        u = (force + 0.05 * w**2 * np.sin(a)) / 1.1
        dw = (9.8 * np.sin(a) - np.cos(a) * u) / (0.5 * (4 / 3 - 0.1 * np.cos(a) ** 2 / 1.1))
        dv = u - 0.05 * dw * np.cos(a) / 1.1 - friction * np.sign(v)
        s = np.array([p + 0.02 * v + 0.01 * z[1], v + 0.02 * dv, a + 0.02 * w + 0.001 * z[2], w + 0.02 * dw])
        is_running = (abs(s[0]) <= 2.4) & (abs(s[2]) <= max_angle)
        returns[running] += 0.998**t * reward(s, force, is_running)
        steps[running] += 1
        s, running = s[:, is_running], running[is_running]
    return np.array([returns, steps])


def have_equal_means(a, b):
    standard_errors = np.sqrt(a.var(axis=1) / a.shape[1] + b.var(axis=1) / b.shape[1])
    return (abs(a.mean(axis=1) - b.mean(axis=1)) <= 4 * standard_errors).all()


def omit_each(options):
    """Yield copies of `options` that each lack one entry."""
    for omitted in options:
        yield {name: value for name, value in options.items() if name != omitted}


@pytest.mark.parametrize("name", CART_POLE_EDITS)
def test_edited_cart_pole_matches_plain_loop(tmp_path, name):
    options, *edits = CART_POLE_EDITS[name]
    theta = THETA + ((options["bias"],) if "bias" in options else ())
    experiment = f"""
from hw_lib.gymnasium_env import NoisyCartPole
settings = hw09.Settings(gamma=0.998, max_steps=700, iterations=2)
assert hw09.run(settings).thetas.shape == (3, {len(theta)}) and len(hw09.BEST.theta0) == {len(theta)}
assert settings.has_default_reward == {"reward" not in options}
assert not hw09.is_successful({theta}, settings.max_return, hw09.Settings(), 0)
if {"quadratic cost" in name}:  # success does not depend on the reward
    assert hw09.run_until_success(hw09.Settings(theta0=(1, 2, 30, 15)), 0)[1] == 0
env = NoisyCartPole()
env.reset(seed=0), env.step([1])
batches = [cartpole.play([{theta}] * 2, 8000, 1, shared, settings) for shared in (False, True)]
result = [[batch.returns[1], batch.steps[1]] for batch in batches]
"""
    result = run_experiment(copy_library(tmp_path, *edits), experiment)
    assert isinstance(result, list), result
    expected = simulate_cart_pole(**options)
    for actual in np.reshape(result, (2, 2, -1)):
        assert have_equal_means(actual, expected)
        assert actual.std(axis=1) == pytest.approx(expected.std(axis=1), rel=0.15)
    for fewer_options in omit_each(options):
        assert not have_equal_means(expected, simulate_cart_pole(**fewer_options)), fewer_options


def test_central_differences_recipe_is_exact_on_quadratic(tmp_path):
    experiment = """
from hw_lib.finite_differences import ascend
ascent = ascend(lambda thetas: -((thetas - [3, -2]) ** 2).sum(axis=1), [0, 0])
pole = hw09.run(hw09.Settings(iterations=1, episodes=1))
result = [*ascent.gradients[0], ascent.returns[0], *pole.tried]
"""
    result = run_experiment(
        copy_library(tmp_path, read_diff_recipe("Use central differences")), experiment, plain=True
    )
    assert result == pytest.approx([6, -4, -13, 41, 82])


# MountainCar

SPEED_LIMIT = "    v = min(max(v, -MAX_SPEED), MAX_SPEED)\n"
SHORT_TRAINING = {"episodes": 3, "max_steps": 60, "epsilon": 1, "anneal": False}
TRAIN = f"result = sarsa.learn(None, 0, sarsa.Settings(**{SHORT_TRAINING})).policy.weights"


def train_reference(drag=0, max_speed=0.07, **options):
    def move(x, v, action):
        v = np.clip((v + 0.001 * action - 0.0025 * np.cos(3 * x)) * (1 - drag), -max_speed, max_speed)
        return x + v, v

    return reference_sarsa.train(None, sarsa.Settings(**SHORT_TRAINING), move, **options)[0].ravel()


def assert_matches_reference(weights, **options):
    assert weights == pytest.approx(train_reference(**options), abs=1e-3)
    for fewer_options in omit_each(options):
        assert weights != pytest.approx(train_reference(**fewer_options), abs=1e-3), fewer_options


def test_q_learning_and_replacing_traces_recipes_match_plain_loop(tmp_path):
    experiment = f"""
for changes in {{"lam": 0, "alpha": 1}}, {{"alpha": 0.5}}:  # as the how-to advises
    experts = [sarsa.learn(None, seed, sarsa.Settings(**changes)).policy for seed in range(500, 516)]
    assert np.median([sarsa.evaluate(expert).reached for expert in experts]) == 1, changes
{TRAIN}
"""
    edits = read_diff_recipe("Use Q-learning"), read_diff_recipe("Use replacing traces")
    assert_matches_reference(
        run_experiment(copy_library(tmp_path, *edits), experiment), q_learning=True, replacing_traces=True
    )


def test_edited_dynamics_reward_features_and_step_size_match_plain_loop(tmp_path):
    directory = copy_library(
        tmp_path,
        ("mountain_car", SPEED_LIMIT, "    v = np.clip(v * (1 - 0.05), a_min=-0.002, a_max=0.002)\n"),
        ("mountain_car", "x >= GOAL else -1.0", "x >= GOAL else -1.0 + 0.5 * np.sin(3 * x)"),
        ("rbf", "exp_of_negative(z)", "1 / (1 - z) ** 2"),
        ("sarsa", "add_scaled(theta, alpha *", "add_scaled(theta, alpha * (steps + 1) ** -0.3 *"),
    )
    options = {"drag": 0.05, "max_speed": 0.002, "shaping": 0.5, "decay": 0.3}
    assert_matches_reference(
        run_experiment(directory, TRAIN), **options, radial_function=lambda z: 1 / (1 - z) ** 2
    )


def test_added_feature_recipe_keeps_true_reward(tmp_path):
    size = "size = len(x) * len(v) + features.bias"
    assert f"{size} + 1" in HOW_TO
    directory = copy_library(
        tmp_path,
        ("rbf", size, f"{size} + 1"),
        insert_recipe("rbf", "    if basis.bias:", "phi[-1] = abs(v) / 0.07"),
    )
    experiment = "result = [*sarsa.true_reward(hw13.Settings()), rbf.phi([0, -0.035])[0, 32]]"
    assert run_experiment(directory, experiment, plain=True) == [-1] * 32 + [0, 0.5]


def test_true_reward_follows_tile_coding_and_start_must_precede_edited_goal(tmp_path):
    two_tilings = "    phi[:] = 0\n    phi[int((x + 1.2) * 8)] = phi[16 + int((v + 0.07) * 100)] = 1\n"
    directory = copy_library(
        tmp_path,
        ("rbf", "    if basis.bias:", two_tilings + "    if basis.bias:"),
        ("mountain_car", "-1.2, 0.6, 0.5", "-1.2, 0.6, 0.45"),
    )
    experiment = """
import pytest
with pytest.raises(ValueError, match=r"start must .* GOAL = 0.45, not \\(0.46, 0.48\\)"):
    hw13.Settings(start=(0.46, 0.48))
result = sarsa.true_reward(hw13.Settings())
"""
    assert run_experiment(directory, experiment, plain=True) == [-0.5] * 32


def test_planner_follows_state_dependent_reward(tmp_path):
    """Steps right of −0.3 now have a positive reward, so the optimal policy stays there."""
    edit = "mountain_car", "x >= GOAL else -1.0", "x >= GOAL else (1.0 if x > -0.3 else -1.0)"
    experiment = """
from hw_lib import mountain_car, planner
assert sarsa.true_reward(hw13.Settings()) is None
result = mountain_car.trajectory(planner.plan(None, hw13.Settings()))[:, 0]
"""
    positions = run_experiment(copy_library(tmp_path, edit), experiment)
    assert len(positions) == 501, positions
    assert np.mean(np.greater(positions, -0.3)) > 0.5


def test_softmax_without_shift_gives_closed_form_return(tmp_path):
    directory = copy_library(tmp_path, ("reinforce", "exp(h[a] - largest)", "exp(h[a])"))
    experiment = "result = reinforce.sample(tabular.short_corridor(), [1.0], 20_000).returns.mean()"
    p = 1 / (1 + np.exp(-1))
    assert run_experiment(directory, experiment) == pytest.approx([-2 * (2 - p) / (p * (1 - p))], rel=0.03)
