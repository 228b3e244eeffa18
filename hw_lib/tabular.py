"""Finite MDPs: two examples, conversion of Gymnasium's tables, exact values, and value iteration."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hw_lib import checks
from hw_lib.checks import Array, tables
from hw_lib.checks.tables import END as END
from hw_lib.checks.tables import Table, Transition
from hw_lib.kernels import bellman
from hw_lib.kernels.rounding import round_mantissa
from hw_lib.results import CompactReprMixin

LAKE_MAP = "SFFF", "FHFH", "FFFH", "HFFG"  # start, frozen, hole, goal
DIRECTIONS = (0, -1), (1, 0), (0, 1), (-1, 0)  # (row, column) offsets of left, down, right and up
OPTIMAL_RIGHT_PROBABILITY = 2 - 2**0.5  # of the action "right" in the short corridor


@dataclass(frozen=True, eq=False, repr=False)
class MDP(CompactReprMixin):
    """A finite MDP, which keeps validated, read-only copies of its arrays.

    Parameters
    ----------
    chances : array_like, shape (states, actions, outcomes)
        The probability of each outcome.
    successors : array_like, shape (states, actions, outcomes)
        The next state of each outcome, or `END` if it terminates the episode.
    rewards : array_like, shape (states, actions, outcomes)
    start : int or array_like of shape (states,)
        The initial state, or its distribution.
    gamma : float
        The discount factor.
    features : array_like of shape (states, actions, n), optional
        The features x(s, a) of a softmax policy, which `reinforce` requires.
    """

    chances: Array
    successors: Array
    rewards: Array
    start: Array
    gamma: float = 0.99
    features: Array | None = None

    def __post_init__(self) -> None:
        arrays = tables.validate_mdp_arrays(
            self.chances, self.successors, self.rewards, self.start, self.features
        )
        gamma = checks.validate_number("gamma", self.gamma, 1e-3, 1)
        vars(self).update(arrays, gamma=gamma)  # the fields are frozen

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of states and of actions."""
        return self.chances.shape[:2]

    @property
    def x(self) -> Array:
        """`features`, which must not be None."""
        if self.features is None:
            raise ValueError(
                "a softmax policy needs an MDP with features of shape (states, actions, n), not None"
            )
        return self.features

    @cached_property
    def mean_rewards(self) -> Array:
        """The expected rewards r(s, a)."""
        return (self.chances * self.rewards).sum(axis=2)

    @cached_property
    def _transitions(self) -> bellman.Transitions:
        return bellman.build_transitions(self.chances, self.successors, self.gamma)


def from_table(
    table: Table, start: int | ArrayLike = 0, gamma: float = 0.99, features: ArrayLike | None = None
) -> MDP:
    """Create an MDP from a transition table such as Gymnasium's `P`.

    Parameters
    ----------
    table : mapping
        `table[s][a]` lists (probability, next state, reward, terminated), for at most 4,000 pairs (s, a).
    start : int or array_like of shape (states,)
        The initial state, or its distribution.
    gamma : float
        The discount factor.
    features : array_like of shape (states, actions, n), optional
        The features x(s, a) of a softmax policy; by default one-hot.

    Returns
    -------
    MDP
    """
    chances, successors, rewards = tables.parse_table(table)
    if features is None:
        state_count, action_count, _ = chances.shape
        features = np.eye(state_count * action_count).reshape(state_count, action_count, -1)
    return MDP(chances, successors, rewards, start, gamma, features)  # type: ignore[arg-type]


def short_corridor() -> MDP:
    """Create the short corridor of Sutton and Barto, Example 13.1.

    The three states have equal features, and the middle one reverses the actions. Action 1 is right, with
    the probability p = 1 / (1 + exp(−θ)).

    Returns
    -------
    MDP
    """
    goal = 3

    def move_to(s_next: int) -> list[Transition]:
        terminated = s_next == goal
        return [(1.0, 0 if terminated else s_next, -1.0, terminated)]

    table = {
        0: {0: move_to(0), 1: move_to(1)},
        1: {0: move_to(2), 1: move_to(0)},
        2: {0: move_to(1), 1: move_to(goal)},
    }
    x_left, x_right = [0], [1]
    return from_table(table, gamma=1, features=[[x_left, x_right]] * len(table))


def frozen_lake(gamma: float = 0.99) -> MDP:
    """Create Gymnasium's slippery 4 × 4 FrozenLake.

    A move goes ahead or to either side with the probability 1/3 each. Reaching the goal gives the reward 1.

    Parameters
    ----------
    gamma : float
        The discount factor.

    Returns
    -------
    MDP
    """
    table: dict[int, dict[int, list[Transition]]] = {}
    for s in range(len(LAKE_MAP) * len(LAKE_MAP[0])):
        table[s] = {}
        for a in range(len(DIRECTIONS)):
            table[s][a] = [_compute_lake_transition(s, a + turn) for turn in (-1, 0, 1)]
    return from_table(table, gamma=gamma)


def _compute_lake_transition(s: int, direction: int) -> Transition:
    """Return the outcome of a move in `direction` from the tile `s`."""
    row_count, column_count = len(LAKE_MAP), len(LAKE_MAP[0])
    row, column = divmod(s, column_count)
    if LAKE_MAP[row][column] in "HG":
        return 1 / 3, s, 0.0, True
    down, right = DIRECTIONS[direction % len(DIRECTIONS)]
    row = min(max(row + down, 0), row_count - 1)
    column = min(max(column + right, 0), column_count - 1)
    tile = LAKE_MAP[row][column]
    reward = 1.0 if tile == "G" else 0.0
    return 1 / 3, row * column_count + column, reward, tile in "HG"


def values(mdp: MDP, policy: ArrayLike) -> Array:
    """Compute the exact state values of a policy, for at most 5,000 states.

    Parameters
    ----------
    mdp : MDP
    policy : array_like, shape (states, actions)
        The probabilities π(a | s).

    Returns
    -------
    ndarray, shape (states,)
        V(s). With γ = 1, it is ±∞ where the sum of rewards diverges.
    """
    positive, negative = _sum_rewards_by_sign(mdp, policy, mdp.mean_rewards)
    if np.isinf(np.minimum(positive, negative)).any():
        raise ValueError("policy has no value with gamma=1: its positive and negative rewards both diverge")
    return positive - negative


def action_values(mdp: MDP, v: Array, reward: ArrayLike | None = None) -> Array:
    """Compute Q(s, a) = r(s, a) + γ E V(s′).

    Parameters
    ----------
    mdp : MDP
    v : array_like, shape (states,)
        The state values.
    reward : array_like of shape (states,) or (states, actions), optional
        Replaces the rewards of `mdp`.

    Returns
    -------
    ndarray, shape (states, actions)
    """
    v = checks.validate_array("v", v, len(mdp.start))
    v_with_end = np.append(v, 0)
    v_next = (mdp.chances * v_with_end[mdp.successors]).sum(axis=2)
    return _get_rewards(mdp, reward) + mdp.gamma * v_next


def gradient(mdp: MDP, policy: ArrayLike) -> Array:
    """Compute the exact gradient of J for a softmax policy, by the policy gradient theorem.

    Parameters
    ----------
    mdp : MDP
        It must have features, of shape (states, actions, n).
    policy : array_like, shape (states, actions)
        The probabilities π(a | s).

    Returns
    -------
    ndarray, shape (n,)
    """
    v = values(mdp, policy)
    if np.isinf(v).any():
        raise ValueError("policy has no gradient with gamma=1: some of its episodes never terminate")
    advantages = action_values(mdp, v) - v[:, None]
    return feature_expectations(mdp, policy, advantages[..., None] * mdp.x)


def feature_expectations(mdp: MDP, policy: ArrayLike, phi: ArrayLike) -> Array:
    """Compute the exact η = E Σ γᵗ φ(sₜ, aₜ) of a policy.

    Parameters
    ----------
    mdp : MDP
    policy : array_like, shape (states, actions)
        The probabilities π(a | s).
    phi : array_like, shape (states, n) or (states, actions, n)
        The reward features.

    Returns
    -------
    ndarray, shape (n,)
    """
    phi = tables.validate_state_action_array("phi", phi, *mdp.shape, None)
    return average_over_start(mdp, _compute_discounted_sums(mdp, policy, phi))


def average_over_start(mdp: MDP, state_values: Array) -> Array:
    """Average `by_state` over the start distribution, ignoring infinite entries of probability 0."""
    is_start = mdp.start > 0
    weighted = state_values[is_start].T * mdp.start[is_start]
    return weighted.sum(axis=-1)


def value_iteration(
    mdp: MDP, v: ArrayLike | None = None, tolerance: float = 1e-13, reward: ArrayLike | None = None
) -> Array:
    """Compute the optimal state values.

    Parameters
    ----------
    mdp : MDP
    v : array_like of shape (states,), optional
        The initial values; by default 0.
    tolerance : float
        Stop once V changes by less than `tolerance` × max |V|. The error is at most 1 / (1 − γ) times that.
    reward : array_like of shape (states,) or (states, actions), optional
        Replaces the rewards of `mdp`.

    Returns
    -------
    ndarray, shape (states,)
    """
    v = np.zeros(len(mdp.start)) if v is None else checks.validate_array("v", v, len(mdp.start))
    tolerance = checks.validate_number("tolerance", tolerance, 1e-14, 1)
    r = np.broadcast_to(_get_rewards(mdp, reward), mdp.shape)
    if mdp.gamma == 1:  # a zero-reward cycle would preserve an overestimate, so start from a lower bound
        negative_rewards = np.minimum(r, 0)
        v, _ = bellman.iterate_values(mdp._transitions, negative_rewards, 1, np.zeros(len(v)), tolerance)
    v, converged = bellman.iterate_values(mdp._transitions, r, mdp.gamma, v, tolerance)
    if not converged and mdp.gamma == 1:  # V is ∞ where the greedy policy cycles with positive rewards
        finite_v = np.nan_to_num(v, posinf=1e50, neginf=-1e50)
        policy = greedy(mdp, finite_v, reward)
        positive, negative = _sum_rewards_by_sign(mdp, policy, r)
        v[np.isinf(positive) & np.isfinite(negative)] = np.inf
        v, converged = bellman.iterate_values(mdp._transitions, r, 1, v, tolerance)
    if not converged:
        raise ValueError(f"value iteration does not converge: set gamma below {mdp.gamma:g}")
    return v


def greedy(mdp: MDP, v: Array, reward: ArrayLike | None = None) -> Array:
    """Compute the deterministic policy that takes the first action with the largest Q(s, a).

    With γ = 1, an action in a cycle can tie with one that leads to termination. The latter is preferred.

    Parameters
    ----------
    mdp : MDP
    v : array_like, shape (states,)
        The state values.
    reward : array_like of shape (states,) or (states, actions), optional
        Replaces the rewards of `mdp`.

    Returns
    -------
    ndarray, shape (states, actions)
        The probabilities π(a | s), each 0 or 1.
    """
    q = action_values(mdp, v, reward)
    actions = q.argmax(axis=1)
    if mdp.gamma == 1:
        tolerance = 1e-9 * np.abs(v).max()
        is_best = q >= q.max(axis=1, keepdims=True) - tolerance
        is_resolved = np.zeros(len(q) + 1, bool)
        is_resolved[END] = True
        _resolve_ties(mdp, is_best, is_resolved, actions)
        is_resolved[:END] |= np.equal(v, 0)  # otherwise, prefer reaching a state of value 0
        _resolve_ties(mdp, is_best, is_resolved, actions)
    return np.eye(mdp.shape[1])[actions]


def _resolve_ties(mdp: MDP, is_best: Array, is_resolved: Array, actions: Array) -> None:
    """Resolve each state that has an `is_best` action leading to a resolved state, until none is left.

    The action is stored in `actions`, and the state is marked in `is_resolved`.
    """
    while True:
        probability = (mdp.chances * is_resolved[mdp.successors]).sum(axis=2)
        makes_progress = is_best & (probability > 0)
        is_new = makes_progress.any(axis=1) & ~is_resolved[:END]
        if not is_new.any():
            return
        actions[is_new] = makes_progress[is_new].argmax(axis=1)
        is_resolved[:END] |= is_new


def optimum(mdp: MDP) -> float:
    """Compute the optimal expected return over all policies that observe the state.

    Parameters
    ----------
    mdp : MDP

    Returns
    -------
    float
        The optimal V, averaged over the start distribution.
    """
    return float(average_over_start(mdp, value_iteration(mdp)))


def solver(mdp: MDP, phi: ArrayLike) -> Callable[[Array], tuple[Array, Array]]:
    """Create the argument `solve` of `apprenticeship.learn`.

    Parameters
    ----------
    mdp : MDP
        It must have γ < 1. Its rewards are ignored.
    phi : array_like, shape (states, n) or (states, actions, n)
        The reward features.

    Returns
    -------
    callable
        `solve(w)` returns the optimal policy for the reward wᵀφ, and its feature expectations.
    """
    if mdp.gamma == 1:
        raise ValueError("mdp.gamma must be below 1, not 1, since the return of wᵀφ could diverge")
    phi = tables.validate_state_action_array("phi", phi, *mdp.shape, None)

    def solve(w: Array) -> tuple[Array, Array]:
        w = checks.validate_array("w", w, phi.shape[2])
        reward = (phi * round_mantissa(w)).sum(axis=2)
        v = value_iteration(mdp, reward=reward)
        policy = greedy(mdp, v, reward)
        return policy, feature_expectations(mdp, policy, phi)

    return solve


def _compute_discounted_sums(mdp: MDP, policy: ArrayLike, phi: Array) -> Array:
    """Return E Σ γᵗ φ(sₜ, aₜ) from each state, for `phi` of shape (states, actions, n)."""
    pi = tables.validate_probabilities("policy, as probabilities (states, actions),", policy, *mdp.shape)
    probabilities = pi[..., None] * mdp.chances
    mean_phi = (pi[..., None] * phi).sum(axis=1)
    return bellman.solve_discounted_sums(probabilities, mdp.successors, mdp.gamma, mean_phi)


def _sum_rewards_by_sign(mdp: MDP, policy: ArrayLike, rewards: Array) -> Array:
    """Return the discounted sums of max(r, 0) and of max(−r, 0), with shape (2, states)."""
    parts = np.stack([np.maximum(rewards, 0), np.maximum(-rewards, 0)], axis=-1)
    return _compute_discounted_sums(mdp, policy, parts).T


def _get_rewards(mdp: MDP, reward: ArrayLike | None) -> Array:
    if reward is None:
        return mdp.mean_rewards
    return tables.validate_state_action_array("reward", reward, *mdp.shape)
