"""A model in the one form that every peer fits: y = Xb + Σ g + e, with var(g) = θK over the records."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from genoval.common.arrays import Floats
from genoval.common.errors import GenovalError
from genoval.common.resources import require_memory
from genoval.models.design import Design

# About how many matrices of records by records a peer holds at once, besides the kernels.
WORKING_MATRICES = 10


class OutOfReach(GenovalError):
    """A peer cannot do this. The message is the reason that a "not checked" row gives."""


@dataclass(frozen=True)
class PeerFit:
    """A peer's answer to a `Problem`. Variances follow the model's order, with the residual last."""

    variances: Floats
    fixed: Floats
    random: Floats  # records × kernels
    projected: Floats  # Py
    log_likelihood: float  # without the constant in 2π
    fixed_errors: Floats | None = None
    variance_errors: Floats | None = None
    random_errors: Floats | None = None
    iterations: int | None = None
    converged: bool = True

    def times(self, unit: float) -> "PeerFit":
        """The same answer for `unit` times the records."""
        powers = {"variances": 2, "variance_errors": 2, "projected": -1}
        powers |= dict.fromkeys(["fixed", "fixed_errors", "random", "random_errors"], 1)
        known = {name: value for name in powers if (value := getattr(self, name)) is not None}
        scaled = {name: value * unit ** powers[name] for name, value in known.items()}
        freedom = len(self.projected) - len(self.fixed)
        return replace(self, **scaled, log_likelihood=self.log_likelihood - freedom * np.log(unit))


class Problem:
    """No peer takes weights. Multiplying each record by the root of its own gives the same model without."""

    def __init__(self, design: Design, ids: pd.Index) -> None:
        if design.is_threshold:
            raise OutOfReach("The cross-check covers linear models, and this is a threshold model.")
        if len(design.traits) > 1:
            raise OutOfReach("The peer fits one trait at a time. Cross-check a model of each trait alone.")
        if not design.terms or any(len(term.effects) > 1 for term in design.terms.values()):
            raise OutOfReach("The peer needs at least one random effect, and fits no covariance between two.")
        if len(design.specification.residual_classes) > 1 or design.specification.held:
            raise OutOfReach("The peer estimates every variance, and has one for all the residuals.")
        self.design, self.ids = design, ids
        self.components = [effect.name for effect in design.specification.effects]
        self.terms = list(design.terms.values())
        scaling = sparse.diags_array(np.sqrt(design.weights))
        self.y, self._fixed = scaling @ design.y, scaling @ design.columns.matrix[:, design.columns.kept]
        self.incidences = [sparse.csr_array(scaling @ term.incidence) for term in self.terms]

    @cached_property
    def X(self) -> Floats:
        require_memory(8.0 * np.prod(self._fixed.shape), "The peer's dense X", "Cross-check fewer records.")
        return self._fixed.toarray()

    @property
    def kernels(self) -> list[Floats]:
        size = len(self.y)
        require_memory(
            8.0 * size**2 * (WORKING_MATRICES + 2 * len(self.components)),
            f"The peer, which holds dense matrices of {size:,} records,",
            "Cross-check fewer records.",
        )
        kernels = []
        for term, incidence in zip(self.terms, self.incidences, strict=True):
            levels = term.recorded.levels
            Z = incidence[:, levels]
            kernels.append(Z @ (Z @ term.relationship.block(levels, levels)).T)
        return kernels

    @cached_property
    def kernel_scales(self) -> Floats:
        """What a unit of each variance adds to a record's: the kernel's mean diagonal, or 1."""
        pairs = zip(self.terms, self.incidences, strict=True)
        return np.array([*((Z.power(2) @ term.relationship.diagonal()).mean() for term, Z in pairs), 1.0])

    def full_likelihood(self, fit: PeerFit) -> float:
        """On genoval's scale: with the constant, and of the records before weighting."""
        freedom = len(self.y) - self.design.X.shape[1]
        return fit.log_likelihood + (np.log(self.design.weights).sum() - freedom * np.log(2 * np.pi)) / 2
