"""What a fit can predict: linear functions of a design's effects, and a combination's value for some individuals."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import pandas as pd
from scipy import sparse

from genoval.common.arrays import Floats, Integers, Mask
from genoval.models.design import Design, RandomTerm, Variances
from genoval.terms.combination import Combination, combinations
from genoval.terms.specification import Effect


@dataclass(frozen=True)
class Target:
    """Linear functions t of random effects (by term), residuals and stated fixed effects.

    The BLUP of all but the last is B'Py, with B = cov(y, t).
    """

    random: dict[str, sparse.csr_array]
    residual: sparse.csr_array | None = None
    fixed: sparse.csr_array | None = None

    def combined(self, weights: sparse.csr_array) -> "Target":
        others = (None if rows is None else weights @ rows for rows in (self.residual, self.fixed))
        return Target({term: weights @ rows for term, rows in self.random.items()}, *others)

    def __len__(self) -> int:
        return next(iter(self.random.values())).shape[0]


@dataclass(frozen=True, eq=False)
class Predictand:
    """A combination for some individuals. It serves any subset of the design's observations too."""

    design: Design
    combination: Combination
    ids: pd.Index
    levels: dict[str, Integers]  # the individuals' positions in each term that counts

    @classmethod
    def of(cls, design: Design, combination: Combination, ids: pd.Index | None = None) -> "Predictand":
        """By default, for all who have every effect in it."""
        known = {term.stated.name: term.relationship.ids for term in map(design.term_of, combination.weights)}
        ids = reduce(lambda some, more: some[some.isin(more)], known.values()) if ids is None else ids
        levels = {name: np.arange(len(ids)) if own is ids else own.get_indexer(ids) for name, own in known.items()}
        return cls(design, combination, ids, levels)

    def __len__(self) -> int:
        return len(self.ids)

    def within(self, rows: Mask | Integers) -> "Predictand":
        return replace(self, ids=self.ids[rows], levels={name: own[rows] for name, own in self.levels.items()})

    @cached_property
    def parts(self) -> list[tuple[str, RandomTerm, Integers, Floats]]:
        """For each term: its name, itself, the levels, and the weights on a level's unknowns."""
        terms, weights = self.design.terms, self.combination.weights
        stated = {name: [weights.get(effect, 0.0) for effect in terms[name].effects] for name in self.levels}
        return [(name, terms[name], own, stated[name] @ terms[name].coding) for name, own in self.levels.items()]

    @cached_property
    def target(self) -> Target:
        """With what unknown-parent groups contribute."""
        random, columns = {}, self.design.columns
        for name, term, levels, weights in self.parts:
            (used,) = np.nonzero(weights)
            places = np.add.outer(levels * len(weights), used).ravel(), np.arange(len(self) + 1) * len(used)
            random[name] = sparse.csr_array(
                (np.tile(weights[used], len(self)), *places), (len(self), term.carried.shape[1])
            )
        units = sparse.eye_array(len(columns.kept), format="csr")
        fixed = [
            weight * term.parent_groups[1][self.levels[term.stated.name]] @ units[columns.parent_groups[effect]]
            for effect, weight in self.combination.weights.items()
            if effect in columns.parent_groups and (term := self.design.term_of(effect))
        ]
        return Target(random, fixed=sum(fixed) if fixed else None)

    def carriers(self, effect: Effect | None = None) -> sparse.csr_array:
        """Observations × individuals: how much of an effect of theirs, by default the leading one, each carries."""
        term = self.design.term_of(effect := effect or self.combination.leading)
        carriers = term.carrying(effect)[:, self.levels[term.stated.name]]
        if effect.is_slope and not self.combination.is_slope:  # a record measures its individual's whole curve
            carriers.data[:] = 1
        return carriers

    def scales(self, variances: Variances) -> dict[str, float]:
        """What multiplies each term's relationships in the individuals' covariance."""
        return {name: float(weights @ variances[name] @ weights) for name, _, _, weights in self.parts}

    def genetic_variance(self, variances: Variances) -> float:
        """On the scale of the heritability, whatever that of the relationships."""
        scales = self.scales(variances)
        return sum(
            scales[name] * term.relationship.variance_scale(term.recorded.levels) for name, term, _, _ in self.parts
        )

    def variances(self, variances: Variances) -> Floats:
        scales = self.scales(variances)
        return np.sum(
            [scales[name] * term.relationship.diagonal()[levels] for name, term, levels, _ in self.parts], axis=0
        )

    def mean_variance(self, variances: Variances) -> float:
        """The mean of `variances`, which a large single-step relationship estimates more cheaply."""
        scales = self.scales(variances)
        return sum(scales[name] * term.relationship.mean_diagonal(levels) for name, term, levels, _ in self.parts)

    def variance_of_mean(self, variances: Variances) -> float:
        total = 0.0
        for name, scale in self.scales(variances).items():
            relationship = self.design.terms[name].relationship
            mean = np.bincount(self.levels[name], minlength=len(relationship))[:, None] / len(self)
            total += scale * np.vdot(mean, relationship.multiply(mean))
        return total


def named_combinations(design: Design, name: str | None = None) -> list[Combination]:
    """As `combinations`, with each slope at its multiplier's mean over this design's records."""
    slopes = (effect for effect in design.specification.effects if effect.is_slope)
    means = {e: design.term_of(e).carrying(e).sum() / design.of_trait(e.trait).sum() for e in slopes}
    return combinations(design.specification, means, name)


def predictands(design: Design, name: str | None = None) -> list[Predictand]:
    return [Predictand.of(design, combination) for combination in named_combinations(design, name)]
