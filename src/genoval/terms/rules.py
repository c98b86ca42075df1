"""Rules that pick rows: a mask, or a pandas expression over the columns."""

import re
from typing import Any

import numpy as np
import pandas as pd

from genoval.common.arrays import Mask
from genoval.common.errors import InputError, some
from genoval.terms.expressions import ISO_DATE, TOKEN, find_column, require_columns, with_dates

WORDS = {"and", "or", "not", "in", "True", "False", "abs"}
# Unlike in a formula, a name may be followed by a method: tag.str.startswith("A").
NAME = re.compile(TOKEN.pattern.split("(?!")[0])
CONSTANT = r""""[^"]*"|'[^']*'|-?\d[\d.]*"""
# What may follow a column: an operator and a constant, or a list of them.
COMPARISON = re.compile(rf"\s*([=!<>]=|[<>]|(?:not\s+)?in\b|\(?)\s*([\[(]*\s*(?:(?:{CONSTANT})\s*,?\s*)+)")


def apply_rule(rule: Any, table: pd.DataFrame, name: str, needed: Mask | None = None) -> Mask:
    """A row that the rule leaves undecided is an error, unless it is not `needed`."""
    if isinstance(rule, str):
        answer, name = _evaluate(rule, table, name), f"{name} {rule!r}"
    else:
        answer = pd.Series(rule)
    if len(answer) != len(table) or pd.api.types.infer_dtype(answer.dropna()) not in ("boolean", "empty"):
        raise InputError(f"{name} must be true or false for each of the {len(table)} rows, like 'year == 2020'.")
    undecided = answer.isna().to_numpy() & (True if needed is None else needed)
    if undecided.any():
        raise InputError(
            f"{name} is neither true nor false for {undecided.sum()} of {len(table)} rows, because a value is "
            "missing. Fill those in, or decide them in the rule, as in 'year.notna() & (year > 2020)'."
        )
    return answer.astype("boolean").to_numpy(dtype=bool, na_value=False)


def _evaluate(rule: str, table: pd.DataFrame, name: str) -> pd.Series:
    columns: dict[str, pd.Series] = {}

    def alias(token: re.Match[str]) -> str:
        word = token[2] or token[3]
        if word is None or token[3] in WORDS or word.startswith("."):
            return token[0]
        parts = [word] if token[2] else word.split(".")
        for count in range(len(parts), 0, -1):
            if (found := find_column(".".join(parts[:count]), table.columns)) is not None:
                key, methods = f"v{len(columns)}_", parts[count:]
                after = COMPARISON.match(rule, token.end()) if methods in ([], ["isin"]) else None
                constants = re.findall(CONSTANT, after[2]) if after else []
                is_text = "str" in methods or any(constant[0] in "'\"" for constant in constants)
                columns[key] = _comparable(table[found] if "str" in methods else with_dates(table[found]), is_text)
                for constant in constants:
                    if after and (problem := _mismatch(columns[key], after[1], constant)):
                        raise InputError(f"In {name} {rule!r}, column {found!r} {problem}.")
                return ".".join([key, *methods])
        require_columns([word], table, f"{name} {rule!r}, where text needs quotes")
        return token[0]

    expression = NAME.sub(alias, rule)
    try:
        answer = pd.Series(pd.eval(expression, engine="python", resolvers=[columns], local_dict={}, global_dict={}))
    except Exception as error:  # pandas raises many kinds for a mistyped expression
        raise InputError(
            f"Cannot evaluate {name} {rule!r}: {error}. Write it like \"year >= 2020 & sex == 'F'\"."
        ) from error
    # pandas carries a missing number through a comparison, but answers false for dates, text and `in`.
    if answer.dtype.kind == "b" and not re.search(r"\.(isna|notna|isnull|notnull)\(", rule):
        for values in columns.values():
            if values.dtype.kind in "MO" or re.search(r"\b(in|isin)\b", rule):
                answer = answer.astype("boolean").mask(values.isna())
    return answer


def _mismatch(values: pd.Series, operator: str, constant: str) -> str | None:
    """Why pandas would answer a comparison otherwise than it was meant, without a word."""
    text = constant.strip("'\"")
    is_quoted, known = text != constant, values.dropna()
    if values.dtype.kind == "M":
        if not (is_quoted and re.match(ISO_DATE, text)):
            return f"holds dates. Write {constant} as year-month-day in quotes, like '2020-01-31'"
    elif values.dtype.kind in "iufb":
        if is_quoted:
            return f"does not hold text. Write {constant} without quotes"
    elif len(known) and not is_quoted:
        return f"holds text, like {some(known.unique())}. Put {constant} in quotes"
    elif operator in ("==", "!=") and len(known) and not (known.astype(str) == text).any():
        return f"is never {constant}. It holds {some(known.unique())}"
    elif operator[:1] in ("<", ">") and re.match(r"\d\d?[-/.]\w+[-/.]\d+$", text):
        return "holds text, which does not sort by date. Make it a column of dates, or read it with read_table"
    return None


def _comparable(values: pd.Series, is_text: bool) -> pd.Series:
    """Ids and factors are text, yet people write `sire == 63` and `reps >= 3`."""
    if isinstance(values.dtype, pd.CategoricalDtype) and not (values.cat.ordered and is_text):
        values = values.astype(object)
    if values.dtype.kind == "O" and not is_text:
        numbers = pd.to_numeric(values, errors="coerce")
        if numbers.count() == values.count() and numbers.nunique() == values.nunique():
            values = numbers
    if values.dtype.kind == "f":
        return values.astype("Float64").mask(np.isnan(values.to_numpy(dtype=float, na_value=np.nan)))
    return values.convert_dtypes()
