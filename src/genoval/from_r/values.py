"""Values to and from the R package. The other half of this is r_bridge/R/convert.R.

reticulate is trusted only with arrays of doubles, integers and bytes, and with text that has no NA. Left to
itself it would read NA as the text "NA" or as the smallest integer, and wrap large whole numbers around.
"""

from collections.abc import Mapping
from dataclasses import is_dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genoval.api.formats import restore
from genoval.api.model import Model
from genoval.api.results import Result
from genoval.common.ids import LARGEST_EXACT_WHOLE, as_ids
from genoval.common.plain import Storable, to_plain
from genoval.common.r_values.value import INTEGER64_NA
from genoval.io.archive import FORMAT_VERSION
from genoval.relationships.base import Relationship
from genoval.relationships.matrix import MatrixRelationship, labelled_values

R_INTEGER = np.iinfo(np.int32)  # its least value is NA


def column(kind: str, values: np.ndarray, labels: Any = ()) -> Any:
    """An R vector as a pandas or NumPy array. Text and factors come as codes from 1 into `labels`."""
    if kind in ("text", "factor", "ordered"):
        codes = np.maximum(values, 0) - 1
        if kind == "text":
            return np.array([*labels, np.nan], dtype=object)[codes]
        return pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object), ordered=kind == "ordered")
    if kind == "time":
        times = pd.to_datetime(column("double", values), unit="s")
        return (times.tz_localize("UTC").tz_convert(labels[0]) if labels else times).array
    if kind == "double":
        return np.where(np.isnan(values), np.nan, values)  # R's NA is a NaN that makes NumPy warn
    whole = values.view(np.int64).copy() if kind == "integer64" else values.astype(np.int64)
    absent = whole == (INTEGER64_NA if kind == "integer64" else R_INTEGER.min)
    if kind == "logical":
        return pd.arrays.BooleanArray(whole == 1, absent) if absent.any() else whole == 1
    return pd.arrays.IntegerArray(whole, absent) if absent.any() else whole


def items(values: Any) -> list[Any]:
    """A vector as a list. R has no literal for a count, so whole doubles become integers."""
    return [
        int(item) if isinstance(item, float) and item.is_integer() and abs(item) <= LARGEST_EXACT_WHOLE else item
        for item in values.tolist()
    ]


def series(values: Any, names: Any) -> pd.Series:
    return pd.Series(values, pd.Index(names, dtype=object), dtype=values.dtype)


def frame(names: Any, columns: list[Any], rows: Any) -> pd.DataFrame:
    """`rows` is the row names, or their count if they are automatic."""
    index = pd.RangeIndex(rows) if isinstance(rows, int) else pd.Index(rows, dtype=object)
    cells = {place: pd.Series(values, dtype=values.dtype) for place, values in enumerate(columns)}
    return pd.DataFrame(cells, pd.RangeIndex(len(index))).set_axis(index).set_axis(list(names), axis=1)


def matrix(values: np.ndarray, rows: Any = None, columns: Any = None) -> Any:
    """A view of R's memory, which R never changes while Python holds it."""
    if values.dtype.kind == "V":
        return values.view(np.uint8).T
    if rows is None and columns is None:
        return values
    return pd.DataFrame(values, rows, pd.RangeIndex(1, values.shape[1] + 1) if columns is None else columns, copy=False)


def stored(kind: str, fields: dict[str, Any], version: int) -> Any:
    return restore({"$type": kind, "fields": fields}, version)


def stored_matrix(frame: pd.DataFrame) -> Relationship:
    """What was accepted once is not tested again."""
    return MatrixRelationship(*labelled_values(frame))


def encode(value: Any, known: list[Any]) -> dict[str, Any]:
    """What R builds its value from. R already holds the `known` objects, so they are not copied again."""
    if isinstance(value, Storable):
        for place, other in enumerate(known, start=1):
            if other is value:
                return {"kind": "known", "place": place}
        fields = encode(value.stored_fields(), known)
        return {"kind": "object", "live": value, "fields": fields, "about": encode(_about(value), [])}
    if isinstance(value, pd.Index) or sparse.issparse(value):
        return encode(to_plain(value), known)
    if isinstance(value, pd.DataFrame):
        return {
            "kind": "frame",
            "names": _vector(value.columns),
            "items": tuple(_vector(values) for _, values in value.items()),
            "rows": len(value) if value.index.equals(pd.RangeIndex(len(value))) else _vector(value.index),
        }
    if isinstance(value, pd.Series):
        return _vector(value) | {"names": _vector(value.index)}
    if isinstance(value, np.ndarray):
        if value.dtype == np.uint8 and value.ndim == 2:
            return {"kind": "value", "values": np.ascontiguousarray(value).T.view("V1")}
        if value.dtype == np.float64 and value.ndim == 2:
            return {"kind": "value", "values": value}
        return _vector(value.ravel(order="F")) | {"shape": list(value.shape)}
    if is_dataclass(value) or hasattr(value, "_asdict"):
        value = vars(value) if is_dataclass(value) else value._asdict()
    if isinstance(value, Mapping):
        return encode(list(value.values()), known) | {"names": _vector([str(key) for key in value])}
    if isinstance(value, list | tuple):
        return {"kind": "list", "items": tuple(encode(item, known) for item in value)}
    if value is None or isinstance(value, str | bool | PathLike):
        return {"kind": "value", "values": str(value) if isinstance(value, PathLike) else value}
    return _vector([value])


def _about(value: Storable) -> dict[str, Any]:
    """The attributes that let R print and index an object without starting Python."""
    about: dict[str, Any] = {"type": type(value).__name__, "format": FORMAT_VERSION}
    if isinstance(value, Result):
        return about | {"family": "result", "kind": value.kind}
    family = "model" if isinstance(value, Model) else "relationship" if isinstance(value, Relationship) else None
    about |= {"family": family or type(value).__name__.lower(), "description": repr(value)}
    return about | ({"ids": value.ids.to_numpy()} if isinstance(value, Relationship) else {})


def _vector(values: Any) -> dict[str, Any]:
    values = pd.Series(values)
    if values.dtype == object:
        values = values.infer_objects()
        if pd.api.types.infer_dtype(values) == "boolean":
            values = values.astype("boolean")
    kind = values.dtype.kind
    if isinstance(values.dtype, pd.CategoricalDtype):
        return _coded("ordered" if values.cat.ordered else "factor", values.cat.codes, values.cat.categories)
    if kind == "M":
        seconds = (values - pd.Timestamp(0, tz=values.dt.tz)).dt.total_seconds().to_numpy()
        return {"kind": "time", "values": seconds, "zone": values.dt.tz and str(values.dt.tz)}
    if kind in "biuf":
        numbers = values.to_numpy(float, na_value=np.nan)
        largest = np.nanmax(np.abs(numbers), initial=0)
        if kind in "bf" or largest < LARGEST_EXACT_WHOLE:
            name = "logical" if kind == "b" else "double" if kind == "f" or largest > R_INTEGER.max else "integer"
            return {"kind": name, "values": numbers}
    return _coded("text", *pd.factorize(values))


def _coded(kind: str, codes: Any, labels: Any) -> dict[str, Any]:
    is_text = pd.api.types.infer_dtype(labels) == "string"
    texts = (labels if is_text else as_ids(labels)).tolist()
    return {"kind": kind, "values": np.asarray(codes, dtype=np.int32) + 1, "labels": texts}
