"""How the focal individuals' values enter the removed records."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from genoval.common.arrays import Mask
from genoval.models.frame import ModelFrame
from genoval.models.predictand import Predictand


class Exposure(NamedTuple):
    """How much of each individual's value each removed record carries."""

    summand: int  # the part of the validated sum that it belongs to
    values: Predictand
    matrix: sparse.csr_array  # observations × individuals

    def within(self, rows: Mask) -> "Exposure":
        return Exposure(self.summand, self.values.within(rows), self.matrix[:, rows])


def exposures(frame: ModelFrame, values: Predictand, removed: Mask) -> list[Exposure]:
    """First each summand as a whole. Then the coefficients of summed curves, which a record takes at its own point."""
    wholes = [Exposure(place, own, _carried(frame, own, removed)) for place, own in enumerate(values.summands)]
    design, coefficients = values.design, []
    for whole, part in zip(wholes, values.combination.summands, strict=True):
        for effect in part.value.weights if part.covariate else ():
            at = frame.carriers.multiplier(effect.carriers[-1])[design.record]
            alone = Predictand.of(design, replace(part.value, weights={effect: 1.0}), values.ids)
            coefficients.append(Exposure(whole.summand, alone, sparse.diags_array(np.nan_to_num(at)) @ whole.matrix))
    return wholes + coefficients


def _carried(frame: ModelFrame, values: Predictand, removed: Mask) -> sparse.csr_array:
    """A record carries its own individual's value or, if that one is not focal, half of each focal parent's."""
    exposure, leading = sparse.csr_array(abs(values.carriers())), values.combination.leading
    is_open = removed & values.design.of_trait(leading.trait) & (np.diff(exposure.indptr) == 0)
    records, rows = frame.records, np.flatnonzero(is_open)
    for role, named in records.parents.items() if leading.role == "additive" and len(rows) else ():
        own, pedigree = values.design.record[rows], records.individuals
        # The records may number their sires apart, or name foster dams. Genes follow the pedigree.
        parents = pedigree[role].reindex(records.ids[own]) if role in pedigree else named[own]
        columns = values.ids.get_indexer(parents)
        exposure += sparse.csr_array(
            (np.full((has := columns >= 0).sum(), 0.5), (rows[has], columns[has])), exposure.shape
        )
    return sparse.diags_array(removed.astype(float)).tocsr() @ exposure
