from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from numba.core import event

from hw_lib import cartpole, hw09
from hw_lib.cartpole import Task
from hw_lib.gymnasium_env import NoisyCartPole


def simulate_reference(theta, episodes, variance=0.5, degrees=12, max_steps=5000):
    """Simulate the sheet's task in float64, with NumPy's sin, cos and normal samples."""
    rng, s, result = np.random.default_rng(0), np.zeros((4, episodes)), []
    for n in range(1, max_steps + 1):
        z = rng.normal(size=(3, s.shape[1]))
        p, v, a, w = s
        u = (np.clip(theta @ s + variance**0.5 * z[0], -10, 10) + 0.05 * w**2 * np.sin(a)) / 1.1
        dw = (9.8 * np.sin(a) - np.cos(a) * u) / (0.5 * (4 / 3 - 0.1 * np.cos(a) ** 2 / 1.1))
        dv = u - 0.05 * dw * np.cos(a) / 1.1
        s = np.array([p + 0.02 * v + 0.01 * z[1], v + 0.02 * dv, a + 0.02 * w + 0.001 * z[2], w + 0.02 * dw])
        is_running = (abs(s[0]) <= 2.4) & (abs(s[2]) <= np.radians(degrees))
        result += [n - 2] * (~is_running).sum()
        s = s[:, is_running]
    return np.array(result + [max_steps] * s.shape[1])


@pytest.mark.parametrize(
    ("state", "force", "expected"),
    [
        ((0, 0, 0, 0), 10, (0, 0.1951220, 0, -0.2926829)),
        ((0, 0, 0.1, 2), 10, (0, 0.1939455, 0.14, 1.7398862)),
        ((1, -0.5, -0.15, 0.7), -3.5, (0.99, -0.5661370, -0.136, 0.7541567)),
        ((0, 0, 0, 0), 25, (0, 0.1951220, 0, -0.2926829)),
    ],
)
def test_known_steps(state, force, expected):
    assert cartpole.step(state, force) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("angle", [0.21, np.pi / 2, 20])
def test_dynamics_match_gymnasium(angle):
    rng, env = np.random.default_rng(0), gymnasium.make("CartPole-v1").unwrapped
    for _ in range(500):
        state, force = rng.uniform(-1, 1, 4) * (2.4, 3, angle, 3), rng.uniform(-10, 10)
        env.reset()
        env.state, env.force_mag = state.copy(), force
        env.step(1)
        assert cartpole.step(state, force) == pytest.approx(env.state, abs=1e-5)
        in_float32 = cartpole.move(tuple(state.astype("f4")), np.float32(force), Task())
        assert in_float32 == pytest.approx(env.state, abs=1e-5)


@pytest.mark.parametrize(
    ("theta", "mean", "error"),
    [((0, 0, 0, 0), 52.21, 0.04), ((0, 0, 5, 5), 171.88, 0.17), ((0, 1, 7, 10), 595.88, 0.37)],
)
def test_known_returns(theta, mean, error):
    returns = cartpole.returns(theta, 100_000)
    assert abs(returns.mean() - mean) < 4 * np.hypot(error, returns.std() / returns.size**0.5)


def test_good_controller_never_fails():
    assert (cartpole.returns((1, 2, 30, 15), 2000) == 5000).all()


@pytest.mark.parametrize(
    ("variance", "degrees", "max_steps"), [(0.5, 12, 1500), (4, 45, 300), (0.1, 90, 403)]
)
@pytest.mark.parametrize("shared", [False, True])
def test_returns_match_plain_loop(variance, degrees, max_steps, shared):
    theta, task = np.array([0, 0.5, 6, 7]), Task(variance=variance, max_degrees=degrees, max_steps=max_steps)
    expected = simulate_reference(theta, 5000, variance, degrees, max_steps)
    actual = cartpole.returns([0 * theta, theta], 20_000, 1, shared, task)[1]
    assert abs(actual.mean() - expected.mean()) < 4 * expected.std() * (1 / 5000 + 1 / 20_000) ** 0.5
    assert actual.std() == pytest.approx(expected.std(), rel=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_trajectory_is_first_episode_and_failure_at_step_n_returns_n_minus_2(seed):
    theta = 0, 0, 5, 5
    states = cartpole.trajectory(theta, seed)
    n = len(states) - 1
    assert abs(states[-1, 0]) > 2.4 or abs(states[-1, 2]) > np.radians(12)
    assert cartpole.returns(theta, 1, seed) == n - 2
    assert cartpole.returns(theta, 1, seed, task=Task(max_steps=n)) == n - 2
    assert cartpole.returns(theta, 1, seed, task=Task(max_steps=n - 1)) == n - 1
    discounted = sum(0.99**t for t in range(n - 1)) - 0.99 ** (n - 1)
    assert cartpole.returns(theta, 1, seed, task=Task(gamma=0.99)).item() == pytest.approx(discounted)


@pytest.mark.parametrize(("policies", "episodes"), [(21, 20), (2, 7), (70, 33), (3, 1100), (1100, 1)])
def test_shared_noise_depends_only_on_episode_index(policies, episodes):
    thetas = np.random.default_rng(0).uniform(0, 1, (policies, 4)) * (0.2, 1, 7, 10)
    shared = cartpole.returns(thetas, episodes, 3, True)
    assert (shared == [cartpole.returns(theta, episodes, 3, True)[0] for theta in thetas]).all()


@pytest.mark.parametrize("episodes", [20, 420, 3000])
def test_variance_of_mean_matches_independent_episodes(episodes):
    returns = np.array([cartpole.returns((0, 0, 0, 0), episodes, seed)[0] for seed in range(2000)])
    assert returns.mean(axis=1).var() == pytest.approx(returns.var() / episodes, rel=4 * (2 / 2000) ** 0.5)


def test_noise_is_independent_between_policies():
    a, b = cartpole.returns(np.zeros((2, 4)), 10_000)
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.04


@pytest.mark.parametrize("shared", [False, True])
def test_play_returns_steps_and_last_states(shared):
    thetas, task = [(0, 0, 0, 0), (0, 1, 7, 10), (1, 2, 30, 15)], Task(max_steps=700)
    batch = cartpole.play(thetas, 500, 3, shared, task)
    off_track = abs(batch.last_states[..., 0]) > cartpole.TRACK
    fallen = abs(batch.last_states[..., 2]) > np.float32(task.max_angle)
    assert (batch.returns == batch.steps - 2 * (fallen | off_track)).all()
    assert (batch.steps[~(fallen | off_track)] == 700).all()
    assert fallen[0].all()
    assert off_track[1].mean() > 0.5
    assert (batch.steps[2] == 700).all()
    assert (cartpole.play(thetas[1], 1, 3).last_states == cartpole.trajectory(thetas[1], 3)[-1]).all()


PHYSICS = {"gravity": 3.7, "cart_mass": 2.0, "pole_mass": 0.4, "half_length": 0.9}


def test_other_physics_match_gymnasium():
    env = gymnasium.make("CartPole-v1").unwrapped
    env.reset()
    env.gravity, env.masscart, env.masspole, env.length = PHYSICS.values()
    env.total_mass, env.polemass_length, env.state = 2.4, 0.36, np.array([1, -0.5, -0.15, 0.7])
    expected = cartpole.step(env.state, 10, Task(**PHYSICS))
    assert env.step(1)[0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("name", "value"), PHYSICS.items())
def test_physics_settings_apply_without_recompilation(name, value):
    theta, task = (0, 0, 5, 5), Task(**{name: value})
    default_returns = cartpole.returns(theta, 50)
    with event.install_recorder("numba:compile") as compilations:
        assert (cartpole.returns(theta, 50, task=task) != default_returns).any()
    assert not compilations.buffer
    assert cartpole.returns(theta, 1, 3, task=task) == len(cartpole.trajectory(theta, 3, task)) - 3
    low_noise = replace(task, variance=1e-12, position_noise=0, angle_noise=0.001, max_steps=9)
    states = cartpole.trajectory(theta, 0, low_noise)
    assert states[-1, 1::2] == pytest.approx(
        cartpole.step(states[-2], states[-2] @ theta, task)[1::2], abs=1e-6
    )


def test_start_and_time_step_apply_to_every_call():
    task = Task(start=(0, 0, 0.2, 0), tau=0.01, position_noise=0, angle_noise=0, variance=1e-12)
    env = gymnasium.make("CartPole-v1").unwrapped
    env.reset()
    env.state, env.force_mag, env.tau, expected = np.array(task.start), 0, 0.01, [task.start]
    while abs(expected[-1][2]) <= np.radians(12):
        expected.append(env.step(0)[0])
    np.testing.assert_allclose(cartpole.trajectory([0, 0, 0, 0], task=task), expected, atol=1e-5)
    assert (cartpole.returns([0, 0, 0, 0], task=task) == len(expected) - 3).all()
    assert hw09.run(hw09.Settings(**task.changes(), iterations=1)).returns[0] == len(expected) - 3
    assert cartpole.step(task.start, 0, task) == pytest.approx(expected[1], abs=1e-6)
    noisy_env = NoisyCartPole(task)
    assert tuple(noisy_env.reset()[0]) == task.start
    assert noisy_env.step([0])[0] == pytest.approx(expected[1], abs=1e-6)
