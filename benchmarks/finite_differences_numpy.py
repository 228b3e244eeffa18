"""Baseline for `hw09.run()`: the same experiment in NumPy, vectorised over episodes. Prints the last J."""

import numpy as np

GRAVITY, TOTAL_MASS, POLE_MASS, HALF_LENGTH, TAU = 9.8, 1.1, 0.1, 0.5, 0.02
LEVER = POLE_MASS * HALF_LENGTH / TOTAL_MASS
MAX_POSITION, MAX_ANGLE = 2.4, np.radians(12)
EPISODES, MAX_STEPS = 20, 5000


def compute_mean_returns(thetas: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Estimate J for each row of `thetas`. Terminated episodes are removed from the arrays."""
    policy_indices = np.arange(len(thetas)).repeat(EPISODES)
    theta = thetas.T[:, policy_indices]
    state = np.zeros(theta.shape)
    totals = np.zeros(len(thetas))
    for t in range(1, MAX_STEPS + 1):
        p, p_dot, phi, phi_dot = state  # views, so the updates below are in place
        z = rng.standard_normal((3, len(p)))
        force = (np.einsum("ij,ij->j", theta, state) + np.sqrt(0.5) * z[0]).clip(-10, 10)
        sin, cos = np.sin(phi), np.cos(phi)
        u = force / TOTAL_MASS + LEVER * phi_dot * phi_dot * sin
        phi_ddot = (GRAVITY * sin - u * cos) / (4 / 3 * HALF_LENGTH - LEVER * cos * cos)
        p += TAU * p_dot + 0.01 * z[1]
        phi += TAU * phi_dot + 0.001 * z[2]
        p_dot += TAU * (u - LEVER * cos * phi_ddot)
        phi_dot += TAU * phi_ddot
        is_running = (np.abs(p) <= MAX_POSITION) & (np.abs(phi) <= MAX_ANGLE)
        if not is_running.all():
            np.add.at(totals, policy_indices[~is_running], t - 2)
            policy_indices = policy_indices[is_running]
            state, theta = state.compress(is_running, axis=1), theta.compress(is_running, axis=1)
            if policy_indices.size == 0:
                break
    np.add.at(totals, policy_indices, MAX_STEPS)
    return totals / EPISODES


def main() -> None:
    rng, theta = np.random.default_rng(0), np.zeros(4)
    for _ in range(201):
        deltas = np.vstack([np.zeros(4), 0.2 * rng.random((20, 4))])
        J = compute_mean_returns(theta + deltas, rng)
        g, *_ = np.linalg.lstsq(deltas, J - J[0])
        if g.any():
            theta += 0.5 * g / np.linalg.norm(g)
    print(J[0])


if __name__ == "__main__":
    main()
