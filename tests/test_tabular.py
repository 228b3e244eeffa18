import dataclasses

import gymnasium
import numpy as np
import pytest

from hw_lib import apprenticeship, tabular
from hw_lib.tabular import END, MDP

CORRIDOR, LAKE = tabular.short_corridor(), tabular.frozen_lake()
UNIFORM = np.full((16, 4), 0.25)


def load_toy_text(name, gamma):
    env = gymnasium.make(max(id for id in gymnasium.registry if id.startswith(f"{name}-v"))).unwrapped
    return tabular.from_table(env.P, env.initial_state_distrib, gamma)


def create_random_mdp(seed):
    rng = np.random.default_rng(seed)
    shape = states, _, outcomes = tuple(rng.integers(1, (30, 5, 4)))
    successors = rng.integers(END if seed % 2 else 0, states, shape)
    chances, start = rng.dirichlet(np.ones(outcomes), shape[:2]), rng.dirichlet(np.ones(states))
    return MDP(chances, successors, rng.normal(size=shape), start, rng.choice([0.5, 0.9, 0.999]))


def solve_values(mdp, policy, rewards=None):
    """Solve (I − γP) V = r, built by plain loops."""
    n = len(policy)
    matrix, r = np.eye(n), np.zeros(n)
    for s, a, k in np.ndindex(mdp.chances.shape):
        probability = policy[s, a] * mdp.chances[s, a, k]
        r[s] += probability * (mdp.rewards[s, a, k] if rewards is None else rewards[s])
        if mdp.successors[s, a, k] != END:
            matrix[s, mdp.successors[s, a, k]] -= mdp.gamma * probability
    return np.linalg.solve(matrix, r)


@pytest.mark.parametrize("p", [1e-200, 1e-13, 0.05, 2 - 2**0.5, 0.9])
def test_corridor_matches_closed_form_for_long_episodes(p):
    assert tabular.values(CORRIDOR, [[1 - p, p]] * 3)[0] == pytest.approx(-2 * (2 - p) / (p * (1 - p)), 1e-12)


def test_corridor_gradient_vanishes_at_optimum():
    assert tabular.gradient(CORRIDOR, [[2**0.5 - 1, 2 - 2**0.5]] * 3) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("gamma", "best"), [(0.99, 0.542026), (0.9, 0.068891), (1, 14 / 17)])
def test_frozen_lake_optimum(gamma, best):
    assert tabular.optimum(tabular.frozen_lake(gamma)) == pytest.approx(best, abs=1e-6)


def test_frozen_lake_matches_gymnasium():
    expected, v = load_toy_text("FrozenLake", 0.99), np.random.default_rng(0).random(16)
    np.testing.assert_allclose(tabular.action_values(LAKE, v), tabular.action_values(expected, v))


@pytest.mark.parametrize("seed", range(30))
def test_values_and_feature_expectations_match_linear_solve(seed):
    mdp, rng = create_random_mdp(seed), np.random.default_rng(seed)
    states, actions = mdp.shape
    policy, phi = rng.dirichlet(np.ones(actions), states), rng.normal(size=(states, 3))
    assert tabular.values(mdp, policy) == pytest.approx(solve_values(mdp, policy))
    eta = [mdp.start @ solve_values(mdp, policy, feature) for feature in phi.T]
    assert tabular.feature_expectations(mdp, policy, phi) == pytest.approx(eta)
    by_action = np.repeat(phi[:, None], actions, axis=1)
    assert tabular.feature_expectations(mdp, policy, by_action) == pytest.approx(eta)


@pytest.mark.parametrize("seed", range(60))
def test_value_iteration_finds_optimum_from_any_initial_values(seed):
    mdp, rng = create_random_mdp(seed), np.random.default_rng(seed)
    reward = rng.normal(size=mdp.shape[0]) if seed % 3 else None
    v = tabular.value_iteration(mdp, reward=reward)
    assert tabular.action_values(mdp, v, reward).max(axis=1) == pytest.approx(v)
    assert solve_values(mdp, tabular.greedy(mdp, v, reward), reward) == pytest.approx(v)
    approximate = tabular.value_iteration(mdp, 100 * rng.normal(size=len(v)), 1e-6, reward)
    assert np.abs(approximate - v).max() <= 1e-6 * np.abs(v).max() / (1 - mdp.gamma)


def test_value_iteration_without_rewards_converges_to_zero():
    for gamma in 0.999, 1:
        v = tabular.value_iteration(tabular.frozen_lake(gamma), np.ones(16), reward=np.zeros(16))
        assert v == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("cost", "best"), [(2, 0), (0.25, 0.75)])
def test_zero_reward_cycle_preserves_no_overestimate(cost, best):
    """States 0 and 1 form a cycle without rewards. Leaving it gives the reward 1, and then −`cost`."""
    moves = [[(1, 0, False), (2, 1, False)], [(0, 0, False)] * 2, [(2, -cost, True)] * 2]
    table = [[[(1, *move)] for move in row] for row in moves]
    assert tabular.optimum(tabular.from_table(table, gamma=1)) == best


@pytest.mark.filterwarnings("error")
def test_absorbing_state_needs_no_terminated_flag():
    mdp = tabular.from_table({0: {0: [(1, 1, -1, False)]}, 1: {0: [(1, 1, 0, False)]}}, gamma=1)
    assert tabular.values(mdp, [[1], [1]]).tolist() == [-1, 0]
    assert tabular.optimum(mdp) == -1
    assert tabular.gradient(mdp, [[1], [1]]).tolist() == [0, 0]


@pytest.mark.filterwarnings("error")
def test_nonterminating_episodes_have_infinite_value():
    assert tabular.values(CORRIDOR, [[0, 1]] * 3).tolist() == [-np.inf, -np.inf, -1]
    with pytest.raises(ValueError, match="never terminate"):
        tabular.gradient(CORRIDOR, [[0, 1]] * 3)
    positive_cycle = tabular.from_table({0: {0: [(1, 0, 1, False)]}}, gamma=1)
    assert tabular.values(positive_cycle, [[1]]).tolist() == [np.inf]
    assert tabular.optimum(positive_cycle) == np.inf
    mixed_cycle = tabular.from_table({0: {0: [(1, 1, 1, False)]}, 1: {0: [(1, 0, -1, False)]}}, gamma=1)
    with pytest.raises(ValueError, match="positive and negative rewards"):
        tabular.values(mixed_cycle, [[1], [1]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("length", [1, 3])
def test_positive_reward_cycle_has_infinite_optimum(length):
    table = {s: {0: [(1, (s + 1) % length, 1, False)], 1: [(1, 0, 0, True)]} for s in range(length)}
    assert tabular.optimum(tabular.from_table(table, gamma=1)) == np.inf


@pytest.mark.parametrize("terminates", [True, False], ids=["terminal goal", "absorbing goal"])
def test_undiscounted_greedy_policy_avoids_cycles(terminates):
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False).unwrapped.P
    table = [[[(*row[0][:3], row[0][3] and terminates)] for row in lake[s].values()] for s in range(16)]
    mdp = tabular.from_table(table, gamma=1)
    assert (
        tabular.values(mdp, tabular.greedy(mdp, tabular.value_iteration(mdp)))[0] == tabular.optimum(mdp) == 1
    )


@pytest.mark.parametrize(("name", "best"), [("CliffWalking", -13), ("Taxi", 7.93)])
def test_undiscounted_toy_text(name, best):
    mdp = load_toy_text(name, 1)
    assert tabular.optimum(mdp) == pytest.approx(best)
    greedy = tabular.greedy(mdp, tabular.value_iteration(mdp))
    assert tabular.average_over_start(mdp, tabular.values(mdp, greedy)) == pytest.approx(best)


def test_apprenticeship_on_gridworld_recovers_expert_return():
    size, rng = 8, np.random.default_rng(0)
    cells = np.argwhere(np.ones((size, size)))
    neighbors = np.clip(cells[:, None] + [(0, 1), (1, 0), (0, -1), (-1, 0)], 0, size - 1) @ [size, 1]
    shape, phi = (64, 4, 4), np.eye(16)[cells // 2 @ [4, 1]]
    chances, successors = np.broadcast_to(0.7 * np.eye(4) + 0.075, shape), neighbors[:, None].repeat(4, 1)
    w = rng.normal(size=16)
    mdp = MDP(chances, successors, np.broadcast_to((phi @ w)[:, None, None], shape), np.full(64, 1 / 64), 0.9)
    expert, uniform = tabular.greedy(mdp, tabular.value_iteration(mdp)), np.full((64, 4), 0.25)
    etas = [tabular.feature_expectations(mdp, policy, phi) for policy in (expert, uniform)]

    result = apprenticeship.learn(*etas, tabular.solver(mdp, phi), iterations=100, policy_0=uniform)
    returns = np.array([mdp.start @ solve_values(mdp, policy) for policy in result.policies])
    assert result.distances[-1] < 0.02 * result.distances[0]
    assert result.mixture @ returns == pytest.approx(tabular.optimum(mdp), rel=0.01)


def test_solver_ignores_true_reward():
    w, phi = np.random.default_rng(0).normal(size=16), np.eye(16)
    other = dataclasses.replace(LAKE, rewards=-100 * LAKE.rewards)
    assert (tabular.solver(LAKE, phi)(w)[0] == tabular.solver(other, phi)(w)[0]).all()


def test_probabilities_may_be_rounded_to_four_decimals():
    rounded = dataclasses.replace(LAKE, chances=LAKE.chances.round(4))
    assert tabular.optimum(rounded) == pytest.approx(tabular.optimum(LAKE))


def test_mdp_arrays_are_read_only_copies():
    successors = LAKE.successors.copy()
    mdp = dataclasses.replace(LAKE, successors=successors)
    successors[:] = 99
    assert (mdp.successors == LAKE.successors).all()
    with pytest.raises(ValueError, match="read-only"):
        mdp.successors[0] = 99


TERMINAL = [(1, 0, 0, True)]
LARGE = MDP(np.ones((5001, 1, 1)), np.full((5001, 1, 1), END), np.ones((5001, 1, 1)), 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: tabular.from_table({0: {0: [(1, 1, 0, False)]}, 1: {0: TERMINAL, 1: TERMINAL}}),
            "same actions",
        ),
        (lambda: tabular.from_table({1: {0: TERMINAL}}), "states 0, 1"),
        (lambda: tabular.from_table({}), "states 0, 1"),
        (lambda: tabular.from_table({0: {0: TERMINAL, 1: []}}), r"table\[0\]\[1\]"),
        (lambda: tabular.from_table({0: {0: [(1, 0, 0)]}}), r"table\[0\]\[0\]"),
        (lambda: tabular.from_table({0: {0: [(0.5, 0, 0, True)]}}), r"table\[0\]\[0\] .* sum to 1"),
        (lambda: tabular.from_table({0: {0: [(1, 7, 0, False)]}}), "next states"),
        (lambda: tabular.from_table({0: {0: TERMINAL}}, start=1), "start"),
        (lambda: tabular.from_table(dict.fromkeys(range(4001), {0: TERMINAL})), "4,000"),  # noqa: RUF024
        (lambda: tabular.values(LAKE, np.ones((16, 4))), r"\(states, actions\).* sum to 1"),
        (lambda: tabular.values(LAKE, np.ones((16, 1), int)), r"probabilities .* shape \(16, 4\)"),
        (lambda: tabular.values(LAKE, [1] * 16), r"probabilities .* shape \(16, 4\)"),
        (lambda: tabular.gradient(LAKE, np.tile([2, -1, 0, 0], (16, 1))), "probabilities"),
        (lambda: dataclasses.replace(LAKE, features=np.ones((3, 2, 1))), r"features .* \(16, 4, n\)"),
        (lambda: dataclasses.replace(LAKE, successors=LAKE.successors + 2), "successors"),
        (lambda: dataclasses.replace(LAKE, rewards=LAKE.rewards * np.nan), "rewards"),
        (lambda: dataclasses.replace(LAKE, start=np.ones(16)), "start"),
        (lambda: dataclasses.replace(LAKE, gamma=1.1), "gamma"),
        (lambda: tabular.gradient(dataclasses.replace(LAKE, features=None), UNIFORM), "with features"),
        (lambda: tabular.value_iteration(LAKE, np.zeros(15)), "v must"),
        (lambda: tabular.value_iteration(LAKE, reward=np.zeros((16, 3))), "reward must"),
        (lambda: tabular.solver(LAKE, np.eye(15)), "phi must"),
        (lambda: tabular.solver(CORRIDOR, np.eye(3)), "gamma must be below 1"),
        (lambda: tabular.values(LARGE, np.ones((5001, 1))), "5,000"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
