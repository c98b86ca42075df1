"""What the dense solvers share. Each finds a W with W'W = V⁻¹ in its own way, and the rest follows from W."""

from abc import ABC, abstractmethod
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from genoval.common.arrays import Floats
from genoval.common.progress import progress
from genoval.linalg.dense_blocks import spans
from genoval.linalg.kronecker import KroneckerRows
from genoval.models.design import Design, Variances
from genoval.models.solvers.system import DirectSystem, Solution


class Cost(NamedTuple):
    """Rough bytes, and operations for each factorisation, with work done once shared among the rounds."""

    memory: float
    work: float


class WhitenedSolver(ABC):
    """Holds what does not depend on the variances, starting with an orthonormal basis of X."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.basis, self.triangle = np.linalg.qr(design.X.toarray())

    @staticmethod
    @abstractmethod
    def cost(design: Design) -> Cost | None:
        """None if the design does not have the shape that this solver needs."""

    @abstractmethod
    def __call__(self, variances: Variances) -> "WhitenedSystem": ...

    def reweighted(self, design: Design, variances: Variances) -> "WhitenedSystem":
        """For a design that differs only in y and its weights. Afresh, unless a solver can keep its work."""
        return type(self)(design)(variances)


class WhitenedSystem(DirectSystem):
    """P = W'(I − HH')W for an orthonormal basis H of WX. W may have more rows than columns."""

    name = "dense"

    def _take_out_fixed(self, solver: WhitenedSolver, whitened_basis: Floats, log_determinant: float) -> None:
        """The last step of a constructor, given W times the solver's basis and log|V|."""
        self._ordinary = solver.basis, solver.triangle
        self.whitened_basis, triangle = np.linalg.qr(whitened_basis)
        self.triangle = triangle @ solver.triangle
        self.log_determinant = log_determinant + 2 * np.log(np.abs(self.triangle.diagonal())).sum()

    @abstractmethod
    def forward(self, columns: Floats) -> Floats:
        """W times columns."""

    @abstractmethod
    def backward(self, columns: Floats) -> Floats:
        """W' times columns, which are combinations of what `forward` gave."""

    def whiten(self, columns: Floats) -> Floats:
        """A matrix whose cross-product is columns' P columns, at half the cost of applying P."""
        whitened = self.forward(columns)
        whitened -= self.whitened_basis @ (self.whitened_basis.T @ whitened)
        return whitened

    def quadratic(self, columns: Floats) -> Floats:
        whitened = self.whiten(columns)
        return whitened.T @ whitened

    def covariance(self, random: dict[str, sparse.csr_array], residual: sparse.csr_array | None) -> Floats:
        """B'PB for B = cov(y, t), given t's rows over each term's unknowns and its residuals' part of B."""
        return self.quadratic(self._with_observations(random, residual))

    def error_variances(self, rows: dict[str, sparse.csr_array], prior: Floats) -> Floats:
        errors = prior.copy()
        for span in progress("Reliabilities", spans(len(prior), 1000)):
            whitened = self.whiten(self._with_observations({name: own[span] for name, own in rows.items()}, None))
            errors[span] -= np.einsum("ij,ij->j", whitened, whitened)
        return errors

    def spread(self, name: str, columns: Floats) -> Floats:
        """GZ' times columns of observations, for one term."""
        term = self.design.terms[name]
        return term.multiply(self.variances[name], term.incidence.T @ np.ascontiguousarray(columns))

    def _with_observations(self, random: dict[str, sparse.csr_array], residual: sparse.csr_array | None) -> Floats:
        B = 0.0 if residual is None else residual.toarray()
        for name, rows in random.items():
            term = self.design.terms[name]
            B += term.covariance_with(self.variances[name], KroneckerRows(rows, len(term.effects)))
        return np.asarray(B)

    def solve(self, observations: Floats, rough: bool = False) -> Solution:
        # P ignores whatever X explains, so ordinary least squares can take the large part out first.
        basis, triangle = self._ordinary
        ordinary = basis.T @ observations
        whitened = self.forward(observations - basis @ ordinary)
        along = self.whitened_basis.T @ whitened
        fixed = np.linalg.solve(triangle, ordinary) + np.linalg.solve(self.triangle, along)
        projected = self.backward(whitened - self.whitened_basis @ along)
        terms, variances = self.design.terms, self.variances

        @cache
        def random(name: str) -> Floats:
            return terms[name].multiply(variances[name], terms[name].incidence.T @ projected)

        return Solution(fixed, projected, random)

    def fixed_weights(self, contrasts: Floats) -> Floats:
        return self._fixed_part @ np.linalg.solve(self.triangle.T, contrasts)

    def fixed_variances(self) -> Floats:
        return ((self.design.columns.transform @ np.linalg.inv(self.triangle)) ** 2).sum(axis=1)

    @cached_property
    def _fixed_part(self) -> Floats:
        """F such that P = V⁻¹ − FF'."""
        return self.backward(self.whitened_basis)
