"""Ids are text, and individuals are matched by id, never by position."""

from typing import Any

import numpy as np
import pandas as pd

from genoval.common.arrays import Integers
from genoval.common.errors import InputError, some

LARGEST_EXACT_WHOLE = 2**53


def as_ids(values: Any) -> pd.Index:
    """Ids as text, with NaN where missing. 100000 and 1e5 are one id; "007" and "7" are two."""
    values = pd.Series([values] if np.isscalar(values) else values)
    if values.dtype.kind == "O" and pd.api.types.infer_dtype(values) == "string":
        return pd.Index(values.to_numpy(dtype=object, na_value=np.nan, copy=True), dtype=object, copy=False)
    codes, distinct = pd.factorize(values)
    spell = str if distinct.dtype.kind in "iu" else _label
    labels = np.array([*map(spell, distinct.tolist()), np.nan], dtype=object)
    return pd.Index(labels[codes], dtype=object)


def _label(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        if abs(value) > LARGEST_EXACT_WHOLE:
            raise InputError(f"The id {value!r} is too long to be held as a number. Read the ids as text.")
        return str(int(value))
    return str(value)


def unique_ids(values: Any, source: str) -> pd.Index:
    """The ids of something that has one row per individual."""
    ids = as_ids(values)
    if ids.hasnans:
        raise InputError(f"Row {np.argmax(ids.isna()) + 1} of {source} has no id. Give it one or remove it.")
    if not ids.is_unique:
        repeated = ids[ids.duplicated()].unique()
        raise InputError(
            f"Duplicate ids in {source}: {some(repeated)} ({len(repeated)} in all). Keep one row for each."
        )
    return ids


def locate(ids: pd.Index, among: pd.Index, what: str, where: str, remedy: str = "") -> Integers:
    """Positions of `ids` in `among`. `what` and `where` name the two sides if some are absent."""
    positions = among.get_indexer(ids)
    absent = ids[positions < 0].unique()
    if len(absent) == 0:
        return positions
    raise InputError(
        f"{len(absent)} of the {ids.nunique()} ids in {what} are not in {where}: {some(absent)}. "
        f"Ids in {where} look like {some(among, 3)}. "
        + (near_match(absent, among) or remedy or "Correct the ids, or remove those rows.")
    )


def near_match(absent: pd.Index, among: pd.Index) -> str:
    """Advice if the absent ids would match but for zeros, case or blanks; otherwise an empty string."""
    loosenings = {
        "leading zeros": lambda ids: ids.str.lstrip("0"),
        "letter case": lambda ids: ids.str.lower(),
        "surrounding blanks": lambda ids: ids.str.strip(),
    }
    for difference, loosen in loosenings.items():
        matched = loosen(absent).isin(loosen(among)).sum()
        if matched:
            return f"{matched} would match but for {difference}: write the ids the same way in both."
    return ""
