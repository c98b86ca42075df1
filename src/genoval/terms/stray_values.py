"""Values that are cut off from the rest of their column: undeclared missing codes, and slips of the decimal point.

How wide a gap must be depends on how likely the value is to be a code: a 0 or a 99 needs less than a 1037 does.
"""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genoval.common.arrays import Floats, Integers, Mask
from genoval.common.errors import InputError
from genoval.terms.missing_codes import NO_CODES, USUAL_CODES

CODE_LIKE = re.compile(r"-?(9\.?9[9.]*|8\.?8[8.]*|7\.?7[7.]*)")
LOW_CODES = (0, -1)
# With fewer distinct values, a column is a score, a count or the levels of a design, and has no tail to measure.
MANY_VALUES = 10


@dataclass(frozen=True)
class Tally:
    """A column's distinct values in rising order, and the number of records of each."""

    values: Floats
    counts: Integers

    def __len__(self) -> int:
        return len(self.values)

    def without(self, dropped: Mask) -> "Tally":
        return Tally(self.values[~dropped], self.counts[~dropped])

    def gap_to(self, value: float) -> float:
        return max(self.values[0] - value, value - self.values[-1], 0)

    def is_dwarfed_by(self, count: int) -> bool:
        return count >= 5 and count > 3 * self.counts.max()

    def moment(self, order: int) -> float:
        return float(np.average((self.values - self.mean) ** order, weights=self.counts))

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.counts))

    @property
    def deviation(self) -> float:
        return self.moment(2) ** 0.5

    @property
    def range(self) -> float:
        return self.values[-1] - self.values[0]


def refuse_stray_values(name: str, values: pd.Series, *, is_trait: bool) -> None:
    """Stop at values that cannot be taken for measurements. Declared codes must have been blanked."""
    if values.dtype.kind not in "iufO":
        return
    cells = pd.to_numeric(values.astype(object), errors="coerce") if values.dtype.kind == "O" else values
    numbers = cells.to_numpy(dtype=float, na_value=np.nan)
    column = Tally(*np.unique(numbers[np.isfinite(numbers)], return_counts=True))
    if not len(column):
        return
    codes = [*_usual_codes(column), *_other_codes(column), *_low_codes(column, is_trait)]
    if not (found := codes[:1] or _far_out(column, is_trait)):
        return
    is_stray = np.isin(column.values, found)
    rest, shown = column.without(is_stray), [f"{value:.10g}" for value in found]
    cause = "looks like a missing code" if codes else "is cut off from the rest"
    others = f" Its other values run from {rest.values[0]:g} to {rest.values[-1]:g}." if len(rest) else ""
    # In a covariate only the usual codes can be declared, since a trait's code 0 must not blank an indicator.
    can_declare = len(found) == 1 and (is_trait or found[0] in USUAL_CODES)
    remedy = (
        f"Declare it with missing={shown[0]} (--missing {shown[0]}), correct" if can_declare else "Correct or blank"
    )
    raise InputError(
        f"Column {name!r} has the value {', '.join(shown[:3])}{', ...' * (len(shown) > 3)} in "
        f"{column.counts[is_stray].sum()} record(s), which {cause}.{others} {remedy} those cells, "
        f"or use missing='{NO_CODES}' if they are real."
    )


def _usual_codes(column: Tally) -> list[float]:
    """Such as -9 and 999: outside the other values, or too frequent to be measured."""
    is_code = np.isin(column.values, USUAL_CODES)
    rest = column.without(is_code)
    return [
        code
        for code, count in zip(column.values[is_code], column.counts[is_code], strict=True)
        if rest.counts.sum() < 2
        or rest.gap_to(code) > 3 * rest.deviation
        or code < 0 <= rest.values[0]
        or rest.is_dwarfed_by(count)
    ]


def _other_codes(column: Tally) -> list[float]:
    """Such as 99, -99.99 and -8888, at either end: far outside the other values, or less far and repeated."""
    ends = np.union1d(column.values[:3], column.values[-3:])
    codes = [value for value in ends if CODE_LIKE.fullmatch(f"{value:.10g}") and abs(value) > 9.9]
    rest = column.without(np.isin(column.values, codes))
    if len(rest) < 2 or rest.counts.sum() < MANY_VALUES:
        return []
    return [
        code
        for code, count in zip(codes, column.counts[np.isin(column.values, codes)], strict=True)
        if rest.gap_to(code) > rest.range
        or (count >= 3 and rest.gap_to(code) > 3 * rest.deviation)
        or (rest.is_dwarfed_by(count) and rest.gap_to(code) > rest.deviation)
    ]


def _low_codes(column: Tally, is_trait: bool) -> list[float]:
    """0 or -1, well below the other values. The true zeros of a zero-inflated trait lie next to a skewed part."""
    is_code = np.isin(column.values, LOW_CODES)
    rest = column.without(is_code)
    records = rest.counts.sum()
    if not is_code.any() or len(rest) < (5 if is_trait else MANY_VALUES) or records < MANY_VALUES:
        return []
    code = column.values[is_code][-1]
    gap = rest.gap_to(code) / rest.deviation
    if gap > (4 if is_trait else 6) + 30 / records:  # A small sample leaves more of its tail empty.
        return [code]
    if not is_trait or gap < 1 or rest.values[0] < 0 or len(rest) < MANY_VALUES:
        return []
    # A positive quantity has a skewness of its coefficient of variation if Poisson, twice that if gamma, and
    # over three times if lognormal. One that clearly has less is a normal trait, which does not reach zero.
    variation, skewness = rest.deviation / rest.mean, rest.moment(3) / rest.deviation**3
    could_be_poisson = np.array_equal(rest.values, rest.values.round()) and rest.moment(2) < 2 * rest.mean
    return [code] if skewness + 2.5 * (6 / records) ** 0.5 < variation * (1 if could_be_poisson else 2) else []


def _far_out(column: Tally, is_trait: bool) -> list[float]:
    """A few records, or one value in any number of them, further out than the column's own tail explains.

    Let d be the distances from the middle, in falling order. In a tail as heavy as a power law, m log(d[m] / d[m+1])
    is exponential with the same mean for every m (Hill 1975), and in a lighter tail it shrinks towards the end.
    """
    if len(column) < 3:
        return []
    # The middle of the distinct values stays among the measurements, even if most records hold a code.
    distances = np.abs(column.values - np.median(column.values))
    order = np.argsort(-distances, kind="stable")
    distances, beyond = distances[order], np.cumsum(column.counts[order])
    few = max(3, beyond[-1] // 100)
    outer = np.arange(1, (len(column) + 1) // 2)
    for size in outer[distances[outer - 1] > (5 if is_trait else 10) * distances[outer]][::-1]:
        records, ratio, rest = beyond[size - 1], distances[size - 1] / distances[size], distances[size:]
        if len(rest) < MANY_VALUES:
            is_stray = (records <= few or size == 1 and is_trait) and beyond[-1] >= MANY_VALUES and ratio > 35
        else:
            tail = rest[: np.clip(len(rest) // 4, 4, 30) + 1]
            heaviness = np.log(tail[:-1] / tail[-1]).mean()
            is_stray = (records <= few or size <= 2) and records * np.log(ratio) > 10 * heaviness
        if is_stray:
            return list(column.values[order[:size]])
    return []
