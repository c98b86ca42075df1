"""The iterative solvers, for given variances. Neither inverts anything, so neither gives reliabilities."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from genoval.common.arrays import Floats
from genoval.common.resources import in_threads, thread_count
from genoval.linalg.conjugate_gradients import conjugate_gradients
from genoval.linalg.gauss_seidel import GaussSeidel
from genoval.models.design import Design, Variances
from genoval.models.solvers.equations import Equations, EquationSystem
from genoval.models.solvers.system import Solution, System

TOLERANCE = 1e-9
ROUGH_TOLERANCE = 1e-3


class IterativeSystem(EquationSystem):
    """Conjugate gradients on sparse mixed-model equations."""

    name = "iterative"

    def __init__(self, design: Design, variances: Variances) -> None:
        super().__init__(Equations(design), variances)
        self.matrix = GaussSeidel(self.equations.coefficients(variances))

    def solve_equations(self, right: Floats, rough: bool = False) -> Floats:
        solve = partial(self.matrix.solve, tolerance=ROUGH_TOLERANCE / 10 if rough else TOLERANCE)
        if right.shape[1] == 1:
            return solve(right)
        return np.hstack(in_threads(solve, np.array_split(right, min(thread_count(), right.shape[1]), axis=1)))

    def solve(self, observations: Floats, rough: bool = False) -> Solution:
        # The tolerance is relative, so a large mean must not be left to swamp the rest. One rough pass removes it.
        if rough or not (np.abs(observations.mean(axis=0)) > 100 * observations.std(axis=0)).any():
            return super().solve(observations, rough)
        first = super().solve(observations).fixed
        rest = super().solve(observations - self.design.X @ first)
        return Solution(first + rest.fixed, rest.projected, rest.random)


class ProductSystem(System):
    """Conjugate gradients on V itself, which needs only products with each relationship: never G, nor an inverse.

    The preconditioner is the projection P of a sparse stand-in for the model, with A for H and I for G. It keeps
    every iterate orthogonal to X, so the iteration converges to Py (Gould, Hribar and Nocedal 2001).
    """

    name = "iterative"
    block_numbers = 2**24  # a pass over the genotypes costs little more for many columns than for one

    def __init__(
        self, design: Design, variances: Variances, fit_stand_in: Callable[[Design, Variances], System]
    ) -> None:
        super().__init__(design, variances)
        related, scaled = {name: term.relationship for name, term in design.terms.items()}, Variances(variances)
        # H is tuned to the scale of A, but a kernel may have any scale.
        scaled |= {n: variances[n] * K.diagonal().mean() for n, K in related.items() if not K.has_sparse_inverse}
        self.stand_in = fit_stand_in(
            design.with_relationships({n: K.sparse_stand_in() for n, K in related.items()}), scaled
        )

    def solve(self, observations: Floats, rough: bool = False) -> Solution:
        design, variances = self.design, self.variances
        fixed = self.stand_in.solve(observations).fixed
        deviations = observations - design.X @ fixed
        projected = conjugate_gradients(
            lambda columns: design.multiply(variances, columns),
            lambda columns: self.stand_in.solve(columns).projected,
            deviations,
            ROUGH_TOLERANCE if rough else 100 * TOLERANCE,
        )
        random = cache(lambda n: design.terms[n].multiply(variances[n], design.terms[n].incidence.T @ projected))
        # y − VPy = Xb, and the products in VPy are the random effects.
        deviations -= design.residual.covariance(variances.residual) @ projected
        for name, term in design.terms.items():
            deviations -= term.incidence @ random(name)
        return Solution(fixed + self.stand_in.solve(deviations).fixed, projected, random)

    def fixed_weights(self, contrasts: Floats) -> Floats:
        unbiased = self.stand_in.fixed_weights(contrasts)
        return unbiased - self.solve(self.design.multiply(self.variances, unbiased)).projected
