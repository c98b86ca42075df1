"""A parameter file and the files that it names, as a model. Each part is read when it is first needed."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from genoval.common.arrays import Floats, Integers, Mask
from genoval.common.errors import InputError
from genoval.common.findings import Note
from genoval.common.resources import require_memory
from genoval.io.blupf90.columns import as_levels, read_columns
from genoval.io.blupf90.options import option_numbers
from genoval.io.blupf90.parameters import EffectLine, GroupLines, ParameterFile
from genoval.io.blupf90.relationships import (
    ANIMAL_TYPES,
    BYTES_PER_LEVEL,
    PEDIGREE_TYPES,
    Pedigree,
    level_ids,
    read_pedigree,
    unrelated_or_given,
    with_genotypes,
)
from genoval.models.components import admissible
from genoval.models.design import Variances
from genoval.models.frame import ModelFrame
from genoval.models.records import Records, same_grouping
from genoval.relationships.base import Relationship
from genoval.terms.covariance import Unstructured
from genoval.terms.specification import RESIDUAL, Carrier, Effect, Levels, Response, Role, Specification, Term

Member = tuple[int, int]  # an effect's number, and a trait's position
# Of an effect that has the levels of one of these: if it is related, and if it is not.
ROLES: dict[str, tuple[Role, Role]] = {
    "genetic": ("additive", "permanent"),
    "maternal": ("maternal", "maternal environment"),
}


@dataclass(eq=False)
class Blupf90Model:
    """Without `genomic`, OPTION SNP_file is passed over: enough for work that solves no equations."""

    parameters: ParameterFile
    genomic: bool = True
    tune: str | None = None
    _pedigrees: dict[GroupLines, Pedigree] = field(default_factory=dict, init=False)

    def pedigree(self, group: GroupLines) -> Pedigree | None:
        if group.type in PEDIGREE_TYPES and group not in self._pedigrees:
            self._pedigrees[group] = read_pedigree(self.parameters, group)
        return self._pedigrees.get(group)

    @cached_property
    def members(self) -> dict[GroupLines, list[Member]]:
        """The random groups, and what each of their effects is in the parameter file."""
        found = {
            group: [(effect, trait) for effect in group.effects for trait in self.parameters.traits_with(effect)]
            for group in self.parameters.groups
        }
        return {group: members for group, members in found.items() if members}

    @cached_property
    def fixed_members(self) -> dict[Member, slice]:
        """Their fixed columns, one for every level."""
        parameters, spans, end = self.parameters, {}, 0
        for trait, (effect, line) in product(range(len(parameters.traits)), parameters.effects.items()):
            if parameters.group_of(effect) is None and trait in parameters.traits_with(effect):
                spans[effect, trait] = slice(end, end := end + line.levels)
        return spans

    @cached_property
    def _genetic_group(self) -> GroupLines | None:
        related = [group for group in self.members if group.type != "diagonal"]
        return min(related, key=lambda group: group.type not in ANIMAL_TYPES, default=None)

    @property
    def name(self) -> str:
        if self._genetic_group is None:
            return "model"
        if self._genetic_group.type not in PEDIGREE_TYPES:
            return "matrix"
        return "single-step" if "SNP_file" in self.parameters.options else "pedigree"

    def _level_columns(self, effect: int) -> set[int]:
        line = self.parameters.effects[effect]
        return {line.level_column(trait) for trait in self.parameters.traits_with(effect)}

    def _is_of_animals(self, effect: int) -> bool:
        """Whether an effect's levels are those of the genetic effect, as a permanent environment's are."""
        effects = self._genetic_group.effects if self._genetic_group else ()
        return self._level_columns(effect) <= {column for e in effects for column in self._level_columns(e)}

    @cached_property
    def effect_names(self) -> dict[int, str]:
        """The file names nothing. An effect whose part is plain gets our name, the others a number."""
        names = {effect: f"effect {effect}" for effect in self.parameters.effects}
        if (genetic := self._genetic_group) is None:
            return names
        first, *others = genetic.effects
        names[first] = "genetic"
        if len(others) == 1 and genetic.type in ANIMAL_TYPES and not self.parameters.effects[others[0]].is_covariate:
            names[others[0]] = "maternal"
        for effect in (group.effects[0] for group in self.members if group.type == "diagonal"):
            if self._level_columns(effect) <= self._level_columns(first) and "permanent" not in names.values():
                names[effect] = "permanent"
        return names

    def individual_count(self, effect: int) -> int:
        """The levels that are not unknown-parent groups."""
        pedigree = self._pedigrees.get(self.parameters.group_of(effect))  # type: ignore[arg-type]
        return self.parameters.effects[effect].levels if pedigree is None else pedigree.first_group - 1

    def labels(self, effect: int, levels: Integers) -> np.ndarray:
        """Original ids where renumf90's pedigree has them; otherwise the levels, as text."""
        group = self.parameters.group_of(effect)
        if group and group.type == "diagonal" and self._is_of_animals(effect):
            group = self._genetic_group
        pedigree = self.pedigree(group) if group and self.parameters.locate(group.file).is_file() else None
        numbers = pd.Series(levels, dtype=object).map(str)
        if pedigree is None or pedigree.original_ids is None:
            return numbers.to_numpy()
        original = pedigree.original_ids.reindex(levels).reset_index(drop=True)
        return original.where(original.notna(), "level " + numbers).to_numpy()

    def _columns(self, trait: int) -> list[int]:
        """The data columns that a trait uses."""
        parameters = self.parameters
        used = [parameters.observations[trait], parameters.weights[trait]]
        used += [c for line in parameters.effects.values() for c in (line.columns[trait], line.nesting[trait])]
        return [column for column in dict.fromkeys(used) if column]

    def _read_records(self, path: Path) -> tuple[pd.DataFrame, Mask]:
        """The columns in use, and which traits each record has."""
        parameters = self.parameters
        table = read_columns(path, (c for trait in range(len(parameters.traits)) for c in self._columns(trait)))
        has = table[list(parameters.observations)].to_numpy() != option_numbers(parameters, "missing", 0)[0]
        for trait, column in enumerate(parameters.weights):
            if column and (is_bad := has[:, trait] & (table[column] < 0)).any():
                raise InputError(f"Row {np.argmax(is_bad) + 1} of {path} has a negative weight. Correct it.")
            has[:, trait] &= table[column] > 0 if column else True
        if not has.any(axis=0).all():
            raise InputError(
                f"{path} has no record of trait {np.argmin(has.any(axis=0)) + 1}. Check OBSERVATION(S), "
                "WEIGHT(S) and OPTION missing."
            )
        return table, has

    @cached_property
    def _data_path(self) -> Path:
        return self.parameters.input(self.parameters.data_file)

    @cached_property
    def _records(self) -> tuple[pd.DataFrame, Mask]:
        return self._read_records(self._data_path)

    @property
    def _observations(self) -> tuple[Integers, ...]:
        return self.frame.design.record, self.frame.design.trait

    def _codes(self, effect: int, line: EffectLine, trait: int) -> Integers:
        """Each record's level on one of an effect's lines. Level 0 is none."""
        table, has = self._records
        if not (column := line.level_column(trait)):
            return np.ones(len(table), dtype=np.int64)
        return as_levels(table[column].where(has[:, trait], 0), self.parameters.effects[effect].levels, self._data_path)

    def _record_levels(self, effect: int) -> Integers:
        """Each record's level, from the column of any trait that it has."""
        line = self.parameters.effects[effect]
        traits = [trait for trait in self.parameters.traits_with(effect) if line.columns[trait]]
        return np.max([self._codes(effect, line, trait) for trait in traits or [0]], axis=0)

    def _carrier_columns(self) -> dict[str, pd.Categorical]:
        table, columns = self._records[0], {}
        for effect, line in self.parameters.effects.items():
            require_memory(BYTES_PER_LEVEL * line.levels, f"{line.levels:,} levels", "Check their number.")
            kind = pd.CategoricalDtype(level_ids(np.arange(1, line.levels + 1)))
            for trait in self.parameters.traits_with(effect):
                lines = self.parameters.lines_of(effect, trait)
                for own, carrier in zip(lines, self._carriers(effect, trait), strict=True):
                    codes = np.where(table[own.columns[trait]] == 0, 0, self._codes(effect, own, trait))
                    columns[carrier.columns[0]] = pd.Categorical.from_codes(codes - 1, dtype=kind)
        return columns

    def _carriers(self, effect: int, trait: int) -> tuple[Carrier, ...]:
        return tuple(
            Carrier(
                (f"{effect} {trait} {line.columns[trait]} {line.nesting[trait]}",),
                (f"V{line.columns[trait]}",) * line.is_covariate,
                "kept",
            )
            for line in self.parameters.lines_of(effect, trait)
        )

    def _role(self, effect: int) -> Role:
        """By which records share a level, since renumf90 may number a permanent environment apart."""
        group, genetic = self.parameters.group_of(effect), self._genetic_group
        if group is None or genetic is None:
            return "other"
        table, is_diagonal = self._records[0], group.type == "diagonal"
        for known in (own for own in genetic.effects if self.effect_names[own] in ROLES):
            pairs = product(self._level_columns(effect), self._level_columns(known))
            if any(a == b or (is_diagonal and a and b and same_grouping(table[a], table[b])) for a, b in pairs):
                role = ROLES[self.effect_names[known]][is_diagonal]
                return "sire" if role == "additive" and group.type == "add_sire" else role
        return "other"

    @cached_property
    def effects(self) -> dict[Member, Effect]:
        parameters = self.parameters
        return {
            (effect, trait): Effect(
                self.effect_names[effect], parameters.traits[trait], role, self._carriers(effect, trait)
            )
            for effect, role in zip(parameters.effects, map(self._role, parameters.effects), strict=True)
            for trait in parameters.traits_with(effect)
        }

    def _relationship(self, group: GroupLines) -> Relationship:
        if (pedigree := self.pedigree(group)) is None:
            return unrelated_or_given(self.parameters, group)
        additive = pedigree.relationship(np.arange(1, len(pedigree.parents)))
        if self.genomic and "SNP_file" in self.parameters.options and group is self._genetic_group:
            return with_genotypes(self.parameters, additive, self.tune)
        return additive

    @cached_property
    def _groups(self) -> dict[str, GroupLines]:
        return {self.effect_names[members[0][0]]: group for group, members in self.members.items()}

    @cached_property
    def _stated(self) -> dict[str, Floats]:
        """The file's matrices, less the rows of effects that a trait lacks."""
        matrices, traits = {}, len(self.parameters.traits)
        for name, group in self._groups.items():
            rows = [group.effects.index(effect) * traits + trait for effect, trait in self.members[group]]
            matrices[name] = group.covariance[np.ix_(rows, rows)]
        return matrices | {RESIDUAL: self.parameters.residual}

    @property
    def variances(self) -> Variances:
        return admissible(self.frame.design, self._stated)

    @property
    def specification(self) -> Specification:
        """A covariance of 0 in the file is no parameter."""
        parameters = self.parameters
        if not self.members:
            raise InputError(f"{parameters.path} has no random effect with a column and a variance. Add one.")
        if self.genomic and "SNP_file" in parameters.options and not any(g.type in ANIMAL_TYPES for g in self.members):
            raise InputError(f"OPTION SNP_file in {parameters.path} needs an effect of type add_animal or the like.")
        covariances = {
            name: Unstructured(len(matrix), tuple((a, b) for a, b in np.argwhere(np.triu(matrix == 0, 1)).tolist()))
            for name, matrix in self._stated.items()
        }
        weights = (f"weight {column}" if column else None for column in parameters.weights)
        return Specification(
            tuple(Response(name, name, weights=own) for name, own in zip(parameters.traits, weights, strict=True)),
            tuple(Levels(self.effects[own], parameters.effects[own[0]].levels) for own in self.fixed_members),
            tuple(
                Term(name, name, tuple(map(self.effects.__getitem__, self.members[group])), covariances[name])
                for name, group in self._groups.items()
            ),
            covariances[RESIDUAL],
        )

    def _individuals(self) -> dict[str, pd.Index]:
        """Each record's level of the genetic effect, and that level's parents."""
        group = self._genetic_group or next(iter(self.members))
        effect = self.members[group][0][0]
        names, codes = level_ids(np.arange(self.parameters.effects[effect].levels + 1)), self._record_levels(effect)
        if (pedigree := self.pedigree(group)) is None or group.type not in ANIMAL_TYPES:
            return {"id": names[codes]}
        parents = np.where(pedigree.parents < pedigree.first_group, pedigree.parents, 0)[codes]
        return {"id": names[codes], "sire": names[parents[:, 0]], "dam": names[parents[:, 1]]}

    @cached_property
    def frame(self) -> ModelFrame:
        specification, (table, has), parameters = self.specification, self._records, self.parameters
        traits = {name: table[parameters.observations[n]].where(has[:, n]) for n, name in enumerate(parameters.traits)}
        # A negative weight is that of a trait which the record lacks.
        weights = {f"weight {column}": table[column].clip(lower=0) for column in parameters.weights if column}
        columns = self._carrier_columns() | traits | weights | self._individuals()
        relationships = {name: self._relationship(own) for name, own in self._groups.items()}
        return ModelFrame(specification, Records(table.add_prefix("V").assign(**columns), columns["id"]), relationships)

    @property
    def notes(self) -> list[Note]:
        texts = []
        for name, lines in self._groups.items():
            if (pedigree := self.pedigree(lines)) and (rowless := pedigree.first_group - 1 - len(pedigree.animals)):
                texts.append(f"Levels without a row in {lines.file} were taken as unrelated founders ({rowless}).")
            if (
                self.frame.relationships[name].kind == "single-step"
                and "no_quality_control" not in self.parameters.options
            ):
                texts.append("Genotypes were filtered by frequency and call rate, but not for parentage conflicts.")
        if len(set(self.parameters.weights)) > 1:
            texts.append("Each trait has its own weight; a residual covariance is divided by their geometric mean.")
        return [Note(text, "blupf90") for text in texts]

    def column_by_level(self, number: int, effect: int) -> pd.Series:
        """A column of the data, as text, indexed by each record's level of an effect."""
        levels = level_ids(self._record_levels(effect))
        return read_columns(self._data_path, (), [number])[number].set_axis(levels).rename(f"column {number}")

    def records_of(self, effect: int, levels: Integers) -> Mask:
        """The observations, of any trait, in the records that have one of these levels."""
        columns = sorted(self._level_columns(effect) - {0})
        return np.isin(self._records[0][columns].to_numpy(), levels).any(axis=1)[self._observations[0]]

    def absent_from(self, path: Path) -> Mask:
        """The observations that a partial data file lacks, whether it drops their rows or blanks them."""
        files = self._records, self._read_records(path)
        absent = np.zeros_like(self._records[1])
        for trait in range(absent.shape[1]):
            whole, partial = (_keys(table.loc[has[:, trait], self._columns(trait)]) for table, has in files)
            if (is_new := ~partial.isin(whole)).any():
                raise InputError(
                    f"{is_new.sum()} records of trait {trait + 1} in {path} are not in {self._data_path}, "
                    f"the first in row {is_new.idxmax() + 1}. Make the partial data by removing records "
                    "from the renumbered whole."
                )
            absent[whole.index, trait] = ~whole.isin(partial)
        return absent[self._observations]

    def adjusted_observations(self, yhat: pd.DataFrame) -> Floats:
        """predictf90's y* by observation, or NaN. Unless its rows follow the data's, the animal's mean."""
        table, genetic = self._records[0], self._genetic_group
        animals = np.arange(1.0, len(table) + 1)  # without an animal effect, it numbers the records
        if genetic is not None and (column := max(self._level_columns(genetic.effects[0]), default=0)):
            animals = table[column].to_numpy()
        values = yhat.drop(columns=1)
        if not np.array_equal(yhat[1], animals):
            is_gap = values.isin([0, *option_numbers(self.parameters, "missing", 0)])
            values = values.mask(is_gap).groupby(yhat[1]).mean().reindex(animals)
        return values.to_numpy()[self._observations]


def _keys(rows: pd.DataFrame) -> pd.Series:
    """A number for each row's content, and for which copy of that content it is."""
    content = pd.util.hash_pandas_object(rows + 0.0, index=False)
    return content + content.groupby(content).cumcount().astype(np.uint64)
