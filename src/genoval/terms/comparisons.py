"""Comparisons that are true, false, or missing where a value is. One that may not mean what it says is refused."""

import operator
import re
from collections.abc import Callable
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from genoval.common.errors import InputError, some
from genoval.common.ids import as_ids
from genoval.terms.columns import ISO_DATE, ZONE, with_dates

Operator = Callable[[Any, Any], Any]
Kind = Literal["dates", "numbers", "text"]

MIRRORED = {operator.lt: operator.gt, operator.le: operator.ge, operator.gt: operator.lt, operator.ge: operator.le}
ANY_DATE = r"\d{1,4}[-/.]\w+[-/.]\d+\b"


class Mismatch(InputError):
    """The two sides do not fit. The evaluator adds which rule or formula they are in."""

    def __init__(self, values: pd.Series, problem: str) -> None:
        super().__init__(f"{'a computed column' if values.name is None else f'column {values.name!r}'} {problem}")


def compare(test: Operator, left: Any, right: Any) -> pd.Series:
    """A column with a constant, either way round, or with another column."""
    if not isinstance(left, pd.Series):
        left, right, test = right, left, MIRRORED.get(test, test)
    if isinstance(right, pd.Series):
        left, right = _alike_columns(left, right, by_order=test in MIRRORED)
    else:
        left, [right] = _alike(left, [right], by_order=test in MIRRORED)
    return _where_known(test, left, right)


def is_among(values: pd.Series, choices: Any) -> pd.Series:
    """`choices` are constants, or a column."""
    if isinstance(choices, pd.Series):
        values, choices = _alike_columns(values, choices, by_order=False)
    else:
        values, choices = _alike(values, choices if isinstance(choices, list) else [choices], by_order=False)
        # One float among them would round the long ids.
        choices = [int(c) if isinstance(c, float) and c.is_integer() else c for c in choices]
    return values.isin(choices).astype("boolean").mask(values.isna())


def as_logical(values: pd.Series) -> pd.Series:
    """True and false, or an indicator of 1 and 0."""
    kind, values = _read(values)
    if values.dtype.kind != "b" and not (
        values.isna().all() or kind == "numbers" and values.dropna().isin([0, 1]).all()
    ):
        raise Mismatch(values, "is not true or false. Compare it with a value, and put brackets after ~")
    return values.astype("boolean")


def _where_known(test: Operator, left: pd.Series, right: Any) -> pd.Series:
    known = (left.notna() & pd.notna(right)).to_numpy()
    answer = np.zeros(len(left), dtype=bool)
    if known.any():
        answer[known] = test(left[known], right[known] if isinstance(right, pd.Series) else right)
    return pd.Series(pd.arrays.BooleanArray(answer, ~known), left.index)


def _read(values: pd.Series) -> tuple[Kind, pd.Series]:
    """What a column holds, whichever of pandas' types it is held in."""
    values = with_dates(values)
    if values.dtype.kind == "O" and not isinstance(values.dtype, pd.StringDtype):
        values = values.astype(object)
        if pd.api.types.infer_dtype(values) in ("boolean", "integer", "floating", "mixed-integer-float"):
            values = values.convert_dtypes()
        elif pd.api.types.infer_dtype(values) != "string":
            values = pd.Series(as_ids(values), values.index, dtype=object, name=values.name)
    return "dates" if values.dtype.kind == "M" else "numbers" if values.dtype.kind in "iufb" else "text", values


def _spelled_numbers(text: pd.Series) -> pd.Series | None:
    """Ids and factors are text, yet people write `sire == 63` and `reps >= 3`. None if that would lose a label."""
    codes, labels = pd.factorize(text)
    numbers = pd.to_numeric(labels.astype(object), errors="coerce")
    if numbers.hasnans or not numbers.is_unique:
        return None
    return pd.Series(pd.array(numbers.to_numpy()).take(codes, allow_fill=True), text.index, name=text.name)


def _is_ordered(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype) and bool(values.cat.ordered)


def _ranks(ordered: pd.Series) -> pd.Series:
    return ordered.cat.codes.where(ordered.notna())


def _alike(given: pd.Series, constants: list[Any], *, by_order: bool) -> tuple[pd.Series, list[Any]]:
    """A column and constants as one kind of thing."""
    if not isinstance(given, pd.Series) or not all(isinstance(c, str | Real | pd.Timestamp) for c in constants):
        raise TypeError
    kind, values = _read(given)
    if not constants or values.isna().all():
        return values, constants
    if kind == "dates":
        return _as_dates(values, constants)
    if any(isinstance(constant, pd.Timestamp) for constant in constants):
        raise Mismatch(values, "does not hold dates. Compare it with a value of its own kind")
    texts = [constant for constant in constants if isinstance(constant, str)]
    if kind == "numbers":
        if texts:
            raise Mismatch(values, f"does not hold text. Write {texts[0]!r} without quotes")
        return values, constants
    if len(texts) < len(constants):
        if texts or (numbers := _spelled_numbers(values)) is None:
            bare = next(constant for constant in constants if not isinstance(constant, str))
            raise Mismatch(values, f"holds text, like {some(values.dropna().unique())}. Put {bare} in quotes")
        return numbers, constants
    if by_order and not _is_ordered(given):
        _check_text_order(values, texts[0])
        return values, texts
    levels = as_ids(given.cat.categories) if by_order else pd.Index(values.dropna().unique())
    if absent := [text for text in texts if text not in levels]:
        raise Mismatch(values, f"is never {some(absent)}. It holds {some(levels)}")
    return (_ranks(given), [levels.get_loc(texts[0])]) if by_order else (values, texts)


def _as_dates(values: pd.Series, constants: list[Any]) -> tuple[pd.Series, list[Any]]:
    """A date without a time stands for its whole day."""
    dates = with_dates(pd.Series(constants, dtype=object))
    if dates.dtype.kind != "M" or any(re.search(ZONE, str(constant)) for constant in constants):
        raise Mismatch(
            values,
            f"holds dates. Write {some(constants)} as year-month-day in quotes, like '2020-01-31', with no time zone",
        )
    are_days = all(re.fullmatch(ISO_DATE, str(constant)) for constant in constants)
    return values.dt.normalize() if are_days else values, list(dates)


def _check_text_order(text: pd.Series, limit: str) -> None:
    if re.match(ANY_DATE, limit):
        raise Mismatch(
            text, "holds text, which does not sort by date. Make it a column of dates, or read it with read_table"
        )
    if re.fullmatch(r"-?\d+(\.\d+)?", limit) and (numbers := _spelled_numbers(text)) is not None:
        as_text, as_number = _where_known(operator.lt, text, limit), _where_known(operator.lt, numbers, float(limit))
        if not as_text.equals(as_number):
            raise Mismatch(text, f"holds numbers, which do not sort as text. Write {limit!r} without quotes")


def _alike_columns(left: pd.Series, right: pd.Series, *, by_order: bool) -> tuple[pd.Series, pd.Series]:
    if not isinstance(left, pd.Series):
        raise TypeError
    if by_order and _is_ordered(left) and left.dtype == right.dtype:
        return _ranks(left), _ranks(right)
    (left_kind, left), (right_kind, right) = _read(left), _read(right)
    kinds = {left_kind, right_kind}
    if left.isna().all() or right.isna().all():
        return left, right
    if kinds == {"text", "numbers"} or kinds == {"text"} and by_order:
        first, second = (_spelled_numbers(side) if side.dtype.kind == "O" else side for side in (left, right))
        if first is not None and second is not None:
            return first, second
    if len(kinds) > 1:
        raise Mismatch(left, f"holds {left_kind} and is compared with {right_kind}. Make them the same kind")
    if kinds == {"text"} and by_order:
        _check_text_order(left, right.dropna().iloc[0])
    return left, right
