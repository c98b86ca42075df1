"""Adjusted phenotypes: the focal individuals' removed records, less all that is not their own."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from genoval.common.arrays import Floats, Mask
from genoval.models.design import Variances
from genoval.models.predictand import Predictand, Target
from genoval.validation.lr.statistics import FEWEST_FOCAL

# Subtracting an individual's own environment would take part of its genetic value along.
ENVIRONMENTS = dict.fromkeys(("additive", "non-additive", "sire"), "permanent") | {"maternal": "maternal environment"}


@dataclass(frozen=True, eq=False)
class AdjustedPhenotypes:
    """y* keeps the validated value, the individual's permanent environment and the residual."""

    focal: Predictand
    variances: Variances
    removed: Mask
    informative: Mask | bool = True

    @cached_property
    def _averaging(self) -> sparse.csr_array:
        own = self.focal.carriers().T @ sparse.diags_array((self.removed & self.informative).astype(float))
        return sparse.csr_array(sparse.diags_array(1 / np.maximum(own.sum(axis=1), 1)) @ own)

    @property
    def recorded(self) -> Mask:
        return np.diff(self._averaging.indptr) > 0

    @cached_property
    def environments(self) -> list[str]:
        role = ENVIRONMENTS.get(self.focal.combination.leading.role)
        return [name for name, term in self.focal.design.terms.items() if term.effects[0].role == role]

    @cached_property
    def averaging(self) -> sparse.csr_array:
        """Recorded individuals × observations: the mean of each one's removed records."""
        return self._averaging[self.recorded]

    @cached_property
    def target(self) -> Target:
        own, terms = self.focal.within(self.recorded).target, self.focal.design.terms
        environments = {name: self.averaging @ terms[name].incidence for name in self.environments}
        return replace(own, random=own.random | environments, residual=self.averaging)

    @cached_property
    def _noise(self) -> tuple[Floats, bool]:
        """The variance of what each y* keeps besides the validated value, and whether the partial data share any."""
        design = self.focal.design
        with_records = self.averaging @ design.residual.covariance(self.variances.residual)
        total = with_records.multiply(self.averaging).sum(axis=1)
        for name in self.environments:
            term, rows = design.terms[name], self.target.random[name]
            spread = rows @ sparse.kron(sparse.eye_array(len(term.relationship)), self.variances[name], format="csr")
            total += spread.multiply(rows).sum(axis=1)
            with_records = abs(with_records) + abs(spread @ term.incidence.T)
        return total, bool((abs(with_records) @ (~self.removed).astype(float)).any())

    @property
    def noise(self) -> Floats:
        return self._noise[0]

    @property
    def heritability(self) -> float:
        genetic = sum(self.focal.scales(self.variances).values())
        return genetic / (genetic + self.noise.mean())

    @cached_property
    def why_undefined(self) -> str:
        if self.focal.combination.is_slope:
            return "A record does not measure a slope."
        if self.recorded.sum() < FEWEST_FOCAL:
            return f"Too few focal individuals ({self.recorded.sum()}) have a removed record of their own."
        if self._noise[1]:
            return (
                "Focal individuals keep records in the partial data, so their adjusted phenotypes share "
                "errors with the predictions. Remove all of their records to get it."
            )
        return ""
