import gymnasium
import numpy as np
import pytest
import reference_sarsa
from reference_sarsa import compute_features

from hw_lib import hw13, planner, rbf, sarsa
from hw_lib import mountain_car as car

OTHER_SETTINGS = {"normalize": False, "bias": True, "epsilon": 0.5, "epsilon_decay": 0.5, "start": (0.2, 0.3)}


@pytest.mark.parametrize(
    ("state", "action", "expected"),
    [
        ((-0.5, 0), 1, (-0.4991768, 0.0008232)),
        ((-1.19, -0.03), -1, (-1.2, 0)),
        ((-0.9, 0.069), 1, (-0.83, 0.07)),
    ],
)
def test_known_steps(state, action, expected):
    assert car.step(*state, action) == pytest.approx(expected, abs=1e-6)


def test_dynamics_match_gymnasium():
    rng, env = np.random.default_rng(0), gymnasium.make("MountainCar-v0").unwrapped
    for _ in range(2000):
        state, action = rng.uniform((-1.2, -0.07), (0.6, 0.07)), rng.integers(3)
        env.state = tuple(state)
        env.step(action)
        assert car.step(*state, action - 1) == pytest.approx(env.state, abs=1e-7)


@pytest.mark.parametrize(
    ("policy", "steps", "error"), [(lambda x, v: 1 if v >= 0 else -1, 119.4, 0.3), (car.slow_expert, 200, 10)]
)
def test_known_policy_steps(policy, steps, error):
    lengths = [len(car.trajectory(policy, (x, 0.0))) - 1 for x in np.linspace(-0.6, -0.4, 200)]
    assert np.mean(lengths) == pytest.approx(steps, abs=error)


@pytest.mark.parametrize("grid", [(4, 8), (2, 2), (7, 9), (32, 32)])
@pytest.mark.parametrize("widths", [(0.37, 0.75), (0.15, 0.15), (10, 10)])
@pytest.mark.parametrize(("normalize", "bias"), [(True, False), (True, True), (False, True)])
def test_features_are_gaussians(grid, widths, normalize, bias):
    settings = rbf.Features(grid=grid, widths=widths, normalize=normalize, bias=bias)
    states = np.vstack([np.random.default_rng(0).uniform((-1.2, -0.07), (0.6, 0.07), (200, 2)), (-0.3, 0)])
    np.testing.assert_allclose(
        rbf.phi(states, settings), [compute_features(*state, settings) for state in states], atol=1e-4
    )


@pytest.mark.parametrize(
    "changes",
    [{}, {"grid": (7, 9), "anneal": False}, {"epsilon": 0.2, "lam": 0.5}, {"max_steps": 1}, OTHER_SETTINGS],
    ids=["default", "another grid", "exploring", "truncated", "other settings"],
)
def test_sarsa_matches_plain_loop(changes):
    settings = sarsa.Settings(**{"episodes": 3, "max_steps": 60, **changes})
    w = np.random.default_rng(1).normal(size=settings.size)
    weights, lengths = reference_sarsa.train(w, settings, car.step)
    training = sarsa.learn(w, 0, settings)
    assert training.lengths.tolist() == lengths
    np.testing.assert_allclose(training.policy.weights, weights, atol=1e-4 * abs(weights).max())


def test_sarsa_with_goal_feature_matches_plain_loop():
    settings = sarsa.Settings(episodes=16, goal_feature=0.3, alpha=0.15, lam=0.8)
    w = np.append(-np.ones(32), 0.5)
    weights, lengths = reference_sarsa.train(w, settings, car.step)
    training = sarsa.learn(w, 0, settings)
    assert min(lengths) < 500
    assert training.lengths.tolist() == lengths
    np.testing.assert_allclose(training.policy.weights, weights, atol=1e-3 * abs(weights).max())


@pytest.mark.parametrize("goal_reward", [-1, 0, 50])
def test_expert_receives_true_reward_with_any_features(goal_reward):
    settings = sarsa.Settings(
        normalize=False, alpha=0.02, episodes=30, start=(0.45, 0.48), goal_reward=goal_reward
    )
    weights, lengths = reference_sarsa.train(None, settings, car.step)
    training = sarsa.learn(None, 0, settings)
    assert min(lengths) < 500
    assert training.lengths.tolist() == lengths
    np.testing.assert_allclose(training.policy.weights, weights, atol=1e-3 * abs(weights).max())


@pytest.mark.parametrize("solver", ["sarsa", "value_iteration"])
def test_goal_reward_does_not_affect_apprentice(solver):
    default, with_bonus = (
        hw13.run(hw13.Settings(iterations=4, goal_reward=reward, solver=solver), 0, car.swinging_expert)
        for reward in (-1, 1000)
    )
    assert default.reached.any()
    assert (default.etas == with_bonus.etas).all()


@pytest.mark.parametrize("solver", ["sarsa", "value_iteration"])
def test_start_applies_to_every_episode(solver):
    settings = hw13.Settings(
        start=(-0.45, -0.45), iterations=2, solver=solver, normalize=False, bias=True, alpha=0.02
    )
    for expert in None, car.swinging_expert:
        run = hw13.run(settings, 0, expert)
        for policy, eta in (run.expert, run.eta_expert), (run.policies[2], run.etas[2]):
            states = car.trajectory(policy, (-0.45, 0))
            expected = sum(
                0.99**t * compute_features(*state, settings) for t, state in enumerate(states[:-1])
            )
            assert eta == pytest.approx(expected, abs=1e-3)


def test_value_iteration_uses_true_reward_with_any_features():
    def compute_steps(**changes):
        settings = sarsa.Settings(**changes)
        return sarsa.evaluate(planner.plan(sarsa.true_reward(settings), settings), 200).steps

    best = compute_steps()
    assert best == pytest.approx(98, abs=1.5)
    assert compute_steps(normalize=False) == pytest.approx(best, abs=0.2)
    assert compute_steps(normalize=False, bias=True) == pytest.approx(best, abs=0.2)
    assert compute_steps(goal_reward=-1000) == 500  # avoiding the goal has the return −100


def test_episode_runs_as_plain_python():
    settings = sarsa.Settings(episodes=1, max_steps=80)
    rules, rng = (
        sarsa.Rules(settings.gamma, settings.lam, settings.epsilon, settings.max_steps),
        np.random.default_rng(0),
    )
    theta, steps = sarsa.episode(
        np.zeros((3, 32)), -np.ones(32), 0, rbf.basis(settings), settings.alpha, rules, rng
    )
    assert steps == 80
    np.testing.assert_allclose(theta, reference_sarsa.train(-np.ones(32), settings, car.step)[0], atol=1e-4)


def test_goal_feature_sums_over_absorbing_state():
    features, states = rbf.Features(goal_feature=0.3), car.trajectory(car.swinging_expert)
    extended = np.vstack([states, np.tile(states[-1], (3000, 1))])
    expected = 0.99 ** np.arange(len(extended)) @ rbf.phi(extended, features)
    assert rbf.feature_expectations([states], features) == pytest.approx(expected, abs=1e-3)
    assert rbf.feature_expectations([states[:50]], features)[-1] == 0


def test_value_iteration_matches_best_two_switch_policy():
    def compute_min_steps(x):
        """Search all action sequences that reverse their direction twice."""
        plans = [(a, t1, t2) for a in (-1, 1) for t1 in range(45) for t2 in range(t1, t1 + 55)]
        a, t1, t2 = np.transpose(plans)
        x, v = np.full(len(plans), x), np.zeros(len(plans))
        for t in range(500):
            v = np.clip(
                v + 0.001 * np.where((t < t1) | (t >= t2), a, -a) - 0.0025 * np.cos(3 * x), -0.07, 0.07
            )
            x, v = np.maximum(x + v, -1.2), v * (x + v > -1.2)
            if x.max() >= 0.5:
                return t + 1

    settings = sarsa.Settings()
    policy = planner.plan(sarsa.true_reward(settings), settings)
    starts = np.linspace(-0.595, -0.405, 20)
    steps = [len(car.trajectory(policy, (x, 0))) - 1 for x in starts]
    assert np.mean(steps) == pytest.approx(np.mean([compute_min_steps(x) for x in starts]), abs=1.5)
    assert sarsa.evaluate(policy, 2000).steps == pytest.approx(np.mean(steps), abs=1.5)


def test_truncation_bootstraps_and_goal_terminates():
    truncated = sarsa.learn(settings=sarsa.Settings(max_steps=1, episodes=20_000, alpha=0.5, gamma=0.9))
    assert truncated.policy.q((-0.5, 0)).max() == pytest.approx(-1 / (1 - 0.9), rel=0.02)
    policy = sarsa.learn().policy
    assert policy.q(car.trajectory(policy)[-2]).max() > -10


def test_true_reward_weights_train_same_policy_as_true_reward():
    by_w = sarsa.learn(sarsa.true_reward(sarsa.Settings())).policy.weights
    np.testing.assert_allclose(sarsa.learn(None).policy.weights, by_w)


@pytest.mark.parametrize(
    "trained_on", [None, np.random.default_rng(3).normal(size=32)], ids=["expert", "apprentice"]
)
def test_eta_gives_discounted_return_of_any_reward(trained_on):
    policy, w = sarsa.learn(trained_on).policy, np.random.default_rng(0).normal(size=32)
    for seed in range(3):
        states = car.trajectory(policy, car.first_state(car.START, np.random.default_rng(seed)))
        expected = sum(
            0.99**t * w @ compute_features(*state, policy.settings) for t, state in enumerate(states[:-1])
        )
        evaluation = sarsa.evaluate(policy, 1, seed)
        assert (evaluation.steps, evaluation.reached) == (len(states) - 1, states[-1, 0] >= 0.5)
        assert w @ evaluation.eta == pytest.approx(expected, abs=1e-3)
        assert w @ rbf.feature_expectations([states]) == pytest.approx(expected, abs=1e-3)


def test_zero_weights_act_at_random():
    policy = sarsa.Policy(np.zeros((3, 32)), sarsa.Settings())
    actions = [policy(x, 0.01) for x in np.linspace(-1, 0, 600)]
    assert np.bincount(np.add(actions, 1)).min() > 150


@pytest.mark.parametrize("seed", range(5))
def test_divergence_error_names_alpha(seed):
    with pytest.raises(ValueError, match=r"diverged: .* set alpha below 5"):
        sarsa.learn(None, seed, sarsa.Settings(alpha=5))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [-1] * 32),
        ({"bias": True, "goal_feature": 0.3}, [-1] * 32 + [0, 0]),
        ({"normalize": False, "bias": True}, [0] * 32 + [-1]),
        ({"normalize": False}, None),
        ({"goal_reward": 0}, None),
    ],
)
def test_true_reward_weights(changes, expected):
    np.testing.assert_equal(sarsa.true_reward(sarsa.Settings(**changes)), expected)
