from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hw_lib import cartpole, hw09
from hw_lib.finite_differences import NormalizedStep, Rprop, Settings, ascend, gradient, run_gradient_ascent
from hw_lib.studies.exercise1 import Comparison

numbers = st.integers(-1000, 1000).map(lambda n: n / 10)


def run_reference_rprop(gradients, cap):
    theta, alpha, previous = 0.0, 0.5, 0.0
    for g in gradients:
        if g * previous > 0:
            alpha, previous = 1.2 * alpha, g
        elif g * previous < 0:
            alpha, previous = 0.5 * alpha, 0.0
        else:
            previous = g
        theta += alpha * np.sign(g)
        if cap:
            alpha = min(max(alpha, cap[0]), cap[1])
    return theta


@given(st.lists(numbers, min_size=1, max_size=8), numbers, st.booleans(), st.integers(0, 999))
def test_estimator_is_exact_on_linear_objective(coefficients, offset, intercept, seed):
    settings = Settings(intercept=intercept, iterations=1)
    run = ascend(lambda thetas: thetas @ coefficients + offset, np.ones(len(coefficients)), settings, seed)
    assert run.returns[0] == pytest.approx(sum(coefficients) + offset, abs=1e-9)
    assert run.gradients[0] == pytest.approx(coefficients, abs=1e-8)


def test_gradient_solves_normal_equations():
    deltas, delta_J = np.random.default_rng(0).random((20, 4)), np.arange(20.0)
    assert gradient(deltas, delta_J) == pytest.approx(np.linalg.inv(deltas.T @ deltas) @ deltas.T @ delta_J)
    design = np.column_stack([np.vstack([np.zeros(4), deltas]), np.ones(21)])
    assert gradient(deltas, delta_J, True) == pytest.approx((np.linalg.pinv(design) @ [0, *delta_J])[:4])


def test_derived_covariance_matches_sample():
    rng = np.random.default_rng(0)
    deltas, errors = rng.uniform(0, 0.2, (20, 4)), rng.normal(size=(5000, 21))
    sampled = np.cov([gradient(deltas, error[1:] - error[0]) for error in errors], rowvar=False)
    common = np.linalg.pinv(deltas).sum(axis=1)
    assert sampled == pytest.approx(np.linalg.inv(deltas.T @ deltas) + np.outer(common, common), abs=1.2)


def test_rprop_subclass_obeys_cap():
    class CustomRprop(Rprop):
        pass

    custom, built_in = (
        hw09.run(hw09.Settings(update=u, cap=(0.25, 5), iterations=40)) for u in (CustomRprop, "rprop")
    )
    assert custom.step_sizes.min() == 0.25
    assert (custom.thetas == built_in.thetas).all()


def test_known_rprop_steps():
    rule, thetas = Rprop(), [[0.0]]
    for g in 2, 3, -1, -4, -1, 0, 5:
        thetas.append(rule.step(thetas[-1], [g]))
    assert np.ravel(thetas[1:]) == pytest.approx([0.5, 1.1, 0.8, 0.5, 0.14, 0.14, 0.5])


@given(st.lists(st.tuples(numbers, st.integers(-1, 1)), max_size=40), st.sampled_from([None, (0.2, 0.7)]))
def test_rprop_matches_sheet_in_each_dimension_at_any_scale(gradients, cap):
    rule, theta = Rprop(cap=cap), np.zeros(2)
    for g in gradients:
        theta = rule.step(theta, np.multiply(g, 1e-200))
    assert theta == pytest.approx([run_reference_rprop([g[i] for g in gradients], cap) for i in range(2)])


def test_random_signs_shrink_rprop_as_derived():
    rule, rng = Rprop(), np.random.default_rng(0)
    for _ in range(300):
        rule.step(np.zeros(500), rng.normal(size=500))
    assert np.log(rule.alpha / 0.5).mean() == pytest.approx(100 * np.log(0.6), rel=0.03)


def test_rprop_on_unbounded_objective_raises_unless_capped():
    def objective(thetas):
        return thetas[:, 0]

    with pytest.raises(ValueError, match=r"diverged.*cap"):
        ascend(objective, [0], Settings(update="rprop", iterations=5000))
    capped = ascend(objective, [0], Settings(update="rprop", iterations=500, cap=(0.01, 5)))
    assert capped.thetas[-1] < 500 * 1.2 * 5


def test_normalized_step_has_length_alpha():
    assert NormalizedStep().step([1, 1], [3e-200, -4e-200]) == pytest.approx([1.3, 0.6])


@pytest.mark.parametrize(("update", "error"), [("normalized", 0.5), ("rprop", 0.01)])
def test_ascent_finds_maximum_of_quadratic(update, error):
    settings = Settings(update=update, perturbation_range=(-0.01, 0.01))
    run = ascend(lambda thetas: -((thetas - [3, -2]) ** 2).sum(axis=1), [0, 0], settings)
    assert run.thetas[-1] == pytest.approx([3, -2], abs=error)
    assert run.returns.shape == (201,)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("update", ["normalized", "rprop"])
@pytest.mark.parametrize("intercept", [False, True])
def test_theta_is_constant_when_no_episode_fails(update, intercept):
    run = hw09.run(hw09.Settings(theta0=(1, 2, 30, 15), iterations=3, update=update, intercept=intercept))
    assert not run.gradients.any()
    assert (run.thetas == (1, 2, 30, 15)).all()


def test_defaults_match_sheet():
    s = hw09.Settings()
    assert (s.variance, s.perturbation_range, s.gamma, s.perturbations) == (0.5, (0, 0.2), 1, 20)
    assert (s.episodes, s.step_size, s.max_steps, s.iterations, s.start) == (20, 0.5, 5000, 200, (0, 0, 0, 0))


def test_rprop_with_shared_noise_succeeds_on_held_out_seeds():
    variant = Comparison({"": hw09.Settings(update="rprop", shared_noise=True)}, range(500, 564))[""]
    assert variant.rate.share >= 31 / 32
    assert variant.median_k <= 25


def test_rprop_with_shared_noise_rarely_collapses():
    runs = hw09.run_many(hw09.Settings(update="rprop", shared_noise=True, iterations=80), range(500, 532))
    assert sum(run.returns[-1] >= 4900 for run in runs) >= 28


def test_rprop_ignores_gradient_magnitude():
    run = ascend(lambda thetas: thetas @ [1e6, 1], [0, 0], Settings(update="rprop", iterations=10))
    assert run.thetas[-1, 0] == run.thetas[-1, 1] > 5


class Adam:
    def __init__(self, step_size):
        self.step_size, self.m, self.v, self.t = step_size, 0, 0, 0

    def step(self, theta, g):
        self.m, self.v, self.t = 0.9 * self.m + 0.1 * g, 0.999 * self.v + 0.001 * g**2, self.t + 1
        theta += self.step_size * self.m / (1 - 0.9**self.t) / (np.sqrt(self.v / (1 - 0.999**self.t)) + 1e-8)
        return theta


def test_user_rule_is_created_per_run_and_may_update_in_place():
    settings = hw09.Settings(update=Adam, iterations=5)
    first, _, repeated = hw09.run_many(settings, [0, 1, 0])
    assert (first.thetas == repeated.thetas).all()
    assert not first.thetas[0].any()
    assert first.thetas[1] == pytest.approx(0.5 * np.sign(first.gradients[0]))  # Adam's first step


def test_comparison_runs_are_prefixes_of_complete_runs():
    comparison = Comparison({"Adam": hw09.Settings(update=Adam, iterations=3), "best": hw09.BEST}, [4, 5])
    run = comparison["best"].runs[0]
    assert (run.thetas == hw09.run(hw09.BEST, 4).thetas[: len(run.thetas)]).all()
    assert comparison["best"].success_iterations[0] == len(run.thetas) - 1
    assert list(map(str, comparison.table().rows[0])) == ["Adam", "0 of 2 (0–66%)", "–", "–"]
    assert len({line.get_color() for line in comparison.figure().axes[0].lines}) == 2


def test_best_variant_is_sample_efficient_on_held_out_seeds():
    costs = []
    for run in hw09.run_many(replace(hw09.BEST, iterations=40), range(500, 628)):
        successes = (
            k for k, theta in enumerate(run.thetas) if cartpole.returns(theta, 100, 1).mean() >= 4900
        )
        costs.append(next(successes, np.inf) * (hw09.BEST.perturbations + 1))
    assert (hw09.BEST.episodes, hw09.BEST.theta0) == (1, (0, 0, 0, 0))
    assert not set(hw09.BEST.changes()) & set(vars(cartpole.Task()))
    assert np.isfinite(costs).sum() >= 124
    assert np.median(costs) <= 72


def test_loop_yields_each_iterate_before_its_update():
    rule, rng = NormalizedStep(5), np.random.default_rng(0)
    loop = run_gradient_ascent(lambda thetas: thetas @ [3, 4], np.zeros(2), rule, Settings(iterations=2), rng)
    rows = [[k, *theta, J, *g] for k, theta, J, g in loop]
    np.testing.assert_allclose(rows, [[k, 3 * k, 4 * k, 25 * k, 3, 4] for k in range(3)])


def test_user_rule_takes_one_step_per_iteration():
    step_count = 0

    class CountingRule(NormalizedStep):
        def step(self, theta, g):
            nonlocal step_count
            step_count += 1
            return super().step(theta, g).tolist()

    run = ascend(lambda thetas: thetas[:, 0], [0], Settings(update=CountingRule, iterations=3))
    assert (step_count, run.thetas[-1, 0], run.tried.tolist()) == (3, 1.5, [21, 42, 63, 84])


@pytest.mark.parametrize("min_iterations", [0, 25, 30])
def test_run_until_success_matches_run_and_balanced_at(min_iterations):
    settings = replace(hw09.BEST, iterations=30)
    complete = hw09.run(settings, 4)
    run, first_success = hw09.run_until_success(settings, 4, min_iterations=min_iterations)
    assert first_success == hw09.balanced_at(complete, settings, 4) < 25
    np.testing.assert_equal(run.thetas, complete.thetas[: max(first_success, min_iterations) + 1])


def test_run_until_success_ends_when_theta_diverges():
    class DivergingRule(NormalizedStep):
        def step(self, theta, g):
            return theta - 6e6

    run, first_success = hw09.run_until_success(hw09.Settings(update=DivergingRule), 0, min_iterations=200)
    assert (len(run.thetas), first_success) == (3, np.inf)
