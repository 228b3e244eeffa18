"""Gradient ascent by finite differences, on any objective."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from hw_lib import checks, parallel
from hw_lib.checks import Array, Seed
from hw_lib.checks.settings import ValidatedSettings, setting
from hw_lib.kernels.rounding import round_mantissa
from hw_lib.results import CompactReprMixin

GROW, SHRINK = 1.2, 0.5  # Rprop's step-size factors
MAX_STEP_SIZE = 1e9  # beyond it, Rprop has diverged

type Objective = Callable[[Array], Array]  # maps parameter vectors (m, n) to estimates of J (m,)
type Estimate = tuple[float, Array]  # J(θ) and its gradient
type Estimator = Callable[[Objective, Array, Settings, Generator], Estimate]


@dataclass(frozen=True, kw_only=True)
class Settings(ValidatedSettings):
    """The hyperparameters of gradient ascent by finite differences."""

    update: str | type = setting(
        "normalized", "normalized", "rprop", doc="update rule, or a class with a method `step(theta, g)`"
    )
    iterations: int = setting(200, 1, 100_000, doc="number of updates of θ")
    perturbations: int = setting(20, 1, 10_000, doc="number M of perturbations; at least the length of θ")
    perturbation_range: tuple[float, float] = setting(
        (0.0, 0.2), -1e3, 1e3, doc="(low, high) of the uniform distribution of each entry of δθ"
    )
    intercept: bool = setting(False, doc="fit an intercept along with the gradient")
    step_size: float = setting(0.5, 1e-9, 1e3, doc="step size α, and Rprop's initial step sizes")
    cap: tuple[float, float] | None = setting(
        None, 1e-9, 1e9, doc="bounds (low, high) on the step sizes of Rprop and its subclasses"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.update, type) and not hasattr(self.update, "step"):
            raise ValueError(f"update must have a method step(theta, g), but {self.update} has none")
        for name, bounds in ("perturbation_range", self.perturbation_range), ("cap", self.cap):
            if bounds and not bounds[0] < bounds[1]:
                raise ValueError(f"{name} must be (low, high) with low < high, not {bounds}")

    def validate_perturbation_count(self, theta_length: int) -> None:
        if self.perturbations < theta_length:
            raise ValueError(
                f"perturbations must be at least {theta_length}, the length of θ, not {self.perturbations}"
            )


class UpdateRule(Protocol):
    def step(self, theta: Array, g: Array) -> Array: ...


class Iterate(NamedTuple):
    k: int
    theta: Array
    J: float
    g: Array


# The algorithm


def estimate_gradient(
    objective: Objective, theta: Array, settings: Settings, rng: Generator,
) -> Estimate:  # fmt: skip
    """Estimate J(θ), and its gradient by least squares on M random perturbations."""
    deltas = sample_uniform(settings.perturbation_range, (settings.perturbations, len(theta)), rng)
    J = objective(np.vstack([theta, theta + deltas]))
    delta_J = J[1:] - J[0]
    g, *_ = np.linalg.lstsq(deltas, delta_J)
    return J[0], g


def run_gradient_ascent(
    objective: Objective, theta: Array, rule: UpdateRule, settings: Settings, rng: Generator,
    estimator: Estimator = estimate_gradient,
) -> Iterator[Iterate]:  # fmt: skip
    """Yield each θₖ with the estimates of J(θₖ) and of its gradient."""
    for k in range(settings.iterations + 1):
        J, g = estimator(objective, theta, settings, rng)
        yield Iterate(k, theta, J, g)
        theta = rule.step(theta, round_mantissa(g))  # rounding makes θ equal on all processors


class NormalizedStep:
    """The update θ ← θ + α g / ‖g‖.

    Parameters
    ----------
    step_size : float
        The length α of each step.
    """

    def __init__(self, step_size: float = Settings.step_size) -> None:
        self.alpha = Settings(step_size=step_size).step_size

    def step(self, theta: ArrayLike, g: ArrayLike) -> Array:
        """Move θ by the distance α in the direction of g.

        Parameters
        ----------
        theta, g : array_like, shape (n,)
            The parameters and the gradient.

        Returns
        -------
        ndarray, shape (n,)
            The next θ, which equals `theta` if g = 0.
        """
        theta, g = validate_step_arguments(theta, g)
        norm = math.hypot(*g)
        if norm == 0:
            return theta
        return theta + self.alpha * (g / norm)


class Rprop:
    """Resilient backpropagation: one step size αᵢ for each parameter, adapted to the signs of g.

    Parameters
    ----------
    step_size : float
        The initial value of each αᵢ.
    cap : (float, float) or None
        Absolute bounds (low, high) on each αᵢ. As on the sheet, they apply after the step.
    """

    def __init__(self, step_size: float = Settings.step_size, cap: tuple[float, float] | None = None) -> None:
        settings = Settings(step_size=step_size, cap=cap)
        self.alpha = np.array(settings.step_size)
        self.cap = settings.cap
        self.g_prev = np.array(0.0)

    def step(self, theta: ArrayLike, g: ArrayLike) -> Array:
        """Adapt each step size αᵢ, and move θᵢ by αᵢ sign(gᵢ).

        Parameters
        ----------
        theta, g : array_like, shape (n,)
            The parameters and the gradient.

        Returns
        -------
        ndarray, shape (n,)
            The next θ.
        """
        theta, g = validate_step_arguments(theta, g)
        agreement = np.sign(g) * np.sign(self.g_prev)
        self.alpha = np.where(agreement > 0, GROW * self.alpha, self.alpha)
        self.alpha = np.where(agreement < 0, SHRINK * self.alpha, self.alpha)
        self.g_prev = np.where(agreement < 0, 0.0, g)
        theta = theta + self.alpha * np.sign(g)
        if self.cap:
            self.alpha = self.alpha.clip(*self.cap)
        return theta


def sample_uniform(bounds: tuple[float, float], shape: tuple[int, ...], rng: Generator) -> Array:
    """Sample U(low, high). `rng.uniform` may fuse the multiply and add, which changes the last bit."""
    low, high = bounds
    return low + (high - low) * rng.random(shape)


def validate_step_arguments(theta: ArrayLike, g: ArrayLike) -> tuple[Array, Array]:
    theta = checks.validate_array("theta", theta, None)
    return theta, checks.validate_array("g", g, len(theta))


# Least squares with an optional intercept


def gradient(deltas: ArrayLike, gains: ArrayLike, intercept: bool = False) -> Array:
    """Solve ΔΘ g = ΔJ by least squares.

    Parameters
    ----------
    deltas : array_like, shape (M, n)
        The perturbations ΔΘ. They must have rank n.
    gains : array_like, shape (M,)
        The differences ΔJᵢ = J(θ + δθᵢ) − J(θ).
    intercept : bool
        Also fit an intercept. J(θ) then counts as one more measurement.

    Returns
    -------
    ndarray, shape (n,)
        The gradient estimate g.
    """
    deltas = checks.validate_array("deltas", deltas, None, None)
    delta_J = checks.validate_array("gains", gains, len(deltas))
    if intercept:
        deltas = np.vstack([np.zeros_like(deltas[0]), deltas])
        delta_J = np.append(0, delta_J)
        deltas, delta_J = deltas - deltas.mean(axis=0), delta_J - delta_J.mean()
    g, _, rank, _ = np.linalg.lstsq(deltas, delta_J)
    if rank < len(g):
        raise ValueError(f"the perturbations in deltas must have rank {len(g)}, not {rank}")
    return g


def estimate_gradient_with_intercept(
    objective: Objective, theta: Array, settings: Settings, rng: Generator
) -> Estimate:
    """The estimator for `settings.intercept`."""
    deltas = sample_uniform(settings.perturbation_range, (settings.perturbations, len(theta)), rng)
    J = objective(np.vstack([theta, theta + deltas]))
    return J[0], gradient(deltas, J[1:] - J[0], intercept=True)


# Validation and recording around the loop


class _UserRule:
    """Wraps a user's update rule to validate each θ that it returns."""

    def __init__(self, rule: UpdateRule) -> None:
        self.rule = rule

    def step(self, theta: Array, g: Array) -> Array:
        return checks.validate_array("the result of update.step", self.rule.step(theta, g), len(g))


def create_update_rule(settings: Settings) -> Any:
    """Create a new instance of `settings.update`, since a rule may keep state between steps."""
    built_in_rules: dict[Any, Any] = {"normalized": NormalizedStep, "rprop": Rprop}
    rule = built_in_rules.get(settings.update, settings.update)(settings.step_size)
    if isinstance(rule, Rprop) and settings.cap:
        rule.cap = settings.cap
    return rule


class Record(NamedTuple):
    """One row of a `Run`."""

    J: float
    theta: Array
    g: Array
    step_sizes: Array
    evaluation_count: int


@dataclass(frozen=True, repr=False)
class Run(CompactReprMixin):
    """The history of a gradient ascent. Row k of each array belongs to θₖ, from k = 0.

    Attributes
    ----------
    returns : ndarray, shape (iterations + 1,)
        The estimates of J(θₖ).
    thetas, gradients : ndarray, shape (iterations + 1, n)
        θₖ and the gradient estimate gₖ.
    step_sizes : ndarray, shape (iterations + 1, n)
        The rule's step sizes after the update that gave θₖ.
    tried : ndarray, shape (iterations + 1,)
        The number of parameter vectors evaluated up to and including gₖ.
    """

    returns: Array
    thetas: Array
    gradients: Array
    step_sizes: Array
    tried: Array

    @classmethod
    def from_records(cls, records: list[Record]) -> Run:
        return cls(*map(np.array, zip(*records, strict=True)))


def record_iterates(
    objective: Callable[[Array], ArrayLike], theta: ArrayLike, settings: Settings, seed: Seed
) -> Iterator[Record]:
    """Run `run_gradient_ascent` on validated arguments, and yield a record of each iterate."""
    theta = checks.validate_array("theta", theta, None)
    settings.validate_perturbation_count(len(theta))
    rule = create_update_rule(settings)
    validated_rule = rule if isinstance(settings.update, str) else _UserRule(rule)
    estimator = estimate_gradient_with_intercept if settings.intercept else estimate_gradient
    rng = checks.create_rng(seed)
    evaluation_count = 0

    def evaluate_objective(thetas: Array) -> Array:
        nonlocal evaluation_count
        parallel.raise_if_cancelled()
        evaluation_count += len(thetas)
        return checks.validate_array("the result of objective", objective(thetas), len(thetas))

    for iterate in run_gradient_ascent(evaluate_objective, theta, validated_rule, settings, rng, estimator):
        step_sizes = np.full(len(theta), getattr(rule, "alpha", settings.step_size), float)
        if isinstance(rule, Rprop) and step_sizes.max() > MAX_STEP_SIZE:
            raise checks.Diverged(
                f"Rprop diverged: step size {step_sizes.max():.3g} exceeds {MAX_STEP_SIZE:g}; "
                "set cap, for example to (0.01, 5)"
            )
        yield Record(iterate.J, iterate.theta.copy(), iterate.g, step_sizes, evaluation_count)
        if iterate.k == settings.iterations:
            return  # a further `rule.step` could have side effects


def ascend(
    objective: Callable[[Array], ArrayLike],
    theta: ArrayLike,
    settings: Settings = Settings(),
    seed: Seed = 0,
    stop: Callable[[float], bool] | None = None,
) -> Run:
    """Maximise `objective` by gradient ascent with finite differences.

    Parameters
    ----------
    objective : callable
        Maps parameter vectors of shape (m, n) to an estimate of J for each, of shape (m,).
    theta : array_like, shape (n,)
        The initial parameters.
    settings : Settings
    seed : int or Generator
        Seeds the perturbations.
    stop : callable, optional
        The run ends early at the first k for which `stop(J)` is true.

    Returns
    -------
    Run
        `.returns`, `.thetas`, `.gradients`, `.step_sizes` and `.tried`, with one row for each k from 0.
    """
    records = []
    for record in record_iterates(objective, theta, settings, seed):
        records.append(record)
        if stop and stop(record.J):
            break
    return Run.from_records(records)
