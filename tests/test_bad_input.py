import dataclasses

import numpy as np
import pytest
from IPython.lib.pretty import pretty

from hw_lib import apprenticeship, cartpole, finite_differences, hw09, hw13, rbf, reinforce, sarsa, tabular
from hw_lib import mountain_car as car
from hw_lib.checks.settings import setting

NUMERIC_SETTINGS = [
    (cls, field)
    for cls in (hw09.Settings, hw13.Settings, reinforce.Settings)
    for field in dataclasses.fields(cls)
    if type(field.default) in (int, float) and field.name != "goal_reward"
]
MAY_BE_ZERO = {
    "position_noise",
    "angle_noise",
    "lam",
    "epsilon",
    "tolerance",
    "goal_feature",
    "epsilon_decay",
}


class RuleWithoutResult:
    def __init__(self, step_size):
        self.step_size = step_size

    def step(self, theta, g):
        theta += self.step_size * g


@pytest.mark.parametrize(
    ("cls", "field"), NUMERIC_SETTINGS, ids=[field.name for _, field in NUMERIC_SETTINGS]
)
def test_invalid_number_error_names_setting_and_range(cls, field):
    zero = [] if field.name in MAY_BE_ZERO else [0]
    for value in np.nan, np.inf, -1, 10**9, 10**400, "3", None, True, *zero:
        with pytest.raises(
            ValueError, match=f"{field.name} must be (an integer|a number) from .* to .*, not "
        ):
            cls(**{field.name: value})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hw09.Settings(perturbations=3), "perturbations must be at least 4"),
        (lambda: hw09.Settings(perturbation_range=(0, 0)), "perturbation_range"),
        (lambda: hw09.Settings(perturbation_range=0.2), "perturbation_range must be 2 numbers"),
        (lambda: hw09.Settings(cap=(5, 0.01)), "cap"),
        (lambda: hw09.Settings(update="normalised"), "update must be one of 'normalized', 'rprop'"),
        (lambda: hw09.Settings(shared_noise="no"), "shared_noise"),
        (lambda: hw09.Settings(theta0=(1, 2, 3)), "theta0 must be 4 numbers"),
        (lambda: hw09.Settings(iterations=2.5), "iterations must be an integer"),
        (lambda: hw09.Settings(max_degrees=91), "max_degrees"),
        (lambda: hw09.Settings(start=(0, 0, 5, 0)), r"start must have .* 0.2094 rad"),
        (lambda: hw13.Settings(start=(-0.4, -0.6)), r"start must be \(low, high\)"),
        (lambda: hw13.Settings(start=(0.5, 0.6)), "each entry of start"),
        (lambda: hw13.Settings(goal_reward=np.nan), "goal_reward"),
        (lambda: hw09.run(seed=-1), "seed"),
        (lambda: hw09.run_many(seeds=32), "seeds must be a list or a range"),
        (lambda: hw09.run_many(seeds=range(10**9)), "10,000"),
        (lambda: hw13.Settings(widths=(1e-3, 1e-3)), "widths"),
        (lambda: hw09.run(hw09.Settings(update=dict)), "update"),
        (lambda: hw13.Settings(grid=(4.5, 8)), "grid"),
        (lambda: cartpole.returns([1, 2, 3]), r"thetas must have the shape \(n, 4\)"),
        (lambda: cartpole.returns([np.nan, 2, 30, 15]), "thetas must contain finite"),
        (lambda: cartpole.returns([1e39, 2, 30, 15]), "thetas must contain finite"),
        (lambda: cartpole.returns([0, 0, 0, 0], 10**9), "episodes .* 10,000,000"),
        (lambda: cartpole.trajectory([np.nan, 0, 0, 0]), "theta"),
        (lambda: cartpole.step([0, 0, 0, 0], np.nan), "force"),
        (lambda: finite_differences.gradient(np.eye(4)[:3], [1, 2, 3]), "perturbations"),
        (lambda: finite_differences.gradient(np.zeros((20, 4)), np.ones(20)), "perturbations"),
        (lambda: finite_differences.ascend(lambda t: [np.nan] * len(t), [0]), "objective"),
        (lambda: finite_differences.Rprop().step([0, 0], [1]), "g must have the shape"),
        (lambda: hw09.run(hw09.Settings(update=RuleWithoutResult)), "result of update.step"),
        (lambda: apprenticeship.project([0, 0], [1, 0], [1]), r"eta_expert must have the shape \(2,\)"),
        (lambda: sarsa.evaluate(car.slow_expert), "policy must come from sarsa.learn"),
        (lambda: car.step(-0.5, 0, 2), "action must be one of -1, 0, 1"),
        (lambda: car.step(5, 0, 1), "position"),
        (lambda: car.step(-0.5, 0.07005, 1), "velocity"),
        (lambda: sarsa.learn(np.ones(31)), r"w must have the shape \(32,\)"),
        (lambda: rbf.feature_expectations([]), "at least one episode"),
        (lambda: rbf.feature_expectations([[(0, -0.5), (0, -0.5)]]), "row 0"),
        (lambda: hw13.run(expert=car.trajectory(car.slow_expert)), "list of arrays"),
        (lambda: hw13.run(expert=lambda x, v: 2), "action"),
        (lambda: hw13.run(hw13.Settings(iterations=1)).fresh([1, 1]), "2 probabilities that sum to 1"),
        (lambda: hw13.run(expert="slow"), "expert must be"),
        (lambda: hw13.run_many(expert="slow"), "expert must be"),
        (lambda: apprenticeship.learn([1], [0], None, iterations=10**9), "iterations .* 1,000"),
        (lambda: apprenticeship.learn([1], [0], lambda w: (None, [1, 2])), "η from solve"),
        (lambda: tabular.from_table({0: {0: [(0.5, 0, 0, True)]}}), "sum to 1"),
        (lambda: tabular.from_table({0: {0: [(1, 7, 0, False)]}}), "next states"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_misspelt_setting_raises_type_error():
    with pytest.raises(TypeError, match="iteratons"):
        hw09.Settings(iteratons=3)


def test_result_repr_is_compact():
    lake = tabular.frozen_lake()
    for result in hw09.run(), hw13.run(), sarsa.learn(), sarsa.learn().policy, lake, reinforce.learn(lake):
        assert len(pretty(result)) < 260
    assert ".thetas (201, 4)" in repr(hw09.run())


def test_settings_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        hw09.Settings().variance = 1
    with pytest.raises(AttributeError, match=r"use Settings\(gravity=3.7\)"):
        hw09.Settings.gravity = 3.7


def test_theta_accepts_any_array_like():
    array = np.array([[0.0, 1, 7, 10]])
    read_only = array.copy()
    read_only.flags.writeable = False
    strided = array.repeat(2, axis=1)[:, ::2]
    for theta in (
        [[0, 1, 7, 10]],
        (0, 1, 7, 10),
        array[0],
        array.astype("f4"),
        array.astype(int),
        read_only,
        strided,
    ):
        assert (cartpole.returns(theta, np.int32(7), np.uint8(3)) == cartpole.returns(array, 7, 3)).all()
    from_numpy = hw09.Settings(iterations=np.int64(2), theta0=array[0], shared_noise=np.True_)
    assert repr(from_numpy) == repr(hw09.Settings(iterations=2, theta0=(0, 1, 7, 10), shared_noise=True))


def test_string_annotations_are_validated_like_types():
    """`from __future__ import annotations` stores each annotation as a string."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Settings(hw09.Settings):
        count: "int" = setting(3, 1, 10)  # noqa: UP037
        enabled: "bool" = setting(True)  # noqa: UP037
        bounds: "tuple[float, float] | None" = setting(None, 0, 1)  # noqa: UP037
        target: "cartpole.State" = setting((0.0, 0.0, 0.0, 0.0), -1, 1)  # noqa: UP037

    assert Settings(bounds=[0, 1], enabled=False).changes() == {"enabled": False, "bounds": (0.0, 1.0)}
    with pytest.raises(ValueError, match="count must be an integer"):
        Settings(count=2.5)
    with pytest.raises(ValueError, match="target must be 4 numbers"):
        Settings(target=0)
