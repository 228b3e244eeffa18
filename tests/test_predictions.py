"""The explorers show what the notebooks' "Predict first" answers say."""

import re

import numpy as np

from hw_lib import hw09, hw13
from hw_lib.display import explorers
from hw_lib.studies.rates import Rate


def get_outcome(explorer, **values):
    explorer.reset()
    for name, value in values.items():
        explorer.controls[name].value = value
    explorer.job.result()
    return explorer.outcome


def test_finite_differences_answers():
    explorer = explorers.finite_differences(hw09.Settings())

    def get_success_iteration(**values):
        match = re.search(r"First success at k = (\d+)", get_outcome(explorer, **values).summary)
        return int(match[1]) if match else np.inf

    assert get_success_iteration(step_size=2) < get_success_iteration() == np.inf
    assert get_success_iteration(half_length=0.1) < get_success_iteration(half_length=2) == np.inf
    unbounded = get_success_iteration(update="rprop")
    bounded = get_success_iteration(update="rprop", cap=(0.25, 5))
    assert get_success_iteration(update="rprop", shared_noise=True) < bounded < unbounded


def test_reinforce_answers_hold_on_displayed_and_other_seeds():
    explorer = explorers.corridor()

    def collapses_mostly(step_size, baseline):
        namespace = {}
        code = get_outcome(explorer, step_size=step_size, baseline=baseline).code
        exec(code.replace("range(5)", "range(32)"), namespace)
        collapsed = [abs(run.thetas[-1, 0]) > np.log(99) for run in namespace["my_runs"]]
        return Rate(collapsed[:5]).share > 0.5, Rate(collapsed).share > 0.5

    assert collapses_mostly(0.008, baseline=False) == (True, True)
    assert collapses_mostly(0.008, baseline=True) == (False, False)
    assert collapses_mostly(0.0156, baseline=True) == (True, True)


def test_projection_answer():
    assert hw13.run(hw13.Settings(iterations=6)).coefficients[-1] < 0


def test_apprenticeship_answer():
    def count_failures(**changes):
        return np.array(
            [run.missed[1:].sum() for run in hw13.run_many(hw13.Settings(**changes), range(1, 5))]
        )

    remedies = count_failures(clip=True), count_failures(solver="value_iteration")
    assert (np.max(remedies, axis=0) < count_failures()).all()
