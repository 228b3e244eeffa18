import numpy as np
import pytest
from scipy.special import expit

from hw_lib import reinforce, tabular
from hw_lib.studies import exercise2

CORRIDOR = tabular.short_corridor()
SEEDS = range(500, 512)  # neither reported nor used for tuning


def test_corridor_value_matches_closed_form():
    thetas = np.linspace(-3, 3, 61)
    q = expit(thetas)
    assert [reinforce.value(CORRIDOR, [theta]) for theta in thetas] == pytest.approx(
        -2 * (2 - q) / (q * (1 - q))
    )


def test_reinforce_converges_to_optimal_probability():
    settings = reinforce.Settings(step_size=2**-13, steps=100_000)
    runs = [reinforce.learn(CORRIDOR, settings, seed, [-3]) for seed in SEEDS]
    assert np.median([abs(expit(run.thetas[-1, 0]) - (2 - 2**0.5)) for run in runs]) <= 0.03
    assert exercise2.corridor(runs).axes[0].lines[0].get_ydata() == pytest.approx(expit(runs[0].thetas[:, 0]))


def test_actor_critic_tolerates_larger_step_size():
    lake = tabular.frozen_lake()

    def compute_relative_value(method):
        settings = reinforce.Settings(method=method, step_size=1, steps=100_000)
        thetas = [reinforce.learn(lake, settings, seed).thetas[-1] for seed in SEEDS]
        return np.median([reinforce.value(lake, theta) for theta in thetas]) / 0.542026

    best_reinforce = max(compute_relative_value("reinforce"), compute_relative_value("baseline"))
    assert compute_relative_value("actor_critic") > best_reinforce + 0.25
