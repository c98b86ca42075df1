"""Objects as plain data, so that they can be stored and handed to R without a pickle.

Plain data is None, bool, int, float, str, NumPy arrays, data frames, and lists and dicts of those.
"""

import inspect
from collections.abc import Callable, Mapping, Set
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from genoval.common.errors import InputError


class Storable:
    """An object that is rebuilt by passing its attributes to the constructor's arguments of the same names.

    Those names are part of the saved format. Anything else, such as a cached matrix, is recomputed.
    """

    classes: ClassVar[dict[str, type["Storable"]]] = {}

    def __init_subclass__(cls) -> None:
        Storable.classes[cls.__name__] = cls

    def stored_fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> Any:
        return cls(**fields)


class Plain(Storable):
    """For frozen data classes. Their tuples are stored as lists."""

    def __post_init__(self) -> None:
        self.__dict__.update({name: _frozen(value) for name, value in vars(self).items()})


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def listed(value: Any) -> list[Any]:
    """None as no items, and a single value as one."""
    if isinstance(value, Set):
        return sorted(value, key=str)
    return [] if value is None else [value] if np.ndim(value) == 0 else list(value)


def to_plain(value: Any) -> Any:
    if isinstance(value, Storable):
        return {"$type": type(value).__name__, "fields": to_plain(value.stored_fields())}
    if isinstance(value, pd.Index):
        return {"$type": "ids", "fields": {"values": value.to_numpy(dtype=object)}}
    if sparse.issparse(value):
        rows = sparse.csr_array(value)
        fields = {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr, "shape": list(rows.shape)}
        return {"$type": "sparse", "fields": fields}
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def from_plain(value: Any, upgrades: Mapping[str, Callable[[dict[str, Any]], dict[str, Any]]] | None = None) -> Any:
    """`upgrades` bring the fields of an earlier format up to date, by class."""
    if isinstance(value, list):
        return [from_plain(item, upgrades) for item in value]
    if not isinstance(value, dict):
        return value
    if "$type" not in value:
        return {key: from_plain(item, upgrades) for key, item in value.items()}
    kind, fields = value["$type"], from_plain(value["fields"], upgrades)
    if kind == "ids":
        return pd.Index(fields["values"], dtype=object)
    if kind == "sparse":
        return sparse.csr_array((fields["data"], fields["indices"], fields["indptr"]), tuple(fields["shape"]))
    if kind not in Storable.classes:
        raise InputError(f"The stored object holds a {kind!r}, which this genoval lacks. Upgrade genoval.")
    return Storable.classes[kind].from_stored((upgrades or {}).get(kind, dict)(fields))
