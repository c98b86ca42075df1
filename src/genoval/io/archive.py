"""Plain data in a file: a zip of one JSON document and .npy arrays. Loading one never runs code."""

import json
import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genoval.common.errors import InputError
from genoval.common.resources import require_memory
from genoval.io.files import FilePath, input_file, parsing
from genoval.io.output import staged_file
from genoval.io.ownership import DOCUMENT

FORMAT_VERSION = 2


def save_plain(data: Any, path: FilePath) -> None:
    """Save what `common.plain.to_plain` returns."""
    with staged_file(path) as new, zipfile.ZipFile(new, "w") as archive:
        document = {"version": FORMAT_VERSION, "data": _encode(data, archive)}
        archive.writestr(DOCUMENT, json.dumps(document, allow_nan=False), zipfile.ZIP_DEFLATED, 1)


def load_plain(path: FilePath) -> tuple[Any, int]:
    """The data, and the version of their format."""
    file: Path = input_file(path)
    with parsing(file, "a result saved by genoval"), zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        require_memory(size, f"Loading {file}", "Load it on a larger machine.")
        document = json.loads(archive.read(DOCUMENT))
        check_version(document["version"], str(file))
        return _decode(document["data"], archive), document["version"]


def check_version(version: int, source: str) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{source} is in format {version}, and this genoval reads up to {FORMAT_VERSION}. Upgrade genoval."
        )


def _encode(value: Any, archive: zipfile.ZipFile) -> Any:
    """JSON's own values stand for themselves. Anything else is an object whose one key names its kind."""

    def tagged(kind: str, *parts: Any) -> dict[str, Any]:
        return {kind: [_encode(part, archive) for part in parts]}

    if isinstance(value, np.generic):
        return _encode(value.item(), archive)
    if isinstance(value, float) and not math.isfinite(value):
        return tagged("float", repr(value))
    if value is None or isinstance(value, str | int | float):
        return value
    if value is pd.NA:
        return tagged("NA")
    if isinstance(value, list | tuple):
        return [item if type(item) is str else _encode(item, archive) for item in value]
    if isinstance(value, dict):
        return tagged("dict", list(value), list(value.values()))
    if isinstance(value, pd.DataFrame):
        return tagged("frame", value.index, value.columns, [_values(column) for _, column in value.items()])
    if isinstance(value, pd.Series):
        return tagged("series", _values(value), value.index, value.name)
    if isinstance(value, pd.RangeIndex):
        return tagged("range", value.start, value.stop, value.step, value.name)
    if isinstance(value, pd.MultiIndex):
        return tagged("levels", list(value.levels), list(value.codes), list(value.names))
    if isinstance(value, pd.Index):
        return tagged("index", _values(value), value.name)
    if isinstance(value, pd.Categorical):
        return tagged("categorical", value.codes, value.categories, value.ordered)
    if isinstance(value, pd.Timestamp) or value is pd.NaT:
        return tagged("time", value.isoformat())
    if isinstance(value, pd.arrays.DatetimeArray):
        return tagged("zoned", np.asarray(value.tz_convert(None)), str(value.tz))
    if isinstance(value, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        return tagged("nullable", value.to_numpy(value.dtype.numpy_dtype, na_value=0), value.isna())
    if isinstance(getattr(value, "dtype", None), pd.StringDtype):
        return tagged("text", value.to_numpy(object, na_value=None).tolist(), value.dtype.name)
    if isinstance(value, np.ndarray) and value.dtype == object:
        return tagged("objects", value.ravel().tolist(), value.shape)
    if isinstance(value, np.ndarray):
        name = f"{len(archive.filelist)}.npy"
        with archive.open(name, "w", force_zip64=True) as member:
            np.lib.format.write_array(member, value, allow_pickle=False)
        return tagged("array", name)
    raise InputError(f"A {type(value).__name__} cannot be saved. Convert it to numbers, dates or text.")


def _values(column: pd.Series | pd.Index) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [item if type(item) is str else _decode(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, parts),) = value.items()
    if kind != "array":
        return DECODERS[kind](*_decode(parts, archive))
    with archive.open(parts[0]) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # The checksum is tested at the end.
    return array


def _series(values: Any, index: pd.Index | None = None, name: Any = None) -> pd.Series:
    return pd.Series(values, index, dtype=values.dtype, name=name, copy=False)


def _frame(index: pd.Index, names: pd.Index, columns: list[Any]) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(map(_series, columns))), index=range(len(index)))
    return frame.set_axis(index).set_axis(names, axis=1)


def _nullable(values: Any, absent: Any) -> Any:
    kinds = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}
    return kinds.get(values.dtype.kind, pd.arrays.IntegerArray)(values, absent)


DECODERS: dict[str, Any] = {
    "float": float,
    "NA": lambda: pd.NA,
    "dict": lambda keys, items: {
        tuple(key) if isinstance(key, list) else key: item for key, item in zip(keys, items, strict=True)
    },
    "frame": _frame,
    "series": _series,
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "levels": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "index": lambda values, name: pd.Index(values, dtype=values.dtype, name=name),
    "categorical": lambda codes, levels, ordered: pd.Categorical.from_codes(codes, levels, ordered),
    "time": pd.Timestamp,
    "zoned": lambda times, zone: pd.array(times).tz_localize("UTC").tz_convert(zone),
    "nullable": _nullable,
    # pandas 2 holds in object columns the text that pandas 3 calls str.
    "text": lambda texts, dtype: _values(pd.Series(texts, dtype=dtype)),
    "objects": lambda items, shape: np.fromiter(items, dtype=object, count=len(items)).reshape(shape),
}
