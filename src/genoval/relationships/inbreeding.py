"""Loops over a pedigree: ancestors, the two sweeps of a product with A, and inbreeding.

`parents` has a row per individual with the positions of its sire and dam, or UNKNOWN. With P holding a half
at each known parent, T = (I - P)^-1 and D the Mendelian sampling variances, A = T D T' (Colleau 2002).
"""

import numpy as np

from genoval.common.arrays import Floats, Integers, kernel
from genoval.common.progress import progress

UNKNOWN = -1
UNSEEN, ON_PATH = -1, -2
SIRES_AT_ONCE = 16  # they share most ancestors, and fill the vector registers
BATCHES_PER_CALL = 64


class Loop(Exception):
    """An individual is its own ancestor. `members` goes from offspring to parent and ends where it began."""

    def __init__(self, members: Integers) -> None:
        self.members = members


def lineage(parents: Integers, individuals: Integers) -> tuple[Integers, Integers, Integers]:
    """The pedigree of some individuals and their ancestors, renumbered with parents first.

    Returns its members, their renumbered parents, and the new number of every individual.
    """
    number = np.full(len(parents), UNSEEN, dtype=np.int32)
    members, path = np.empty((2, len(parents) + 1), dtype=np.int32)
    renumbered = np.empty_like(parents)
    count = _trace(parents, np.array(individuals, dtype=np.int32), 0, number, members, renumbered, path)
    if count < 0:
        path = path[:-count]
        raise Loop(path[np.argmax(path == path[-1]) :])
    return members[:count], renumbered[:count], number


@kernel
def _trace(
    parents: Integers,
    individuals: Integers,
    count: int,
    number: Integers,
    members: Integers,
    renumbered: Integers,
    path: Integers,
) -> int:
    """Extend a lineage of `count` members. Returns the new count, or minus the length of a looping path."""
    for start in individuals:
        depth = 0 if number[start] == UNSEEN else -1
        path[0] = start
        while depth >= 0:
            individual = path[depth]
            sire, dam = parents[individual, 0], parents[individual, 1]
            sire_waits = sire != UNKNOWN and number[sire] < 0
            if sire_waits or (dam != UNKNOWN and number[dam] < 0):
                number[individual] = ON_PATH
                depth += 1
                path[depth] = sire if sire_waits else dam
                if number[path[depth]] == ON_PATH:
                    return -depth - 1
            else:
                number[individual], members[count] = count, individual
                renumbered[count, 0] = UNKNOWN if sire == UNKNOWN else number[sire]
                renumbered[count, 1] = UNKNOWN if dam == UNKNOWN else number[dam]
                count += 1
                depth -= 1
    return count


@kernel
def sweep_up(parents: Integers, variances: Floats, values: Floats) -> None:
    """Replace `values` by D T' values. Parents come before their offspring."""
    for individual in range(len(parents) - 1, -1, -1):
        for side in range(2):
            parent = parents[individual, side]
            if parent != UNKNOWN:
                for column in range(values.shape[1]):
                    values[parent, column] += 0.5 * values[individual, column]
        variance = variances[individual]
        for column in range(values.shape[1]):
            values[individual, column] *= variance


@kernel
def sweep_down(parents: Integers, share: float, values: Floats) -> None:
    """Add a share of each parent's row to its offspring's. With a half, the result is T values."""
    for individual in range(len(parents)):
        for side in range(2):
            parent = parents[individual, side]
            if parent != UNKNOWN:
                for column in range(values.shape[1]):
                    values[individual, column] += share * values[parent, column]


def mate_relationships(parents: Integers, variances: Floats | None = None, added: Floats | None = None) -> Floats:
    """The relationship between each individual's sire and dam: twice its inbreeding. Parents come first.

    Without `variances`, the Mendelian variances are those that the inbreeding itself implies. One product
    with A gives a sire's relationship to all his mates, and it need only visit their ancestors (Sargolzaei,
    Iwaisaki and Colleau 2005). `added` is what related founders add to each of the relationships.
    """
    count = len(parents)
    depths = _depths(parents)
    offspring = np.flatnonzero((parents != UNKNOWN).all(axis=1))
    sires = parents[offspring, 0]
    order = np.argsort(depths[sires] * count + sires, kind="stable")
    offspring, sires = offspring[order], sires[order]
    # A batch holds sires of one depth, so the inbreeding of all their ancestors is already known.
    families = np.flatnonzero(np.diff(sires, prepend=UNKNOWN))
    depths = depths[sires[families]]
    lanes = (np.arange(len(families)) - np.searchsorted(depths, depths)) % SIRES_AT_ONCE
    bounds = np.append(families[lanes == 0], len(offspring))
    lanes = np.repeat(lanes, np.diff(families, append=len(offspring)))

    related = np.zeros(count) if added is None else added.copy()
    given = np.empty(0) if variances is None else variances
    matings = (offspring, sires, parents[offspring, 1], lanes)
    numbers = (*np.full((3, count + 1), UNSEEN, dtype=np.int32), np.empty_like(parents))
    work = (np.empty(count), np.empty((count, SIRES_AT_ONCE)))
    for first in progress("Inbreeding", range(0, len(bounds) - 1, BATCHES_PER_CALL)):
        _relate_mates(parents, given, bounds[first : first + BATCHES_PER_CALL + 1], *matings, *numbers, *work, related)
    return related


@kernel
def _depths(parents: Integers) -> Integers:
    """The length of each individual's longest line of ancestors."""
    depths = np.empty(len(parents), dtype=np.int64)
    for individual in range(len(parents)):
        depths[individual] = 0
        for side in range(2):
            parent = parents[individual, side]
            if parent != UNKNOWN and depths[parent] >= depths[individual]:
                depths[individual] = depths[parent] + 1
    return depths


@kernel
def _relate_mates(
    parents: Integers,
    given: Floats,
    bounds: Integers,
    offspring: Integers,
    sires: Integers,
    dams: Integers,
    lanes: Integers,
    number: Integers,
    members: Integers,
    path: Integers,
    renumbered: Integers,
    variances: Floats,
    values: Floats,
    related: Floats,
) -> None:
    for batch in range(len(bounds) - 1):
        first, last = bounds[batch], bounds[batch + 1]
        of_sires = _trace(parents, sires[first:last], np.int64(0), number, members, renumbered, path)
        of_all = _trace(parents, dams[first:last], of_sires, number, members, renumbered, path)
        for member in range(of_sires):
            variance = 1.0
            for side in range(2):
                parent = parents[members[member], side]
                if parent != UNKNOWN:
                    variance -= 0.25 + 0.125 * related[parent]
            variances[member] = given[members[member]] if len(given) else variance
        for member in range(of_all):
            for lane in range(SIRES_AT_ONCE):
                values[member, lane] = 0.0
        for mating in range(first, last):
            values[number[sires[mating]], lanes[mating]] = 1.0
        sweep_up(renumbered[:of_sires], variances, values)
        sweep_down(renumbered[:of_all], 0.5, values)
        for mating in range(first, last):
            related[offspring[mating]] += values[number[dams[mating]], lanes[mating]]
        for member in range(of_all):
            number[members[member]] = UNSEEN
