"""Predicting new individuals from their genotypes alone."""

from typing import Any

import pandas as pd

from genoval.common.arrays import Floats
from genoval.common.errors import InputError, some
from genoval.common.findings import Note
from genoval.common.tables import Tables, quantities, stacked
from genoval.models.design import Design
from genoval.models.frame import ModelFrame
from genoval.models.predictand import named_combinations
from genoval.models.predictor import Predictor
from genoval.relationships.genomic import GenomicRelationship
from genoval.terms.combination import TOTAL, Combination

REFUSALS = {
    "pedigree": (
        "A pedigree model has no markers. Fit the genomic model, or add the new individuals to the "
        "pedigree and fit again."
    ),
    "single-step": (
        "A single-step prediction needs the individual's pedigree too, and new genotypes change the tuning "
        "of G. Add the new individuals to the pedigree and the genotypes, and fit again with this fit's "
        "`variances`."
    ),
    "matrix": "A bare matrix holds no markers to relate new individuals by. Fit with the genotypes instead.",
    "independent": "The model has no relationship. Fit one with genotypes.",
}


def scoring_weights(predictor: Predictor) -> dict[str, Floats]:
    """For each genomic term, the individuals × stated effects that G turns into predictions. A fit keeps them."""
    projected = predictor.system.solution.projected
    return {
        name: (term.incidence.T @ projected).reshape(len(term.relationship), -1)
        @ predictor.variances[name]
        @ term.coding.T
        for name, term in predictor.design.terms.items()
        if isinstance(term.relationship, GenomicRelationship)
    }


def genomic_terms(design: Design) -> dict[str, GenomicRelationship]:
    """Those that markers can predict. A design without any is refused."""
    related = {name: term.relationship for name, term in design.terms.items()}
    if not (found := {name: own for name, own in related.items() if isinstance(own, GenomicRelationship)}):
        raise InputError(f"This model cannot score from genotypes alone. {REFUSALS[next(iter(related.values())).kind]}")
    return found


def scored(frame: ModelFrame, weights: dict[str, Floats], genotypes: Any) -> tuple[Tables, list[Note]]:
    terms, parts, counts, notes = genomic_terms(frame.design), [], dict[str, object](), []
    scores = {}
    for name, relationship in terms.items():
        values, changes = relationship.score(genotypes, weights[name])
        for position, effect in enumerate(frame.design.terms[name].effects):
            scores[effect] = values[position]
            parts.append(_scores(Combination.of(effect), values[position]))
        counts |= {"individuals scored": int(values[0].count())}
        counts |= {f"{name}: " * (len(terms) > 1) + change: count for change, count in changes.items() if count}
        notes += _notes(changes, values.index.intersection(frame.ids.unique()))
    totals = [own for own in named_combinations(frame.design) if own.name == TOTAL and set(own.weights) <= set(scores)]
    for total in totals if frame.design.crosses is None else ():  # a parent alone has no total
        summed: pd.Series = sum(weight * scores[effect] for effect, weight in total.weights.items())
        parts.insert(0, _scores(total, summed))
    if others := [name for name, term in frame.design.terms.items() if term.is_related and name not in terms]:
        notes.append(f"The effects {some(others)} have no markers, and are not scored.")
    if frame.design.crosses is not None:
        notes.append("These are parents' effects. To predict a cross, list it in the records without a trait.")
    return stacked([*parts, quantities(counts)]), [Note(text, "scoring") for text in dict.fromkeys(notes)]


def _scores(of: Combination, values: pd.Series) -> Tables:
    return {
        "scores": pd.DataFrame(
            {"trait": of.trait, "effect": of.name, "id": values.index, "prediction": values.to_numpy()}
        )
    }


def _notes(changes: dict[str, int], recorded: pd.Index) -> list[str]:
    notes = []
    if lacking := changes["markers absent"] + changes["markers with other alleles"]:
        notes.append(
            f"{lacking} of the model's markers are absent or have other alleles. They take the training "
            "mean, which shrinks the scores. Impute to the model's markers to avoid that."
        )
    if changes["markers with alleles unnamed"]:
        notes.append(
            "Some alleles have no names, so the new genotypes are taken to count the same allele as the model's."
        )
    if changes["individuals without any call"]:
        notes.append(f"{changes['individuals without any call']} individuals have no call, and so no score.")
    if len(recorded):
        notes.append(
            f"{len(recorded)} of the individuals have records in the fit ({some(recorded, 3)}), so their "
            "scores are not independent of their phenotypes."
        )
    return notes
