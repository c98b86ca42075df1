"""Columns of the records, and R's arithmetic on them. There is no `eval`: formulas come from saved files too."""

import ast
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from genoval.common.errors import InputError, some

# A quoted string, a number, a `quoted name` or a plain name. R's names may have dots, and may be Python's keywords.
TOKEN = re.compile(r"""("[^"]*"|'[^']*'|\.?\d[\w.]*)|`([^`]+)`|((?:[^\W\d]|\.)[\w.]*+)(?!\s*(?:\(|=(?!=)))""")
ALIAS = re.compile(r"\bv(\d+)_\b")
ISO_DATE = r"\d{4}-\d{1,2}-\d{1,2}\b|\d{4}-\d\d-\d\dT"

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.Pow: operator.pow, ast.USub: operator.neg, ast.Eq: operator.eq, ast.NotEq: operator.ne,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
NUMERIC_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "as_numeric": lambda x: x,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "log2": np.log2,
    "sqrt": np.sqrt,
    "scale": lambda x: (x - x.mean()) / x.std(),
}


def find_column(name: str, columns: Iterable[Any]) -> Any:
    """The column of that name, or the only one that differs from it in letter case; else None."""
    columns = list(columns)
    matches = [c for c in columns if str(c) == name] or [c for c in columns if str(c).lower() == name.lower()]
    return matches[0] if len(matches) == 1 else None


def require_columns(names: Iterable[str], table: pd.DataFrame, used_by: str) -> None:
    unknown = [name for name in dict.fromkeys(names) if find_column(name, table.columns) is None]
    if ambiguous := [name for name in unknown if find_column(f"{name} (ambiguous)", table.columns)]:
        raise InputError(
            f"Column {some(ambiguous)} in {used_by} can be read in two ways, as 01/02/2024 or 1,234 can. "
            "Say which when reading the file, with `dates` (--dates) or `decimal` (--decimal)."
        )
    if unknown:
        advice = " If the file has no header, name its columns with `columns` (--columns)." * ("V2" in table)
        raise InputError(
            f"Unknown column {some(unknown, 20)} in {used_by}. The records have: {some(table.columns, 30)}.{advice}"
        )


def column(table: pd.DataFrame, name: str, used_by: str) -> pd.Series:
    if not np.isscalar(name):
        raise InputError(f"{used_by} must be the name of one column.")
    require_columns([name], table, used_by)
    return table[find_column(name, table.columns)]


def with_dates(values: pd.Series) -> pd.Series:
    """As dates, if it holds date objects or year-month-day text, as pandas' and R's own readers leave them."""
    known = values.dropna()
    if values.dtype.kind == "O" and len(known) and re.match(ISO_DATE, str(known.iloc[0])):
        dates = pd.to_datetime(values.astype(object), format="ISO8601", errors="coerce")
        if dates.count() == len(known):
            return dates
    return values


def as_numbers(values: pd.Series) -> pd.Series:
    """Floats; a date counts days from 1970. Any other text is an error, never a missing value."""
    if pd.api.types.is_datetime64_any_dtype(values):
        return (values - pd.Timestamp(0, tz=values.dt.tz)) / pd.Timedelta(days=1)
    numbers = values if pd.api.types.is_numeric_dtype(values) else pd.to_numeric(values.astype(object), errors="coerce")
    words = values[numbers.isna() & values.notna()]
    if len(words):
        raise InputError(
            f"Column {values.name!r} must hold numbers, but has {some(words.unique())}. Correct those cells, "
            "declare them with `missing` (--missing), or write factor() around a column of labels."
        )
    return pd.Series(numbers.to_numpy(dtype=float, na_value=np.nan), index=values.index, name=values.name)


class Names:
    """Swaps the column names in R text for plain aliases, so that Python's parsers can read it, and back."""

    def __init__(self) -> None:
        self.names: list[str] = []

    def hide(self, text: str) -> str:
        def alias(token: re.Match[str]) -> str:
            name = token[2] or token[3]
            if name is None or token[3] == "in":
                return token[0]
            if name not in self.names:
                self.names.append(name)
            return f"v{self.names.index(name)}_"

        return re.sub(r"\bas\.(?=\w+\()", "as_", TOKEN.sub(alias, text)).replace("^", "**")

    def show(self, text: str) -> str:
        text = re.sub(r"\s*\*\*\s*", "^", text.strip()).replace("as_", "as.")
        return ALIAS.sub(lambda alias: self.names[int(alias[1])], text)

    def quoted(self, text: str) -> str:
        """As `show`, with backticks around the names, so that it can be read again."""
        return self.show(ALIAS.sub(r"`\g<0>`", text))

    def used_in(self, text: str) -> list[str]:
        return [self.names[int(number)] for number in ALIAS.findall(text)]

    def evaluate(self, text: str, table: pd.DataFrame) -> pd.Series | pd.DataFrame:
        """A column, which may be categorical, or several numeric ones."""
        try:
            with np.errstate(all="ignore"):
                value = self._value(ast.parse(text.strip(), mode="eval").body, table)
            if isinstance(value, pd.Series | pd.DataFrame):
                return value
        except (SyntaxError, TypeError, AttributeError, ArithmeticError, NotImplementedError):
            pass
        functions = ", ".join(["factor", "I", "poly", *NUMERIC_FUNCTIONS]).replace("as_", "as.")
        raise InputError(
            f"Cannot read {self.show(text)!r} in the formula. Use columns, arithmetic and {functions}; "
            "or compute it as a column of the records."
        )

    def _value(self, node: ast.expr, table: pd.DataFrame) -> Any:
        def number(argument: ast.expr) -> Any:
            value = self._value(argument, table)
            return as_numbers(value) if isinstance(value, pd.Series) else value

        match node:
            case ast.Constant(value):
                return float(value) if isinstance(value, int) else value
            case ast.Name(alias):
                return column(table, self.show(alias), "the formula")
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return OPERATORS[type(op)](number(left), number(right))
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                return OPERATORS[type(op)](number(operand))
            case ast.Compare(left, [op], [right]) if type(op) in OPERATORS:
                sides = pd.DataFrame({side: self._value(n, table) for side, n in enumerate([left, right])}, table.index)
                return OPERATORS[type(op)](sides[0], sides[1]).astype("boolean").mask(sides.isna().any(axis=1))
            case ast.Call(ast.Name("I"), [argument], []):
                return self._value(argument, table)
            case ast.Call(ast.Name("factor" | "as_factor"), [argument], []):
                return pd.Series(self._value(argument, table), table.index).astype("category")
            case ast.Call(ast.Name("poly"), [argument, ast.Constant(int(degree))], []):
                return _orthogonal_polynomials(number(argument), degree)
            case ast.Call(ast.Name(function), [argument], []) if function in NUMERIC_FUNCTIONS:
                return NUMERIC_FUNCTIONS[function](number(argument))
        raise NotImplementedError


def evaluate(text: str, table: pd.DataFrame) -> pd.Series | pd.DataFrame:
    """The value of one factor of a formula, such as `log(x)`, for every row."""
    names = Names()
    return names.evaluate(names.hide(text), table)


def columns_in(text: str) -> list[str]:
    """The columns that an expression names."""
    names = Names()
    return names.used_in(names.hide(text))


def label(text: str) -> str:
    """An expression as tables show it: without backticks."""
    names = Names()
    return names.show(names.hide(text))


def _orthogonal_polynomials(x: pd.Series, degree: int) -> pd.DataFrame:
    known = x.dropna()
    if not 0 < degree < known.nunique():
        raise InputError(f"poly({x.name}, {degree}) needs more distinct values than its degree. Lower the degree.")
    basis, triangle = np.linalg.qr(np.vander(known - known.mean(), degree + 1, increasing=True))
    signed = (basis * np.sign(triangle.diagonal()))[:, 1:]
    return pd.DataFrame(signed, known.index, range(1, degree + 1)).reindex(x.index)
