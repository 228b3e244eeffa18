"""The noisy cart-pole as a Gymnasium environment. Importing this registers it as NoisyCartPole-v0."""

from typing import Any

import gymnasium
import numpy as np

from hw_lib import cartpole, checks
from hw_lib.checks import Array


class NoisyCartPole(gymnasium.Env[Array, Array]):
    """The task of `hw_lib.cartpole`, with the state as observation and the force in N as action.

    The learner adds the policy's noise, so `task.variance` has no effect.

    Parameters
    ----------
    task : cartpole.Task
    render_mode : None
        Rendering is not supported.
    """

    def __init__(self, task: cartpole.Task = cartpole.Task(), render_mode: None = None) -> None:
        if render_mode is not None:
            raise ValueError(f"render_mode must be None, not {render_mode!r}: rendering is not supported")
        self.task = task
        limit = float(np.finfo(np.float32).max)
        observation = cartpole.observe(cartpole.first_state(cartpole.NO_NOISE, task), cartpole.NO_NOISE, task)
        self.observation_space = gymnasium.spaces.Box(-limit, limit, (len(observation),), np.float64)
        max_force = float(cartpole.MAX_FORCE)
        self.action_space = gymnasium.spaces.Box(-max_force, max_force, (1,), np.float64)
        self.state: cartpole.State | None = None
        self.steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = tuple(np.array(cartpole.first_state(self._sample_noise(), self.task), float))
        self.steps = 0
        return self._observe(self.state), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self.state is None:
            raise gymnasium.error.ResetNeeded("no episode is running: call reset()")
        force = checks.validate_array("action", np.ravel(action), 1)[0]
        next_state, reward, is_running = cartpole.advance(
            self.state, force, self.steps, self._sample_noise(), self.task
        )
        self.steps += 1
        terminated = not is_running
        truncated = not terminated and self.steps >= self.task.max_steps
        self.state = None if terminated or truncated else next_state
        return self._observe(next_state), float(reward), terminated, truncated, {}

    def _sample_noise(self) -> cartpole.Noise:
        return cartpole.Noise(*self.np_random.standard_normal(len(cartpole.Noise._fields)))

    def _observe(self, state: cartpole.State) -> Array:
        return np.array(cartpole.observe(state, self._sample_noise(), self.task), float)


gymnasium.register("NoisyCartPole-v0", "hw_lib.gymnasium_env:NoisyCartPole")
