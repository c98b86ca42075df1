"""Whole breeding programmes with known true values. They share no code with genoval."""

import numpy as np
import pandas as pd
from scipy.linalg import solve

MORGANS, QTL = 10, 300
ANCESTORS, SEGMENTS = 8, 40  # with markers, founders are mosaics of a few haplotypes, so that markers tag the QTL


class Programme:
    """Discrete generations. Each has 10 sires, and a dam for every four offspring, who is mated to one of them.

    `select` chooses the parents by BLUP with "pedigree", "genomic" or "single-step" relationships, or else at random.
    In single-step the first two generations are not genotyped. No QTL is a marker.
    """

    def __init__(self, random, select=None, markers=0, heritability=0.3, litter=0.0, size=200, generations=5):
        self.random, self.size, self.heritability, self.litter = random, size, heritability, litter
        self.is_qtl = random.permutation(markers + QTL) < QTL
        self.frequencies = random.uniform(0.1, 0.9, markers + QTL)
        self.ancestors = random.random((ANCESTORS, markers + QTL)) < self.frequencies if markers else None
        if markers:
            self.frequencies = self.ancestors.mean(axis=0)
        self.effects = random.normal(size=QTL)
        self.effects *= np.sqrt(
            heritability / (2 * self.effects**2 @ (self.frequencies * (1 - self.frequencies))[self.is_qtl])
        )
        self.haplotypes = self.unrelated(size)
        self.parents, self.calls = np.full((size, 2), -1), self.haplotypes.sum(axis=1, dtype=np.int8)
        self.y = self.records(self.calls, np.arange(size))
        for generation in range(1, generations):
            merit = (self.blup(select) if select else random.random(len(self.y)))[-size:]
            sires, dams = (2 * np.argsort(-merit[sex::2])[:count] + sex for sex, count in ((0, 10), (1, size // 4)))
            pairs = np.column_stack([np.resize(sires, len(dams)), random.permutation(dams)]).repeat(4, axis=0)
            self.haplotypes = np.stack([self.gametes(self.haplotypes[parents]) for parents in pairs.T], axis=1)
            calls = self.haplotypes.sum(axis=1, dtype=np.int8)
            self.parents = np.vstack([self.parents, pairs + (generation - 1) * size])
            self.calls, self.y = np.vstack([self.calls, calls]), np.append(self.y, self.records(calls, pairs[:, 1]))
        self.true = self.values(self.calls)
        self.table = pd.DataFrame(
            {"id": np.arange(len(self.y)) + 1, "sire": self.parents[:, 0] + 1, "dam": self.parents[:, 1] + 1}
        )
        self.table = self.table.assign(young=np.arange(len(self.y)) >= len(self.y) - size, y=self.y)

    def unrelated(self, count):
        if self.ancestors is None:
            return self.random.random((count, 2, len(self.frequencies)), np.float32) < self.frequencies
        segments = np.array_split(self.ancestors, SEGMENTS, axis=1)
        return np.concatenate([own[self.random.integers(ANCESTORS, size=(count, 2))] for own in segments], axis=2)

    def gametes(self, pairs):
        loci = len(self.frequencies)
        switches = np.zeros((len(pairs), loci), dtype=bool)
        switches.ravel()[self.random.integers(switches.size, size=self.random.poisson(MORGANS * len(pairs)))] = True
        switches[:, :: loci // MORGANS] = self.random.random((len(pairs), MORGANS)) < 0.5
        return np.where(np.logical_xor.accumulate(switches, axis=1), pairs[:, 0], pairs[:, 1])

    def values(self, calls):
        return (calls[:, self.is_qtl] - 2 * self.frequencies[self.is_qtl]) @ self.effects

    def noise(self, count, variance=None):
        return self.random.normal(
            0, np.sqrt(1 - self.heritability - self.litter if variance is None else variance), count
        )

    def records(self, calls, dams):
        return self.values(calls) + self.noise(len(calls)) + self.noise(self.size, self.litter)[dams]

    def genotypes(self):
        return pd.DataFrame(self.calls[:, ~self.is_qtl], np.arange(len(self.calls)) + 1)

    def relationships(self, kind):
        if kind != "pedigree":
            first = 2 * self.size if kind == "single-step" else 0
            frequencies = self.frequencies[~self.is_qtl].astype(np.float32)
            Z = self.calls[first:, ~self.is_qtl] - 2 * frequencies
            G = Z @ Z.T / (2 * frequencies @ (1 - frequencies))
            if kind == "genomic":
                return G
        A = np.eye(len(self.y))
        for start in range(self.size, len(A), self.size):
            own, (sires, dams) = slice(start, start + self.size), self.parents[start : start + self.size].T
            A[own, :start] = (A[sires, :start] + A[dams, :start]) / 2
            A[:start, own] = A[own, :start].T
            A[own, own] = (A[sires, own] + A[dams, own]) / 2
            np.fill_diagonal(A[own, own], 1 + A[sires, dams] / 2)
        if kind == "pedigree" or not len(G):
            return A
        regression = solve(A[first:, first:], A[first:], assume_a="pos")
        return A + regression.T @ (0.95 * (G - A[first:, first:])) @ regression

    def blup(self, kind):
        K = self.relationships(kind)
        V = K + (1 - self.heritability) / self.heritability * np.eye(len(K))
        of_y, of_one = solve(V, np.column_stack([self.y, np.ones(len(V))]), assume_a="pos").T
        return K @ (of_y - of_one * of_y.sum() / of_one.sum())

    def swapped(self, share):
        """For each individual, whose records and true value go under its id. Only the young are mixed up."""
        order = np.arange(len(self.y))
        chosen = self.random.choice(order[-self.size :], round(share * self.size), replace=False)
        order[chosen] = np.roll(chosen, 1)
        return order
