"""What stands for a missing value or an unknown parent. Zero is a record unless it is declared."""

from collections.abc import Iterable

import pandas as pd

from genoval.common.errors import InputError

# Cells that are missing in any file, undeclared.
MISSING = frozenset({"", ".", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL"})
# Labels of an unknown parent, in a file or a data frame. Saved pedigrees know only the plain ones.
PLAINLY_UNKNOWN = ("0", "NA", "", " ", ".")
UNKNOWN_PARENT = tuple(sorted({*PLAINLY_UNKNOWN, *MISSING}))
# What names no parent, however seldom it is used: marks alone, zeros, a negative number, or a word that says so.
NO_INDIVIDUAL = r"(?i)[\W_]+|[0.]+|-\d+|unk(?:nown)?|none|missing|null"
# Once declared, these are missing in every column, and not only in the traits.
USUAL_CODES = (-9, -99, -999, -9999, -99999, -99.9, -999.9, 999, 9999, 99999)
NO_CODES = "none"


def without_codes(values: pd.Series, declared: list[str], *, is_trait: bool) -> pd.Series:
    """Blank out the declared codes. In a column that is not a trait, a code such as 0 stays a value."""
    numbers = _numbers(pd.Series(declared, dtype=object))
    words = [code for code, number in zip(declared, numbers, strict=True) if pd.isna(number) and code != NO_CODES]
    codes = [number for number in numbers.dropna() if is_trait or number in USUAL_CODES]
    if values.dtype.kind == "O":
        values = values.mask(values.isin([""]))  # as R reads an empty cell of text
        if values.isin(words).any():
            values = values.mask(values.isin(words))
            converted = _numbers(values)
            values = converted if converted.count() == values.count() else values
    return values.mask(_numbers(values).isin(codes)) if codes else values


def _numbers(values: pd.Series) -> pd.Series:
    """Text may hold numbers too, and whatever is not one is missing."""
    return values if values.dtype.kind in "iuf" else pd.to_numeric(values.astype(object), errors="coerce")


def code_notes(name: str, values: pd.Series, declared: list[str], *, is_trait: bool) -> list[str]:
    """About values that were kept as measurements, though they may not be."""
    if NO_CODES in declared or values.dtype.kind not in "iuf":
        return []
    if not is_trait:
        return [
            f"{name} is {code:g} in {count} records. That missing code applies to traits only, so they count as "
            "measured. Blank those cells if they are not."
            for code in _numbers(pd.Series(declared, dtype=object)).dropna()
            if (count := (values == code).sum())
        ]
    others = values[~values.isin([0, -1])]
    if others.nunique() < 10 or others.min() < others.std():
        return []
    return [
        f"{name} is {code} in {count} records, far below its other values, and they count as measured. "
        f"If {code} means no record, declare it with missing={code} (--missing {code})."
        for code in (0, -1)
        if (count := (values == code).sum())
    ]


def refuse_undeclared_codes(columns: Iterable[tuple[str, pd.Series]]) -> None:
    """Stop at a usual code that lies far outside the column's other values, or is too frequent to be measured."""
    for name, cells in columns:
        values = _numbers(cells)
        is_code = values.isin(USUAL_CODES)
        others = values[~is_code].dropna()
        for code, count in values[is_code].value_counts().items():
            if len(others) > 1:
                margin = 3 * others.std()
                is_outside = not others.min() - margin <= code <= others.max() + margin or code < 0 <= others.min()
                is_heaped = count >= 5 and count > 3 * others.value_counts().iloc[0]
                if not (is_outside or is_heaped):
                    continue
            raise InputError(
                f"Column {name!r} has the value {code:g} in {count} record(s), which looks like a missing code. "
                f"Declare it with missing={code:g} (--missing {code:g}), or use missing='{NO_CODES}' if it is real."
            )
