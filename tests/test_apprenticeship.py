import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import minimize

from hw_lib import hw13, sarsa
from hw_lib import mountain_car as car
from hw_lib.apprenticeship import METHODS, closest_mixture, learn, project, run_apprenticeship
from hw_lib.studies.apprentices import steps
from hw_lib.studies.apprentices.variants import MountainCarRuns

HELD_OUT_SEEDS = range(500, 516)
entries = st.integers(-50, 50).map(lambda n: n / 10)


def create_gridworld(side=4, gamma=0.9):
    """Return functions for η of a policy and for the optimal policy, with one feature for each cell."""
    n = side * side
    transitions = np.zeros((4, n, n))
    for a, (down, right) in enumerate([(0, 1), (1, 0), (0, -1), (-1, 0)]):
        for s in range(n):
            row, column = np.clip([s // side + down, s % side + right], 0, side - 1)
            transitions[a, s, side * row + column] = 1
    transitions = 0.7 * transitions + 0.3 * transitions.mean(axis=0)

    def compute_eta(policy):
        return np.linalg.solve(np.eye(n) - gamma * transitions[policy, np.arange(n)].T, np.eye(n)[0])

    def solve(w):
        v = np.zeros(n)
        for _ in range(300):
            v = w + gamma * (transitions @ v).max(axis=0)
        policy = (transitions @ v).argmax(axis=0)
        return policy, compute_eta(policy)

    return compute_eta, solve


@given(arrays(float, (3, 5), elements=entries))
def test_projection_residual_is_orthogonal_and_nonincreasing(points):
    eta_bar, eta, target = points
    projected = project(eta_bar, eta, target)
    assert (target - projected) @ (eta - eta_bar) == pytest.approx(0, abs=1e-9)
    assert np.linalg.norm(target - projected) <= np.linalg.norm(target - eta_bar) + 1e-12


def test_projection_is_not_clipped_by_default():
    assert project([0, 0], [1, 0], [3, 1]) == pytest.approx([3, 0])
    assert project([1, 2], [1, 2], [3, 1]) == pytest.approx([1, 2])


@given(
    arrays(float, st.tuples(st.integers(2, 12), st.integers(1, 6)), elements=entries),
    st.sampled_from([1e-6, 1, 1e6]),
)
def test_closest_mixture_meets_optimality_conditions(points, scale):
    target, etas = points[0], points[1:]
    weights = closest_mixture(scale * etas, scale * target)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert ((etas - weights @ etas) @ (target - weights @ etas)).max() < 1e-8


def test_closest_mixture_handles_repeated_policies():
    etas = [[-1, 1, 0], [-1, -1, 2], [-2, 1, 0], [-2, 1, -1], [2, -2, -2], [-1, 1, 0], [-2, 2, 0]]
    etas, target = 1e-6 * (np.array(etas) / 10), 1e-6 * (np.array([2, 1, -1]) / 10)
    closest = closest_mixture(etas, target) @ etas
    assert ((etas - closest) @ (target - closest)).max() < 1e-20


def test_closest_mixture_is_dual_to_maximum_margin():
    etas, target = np.random.default_rng(0).random((6, 4)), np.full(4, 1.2)
    constraints = {"type": "ineq", "fun": lambda z: [*((target - etas) @ z[1:] - z[0]), 1 - z[1:] @ z[1:]]}
    margin, *w = minimize(lambda z: -z[0], np.full(5, 0.1), constraints=constraints, tol=1e-12).x
    residual = target - closest_mixture(etas, target) @ etas
    assert residual == pytest.approx(margin * np.array(w), abs=1e-5)


@pytest.mark.parametrize("method", ["projection", "max_margin"])
def test_exact_solver_converges_to_expert(method):
    compute_eta, solve = create_gridworld()
    true_w = np.random.default_rng(0).normal(size=16)
    target, start = solve(true_w)[1], np.full(16, 2)
    result = learn(target, compute_eta(start), solve, method, 1000, 0.02, start)
    assert (np.diff(result.distances) < 0).all()
    assert result.distances[-1] <= 0.02 < result.distances[-2]
    assert "tolerance" in result.stopped
    assert ((result.coefficients > 0) & (result.coefficients <= 1 + 1e-9)).all()
    returns = np.array([true_w @ compute_eta(policy) for policy in result.policies])
    values = np.array([mu @ returns[: len(mu)] for mu in result.mixtures()])
    assert true_w @ target - values[0] > 1
    assert (true_w @ target - values <= np.linalg.norm(true_w) * result.distances + 1e-9).all()
    assert (result.distances <= 2**0.5 / (1 - 0.9) / np.sqrt(1 + np.arange(len(values)))).all()
    assert len(steps.sheet_plot(result).axes[0].lines[0].get_ydata()) == len(values)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", METHODS)
def test_degenerate_loop_terminates_with_reason(method):
    matched = learn([1, 2], [1, 2], None, method)
    assert (matched.distances.tolist(), matched.mixture.tolist()) == ([0], [1])
    assert "tolerance" in matched.stopped
    stalled = learn([1, 2], [1, 0], lambda w: (None, [1, 0]), method, 3)
    assert stalled.distances == pytest.approx([2] * 4)
    assert "iteration limit" in stalled.stopped


def test_mixtures_are_optimal_at_every_iteration():
    run = hw13.run(seed=3)
    closest = [closest_mixture(run.etas[:n], run.eta_expert) @ run.etas[:n] for n in range(1, 52)]
    np.testing.assert_allclose([mu @ run.etas[: len(mu)] for mu in run.mixtures()], closest, atol=1e-8)
    assert run.mixture_steps[-1] == run.apprentice_steps
    successful = np.eye(51)[[i for i in range(51) if run.fresh(np.eye(51)[i]).reached == 1]]
    assert all(run.fresh(successful[:n].mean(axis=0)).reached == 1 for n in range(1, len(successful)))
    assert (run.mixture_steps[0], run.mixture_reached[0]) == (500, 0)


def test_clipping_averaging_and_closest_policy():
    assert project([0, 0], [1, 0], [3, 1], clip=True) == pytest.approx([1, 0])
    assert project([0, 0], [1, 0], [-3, 1], clip=True) == pytest.approx([0, 0])
    etas = iter([[4, 0], [1, 2], [7, 2]])
    result = learn([1, 1], [0, 0], lambda w: (None, next(etas)), "average", 3)
    assert result.eta_bars[-1] == pytest.approx([3, 1])
    assert result.closest == 2


def test_defaults_match_sheet():
    s = hw13.Settings()
    assert (s.demonstrations, s.evaluations, s.episodes, s.max_steps, s.iterations) == (50, 50, 100, 500, 50)


def test_stop_early_truncates_run_at_termination():
    complete, truncated = hw13.run(), hw13.run(hw13.Settings(stop_early=True))
    assert len(complete.steps) == len(complete.reached) == len(complete.distances) == 51
    assert (truncated.steps == complete.steps[: complete.close_at + 1]).all()
    assert truncated.distances[-1] <= 0.05 * truncated.distances[0] < truncated.distances[-2]


def test_default_settings_succeed_on_held_out_seeds():
    runs = hw13.run_many(hw13.Settings(), HELD_OUT_SEEDS)
    assert min(run.expert_reached for run in runs) > 0.9  # an expert may fail from a few initial states
    assert np.median([run.expert_steps for run in runs]) <= 112
    ratios = [run.apprentice_steps / run.expert_steps for run in runs]
    assert (np.percentile(ratios, [50, 90]) <= [1.10, 1.25]).all()


def test_best_variant_meets_targets_on_held_out_seeds():
    assert not set(hw13.BEST.changes()) & {"episodes", "max_steps", "demonstrations", "iterations", "solver"}
    runs = hw13.run_many(hw13.BEST, HELD_OUT_SEEDS)
    assert np.mean([run.reached[1:] < 0.5 for run in runs]) <= 0.02
    assert np.median([run.steps[-10:] / run.expert_steps for run in runs]) <= 1.03
    assert MountainCarRuns(runs).closest <= 1.02


@pytest.mark.parametrize(("expert", "seed_count"), [(car.slow_expert, 32), (car.swinging_expert, 8)])
def test_best_variant_matches_expert_steps(expert, seed_count):
    runs = hw13.run_many(hw13.BEST, range(500, 500 + seed_count), expert)
    assert 0.9 <= MountainCarRuns(runs).closest <= 1.1


def test_failing_expert_gives_failing_policies_and_no_ratio():
    variant = MountainCarRuns(hw13.run_many(hw13.BEST, HELD_OUT_SEEDS[:4], car.timid_expert))
    assert variant.missing > 0.9
    assert np.isnan([variant.closest, variant.late]).all()


@pytest.mark.parametrize("settings", [hw13.Settings(), hw13.BEST])
def test_random_rewards_mostly_fail_unless_shifted_negative(settings):
    def compute_success_rate(shift):
        rng = np.random.default_rng(500)
        ws = rng.uniform(-1, 1, (48, settings.size))
        ws[:, :32] -= shift * ws.max(axis=1, keepdims=True)
        return np.mean(
            [sarsa.evaluate(sarsa.learn(w, rng, settings).policy, 10, rng).reached >= 0.5 for w in ws]
        )

    assert compute_success_rate(shift=False) < 0.4
    assert compute_success_rate(shift=True) > 0.7


def test_value_iteration_meets_convergence_bound():
    run = hw13.run(hw13.Settings(solver="value_iteration", stop_early=True), 500)
    w, d = run.rewards, run.etas[1:] - run.eta_bars[:-1]
    ww, wd, dd = (w * w).sum(axis=1), (w * d).sum(axis=1), (d * d).sum(axis=1)
    assert (wd >= ww).all()
    assert run.distances[1:] ** 2 == pytest.approx(ww - wd**2 / dd)
    assert (run.distances[1:] ** 2 <= ww * (1 - ww / dd)).all()


def test_failure_rate_counts_only_policies_before_termination():
    runs = hw13.run_many(hw13.Settings(stop_early=True), range(4))
    proportions = [np.mean(run.reached[1 : run.close_at + 1] < 0.5) for run in runs]
    assert MountainCarRuns(runs).missing == pytest.approx(np.mean(proportions))


def test_divergence_raises_unless_not_strict():
    settings = hw13.Settings(alpha=5, iterations=2)
    with pytest.raises(ValueError, match="diverged"):
        hw13.run(settings)
    run = hw13.run(settings, strict=False)
    assert (run.diverged > 0, run.expert_reached, run.expert.weights.any()) == (True, 0, False)


def test_equal_settings_give_equal_results():
    settings = hw13.Settings(iterations=2)
    expert = sarsa.learn(None, 0, settings).policy
    assert (hw13.run(settings, 0, expert).etas == hw13.run(replace(settings), 0, expert).etas).all()


def test_loop_yields_weights_policy_evaluation_and_projection():
    def evaluate(policy):
        return SimpleNamespace(eta=2 * np.eye(2)[policy])

    first, second = run_apprenticeship(np.array([1.0, 0.5]), np.zeros(2), np.argmax, evaluate, 2)
    assert (first.w.tolist(), first.policy, first.eta_bar.tolist()) == ([1, 0.5], 0, [1, 0])
    assert (second.w.tolist(), second.policy, second.evaluation.eta.tolist()) == ([0, 0.5], 1, [0, 2])
    assert second.eta_bar == pytest.approx([0.8, 0.4])


def test_default_run_imports_no_unused_module():
    code = """
import sys
from hw_lib import hw13
hw13.run(hw13.Settings(iterations=1))
unused = {"hw_lib.planner", "hw_lib.recordings", "hw_lib.tabular", "scipy.optimize", "pandas", "joblib"}
assert not unused & set(sys.modules), unused & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
