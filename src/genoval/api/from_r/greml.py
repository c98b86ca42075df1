"""REML and cross-validation with the conventions of `qgg::greml`, for the R package's `gv_greml`."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special, stats

from genoval.common.arrays import Floats, Integers
from genoval.common.errors import InputError, some
from genoval.common.ids import as_ids, locate
from genoval.common.tasks import run_tasks
from genoval.models.design import Design, Effect, RandomGroup
from genoval.models.predictor import Predictor
from genoval.models.solvers import fit_design
from genoval.relationships.base import Relationship
from genoval.relationships.matrix import MatrixRelationship, as_relationship
from genoval.terms.stray_values import refuse_stray_values


def greml(
    y: Floats, X: Floats, kernels: dict[str, Any], ids: Any = None, x_ids: Any = None, folds: list[Any] | None = None
) -> Any:
    """qgg's fields, or the results of each fold. `ids` and `x_ids` are the names of y and of X's rows."""
    design = _design(y, X, kernels, None if ids is None else as_ids(ids), x_ids)
    if folds is None:
        return _fields(fit_design(design))
    return run_tasks("Folds", _fold, [(design, _rows(fold, len(y))) for fold in folds], None)


def _design(y: Floats, X: Floats, kernels: dict[str, Any], ids: pd.Index | None, x_ids: Any) -> Design:
    count = len(y)
    if len(X) != count:
        raise InputError(f"y has {count} values and X has {len(X)} rows. Give X one row for each value.")
    if (lacking := ~(np.isfinite(y) & np.isfinite(X).all(axis=1))).any():
        raise InputError(
            f"{lacking.sum()} of the {count} rows have a missing or infinite value in y or X: "
            f"{some(np.flatnonzero(lacking) + 1)}. Remove them, or use gv_fit, which drops and counts them."
        )
    refuse_stray_values("y", pd.Series(y), is_trait=True)
    related = {name: _relationship(name, kernel) for name, kernel in kernels.items()}
    labelled = {name: own.ids for name, own in related.items() if not isinstance(kernels[name], np.ndarray)}
    # model.matrix names rows by their numbers, so only the same ids in another order tell of a mistake.
    if x_ids is not None and not as_ids(x_ids).equals(as_ids(range(1, count + 1))):
        own, order = as_ids(x_ids), next(iter(labelled.values()), None) if ids is None else ids
        if order is not None and set(own) == set(order) and not own.equals(order):
            raise InputError("The rows of X are named in another order than y and GRM. Sort them alike.")
    if ids is None and len({tuple(own) for own in labelled.values()}) > 1:
        raise InputError(f"The row names of {some(labelled)} conflict. Sort them alike, or name y by its ids.")
    names = pd.DataFrame({"trait": "y", "term": "X", "coefficient": [f"X{j + 1}" for j in range(X.shape[1])]})
    return Design(
        traits=("y",),
        y=y,
        record=np.arange(count),
        trait=np.zeros(count, dtype=np.int64),
        weights=np.ones(count),
        fixed=sparse.csr_array(X),
        fixed_names=names,
        groups=tuple(_group(name, K, ids if name in labelled else None, count) for name, K in related.items()),
    )


def _relationship(name: str, kernel: Any) -> Relationship:
    """With missing calls each pair has its own divisor in qgg's G, which makes it somewhat indefinite."""
    if isinstance(kernel, np.ndarray):
        kernel = pd.DataFrame(kernel, *(pd.RangeIndex(1, size + 1) for size in kernel.shape), copy=False)
    try:
        return as_relationship(kernel)
    except InputError:
        if not kernel.index.equals(kernel.columns):
            raise
    # With its diagonal doubled it has to meet every check, which other faults do not.
    doubled = kernel.to_numpy(copy=True)
    doubled[np.diag_indices(len(doubled))] *= 2
    relationship = MatrixRelationship(kernel.index, doubled)
    relationship.matrix[np.diag_indices(len(doubled))] /= 2
    warnings.warn(f"The matrix {name} has negative eigenvalues. It is used as it is, as in qgg.", stacklevel=1)
    return relationship


def _group(name: str, kernel: Relationship, ids: pd.Index | None, count: int) -> RandomGroup:
    """By id where both sides have names, and otherwise by position."""
    if ids is not None:
        remedy = "Correct the names, or remove those of y to match by position."
        levels = locate(ids, kernel.ids, "the names of y", f"the matrix {name}", remedy)
    elif len(kernel) == count:
        levels = np.arange(count)
    else:
        raise InputError(
            f"y has {count} values and the matrix {name} has {len(kernel)} rows. Name both, to match them by id."
        )
    incidence = sparse.csr_array((np.ones(count), levels, np.arange(count + 1)), (count, len(kernel)))
    return RandomGroup(kernel, (Effect(name, 0),), incidence)


def _genetic_values(design: Design, predictor: Predictor) -> Floats:
    return np.hstack([group.incidence @ predictor.values(n, 0) for n, group in enumerate(design.groups)])


def _theta(predictor: Predictor) -> Floats:
    return np.array([variance.item() for variance in predictor.variances])


def _fields(predictor: Predictor) -> dict[str, Any]:
    design, system, estimation = predictor.design, predictor.system, predictor.estimation
    assert estimation is not None
    kept, rank = design.columns.kept, design.X.shape[1]
    b, Py = system.solution.fixed, system.solution.projected
    g, fitted = _genetic_values(design, predictor), design.X @ b
    predicted = fitted + g.sum(axis=1, keepdims=True)

    # With b = W'y, var(b) = W'VW and V⁻¹ = P + W var(b)⁻¹ W'.
    W, theta = system.fixed_weights(np.eye(rank)), _theta(predictor)
    parts = [W.T @ (r.incidence @ r.relationship.multiply(r.incidence.T @ W)) for r in design.groups] + [W.T @ W]
    vb = np.tensordot(theta, parts, 1)
    Vy = Py + W @ np.linalg.solve(vb, b)
    trPG = np.array([trace.item() for trace in system.traces()])  # type: ignore[attr-defined]

    all_b, all_vb = np.full((len(kept), 1), np.nan), np.full((len(kept), len(kept)), np.nan)
    all_b[kept], all_vb[np.ix_(kept, kept)] = b, vb
    return {
        "b": all_b,
        "vb": all_vb,
        "g": g,
        "e": design.y[:, None] - predicted,
        "fitted": fitted,
        "predicted": predicted,
        "Py": Py,
        "Vy": Vy,
        "theta": theta,
        "asd": estimation.sampling_covariance,
        "llik": system.log_likelihood + (len(design) - rank) * np.log(2 * np.pi) / 2,
        "niter": float(estimation.rounds),
        "trPG": trPG,
        "trVG": trPG + [np.trace(np.linalg.solve(vb, part)) for part in parts],
        "yVy": design.y @ Vy[:, 0],
    }


def _rows(fold: Any, count: int) -> Integers:
    rows = np.asarray(fold, dtype=float)
    if not np.isin(rows, np.arange(1, count + 1)).all():
        raise InputError(
            f"`validate` must hold row numbers from 1 to {count}, with one column or list item for each fold."
        )
    if not 3 <= (held := len(np.unique(rows))) < count:
        raise InputError(f"A fold holds out {held} of the {count} rows. It must hold out at least 3, and keep some.")
    return rows.astype(np.int64) - 1


def _fold(design: Design, rows: Integers) -> dict[str, Any]:
    training = ~np.isin(np.arange(len(design)), rows)
    predictor = fit_design(design.subset(training))
    if (lost := design.columns.kept & ~predictor.design.columns.kept).any():
        raise InputError(
            f"The training rows of a fold cannot estimate column {some(np.flatnonzero(lost) + 1)} of X, so "
            "its held-out phenotypes cannot be predicted. Drop that column, or choose other folds."
        )
    y, g, fixed = design.y, _genetic_values(design, predictor), design.fixed @ predictor.fixed_effects()[:, 0]
    predicted = fixed + g.sum(axis=1)
    table = np.column_stack([y, predicted, fixed, y - fixed, y - predicted, g])
    return {
        "accuracy": _accuracy(y[rows], predicted[rows], np.unique(y)),
        "theta": _theta(predictor),
        "training": table[training],
        "validation": table[rows],
    }


def _accuracy(observed: Floats, predicted: Floats, values: Floats) -> pd.Series:
    """qgg's metrics, which it rounds to three decimals. `values` are those that the trait takes."""
    covariance = np.cov(predicted, observed)
    correlation, slope = (covariance[0, 1] / np.sqrt(covariance.diagonal().prod()), covariance[0, 1] / covariance[0, 0])
    metrics = {"Corr": correlation, "R2": correlation**2}
    if len(values) == 2:
        cases = observed == values[1]
        pairs = cases.sum() * (~cases).sum()
        metrics["Nagel R2"] = _nagelkerke(cases, predicted) if pairs else np.nan
        metrics["AUC"] = stats.mannwhitneyu(predicted[cases], predicted[~cases]).statistic / pairs if pairs else np.nan
    metrics["intercept"], metrics["slope"] = observed.mean() - slope * predicted.mean(), slope
    metrics["MSPE"] = np.mean((predicted - observed) ** 2)
    return pd.Series(metrics).round(3)


def _nagelkerke(cases: Floats, predicted: Floats) -> float:
    """Of a logistic regression on the predictions."""
    from scipy.optimize import minimize

    signs, scores = 2.0 * cases - 1, stats.zscore(predicted)
    fitted = minimize(lambda b: -special.log_expit(signs * (b[0] + b[1] * scores)).mean(), [0.0, 0.0]).fun
    null = stats.bernoulli.entropy(cases.mean())
    return np.expm1(2 * (fitted - null)) / np.expm1(-2 * null)
