"""Covariance structures. Each owns the parameters of one term's matrix, whose variances it sees as of order one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from genoval.common.arrays import Floats, Integers, Mask
from genoval.common.errors import InputError
from genoval.common.plain import Plain

# A variance is held this far above zero, as a share of the trait's, because the equations need its inverse.
FLOOR = 1e-7
# The same for the smallest eigenvalue of a matrix. Its gradient's rounding error grows as the inverse squared.
MATRIX_FLOOR = 1e-4
# The same for what factors leave unexplained, which is often nothing. That alone does not make a matrix singular.
SPECIFIC_FLOOR = 5e-6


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

    def curvature(self, slope: Floats) -> Floats | None:
        """The second derivatives of Σ slope × matrix by the parameters. None if the matrix is linear in them."""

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
        zeros = set(self.zeros)
        return [(a, b) for a in range(self.size) for b in range(a, self.size) if (a, b) not in zeros]

    @property
    def is_unconstrained(self) -> bool:
        return not self.zeros

    def matrix(self, theta: Floats) -> Floats:
        matrix, (a, b) = np.zeros((self.size, self.size)), np.transpose(self.pairs)
        matrix[a, b] = matrix[b, a] = theta
        return matrix

    def derivatives(self, theta: Floats) -> Floats:
        basis, (a, b) = np.zeros((len(theta), self.size, self.size)), np.transpose(self.pairs)
        basis[np.arange(len(theta)), a, b] = basis[np.arange(len(theta)), b, a] = 1
        return basis

    def curvature(self, slope: Floats) -> None:
        return None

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


@dataclass(frozen=True)
class FactorAnalytic(Plain):
    """ΛΛ′ + Ψ: `rank` factors that all effects share, and a variance of its own for each.

    The parameters are the diagonal of Ψ, then the loadings. Rotating the factors changes nothing, so Λ is
    lower triangular.
    """

    size: int
    rank: int
    is_unconstrained = False

    @cached_property
    def _loaded(self) -> tuple[Integers, ...]:
        return np.tril_indices(self.size, m=self.rank)

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        return [(a, a) for a in [*range(self.size), *self._loaded[0].tolist()]]

    def _loadings(self, theta: Floats) -> Floats:
        loadings = np.zeros((self.size, self.rank))
        loadings[self._loaded] = theta[self.size :]
        return loadings

    def matrix(self, theta: Floats) -> Floats:
        return self._loadings(theta) @ self._loadings(theta).T + np.diag(theta[: self.size])

    def _own(self) -> Floats:
        basis = np.zeros((len(self.pairs), self.size, self.size))
        basis[(np.arange(self.size),) * 3] = 1
        return basis

    def derivatives(self, theta: Floats) -> Floats:
        half, (effect, factor) = self._own() / 2, self._loaded
        half[self.size + np.arange(len(effect)), effect] = self._loadings(theta).T[factor]
        return half + half.transpose(0, 2, 1)

    def curvature(self, slope: Floats) -> Floats:
        effect, factor = self._loaded
        return np.pad(2 * slope[np.ix_(effect, effect)] * np.equal.outer(factor, factor), (self.size, 0))

    def start(self, matrix: Floats) -> Floats:
        """The leading principal components. None starts at zero, where the likelihood would be flat."""
        values, vectors = np.linalg.eigh(matrix)
        shared = np.maximum(values[-self.rank :] - values[: -self.rank].mean(), 0.2 * values.mean())
        loadings = np.linalg.qr((vectors[:, -self.rank :] * np.sqrt(shared)).T, mode="r").T
        own = np.maximum(matrix.diagonal() - (loadings**2).sum(axis=1), 0.2 * matrix.diagonal())
        return np.concatenate([own, loadings[self._loaded]])

    def constraints(self, theta: Floats) -> tuple[Floats, Floats]:
        return np.diag(theta[: self.size] - SPECIFIC_FLOOR), self._own()

    def restricted(self, informed: Mask) -> "FactorAnalytic":
        return self


def of_rank(size: int, rank: int | None) -> Covariance:
    """Unstructured without a rank, and where that rank would take more parameters."""
    is_simpler = rank is not None and rank < size and (size - rank) ** 2 >= size + rank
    return FactorAnalytic(size, rank) if rank and is_simpler else Unstructured(size)


@dataclass(frozen=True, eq=False)
class PartlyHeld:
    """An unstructured matrix whose `free` structure lacks some entries, for which the `offset` has values."""

    free: Unstructured
    offset: Floats
    is_unconstrained = False

    @classmethod
    def of(cls, structure: Unstructured, values: Floats) -> "PartlyHeld":
        """`values` is NaN where an entry is to be estimated."""
        held = tuple((a, b) for a, b in structure.pairs if not np.isnan(values[a, b]))
        return cls(Unstructured(structure.size, structure.zeros + held), np.nan_to_num(values))

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return self.free.pairs

    def matrix(self, theta: Floats) -> Floats:
        return self.free.matrix(theta) + self.offset

    def derivatives(self, theta: Floats) -> Floats:
        return self.free.derivatives(theta)

    def curvature(self, slope: Floats) -> None:
        return None

    def start(self, matrix: Floats) -> Floats:
        """Without free covariances, and with free variances large enough for the held covariances."""
        theta = np.diag(matrix.diagonal())[tuple(np.transpose(self.pairs))]
        for _ in range(30):
            if np.linalg.eigvalsh(self.constraints(theta / 2)[0])[0] > 0:
                return theta
            theta = 2 * theta
        raise InputError(
            "The held values leave no covariance matrix to start from: a variance is all but zero, or a correlation "
            "is too close to ±1. Hold fewer of that term's entries, or all of them."
        )

    def constraints(self, theta: Floats) -> tuple[Floats, Floats]:
        room, basis = self.free.constraints(theta)
        return room + self.offset, basis

    def restricted(self, informed: Mask) -> "PartlyHeld":
        return PartlyHeld(self.free.restricted(informed), self.offset)
