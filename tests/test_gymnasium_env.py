import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from hw_lib import cartpole
from hw_lib.gymnasium_env import NoisyCartPole


def run_episode(env, theta, rng):
    (state, _), total, done = env.reset(seed=int(rng.integers(2**31))), 0, False
    while not done:
        state, reward, terminated, truncated, _ = env.step([state @ theta + rng.normal(0, 0.5**0.5)])
        total, done = total + reward, terminated or truncated
    return total, terminated, truncated


@pytest.mark.filterwarnings("error", "ignore:.*symmetric and normalized")  # the sheet's forces are ±10
def test_passes_gymnasium_env_checker():
    check_env(gymnasium.make("NoisyCartPole-v0", render_mode=None).unwrapped)


def test_returns_match_sheet_task():
    env, rng = NoisyCartPole(), np.random.default_rng(0)
    returns = [run_episode(env, np.zeros(4), rng)[0] for _ in range(400)]
    assert np.mean(returns) == pytest.approx(52.21, abs=4 * np.std(returns) / 400**0.5)
    assert run_episode(env, [1, 2, 30, 15], rng) == (5000, False, True)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0])


def test_noiseless_steps_match_cartpole_step():
    env = NoisyCartPole(cartpole.Task(position_noise=0, angle_noise=0))
    state, _ = env.reset()
    for force in 3, -10, 7:
        expected, state = cartpole.step(state, force), env.step([force])[0]
        assert state == pytest.approx(expected, abs=1e-5)
