"""How much of the fluctuation of J is due to one gain."""

import numpy as np
import pandas as pd

from hw_lib import cartpole, checks, parallel
from hw_lib.studies.exercise1.variants import CartPoleRuns


def measure_oscillation(variant: CartPoleRuns, gain: str = "p", iterations: int = 20) -> pd.DataFrame:
    """Evaluate the last iterates of each run again, as they are and with one gain fixed at its mean.

    Parameters
    ----------
    variant : result of `whole_runs`
    gain : str
        A name in `cartpole.GAINS`.
    iterations : int
        The number of updates at the end of each run to consider.

    Returns
    -------
    DataFrame
        One row per seed. `change` and `change_fixed` are the mean |J(θₖ₊₁) − J(θₖ)| without and with the
        gain fixed. `reversals` is the proportion of the gain's updates that oppose the previous one, and
        `step_share` its proportion of the squared step length.
    """
    index = cartpole.GAINS.index(checks.validate_choice("gain", gain, cartpole.GAINS))
    iterations = checks.validate_integer("iterations", iterations, 1, 100_000)
    settings = variant.settings
    runs = dict(zip(variant.seeds, variant.runs, strict=True))

    def measure_seed(seed: int) -> dict[str, float]:
        thetas = runs[seed].thetas[-iterations - 1 :]
        fixed_thetas = thetas.copy()
        fixed_thetas[:, index] = thetas[:, index].mean()
        row: dict[str, float] = {"seed": seed}
        for column, values in ("change", thetas), ("change_fixed", fixed_thetas):
            J = cartpole.returns(values, settings.episodes, seed, task=settings).mean(axis=1)
            row[column] = np.abs(np.diff(J)).sum() / max(len(J) - 1, 1)  # a run may end at k = 0
        steps = np.diff(thetas, axis=0)
        is_reversal = steps[1:, index] * steps[:-1, index] < 0
        row["reversals"] = is_reversal.sum() / max(len(is_reversal), 1)
        row["step_share"] = np.sum(steps[:, index] ** 2) / (np.sum(steps**2) or 1)
        return row

    return pd.DataFrame(parallel.over_seeds(measure_seed, variant.seeds))
