"""From pandas and NumPy objects, lists and dicts to R's values."""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genoval.common.errors import InputError
from genoval.common.ids import as_ids
from genoval.common.r_values.value import (
    INTEGER64_NA,
    INTEGER_NA,
    INVERSE,
    LOCAL_ZONE,
    MARKED_NAN,
    NULL,
    R_TYPE,
    REAL_NA,
    ROW_NAMES,
    SECONDS_IN,
    RValue,
)
from genoval.common.resources import require_memory


def as_r_value(value: Any) -> RValue:
    """A data frame of numbers of one type, with labels in its index, becomes a matrix; any other, a data.frame.

    One that came from R becomes what it was. Whole numbers beyond R's integers become integer64.
    """
    if value is None or isinstance(value, RValue):
        return value or NULL
    if isinstance(value, pd.DataFrame):
        kept = {name: np.array(value.attrs[name], ndmin=1) for name in (INVERSE, ROW_NAMES) if name in value.attrs}
        return _with(_frame(value), **kept)
    if isinstance(value, Mapping):
        return _with(as_r_value(list(value.values())), names=_texts(list(value)))
    if isinstance(value, list | tuple):
        return RValue("list", [as_r_value(item) for item in value])
    if sparse.issparse(value):
        matrix = sparse.coo_array(value).tocsc()  # sorted, and with repeats added up
        return _sparse(matrix.data, matrix.indices, matrix.indptr, matrix.shape, [None, None])
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return _array(value)
    vector = _vector(value if np.ndim(value) else [value])
    is_named = isinstance(value, pd.Series) and _is_labelled(value.index)
    return _with(vector, names=_texts(value.index)) if is_named else vector


def _with(value: RValue, *classes: str, **attributes: Any) -> RValue:
    if classes:
        attributes["class"] = np.array(classes)
    added = {name: as_r_value(item) for name, item in attributes.items()}
    return RValue(value.type, value.values, value.attributes | added)


def _texts(labels: Any) -> RValue:
    return _vector(as_ids(labels))


def _is_labelled(axis: pd.Index) -> bool:
    return not (isinstance(axis, pd.RangeIndex) and axis.equals(pd.RangeIndex(len(axis))))


def _array(array: Any, **attributes: Any) -> RValue:
    require_memory(24.0 * array.size, "Copying a matrix to R", "Send a part of it.")
    return _with(_vector(array.ravel(order="F")), dim=np.array(array.shape), **attributes)


def _sparse(values: Any, rows: Any, starts: Any, shape: tuple[int, ...], dimnames: list[Any]) -> RValue:
    slots = {"i": rows, "p": starts, "Dim": np.array(shape), "Dimnames": dimnames, "x": values.astype(float)}
    slots |= {"factors": [], "class": _with(as_r_value("dgCMatrix"), package="Matrix")}
    return _with(RValue("S4"), **slots)


def _frame(frame: pd.DataFrame) -> RValue:
    dimnames = [_texts(axis) if _is_labelled(axis) else None for axis in frame.axes]
    types, was = set(frame.dtypes), frame.attrs.get(R_TYPE)
    if types and all(isinstance(t, pd.SparseDtype) and t.fill_value == 0 for t in types):
        arrays = [column.array for _, column in frame.items()]
        return _sparse(
            np.concatenate([array.sp_values for array in arrays]),
            np.concatenate([array.sp_index.indices for array in arrays]),
            np.cumsum([0, *(array.npoints for array in arrays)]),
            frame.shape,
            dimnames,
        )
    is_numbers = len(types) == 1 and all(isinstance(t, np.dtype) and t.kind in "fiu" for t in types)
    if (len(types) == 1 and was not in (None, "data.frame")) or (is_numbers and dimnames[0] and not was):
        cells = frame.to_numpy()
        if was == "integer" and cells.dtype.kind == "f" and (np.nan_to_num(cells) % 1 == 0).all():
            cells = np.ma.array(np.nan_to_num(cells).astype(np.int64), mask=np.isnan(cells))
        return _array(cells, dimnames=dimnames)
    columns = RValue("list", [_vector(column) for _, column in frame.items()])
    return _with(columns, "data.frame", names=_texts(frame.columns), **{"row.names": _row_names(frame.index)})


def _row_names(index: pd.Index) -> RValue:
    if not index.is_unique or index.to_flat_index().hasnans:
        raise InputError("R's data frames need distinct row names. Make the index a column with reset_index().")
    if not _is_labelled(index):
        return _vector(pd.array([None, -len(index)] if len(index) else [], dtype="Int32"))  # short for 1 to n
    return _vector(index) if index.dtype.kind == "i" and abs(index).max() < 2**31 else _texts(index)


def _column(values: Any) -> pd.Series:
    """With the type that its cells have."""
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "iub":
        masked = pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray
        values = masked(values.data, np.ma.getmaskarray(values))
    column = pd.Series(values, copy=False)
    if column.dtype == object:
        cells = column.dropna()
        if len(cells) and all(isinstance(cell, datetime.date) for cell in cells):
            column = pd.to_datetime(column)
        elif pd.api.types.infer_dtype(cells) != "string" and len(cells):
            column = column.convert_dtypes()
    return column


def _vector(values: Any) -> RValue:
    column = _column(values)
    kind, absent = column.dtype.kind, column.isna().to_numpy()
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = RValue("integer", np.ma.array(column.cat.codes.to_numpy(np.int32) + 1, mask=absent))
        classes = ["ordered", "factor"] if column.cat.ordered else ["factor"]
        return _with(codes, *classes, levels=_texts(column.cat.categories))
    if kind in "Mm":
        return _times(column)
    if kind == "f":
        numbers = column.to_numpy(float, na_value=np.nan) if column.dtype != float else column.to_numpy()
        bits = numbers.view(np.uint64)
        bits = np.where(absent & (bits != MARKED_NAN), REAL_NA, bits) if absent.any() else bits
        return RValue("double", bits.view(np.float64))
    if kind == "b":
        return RValue("logical", np.ma.array(column.to_numpy(bool, na_value=False), mask=absent))
    if kind in "iu":
        if kind == "u" and (column >= 2**63).any():
            raise InputError(f"R has no whole number as large as {column.max()}. Convert it to text.")
        whole = column.to_numpy(np.int64, na_value=0)
        if (np.abs(whole) > -(INTEGER_NA + 1)).any():
            return _with(RValue("double", np.where(absent, INTEGER64_NA, whole).view(np.float64)), "integer64")
        return RValue("integer", np.ma.array(whole.astype(np.int32), mask=absent))
    cells = column[~absent].tolist()
    if cells and all(isinstance(cell, list | dict | np.ndarray) for cell in cells):
        return as_r_value(column.tolist())
    for cell in cells:
        if not isinstance(cell, str) or "\0" in cell:
            raise InputError(f"Values such as {cell!r} have no counterpart in R. Convert them to plain text.")
    return RValue("character", np.where(absent, np.array(None), column.to_numpy(object)))


def _times(column: pd.Series) -> RValue:
    def seconds(times: pd.Series) -> pd.Series:
        utc = times if times.dt.tz is None else times.dt.tz_convert(None)
        return (utc - pd.Timestamp(0).as_unit("s")).dt.total_seconds()

    if column.dtype.kind == "m":
        return _with(_vector(column.dt.total_seconds()), "difftime", units="secs")
    if (zone := column.dt.tz) is not None:
        # A fixed offset has no name that R knows, so only the instant is kept.
        name = getattr(zone, "key", getattr(zone, "zone", "UTC"))
    elif (seconds(column).dropna() % SECONDS_IN["days"] == 0).all():
        return _with(_vector(seconds(column) / SECONDS_IN["days"]), "Date")
    else:
        name, column = "", column.dt.tz_localize(LOCAL_ZONE, ambiguous=True, nonexistent="shift_forward")
    return _with(_vector(seconds(column)), "POSIXct", "POSIXt", tzone=name)
