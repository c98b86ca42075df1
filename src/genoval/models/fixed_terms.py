"""Sparse columns for fixed terms, coded and named as R's model.matrix does with treatment contrasts."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from genoval.common.arrays import Integers
from genoval.common.ids import as_ids
from genoval.terms.expressions import label
from genoval.terms.specification import Product
from genoval.terms.variables import Value, is_factor

Name = list[tuple[int, str]]  # a coefficient's parts, each with its place in the term


class FixedTerm(NamedTuple):
    label: str
    kind: str
    matrix: sparse.csr_array
    coefficients: list[str]
    levels: int


def build_terms(terms: list[Product], values: dict[str, Value], rows: Integers) -> list[FixedTerm]:
    """`values` holds each factor for all records, and `rows` picks the complete ones."""
    built, spanned = [], {frozenset(term) for term in terms}
    for term in terms:
        # Each row falls in one cell of the term's factors, and has a value for each product of its covariates.
        cell, counted = np.zeros(len(rows), dtype=np.int64), np.ones(len(rows), dtype=bool)
        cell_names: list[Name] = [[]]
        products: list[tuple[Name, np.ndarray]] = [([], np.ones(len(rows)))]
        for place, factor in enumerate(term):
            value, name = values[factor].iloc[rows], label(factor)
            if is_factor(value):
                value = value.cat.remove_unused_categories()
                levels, codes = as_ids(value.cat.categories).to_numpy(), value.cat.codes.to_numpy()
                margin = frozenset(term) - {factor}
                if margin in spanned:
                    counted &= codes > 0
                elif not margin:
                    spanned.add(margin)  # without an intercept, the first factor stands in for it
                seen, cell = np.unique(cell * len(levels) + codes, return_inverse=True)
                cell_names = [[*cell_names[s // len(levels)], (place, name + levels[s % len(levels)])] for s in seen]
            else:
                parts = value.items() if isinstance(value, pd.DataFrame) else [("", value)]
                products = [
                    ([*n, (place, f"{name}{part}")], p * x.to_numpy()) for part, x in parts for n, p in products
                ]
        used, position = np.unique(cell[counted], return_inverse=True)
        where, shape = (np.flatnonzero(counted), position), (len(rows), len(used))
        matrix = sparse.hstack([sparse.csr_array((p[counted], where), shape) for _, p in products], format="csr")
        coefficients = [":".join(text for _, text in sorted(cell_names[c] + n)) for n, _ in products for c in used]
        kinds = dict.fromkeys("factor" if is_factor(values[factor]) else "covariate" for factor in term)
        name, kind = ":".join(map(label, term)) or "(Intercept)", " by ".join(kinds) or "intercept"
        built.append(FixedTerm(name, kind, matrix, coefficients if term else [name], len(cell_names) * len(products)))
    return built
