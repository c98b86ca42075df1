"""What a parameter file asks to have validated: which animals, against which split of the data."""

from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from genoval.common.arrays import Floats, Integers, Mask
from genoval.common.errors import InputError
from genoval.common.findings import Note
from genoval.common.plain import listed
from genoval.io.blupf90.columns import read_levels
from genoval.io.blupf90.options import validation_options
from genoval.io.blupf90.parameters import read_parameters
from genoval.io.blupf90.relationships import PEDIGREE_TYPES, level_ids, unrelated_or_given
from genoval.io.blupf90.specification import Blupf90Model
from genoval.io.files import FilePath, input_file
from genoval.relationships.base import Relationship
from genoval.relationships.pedigree import PedigreeRelationship
from genoval.validation.lr.evidence import Evidence
from genoval.validation.lr.question import Question, genotyped_apart, proven_parents
from genoval.validation.lr.statistics import FEWEST_FOCAL
from genoval.validation.splits import Split


class Request:
    """`focal` holds the levels for each trait that has the effect. Records are read only if needed."""

    def __init__(
        self,
        parameter_file: FilePath,
        partial_data: FilePath | None,
        base: Any,
        tune: str | None,
        by: int | None,
        progeny: int | None,
    ) -> None:
        self.parameters = parameters = read_parameters(parameter_file)
        self.asked = asked = validation_options(parameters)
        self.model, self.effect = Blupf90Model(parameters, tune=tune), asked.effect
        self.group = next(group for group in parameters.groups if asked.effect in group.effects)
        self.focal: dict[int, Integers] = {}
        for trait in parameters.traits_with(asked.effect):
            path = parameters.input(asked.focal_files[trait])
            self.focal[trait] = read_levels(path, parameters.effects[asked.effect].levels)
            if len(self.focal[trait]) < FEWEST_FOCAL and progeny is None:
                raise InputError(
                    f"{path} has {len(self.focal[trait])} focal individuals, and at least {FEWEST_FOCAL} are needed."
                )
        self.partial_data = None if partial_data is None else input_file(partial_data)
        if partial_data is None and asked.partial_data:
            self.partial_data = parameters.input(asked.partial_data)
        self.base = self._base(parameters.input(asked.base_file) if base is None and asked.base_file else base)
        self.listed = np.concatenate(list(self.focal.values()))
        if by is not None and not (str(by).isdecimal() and int(by) > 0):
            raise InputError(f"`by` is {by!r}. With a parameter file, give the position of a column in the data file.")
        self.by = None if by is None else self.model.column_by_level(int(by), self.effect)
        if progeny is not None:
            parents = proven_parents(self.model.frame, Split(self.removed, self.removed), progeny)
            self.focal = dict.fromkeys(self.focal, parents.astype(np.int64).to_numpy())

    def _base(self, base: Any) -> Integers | None:
        most = self.parameters.effects[self.effect].levels
        if base is None or isinstance(base, str | PathLike):
            return None if base is None else read_levels(input_file(base), most)
        levels = pd.to_numeric(pd.Series(listed(base)), errors="coerce")
        if levels.empty or not (levels.between(1, most) & (levels % 1 == 0)).all():
            raise InputError(f"`base` must be renumbered ids, from 1 to {most}, or a file of them.")
        return levels.astype(np.int64).unique()

    @cached_property
    def everyone(self) -> Integers:
        """The focal and base levels."""
        return np.unique(np.concatenate([*self.focal.values(), *([] if self.base is None else [self.base])]))

    @cached_property
    def relationship(self) -> Relationship:
        """Of a pedigree, only the part that `everyone` descends from."""
        if (pedigree := self.model.pedigree(self.group)) is None:
            return unrelated_or_given(self.parameters, self.group)
        return pedigree.relationship(pedigree.with_ancestors(self.everyone))

    def positions(self, levels: Integers) -> Integers:
        return self.relationship.ids.get_indexer(level_ids(levels))

    def diagonal(self, levels: Integers) -> Floats:
        if self.group.type == "diagonal":
            return np.ones(len(levels))
        return self.relationship.diagonal()[self.positions(levels)]

    def focal_variance(self, trait: int, genetic_variance: float) -> float:
        if (given := self.asked.focal_variances[trait]) is not None:
            return given
        levels = self.focal[trait]
        if self.group.type in PEDIGREE_TYPES and isinstance(self.relationship, PedigreeRelationship):
            inbreeding = self.relationship.inbreeding_coefficients[self.positions(levels)]
        else:
            inbreeding = self.diagonal(levels) - 1
        return float((1 - inbreeding.mean()) * genetic_variance)

    @cached_property
    def removed(self) -> Mask:
        if self.partial_data is not None:
            return self.model.absent_from(self.partial_data)
        return self.model.records_of(self.effect, self.listed)

    def check_split(self) -> None:
        design, removed = self.model.frame.design, self.removed
        if not removed.any() or len(np.unique(design.trait[~removed])) < len(design.traits):
            source = (
                f"in {self.partial_data}" if self.partial_data else "(the whole data less the focal animals' records)"
            )
            raise InputError(
                f"The partial data {source} lack {removed.sum():,} of the {len(removed):,} observations, "
                "and must lack some and keep some of every trait. Name the partial run's file in OPTION "
                "partial_data (--partial-data)."
            )

    def question(self, trait: int, genetic_variance: float | None = None, *, is_solved: bool = False) -> Question:
        """By default at the file's variance."""
        ids, name = level_ids(self.focal[trait]), self.model.effect_names[self.effect]
        variance = self.focal_variance(trait, genetic_variance or self.parameters.variance(self.effect, trait))
        source = "inbreeding" if self.asked.focal_variances[trait] is None else ""
        base = None if self.base is None else level_ids(self.base)
        apart = genotyped_apart([self.model.frame] if is_solved else [], ids)
        question = Question(name, self.parameters.traits[trait], ids, variance, base, None, apart, source)
        return question.divided(self.by, None)

    def with_original_ids(self, evidence: Evidence) -> Evidence:
        values = evidence.focal_values
        levels = values.index.to_numpy().astype(np.int64)
        return replace(evidence, values=values.assign(id=self.model.labels(self.effect, levels), level=levels))

    @property
    def split_notes(self) -> list[Note]:
        text = "The partial data were taken to be the whole data less the listed animals' records."
        return [Note(text, "assumed-split")] * (self.partial_data is None)
