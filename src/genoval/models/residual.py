"""The residual covariance R: one block for each record, over the traits that it has, divided by its weight."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from genoval.common.arrays import Floats, Integers


class Residual:
    def __init__(self, record: Integers, trait: Integers, weights: Floats, trait_count: int) -> None:
        self.trait, self.weights, self.trait_count = trait, weights, trait_count
        _, first, block, sizes = np.unique(record, return_index=True, return_inverse=True, return_counts=True)
        self.indptr = np.concatenate([[0], np.cumsum(sizes[block])])
        # Every pair of observations within a record: the non-zero entries of R and of its inverse.
        self.rows = np.repeat(np.arange(len(record)), sizes[block])
        self.columns = first[block][self.rows] + np.arange(len(self.rows)) - self.indptr[self.rows]
        self.scale = 1 / np.sqrt(weights[self.rows] * weights[self.columns])

        observed = np.zeros((len(first), trait_count), dtype=bool)
        observed[block, trait] = True
        packed = np.packbits(observed, axis=1)
        keys = packed[:, 0] if packed.shape[1] == 1 else packed.view(f"V{packed.shape[1]}").ravel()
        _, examples, pattern, self.pattern_counts = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        self.patterns = observed[examples]
        self.pair_pattern = pattern[block][self.rows]

    def with_entries(self, values: Floats) -> sparse.csr_array:
        return sparse.csr_array((values, self.columns, self.indptr), shape=(len(self.trait), len(self.trait)))

    def covariance(self, between_traits: Floats) -> sparse.csr_array:
        return self.with_entries(between_traits[self.trait[self.rows], self.trait[self.columns]] * self.scale)

    def precision(self, between_traits: Floats) -> sparse.csr_array:
        return self.with_entries(self._by_pattern(np.linalg.inv, between_traits) / self.scale)

    def log_determinant(self, between_traits: Floats) -> float:
        blocks = [np.linalg.slogdet(between_traits[np.ix_(has, has)])[1] for has in self.patterns]
        return float(self.pattern_counts @ blocks - np.log(self.weights).sum())

    def root(self, between_traits: Floats) -> sparse.csr_array:
        """C such that R = CC'."""
        blocks = self._by_pattern(np.linalg.cholesky, between_traits)
        return self.with_entries(blocks / np.sqrt(self.weights[self.rows]))

    def draw(self, between_traits: Floats, count: int, random: np.random.Generator) -> Floats:
        return self.root(between_traits) @ random.standard_normal((len(self.trait), count))

    def sum_by_traits(self, entries: Floats) -> Floats:
        """Σ entries × ∂R/∂R0[a, b] over the pairs, for every a and b."""
        cells = self.trait[self.rows] * self.trait_count + self.trait[self.columns]
        return np.bincount(cells, entries * self.scale, self.trait_count**2).reshape(self.trait_count, -1)

    def _by_pattern(self, function: Callable[[Floats], Floats], between_traits: Floats) -> Floats:
        """A matrix function of each record's block, worked out once for each pattern of missing traits."""
        blocks = np.zeros((len(self.patterns), self.trait_count, self.trait_count))
        for block, has in zip(blocks, self.patterns, strict=True):
            block[np.ix_(has, has)] = function(between_traits[np.ix_(has, has)])
        return blocks[self.pair_pattern, self.trait[self.rows], self.trait[self.columns]]


class WorkingResidual(Residual):
    """For working observations that are a liability plus noise: each variance has an `inflation`, and no covariance.

    So no two records have the same block, whatever their weights.
    """

    def __init__(self, record: Integers, trait: Integers, weights: Floats, trait_count: int, inflation: Floats) -> None:
        super().__init__(record, trait, weights, trait_count)
        self.inflation = np.where(self.rows == self.columns, inflation[self.rows], 1)
        self.places = np.unique(record, return_inverse=True)[1][self.rows], trait[self.rows], trait[self.columns]

    def covariance(self, between_traits: Floats) -> sparse.csr_array:
        return self.with_entries(super().covariance(between_traits).data * self.inflation)

    def log_determinant(self, between_traits: Floats) -> float:
        return float(np.linalg.slogdet(self._blocks(between_traits))[1].sum() - np.log(self.weights).sum())

    def sum_by_traits(self, entries: Floats) -> Floats:
        return super().sum_by_traits(entries * self.inflation)

    def _by_pattern(self, function: Callable[[Floats], Floats], between_traits: Floats) -> Floats:
        return function(self._blocks(between_traits))[self.places]

    def _blocks(self, between_traits: Floats) -> Floats:
        """One for each record, with the identity in place of the traits that it lacks."""
        blocks = np.tile(np.eye(self.trait_count), (self.pattern_counts.sum(), 1, 1))
        blocks[self.places] = between_traits[self.places[1:]] * self.inflation
        return blocks
