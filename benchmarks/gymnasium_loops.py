"""Baselines in Gymnasium and NumPy. Each function returns the number of environment steps."""

import gymnasium
import numpy as np

X, V = (axis.ravel() for axis in np.meshgrid(np.linspace(-1.2, 0.6, 4), np.linspace(-0.07, 0.07, 8)))


def run_cartpole(seed: int, episodes: int = 420, steps: int = 1000) -> int:
    """Run Gymnasium's vectorised cart-pole, which has two actions and no noise, with a linear policy."""
    env = gymnasium.make_vec("CartPole-v1", episodes, vectorization_mode="vector_entry_point")
    states, _ = env.reset(seed=seed)
    for _ in range(steps):
        states, *_ = env.step((states @ [1, 2, 30, 15] > 0).astype(int))
    return episodes * steps


def run_sarsa(seed: int, episodes: int = 10) -> int:
    def compute_features(state: np.ndarray) -> np.ndarray:
        gaussians = np.exp(-((state[0] - X) ** 2) / 0.08 - (state[1] - V) ** 2 / 0.0008)
        return gaussians / gaussians.sum()

    env, weights, steps = gymnasium.make("MountainCar-v0", max_episode_steps=500), np.zeros((3, 32)), 0
    for episode in range(episodes):
        phi, trace, done = compute_features(env.reset(seed=seed + episode)[0]), np.zeros((3, 32)), False
        action = (weights @ phi).argmax()
        while not done:
            state, reward, terminated, truncated, _ = env.step(action)
            trace[action] += phi
            q, phi = weights[action] @ phi, compute_features(state)
            action = (weights @ phi).argmax()
            weights += 0.05 * (reward + 0.99 * (not terminated) * weights[action] @ phi - q) * trace
            trace *= 0.99 * 0.9
            steps, done = steps + 1, terminated or truncated
    return steps
