"""The one builder: from a specification, records and relationships to a `Design`, counting what it drops."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from genoval.common.arrays import Floats, Mask
from genoval.common.errors import InputError, some
from genoval.common.ids import as_ids, locate, near_match
from genoval.linalg.conditioning import orthonormal
from genoval.models.design import Design, RandomTerm
from genoval.models.fixed_terms import FixedTerm, build_terms
from genoval.models.records import Records, check_aligned
from genoval.relationships.base import Independent, Relationship
from genoval.terms.columns import as_factor
from genoval.terms.expressions import as_numbers, column, columns_in, evaluate, find_column, label, require_columns
from genoval.terms.missing_codes import UNKNOWN_PARENT, without_codes
from genoval.terms.rules import apply_rule
from genoval.terms.specification import Carrier, Contrasts, Effect, Levels, Response, Specification, Term
from genoval.terms.variables import is_factor, typed

DROP = "leave their records out with unmatched='drop' (--unmatched drop)"
# What messages call a kind of relationship, and the remedy for ids that it lacks.
SOURCES = {
    "genomic": ("the genotypes", f"Add a pedigree and use the single-step model, or {DROP}."),
    "matrix": ("the relationship matrix", f"Correct the ids, or {DROP}."),
}
PEDIGREE = "the pedigree", f"Correct the ids, add them with unmatched='founders' (--unmatched founders), or {DROP}."


class ModelFrame:
    """`missing` has the declared codes, and `needs` what else a record must have to be used."""

    def __init__(
        self,
        specification: Specification,
        records: Records,
        relationships: dict[str, Relationship],
        *,
        missing: Sequence[str] = (),
        drops_unmatched: bool = False,
        needs: dict[str, Mask] | None = None,
    ) -> None:
        self.specification, self.records, self.relationships = specification, records, relationships
        traits, responses = specification.traits, specification.responses
        factors = [factor for trait in traits for factor in specification.factors(trait)]
        carriers = {carrier for trait in traits for carrier in specification.carriers(trait)}
        self.trait_columns = [name for response in responses for name in columns_in(response.expression)]
        names = [*self.trait_columns, *(name for factor in factors for name in columns_in(factor))]
        names += [
            name for carrier in carriers for name in carrier.columns if not find_column(name, [records.id_column])
        ]
        require_columns(names, records.table, "the formula")
        columns = {name: column(records.table, name, "the formula") for name in names}
        self.table = pd.DataFrame(
            {
                name: without_codes(own, list(missing), is_trait=name in self.trait_columns)
                for name, own in columns.items()
            }
        )
        self.values = {factor: typed(evaluate(factor, self.table)) for factor in dict.fromkeys(factors)}
        self._labels = {carrier: self._levels_of(carrier) for carrier in carriers}
        self.categories: list[str] = []  # of a threshold trait, in order
        self.responses = {response.expression: self._response(response) for response in responses}
        weights = [self._weights(response, list(missing)) for response in responses]

        self.counts: dict[str, object] = {"records read": len(records)}
        usable = np.column_stack(
            [self._usable(*pair, drops_unmatched, needs or {}) for pair in zip(responses, weights, strict=True)]
        )
        self._record, self._trait = np.nonzero(usable)
        self.fixed = {trait: self._fixed(trait) for trait in traits}
        blocks = [
            sparse.hstack([sparse.csr_array((count, 0)), *(term.matrix for term in own)], format="csr")
            for count, own in zip(usable.sum(axis=0), self.fixed.values(), strict=True)
        ]
        fixed = sparse.block_diag(blocks, format="csr")[np.argsort(np.argsort(self._trait, kind="stable"))]
        fixed.eliminate_zeros()
        labels = [
            (trait, term.label, name) for trait in traits for term in self.fixed[trait] for name in term.coefficients
        ]
        self.design = Design(
            specification=specification,
            y=np.column_stack(list(self.responses.values()))[usable],
            record=self._record,
            trait=self._trait,
            weights=np.column_stack(weights)[usable],
            fixed=fixed,
            fixed_names=pd.DataFrame(labels, columns=["trait", "term", "coefficient"]),
            terms={term.name: self._random(term) for term in specification.terms},
            is_threshold=bool(self.categories),
        )

    @cached_property
    def ids(self) -> pd.Index:
        """Of the observations."""
        return self.records.ids[self._record]

    def rows(self, rule: object, option: str) -> Mask:
        """The observations that a rule or a mask picks. It sees declared codes in the model's columns as missing."""
        check_aligned(rule, self.records.index, option)
        blanked = {find_column(name, self.records.table.columns): own for name, own in self.table.items()}
        table = self.records.table.assign(**{name: own for name, own in blanked.items() if isinstance(name, str)})
        return apply_rule(rule, table, option, np.bincount(self._record, minlength=len(table)) > 0)[self._record]

    def has_observations_of(self, other: "ModelFrame") -> bool:
        ours, theirs = self.design, other.design
        return ours.traits == theirs.traits and np.array_equal(ours.y, theirs.y) and self.ids.equals(other.ids)

    def _response(self, response: Response) -> pd.Series:
        values = evaluate(response.expression, self.table)
        if values.ndim > 1:
            raise InputError("A trait must be one column of values. Write several as cbind(y1, y2).")
        if response.kind == "linear":
            return as_numbers(values)
        ordered = as_factor(values)
        self.categories = names = list(as_ids(ordered.cat.categories))
        if not 2 <= len(names) <= 20:
            raise InputError(
                f"A threshold trait has 2 to 20 categories, and {response.name} has {len(names)}. Drop threshold()."
            )
        if len(names) > 2 and not ordered.cat.ordered and ordered.cat.categories.dtype.kind not in "iuf":
            raise InputError(
                f"The order of {some(names)} in {response.name} is unknown. Number them, or use an ordered factor."
            )
        return ordered.cat.codes.where(ordered.notna()).astype(float)

    def _weights(self, response: Response, missing: list[str]) -> Floats:
        if response.weights is None:
            return np.ones(len(self.records))
        given = column(self.records.table, response.weights, "`weights`")
        weights = as_numbers(without_codes(given, missing, is_trait=False)).to_numpy()
        if (is_bad := (weights < 0) | np.isinf(weights)).any():
            raise InputError(
                f"Weights cannot be negative or infinite, as they are for {some(self.records.ids[is_bad])}. "
                "Correct them."
            )
        return weights

    def _levels_of(self, carrier: Carrier) -> pd.Index:
        """Each record's level, as text."""
        columns = []
        for name in carrier.columns:
            values = self.records.ids if find_column(name, [self.records.id_column]) else self.table[name]
            if not isinstance(values, pd.Index):
                is_coded = is_factor(values) and values.cat.categories.inferred_type == "string"
                values = pd.CategoricalIndex(values) if is_coded else as_ids(values)
            columns.append(values.where(~values.isin(UNKNOWN_PARENT)) if name in carrier.parents else values)
        return columns[0].str.cat(columns[1:], sep=":") if len(columns) > 1 else columns[0]

    def _levels_in(self, carrier: Carrier, relationship: Relationship) -> pd.Index:
        """An unknown-parent group is an unknown parent."""
        labels, groups = self._labels[carrier], relationship.group_fractions() if carrier.parents else None
        return labels if groups is None else labels.where(~labels.isin(groups[0]))

    def _usable(self, response: Response, weights: Floats, drops_unmatched: bool, more: dict[str, Mask]) -> Mask:
        """The records that have all they need. Each of the others is counted under the first thing that it lacks."""
        specification, trait = self.specification, response.name
        needs = {
            f"without {trait}": self.responses[response.expression].notna(),
            "without an id": self.records.ids.notna(),
        }
        for factor in specification.factors(trait):
            needs[f"without {label(factor)}"] = pd.DataFrame(self.values[factor]).notna().all(axis=1)
        for carrier in specification.carriers(trait):
            if carrier.unknown == "dropped":
                needs.setdefault(f"without {':'.join(carrier.columns)}", self._labels[carrier].notna())
        needs |= {"without a weight above zero": weights > 0} | more
        usable, dropped = np.ones(len(self.records), dtype=bool), Counter[str]()
        suffix = f" for {trait}" if len(specification.traits) > 1 else ""

        def require(reason: str, has: Mask) -> None:
            if lost := int((usable & ~has).sum()):
                dropped[f"records dropped{suffix}: {reason}"] += lost
            usable[~has] = False

        for reason, has in needs.items():
            require(reason, np.asarray(has))
        for term in specification.terms if drops_unmatched else ():
            for carrier in (c for effect in term.effects if effect.trait == trait for c in effect.carriers):
                if term.relationship is not None:
                    related = self.relationships[term.relationship]
                    labels = self._levels_in(carrier, related)
                    has = labels.isna() | labels.isin(related.ids)
                    # Ids that are only spelt otherwise stay, to be refused.
                    if not near_match(pd.Index(labels[usable & ~has], dtype=object), related.ids.difference(labels)):
                        require(f"not in {SOURCES.get(related.kind, PEDIGREE)[0]}", has)
        if not usable.any():
            raise InputError(
                f"No record of {trait} can be used, of {len(usable)} read. Check the columns: {dict(dropped)}."
            )
        self.counts |= {f"records used{suffix}": int(usable.sum())} | dropped
        return usable

    def _fixed(self, trait: str) -> list[FixedTerm]:
        own, rows = [term for term in self.specification.fixed if term.trait == trait], self._rows(trait)
        products = [term.factors for term in own if isinstance(term, Contrasts)]
        built = build_terms(products, self.values, self._record[rows])
        for effect, count in ((term.effect, term.count) for term in own if isinstance(term, Levels)):
            ids = pd.Index(list(map(str, range(1, count + 1))), dtype=object)
            kind = "factor" if not effect.is_slope else "factor by covariate" if count > 1 else "covariate"
            matrix = self._incidence((effect,), Independent(ids))[rows]
            built.append(FixedTerm(effect.name, kind, matrix, list(f"{effect.name} level " + ids), count))
        return built

    def _rows(self, trait: str) -> np.ndarray:
        return np.flatnonzero(self._trait == self.specification.traits.index(trait))

    def _multiplier(self, carrier: Carrier) -> Floats:
        product = np.ones(len(self.records))
        for factor in carrier.multiplier:
            if is_factor(self.values[factor]) or self.values[factor].ndim > 1:
                raise InputError(
                    f"A random slope needs one numeric column, and {label(factor)} is not one. Use I(x^2) for powers."
                )
            product = product * self.values[factor].to_numpy()
        return product

    def _incidence(self, effects: tuple[Effect, ...], relationship: Relationship) -> sparse.csr_array:
        """Observations × unknowns, with the effects varying fastest."""
        entries = []
        for position, effect in enumerate(effects):
            for carrier in effect.carriers:
                rows, labels = self._rows(effect.trait), self._levels_in(carrier, relationship)
                rows = rows[labels.notna()[self._record[rows]]]
                if effect.role == "maternal" and carrier.parents:
                    self.counts["records with no known dam"] = len(self._rows(effect.trait)) - len(rows)
                what = f"column {carrier.columns[0]!r}" if carrier.parents else "the records"
                where = SOURCES.get(relationship.kind, PEDIGREE)
                levels = locate(labels[self._record[rows]], relationship.ids, what, *where)
                entries.append((self._multiplier(carrier)[self._record[rows]], rows, levels * len(effects) + position))
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csr_array((values, (rows, columns)), shape=(len(self._record), len(relationship) * len(effects)))

    def _random(self, term: Term) -> RandomTerm:
        if term.relationship is None:
            levels = self._labels[term.effects[0].carriers[0]][self._record].dropna().unique()
            relationship: Relationship = Independent(pd.Index(np.asarray(levels), dtype=object))
        else:
            relationship = self.relationships[term.relationship]
        return RandomTerm(term, relationship, self._incidence(term.effects, relationship), self._coding(term))

    def _coding(self, term: Term) -> Floats:
        """Mixes each regression's effects so that their multipliers are orthonormal, whatever their origin."""
        coding, regressions = np.eye(len(term.effects)), dict[object, list[int]]()
        for position, effect in enumerate(term.effects):
            if len(effect.carriers) == 1 and term.covariance.is_unconstrained:
                regressions.setdefault((effect.trait, replace(effect.carriers[0], multiplier=())), []).append(position)
        for positions in (own for own in regressions.values() if len(own) > 1):
            effects = [term.effects[position] for position in positions]
            rows = self._record[self._rows(effects[0].trait)]
            basis, _, mixing = orthonormal(np.array([self._multiplier(own.carriers[0])[rows] for own in effects]))
            if basis.any(axis=1).all():
                coding[np.ix_(positions, positions)] = mixing
        return coding
