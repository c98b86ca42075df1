"""A user's own relationship matrix, or its inverse."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genoval.common.arrays import Floats, Integers
from genoval.common.errors import InputError, some
from genoval.common.ids import locate, unique_ids
from genoval.common.progress import progress
from genoval.common.r_values import INVERSE
from genoval.common.resources import require_memory
from genoval.relationships.base import Precision, Relationship
from genoval.relationships.semidefinite import (
    NOT_A_COVARIANCE,
    ROUNDING,
    is_nearly_semidefinite,
    rounding_slack,
    semidefinite_root,
)
from genoval.relationships.triplets import from_asreml_table, is_asreml_table

SMALLEST_PIVOT = 1e-11  # of its diagonal entry; anything less is a singular matrix's rounding error
TILE = 256


def as_relationship(source: Relationship | pd.DataFrame, *, inverse: bool = False) -> Relationship:
    """A relationship as it is, or one from a data frame that has the ids on both axes, in any order.

    With `inverse=True`, or if it came from R with the attribute INVERSE, the frame holds the matrix's inverse.
    """
    if isinstance(source, Relationship):
        return source
    is_table = isinstance(source, pd.DataFrame) and is_asreml_table(source)
    ids, values = from_asreml_table(source, "the relationship matrix") if is_table else labelled_values(source)
    return given_relationship(ids, values, inverse=inverse or source.attrs.get(INVERSE, False))


def given_relationship(
    ids: pd.Index, matrix: Floats | sparse.sparray, *, inverse: bool = False, encoding: str | None = None
) -> Relationship:
    """A user's matrix, checked in full. The constructors check less, since they also rebuild saved fits."""
    if inverse:
        return InverseRelationship(ids, matrix, encoding)
    if sparse.issparse(matrix):
        require_memory(9 * len(ids) ** 2, f"The matrix of {len(ids):,} individuals", "Give its inverse instead.")
        matrix = sparse.csr_array(matrix).toarray()
    relationship = MatrixRelationship(ids, matrix, encoding)
    if not is_nearly_semidefinite(relationship.matrix):
        raise InputError(NOT_A_COVARIANCE)
    return relationship


def labelled_values(source: pd.DataFrame) -> tuple[pd.Index, Floats | sparse.sparray]:
    """A frame's ids, and its cells with the columns in the order of the rows."""
    # Both axes counting from zero are what pandas makes up when there are no labels.
    if not isinstance(source, pd.DataFrame) or all(
        isinstance(axis, pd.RangeIndex) and axis.start == 0 for axis in source.axes
    ):
        raise InputError(
            "The relationship matrix has no ids, and individuals are never matched by position. "
            "Label its rows and columns: pandas.DataFrame(matrix, index=ids, columns=ids), or dimnames in R."
        )
    ids = unique_ids(source.index, "the relationship matrix's rows")
    columns = unique_ids(source.columns, "the relationship matrix's columns")
    remedy = "Label both axes with the same ids."
    positions = locate(ids, columns, "the relationship matrix's rows", "its columns", remedy)
    locate(columns, ids, "the relationship matrix's columns", "its rows", remedy)
    try:
        values = frame_cells(source)
    except (TypeError, ValueError) as error:
        raise InputError(f"The relationship matrix must hold numbers only: {error}.") from None
    return ids, values if ids.equals(columns) else values[:, positions]


def frame_cells(frame: pd.DataFrame) -> Floats | sparse.csc_array:
    """Sparse columns stay sparse."""
    if len(frame) and all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in frame.dtypes):
        return sparse.csc_array(frame.sparse.to_coo(), dtype=float)
    return frame.to_numpy(float)


class GivenRelationship(Relationship):
    """One that the user computed. `encoding` is that of the files it came from, unless it was UTF-8."""

    kind = "matrix"
    encoding: str | None

    def summary(self) -> dict[str, Any]:
        return super().summary() | ({"encoding of the matrix": self.encoding} if self.encoding else {})


class MatrixRelationship(GivenRelationship):
    """A dense matrix with ids. It may be singular, and is used as given: no ridge is added.

    A float64 array is not copied, so it must not be changed afterwards.
    """

    def __init__(self, ids: Any, matrix: Floats, encoding: str | None = None) -> None:
        self.ids, self.encoding = unique_ids(ids, "the relationship matrix"), encoding
        matrix = np.asarray(matrix, dtype=float)
        _check_shape(matrix, self.ids)
        # Being symmetric, it goes from Fortran order to C order without a copy.
        self.matrix = np.ascontiguousarray(matrix.T if matrix.flags.f_contiguous else matrix)
        _check_entries(self.matrix, self.ids)
        if self.matrix.diagonal().min() < -rounding_slack(self.matrix):
            raise InputError(NOT_A_COVARIANCE)

    def diagonal(self) -> Floats:
        return self.matrix.diagonal().copy()

    def multiply(self, vectors: Floats) -> Floats:
        return self.matrix @ vectors

    def block(self, rows: Integers, columns: Integers) -> Floats:
        everyone = np.arange(len(self))
        if np.array_equal(rows, everyone) and np.array_equal(columns, everyone):
            return self.matrix
        return self.matrix[np.ix_(rows, columns)]

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        return self._root @ random.standard_normal((self._root.shape[1], count))

    @cached_property
    def _root(self) -> Floats:
        return semidefinite_root(self.matrix)


class InverseRelationship(GivenRelationship):
    """A relationship given by its inverse, sparse or dense, with both triangles."""

    has_sparse_inverse = True

    def __init__(self, ids: Any, inverse: Any, encoding: str | None = None) -> None:
        from genoval.linalg.cholesky import SparseCholesky

        self.ids, self.encoding = unique_ids(ids, "the inverse relationship matrix"), encoding
        _check_shape(inverse, self.ids)
        self.inverse = sparse.csr_array(inverse, dtype=float)
        difference = abs(self.inverse - self.inverse.T).tocoo()
        wrong = np.flatnonzero(~(difference.data <= _tolerance(self.inverse)))
        if len(wrong):
            raise _entry_error(self.inverse, self.ids, difference.row[wrong[0]], difference.col[wrong[0]])
        if difference.nnz:
            self.inverse = (self.inverse + self.inverse.T) / 2
        try:
            self._factor = SparseCholesky(self.inverse).factorize(self.inverse)
            if (self._factor.pivots < SMALLEST_PIVOT * self.inverse.diagonal()).any():
                raise np.linalg.LinAlgError
        except np.linalg.LinAlgError:
            raise InputError(
                "The inverse relationship matrix is not positive definite. Check that every individual has "
                "a diagonal entry; if the relationships are singular, give the matrix itself."
            ) from None

    def diagonal(self) -> Floats:
        return self._diagonal.copy()

    @cached_property
    def _diagonal(self) -> Floats:
        return self._factor.selected_inverse().diagonal()

    def multiply(self, vectors: Floats) -> Floats:
        return self._factor.solve(vectors)

    def block(self, rows: Integers, columns: Integers) -> Floats:
        return block_by_products(self, rows, columns)

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        return self._factor.correlate(random.standard_normal((len(self), count)))

    def precision(self) -> Precision:
        return Precision(self.inverse, -self._factor.log_determinant)


def block_by_products(relationship: Relationship, rows: Integers, columns: Integers) -> Floats:
    """A block of a relationship that can only be multiplied, from unit vectors for its shorter side."""
    step = int(np.clip(2**24 // len(relationship), 8, TILE))
    require_memory(
        8 * (len(rows) * len(columns) + 4 * step * len(relationship)),
        f"A block of {len(rows):,} by {len(columns):,} relationships",
        "Ask for fewer individuals.",
    )
    block = np.empty((len(rows), len(columns)))
    few, many, target = (rows, columns, block) if len(rows) <= len(columns) else (columns, rows, block.T)
    for first in progress("Relationships", range(0, len(few), step)):
        chosen = few[first : first + step]
        units = np.zeros((len(relationship), len(chosen)))
        units[chosen, np.arange(len(chosen))] = 1
        target[first : first + step] = relationship.multiply(units)[many].T
    return block


def _check_shape(matrix: Any, ids: pd.Index) -> None:
    if np.shape(matrix) != (len(ids), len(ids)) or ids.empty:
        raise InputError(
            f"The relationship matrix has the shape {np.shape(matrix)} and {len(ids)} ids. "
            "It needs one row and one column for each id."
        )


def _tolerance(matrix: Any) -> float:
    return ROUNDING * np.nan_to_num(np.abs(matrix.diagonal()), posinf=0).max()


def _check_entries(matrix: Floats, ids: pd.Index) -> None:
    """Refuse a matrix unless it is finite and symmetric. Tiles keep the transposed reads in the cache."""
    tolerance = _tolerance(matrix)
    for top in range(0, len(matrix), TILE):
        for left in range(0, top + 1, TILE):
            rows, columns = slice(top, top + TILE), slice(left, left + TILE)
            with np.errstate(invalid="ignore"):
                agree = np.abs(matrix[rows, columns] - matrix[columns, rows].T) <= tolerance
            if not agree.all():
                row, column = np.argwhere(~agree)[0]
                raise _entry_error(matrix, ids, top + row, left + column)


def _entry_error(matrix: Any, ids: pd.Index, row: int, column: int) -> InputError:
    pair, values = some(ids[[row, column]]), [matrix[row, column], matrix[column, row]]
    if not np.isfinite(values).all():
        return InputError(
            f"The relationship matrix has a missing or infinite value for the pair {pair}. "
            "Fill it in, or remove one of the two individuals."
        )
    return InputError(
        f"The relationship matrix is not symmetric: the pair {pair} has both {values[0]:.6g} and "
        f"{values[1]:.6g}. Give both triangles, with rows and columns labelled alike."
    )
