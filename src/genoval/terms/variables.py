"""Whether a value in a formula is a factor or a covariate."""

import re
from typing import TypeAlias

import pandas as pd

from genoval.common.errors import InputError, some
from genoval.common.ids import as_ids
from genoval.terms.columns import as_factor, as_numbers
from genoval.terms.expressions import columns_in, evaluate, label

# Numbers with a decimal mark, and dates: text like this is a damaged measurement rather than a label.
MEASUREMENT = r"[-+]?\d*[.,]\d+|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}"
# A number with a sign, a currency or a unit: 12.5%, <0.5, $30, 41 kg.
QUANTITY = re.compile(
    r"^\s*(?P<sign>[<>~$€£]?)\s*[-+]?(?P<number>\d*[.,]?\d+)\s*(?P<unit>(?:[%‰°$€£]|[^\W\d_])\D{0,7})?$"
)
# Up to this many whole numbers that are written as text pass for labels, such as herds 07 and 012.
FEW_LEVELS = 20

Value: TypeAlias = pd.Series | pd.DataFrame


def typed(value: Value) -> Value:
    """A factor or numbers, by R's rule: text and logicals are factors."""
    if isinstance(value, pd.DataFrame) or isinstance(value.dtype, pd.CategoricalDtype):
        return value
    if value.dtype.kind in "iufM":
        return as_numbers(value)
    if pd.api.types.infer_dtype(value) in ("integer", "floating", "mixed-integer-float"):
        return as_numbers(value)
    factor = as_factor(value)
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
    if re.search(r"[<>]|[=!]=", text) and not evaluate(text, table, checked=True).equals(evaluate(text, table)):
        raise InputError(
            f"{label(text)} in the formula compares values of different kinds. Put quotes around a label, "
            "or compute the comparison as a column of the records."
        )
    if columns_in(text) == [label(text)]:
        value = evaluate(text, table)
        is_text = not is_factor(value) and pd.api.types.infer_dtype(value) in ("string", "mixed", "mixed-integer")
        # A glance at the cells spares most columns the search through their levels.
        if is_text and any(QUANTITY.match(str(cell)) for cell in value.dropna().iloc[:: value.count() // 1000 + 1]):
            _refuse_numbers_as_text(label(text), as_ids(value.dropna().unique()), value.count())


def _refuse_numbers_as_text(name: str, levels: pd.Index, records: int) -> None:
    """Text is a factor, but a covariate that was taken for text would get a level for each of its values."""
    quantities = list(filter(QUANTITY.match, levels))
    if 2 * len(quantities) <= len(levels):
        return
    parts = pd.Series(quantities).str.extract(QUANTITY)
    units = parts["unit"].dropna().str.strip().str.lower()
    if units.nunique() > 1:  # Plots 1a, 1b and 2a have no unit.
        return
    is_many = len(levels) > FEW_LEVELS
    if len(units) or (parts["sign"] != "").any():
        is_doubtful = is_many or parts["number"].str.contains("[.,]").any()
        remedy = "Write its cells as plain numbers"
    else:
        # A reader keeps 07 as text unasked. Other numbers were made text on purpose, or are ids.
        is_padded, is_sparse = parts["number"].str.match(r"0\d").any(), records < 2.5 * len(levels)
        is_doubtful = is_many and len(parts) == len(levels) and (is_padded or is_sparse)
        remedy = f"Write as.numeric({name})"
    if is_doubtful:
        raise InputError(
            f"Column {name!r} is text, like {some(levels, 3)}, and would be a factor of {len(levels)} levels. "
            f"{remedy} if it is a covariate, or write factor({name}) if they are labels."
        )
