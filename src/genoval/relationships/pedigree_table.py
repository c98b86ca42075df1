"""From a pedigree as people write it to one row per individual and its parents' positions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from genoval.common.arrays import Integers
from genoval.common.errors import InputError, some
from genoval.common.ids import as_ids
from genoval.relationships.inbreeding import UNKNOWN
from genoval.terms.missing_codes import PLAINLY_UNKNOWN

COLUMN_NAMES = {"id": "id", "sire": "sire", "father": "sire", "dam": "dam", "mother": "dam"}


@dataclass(frozen=True)
class CleanPedigree:
    """`parents` and `parent_groups` hold positions or UNKNOWN: a row per id, with sire and dam."""

    table: pd.DataFrame
    ids: pd.Index
    parents: Integers
    parent_groups: Integers
    rows: Integers  # the rows of the original that were kept; parents without a row follow them


def clean_pedigree(pedigree: pd.DataFrame, groups: pd.Index) -> CleanPedigree:
    pedigree = _as_saved(pedigree)
    # Labels are numbered once: the unknown codes first, then groups, then individuals as they appear.
    unknown = pd.Index(PLAINLY_UNKNOWN, dtype=object).difference(groups)
    columns = [as_ids(pedigree[name]) for name in ("id", "sire", "dam")]
    codes, labels = pd.factorize(np.concatenate([unknown, groups, *columns]))
    reserved = len(unknown) + len(groups)
    codes = np.maximum(codes[reserved:] - len(unknown), UNKNOWN).reshape(3, -1).T
    labels = np.append(labels[len(unknown) :], np.nan)  # so that UNKNOWN picks NaN

    if (codes[:, 0] == UNKNOWN).any():
        raise InputError(
            f"Row {np.argmax(codes[:, 0] == UNKNOWN) + 1} of the pedigree has no id: 0, NA, a blank and "
            "a dot all mean an unknown individual. Give it another id or remove it."
        )
    rows = _first_rows(codes, labels, len(groups))
    ids = pd.Index(labels[len(groups) : -1], dtype=object)
    parents = np.full((len(ids), 2), UNKNOWN, dtype=np.int32)
    parents[: len(rows)] = codes[rows, 1:]
    parent_groups = np.where(parents < len(groups), parents, UNKNOWN)
    parents = np.maximum(parents - len(groups), UNKNOWN)
    if len(groups) and (parent_groups == UNKNOWN).all():
        raise InputError(
            f"None of the groups {some(groups)} is a sire or dam in the pedigree. "
            "Give the labels that stand for unknown parents there."
        )

    table = pedigree.drop(columns=["id", "sire", "dam"]).iloc[rows].reset_index(drop=True)
    table = table.reindex(pd.RangeIndex(len(ids)))
    named = labels[len(groups) :]
    for place, (name, values) in enumerate(
        {"id": ids, "sire": named[parents[:, 0]], "dam": named[parents[:, 1]]}.items()
    ):
        table.insert(place, name, pd.Series(values, dtype=object))
    return CleanPedigree(table, ids, parents, parent_groups, rows)


def _as_saved(pedigree: Any) -> pd.DataFrame:
    """A model saved by genoval 0.1 holds its `pedigree` as it was given, and must find the same columns again.

    New input has been through `standard_pedigree`, and passes unchanged.
    """
    table = pd.DataFrame(pedigree)
    if table.index.name == "id" and "id" not in table:
        table = table.reset_index()
    found: dict[str, Any] = {}
    for name in sorted(table.columns, key=lambda name: name not in COLUMN_NAMES.values()):
        if role := COLUMN_NAMES.get(str(name).lower()):
            found.setdefault(role, name)
    wanted = ["id"] if found.keys() - {"id"} else ["id", "sire", "dam"]
    others = [name for name in table.columns if name not in found.values()]
    found.update(zip([role for role in wanted if role not in found], others, strict=False))
    table = table.rename(columns={name: role for role, name in found.items()})
    return table.assign(**{role: np.nan for role in ("sire", "dam") if role not in found})


def _first_rows(codes: Integers, labels: Any, group_count: int) -> Integers:
    """The first row of each individual. Further rows must agree with it, and a group's row must be empty."""
    is_group = codes[:, 0] < group_count
    with_parents = is_group & (codes[:, 1:] != UNKNOWN).any(axis=1)
    if with_parents.any():
        raise InputError(
            f"The groups {some(labels[codes[with_parents, 0]])} have parents in the pedigree. "
            "Give the groups labels that no individual has."
        )
    _, firsts, individual = np.unique(codes[:, 0], return_index=True, return_inverse=True)
    conflicts = np.flatnonzero((codes != codes[firsts[individual]]).any(axis=1))
    if len(conflicts):

        def describe(row: int) -> str:
            sire, dam = ("unknown" if code == UNKNOWN else repr(labels[code]) for code in codes[row, 1:])
            return f"row {row + 1} has sire {sire} and dam {dam}"

        row = conflicts[0]
        raise InputError(
            f"The id {labels[codes[row, 0]]!r} is in the pedigree twice with different parents: "
            f"{describe(firsts[individual[row]])}, but {describe(row)} (conflicting rows: {len(conflicts)}). "
            "Keep the right row, or give the two individuals different ids."
        )
    return firsts[~is_group[firsts]]
