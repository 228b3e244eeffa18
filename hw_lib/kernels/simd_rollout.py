"""The kernel of `batch`: all episodes take each step together, in one loop that LLVM vectorises.

One flat float32 array has a row for each quantity and a column for each episode. The constant row stride
proves to LLVM that the rows do not overlap. The columns are ordered by episode index, and then by policy.
"""

import math
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from hw_lib.checks import Array
from hw_lib.kernels import noise
from hw_lib.kernels.columns import (
    LANES,
    fill_lanes,
    multiply_columns,
    read_column,
    select_tuple,
    write_column,
)
from hw_lib.kernels.compiler import IN_PYTHON, Function, kernel, request_wide_vectors, unchecked

MAX_COLUMNS = noise.WINDOW_SIZE  # episodes per call; fits the CPU cache, and bounds the latency of Ctrl-C
ROW_STRIDE = MAX_COLUMNS + LANES
CHUNK_STEPS = 32  # between two checks for terminated episodes
ZERO, ONE = np.float32(0), np.float32(1)
# An argument of the kernel, since large constants are slow to compile
NOISE_TABLES = noise.QUANTILES, noise.SIGNS, np.ones(ROW_STRIDE, np.float32)


class Workspace(NamedTuple):
    """The kernel's working memory. Python allocates it, since Numba is slow to compile np.zeros."""

    buffer: Array
    total_returns: Array  # each column's return up to the last chunk, in float64
    end_columns: Array  # for each episode index, the column after its last policy; 0 if it has none
    offsets: Array  # of this step's noise in the table of quantiles, and then in the table of signs


def create_kernel(
    first_state: Function, step: Function, noise_class: Any, state_size: int, theta_size: int
) -> tuple[kernel, Function]:
    """Return the kernel for an environment, and the function that allocates its `Workspace`."""
    noise_size = len(noise_class._fields)
    row_offsets = count(0, ROW_STRIDE)
    SHARED_NOISE = tuple(islice(row_offsets, noise_size))
    STATE = tuple(islice(row_offsets, state_size))
    THETA = tuple(islice(row_offsets, theta_size))
    POLICY_INDEX, EPISODE_INDEX, SURVIVED_STEPS, CHUNK_RETURN, BUFFER_SIZE = islice(row_offsets, 5)
    COMPACTED_ROWS = (*STATE, *THETA, POLICY_INDEX, EPISODE_INDEX, SURVIVED_STEPS)
    COUNTERS = SURVIVED_STEPS, CHUNK_RETURN
    STATE_INDICES = tuple(range(state_size))
    QUANTILE_INDICES, SIGN_INDICES = tuple(range(noise_size)), tuple(range(noise_size, 2 * noise_size))
    ZERO_OFFSETS = (0,) * noise_size
    ZERO_STATE = (ZERO,) * state_size

    def allocate_workspace(episode_count: int) -> Workspace:
        buffer = np.zeros(BUFFER_SIZE + LANES, np.float32)
        end_columns, offsets = np.empty(episode_count, np.int64), np.empty(2 * noise_size, np.int64)
        return Workspace(buffer, np.zeros(ROW_STRIDE), end_columns, offsets)

    @unchecked
    def prepare_noise(
        t: int, key: int, shared_noise: bool, buffer: Array, workspace: Workspace, tables: Any
    ) -> Any:
        """Return the offsets at which column 0 reads the two factors of each noise sample for step `t`.

        They index the tables of quantiles and signs. With `shared_noise`, the samples are written to
        `buffer`, and the offsets index those rows and a table of ones.
        """
        request_wide_vectors()
        offsets = workspace.offsets
        for k in range(noise_size):
            offsets[k], offsets[noise_size + k] = noise.compute_offsets(key, (k << 20) + t)
        quantile_offsets = read_column(offsets, QUANTILE_INDICES, 0)
        sign_offsets = read_column(offsets, SIGN_INDICES, 0)
        if not shared_noise:
            return quantile_offsets, sign_offsets
        quantiles, signs, _ = tables
        j = 0
        for episode in range(len(workspace.end_columns)):
            normals = multiply_columns(quantiles, quantile_offsets, signs, sign_offsets, episode)
            (end,) = read_column(workspace.end_columns, (0,), episode)
            while j < end:
                fill_lanes(buffer, SHARED_NOISE, j, normals)  # the next episode overwrites the excess
                j = j + LANES if j + LANES < end else end
        return SHARED_NOISE, ZERO_OFFSETS

    @kernel
    def simulate_episodes(
        returns: Array, steps: Array, last_states: Array, trajectory: Array, workspace: Workspace,
        tables: Any, thetas: Array, key: int, shared_noise: bool, task: Any, gamma: float, max_steps: int,
    ) -> bool:  # fmt: skip
        """Fill `returns`, `steps`, `last_states` and, if it is not empty, the first episode's `trajectory`.

        Return whether all returns are finite and no last state is NaN.
        """
        request_wide_vectors()
        policy_count, episode_count = returns.shape
        buffer = workspace.buffer[(64 - workspace.buffer.ctypes.data % 64) // 4 :]  # aligned to a cache line
        total_returns, end_columns = workspace.total_returns, workspace.end_columns
        quantiles, random_signs, ones = tables
        noise_values = buffer if shared_noise else quantiles
        signs = ones if shared_noise else random_signs

        for episode in range(episode_count):
            end_columns[episode] = (episode + 1) * policy_count
        noise_offsets, sign_offsets = prepare_noise(0, key, shared_noise, buffer, workspace, tables)
        column_count = 0
        for episode in range(episode_count):
            for policy in range(policy_count):
                normals = multiply_columns(noise_values, noise_offsets, signs, sign_offsets, column_count)
                write_column(buffer, STATE, column_count, first_state(noise_class(*normals), task))
                write_column(buffer, (POLICY_INDEX, EPISODE_INDEX), column_count, (policy, episode))
                for k in range(theta_size):
                    buffer[THETA[0] + k * ROW_STRIDE + column_count] = thetas[policy, k]
                column_count += 1
        if len(trajectory):
            write_column(trajectory, STATE_INDICES, 0, read_column(buffer, STATE, 0))

        t, float_t, discount, is_valid = 0, ZERO, 1.0, True
        while column_count:
            padded_count = (column_count + LANES - 1) // LANES * LANES  # avoids a scalar remainder loop
            fill_lanes(buffer, (SURVIVED_STEPS,), column_count, (-ONE,))
            for _ in range(CHUNK_STEPS):
                noise_offsets, sign_offsets = prepare_noise(
                    t + 1, key, shared_noise, buffer, workspace, tables
                )
                weight = np.float32(discount)
                for j in range(padded_count):
                    survived, chunk_return = read_column(buffer, COUNTERS, j)
                    is_active = survived == float_t
                    if IN_PYTHON and not is_active:
                        continue
                    # A branch would slow SIMD, so terminated episodes step too, from the zero state.
                    state, theta = read_column(buffer, STATE, j), read_column(buffer, THETA, j)
                    normals = noise_class(
                        *multiply_columns(noise_values, noise_offsets, signs, sign_offsets, j)
                    )
                    safe_state = select_tuple(is_active, state, ZERO_STATE)
                    next_state, reward, is_running = step(safe_state, theta, float_t, normals, task)
                    increments = ONE if is_running else ZERO, weight * np.float32(reward)
                    added_steps, added_return = select_tuple(is_active, increments, (ZERO, ZERO))
                    write_column(buffer, STATE, j, select_tuple(is_active, next_state, state))
                    write_column(buffer, COUNTERS, j, (survived + added_steps, chunk_return + added_return))
                t += 1
                float_t += ONE
                discount *= gamma
                if len(trajectory):
                    write_column(trajectory, STATE_INDICES, t * state_size, read_column(buffer, STATE, 0))
                if t == max_steps:
                    break

            active_count = 0
            for j in range(padded_count):
                survived, chunk_return = read_column(buffer, COUNTERS, j)
                total_returns[j] += chunk_return
                write_column(buffer, (CHUNK_RETURN,), j, (0,))
                active_count += survived == float_t
            if t == max_steps:
                active_count = 0
            if active_count > 0 and column_count - active_count < LANES + column_count // 16:
                continue  # too few episodes have terminated to justify compacting the columns

            kept_count = 0
            for episode in range(episode_count):
                end_columns[episode] = 0
            for j in range(column_count):
                policy, episode = int(buffer[POLICY_INDEX + j]), int(buffer[EPISODE_INDEX + j])
                survived = buffer[SURVIVED_STEPS + j]
                if survived == float_t and active_count > 0:
                    write_column(buffer, COMPACTED_ROWS, kept_count, read_column(buffer, COMPACTED_ROWS, j))
                    total_returns[kept_count] = total_returns[j]
                    kept_count += 1
                else:
                    state = read_column(buffer, STATE, j)
                    returns[policy, episode] = total_returns[j]
                    steps[policy, episode] = survived + (survived < float_t)
                    write_column(
                        last_states, STATE_INDICES, (policy * episode_count + episode) * state_size, state
                    )
                    is_valid &= math.isfinite(total_returns[j])
                    for entry in state:
                        is_valid &= not math.isnan(entry)
                end_columns[episode] = kept_count
            column_count = kept_count
        return is_valid

    return simulate_episodes, allocate_workspace
