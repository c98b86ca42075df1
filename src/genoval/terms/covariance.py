"""Covariance structures. Each owns the parameters of one term's matrix, whose variances it sees as of order one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from genoval.common.arrays import Floats, Mask
from genoval.common.plain import Plain

# A variance is held this far above zero, as a share of the trait's, because the equations need its inverse.
FLOOR = 1e-7
# The same for the smallest eigenvalue of a matrix. Its gradient's rounding error grows as the inverse squared.
MATRIX_FLOOR = 1e-4


def floor(matrix: Floats) -> float:
    return FLOOR if len(matrix) == 1 else MATRIX_FLOOR


class Covariance(Protocol):
    @property
    def pairs(self) -> list[tuple[int, int]]:
        """For each parameter, the two effects that it is named after."""

    @property
    def is_unconstrained(self) -> bool:
        """Whether any covariance matrix is possible, so that mixing the effects leaves the model as it is."""

    def matrix(self, theta: Floats) -> Floats: ...

    def derivatives(self, theta: Floats) -> Floats:
        """Of the matrix, one for each parameter."""

    def start(self, matrix: Floats) -> Floats:
        """Parameters that give about this matrix."""

    def constraints(self, theta: Floats) -> tuple[Floats, Floats]:
        """`room` and `basis`, such that a step d is allowed while room + Σ d basis is positive definite."""

    def restricted(self, informed: Mask) -> "Covariance":
        """Without the parameters that only covariances outside `informed` depend on."""


@dataclass(frozen=True)
class Unstructured(Plain):
    """A parameter for every variance and covariance, but for the pairs in `zeros`."""

    size: int
    zeros: tuple[tuple[int, int], ...] = ()

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        return [(a, b) for a in range(self.size) for b in range(a, self.size) if (a, b) not in self.zeros]

    @property
    def is_unconstrained(self) -> bool:
        return not self.zeros

    def matrix(self, theta: Floats) -> Floats:
        return np.tensordot(theta, self.derivatives(theta), 1)

    def derivatives(self, theta: Floats) -> Floats:
        basis, (a, b) = np.zeros((len(theta), self.size, self.size)), np.transpose(self.pairs)
        basis[np.arange(len(theta)), a, b] = basis[np.arange(len(theta)), b, a] = 1
        return basis

    def start(self, matrix: Floats) -> Floats:
        theta = matrix[tuple(np.transpose(self.pairs))]
        is_near_edge = self.size > 1 and np.linalg.eigvalsh(self.matrix(theta))[0] < 0.05 * matrix.diagonal().min()
        return theta * np.equal(*np.transpose(self.pairs)) if is_near_edge else theta

    def constraints(self, theta: Floats) -> tuple[Floats, Floats]:
        matrix = self.matrix(theta)
        return matrix - floor(matrix) * np.eye(self.size), self.derivatives(theta)

    def restricted(self, informed: Mask) -> "Unstructured":
        return Unstructured(
            self.size, self.zeros + tuple((a, b) for a, b in self.pairs if a < b and not informed[a, b])
        )
