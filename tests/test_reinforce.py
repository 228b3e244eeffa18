import dataclasses

import gymnasium
import numpy as np
import pytest

from hw_lib import checks, reinforce, tabular
from hw_lib.reinforce import METHODS, Settings

CORRIDOR, LAKE = tabular.short_corridor(), tabular.frozen_lake()


def train_reference(mdp, method, alpha, beta, steps, seed):
    """Follow Sutton and Barto's pseudocode in sections 13.3 to 13.5, with dense features and NumPy's exp."""
    rng, x, gamma = np.random.default_rng(seed), mdp.features, mdp.gamma
    theta, V = np.zeros(x.shape[2]), np.zeros(len(x) + 1)

    def sample_index(probabilities):
        return np.searchsorted(np.cumsum(probabilities), rng.random(), "right")

    while steps > 0:
        s, episode = sample_index(mdp.start), []
        while s != tabular.END:
            pi = np.exp(x[s] @ theta) / np.exp(x[s] @ theta).sum()
            a = sample_index(pi)
            outcome = sample_index(mdp.chances[s, a])
            r, s_next, score = mdp.rewards[s, a, outcome], mdp.successors[s, a, outcome], x[s, a] - pi @ x[s]
            if method == "actor_critic":
                delta = r + gamma * V[s_next] - V[s]
                theta, V[s] = theta + alpha * gamma ** len(episode) * delta * score, V[s] + beta * delta
            episode.append((s, r, score))
            s, steps = s_next, steps - 1
        G = [sum(gamma**k * r for k, (_, r, _) in enumerate(episode[t:])) for t in range(len(episode))]
        if method != "actor_critic":
            theta += alpha * sum(gamma**t * (G[t] - V[s]) * score for t, (s, _, score) in enumerate(episode))
        if method == "baseline":
            for (s, _, _), G_t in zip(episode, G, strict=True):
                V[s] += beta * (G_t - V[s])
    return theta


@pytest.mark.parametrize("method", METHODS)
def test_learning_matches_textbook(method):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(16, 4, 5)) * (rng.random((16, 4, 5)) < 0.6)
    mdp = dataclasses.replace(LAKE, rewards=rng.normal(size=(16, 4, 3)), gamma=0.9, features=features)
    run = reinforce.learn(mdp, Settings(method=method, step_size=0.01, critic_step=0.2, steps=1000), 3)
    assert run.thetas[-1] == pytest.approx(train_reference(mdp, method, 0.01, 0.2, 1000, 3), abs=1e-10)
    assert np.abs(run.thetas[-1]).max() > 0.05


@pytest.mark.parametrize("method", METHODS)
def test_plain_python_gives_same_bits(method):
    settings = Settings(method=method, step_size=0.5, steps=3000)
    compiled, plain = reinforce.learn(LAKE, settings), reinforce.learn(LAKE, settings, compiled=False)
    assert compiled.thetas.any()
    assert (compiled.thetas == plain.thetas).all()
    assert (compiled.steps == plain.steps).all()


def test_samples_are_independent_of_steps_per_call(monkeypatch):
    expected = reinforce.sample(LAKE, np.zeros((2, 64)), 500)
    monkeypatch.setitem(vars(reinforce), "STEPS_PER_CALL", 300)
    np.testing.assert_equal(reinforce.sample(LAKE, np.zeros((2, 64)), 500), expected)


def test_run_has_checkpoint_at_each_percent():
    steps = reinforce.learn(LAKE, Settings(step_size=0.1, steps=20_000)).steps
    assert (steps >= np.linspace(0, 20_000, 101)).all()
    assert steps[0] == 0


def test_exact_gradient_matches_numerical_derivative():
    theta = np.random.default_rng(0).normal(size=64)
    derivatives = [
        (reinforce.value(LAKE, theta + h) - reinforce.value(LAKE, theta - h)) / 2e-4
        for h in 1e-4 * np.eye(64)
    ]
    assert tabular.gradient(LAKE, reinforce.policy(LAKE, theta)) == pytest.approx(derivatives, abs=1e-10)


@pytest.mark.parametrize(("mdp", "theta"), [(CORRIDOR, [-1.0]), (tabular.frozen_lake(0.8), np.zeros(64))])
def test_gradient_estimate_is_unbiased_and_baseline_reduces_variance(mdp, theta):
    policy, variances = reinforce.policy(mdp, theta), []
    exact = tabular.gradient(mdp, policy)
    for baseline in None, tabular.values(mdp, policy):
        g = reinforce.sample(mdp, theta, 200_000, 100, baseline).gradients[0]
        variances.append(g.var(axis=0).sum())
        standard_error = np.sqrt(variances[-1] / len(g))
        assert np.linalg.norm(g.mean(axis=0) - exact) < 3 * standard_error < 0.6 * np.linalg.norm(exact)
    assert variances[1] < variances[0]


def test_sampled_returns_have_exact_mean():
    samples = reinforce.sample(CORRIDOR, [[0.0], [1.0]], 100_000)
    assert (samples.returns == -samples.steps).all()
    assert samples.returns.mean(axis=1) == pytest.approx([-12, reinforce.value(CORRIDOR, [1])], abs=0.2)


@pytest.mark.filterwarnings("error")
def test_softmax_of_huge_logits():
    mdp = tabular.from_table({0: {a: [(1, 0, a, True)] for a in range(2)}})
    assert reinforce.policy(mdp, [1000, -1000]).tolist() == [[1, 0]]
    assert reinforce.sample(mdp, [-1000, 1000], 100).returns.min() == 1


@pytest.mark.parametrize("method", ["baseline", "actor_critic"])
def test_truncated_episode_bootstraps(method):
    """Staying gives 1 in every step, and leaving 1.5 once. With a limit of one step, only V shows that."""
    mdp = tabular.from_table({0: {0: [(1, 0, 1, False)], 1: [(1, 0, 1.5, True)]}}, gamma=0.9)
    run = reinforce.learn(mdp, Settings(method=method, max_steps=1, steps=5000, step_size=0.01))
    assert reinforce.policy(mdp, run.thetas[-1])[0, 0] > 0.9


def test_defaults_solve_corridor_on_every_seed():
    final_thetas = [reinforce.learn(CORRIDOR, seed=seed).thetas[-1] for seed in range(32)]
    assert min(reinforce.value(CORRIDOR, theta) for theta in final_thetas) > 1.15 * -11.657


@pytest.mark.parametrize("method", METHODS)
def test_defaults_solve_frozen_lake(method):
    runs = [reinforce.learn(LAKE, Settings(method=method), seed) for seed in range(500, 507)]
    assert runs[0].step_size == 0.1
    assert np.median([reinforce.value(LAKE, run.thetas[-1]) for run in runs]) > 0.95 * 0.542026


def test_collapsed_policy_has_closed_form_value():
    theta = reinforce.learn(CORRIDOR, Settings(step_size=0.1), 1000).thetas[-1]
    left, right = reinforce.policy(CORRIDOR, theta)[0]
    assert reinforce.value(CORRIDOR, theta) == pytest.approx(-2 * (2 - right) / (left * right))
    assert reinforce.value(CORRIDOR, theta) < -1e4
    assert reinforce.value(CORRIDOR, [1000]) == -np.inf


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "best"), [("CliffWalking", -13), ("Taxi", 7.93)])
def test_undiscounted_toy_text(name, best):
    env = gymnasium.make(max(id for id in gymnasium.registry if id.startswith(f"{name}-v"))).unwrapped
    mdp = tabular.from_table(env.P, env.initial_state_distrib, gamma=1)
    default, large_step, critic = (
        reinforce.value(mdp, reinforce.learn(mdp, settings).thetas[-1])
        for settings in (Settings(), Settings(step_size=0.1), Settings(method="actor_critic"))
    )
    assert large_step == -np.inf < default < best - 5 < critic <= best


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: reinforce.learn(LAKE, theta=np.zeros(63)), "theta must have the shape"),
        (lambda: reinforce.value(LAKE, np.full(64, np.nan)), "theta must contain finite"),
        (lambda: reinforce.learn(dataclasses.replace(LAKE, features=None)), "with features"),
        (lambda: reinforce.sample(LAKE, np.zeros(64), 10**7), "episodes"),
        (lambda: reinforce.sample(LAKE, np.zeros(64), 1, baseline=[0]), "baseline"),
        (lambda: Settings(step_size=0), "step_size"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_overflow_error_names_step_size():
    mdp = dataclasses.replace(CORRIDOR, rewards=1e100 * CORRIDOR.rewards)
    with pytest.raises(checks.Diverged, match="step_size"):
        reinforce.learn(mdp, Settings(step_size=1000, steps=1000))
