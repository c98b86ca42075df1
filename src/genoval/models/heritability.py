"""Heritabilities, as ratios of two weighted sums of the variances."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from genoval.common.arrays import Floats
from genoval.models.design import Design, RandomTerm
from genoval.terms.combination import OWN_ROLES, TOTAL
from genoval.terms.specification import RESIDUAL, Effect

Weights = dict[str, Floats]  # on the entries of each term's stated matrix


class Share(NamedTuple):
    """`part` over `total`, times `factor`. The plain ratio takes the variances as they are, with slopes at zero."""

    component: str
    trait: str
    factor: int
    part: Weights
    total: Weights
    plain_part: Weights
    plain_total: Weights


def shares(design: Design) -> Iterator[Share]:
    """Each inherited effect's share of the variance of an average record, and that of an individual's together.

    A kernel's variance counts times its mean diagonal, and the residual's times the mean of 1 / weight, so that
    the scale of neither matters. The covariance of direct and maternal effects counts once (Willham 1972).
    """
    terms = design.terms
    inherited = [name for name, term in terms.items() if term.is_related or term.effects[0].role == "sire"]
    for number, trait in enumerate(design.traits):
        unit = np.diag(np.arange(len(design.traits)) == number).astype(float)
        total = {name: _in_a_record(design, term, trait) for name, term in terms.items()}
        total[RESIDUAL] = unit * np.mean(1 / design.weights[design.trait == number])
        plain = {RESIDUAL: unit}
        for name, term in terms.items():
            counts = np.array([effect.trait == trait and not effect.is_slope for effect in term.effects])
            plain[name] = np.triu(np.outer(counts, counts)).astype(float)

        components: dict[str, list[Effect]] = {}
        for term in (terms[name] for name in inherited or list(terms)[:1]):
            effects = [effect for effect in term.effects if effect.trait == trait]
            for effect in effects:  # a regression's coefficients are one component
                first = next(other for other in effects if _whose(other) == _whose(effect))
                components.setdefault(first.name, []).append(effect)
        if len(own := [effects for effects in components.values() if effects[0].role in OWN_ROLES]) > 1:
            components[TOTAL] = [effect for effects in own for effect in effects]
        for component, effects in components.items():
            chosen = {name: np.array([effect in effects for effect in term.effects]) for name, term in terms.items()}
            part, plain_part = ({n: of[n] * np.outer(has, has) for n, has in chosen.items()} for of in (total, plain))
            yield Share(component, trait, 4 if effects[0].role == "sire" else 1, part, total, plain_part, plain)


def _whose(effect: Effect) -> object:
    """BLUPF90's effects have columns of their own, but a regression's share their role."""
    return effect.role if effect.role != "other" else effect.carriers[-1].columns


def _in_a_record(design: Design, term: RandomTerm, trait: str) -> Floats:
    """What each entry of a term's matrix adds to the variance of a record of the trait, on average."""
    rows = design.of_trait(trait)
    multipliers = np.zeros((len(term.effects), rows.sum()))
    for row, effect in zip(multipliers, term.effects, strict=True):
        if effect.trait == trait:
            row[:] = term.carrying(effect)[rows].sum(axis=1) if effect.is_slope else np.sqrt(len(effect.carriers))
    is_alike = np.array([[_whose(a) == _whose(b) for b in term.effects] for a in term.effects])
    levels = term.carried[rows].indices // len(term.effects)
    scale = term.relationship.variance_scale(levels) if len(levels) else 0
    return scale * multipliers @ multipliers.T / rows.sum() * np.where(is_alike, 1, 0.5)
