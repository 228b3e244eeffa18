"""Confidence intervals and significance tests over seeds."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import stats

SIGNIFICANCE_LEVEL = 0.05  # of the one-sided tests


class Rate:
    """The proportion of seeds on which a condition holds. It prints as "29 of 32 (76–97%)".

    Parameters
    ----------
    verdicts : iterable of bool
        One truth value for each seed; at least one.

    Attributes
    ----------
    count, total : int
        The number of true verdicts, and of all verdicts.
    share : float
        `count / total`.
    low, high : float
        The 95% Wilson interval of `share`.
    """

    def __init__(self, verdicts: Iterable[object]) -> None:
        values = [bool(verdict) for verdict in verdicts]
        if not values:
            raise ValueError("verdicts must not be empty")
        self.count = sum(values)
        self.total = len(values)
        self.share = self.count / self.total
        self.low, self.high = stats.binomtest(self.count, self.total).proportion_ci(method="wilson")

    def __repr__(self) -> str:
        return f"{self.count} of {self.total} ({_format_interval(self.low, self.high)})"

    @property
    def seeds(self) -> str:
        """The rate for use in a sentence: "29 of 32 seeds (76–97%)"."""
        return f"{self.count} of {self.total} seeds ({_format_interval(self.low, self.high)})"

    def beats(self, other: Rate) -> bool:
        """Return whether this rate is higher than `other`, by Fisher's one-sided exact test at 5%."""
        table = [[rate.count, rate.total - rate.count] for rate in (self, other)]
        return bool(stats.fisher_exact(table, "greater").pvalue < SIGNIFICANCE_LEVEL)


class MeanProportion:
    """The mean of one proportion per seed, for cases that are correlated within a seed.

    It prints as "44% (34–53%)". The 95% interval is Student's, widened to cover a rare kind of seed with a
    proportion of 0 or 1 that the sample may not contain.

    Parameters
    ----------
    proportions : iterable of float
        One number in [0, 1] for each seed; at least one.

    Attributes
    ----------
    share, low, high : float
        The mean and its interval.
    """

    def __init__(self, proportions: Iterable[float]) -> None:
        values = np.array(list(proportions), float)
        if not values.size or np.isnan(values).any():
            raise ValueError(f"proportions must hold at least one number and no NaN, not {values.tolist()}")
        seed_count = len(values)
        self.share = float(values.mean())
        margin = stats.t.ppf(0.975, seed_count - 1) * stats.sem(values) if seed_count > 1 else 1.0
        unobserved = 1 - 0.025 ** (1 / seed_count)  # Clopper-Pearson upper bound for 0 of seed_count
        self.low = max(self.share - max(margin, unobserved * self.share), 0.0)
        self.high = min(self.share + max(margin, unobserved * (1 - self.share)), 1.0)

    def __repr__(self) -> str:
        return f"{self.share:.0%} ({_format_interval(self.low, self.high)})"


def _format_interval(low: float, high: float) -> str:
    return f"{100 * low:.0f}–{high:.0%}"


def is_significantly_lower(values: ArrayLike, others: ArrayLike) -> bool:
    """Return whether `values` are lower than `others`, by Wilcoxon's one-sided signed-rank test at 5%.

    Parameters
    ----------
    values, others : array_like, shape (seeds,)
        Paired by seed. An infinite value, such as the cost of a run without success, exceeds all others.
    """
    first, second = np.nan_to_num(np.array([values, others], float), posinf=1e12)
    differences = first - second
    if np.count_nonzero(differences) < 5:  # the exact p-value is then at least 1/16
        return False
    return bool(
        stats.wilcoxon(differences, alternative="less", method="asymptotic").pvalue < SIGNIFICANCE_LEVEL
    )


def format_median(costs: ArrayLike) -> str:
    """Return the median of `costs`, shape (seeds,), as text, or "–" if it is infinite."""
    median = np.median(np.asarray(costs, float))
    return f"{median:,.10g}" if np.isfinite(median) else "–"
