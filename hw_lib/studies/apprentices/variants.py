"""The quality of the policies of variants of apprenticeship learning."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from hw_lib import hw13, parallel
from hw_lib.display import style
from hw_lib.display.page import Table
from hw_lib.studies.apprentices.steps import format_distance_axes, format_steps_axes
from hw_lib.studies.rates import MeanProportion

EVALUATION_EPISODES = 200
LATE_POLICY_COUNT = 10


def is_near_expert(steps: float, reached: float, expert_steps: float, expert_reached: float) -> bool:
    """Return whether policy and expert mostly reach the goal, and `steps` is within 10% of `expert_steps`."""
    return min(reached, expert_reached) > 0.5 and abs(steps / expert_steps - 1) <= 0.1


class MountainCarRuns:
    """One variant on all seeds. A policy fails if most of its episodes do not reach the goal."""

    def __init__(self, runs: Sequence[hw13.Run]) -> None:
        self.runs = runs

    @property
    def failure_rate(self) -> MeanProportion:
        """The proportion of the policies after π₀ that fail."""
        return MeanProportion(run.missed[1:].sum() / max(len(run.steps) - 1, 1) for run in self.runs)

    @property
    def missing(self) -> float:
        return self.failure_rate.share

    @property
    def late(self) -> float:
        late = slice(-LATE_POLICY_COUNT, None)
        return self._compute_steps_ratio((run.steps[1:][late], run.reached[1:][late]) for run in self.runs)

    @property
    def closest(self) -> float:
        results = (
            run.fresh(np.arange(len(run.steps)) == run.closest, EVALUATION_EPISODES) for run in self.runs
        )
        return self._compute_steps_ratio((result.steps, result.reached) for result in results)

    @property
    def mixture(self) -> float:
        results = (run.fresh(run.mixture, EVALUATION_EPISODES) for run in self.runs)
        return self._compute_steps_ratio((result.steps, result.reached) for result in results)

    def _compute_steps_ratio(self, results: Iterable[tuple[ArrayLike, ArrayLike]]) -> float:
        """Return the median of steps ÷ `expert_steps` over the seeds whose expert always reaches the goal.

        A failing policy counts as infinity. The result is NaN if at most half of the seeds qualify.
        """
        if np.mean([run.expert_reached == 1 for run in self.runs]) <= 0.5:
            return np.nan
        ratios = [
            np.where(np.less(reached, 0.5), np.inf, np.divide(steps, run.expert_steps))
            for (steps, reached), run in zip(results, self.runs, strict=True)
            if run.expert_reached == 1
        ]
        return float(np.median(np.hstack(ratios)))


class Comparison(dict[str, MountainCarRuns]):
    """Run named variants on the same seeds.

    `comparison[name]` has the `.runs`, the proportion `.missing` of policies that fail, and three medians
    of the ratio of steps to the expert's: `.late` for the last ten policies, `.closest` for the closest
    policy, and `.mixture` for the closest mixture. They include only seeds whose expert always reaches the
    goal.

    Parameters
    ----------
    variants : dict of str to hw13.Settings
        A value may also be a result of `hw13.run_many` on the same seeds, which is not run again.
    seeds : iterable of int
    """

    def __init__(
        self,
        variants: Mapping[str, hw13.Settings | Sequence[hw13.Run]],
        seeds: Iterable[int] = parallel.SEEDS,
    ) -> None:
        self.seeds = parallel.validate_seeds(seeds)
        for name, variant in variants.items():
            runs = hw13.run_many(variant, self.seeds) if isinstance(variant, hw13.Settings) else variant
            if len(runs) != len(self.seeds):
                raise ValueError(
                    f"{name!r} has {len(runs)} runs, expected one for each of the {len(self.seeds)} seeds"
                )
            self[name] = MountainCarRuns(runs)

    @property
    def frame(self) -> pd.DataFrame:
        """One row per `variant`, `seed` and `i`, with `steps`, `missed`, `distance` and the unclipped `c`."""
        frames = [
            pd.DataFrame(
                {
                    "variant": name,
                    "seed": seed,
                    "i": np.arange(len(run.steps)),
                    "steps": run.steps,
                    "missed": run.missed,
                    "distance": run.distances,
                    "c": np.append(np.nan, run.coefficients),
                }
            )
            for name, variant in self.items()
            for seed, run in zip(self.seeds, variant.runs, strict=True)
        ]
        return pd.concat(frames, ignore_index=True)

    def table(self) -> Table:
        """Tabulate each variant's failure rate, and the steps of its policies relative to the expert's."""
        iteration_count = max(len(run.steps) - 1 for variant in self.values() for run in variant.runs)
        late_count = min(LATE_POLICY_COUNT, iteration_count)
        header = "Variant", "Policies that fail", f"Last {late_count} ÷ expert", "Closest ÷ expert"
        rows = [
            (name, variant.failure_rate, _format_ratio(variant.late), _format_ratio(variant.closest))
            for name, variant in self.items()
        ]
        return Table(header, rows)

    def figure(self) -> Figure:
        """Plot the steps and the distance over i, as the median and the 10th to 90th percentile."""
        figure, (left, right) = style.panels()
        frame = self.frame
        frame = frame[frame.groupby(["variant", "i"])["seed"].transform("size") == len(self.seeds)]
        for ax, column in (left, "steps"), (right, "distance"):
            for name, color in style.get_colors(self).items():
                rows = frame[frame["variant"] == name]
                sns.lineplot(rows, x="i", y=column, color=color, label=name, ax=ax, **style.MEDIAN_BAND)
        runs = next(iter(self.values())).runs
        format_steps_axes(left, runs)
        format_distance_axes(right, runs[0].distances[0])
        return style.add_figure_legend(figure)


def _format_ratio(ratio: float) -> str:
    if np.isnan(ratio):
        return "–"
    return f"{ratio:.2f}" if np.isfinite(ratio) else "most fail"
