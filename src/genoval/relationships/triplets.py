"""Symmetric matrices from their entries: a row, a column and a value each."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from genoval.common.arrays import Floats, Integers
from genoval.common.errors import InputError, some
from genoval.common.ids import unique_ids
from genoval.common.r_values import ROW_NAMES


def symmetric_from_pairs(pairs: Integers, values: Floats, ids: pd.Index, source: Path | str) -> sparse.csr_array:
    """A pair may be given either way round, or both ways. An absent pair is zero."""
    keys = pairs.max(axis=1).astype(np.int64) * len(ids) + pairs.min(axis=1)
    keys, first, which = np.unique(keys, return_index=True, return_inverse=True)
    wrong = ~np.isfinite(values)
    if not wrong.any():
        wrong = np.abs(values / 2 - values[first][which] / 2) > 1e-6 * np.abs(values).max()
    if wrong.any():
        raise InputError(
            f"The pair {some(ids[pairs[np.argmax(wrong)]])} has no value in {source}, or two that differ. Give it one."
        )
    rows, columns = np.divmod(keys, len(ids))
    if len(absent := ids.delete(rows[rows == columns])):
        raise InputError(f"{source} has no diagonal entry for {some(absent)}. Add them, and check that it is whole.")
    lower = sparse.csr_array((values[first], (rows, columns)), shape=(len(ids), len(ids)))
    return lower + sparse.tril(lower, -1).T


def is_asreml_table(frame: pd.DataFrame) -> bool:
    """ASReml-R's sparse form: two row numbers from 1 and a value, with the ids in the attribute rowNames."""
    return ROW_NAMES in frame.attrs and frame.shape[1] == 3 and list(frame.columns) != frame.attrs[ROW_NAMES]


def from_asreml_table(frame: pd.DataFrame, source: Path | str) -> tuple[pd.Index, sparse.csr_array]:
    ids = unique_ids(frame.attrs[ROW_NAMES], f"the rowNames of {source}")
    cells = frame.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    if not len(cells) or not np.isin(cells[:, :2], np.arange(1, len(ids) + 1)).all():
        raise InputError(
            f"The first two columns of {source} must be row numbers from 1 to {len(ids):,}, the count of its "
            "rowNames. Give a row, a column and a value in each line."
        )
    return ids, symmetric_from_pairs(cells[:, :2].astype(np.int64) - 1, cells[:, 2], ids, source)
