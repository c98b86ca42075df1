"""The classes of R's package Matrix, from their slots."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

MATRIX_CLASS = re.compile(r"(?:[CRT]|ge|[sp]p|sy|po|di)Matrix$")


def matrix_of(slots: dict[str, Any], name: str, rows: pd.Index | None, columns: pd.Index | None) -> Any:
    """A class's second letter is its structure (general, symmetric, triangular), the third its storage."""
    shape, symmetric = tuple(slots["Dim"]), name[1] in "sp"
    is_bare = rows is None and columns is None
    if symmetric:
        rows = columns = columns if rows is None else rows
    if name[2] in "CRTi":
        matrix = _sparse_slots(slots, name[2], shape)
        matrix = matrix + matrix.T - sparse.diags_array(matrix.diagonal()) if symmetric else matrix
        return sparse.csc_array(matrix) if is_bare else sparse_frame(matrix, rows, columns)
    values = np.asarray(slots["x"], dtype=float)
    if symmetric:
        # The transposed triangle in C order is the stored triangle in R's order.
        kept = np.tri(shape[0], dtype=bool) if slots["uplo"][0] == "U" else ~np.tri(shape[0], k=-1, dtype=bool)
        half = np.zeros(shape)
        half[kept] = values if name[2] == "p" else values.reshape(shape)[kept]
        values = np.where(kept, half, half.T)
    values = values.reshape(shape, order="F")
    return values if is_bare else pd.DataFrame(values, index=rows, columns=columns, copy=False)


def _sparse_slots(slots: dict[str, Any], storage: str, shape: tuple[int, ...]) -> Any:
    unit = sparse.eye_array(*shape) if list(slots.get("diag", ())) == ["U"] else None
    if storage == "i":
        return sparse.diags_array(slots["x"], dtype=float) if unit is None else unit
    positions = slots["j" if storage == "R" else "i"]
    values = np.asarray(slots.get("x", np.ones(len(positions))), dtype=float)
    if storage == "T":
        matrix = sparse.coo_array((values, (slots["i"], slots["j"])), shape)
    else:
        matrix = (sparse.csc_array if storage == "C" else sparse.csr_array)((values, positions, slots["p"]), shape)
        matrix.check_format()
    return matrix if unit is None else matrix + unit


def sparse_frame(matrix: Any, rows: Any, columns: Any) -> pd.DataFrame:
    """A labelled sparse matrix whose absent cells are zeros. pandas 3 would make them NaN."""
    matrix = sparse.csc_array(matrix)
    parts = (pd.arrays.SparseArray.from_spmatrix(matrix[:, [column]]) for column in range(matrix.shape[1]))
    frame = pd.DataFrame(dict(enumerate(parts)), copy=False).set_axis(pd.RangeIndex(matrix.shape[1]), axis=1)
    frame.index = frame.index if rows is None else rows
    frame.columns = frame.columns if columns is None else columns
    return frame
