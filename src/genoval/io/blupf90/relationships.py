"""A random group's RANDOM_TYPE and FILE as a relationship, in which level n has position n − 1."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genoval.common.arrays import Floats, Integers
from genoval.common.errors import InputError, some
from genoval.common.ids import locate
from genoval.common.resources import require_memory
from genoval.io.blupf90.columns import as_levels, first_row, read_columns
from genoval.io.blupf90.options import bad_option, option_numbers, option_word
from genoval.io.blupf90.parameters import GroupLines, ParameterFile
from genoval.io.matrices.parts import require_square
from genoval.io.matrices.text import symmetric_from_pairs
from genoval.relationships.base import Independent, Relationship
from genoval.relationships.matrix import InverseRelationship, given_relationship
from genoval.relationships.pedigree import PedigreeRelationship

ANIMAL_TYPES = ("add_animal", "add_an_upg", "add_an_upginb")
PEDIGREE_TYPES = (*ANIMAL_TYPES, "add_sire")
OTHER_TYPES = ("diagonal", "user_file", "user_file_inv")
RENADD_COLUMNS = 10  # the last is the original id
BYTES_PER_LEVEL = 300  # most of it for the ids as text
# A group is also a level, which records may carry. It is held as an individual that has the group as both
# parents and, for all practical purposes, no Mendelian sampling.
GROUP_VARIANCE = 1e-12


def level_ids(levels: Integers) -> pd.Index:
    return pd.Index(list(map(str, levels.tolist())), dtype=object)


@dataclass(frozen=True, eq=False)
class Pedigree:
    """Arrays by level, with an unused row 0. Levels from `first_group` on are unknown-parent groups."""

    path: Path
    type: str
    parents: Integers  # 0 if unknown; in a sire model the sire and the maternal grandsire
    mendelian_variances: Floats | None
    first_group: int
    animals: Integers  # in the order of the file's rows

    @property
    def groups(self) -> Integers:
        return np.arange(self.first_group, len(self.parents))

    @cached_property
    def original_ids(self) -> pd.Series | None:
        """By level, if the file is renumf90's."""
        if len(first_row(self.path)) != RENADD_COLUMNS:
            return None
        return read_columns(self.path, (), [RENADD_COLUMNS])[RENADD_COLUMNS].set_axis(self.animals)

    def with_ancestors(self, levels: Integers) -> Integers:
        is_in = np.zeros(len(self.parents), dtype=bool)
        while len(levels):
            is_in[levels] = True
            parents = self.parents[levels].ravel()
            levels = np.unique(parents[~is_in[parents]])
        return np.flatnonzero(is_in[1:]) + 1

    def relationship(self, levels: Integers) -> PedigreeRelationship:
        """Of some levels, which must include their own ancestors."""
        require_memory(BYTES_PER_LEVEL * len(levels), f"The pedigree in {self.path}", "Prune it.")
        parents = np.where((levels >= self.first_group)[:, None], levels[:, None], self.parents[levels])
        table = pd.DataFrame({"id": level_ids(levels)})
        for role, codes in zip(("sire", "dam"), parents.T, strict=True):
            labels = level_ids(codes).to_numpy(copy=True)
            labels[codes >= self.first_group] = "group " + labels[codes >= self.first_group]
            table[role] = labels
        if self.type == "add_sire":
            # Each male gets a dam of his own, between him and his maternal grandsire.
            has = parents[:, 1] > 0
            dams = pd.DataFrame({"id": "dam of " + table["id"][has], "sire": table["dam"][has], "dam": "0"})
            table.loc[has, "dam"] = dams["id"]
            table = pd.concat([table, dams], ignore_index=True)
        variances = None if self.mendelian_variances is None else self.mendelian_variances[levels]
        groups = [f"group {level}" for level in levels[levels >= self.first_group]]
        return PedigreeRelationship(table, self.type == "add_an_upginb", groups, variances)


def read_pedigree(parameters: ParameterFile, group: GroupLines) -> Pedigree:
    path, count = parameters.input(group.file), parameters.effects[group.effects[0]].levels
    has_codes = "upg" in group.type
    table = read_columns(path, range(1, 4 + has_codes))
    animals = as_levels(table[1], count, path, least=1)
    if (is_repeat := pd.Index(animals).duplicated()).any():
        raise InputError(f"{path} has several rows for {some(animals[is_repeat])}. Keep one for each animal.")
    require_memory(25 * count, f"The pedigree of {count:,} levels", "Check the levels of its effect.")
    parents = np.zeros((count + 1, 2), dtype=np.int64)
    parents[animals] = np.column_stack([as_levels(table[column], count, path) for column in (2, 3)])
    if not has_codes:
        return Pedigree(path, group.type, parents, None, count + 1, animals)

    codes, is_inbred = table[4].to_numpy(), group.type == "add_an_upginb"
    if (is_bad := codes < 500 if is_inbred else ~np.isin(codes, (1, 2, 3))).any():
        raise InputError(
            f"Row {np.argmax(is_bad) + 1} of {path} has the code {codes[is_bad][0]:g} in column 4. "
            "add_an_upg takes 1, 2 or 3, and add_an_upginb codes from 1000 up. Correct RANDOM_TYPE, or run "
            "renumf90 again."
        )
    first_group = (animals.max() if parents.max() > animals.max() else count) + 1
    variances = np.ones(count + 1)
    variances[animals], variances[first_group:] = (1000 / codes if is_inbred else (1 + codes) / 4, GROUP_VARIANCE)
    return Pedigree(path, group.type, parents, variances, int(first_group), animals)


def unrelated_or_given(parameters: ParameterFile, group: GroupLines) -> Relationship:
    """For the types without a pedigree."""
    if group.type not in OTHER_TYPES:
        raise InputError(
            f"RANDOM_TYPE {group.type} in {parameters.path} is not supported; "
            f"{', '.join(PEDIGREE_TYPES + OTHER_TYPES)} are. Its solutions can still be validated with "
            "OPTION focal_var usr and OPTION se boot."
        )
    count = parameters.effects[group.effects[0]].levels
    require_memory(BYTES_PER_LEVEL * count, f"An effect of {count:,} levels", "Check that number.")
    ids = level_ids(np.arange(1, count + 1))
    if group.type == "diagonal":
        return Independent(ids)
    path = parameters.input(group.file)
    table = read_columns(path, (1, 2, 3))
    pairs = np.column_stack([as_levels(table[column], count, path, least=1) - 1 for column in (1, 2)])
    matrix = symmetric_from_pairs(pairs, table[3].to_numpy(), ids, path)
    if group.type == "user_file":
        return InverseRelationship(ids, matrix)
    require_square(count, path)
    return given_relationship(ids, matrix)


def with_genotypes(parameters: ParameterFile, additive: PedigreeRelationship, tune: Any) -> Relationship:
    """H, by the genomic options and their defaults. `tune` overrides the options that say when to tune."""
    from genoval.io.genotypes.snp_text import read_snp_text
    from genoval.relationships.genomic import genomic_relationship
    from genoval.relationships.genotypes import marker_blocks
    from genoval.relationships.single_step import single_step_relationship

    options = parameters.options
    if len(files := options["SNP_file"]) not in (1, 2):
        bad_option(parameters, "SNP_file", "FILE, or FILE CROSS_REFERENCE")
    if len(additive.groups) and "exact_upg" not in options:
        raise InputError(
            f"{parameters.path} has genotypes and unknown-parent groups. genoval applies the groups to all "
            "of H, as OPTION exact_upg does; add it if that is wanted. OPTION se boot validates any "
            "solutions."
        )
    alpha, beta = option_numbers(parameters, "AlphaBeta", 0.95, 0.05)
    if abs(alpha + beta - 1) > 1e-9:
        bad_option(parameters, "AlphaBeta", "with two weights that add up to 1")
    if tune is None:
        is_tuned = option_word(parameters, "tunedG", "0", "2") != "0"
        tune = "none" if not is_tuned else "after" if "no_tunedG_first" in options else "before"
    tau, omega = option_numbers(parameters, "TauOmega", 1, 1)

    cross_reference = parameters.input(files[1] if len(files) == 2 else f"{files[0]}_XrefID")
    genotypes = read_snp_text(parameters.input(files[0]), cross_reference)
    locate(genotypes.ids, additive.ids, str(cross_reference), "the pedigree", "Run renumf90 again.")
    filters: dict[str, Any] = {}
    if "no_quality_control" not in options:
        markers = genotypes.shape[1]
        blocks = marker_blocks(markers, len(genotypes))
        calls = np.sum([np.isfinite(genotypes.dosages(markers=b)).sum(axis=1) for b in blocks], axis=0)
        genotypes = genotypes.subset(calls >= markers * option_numbers(parameters, "callrateAnim", 0.9)[0])
        filters["min_maf"] = option_numbers(parameters, "minfreq", 0.05)[0]
        filters["min_call_rate"] = option_numbers(parameters, "callrate", 0.9)[0]
    genomic = genomic_relationship(genotypes, **filters)
    return single_step_relationship(additive, genomic, blend=beta, tune=tune, tau=tau, omega=omega)
