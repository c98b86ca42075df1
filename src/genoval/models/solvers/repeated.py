"""The dense solver for repeated records: it factorises the covariance of their means, not of the records.

Records with the same traits and the same random effects form a cell. Their deviations from the cell's
weighted mean hold residuals alone and are independent of all means, so V⁻¹ is a sum of two simple parts.
"""

from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from genoval.common.arrays import Floats, Integers
from genoval.models.design import Design, Variances
from genoval.models.solvers.dense import DenseSolver
from genoval.models.solvers.whitened import Cost, WhitenedSolver, WhitenedSystem
from genoval.terms.specification import RESIDUAL


def first_alike(design: Design) -> Integers:
    """For each observation, the one of the same trait in the first record of its cell."""
    count, pairs = len(design), design.residual
    traits = sparse.csr_array((np.ones(count), pairs.trait, np.arange(count + 1)))
    entries = sparse.hstack([traits, *(term.incidence for term in design.terms.values())], format="csr")
    table = pd.DataFrame({"column": entries.indices, "value": entries.data})
    # A record's key is the sum of its entries' 64-bit hashes.
    keys = np.add.reduceat(pd.util.hash_pandas_object(table, index=False).to_numpy(), entries.indptr[:-1])
    keys = np.add.reduceat(keys[pairs.columns], pairs.indptr[:-1]) + design.trait.astype(np.uint64)
    _, first, cell = np.unique(keys, return_index=True, return_inverse=True)
    return first[cell]


class RepeatedSolver(WhitenedSolver):
    def __init__(self, design: Design) -> None:
        super().__init__(design)
        firsts, self.cell = np.unique(first_alike(design), return_inverse=True)
        means = design.subset(np.isin(np.arange(len(design)), firsts))
        # The fixed effects may vary within a cell, so they are taken out after both parts are whitened.
        self.means = DenseSolver(replace(means, fixed=means.fixed[:, :0], fixed_names=means.fixed_names[:0]))
        self._weigh(design)

    def _weigh(self, design: Design) -> None:
        self.design, self.means = design, copy(self.means)
        totals = np.bincount(self.cell, design.weights)
        self.share = design.weights / totals[self.cell]
        self.average = sparse.csr_array((self.share, (self.cell, np.arange(len(design)))))
        self.means.design = self.means.design.with_observations(self.average @ design.y, totals)

    @staticmethod
    def cost(design: Design) -> Cost | None:
        pairs, fixed = design.residual, design.X.shape[1]
        if design.columns.parent_groups or (design.weights[pairs.rows] != design.weights[pairs.columns]).any():
            return None
        if design.is_threshold and len(design.traits) > 1:  # its working weights will differ within a record
            return None
        cells = len(np.unique(first_alike(design)))
        levels = [len(term.recorded.levels) for term in design.terms.values()]
        numbers = 2 * cells**2 + sum(count**2 for count in levels) + (6 * len(design) + 2 * len(pairs.rows)) * fixed
        # A third more than the factorisation, so that a few repeats do not forfeit the Lanczos start.
        return Cost(8.0 * numbers, 4 / 3 * cells**3 / 3 + len(design) * fixed**2)

    def __call__(self, variances: Variances, precision: type = np.float64) -> "RepeatedSystem":
        return RepeatedSystem(self, variances, precision)

    def reweighted(self, design: Design, variances: Variances) -> "RepeatedSystem":
        """For a design that differs only in y and its weights."""
        other = copy(self)
        other._weigh(design)
        return other(variances)


class RepeatedSystem(WhitenedSystem):
    """W stacks the means, whitened by their own system, on the deviations, whitened by R."""

    def __init__(self, solver: RepeatedSolver, variances: Variances, precision: type) -> None:
        super().__init__(solver.design, variances)
        self.solver, self.means = solver, solver.means(variances, precision)
        pairs, residual = self.design.residual, variances.residual
        self.precision = pairs.precision(residual)
        self.root = self.precision @ pairs.root(residual)  # R = CC' makes R⁻¹C a root of R⁻¹
        within = pairs.log_determinant(residual) - self.means.design.residual.log_determinant(residual)
        self._take_out_fixed(solver, self.forward(solver.basis), self.means.log_determinant + within)

    def forward(self, columns: Floats) -> Floats:
        means = self.solver.average @ columns
        return np.vstack([self.means.forward(means), self.root.T @ (columns - means[self.solver.cell])])

    def backward(self, columns: Floats) -> Floats:
        between, within = np.split(columns, [len(self.means.design)])
        return self.solver.average.T @ self.means.backward(between) + self.root @ within

    def projection_entries(self) -> Floats:
        pairs, cell = self.design.residual, self.solver.cell
        place = np.arange(len(pairs.rows)) - pairs.indptr[pairs.rows]
        between = self.means.projection_entries()[self.means.design.residual.indptr[cell[pairs.rows]] + place]
        return self.solver.share[pairs.rows] ** 2 * between + self._other_entries

    @cached_property
    def _other_entries(self) -> Floats:
        """What the deviations add to P on the pattern of R, less what the fixed effects take."""
        pairs, F = self.design.residual, self._fixed_part
        within = self.precision.data * (1 - self.solver.share[pairs.rows])
        return within - np.einsum("ij,ij->i", F[pairs.rows], F[pairs.columns])

    def traces(self) -> Variances:
        traces = self.means.traces()
        for name, term in self.design.terms.items():
            levels, size = term.recorded.levels, len(term.effects)
            sums = (term.incidence.T @ self._fixed_part).reshape(len(term.relationship), -1)
            related = term.relationship.multiply(sums) if sums.size else sums
            left, right = (part[levels].reshape(len(levels), size, -1) for part in (sums, related))
            traces[name] -= np.tensordot(left, right, ([0, 2], [0, 2]))
        traces[RESIDUAL] += self.design.residual.sum_by_traits(self._other_entries)
        return traces

    def error_variances(self, rows: dict[str, sparse.csr_array], prior: Floats) -> Floats:
        errors = self.means.error_variances(rows, prior)
        if not self._fixed_part.size:
            return errors
        added = sum(own @ self.spread(name, self._fixed_part) for name, own in rows.items())
        return errors + np.einsum("ij,ij->i", added, added)

    def error_covariances(self, term: str) -> Floats:
        """Those with known fixed effects, which depend on the means alone, plus what estimating them adds."""
        errors = self.means.error_covariances(term)
        if not self._fixed_part.size:
            return errors
        added = self.spread(term, self._fixed_part).reshape(*errors.shape[:2], -1)
        return errors + added @ added.transpose(0, 2, 1)
