"""An edit to the real source gives the same results compiled and in plain Python, or a short error."""

import re
from functools import cache

import pytest
from editing import copy_library, run_experiment

from hw_lib import cartpole, mountain_car, planner

CARTPOLE_RUN = """
result = cartpole.returns([[0, 0, 5, 5], [0, 1, 7, 10]], 6, task=cartpole.Task(max_steps=300))
assert result[0, 0] == len(cartpole.trajectory([0, 0, 5, 5])) - 3
"""
SARSA_RUN = """
learning = sarsa.learn(None, 0, sarsa.Settings(episodes=3, max_steps=60))
result = [*learning.policy.weights.ravel(), *sarsa.evaluate(learning.policy, 1).eta, *rbf.phi([0, 0])[0]]
"""
REINFORCE_RUN = """
settings = [reinforce.Settings(method=name, step_size=0.001, steps=600) for name in reinforce.METHODS]
result = [reinforce.learn(tabular.short_corridor(), each).thetas[-1] for each in settings]
"""

CHOICE = "    explore = epsilon > 0 and rng.random() < epsilon\n"
SOFTMAX_CHOICE = """    values = theta @ phi
    cumulative = np.cumsum(np.exp(values - values.max()))
    action = np.searchsorted(cumulative, rng.random() * cumulative[-1])
    return action, values[action]
"""
NORMALIZE = "@inline\ndef normalize_vector(e):\n    e /= np.linalg.norm(e)\n\n\n@inline\ndef episode("
ROW_ALIAS = """        old = theta[a]
        theta = theta + 0.1 * trace
        theta[a] -= 0.2 * old
"""
ACCELERATION = "    p_ddot = u - rho * cos * phi_ddot\n"
FRICTION = "    p_ddot -= task.friction * np.sign(p_dot) + np.tanh(p) / 9\n"
# Out of bounds only from v = 0.05
TILES = "    phi[8 * int((v + 0.07) / 0.03) + int((x + 1.2) / 0.23)] += 1\n"
TILE_RUN = "result = rbf.phi([[0, 0], [0, 0.06]])"
STEP_END = "        steps += 1\n"

# name: (experiment, *edits)
EDITS = {
    "branch, new setting and ufuncs": (
        CARTPOLE_RUN,
        ("cartpole", ACCELERATION, ACCELERATION + "    if p_dot > 0:\n        p_ddot -= 0.5\n"),
        ("cartpole", "    gamma: float", "    friction: float = setting(0.1, 0, 1)\n    gamma: float"),
        ("cartpole", ACCELERATION, ACCELERATION + FRICTION),
    ),
    "scalar where and clip": (
        CARTPOLE_RUN,
        ("cartpole", ACCELERATION, ACCELERATION + "    p_ddot -= np.where(~(p_dot < 0), 0.5, 0)\n"),
        ("cartpole", ACCELERATION, ACCELERATION + "    p_ddot -= np.clip(p, a_min=None, a_max=0.1)\n"),
    ),
    "start state": (CARTPOLE_RUN, ("cartpole", "(0.0, 0.0, 0.0, 0.0)", "(0.0, 0.0, 0.2, 0.0)")),
    "array aliases": (
        SARSA_RUN,
        ("sarsa", "        reward = ", "        e = phi\n        e *= 0.5\n        reward = "),
        ("sarsa", "@inline\ndef episode(", NORMALIZE),
        ("sarsa", "        delta = ", "        normalize_vector(phi)\n        delta = "),
        ("sarsa", STEP_END, ROW_ALIAS + STEP_END),
    ),
    "softmax exploration, episode index and five actions": (
        SARSA_RUN,
        ("sarsa", CHOICE, SOFTMAX_CHOICE + CHOICE),
        ("sarsa", "Generator,\n) -> tuple", "Generator, n: int = 0\n) -> tuple"),
        ("sarsa", "current, rng)", "current, rng, i)"),
        ("sarsa", "    trace, phi, steps =", "    alpha = alpha / (1 + n)\n    trace, phi, steps ="),
        ("mountain_car", "ACTIONS = -1, 0, 1", "ACTIONS = -1.0, -0.5, 0.0, 0.5, 1.0"),
    ),
    "extra feature": (
        SARSA_RUN + "assert rbf.phi([0, 0]).shape == (1, 33) and rbf.phi([0, 0])[0, 32] == 1",
        ("rbf", "len(v) + features.bias", "len(v) + features.bias + 1"),
        ("rbf", "    if basis.bias:", "    phi[-1] = 1\n    if basis.bias:"),
    ),
    "array expressions in REINFORCE": (
        REINFORCE_RUN,
        ("reinforce", "gamma)\n    apply_", "gamma)\n    G = (G - G.mean()) / 2\n    apply_"),
        ("reinforce", "beta * delta\n", "beta * delta\n        theta = np.clip(theta + 0.01, -2, 2)\n"),
    ),
}  # fmt: skip


@cache
def run_unedited(experiment):
    return run_experiment(".", experiment, plain=True)


@pytest.mark.parametrize("name", EDITS)
def test_edit_takes_effect_and_matches_python(tmp_path, name):
    experiment, *edits = EDITS[name]
    directory = copy_library(tmp_path, *edits)
    compiled, plain = run_experiment(directory, experiment), run_experiment(directory, experiment, plain=True)
    assert isinstance(compiled, list), compiled
    assert compiled == pytest.approx(plain, rel=1e-9, abs=1e-12)
    assert compiled != run_unedited(experiment)


def test_experiments_match_python_bits(tmp_path):
    experiment = """
pole = hw09.run(hw09.Settings(iterations=2, episodes=2, shared_noise=True, update="rprop"))
car = hw13.run(hw13.Settings(iterations=2, episodes=3, max_steps=80, evaluations=2, demonstrations=2))
result = [*pole.thetas.ravel(), *pole.returns, *car.etas.ravel()]
"""
    compiled = run_experiment(tmp_path, experiment)
    assert isinstance(compiled, list), compiled
    assert compiled == run_experiment(tmp_path, experiment, plain=True)


@pytest.mark.parametrize(
    ("experiment", "module", "before", "line", "reason"),
    [
        (
            SARSA_RUN,
            "sarsa",
            STEP_END,
            "        alpha *= float(np.median(trace, axis=0)[0] < 9)\n",
            "not implement median",
        ),
        (
            CARTPOLE_RUN,
            "cartpole",
            ACCELERATION,
            "    u = u + __import__('statistics').fmean([0, 0.1])\n",
            "__import__",
        ),
        (
            CARTPOLE_RUN,
            "cartpole",
            ACCELERATION,
            "    u = u + compute_upright_return(Task()) * 0\n",
            "compute_upright_return.*@inline",
        ),
    ],
    ids=["SARSA", "cart-pole", "undecorated function"],
)
def test_compile_error_has_line_reason_and_hint(tmp_path, experiment, module, before, line, reason):
    directory = copy_library(tmp_path, (module, before, line + before))
    message = run_experiment(directory, experiment, NUMBA_COLOR_SCHEME="dark_bg").split("SyntaxError: ")[1]
    location, source, explanation, hint = message.splitlines()
    assert re.search(rf"{module}\.py, line \d+:", location)
    assert source.strip() == line.strip()
    assert re.search(reason, explanation)
    assert "NUMBA_DISABLE_JIT=1" in hint
    assert "\x1b" not in message
    assert isinstance(run_experiment(directory, experiment, plain=True), list)


@pytest.mark.parametrize(
    ("experiment", "edit", "function"),
    [
        (
            SARSA_RUN,
            ("sarsa", "add_scaled(theta, alpha *", "add_scaled(theta, alpha * (steps + 1) ** -1 *"),
            "episode",
        ),
        (CARTPOLE_RUN, ("cartpole", "return 1.0 if", "return (2 + int(force > 0)) ** -1 if"), "reward"),
        (
            REINFORCE_RUN,
            ("reinforce", "alpha * discount * (G", "alpha * (t + 1) ** -1 * (G"),
            "apply_policy_gradient",
        ),
    ],
    ids=["SARSA", "cart-pole", "REINFORCE"],
)
def test_mismatch_with_python_raises_on_every_call(tmp_path, experiment, edit, function):
    repeated = f"try:\n    exec({experiment!r})\nexcept SyntaxError:\n    pass\n{experiment}"
    message = run_experiment(copy_library(tmp_path, edit), repeated)
    assert f"SyntaxError: {function} gives different results compiled and in Python" in message


@pytest.mark.parametrize(
    "edit",
    [
        ("return 1.0 if", "return np.sqrt(state[0]) if"),
        (ACCELERATION, ACCELERATION + "    p += np.sqrt(p)\n"),
    ],
    ids=["reward", "state"],
)
def test_nan_raises(tmp_path, edit):
    directory = copy_library(tmp_path, ("cartpole", *edit))
    assert "ValueError: a reward or a state is infinite or NaN" in run_experiment(directory, CARTPOLE_RUN)


@pytest.mark.parametrize(
    ("module", "name"),
    [(cartpole, "MAX_FORCE"), (mountain_car, "GRAVITY"), (cartpole, "reward"), (planner, "N")],
)
def test_assignment_to_constant_raises(module, name):
    before = getattr(module, name)
    with pytest.raises(AttributeError, match=rf"{name} cannot be changed .*\.py, and restart the kernel"):
        setattr(module, name, 0.1)
    assert getattr(module, name) is before


def test_reload_raises(tmp_path):
    reload = "import importlib, hw_lib.mountain_car as car; importlib.reload(car); sarsa.learn()"
    assert "hw_lib.mountain_car was reloaded" in run_experiment(tmp_path, reload)


def test_user_numba_code_is_unaffected(tmp_path):
    experiment = """
from numba import njit
result = [njit(lambda x: np.where(x > 0, 1.0, 2.0).sum())(3.0)]
result += list(njit(lambda v: np.clip(v, a_min=-1, a_max=1))(np.array([-3.0, 0.5])))
result += [njit(lambda x: np.where(x > 0, 1.0, 2.0))(3.0).ndim]
"""
    assert run_experiment(tmp_path, experiment) == [1, -1, 0.5, 0]


@pytest.mark.parametrize(
    ("experiment", "edit"),
    [
        (SARSA_RUN, ("sarsa", "add_scaled(trace[a], ", "add_scaled(trace[a + 1], ")),
        (
            SARSA_RUN,
            ("sarsa", STEP_END, "        trace[a, 32 * (steps == 59 and alpha < 0.03)] = 0\n" + STEP_END),
        ),
        (TILE_RUN, ("rbf", "    if basis.bias:", TILES + "    if basis.bias:")),
        (CARTPOLE_RUN, ("cartpole", "mean + task.sigma", "mean + theta[4] + task.sigma")),
        (SARSA_RUN, ("rbf", "    if basis.bias:", "    phi[n] = 1\n    if basis.bias:")),
        (REINFORCE_RUN, ("reinforce", "beta * (G[t] - V[s])", "beta * (G[t + 1] - V[s])")),
    ],
    ids=["SARSA", "late in a run", "tile index", "theta index", "features", "REINFORCE"],
)
def test_index_out_of_bounds_raises(tmp_path, experiment, edit):
    assert "IndexError" in run_experiment(copy_library(tmp_path, edit), experiment)
