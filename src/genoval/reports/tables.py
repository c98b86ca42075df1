"""Data frames as tables of text."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from genoval.reports.document import Table
from genoval.reports.wording import MISSING, decimals, heading, number, one_line, span

MOST_ROWS = 60
NUMBER_LIKE = re.compile(rf"(\* )?([<−+\-\d.,e%{MISSING}]| to | of )*")
NAMES = {"id", "trait", "with_trait", "model", "against", "cutoff", "fold"}  # text, even when spelled in digits


def tabulate(frame: pd.DataFrame, caption: str = "", *, groups: Sequence[str] = (), most: int = MOST_ROWS) -> Table:
    """The first `most` rows, without empty columns. `lower` and `upper` become one column, `interval`.

    groups: leading columns in which a value is written only where it changes.
    """
    if len(frame) > most:
        caption = f"{caption} The first {most} of {len(frame):,} rows; the result's table has all.".strip()
    frame = frame.head(most)
    if {"lower", "upper"} <= set(frame.columns):
        limits = [span(*pair) for pair in zip(frame["lower"], frame["upper"], strict=True)]
        name = "limits" if "interval" in frame else "interval"
        frame = frame.assign(lower=limits).drop(columns="upper").rename(columns={"lower": name})
    columns = {name: _cells(values) for name, values in frame.items()}
    columns = {name: cells for name, cells in columns.items() if set(cells) - {"", MISSING}}
    is_numeric = [
        name not in {*NAMES, *groups} and all(map(NUMBER_LIKE.fullmatch, cells)) for name, cells in columns.items()
    ]
    keys = list(zip(*(columns[name] for name in groups if name in columns), strict=True))
    for depth, name in enumerate((name for name in groups if name in columns), 1):
        for row in range(1, len(keys)):
            if keys[row][:depth] == keys[row - 1][:depth]:
                columns[name][row] = ""
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Table([one_line(heading(name)) for name in columns], rows, is_numeric, caption)


def _cells(values: pd.Series) -> list[str]:
    if pd.api.types.is_float_dtype(values):
        numbers = values.astype(float).tolist()
        sizes = [abs(value) for value in numbers if 0 < abs(value) < np.inf]
        if all(size.is_integer() for size in sizes):
            return [number(value, 0) for value in numbers]
        # Decimal points line up, unless that would cost the small values their digits.
        places = min(decimals(max(sizes), 5), decimals(min(sizes))) if max(sizes) < 1000 * min(sizes) else None
        return [number(value, places) for value in numbers]
    return [_cell(value) for value in values.tolist()]


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return number(value, 0 if isinstance(value, int) else None)
    return MISSING if pd.isna(value) is True else one_line(value)


def in_order(frame: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Rows brought together by the keys, whose values keep their order of first appearance."""
    return frame.iloc[np.lexsort([pd.factorize(frame[key])[0] for key in reversed(keys)])] if keys else frame
