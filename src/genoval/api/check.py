"""Looking at a job's inputs without fitting anything."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import permutations
from typing import Any

import pandas as pd

from genoval.api.choice import standard_models
from genoval.api.fit import given_variances
from genoval.api.fit_tables import data_table, quantities
from genoval.api.model import Model, listed
from genoval.api.results import Result, labelled, merged_notes, provenance, stacked
from genoval.common.errors import GenovalError, InputError, some
from genoval.common.ids import as_ids, near_match
from genoval.common.resources import available_memory
from genoval.models.solvers import plan
from genoval.relationships import diagnostics
from genoval.relationships.base import Relationship
from genoval.relationships.genomic import GenomicRelationship, genomic_relationship
from genoval.relationships.matrix import as_relationship
from genoval.relationships.pedigree import PedigreeRelationship
from genoval.terms.expressions import column

HEAT_MAP_SIZE = 60
INPUTS = "inputs"  # the `model` of rows that are about no model


def check(
    formula: str | list[str] | None = None,
    records: pd.DataFrame | None = None,
    *,
    pedigree: Any = None,
    genotypes: Any = None,
    relationship: Any = None,
    id: str | None = "id",
    weights: Any = None,
    missing: Any = None,
    models: Sequence[str] = (),
    g_reference: str = "all",
    single_step: dict[str, Any] | None = None,
    variances: Any = None,
    solver: str = "auto",
) -> Result:
    """Report on the inputs given. What would stop a fit is listed in the table `problems`, not raised.

    formula, records, id, weights, missing: as in `Model`. Without a formula no model is set up.
    pedigree, genotypes: as they were read, or as relationships.
    relationship: a matrix of your own, or a dict of them by name.
    models: of "pedigree", "genomic" and "single-step"; by default all that the inputs allow.
    g_reference: "all" or "phenotyped", for whose genotypes scale the markers.
    single_step: options for `single_step_relationship`.
    variances, solver: as in `Model.fit`, since they decide the solver and its memory.
    """
    if formula is not None and records is None:
        raise InputError("A formula needs the records (--phenotypes). Give them, or leave it out.")
    if records is None and pedigree is None and genotypes is None and relationship is None:
        raise InputError("There is nothing to check. Give records, a pedigree, genotypes or a relationship matrix.")
    problems: list[tuple[str, str]] = []

    def attempt(what: str, make: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return make(*arguments, **options)
        except GenovalError as error:
            problems.append((what, str(error)))
            return None

    def related(make: Any, source: Any) -> Any:
        return source if source is None or isinstance(source, Relationship) else attempt(INPUTS, make, source)

    additive, genomic = related(PedigreeRelationship, pedigree), related(genomic_relationship, genotypes)
    given = relationship if isinstance(relationship, Mapping) else {"matrix": relationship}
    kernels = {str(name): k for name, own in given.items() if (k := related(as_relationship, own)) is not None}
    sources = {name: k for name, k in ({"pedigree": additive, "genotypes": genomic} | kernels).items() if k is not None}
    ids = {name: source.ids for name, source in sources.items()}
    if records is not None and (own := attempt(INPUTS, _record_ids, records, id)) is not None:
        ids = {"records": own} | ids

    stated: dict[str, Model] = {}
    if formula is not None and not problems:
        inputs = {"pedigree": additive, "genomic": genomic, "kernels": kernels, "single_step": single_step}
        inputs |= {"id": id, "weights": weights, "missing": missing, "g_reference": g_reference}
        for wanted in [[name] for name in listed(models)] or [[]]:
            stated |= (
                attempt(wanted[0] if wanted else INPUTS, standard_models, formula, records, models=wanted, **inputs)
                or {}
            )
    parts = [labelled({"overlap": _overlap(ids)} | _diagnostics(sources, additive, genomic), model=INPUTS)]
    for name, model in stated.items():
        tables = {"terms": model.specification.terms, "data": data_table(model.specification)}
        if (planned := attempt(name, _plan, name, model, variances, solver)) is not None:
            tables["plan"] = planned
        parts.append(labelled(tables, model=name))
    if not stated:
        counts = {f"{name}: {key}": value for name, own in sources.items() for key, value in own.summary().items()}
        counts |= {} if records is None else {"records read": len(records)}
        parts.append(labelled({"data": quantities(counts)}, model=INPUTS))
    parts.append({"problems": pd.DataFrame(problems, columns=["model", "problem"])})
    notes = merged_notes({name: model.specification.notes for name, model in stated.items()})
    formulas = {name: model.formula for name, model in stated.items()}
    return Result("check", stacked(parts), notes, provenance(formula=formulas))


def _record_ids(records: Any, id: str | None) -> pd.Index:
    if not isinstance(records, pd.DataFrame):
        raise InputError("The records must be a data frame. Read a file with read_table.")
    return as_ids(records.index if id is None else column(records, id, "`id` (--id)")).dropna().unique()


def _overlap(ids: dict[str, pd.Index]) -> pd.DataFrame:
    rows = []
    for source, other in permutations(ids, 2):
        absent, unmatched = (ids[a][~ids[a].isin(ids[b])] for a, b in ((source, other), (other, source)))
        advice = near_match(absent, unmatched) if len(absent) and len(unmatched) else ""
        rows.append(
            (source, other, len(ids[source]), len(ids[source]) - len(absent), len(absent), some(absent, 3), advice)
        )
    return pd.DataFrame(rows, columns=["source", "other", "ids", "shared", "absent", "examples", "advice"])


def _plan(name: str, model: Model, variances: Any, solver: str) -> pd.DataFrame:
    design = model.design
    estimates = given_variances(name, model, variances) is None
    chosen = plan(design, solver, needs_factor=estimates or design.is_threshold)
    row = {
        "solver": chosen.solver,
        "variances": "REML" if estimates else "given",
        "observations": len(design),
        "equations": design.equation_count,
        "aliased_columns": int((~design.columns.kept).sum()),
        "memory_gb": chosen.memory / 1e9,
        "free_gb": available_memory() / 1e9,
    }
    return pd.DataFrame([row])


def _diagnostics(sources: dict[str, Relationship], additive: Any, genomic: Any) -> dict[str, pd.DataFrame]:
    found = [{"duplicates": diagnostics.clones(own).assign(source=name)} for name, own in sources.items()]
    if sources and len(reduce(pd.Index.intersection, (own.ids for own in sources.values()))) >= 2:
        cells = diagnostics.heat_map({f"in_{name}": own for name, own in sources.items()}, most=HEAT_MAP_SIZE)
        found.append({"heat_map": cells})
    if isinstance(genomic, GenomicRelationship):
        found.append({"marker_quality": diagnostics.marker_quality(genomic.genotypes)})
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
    return quantities(counts)
