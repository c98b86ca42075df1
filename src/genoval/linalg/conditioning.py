"""Columns with the same span as a design matrix, in which a covariate's origin and unit no longer show.

The equations square a column's offset: with years as they are written, a quadratic loses 12 digits of 16.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from genoval.common.arrays import Floats, Integers
from genoval.linalg.rank import independent_columns

ROUNDING = 2e-13  # of the numbers that cancelled in a column. If less is left of it, nothing is
FAR_ORIGIN = 10  # standard deviations; a nearer origin is not worth a search


class Conditioned(NamedTuple):
    """`matrix` is the design times `transform`, which has the determinant of its own diagonal."""

    matrix: sparse.csc_array
    transform: sparse.csc_array


def conditioned(design: Any) -> Conditioned:
    """Covariates that share their rows are centred, if other columns span those rows, and made orthonormal.

    No column gains a row, so the design stays as sparse. One that earlier ones account for becomes zero.
    """
    design = sparse.csc_array(design, dtype=float, copy=True)
    design.sum_duplicates()
    design.eliminate_zeros()
    count, sizes = design.shape[1], np.diff(design.indptr)
    is_covariate = np.bincount(np.repeat(np.arange(count), sizes), design.data != 1, count) > 0
    if not is_covariate.any():
        return Conditioned(design, sparse.eye_array(count, format="csc"))

    # Columns that have the same rows have the same sum of random labels.
    labels = np.random.default_rng(0).integers(2**62, size=design.shape[0])
    supports = (design != 0).astype(np.int64).T @ labels
    covariates, indicators = np.flatnonzero(is_covariate), np.flatnonzero(~is_covariate & (sizes > 0))
    order = covariates[np.argsort(supports[covariates], kind="stable")]
    groups = np.split(order, np.flatnonzero(np.diff(supports[order])) + 1)
    known = dict(zip(supports[indicators][::-1], indicators[::-1], strict=True))

    plain = np.flatnonzero(~is_covariate)
    entries, anchors = [(np.ones(len(plain)), plain, plain)], _Anchors(design, indicators)
    for columns in groups:
        places = design.indptr[columns, None] + np.arange(sizes[columns[0]])
        values = design.data[places]
        if (same := known.get(supports[columns[0]])) is not None:
            anchor, weights = np.array([same]), np.ones(1)
        elif (np.abs(values.mean(axis=1)) > FAR_ORIGIN * values.std(axis=1)).any():
            anchor, weights = anchors.adding_up_to(design.indices[places[0]])
        else:
            anchor, weights = plain[:0], np.ones(0)
        design.data[places], shifts, mixing = orthonormal(values, centre=len(anchor) > 0)
        block, rows = np.vstack([np.outer(weights, shifts), mixing]), np.concatenate([anchor, columns])
        row, column = np.nonzero(block)
        entries.append((block[row, column], rows[row], columns[column]))
    design.eliminate_zeros()
    weights, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return Conditioned(design, sparse.csc_array((weights, (rows, columns)), (count, count)))


def orthonormal(rows: Floats, *, centre: bool = False) -> tuple[Floats, Floats, Floats]:
    """Gram-Schmidt, to a mean square of 1. The new rows are `shifts` + `mixing`' times the old."""
    sizes = np.sqrt((rows**2).mean(axis=1))
    shifts, mixing = -rows.mean(axis=1) * centre, np.eye(len(rows))
    rows = rows + shifts[:, None]
    for number, row in enumerate(rows):
        for _ in range(2 if number else 0):  # the second pass removes the first one's rounding error
            along = rows[:number] @ row / len(row)
            row -= along @ rows[:number]
            mixing[:, number] -= mixing[:, :number] @ along
        left = np.sqrt(row @ row / len(row))
        if left > ROUNDING * (sizes @ np.abs(mixing[:, number])):
            row /= left
            mixing[:, number] /= left
        else:
            row[:] = 0
            mixing[:, number] /= sizes[number] or 1
    return rows, shifts @ mixing, mixing


class _Anchors:
    """Finds the indicators that add up to some rows, as the intercept less the other levels gives the first."""

    def __init__(self, design: sparse.csc_array, indicators: Integers) -> None:
        self.design, self.indicators = design, indicators

    @cached_property
    def _normal_equations(self) -> tuple[Integers, sparse.csr_array, sparse.csr_array, Any]:
        from genoval.linalg.cholesky import SparseCholesky

        independent = self.indicators[independent_columns(self.design[:, self.indicators])]
        levels = self.design[:, independent].tocsr()
        gram = sparse.csr_array(levels.T @ levels)
        return independent, levels, gram, SparseCholesky(gram).factorize(gram)

    def adding_up_to(self, rows: Integers) -> tuple[Integers, Floats]:
        """The columns and their weights; none if there are none."""
        if not len(self.indicators):
            return self.indicators, np.ones(0)
        columns, levels, gram, factor = self._normal_equations
        overlap = levels[rows].sum(axis=0)
        weights = np.round(factor.solve(overlap[:, None])[:, 0])
        squared_error = weights @ (gram @ weights) - 2 * weights @ overlap + len(rows)
        used = np.flatnonzero(weights * (squared_error == 0))
        return columns[used], weights[used]
