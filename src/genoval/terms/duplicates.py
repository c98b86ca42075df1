"""Records that were entered twice, told from those that are equal by chance."""

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from genoval.common.arrays import Mask

# One individual's records tie more often than two individuals' do, as they share its genes and environment.
MORE_ALIKE = 3
CHANCE = 0.02


def repeated_rows(table: pd.DataFrame, ids: pd.Index) -> Mask:
    """The rows that equal an earlier one in every column."""
    found, candidates = np.zeros(len(table), dtype=bool), ids.duplicated(keep=False) & ids.notna()
    for _, values in table.items() if candidates.any() else ():
        if values.dtype == float:  # a measurement rules out nearly every row, and quickly
            candidates &= values.duplicated(keep=False).to_numpy()
    if candidates.any():
        found[candidates] = _hashable(table[candidates]).assign(**{" id": ids[candidates]}).duplicated()
    return found


def ties_are_expected(table: pd.DataFrame, ids: pd.Index, traits: list[str], repeated: Mask) -> bool:
    """Whether the traits have so few values that this many rows could be equal by chance."""
    table = _hashable(table)
    outcome = table.groupby(traits, dropna=False, observed=True).ngroup()
    tie = _pairs(outcome[~repeated]) / max(_pairs(0 * outcome[~repeated]), 1)
    # A column that follows from the traits, such as their logarithm, says nothing on which records could tie.
    others = [name for name in table if table[name].groupby(outcome).nunique(dropna=False).max() > 1]
    alike = table.groupby([ids.to_numpy(), *others], dropna=False, observed=True).ngroup()
    return bool(pdtrc(repeated.sum() - 1, _pairs(alike) * min(1, MORE_ALIKE * tie)) > CHANCE)


def _pairs(groups: pd.Series) -> float:
    sizes = groups.value_counts().to_numpy(dtype=float)
    return float(sizes @ (sizes - 1) / 2)


def _hashable(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype({name: str for name, kind in table.dtypes.items() if kind == "object"})
