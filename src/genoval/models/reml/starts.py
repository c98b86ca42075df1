"""Starting values for a large dense model, at a fraction of the cost of one round."""

from functools import partial

import numpy as np

from genoval.common.arrays import Floats
from genoval.linalg.dense_blocks import mirror_lower
from genoval.models.design import Design, Variances
from genoval.models.reml.driver import AverageInformation, approach
from genoval.models.reml.parameters import Parameters
from genoval.models.solvers.dense import DenseSolver

STEPS, PROBES = 20, 31


def sample_start(design: Design, parameters: Parameters) -> Floats:
    """For several single variances, from a quarter of the records, whose rounds cost a sixty-fourth."""
    start, part = parameters.start(), design.subset(np.random.default_rng(0).random(len(design)) < 0.25)
    if part.X.shape[1] > len(part) / 4:
        return start
    found = approach(partial(DenseSolver(part), precision=np.float32), AverageInformation(parameters), start, 6)
    return np.maximum(found, start / 3)  # so few records may well miss a small variance


def lanczos_start(solver: DenseSolver, parameters: Parameters) -> Floats:
    """For one kernel, from the likelihood as stochastic Lanczos quadrature sees it.

    Usually within a few percent, for about a fifth of the cost of one exact round.
    """
    design = solver.design
    root_weights = np.sqrt(design.weights / design.weights.mean())[:, None]
    basis = np.linalg.qr(root_weights * solver.basis)[0]
    (name,), residual_unit = design.terms, parameters.units.residual
    ratio = parameters.units[name] / residual_unit
    kernel = solver.random_covariance(Variances({name: ratio * design.weights.mean()}), np.float32)
    mirror_lower(kernel)  # for NumPy's product: alternating with SciPy's BLAS would leave two thread pools competing

    def project(columns: Floats) -> Floats:
        return columns - basis @ (basis.T @ columns)

    def multiply(columns: Floats) -> Floats:
        return project(root_weights * (kernel @ (root_weights * columns).astype(np.float32)))

    probes = np.random.default_rng(0).choice([-1.0, 1.0], (len(design), PROBES))
    starts = project(np.column_stack([root_weights[:, 0] * design.y, probes]))
    current, previous, off = (starts / np.linalg.norm(starts, axis=0), np.zeros_like(starts), np.zeros(PROBES + 1))
    tridiagonal = np.zeros((PROBES + 1, STEPS + 1, STEPS + 1))
    for step in range(STEPS):
        product = multiply(current) - off * previous
        tridiagonal[:, step, step] = on = np.einsum("ij,ij->j", product, current)
        product -= on * current
        tridiagonal[:, step + 1, step] = off = np.linalg.norm(product, axis=0)
        previous, current = current, product / np.maximum(off, 1e-30)
    nodes, vectors = np.linalg.eigh(tridiagonal[:, :STEPS, :STEPS])
    weights = vectors[:, 0, :] ** 2

    # The residual variance is profiled out, which leaves a search over the ratio of the two.
    centre = 1.0
    for reach in (100, 1.6, 1.05):
        ratios = centre * np.geomspace(1 / reach, reach, 21)
        spectrum = 1 + ratios[:, None, None] * np.maximum(nodes, 0)
        quadratic = (weights[0] / spectrum[:, 0]).sum(axis=1)
        best = np.argmin(np.log(quadratic) + (weights[1:] * np.log(spectrum[:, 1:])).sum(axis=(1, 2)) / PROBES)
        centre = ratios[best]
    residual = quadratic[best] * (starts[:, 0] @ starts[:, 0]) / (len(design) - basis.shape[1]) * design.weights.mean()
    return np.array([centre, 1]) * residual / residual_unit.item()
