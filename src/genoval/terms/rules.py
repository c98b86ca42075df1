"""Rules that pick rows: a mask, or a condition on the columns."""

from collections.abc import Mapping, Set

import pandas as pd

from genoval.common.arrays import Mask
from genoval.common.errors import InputError
from genoval.terms.columns import find_column, require_columns
from genoval.terms.evaluator import FUNCTIONS, Evaluator, Unreadable
from genoval.terms.names import DATE_PARTS, METHODS, Aliases, outside_strings

WORDS = ("and", "or", "not", "True", "False")


def apply_rule(rule: object, table: pd.DataFrame, name: str, needed: Mask | None = None) -> Mask:
    """A row that the rule leaves undecided is an error, unless it is not `needed`."""
    if isinstance(rule, str):
        name = f"{name} {rule!r}"
        rule = _evaluate(rule, table, name)
    if getattr(rule, "ndim", 1) > 1 or isinstance(rule, Mapping | Set):
        raise InputError(
            f"{name} must be a rule like 'year == 2020', or one column of true and false, not a table or a "
            "collection of records. To pick individuals, write a rule like \"id in ['a', 'b']\"."
        )
    answer = pd.Series(rule)
    if isinstance(answer.dtype, pd.CategoricalDtype):
        answer = answer.astype(object)
    if len(answer) != len(table) or pd.api.types.infer_dtype(answer.dropna()) not in ("boolean", "empty"):
        raise InputError(f"{name} must be true or false for each of the {len(table)} rows, like 'year == 2020'.")
    undecided = answer.isna().to_numpy() & (True if needed is None else needed)
    if undecided.any():
        raise InputError(
            f"{name} is neither true nor false for {undecided.sum()} of {len(table)} rows, because a value is "
            "missing. Fill those in, or decide them in the rule, as in "
            + ("'year.notna() & (year > 2020)'." if isinstance(rule, str) else "R's '!is.na(year) & year > 2020'.")
        )
    return answer.astype("boolean").to_numpy(dtype=bool, na_value=False)


def _evaluate(rule: str, table: pd.DataFrame, name: str) -> pd.Series | pd.DataFrame:
    names = Aliases(WORDS)
    # As `and` and `or` they bind less tightly than a comparison, as they do in R and in pandas' query().
    text = outside_strings(
        lambda code: code.replace("&", " and ").replace("|", " or ").replace("\n", " "), names.hide(rule)
    )
    try:
        if any(".dt." in word and find_column(word, table.columns) is None for word in names.names):
            raise Unreadable  # A part of a date that is not listed, rather than a mistyped column.
        require_columns(names.names, table, f"{name}, where text needs quotes")
        return Evaluator(table, names, name).run(text)
    except Unreadable as error:
        methods = ", ".join([*METHODS, *(f"dt.{part}" for part in DATE_PARTS)])
        raise InputError(
            f"Cannot evaluate {name}. Write it like \"year >= 2020 & sex == 'F'\". A rule may use arithmetic, the "
            f"functions {', '.join(FUNCTIONS)}, and the methods {methods}. Compute anything else as a column."
        ) from error
