from dataclasses import replace

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter

from hw_lib import apprenticeship, finite_differences, hw09, hw13, sarsa
from hw_lib.studies import apprentices, exercise1
from hw_lib.studies.rates import MeanProportion, Rate, is_significantly_lower
from hw_lib.studies.settings import create_settings_table


def create_rate(count, total):
    return Rate(np.arange(total) < count)


@pytest.mark.parametrize(("count", "total"), [(0, 1), (2, 32), (16, 16), (9, 16)])
def test_rate_has_wilson_interval(count, total):
    z, p = 1.959964, count / total
    center = p + z * z / (2 * total)
    half_width = z * (p * (1 - p) / total + z * z / (4 * total**2)) ** 0.5
    expected = np.array([center - half_width, center + half_width]) / (1 + z * z / total)
    rate = create_rate(count, total)
    assert (rate.low, rate.high) == pytest.approx(expected, abs=1e-6)


def test_rate_comparison_requires_significance():
    assert create_rate(3, 3).beats(create_rate(0, 4))  # p = 1/35
    assert not create_rate(2, 2).beats(create_rate(0, 2))  # p = 1/6
    assert not create_rate(54, 100).beats(create_rate(53, 100))
    assert str(create_rate(29, 32)) == "29 of 32 (76–97%)"


def test_mean_proportion_has_student_interval():
    assert str(MeanProportion([0.1, 0.9] * 8)) == "50% (28–72%)"  # 2.131 × 0.4131 / √16
    assert str(MeanProportion([0.2])) == "20% (0–100%)"


def test_mean_proportion_of_identical_seeds_has_clopper_pearson_bound():
    assert str(MeanProportion([0] * 32)) == "0% (0–11%)"
    assert str(MeanProportion([1] * 32)) == "100% (89–100%)"
    assert MeanProportion([0] * 31 + [0.02]).high > 0.1


def test_mean_proportion_interval_covers_rare_event():
    blocks = 0.8 * (np.random.default_rng(0).random((400, 32)) < 0.05)
    assert np.mean([mean.low <= 0.04 <= mean.high for mean in map(MeanProportion, blocks)]) >= 0.95


def test_signed_rank_test_has_nominal_level_and_power():
    pairs = np.random.default_rng(0).normal(size=(400, 2, 32))
    assert 0.02 < np.mean([is_significantly_lower(a, b) for a, b in pairs]) < 0.08
    assert all(
        is_significantly_lower(a - 2, b) and not is_significantly_lower(b, a - 2) for a, b in pairs[:20]
    )
    assert not is_significantly_lower([1, 1, 1], [2, 2, 2])
    assert not is_significantly_lower([np.inf] * 32, [np.inf] * 32)
    assert is_significantly_lower(range(8), [np.inf] * 8)


def test_settings_table_marks_every_change():
    rows = [("J", "{episodes} runs", "sheet"), ("θ₀", "{theta0}", "assumed"), ("τ", "{tau}", "assumed")]
    assert create_settings_table(hw09.Settings(episodes=3, shared_noise=True, tau=0.01), rows).rows == [
        ["J", "**3** (sheet: 20) runs", "**changed**"],
        ["θ₀", "(0, 0, 0, 0)", "assumed"],
        ["τ", "**0.01**", "**changed**"],
        ["Other", "`shared_noise` = **True**", "**changed**"],
    ]


def test_settings_table_marks_edited_constant():
    rows = [("Rprop", "{GROW} and {SHRINK}", "sheet")]
    (row,) = create_settings_table(hw09.Settings(), rows, GROW=(1.5, 1.2), SHRINK=(0.5, 0.5)).rows
    assert row == ["Rprop", "**1.5** (sheet: 1.2) and 0.5", "sheet, or **changed**"]


def test_comparison_counts_episodes_of_edited_estimator(monkeypatch):
    def estimate_central_gradient(objective, theta, settings, rng):
        deltas = rng.uniform(*settings.perturbation_range, (settings.perturbations, len(theta)))
        forward, backward = objective(np.vstack([theta + deltas, theta - deltas])).reshape(2, -1)
        return objective(theta[None])[0], finite_differences.gradient(deltas, (forward - backward) / 2)

    variants = {"": hw09.Settings(update="rprop", shared_noise=True)}
    forward = exercise1.Comparison(variants, [0])[""]
    monkeypatch.setattr(finite_differences, "estimate_gradient", estimate_central_gradient)
    central = exercise1.Comparison(variants, [0])[""]
    assert [runs.median_episodes / runs.median_k for runs in (forward, central)] == [420, 820]


def test_diverged_run_counts_as_unsuccessful():
    class Doubling(finite_differences.NormalizedStep):
        def step(self, theta, g):
            return 2 * theta - 1

    assert exercise1.Comparison({"": hw09.Settings(update=Doubling)}, [0])[""].balanced == 0


def test_whole_runs_continues_only_first_seeds_after_success():
    settings = hw09.Settings(update="rprop", shared_noise=True, iterations=40, max_steps=500)
    variant = exercise1.whole_runs(settings, [5, 3], first=1)
    first_k, second_k = variant.success_iterations.astype(int)
    assert first_k < 40
    assert np.array_equal(variant.runs[0].thetas, hw09.run(settings, 5).thetas)
    assert np.array_equal(variant.runs[1].thetas, hw09.run(settings, 3).thetas[: second_k + 1])
    history = variant.history.query("seed == 3")
    assert history["k"].tolist() == list(range(second_k + 1))
    assert history["J"].tolist() == variant.runs[1].returns.tolist()

    frame = exercise1.Comparison({"whole": variant, "stopped": settings}, [5, 3]).frame
    assert frame["episodes"].tolist() == [420 * first_k, 420 * second_k] * 2


def test_oscillation_is_attributed_to_alternating_gain():
    variant = exercise1.whole_runs(hw09.Settings(iterations=20), [0])
    variant.runs[0].thetas[:] = 0.1, 1.5, 12, 11
    variant.runs[0].thetas[::2, 0] = -0.4
    position, angle = (exercise1.measure_oscillation(variant, gain).iloc[0] for gain in ("p", "φ"))
    assert (position["reversals"], position["step_share"]) == (1, 1)
    assert position["change_fixed"] < position["change"] / 2
    assert (angle["step_share"], angle["change_fixed"]) == (0, angle["change"])


def test_figures_display_as_last_line_of_cell():
    variants = {"a": hw13.Settings(iterations=2), "b": hw13.Settings(iterations=3)}
    comparison = apprentices.Comparison(variants, [0])
    runs = comparison["a"].runs
    for figure in (
        comparison.figure(),
        apprentices.steps.sheet_plot(runs[0]),
        apprentices.steps.whole_runs(runs),
    ):
        assert DisplayFormatter().format(figure)[0]["image/png"].startswith(b"\x89PNG")
    assert [row[0] for row in comparison.table().rows] == ["a", "b"]


def test_late_policies_exclude_random_policy():
    comparison = apprentices.Comparison({"": hw13.Settings(iterations=1)}, [0])
    (run,) = comparison[""].runs
    assert comparison[""].late == run.steps[1] / run.expert_steps
    assert "Last 1 ÷ expert" in comparison.table().header


def test_zero_distance_is_within_axis_limits():
    result = apprenticeship.learn([1, 1], [0, 0], lambda w: (None, [1, 1]))
    (ax,) = apprentices.steps.sheet_plot(result).axes
    low, high = ax.get_ylim()
    assert result.distances[-1] == 0
    assert low <= 0 < result.distances[0] <= high


def test_value_iteration_solves_first_failed_reward():
    run = hw13.run(hw13.Settings(stop_early=True))
    (row,) = apprentices.solve_failed_rewards([run], [0]).itertuples()
    w = run.rewards[1] / np.linalg.norm(run.rewards[1])
    assert (row.i, row.fails) == (2, False)
    assert row.expert_value == pytest.approx(w @ run.eta_expert, rel=1e-3)
    assert row.value > w @ run.etas[2]


def test_candidates_match_their_training_evaluation():
    run = hw13.run(hw13.Settings(iterations=2))  # ends on a failing policy
    candidates = apprentices.evaluate_candidates([run], [0]).set_index("policy")
    expected = run.steps[0], run.steps[2], run.steps[1], run.expert_steps
    names = ["random policy", "last policy", "closest policy", "expert"]
    assert candidates.loc[names, "steps"].tolist() == pytest.approx(expected, rel=0.1)
    assert candidates.loc[names, "near_expert"].tolist() == [False, False, False, True]


def test_advice_helps_on_reported_seeds_without_using_them(monkeypatch):
    settings, reported, used_seeds = hw13.Settings(widths=(1, 1)), range(1000, 1032), set()
    evaluate_experts = apprentices.tuning.evaluate_experts

    def record_seeds(settings, seeds):
        used_seeds.update(seeds)
        return evaluate_experts(settings, seeds)

    def compute_expert_rate(settings):
        policies = [sarsa.learn(None, seed, settings, strict=False).policy for seed in reported]
        return Rate(sarsa.evaluate(policy).reached == 1 for policy in policies)

    monkeypatch.setattr(apprentices.tuning, "evaluate_experts", record_seeds)
    advice = apprentices.tuning.advice(settings, reported)
    assert advice.helps
    assert used_seeds
    assert used_seeds.isdisjoint(reported)
    advised = replace(settings, alpha=advice.alpha, lam=advice.lam)
    assert compute_expert_rate(advised).beats(compute_expert_rate(settings))


def test_advice_keeps_entered_value():
    advice = apprentices.tuning.advice(hw13.Settings(lam=0), range(32))
    assert advice.lam == 0
    assert advice.helps
    assert apprentices.tuning.advice(hw13.Settings(alpha=0.002, episodes=10), range(32)).alpha == 0.002
