"""Whether a value in a formula is a factor or a covariate."""

from typing import TypeAlias

import pandas as pd

from genoval.common.errors import InputError, some
from genoval.terms.expressions import as_numbers

# Numbers with a decimal mark, and dates: text like this is a damaged measurement rather than a label.
MEASUREMENT = r"[-+]?\d*[.,]\d+|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}"

Value: TypeAlias = pd.Series | pd.DataFrame


def typed(value: Value) -> Value:
    """A factor or numbers, by R's rule: text and logicals are factors."""
    if isinstance(value, pd.DataFrame) or isinstance(value.dtype, pd.CategoricalDtype):
        return value
    if value.dtype.kind in "iufM":
        return as_numbers(value)
    if pd.api.types.infer_dtype(value) in ("integer", "floating", "mixed-integer-float"):
        return as_numbers(value)
    factor = value.astype("category")
    if value.dtype.kind == "b":
        return factor.cat.rename_categories({False: "FALSE", True: "TRUE"})
    labels = factor.cat.categories.astype(str)
    is_number = labels.str.fullmatch(r"[-+]?\d+") | labels.str.fullmatch(MEASUREMENT)
    if 2 * is_number.sum() > len(labels) and not labels.str.fullmatch(r"\d+").all():
        raise InputError(
            f"Column {value.name!r} is text, yet most of it looks like numbers or dates "
            f"(see {some(labels[~is_number] if not is_number.all() else labels, 3)}). Correct those cells, "
            f"declare them with `missing` (--missing), or write factor({value.name}) if they are labels."
        )
    return factor


def is_factor(value: Value) -> bool:
    return isinstance(value, pd.Series) and isinstance(value.dtype, pd.CategoricalDtype)


def refuse_doubtful(text: str, table: pd.DataFrame) -> None:
    """Stop at a factor of a formula that has two readings. Only for a model that is being stated, not loaded."""
