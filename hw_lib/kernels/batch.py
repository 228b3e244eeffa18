"""Simulates many episodes of an environment under many policies, in float32."""

from collections import namedtuple
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from hw_lib import parallel
from hw_lib.checks import Array
from hw_lib.kernels import jit_verification, simd_rollout
from hw_lib.kernels.compiler import Function
from hw_lib.kernels.simd_rollout import MAX_COLUMNS
from hw_lib.results import CompactReprMixin

NO_TRAJECTORY = np.empty(0, np.float32)


@dataclass(frozen=True, repr=False)
class Episodes(CompactReprMixin):
    """The outcome of each episode of each policy.

    Attributes
    ----------
    returns : ndarray, shape (policies, episodes)
        The discounted sums of the rewards.
    steps : ndarray of int, shape (policies, episodes)
        The lengths of the episodes, including a step that terminates one.
    last_states : ndarray of float32, shape (policies, episodes, state_size)
    """

    returns: Array
    steps: Array
    last_states: Array


class BatchSimulator:
    """Runs an environment, given as `@inline` functions for one episode, in SIMD over many episodes.

    Parameters
    ----------
    first_state : callable
        `first_state(noise, task)` returns the initial state, a tuple of floats.
    step : callable
        `step(state, theta, t, noise, task)` returns `(next_state, reward, is_running)`.
    noise_class : type
        A named tuple with a field for each standard normal number of one step.
    task_class : type
        The settings, which include `gamma` and `max_steps`.
    theta_size : int
    """

    def __init__(
        self, first_state: Function, step: Function, noise_class: Any, task_class: type, theta_size: int
    ) -> None:
        names = [
            name for name in dir(task_class) if name[0] != "_" and not callable(getattr(task_class, name))
        ]
        self._task_tuple: Any = namedtuple("TaskTuple", names)  # type: ignore[misc]  # Numba can read these
        zero_noise = noise_class._make(0.0 for _ in noise_class._fields)
        self._state_size = len(first_state(zero_noise, task_class()))
        self._theta_size = theta_size
        self._kernel, self._allocate_workspace = simd_rollout.create_kernel(
            first_state, step, noise_class, self._state_size, theta_size
        )
        self._get_task_arguments = lru_cache(256)(self._verify_task)

    def simulate(self, thetas: Array, episodes: int, key: int, shared_noise: bool, task: Any) -> Episodes:
        """Run `episodes` episodes for each row of `thetas`, with the noise that `key` selects."""
        if len(thetas) * episodes <= MAX_COLUMNS:
            return self._run_kernel(thetas, episodes, key, shared_noise, task)
        result = self._allocate_episodes(len(thetas), episodes)
        episodes_per_call = min(episodes, MAX_COLUMNS)
        policies_per_call = MAX_COLUMNS // episodes_per_call
        for i in range(0, len(thetas), policies_per_call):
            for j in range(0, episodes, episodes_per_call):
                parallel.raise_if_cancelled()
                first_episode = j if shared_noise else i * episodes + j
                block_key = (key + (first_episode << 32)) % 2**63
                rows, columns = slice(i, i + policies_per_call), slice(j, j + episodes_per_call)
                episode_count = min(episodes_per_call, episodes - j)
                block = self._run_kernel(thetas[rows], episode_count, block_key, shared_noise, task)
                for name, values in vars(block).items():
                    getattr(result, name)[rows, columns] = values
        return result

    def simulate_trajectory(self, theta: Array, key: int, task: Any) -> Array:
        """Return the states (steps + 1, state_size) of one episode."""
        trajectory = np.empty((task.max_steps + 1, self._state_size), np.float32)
        episode = self._run_kernel(theta[None], 1, key, False, task, trajectory.ravel())
        return trajectory[: episode.steps.item() + 1].astype(float)

    def _allocate_episodes(self, policies: int, episodes: int) -> Episodes:
        returns = np.empty((policies, episodes))
        steps = np.empty((policies, episodes), np.int64)
        return Episodes(returns, steps, np.empty((policies, episodes, self._state_size), np.float32))

    def _list_buffers(self, result: Episodes, trajectory: Array) -> tuple[Any, ...]:
        """Return the kernel's arguments before `thetas`."""
        outputs = result.returns, result.steps, result.last_states.ravel(), trajectory
        return *outputs, self._allocate_workspace(result.steps.shape[1]), simd_rollout.NOISE_TABLES

    def _run_kernel(
        self, thetas: Array, episodes: int, key: int, shared_noise: bool, task: Any,
        trajectory: Array = NO_TRAJECTORY,
    ) -> Episodes:  # fmt: skip
        result = self._allocate_episodes(len(thetas), episodes)
        buffers = self._list_buffers(result, trajectory)
        if not self._kernel(*buffers, thetas, key, shared_noise, *self._get_task_arguments(task)):
            raise ValueError(
                "a reward or a state is infinite or NaN: check the task's functions for a division by 0, "
                "or a root or logarithm of a negative number"
            )
        return result

    def _verify_task(self, task: Any) -> tuple[Any, float, int]:
        """Compare two short episodes with plain Python, and return the kernel's last three arguments."""
        fields = self._task_tuple._make(
            _convert_to_float32(getattr(task, name)) for name in self._task_tuple._fields
        )
        thetas = np.linspace(0.1, 10, 2 * self._theta_size).reshape(self._theta_size, 2).T.copy()
        steps = min(task.max_steps, jit_verification.get_step_count(self._kernel))
        buffers = self._list_buffers(self._allocate_episodes(2, 1), NO_TRAJECTORY)
        arguments = *buffers, thetas, 0, False, fields, task.gamma, steps
        jit_verification.verify_kernel(self._kernel, arguments, outputs=3, tolerance=1e-3)
        return fields, task.gamma, task.max_steps


def _convert_to_float32(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_convert_to_float32, value))
    return np.float32(value) if isinstance(value, float) else value
