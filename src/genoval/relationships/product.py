"""The Kronecker product of relationships, as for crosses of two parents or for lines in environments."""

from collections.abc import Sequence
from functools import cached_property, reduce
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genoval.common.arrays import Floats, Integers
from genoval.common.errors import InputError, some
from genoval.linalg.dense_blocks import spans
from genoval.relationships.base import Independent, Precision, Relationship
from genoval.relationships.semidefinite import semidefinite_root

NUMBERS_AT_ONCE = 2**24


class Part(Relationship):
    """A relationship among a few of another's individuals, held as a matrix."""

    def __init__(self, whole: Relationship, ids: pd.Index) -> None:
        self.whole, self.ids = whole, ids
        self.kind, self.has_sparse_inverse = whole.kind, whole.has_sparse_inverse

    @cached_property
    def matrix(self) -> Floats:
        return self.whole.to_frame(self.ids).to_numpy()

    @property
    def dense_core(self) -> int:
        return len(self)

    def diagonal(self) -> Floats:
        return self.matrix.diagonal().copy()

    def multiply(self, vectors: Floats) -> Floats:
        return self.matrix @ vectors

    def block(self, rows: Integers, columns: Integers) -> Floats:
        return self.matrix[rows].take(columns, axis=1)

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        root = semidefinite_root(self.matrix)
        return root @ random.standard_normal((root.shape[1], count))

    def variance_scale(self, positions: Integers) -> float:
        return self.whole.variance_scale(self.whole.ids.get_indexer(self.ids[positions]))

    def precision(self) -> Precision:
        inverse = np.linalg.inv(self.matrix)
        inverse[np.abs(inverse) < 1e-13 * inverse.diagonal().min()] = 0  # the rounding errors of true zeros
        return Precision(sparse.csr_array(inverse + inverse.T) / 2, np.linalg.slogdet(self.matrix)[1])


class ProductRelationship(Relationship):
    """Two cells are related by the product of their levels' relationships in each of the `margins`.

    `cells` has a row for each margin, with each cell's position in it. By default there is every combination.
    """

    def __init__(self, margins: Sequence[Relationship], cells: Integers | None = None) -> None:
        self.margins, self.shape = list(margins), tuple(map(len, margins))
        self.is_complete = cells is None
        self.cells = np.indices(self.shape).reshape(len(margins), -1) if cells is None else cells
        self.kind = " × ".join(own.kind for own in margins)
        self.has_sparse_inverse = self.is_complete and all(own.has_sparse_inverse for own in margins)
        self.ids = joined([own.ids[places] for own, places in zip(margins, self.cells, strict=True)])
        if not self.ids.is_unique:
            raise InputError(
                f"Two combinations of levels are both written {some(self.ids[self.ids.duplicated()], 1)}. "
                "Take the colons out of the ids."
            )

    def with_margins(self, margins: Sequence[Relationship]) -> "ProductRelationship":
        return ProductRelationship(margins, None if self.is_complete else self.cells)

    @property
    def dense_core(self) -> int:
        return prod(own.dense_core or 1 for own in self.margins)

    def diagonal(self) -> Floats:
        return np.prod([own.diagonal()[places] for own, places in zip(self.margins, self.cells, strict=True)], axis=0)

    def variance_scale(self, positions: Integers) -> float:
        pairs = zip(self.margins, self.cells, strict=True)
        return prod(own.variance_scale(np.unique(places[positions])) for own, places in pairs)

    def multiply(self, vectors: Floats) -> Floats:
        """One margin at a time, on the table of all combinations."""
        product = np.empty(vectors.shape)
        for span in spans(vectors.shape[1], max(NUMBERS_AT_ONCE // prod(self.shape), 1)):
            table = self._as_table(vectors[:, span])
            for axis, margin in enumerate(self.margins):
                table = _along(table, axis, margin.multiply)
            product[:, span] = table.reshape(len(self), -1) if self.is_complete else table[tuple(self.cells)]
        return product

    def _as_table(self, vectors: Floats) -> Floats:
        if self.is_complete:
            return vectors.reshape(*self.shape, -1)
        table = np.zeros((*self.shape, vectors.shape[1]))
        table[tuple(self.cells)] = vectors
        return table

    def block(self, rows: Integers, columns: Integers) -> Floats:
        block, parts = np.empty((len(rows), len(columns))), []
        for margin, places in zip(self.margins, self.cells, strict=True):
            (left, down), (right, across) = (np.unique(places[own], return_inverse=True) for own in (rows, columns))
            parts.append((margin.block(left, right).take(across, axis=1), down))
        for span in spans(len(rows), 16):  # a few rows at a time stay in the cache
            block[span] = reduce(np.multiply, (wide[down[span]] for wide, down in parts))
        return block

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        """Draws from the largest margin, mixed by a root of each of the others."""
        largest, drawn = int(np.argmax(self.shape)), np.empty((len(self), count))
        others = {axis: own for axis, own in enumerate(self.margins) if axis != largest}
        roots = {
            axis: semidefinite_root(own.to_frame().to_numpy())
            for axis, own in others.items()
            if not isinstance(own, Independent)
        }
        widths = [roots[axis].shape[1] if axis in roots else len(own) for axis, own in others.items()]
        for span in spans(count, max(NUMBERS_AT_ONCE // prod(self.shape), 1)):
            table = self.margins[largest].draw(prod(widths) * (span.stop - span.start), random)
            table = np.moveaxis(table.reshape(len(table), *widths, -1), 0, largest)
            for axis, root in roots.items():
                table = _along(table, axis, root.__matmul__)
            drawn[:, span] = table[tuple(self.cells)]
        return drawn

    def precision(self) -> Precision:
        parts = [own.precision() for own in self.margins]
        matrix = reduce(lambda left, right: sparse.kron(left, right, format="csr"), (own.matrix for own in parts))
        return Precision(matrix, sum(own.log_determinant * len(self) / own.matrix.shape[0] for own in parts))

    def sparse_stand_in(self) -> Relationship:
        is_cheap = self.has_sparse_inverse and self.dense_core < 1000
        return self if is_cheap and all(own.sparse_stand_in() is own for own in self.margins) else Independent(self.ids)

    def summary(self) -> dict[str, Any]:
        return {"combinations predicted": len(self)}


def joined(columns: Sequence[pd.Index]) -> pd.Index:
    """The labels of combinations of levels."""
    return columns[0].str.cat(list(columns[1:]), sep=":") if len(columns) > 1 else columns[0]


def sources(relationship: Relationship, levels: Integers) -> list[tuple[Relationship, pd.Index]]:
    """The relationships that one is made of, each with its individuals that some levels involve."""
    if isinstance(relationship, ProductRelationship):
        pairs = zip(relationship.margins, relationship.cells, strict=True)
        return [found for own, places in pairs for found in sources(own, np.unique(places[levels]))]
    return [(relationship.whole if isinstance(relationship, Part) else relationship, relationship.ids[levels])]


def remade(relationship: Relationship, others: dict[Relationship, Relationship]) -> Relationship:
    """The same, made of other sources."""
    if isinstance(relationship, ProductRelationship):
        return relationship.with_margins([remade(own, others) for own in relationship.margins])
    return (
        Part(others[relationship.whole], relationship.ids) if isinstance(relationship, Part) else others[relationship]
    )


def _along(table: Floats, axis: int, multiply: Any) -> Floats:
    moved = np.moveaxis(table, axis, 0)
    product = multiply(np.ascontiguousarray(moved).reshape(len(moved), -1))
    return np.moveaxis(product.reshape(-1, *moved.shape[1:]), 0, axis)
