"""The columns of X and Z for a formula's terms."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from genoval.common.arrays import Floats, Integers
from genoval.common.errors import InputError
from genoval.common.ids import as_ids, locate
from genoval.models.design import Effect, RandomGroup
from genoval.models.fixed_terms import build_terms
from genoval.relationships.base import Independent, Relationship
from genoval.terms.expressions import Names, column, find_column
from genoval.terms.formula import Formula, Term
from genoval.terms.variables import Value, is_factor

UNKNOWN_PARENT = ("0", "", ".", "NA")


def dam_columns(formulas: list[Formula], names: Names) -> set[str]:
    """Their aliases. A record whose dam is unknown is kept, without her effects."""
    named = {names.hide(f"`{name}`") for name in names.names if name.lower() == "dam"}
    return named | {formula.maternal for formula in formulas if formula.maternal}


@dataclass
class Layout:
    """Builds the columns of X and Z for the observations, each of which is one trait of one record."""

    names: Names
    table: pd.DataFrame
    values: dict[str, Value]
    ids: pd.Index
    id_column: str
    formulas: list[Formula]  # by trait
    record: Integers
    trait: Integers

    def fixed(self, traits: tuple[str, ...]) -> tuple[sparse.csr_array, pd.DataFrame, list[tuple[str, str, str, int]]]:
        blocks, labels, terms = [], [], []
        for number, (name, formula) in enumerate(zip(traits, self.formulas, strict=True)):
            rows = self.record[self.trait == number]
            built = build_terms(formula.fixed, self.values, rows, self.names)
            blocks.append(
                sparse.hstack([sparse.csr_array((len(rows), 0)), *(term.matrix for term in built)], format="csr")
            )
            labels += [(name, term.label, coefficient) for term in built for coefficient in term.coefficients]
            terms += [(name, term.label, term.kind, term.levels) for term in built]
        by_trait = sparse.block_diag(blocks, format="csr")
        by_trait.eliminate_zeros()
        order = np.argsort(np.argsort(self.trait, kind="stable"))
        return by_trait[order], pd.DataFrame(labels, columns=["trait", "term", "coefficient"]), terms

    def genetic(self, relationships: dict[str, Relationship], counts: dict[str, object]) -> list[RandomGroup]:
        groups: list[RandomGroup] = []
        for name, relationship in relationships.items():
            own, parts = self._levels(self.ids, self.record, relationship, "the records"), []
            for trait, formula in enumerate(self.formulas):
                # Slopes and maternal effects belong to the first relationship, the additive one.
                for term in [()] if groups else formula.genetic:
                    parts.append((self._effect(name, term, trait, self.id_column), own, self._multiplier(term)))
                if formula.maternal and not groups:
                    by, rows = self.names.show(formula.maternal), self.record[self.trait == trait]
                    dams = self._dams(by, relationship)
                    levels = self._levels(dams, rows, relationship, f"column {by!r}")
                    counts["records with no known dam"] = int((levels[rows] < 0).sum())
                    parts.append((Effect("maternal", trait, by), levels, self._multiplier(())))
            groups.append(self._group(relationship, parts))
        return groups

    def independent(self) -> list[RandomGroup]:
        """A term that several traits have is one group, so its effects on them are correlated."""
        found: dict[tuple[Term, int], list[tuple[int, Term]]] = {}
        for trait, formula in enumerate(self.formulas):
            for position, (by, terms) in enumerate(formula.random):
                repeat = sum(earlier == by for earlier, _ in formula.random[:position])
                found.setdefault((by, repeat), []).extend((trait, term) for term in terms)
        groups = []
        for (by, _), members in found.items():
            columns = [self.names.show(alias) for alias in by]
            is_dam = len(by) == 1 and by[0] in dam_columns(self.formulas, self.names)
            labels = self._dams(columns[0], None) if is_dam else self._labels(columns)
            relationship = Independent(labels[self.record].dropna().unique())
            levels, name = relationship.ids.get_indexer(labels), ":".join(columns)
            is_own = find_column(name, [self.id_column]) is not None
            name, by_column = ("permanent", self.id_column) if is_own else (name, name)
            parts = [
                (self._effect(name, term, trait, by_column), levels, self._multiplier(term)) for trait, term in members
            ]
            groups.append(self._group(relationship, parts))
        return groups

    def _labels(self, columns: list[str]) -> pd.Index:
        first, *rest = (as_ids(column(self.table, name, "a random term")) for name in columns)
        return first.str.cat(rest, sep=":") if rest else first

    def _dams(self, name: str, relationship: Relationship | None) -> pd.Index:
        dams = self._labels([name])
        parent_groups = None if relationship is None else relationship.group_fractions()
        return dams.where(~dams.isin([*UNKNOWN_PARENT, *(parent_groups[0] if parent_groups else [])]))

    def _levels(self, ids: pd.Index, rows: Integers, relationship: Relationship, what: str) -> Integers:
        """Each record's position in the relationship, or -1. Only the records in use must be found."""
        rows, levels = rows[ids[rows].notna()], np.full(len(ids), -1)
        where, remedy = {
            "genomic": ("the genotypes", "Remove their records, or add a pedigree and use the single-step model."),
            "matrix": ("the relationship matrix", ""),
        }.get(
            relationship.kind,
            ("the pedigree", "Add them to the pedigree, with 0 for unknown parents, or correct the ids."),
        )
        levels[rows] = locate(ids[rows], relationship.ids, what, where, remedy)
        return levels

    def _effect(self, name: str, term: Term, trait: int, by: str) -> Effect:
        return Effect(":".join([name, *map(self.names.show, term)]), trait, by, is_slope=bool(term))

    def _multiplier(self, term: Term) -> Floats:
        product = np.ones(len(self.table))
        for factor in term:
            if is_factor(self.values[factor]) or self.values[factor].ndim > 1:
                raise InputError(
                    f"A random slope needs one numeric column, and {self.names.show(factor)} "
                    "is not one. Use I(x^2) for powers."
                )
            product = product * self.values[factor].to_numpy()
        return product

    def _group(self, relationship: Relationship, parts: list[tuple[Effect, Integers, Floats]]) -> RandomGroup:
        """Each part is an effect, with the level and the multiplier of every record."""
        order = list(dict.fromkeys(effect.name for effect, _, _ in parts))
        parts = sorted(parts, key=lambda part: (order.index(part[0].name), part[0].trait))
        entries = []
        for position, (effect, levels, multiplier) in enumerate(parts):
            rows = np.flatnonzero((self.trait == effect.trait) & (levels[self.record] >= 0))
            entries.append((multiplier[self.record[rows]], rows, levels[self.record[rows]] * len(parts) + position))
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        incidence = sparse.csr_array(
            (values, (rows, columns)), shape=(len(self.record), len(relationship) * len(parts))
        )
        return RandomGroup(relationship, tuple(effect for effect, _, _ in parts), incidence)
