"""Textbook SARSA(λ) on MountainCar in plain NumPy, with switches that mirror edits to the library."""

import numpy as np


def compute_features(x, v, settings, radial_function=np.exp):
    xs, vs = np.linspace(-1.2, 0.6, settings.grid[0]), np.linspace(-0.07, 0.07, settings.grid[1])
    sigma_x, sigma_v = settings.widths[0] * (xs[1] - xs[0]), settings.widths[1] * (vs[1] - vs[0])
    exponents = -((x - xs[:, None]) ** 2) / (2 * sigma_x**2) - (v - vs) ** 2 / (2 * sigma_v**2)
    rbfs = radial_function(exponents).ravel()
    return np.append(rbfs / rbfs.sum() if settings.normalize else rbfs, [1] * settings.bias)


def choose_action(q, epsilon, rng):
    """Draw random numbers in the same order as the library."""
    explore, action = epsilon > 0 and rng.random() < epsilon, 0
    for a in 1, 2:
        tie_count = a if explore else (q[:a] == q[a]).sum() * (q[a] >= q[:a].max())
        if rng.random() * (tie_count + 1) < 1 if tie_count else q[a] > q[:a].max():
            action = a
    return action


def train(
    w, settings, move, *, q_learning=False, replacing_traces=False, decay=0, shaping=0, radial_function=np.exp
):
    """Return θ and the episode lengths for seed 0. With `w=None`, use the true reward."""
    size = len(compute_features(0, 0, settings))
    rng, theta, lengths = np.random.default_rng(0), np.zeros((3, size)), []
    goal_value = 0 if w is None else w[-1] * settings.goal_feature / (1 - settings.gamma)
    for episode in range(settings.episodes):
        alpha = settings.alpha * (1 - episode / settings.episodes if settings.anneal else 1)
        epsilon = settings.epsilon * settings.epsilon_decay**episode
        x, v, trace, steps = rng.uniform(*settings.start), 0.0, np.zeros_like(theta), 0
        phi = compute_features(x, v, settings, radial_function)
        a = choose_action(theta @ phi, epsilon, rng)
        while x < 0.5 and steps < settings.max_steps:
            (x, v), steps = move(x, v, a - 1), steps + 1
            phi_next = compute_features(x, v, settings, radial_function)
            a_next = choose_action(theta @ phi_next, epsilon, rng)
            a_target = choose_action(theta @ phi_next, 0, rng) if q_learning else a_next
            true_reward = -1 + shaping * np.sin(3 * x) if x < 0.5 else settings.goal_reward
            reward = true_reward if w is None else w[:size] @ phi
            q_next = theta[a_target] @ phi_next if x < 0.5 else goal_value
            delta = reward + settings.gamma * q_next - theta[a] @ phi
            trace[a] = np.maximum(trace[a], phi) if replacing_traces else trace[a] + phi
            theta += alpha * steps**-decay * delta * trace
            trace *= settings.gamma * settings.lam
            phi, a = phi_next, a_next
        lengths.append(steps)
    return theta, lengths
