"""The dense solver: Cholesky on V itself, so a relationship matrix may be singular."""

from copy import copy
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from genoval.common.arrays import Floats
from genoval.common.progress import announced, progress
from genoval.linalg import tiled
from genoval.linalg.kronecker import KroneckerRows
from genoval.models.design import Design, Variances
from genoval.models.whitened import Cost, WhitenedSolver, WhitenedSystem

LEVELS_PER_BLOCK = 1000


class DenseSolver(WhitenedSolver):
    """For a design of any shape. It holds the kernels among the recorded levels."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.kernels = [g.relationship.block(g.recorded.levels, g.recorded.levels) for g in design.groups]

    @staticmethod
    def cost(design: Design) -> Cost:
        # The kernels, the factor of V, and one more matrix of that size for P or a second run.
        numbers = 2 * len(design) ** 2 + sum(len(group.recorded.levels) ** 2 for group in design.groups)
        return Cost(8.0 * numbers, len(design) ** 3 / 3)

    def __call__(self, variances: Variances, precision: type = np.float64) -> "DenseSystem":
        with announced("Factorising V", len(self.design) > 6000):
            return DenseSystem(self, variances, precision)

    def reweighted(self, design: Design, variances: Variances) -> "DenseSystem":
        """For a design that differs only in y and its weights."""
        other = copy(self)
        other.design = design
        return other(variances)

    def random_covariance(self, variances: Variances, precision: type) -> Floats:
        """The lower triangle of V − R."""
        V: Floats = np.zeros((len(self.design), len(self.design)), dtype=precision)
        for group, kernel, covariance in zip(self.design.groups, self.kernels, variances, strict=False):
            group.recorded.add_product(V, kernel, covariance, group.recorded)
        return V


class DenseSystem(WhitenedSystem):
    """With V = U'U, W is U⁻ᵀ."""

    def __init__(self, solver: DenseSolver, variances: Variances, precision: type) -> None:
        super().__init__(solver.design, variances)
        self.solver = solver
        V, pairs = solver.random_covariance(variances, precision), self.design.residual
        V[pairs.rows, pairs.columns] += np.where(pairs.rows >= pairs.columns, pairs.covariance(variances[-1]).data, 0)
        factor = tiled.cholesky(V)
        log_determinant = 2 * np.log(factor.diagonal().astype(float)).sum()
        self.inverse_factor = tiled.invert_triangle(factor).T
        self._take_out_fixed(solver, self.forward(solver.basis), log_determinant)

    def forward(self, columns: Floats) -> Floats:
        return self._apply(columns, transpose=True)

    def backward(self, columns: Floats) -> Floats:
        return self._apply(columns, transpose=False)

    def _apply(self, columns: Floats, *, transpose: bool) -> Floats:
        """U⁻¹ or U⁻ᵀ times columns."""
        if columns.size == 0:
            return columns
        trmm = linalg.get_blas_funcs("trmm", [self.inverse_factor])
        # Multiplying the transpose from the right lets BLAS read C-ordered columns as they lie.
        return trmm(1.0, self.inverse_factor, columns.T, side=1, trans_a=not transpose).T.astype(float, copy=False)

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        noise = random.standard_normal((len(self.design), count))
        return linalg.solve_triangular(self.inverse_factor, noise, trans="T", check_finite=False)

    @cached_property
    def _projection_diagonal(self) -> Floats:
        lower, diagonal = self.inverse_factor.T, np.zeros(len(self.design))
        for start in range(0, len(lower), 256):  # summed in double precision between blocks
            rows = lower[start : start + 256, : start + 256]
            diagonal[: rows.shape[1]] += np.einsum("ij,ij->j", rows, rows)
        return diagonal - (self._fixed_part**2).sum(axis=1)

    def _projection(self) -> Floats:
        """The lower triangle of P."""
        inverse = tiled.square_triangle(self.inverse_factor.T.copy())
        return tiled.add_outer(inverse, self._fixed_part, -1.0)

    def projection_entries(self, lower: Floats | None = None) -> Floats:
        if len(self.design.traits) == 1:
            return self._projection_diagonal
        pairs, lower = self.design.residual, self._projection() if lower is None else lower
        return lower[np.maximum(pairs.rows, pairs.columns), np.minimum(pairs.rows, pairs.columns)]

    def traces(self) -> Variances:
        design = self.design
        if design.has_one_random_variance:
            # tr(PV) is the residual degrees of freedom, so tr(PK) follows from tr(PR) and P is never formed.
            residual = design.residual.sum_by_traits(self.projection_entries())
            return [(len(design) - design.X.shape[1] - self.variances[1] * residual) / self.variances[0], residual]
        P = self._projection()
        random = [g.recorded.contract(P, K) for g, K in zip(design.groups, self.solver.kernels, strict=True)]
        return [*random, design.residual.sum_by_traits(self.projection_entries(P))]

    def error_variances(self, group: int) -> Floats:
        found, covariance = self.design.groups[group], self.variances[group]
        size = len(found.effects)
        errors = np.outer(found.relationship.diagonal(), covariance.diagonal()).ravel()
        pending = np.ones(len(errors), dtype=bool)
        if self.design.has_one_random_variance:
            own = (np.diff(found.incidence.indptr) == 1) & (found.incidence.sum(axis=1) == 1)
            levels = found.incidence.indices[found.incidence.indptr[:-1][own]]
            errors[levels], pending[levels] = self._errors_of_recorded()[own], False
        remaining = np.flatnonzero(pending)
        for start in progress("Reliabilities", range(0, len(remaining), LEVELS_PER_BLOCK)):
            unknowns = remaining[start : start + LEVELS_PER_BLOCK]
            chosen = sparse.eye_array(len(errors), format="csr")[unknowns]
            whitened = self.whiten(found.covariance_with(covariance, KroneckerRows(chosen, size)))
            errors[unknowns] -= np.einsum("ij,ij->j", whitened, whitened)
        return errors.reshape(-1, size)

    def _errors_of_recorded(self) -> Floats:
        """var(Zû − Zu) for each observation in O(n²), by writing ZGZ' as V − R in ZGZ' − ZGZ' P ZGZ'."""
        R = self.variances[1][0, 0] / self.design.weights
        fitted = self.design.X @ np.linalg.inv(self.triangle)
        leverage = np.einsum("ij,ij->i", fitted, fitted - 2 * R[:, None] * self._fixed_part)
        return R - R**2 * self._projection_diagonal + leverage
