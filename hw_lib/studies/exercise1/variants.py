"""The success rate and the cost of variants of finite differences."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from hw_lib import checks, hw09, parallel
from hw_lib.checks import Array
from hw_lib.display import style
from hw_lib.display.page import Table
from hw_lib.finite_differences import Run
from hw_lib.results import CompactReprMixin
from hw_lib.studies.exercise1.curves import AXIS_LABELS
from hw_lib.studies.rates import Rate, format_median


@dataclass(frozen=True, repr=False)
class CartPoleRuns(CompactReprMixin):
    """One variant on all seeds. A median is infinite unless more than half of the seeds succeed."""

    settings: hw09.Settings
    seeds: list[int]
    runs: list[Run]
    success_iterations: Array  # for each seed, the first k whose θ balances the pole, or infinity

    @property
    def rate(self) -> Rate:
        return Rate(np.isfinite(self.success_iterations))

    @property
    def balanced(self) -> int:
        return self.rate.count

    @property
    def median_k(self) -> float:
        return float(np.median(self.success_iterations))

    @property
    def episodes(self) -> Array:
        """For each seed, the training episodes before the first successful θ, or infinity."""
        policy_counts = [
            np.append(0, run.tried)[int(k)] if np.isfinite(k) else np.inf
            for run, k in zip(self.runs, self.success_iterations, strict=True)
        ]
        return np.array(policy_counts, float) * self.settings.episodes

    @property
    def median_episodes(self) -> float:
        return float(np.median(self.episodes))

    @property
    def summary(self) -> str:
        return f"{self.rate.seeds}, median k {format_median(self.success_iterations)}"

    @property
    def history(self) -> pd.DataFrame:
        """One row per seed and iteration: `seed`, `k`, `J`, and the median `step_size` of the gains."""
        frames = [
            pd.DataFrame({"seed": seed, "J": run.returns, "step_size": np.median(run.step_sizes, axis=1)})
            for seed, run in zip(self.seeds, self.runs, strict=True)
        ]
        return pd.concat(frames).reset_index(names="k")


def _run_variant(
    settings: hw09.Settings, seeds: list[int], get_min_iterations: Callable[[int], int]
) -> CartPoleRuns:
    """Run each seed until it has succeeded and has done `get_min_iterations(seed)` iterations."""

    def run_seed(seed: int) -> tuple[Run, float]:
        return hw09.run_until_success(settings, seed, min_iterations=get_min_iterations(seed))

    runs, success_iterations = zip(*parallel.over_seeds(run_seed, seeds), strict=True)
    return CartPoleRuns(settings, seeds, list(runs), np.array(success_iterations, float))


def whole_runs(
    settings: hw09.Settings, seeds: Iterable[int] = parallel.SEEDS, first: int | None = None
) -> CartPoleRuns:
    """Run one variant on each seed for all its iterations, unless θ diverges.

    Parameters
    ----------
    settings : hw09.Settings
    seeds : iterable of int
    first : int, optional
        Only this many seeds continue after their first success, which is where iterations cost most.

    Returns
    -------
    CartPoleRuns
        The same as an entry of `Comparison`.
    """
    seeds = parallel.validate_seeds(seeds)
    if first is not None:
        first = checks.validate_integer("first", first, 1, parallel.MAX_SEEDS)
    return _run_variant(settings, seeds, lambda seed: settings.iterations if seed in seeds[:first] else 0)


class Comparison(dict[str, CartPoleRuns]):
    """Run named variants on the same seeds, each seed until its θ balances the pole.

    `comparison[name]` has the `.runs`, the success `.rate` and its count `.balanced`, each seed's
    `.success_iterations` and `.episodes`, their medians `.median_k` and `.median_episodes`, a one-line
    `.summary`, and the DataFrame `.history`.

    Parameters
    ----------
    variants : dict of str to hw09.Settings
        A value may also be a result of `whole_runs`, which is not run again.
    seeds : iterable of int
    min_iterations : int
        A run that succeeds earlier continues until this k.
    """

    def __init__(
        self,
        variants: Mapping[str, hw09.Settings | CartPoleRuns],
        seeds: Iterable[int] = parallel.SEEDS,
        *,
        min_iterations: int = 0,
    ) -> None:
        is_valid = isinstance(variants, Mapping) and all(
            isinstance(variant, hw09.Settings | CartPoleRuns) for variant in variants.values()
        )
        if not is_valid or not variants:
            raise ValueError(f"variants must be a dict from names to hw09.Settings, not {variants!r}")
        seeds = parallel.validate_seeds(seeds)
        min_iterations = checks.validate_integer("min_iterations", min_iterations, 0, 100_000)
        for name, variant in variants.items():
            if isinstance(variant, hw09.Settings):
                variant = _run_variant(variant, seeds, lambda _: min_iterations)
            self[name] = variant

    @property
    def frame(self) -> pd.DataFrame:
        """One row per variant and seed. `k` and `episodes` are infinite for a run without success."""
        frames = [
            pd.DataFrame(
                {
                    "variant": name,
                    "seed": variant.seeds,
                    "balanced": np.isfinite(variant.success_iterations),
                    "k": variant.success_iterations,
                    "episodes": variant.episodes,
                    "last_J": [run.returns[-1] for run in variant.runs],
                }
            )
            for name, variant in self.items()
        ]
        return pd.concat(frames, ignore_index=True)

    def figure(self) -> Figure:
        """Plot J over k for every run, beside the number of seeds that have succeeded by each k."""
        figure, (left, right) = style.panels(height=2.4)
        beyond_axis = 10 * max(variant.settings.iterations for variant in self.values())
        for name, color in style.get_colors(self).items():
            for run in self[name].runs:
                left.plot(run.returns, color=color, linewidth=0.4, alpha=0.5)
            iterations = np.minimum(self[name].success_iterations, beyond_axis)
            sns.ecdfplot(iterations, stat="count", color=color, label=name, ax=right)
        seed_count = max(len(variant.seeds) for variant in self.values())
        left.set(**AXIS_LABELS)
        right.set(xlabel="iteration k", ylabel="successful seeds", xlim=left.get_xlim())
        right.set_ylim(-0.02 * seed_count, 1.03 * seed_count)
        style.use_integer_ticks(left, right)
        return style.add_figure_legend(figure)

    def table(self) -> Table:
        """Tabulate each variant's success rate, and its median iterations and episodes until success."""
        rows = [
            (name, variant.rate, format_median(variant.success_iterations), format_median(variant.episodes))
            for name, variant in self.items()
        ]
        return Table(("Variant", "Success rate", "Median k", "Median episodes"), rows)
