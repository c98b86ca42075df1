"""Whether a dense matrix can be a covariance, and its root, when it may be singular or slightly indefinite."""

import numpy as np
from scipy import linalg

from genoval.common.arrays import Floats
from genoval.common.errors import InputError
from genoval.common.resources import require_memory
from genoval.linalg import tiled

ROUNDING = 1e-5  # of the largest variance: covers float32, and text with six digits
# PLINK, GCTA and qgg divide each pair by its own count of shared calls. With a share f of the calls missing, that
# leaves the diagonal too small by f / (1 - f) of itself. This allows a fifth of the calls to be missing.
SHORTFALL = 0.3
LEAST_STEPS, MOST_STEPS = 8, 500
RIDGES = (1e-6, 1e-4, 0.01, 0.03, 0.1, SHORTFALL)
NOT_A_COVARIANCE = (
    "The relationship matrix is not positive semi-definite, by more than rounding or missing calls explain, so it "
    "cannot be a covariance. Compute it again from one set of markers for all pairs, leave out individuals that "
    "lack over a fifth of their calls, and save six digits or more."
)


def rounding_slack(matrix: Floats) -> float:
    """How far rounding moves an eigenvalue. Independent errors add up as the root of the size."""
    return ROUNDING * np.abs(matrix.diagonal()).max() * max(1.0, np.sqrt(len(matrix)) / 10)


def is_nearly_semidefinite(matrix: Floats) -> bool:
    """Whether it is positive definite once its diagonal is raised by SHORTFALL of itself, and for rounding.

    Conjugate gradients tell from a few dozen products, where a factorisation would take cubic time. A direction of
    negative curvature proves that it is not. Until one is met, the residual's component along an eigenvector with a
    negative eigenvalue can only grow. It starts as a standard normal, so a small residual shows that there is none.
    """
    size, slack = len(matrix), rounding_slack(matrix)
    if slack == 0:
        return not matrix.any()
    variances = matrix.diagonal().clip(0)
    ridge, scale = SHORTFALL * variances + slack, 1 / np.sqrt(variances + slack)
    residual = direction = np.random.default_rng(0).standard_normal(size)
    # The tolerance bounds the chance of passing a matrix that is just beyond the limit. Further out it vanishes.
    square, tolerance = residual @ residual, 1e-6 if size <= 1000 else 0.1
    for step in range(1, MOST_STEPS + 1):
        scaled = scale * direction
        image = scale * (linalg.blas.dsymv(1.0, matrix.T, scaled) + ridge * scaled)
        if (curvature := direction @ image) <= 0:
            return False
        residual = residual - square / curvature * image
        square, before = residual @ residual, square
        if np.sqrt(square) < (tolerance if step >= LEAST_STEPS else 1e-10):
            break
        direction = residual + square / before * direction
    return True


def semidefinite_root(matrix: Floats) -> Floats:
    """R with RR' equal to a matrix that may be singular: by Cholesky with pivoting, or else `clipped_root`."""
    size, largest = len(matrix), matrix.diagonal().max()
    require_memory(24 * size**2, f"Drawing from a matrix of {size:,} individuals", "Use fewer individuals.")
    # Stop above the noise of a rounded matrix, since dividing by such a pivot would magnify it.
    root = tiled.pivoted_root(matrix, 1e-7 * largest)
    # Negative eigenvalues leave small pivots beside large covariances, and so inflate the last variances.
    if (np.einsum("ij,ij->i", root, root) - matrix.diagonal()).max() < 0.01 * largest:
        return root
    del root
    return clipped_root(matrix)


def clipped_root(matrix: Floats) -> Floats:
    """A root in which negative eigenvalues count as zero.

    Beyond what one LAPACK call can take, the covariances are instead shrunk by the least share that mends them.
    """
    if len(matrix) <= tiled.LARGEST_TILE:
        values, vectors = np.linalg.eigh(matrix)
        return vectors * np.sqrt(np.maximum(values, 0))
    for ridge in RIDGES:
        factor = np.tril(matrix) / (1 + ridge)
        np.fill_diagonal(factor, matrix.diagonal() + rounding_slack(matrix))
        try:
            return tiled.cholesky(factor)
        except np.linalg.LinAlgError:
            continue
    raise InputError(NOT_A_COVARIANCE)
