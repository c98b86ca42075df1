"""The tables of a check that describe relationships, and how their ids meet."""

from functools import reduce
from itertools import permutations
from typing import Any

import pandas as pd

from genoval.common.errors import some
from genoval.common.ids import near_match
from genoval.common.tables import Tables, from_rows, quantities, stacked
from genoval.relationships import diagnostics
from genoval.relationships.base import Relationship
from genoval.relationships.genomic import GenomicRelationship
from genoval.relationships.metafounders import MetafounderRelationship
from genoval.relationships.pedigree import PedigreeRelationship

HEAT_MAP_SIZE = 60


def overlap(ids: dict[str, pd.Index]) -> pd.DataFrame:
    rows = []
    for source, other in permutations(ids, 2):
        absent, unmatched = (ids[a][~ids[a].isin(ids[b])] for a, b in ((source, other), (other, source)))
        advice = near_match(absent, unmatched) if len(absent) and len(unmatched) else ""
        rows.append(
            (source, other, len(ids[source]), len(ids[source]) - len(absent), len(absent), some(absent, 3), advice)
        )
    return from_rows("overlap", rows)


def quality_tables(sources: dict[str, Relationship], additive: Any, genomic: Any) -> Tables:
    found = [{"duplicates": diagnostics.clones(own).assign(source=name)} for name, own in sources.items()]
    if sources and len(reduce(pd.Index.intersection, (own.ids for own in sources.values()))) >= 2:
        cells = diagnostics.heat_map({f"in_{name}": own for name, own in sources.items()}, most=HEAT_MAP_SIZE)
        found.append({"heat_map": cells})
    if isinstance(genomic, GenomicRelationship):
        found.append({"marker_quality": diagnostics.marker_quality(genomic.genotypes)})
    if isinstance(additive, MetafounderRelationship):  # Like the G beside it, this has the founders as its base.
        additive = additive.ordinary
    if isinstance(additive, PedigreeRelationship):
        found.append({"pedigree_quality": _pedigree_quality(additive)})
    if additive is not None and genomic is not None and genomic.ids.isin(additive.ids).sum() >= 2:
        found.append({"relationship_agreement": diagnostics.relationship_agreement(additive, genomic)})
        if isinstance(additive, PedigreeRelationship) and isinstance(genomic, GenomicRelationship):
            found.append({"parent_conflicts": diagnostics.parent_conflicts(genomic.genotypes, additive.table)})
    return stacked(found)


def _pedigree_quality(pedigree: PedigreeRelationship) -> pd.DataFrame:
    known = pedigree.parents >= 0
    sires, dams = (pd.Series(pedigree.parents[known[:, role], role]).value_counts() for role in (0, 1))
    counts: dict[str, object] = {
        "both parents known": int(known.all(axis=1).sum()),
        "one parent known": int((known.sum(axis=1) == 1).sum()),
        "no parent known": int((~known.any(axis=1)).sum()),
        "sires": len(sires),
        "dams": len(dams),
        "most progeny of one sire": int(sires.to_numpy().max(initial=0)),
        "both a sire and a dam": len(sires.index.intersection(dams.index)),
        "inbred individuals": int((pedigree.inbreeding_coefficients > 1e-12).sum()),
        "largest inbreeding": float(pedigree.inbreeding_coefficients.max()),
    }
    return quantities(counts)["data"]
