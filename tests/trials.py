"""Small plant trials, and a twin that builds V for them from the data frame, entry by entry."""

import numpy as np
import pandas as pd
from designs import additive, families, markers
from scipy.optimize import minimize

import genoval as gv


def relationship(kind, count=60):
    """With ids L1, L2 and so on: genomic for the dense solver, and a pedigree for the sparse one."""
    if kind == "genomic":
        return gv.genomic_relationship(markers([f"L{n + 1}" for n in range(count)], 80))
    table = families(count // 3, 3, sires=3)
    return additive(table[["id", "sire", "dam"]].map(lambda n: f"L{n}" if n else "0"))


def among(relationship, rows, columns=None):
    return relationship.to_frame().loc[list(rows), list(rows if columns is None else columns)].to_numpy()


def same(labels):
    return np.equal.outer(np.asarray(labels), np.asarray(labels))


def drawn(V, seed=1):
    return 10 + np.linalg.cholesky(V) @ np.random.default_rng(seed).standard_normal(len(V))


def hybrids(K, count=150):
    random = np.random.default_rng(0)
    grid = pd.MultiIndex.from_product([K.ids[-30:-15], K.ids[-15:]], names=["female", "male"]).to_frame(index=False)
    table = grid.sample(count, random_state=random).reset_index(drop=True)
    table = pd.concat([table, table[:60]], ignore_index=True).assign(year=lambda t: np.where(t.index % 150 < 110, 1, 2))
    F, M = among(K, table["female"]), among(K, table["male"])
    return table.assign(y=drawn(2 * F + M + F * M + np.eye(len(table))))


def in_environments(K, environments=3, share=0.8, repeats=2, seed=1):
    random, names = np.random.default_rng(0), [f"E{n + 1}" for n in range(environments)]
    grid = pd.MultiIndex.from_product([K.ids[:-3], names], names=["id", "env"]).to_frame(index=False)
    table = pd.concat([grid.sample(frac=share, random_state=random)] * repeats, ignore_index=True)
    place = pd.Index(names).get_indexer(table["env"])
    loadings = np.linspace(0.6, 1.4, environments)[place]
    V = among(K, table["id"]) * (np.outer(loadings, loadings) + 0.6 * same(place)) + np.diag(0.5 + place / 3)
    return table.assign(y=drawn(V, seed) + place, x=random.uniform(5, 305, len(table)))


class Twin:
    """`covariance` gives V from a vector of parameters. REML is a general optimiser on the textbook likelihood."""

    def __init__(self, y, X, covariance):
        self.y, self.X, self.covariance = np.asarray(y), np.asarray(X, dtype=float), covariance

    def projection(self, theta):
        inverse = np.linalg.inv(self.covariance(theta))
        weighted = inverse @ self.X
        return inverse - weighted @ np.linalg.solve(self.X.T @ weighted, weighted.T)

    def log_likelihood(self, theta):
        factor = np.linalg.cholesky(self.covariance(theta))
        white = np.linalg.solve(factor, np.column_stack([self.X, self.y]))
        diagonal = np.abs(np.linalg.qr(white, mode="r").diagonal())
        determinant = 2 * np.log(factor.diagonal()).sum() + 2 * np.log(diagonal[:-1]).sum()
        return -((len(self.y) - self.X.shape[1]) * np.log(2 * np.pi) + determinant + diagonal[-1] ** 2) / 2

    def gradient(self, theta):
        """V is at most quadratic in the parameters, so central differences of it are exact."""
        P = self.projection(theta)
        slope = (np.outer(P @ self.y, P @ self.y) - P) / 2
        steps = np.eye(len(theta))
        return np.array([np.vdot(slope, self.covariance(theta + d) - self.covariance(theta - d)) / 2 for d in steps])

    def estimates(self, start):
        found = minimize(
            lambda t: -self.log_likelihood(t), start, jac=lambda t: -self.gradient(t), options={"gtol": 1e-6}
        )
        return found.x

    def predictions(self, theta, with_records, prior):
        """BLUPs and their reliabilities, from the covariances of what is predicted with the records."""
        P = self.projection(theta)
        return with_records @ P @ self.y, ((with_records @ P) * with_records).sum(axis=1) / prior
