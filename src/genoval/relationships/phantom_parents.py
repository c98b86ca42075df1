"""Parents without a row that are no individuals: codes for an unknown parent, and ids that were respelled.

Taken for an individual, a code makes all the founders sibs, and a respelled id cuts a family off from its ancestors.
"""

import re
from collections.abc import Iterator
from itertools import repeat

import numpy as np
import pandas as pd

from genoval.common.arrays import Integers, Mask
from genoval.common.errors import InputError, some
from genoval.common.ids import near_match
from genoval.relationships.inbreeding import UNKNOWN
from genoval.terms.missing_codes import NO_INDIVIDUAL

FEWEST_SELFED_FOUNDERS = 3  # from this many alike, selfing is how the population was bred
FEWEST_TO_COMPARE = 5  # parents with rows, beside which one without stands out


def refuse_phantom_parents(ids: pd.Index, parents: Integers, listed: int) -> None:
    """The first `listed` of `ids` have rows, and `parents` has the positions of each sire and dam."""
    if listed == len(ids):
        return
    rowless = ids[listed:]
    is_code = _selfed_codes(rowless, parents - listed) | _lone_codes(ids, parents[:listed], listed)
    if (is_no_id := rowless.str.fullmatch(NO_INDIVIDUAL)).any() and not ids[:listed].str.fullmatch(r"-\d+").any():
        is_code |= is_no_id
    if is_code.any():
        code = rowless[is_code][0]
        raise InputError(
            f"The pedigree has the parent {some(rowless[is_code])}, which looks like a code for an unknown one: "
            f"{code!r} has no row and {(parents == ids.get_loc(code)).any(axis=1).sum()} offspring. Replace it with 0, "
            "declare it with `missing` (--missing), or name it in `groups` (--groups). If it is an individual, such "
            "as a selfed plant, give it a row of its own."
        )
    loose = dict(zip(_loosened(rowless), rowless, strict=True))
    if not loose.keys().isdisjoint(_loosened(ids[:listed])):
        twins = {loose[key]: id for key, id in zip(_loosened(ids[:listed]), ids, strict=False) if key in loose}
        advice = near_match(pd.Index(twins.keys(), dtype=object), pd.Index(twins.values(), dtype=object))
        raise InputError(
            f"The parents {some(twins)} have no row in the pedigree, but {some(twins.values())} do. "
            f"{advice or 'Write the ids the same way in every column.'} If they are other individuals, give them rows."
        )


def _loosened(ids: pd.Index) -> Iterator[str]:
    """Without leading zeros and blanks, or letter case."""
    return map(str.lower, map(str.lstrip, map(str.rstrip, ids.tolist()), repeat("0 ")))


def _selfed_codes(rowless: pd.Index, parents: Integers) -> Mask:
    """Both parents of one individual, and a parent of more. Here those with a row have negative positions."""
    sire, dam = parents.T
    is_selfed = (sire == dam) & (sire >= 0)
    offspring = np.bincount(parents[parents >= 0], minlength=len(rowless))
    offspring -= np.bincount(sire[is_selfed], minlength=len(rowless))
    selfed = np.unique(sire[is_selfed])
    is_code = np.zeros(len(rowless), dtype=bool)
    if len(selfed):
        labels = rowless[selfed]
        alike = pd.Series(offspring[selfed]).groupby([labels.str.contains(r"\d"), labels.str.contains(r"\D")])
        is_one_of_many = (alike.transform("size") >= FEWEST_SELFED_FOUNDERS) & (
            2 * offspring[selfed] <= alike.transform("sum")
        )
        is_code[selfed] = (offspring[selfed] > 1) & ~is_one_of_many
    return is_code


def _lone_codes(ids: pd.Index, parents: Integers, listed: int) -> Mask:
    """The one sire, or dam, that has no row, if it stands where 0 would or is written like no other id."""
    is_code = np.zeros(len(ids) - listed, dtype=bool)
    for column, mates in (parents.T, parents.T[::-1]):
        offspring = np.bincount(column[column != UNKNOWN], minlength=len(ids))
        rowless = np.flatnonzero(offspring[listed:])
        if len(rowless) != 1 or np.count_nonzero(offspring[:listed]) < FEWEST_TO_COMPARE:
            continue
        parent = listed + rowless[0]
        its_mates = np.unique(mates[column == parent])
        if offspring[parent] < 2 or (len(its_mates) == 1 and its_mates[0] >= listed):
            continue  # A single cross may found a whole population.
        replaces_zero = (column != UNKNOWN).all() and UNKNOWN in its_mates
        is_odd = _shape(ids[parent]) not in set(map(_shape, ids.delete(parent)[:: len(ids) // 2000 + 1]))
        is_code[rowless] |= replaces_zero or (is_odd and offspring[parent] > offspring[:listed].max())
    return is_code


def _shape(label: str) -> str:
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d", "9", label))
