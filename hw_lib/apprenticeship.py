"""Apprenticeship learning (Abbeel and Ng, 2004), for any solver of rewards wᵀφ."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.optimize import lsq_linear

from hw_lib import checks, parallel
from hw_lib.checks import Array
from hw_lib.results import CompactReprMixin

METHODS = "projection", "max_margin", "average"
MAX_ITERATIONS = 1000

type Optimizer = Callable[[Array], Any]  # maps w to a policy for the reward wᵀφ
type Evaluator = Callable[[Any], Any]  # maps a policy to an object with its feature expectations as `.eta`
type Projection = Callable[[Array, Array, Array], Array]  # maps η̄, η and η* to the next η̄


class Iterate(NamedTuple):
    w: Array | None  # None at i = 0
    policy: Any
    evaluation: Any
    eta_bar: Array


# The algorithm


def project_onto_line(eta_bar: Array, eta: Array, eta_expert: Array) -> Array:
    """Return the point closest to η* on the line through η̄ and η."""
    d = eta - eta_bar
    if np.sum(d * d) == 0:  # η = η̄ defines no line
        return eta_bar
    c = np.sum(d * (eta_expert - eta_bar)) / np.sum(d * d)
    return eta_bar + c * d


def run_apprenticeship(
    eta_expert: Array, eta_0: Array, optimize: Optimizer, evaluate: Evaluator, iterations: int,
    project: Projection = project_onto_line,
) -> Iterator[Iterate]:  # fmt: skip
    """Yield wᵢ, πᵢ, its evaluation and η̄ᵢ for i = 1, 2, …, until the caller stops."""
    eta_bar = eta_0
    for _ in range(iterations):
        w = eta_expert - eta_bar  # reward weights
        policy = optimize(w)  # a policy for the reward wᵀφ(s), at any positive scale
        evaluation = evaluate(policy)  # its feature expectations η and its steps
        eta_bar = project(eta_bar, evaluation.eta, eta_expert)
        yield Iterate(w, policy, evaluation, eta_bar)


def has_converged(eta_bar: Array, eta_expert: Array, tolerance: float) -> bool:
    """Return whether ‖η* − η̄‖ <= `tolerance`, which terminates the loop."""
    return math.dist(eta_expert, eta_bar) <= tolerance


# Alternatives to the projection


def compute_coefficient(eta_bar: Array, eta: Array, eta_expert: Array) -> float:
    """Compute the coefficient c of `project_onto_line`, which is 0 if η = η̄."""
    d = eta - eta_bar
    return np.sum(d * (eta_expert - eta_bar)) / (np.sum(d * d) or np.inf)


def project_onto_segment(eta_bar: Array, eta: Array, eta_expert: Array) -> Array:
    """Return the point closest to η* between η̄ and η."""
    c = min(max(compute_coefficient(eta_bar, eta, eta_expert), 0), 1)
    return eta_bar + c * (eta - eta_bar)


def create_projection(method: str, clip: bool, eta_0: Array) -> Projection:
    """Create the update of η̄ for one run. Those of "max_margin" and "average" remember every η."""
    if method == "projection":
        return project_onto_segment if clip else project_onto_line
    etas = [eta_0]

    def update_eta_bar(eta_bar: Array, eta: Array, eta_expert: Array) -> Array:
        etas.append(eta)
        if method == "max_margin":
            return closest_mixture(etas, eta_expert) @ etas
        return eta_bar + (eta - eta_bar) / len(etas)  # the running mean

    return update_eta_bar


def project(eta_bar: ArrayLike, eta: ArrayLike, eta_expert: ArrayLike, clip: bool = False) -> Array:
    """Compute the next η̄ by the sheet's formula.

    Parameters
    ----------
    eta_bar, eta, eta_expert : array_like, shape (n,)
        The previous η̄, and the feature expectations of the new policy and of the expert.
    clip : bool
        Restrict the result to the segment between `eta_bar` and `eta`.

    Returns
    -------
    ndarray, shape (n,)
        The point closest to `eta_expert` on the line through `eta_bar` and `eta`.
    """
    eta_bar = checks.validate_array("eta_bar", eta_bar, None)
    eta = checks.validate_array("eta", eta, len(eta_bar))
    eta_expert = checks.validate_array("eta_expert", eta_expert, len(eta_bar))
    return create_projection("projection", clip, eta_bar)(eta_bar, eta, eta_expert)


def closest_mixture(etas: ArrayLike, eta_expert: ArrayLike) -> Array:
    """Find the mixture of policies whose feature expectations are closest to the expert's.

    Parameters
    ----------
    etas : array_like, shape (policies, n)
        The feature expectations ηⱼ of each policy.
    eta_expert : array_like, shape (n,)

    Returns
    -------
    ndarray, shape (policies,)
        The weights μ >= 0 with Σ μⱼ = 1 that minimise ‖η* − Σ μⱼ ηⱼ‖.
    """
    etas = checks.validate_array("etas", etas, None, None)
    residuals = (checks.validate_array("eta_expert", eta_expert, etas.shape[1]) - etas).T
    residuals /= np.abs(residuals).max() or 1
    # With u = t μ, the same μ minimises ‖residuals u‖² + (Σ u − 1)² for every t > 0, which leaves only the
    # bound u >= 0. SciPy's nnls is faster, but can stop before the optimum when policies repeat.
    matrix = np.vstack([residuals, np.ones(len(etas))])
    target = np.append(np.zeros(len(residuals)), 1)
    u = lsq_linear(matrix, target, (0, np.inf), "bvls", tol=1e-14, max_iter=100 * len(etas)).x
    u[u < 1e-12] = 0  # rounding error around the bound
    return u / u.sum()


# Termination and recording around the loop


@dataclass(frozen=True, repr=False)
class Result(CompactReprMixin):
    """The history of apprenticeship learning. Entry i belongs to iteration i, from i = 0.

    Attributes
    ----------
    policies : list
        The policies πᵢ.
    etas, eta_bars : ndarray, shape (iterations + 1, n)
        The feature expectations η(πᵢ) and their projections η̄ᵢ.
    eta_expert : ndarray, shape (n,)
        The expert's feature expectations η*.
    rewards : ndarray, shape (iterations, n)
        Row i is w = η* − η̄ᵢ, the reward weights for πᵢ₊₁.
    stopped : str
        The reason for termination.
    """

    policies: list[Any]
    etas: Array
    eta_bars: Array
    eta_expert: Array
    rewards: Array
    stopped: str

    @property
    def distances(self) -> Array:
        """‖η* − η̄ᵢ‖ for each i."""
        return np.linalg.norm(self.eta_expert - self.eta_bars, axis=1)

    @property
    def coefficients(self) -> Array:
        """The projection coefficient c for i = 1, 2, …, before any clipping."""
        pairs = zip(self.eta_bars, self.etas[1:], strict=False)
        return np.array([compute_coefficient(eta_bar, eta, self.eta_expert) for eta_bar, eta in pairs])

    @property
    def closest(self) -> int:
        """The index i that minimises ‖η(πᵢ) − η*‖."""
        return self.closest_until(len(self.etas) - 1)

    def closest_until(self, last: int) -> int:
        """Return the index `i <= last` that minimises ‖η(πᵢ) − η*‖."""
        residuals = self.etas[: last + 1] - self.eta_expert
        return int(np.linalg.norm(residuals, axis=1).argmin())

    @cached_property
    def mixture(self) -> Array:
        """The weights of the closest mixture, which draws one policy before each episode."""
        return closest_mixture(self.etas, self.eta_expert)

    def mixtures(self) -> Iterator[Array]:
        """Yield the weights of the closest mixture of π₀ … πᵢ for each i."""
        weights = np.ones(1)
        for i in range(1, len(self.etas)):
            yield weights
            eta_mixture = weights @ self.etas[:i]
            if (self.etas[i] - eta_mixture) @ (self.eta_expert - eta_mixture) > 0:
                weights = closest_mixture(self.etas[: i + 1], self.eta_expert)
            else:  # η(πᵢ) is no descent direction, so the previous mixture stays optimal
                weights = np.append(weights, 0)
        yield self.mixture

    @cached_property
    def mixture_distances(self) -> Array:
        """The distance from η* to the closest mixture of π₀ … πᵢ, for each i."""
        return np.array([math.dist(self.eta_expert, mu @ self.etas[: len(mu)]) for mu in self.mixtures()])


def record_iterates(
    policy_0: Any, evaluation_0: Any, loop: Iterator[Iterate], eta_expert: Array, tolerance: float
) -> tuple[Result, list[Any]]:
    """Consume `loop` until `has_converged`. Return the result and each policy's evaluation."""
    tolerance = max(tolerance, 1e-12 * math.hypot(*eta_expert))  # a shorter w is only rounding error
    iterates = [Iterate(None, policy_0, evaluation_0, evaluation_0.eta)]
    stopped = "η̄ is within the tolerance of η*"
    while not has_converged(iterates[-1].eta_bar, eta_expert, tolerance):
        parallel.raise_if_cancelled()
        if (iterate := next(loop, None)) is None:
            stopped = "the iteration limit was reached"
            break
        iterates.append(iterate)

    rewards, policies, evaluations, eta_bars = map(list, zip(*iterates, strict=True))
    etas = np.array([evaluation.eta for evaluation in evaluations])
    return Result(policies, etas, np.array(eta_bars), eta_expert, np.array(rewards[1:]), stopped), evaluations


class _Evaluation(NamedTuple):
    eta: Array


def learn(
    eta_expert: ArrayLike,
    eta_0: ArrayLike,
    solve: Callable[[Array], tuple[Any, ArrayLike]],
    method: str = "projection",
    iterations: int = 50,
    tolerance: float = 0,
    policy_0: Any = None,
    clip: bool = False,
) -> Result:
    """Match the expert's feature expectations on any problem.

    Parameters
    ----------
    eta_expert, eta_0 : array_like, shape (n,)
        The feature expectations of the expert and of the initial policy.
    solve : callable
        `solve(w)` returns a policy for the reward wᵀφ, and its feature expectations of shape (n,).
    method : {"projection", "max_margin", "average"}
        η̄ is the sheet's projection, the closest mixture, or the mean of all η.
    iterations : int
        The maximum number of policies after π₀; at most 1,000.
    tolerance : float
        The loop terminates once ‖η* − η̄‖ is at most this distance.
    policy_0 : optional
        The initial policy. It is only stored, as `.policies[0]`.
    clip : bool
        Clip the projection coefficient to [0, 1].

    Returns
    -------
    Result
        `.policies`, `.etas` and `.distances` for each iteration, the `.closest` policy and the `.mixture`.
    """
    eta_expert = checks.validate_array("eta_expert", eta_expert, None)
    eta_0 = checks.validate_array("eta_0", eta_0, len(eta_expert))
    method = checks.validate_choice("method", method, METHODS)
    clip = checks.validate_choice("clip", clip, (False, True))
    iterations = checks.validate_integer("iterations", iterations, 1, MAX_ITERATIONS)
    tolerance = checks.validate_number("tolerance", tolerance, 0, 1e100)
    latest_eta: ArrayLike = eta_0

    def optimize(w: Array) -> Any:
        nonlocal latest_eta
        policy, latest_eta = solve(w)
        return policy

    def evaluate(_: Any) -> _Evaluation:
        return _Evaluation(checks.validate_array("the η from solve", latest_eta, len(eta_expert)))

    projection = create_projection(method, clip, eta_0)
    loop = run_apprenticeship(eta_expert, eta_0, optimize, evaluate, iterations, projection)
    result, _ = record_iterates(policy_0, _Evaluation(eta_0), loop, eta_expert, tolerance)
    return result
