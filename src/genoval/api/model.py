"""A model as users state it: formulas, records and relationships."""

from collections.abc import Mapping, Set
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from genoval.common.arrays import Mask
from genoval.common.errors import InputError, some
from genoval.common.ids import as_ids
from genoval.common.plain import Storable
from genoval.models.design import Design
from genoval.models.specification import specify
from genoval.relationships.base import Relationship
from genoval.relationships.genotypes import Genotypes
from genoval.relationships.matrix import as_relationship
from genoval.relationships.pedigree import PedigreeRelationship
from genoval.terms.expressions import as_numbers, column, find_column
from genoval.terms.missing_codes import without_codes
from genoval.terms.rules import apply_rule

if TYPE_CHECKING:
    from genoval.api.fit import Fit


def listed(value: Any) -> list[Any]:
    """None as no items, and a single value as one."""
    if isinstance(value, Set):
        return sorted(value, key=str)
    return [] if value is None else [value] if np.ndim(value) == 0 else list(value)


class Model(Storable):
    """A mixed model, checked against its data.

    formula: R's notation, or a list with one formula for each trait. Random terms are `(1|litter)`, `(1|id)` for
        the permanent environment, `genetic(1 + x)` for a random regression and `maternal(dam)`.
        `cbind(y1, y2)` gives several traits, and `threshold(y)` a binary or ordered one.
    records: one row for each record; an individual may have several, or none.
    id: the column of ids, or None for the index.
    relationship: gives the genetic effect. A dict of several gives one effect for each, under those names.
    weights: a column's name, or a value for each record. A weight divides the residual variance.
    pedigree: more columns about the individuals, for formulas and rules. A pedigree relationship brings its own.
    missing: codes that stand for a missing trait. Undeclared codes such as -999 are refused, unless it is "none".
    """

    def __init__(
        self,
        formula: str | list[str],
        records: pd.DataFrame,
        *,
        id: str | None = "id",
        relationship: Any = None,
        weights: Any = None,
        pedigree: pd.DataFrame | None = None,
        missing: Any = None,
    ) -> None:
        if not isinstance(records, pd.DataFrame) or not records.columns.is_unique:
            raise InputError(
                "The records must be a data frame with distinct column names. Read a file with read_table."
            )
        kernels = (
            relationship
            if isinstance(relationship, Mapping)
            else {}
            if relationship is None
            else {"genetic": relationship}
        )
        self.relationship: dict[str, Relationship] = {
            str(name): _checked_relationship(k) for name, k in kernels.items()
        }
        self.formula, self.records, self.id = [str(text) for text in listed(formula)], records.copy(), id
        self.weights = weights if weights is None or isinstance(weights, str) else _by_record(weights, records)
        pedigree = pedigree.table if isinstance(pedigree, PedigreeRelationship) else pedigree
        if not isinstance(pedigree, pd.DataFrame | None):
            raise InputError("`pedigree` must be a data frame. Read a file with read_pedigree.")
        self.pedigree, self.missing = pedigree, [str(code) for code in listed(missing)]
        self.ids = as_ids(records.index if id is None else column(records, id, "`id` (--id)"))
        self.specification = specify(
            self.formula, self.table, self.ids, self.id_column, self.relationship, self._checked_weights(), self.missing
        )

    @property
    def design(self) -> Design:
        return self.specification.design

    @property
    def scale(self) -> str | None:
        return "liability" if self.design.is_threshold else None

    @property
    def id_column(self) -> str:
        return self.id or "id"

    @property
    def name(self) -> str:
        """pedigree, genomic or single-step; for other kernels, their names."""
        kinds = [kernel.kind for kernel in self.relationship.values()]
        return kinds[0] if list(self.relationship) == ["genetic"] else "+".join(self.relationship) or "model"

    @cached_property
    def individuals(self) -> pd.DataFrame:
        """The pedigree's columns, indexed by id. It is empty without a pedigree."""
        if self.pedigree is not None:
            return PedigreeRelationship(self.pedigree).table.set_index("id")
        for kernel in self.relationship.values():
            if isinstance(found := getattr(kernel, "pedigree", kernel), PedigreeRelationship):
                return found.table.set_index("id")
        return pd.DataFrame(index=pd.Index([], dtype=object))

    @cached_property
    def table(self) -> pd.DataFrame:
        """The records, with any columns that only the pedigree has."""
        table = self.records.reset_index(drop=True)
        if find_column(self.id_column, table.columns) is None:
            table = table.assign(id=self.ids)
        extra = [name for name in self.individuals.columns if find_column(str(name), table.columns) is None]
        return table.join(self.individuals[extra].reindex(self.ids).reset_index(drop=True)) if extra else table

    @cached_property
    def recorded_ids(self) -> pd.Index:
        """The individuals with a record that the model uses."""
        return self.ids[self.design.record].unique()

    def rows(self, rule: Any, option: str, needed: Mask | None = None) -> Mask:
        """The records that a rule or a mask picks."""
        _check_aligned(rule, self.records, option)
        return apply_rule(rule, self.table, option, needed)

    def _checked_weights(self) -> pd.Series | None:
        if self.weights is None:
            return None
        given = (
            column(self.table, self.weights, "`weights`") if isinstance(self.weights, str) else pd.Series(self.weights)
        )
        weights = as_numbers(without_codes(given, self.missing, is_trait=False))
        if (is_bad := (weights < 0) | np.isinf(weights)).any():
            raise InputError(
                f"Weights cannot be negative or infinite, as they are for {some(self.ids[is_bad])}. Correct them."
            )
        return weights

    def fit(self, *, variances: Any = None, solver: str = "auto", level: float = 0.95) -> "Fit":
        """Estimate the variances by REML, unless they are given, and predict every individual.

        variances: a fit, a table like `Fit.variances`, or for one trait a dict such as {"genetic": 2, "residual": 5}.
        solver: dense, sparse or iterative. The default chooses by size and structure.
        """
        from genoval.api.fit import fit_model

        return fit_model(self.name, self, variances, solver, level)

    def __repr__(self) -> str:
        return f"<{self.name} model {'; '.join(self.formula)} on {len(self.design):,} observations>"


def _checked_relationship(given: Any) -> Relationship:
    is_pedigree = isinstance(given, pd.DataFrame) and any(find_column(p, given) for p in ("sire", "dam"))
    if is_pedigree or isinstance(given, Genotypes | str | PathLike):
        raise InputError(
            "`relationship` must be a relationship, not a pedigree, genotypes or a file. Make one with "
            "pedigree_relationship, genomic_relationship or read_relationship."
        )
    return as_relationship(given)


def _check_aligned(values: Any, records: pd.DataFrame, option: str) -> None:
    if isinstance(values, pd.Series) and len(values) == len(records) and not values.index.equals(records.index):
        raise InputError(f"{option} has another index than the records. Add it to them as a column, and use its name.")


def _by_record(weights: Any, records: pd.DataFrame) -> np.ndarray:
    if np.shape(weights) != (len(records),):
        raise InputError(f"`weights` must name a column, or have one value for each of the {len(records)} records.")
    _check_aligned(weights, records, "`weights`")
    return as_numbers(pd.Series(weights, name="weights")).to_numpy()
