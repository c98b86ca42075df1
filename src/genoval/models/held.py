"""Variances that are held at given values while REML estimates the others."""

from dataclasses import replace

import numpy as np
import pandas as pd

from genoval.common.errors import InputError, some
from genoval.terms.covariance import Unstructured
from genoval.terms.specification import Specification


def holding(specification: Specification, table: pd.DataFrame) -> Specification:
    """From some rows of a table of variances. A row without a trait is for every trait that has the component."""
    if absent := {"component", "estimate"} - set(table.columns):
        raise InputError(f"The held variances lack the column {some(sorted(absent))}. Lay them out like variances.csv.")
    terms, found = specification.covariances, dict[tuple[str, int, int], float]()
    entries = {(name, a, b): term.label(a, b) for name, term in terms.items() for a, b in term.pairs}
    for component, trait, other, given in table.reindex(
        columns=["component", "trait", "with_trait", "estimate"]
    ).values:
        traits = {str(own) for own in (trait, other) if pd.notna(own)}
        places = [
            place
            for place, (name, first, second) in entries.items()
            if name == component and ({first, second} == traits if traits else first == second)
        ]
        if len(places) > 1 and len(traits) > 1:  # two effects' covariances across traits differ by their order
            places = [place for place in places if entries[place][1] == str(trait)]
        if not places:
            names = dict.fromkeys(label[0] for label in entries.values())
            raise InputError(
                f"The model has no variance {' of '.join([repr(component), *sorted(traits)])} to hold. "
                f"It has {some(names, 20)}."
            )
        value = float(pd.to_numeric(given, errors="coerce"))
        for place in places:
            if (
                not np.isfinite(value)
                or found.setdefault(place, value) != value
                or (value < 0 and place[1] == place[2])
            ):
                raise InputError(f"Hold {component} at one number, which for a variance cannot be negative.")
    for name, term in terms.items():
        held = {(a, b): value for (own, a, b), value in found.items() if own == name}
        if len(held) == len(term.pairs):
            matrix = Unstructured(len(term.effects), ()).matrix
            values = np.array([held.get(pair, 0.0) for pair in Unstructured(len(term.effects)).pairs])
            if np.linalg.eigvalsh(matrix(values))[0] < -1e-6 * values.max():
                raise InputError(f"The held variances of {name} imply a correlation beyond ±1. Correct them.")
        elif held and not isinstance(term.covariance, Unstructured):
            raise InputError(f"The factor-analytic term {name} can only be held whole. Hold all of it, or drop `rank`.")
    return replace(specification, held=tuple((*place, value) for place, value in found.items()))
