"""Which models a pedigree, genotypes and other kernels call for."""

import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import pandas as pd

from genoval.api.model import Model
from genoval.common.errors import InputError, check_choice, some
from genoval.common.ids import near_match
from genoval.common.plain import listed
from genoval.relationships.base import Relationship
from genoval.relationships.pedigree import PedigreeRelationship
from genoval.terms.syntax import parse

MODELS = ("pedigree", "genomic", "single-step")


def standard_models(
    formula: str | list[str],
    records: pd.DataFrame,
    *,
    pedigree: Relationship | None = None,
    genomic: Relationship | None = None,
    kernels: dict[str, Relationship] | None = None,
    models: Sequence[str] = (),
    g_reference: str = "all",
    single_step: dict[str, Any] | None = None,
    **options: Any,
) -> dict[str, Model]:
    """By default every model that the data allow: single-step in place of genomic if some records lack genotypes.

    `kernels` are added to each model, or make the only one. `options` go to `Model`.
    """
    check_choice("reference sample", g_reference, ("all", "phenotyped"))
    kernels = kernels or {}

    def model(genetic: Relationship) -> Model:
        if "genetic" in kernels:
            raise InputError("The name 'genetic' is taken by the pedigree or the genotypes. Give your matrix another.")
        columns = pedigree if isinstance(pedigree, PedigreeRelationship) and genetic.kind == "genomic" else None
        return Model(formula, records, relationship={"genetic": genetic} | kernels, pedigree=columns, **options)

    @cache
    def simplest() -> Model:
        return model(pedigree or _needed(genomic, "genomic", "--genotypes"))

    @cache
    def recorded() -> pd.Index:
        return simplest().design.recorded_sources[simplest().relationship["genetic"]]

    if pedigree is None and genomic is None and not models:
        # A single matrix is the genetic effect, unless the formula calls it by its name.
        is_named = any(term.relationships for text in listed(formula) for own in parse(text) for term in own.genetic)
        is_single = len(kernels) == 1 and not is_named
        alone = Model(formula, records, relationship=next(iter(kernels.values())) if is_single else kernels, **options)
        return {"+".join(kernels) or alone.name: alone}
    if not models:
        models = ["pedigree"] if pedigree else []
        if genomic:
            ungenotyped = recorded().difference(genomic.ids)
            if advice := near_match(ungenotyped, genomic.ids.difference(recorded())):
                raise InputError(f"{len(ungenotyped)} recorded individuals are not in the genotypes. {advice}")
            models = [*models, "single-step" if len(ungenotyped) else "genomic"]
    if genomic and g_reference == "phenotyped":
        genomic = genomic.trained_on(genomic.ids[genomic.ids.isin(recorded())])

    if single_step and "single-step" not in models:
        warnings.warn(
            f"No single-step model is run, so {some(single_step)} has no effect. Ask for one with --model.",
            stacklevel=2,
        )
    chosen = {}
    for name in models:
        check_choice("model", name, MODELS)
        if name == "pedigree":
            _needed(pedigree, name, "--pedigree")
            chosen[name] = simplest()
        elif name == "genomic":
            chosen[name] = model(_needed(genomic, name, "--genotypes"))
        else:
            from genoval.relationships.single_step import single_step_relationship

            parts: list[Any] = [_needed(pedigree, name, "--pedigree"), _needed(genomic, name, "--genotypes")]
            if options.get("unmatched") == "founders" and len(absent := parts[1].ids.difference(parts[0].ids)):
                parts[0] = parts[0].with_founders(absent)
            chosen[name] = model(single_step_relationship(*parts, **(single_step or {})))
    return chosen


def _needed(relationship: Relationship | None, model: str, option: str) -> Relationship:
    if relationship is None:
        raise InputError(f"The {model} model needs {option}.")
    return relationship
