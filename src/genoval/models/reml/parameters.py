"""The variances as a vector θ, in units that make it of order one whatever the traits' units."""

from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import lsmr

from genoval.common.arrays import Floats, Mask
from genoval.common.errors import ModelError
from genoval.models.design import Design, Variances
from genoval.terms.covariance import floor
from genoval.terms.specification import RESIDUAL


class Parameters:
    """Those of every term that is not `held`, as far as the records say anything about them."""

    def __init__(self, design: Design, held: dict[str, Floats] | None = None) -> None:
        self.design, self.held, self.terms = design, held or {}, design.specification.covariances
        free = [name for name in self.terms if name not in self.held]
        self.structures = {name: self.terms[name].covariance.restricted(self._informed(name)) for name in free}
        self.labels = []
        for name, structure in self.structures.items():
            for component, *traits in (self.terms[name].label(*pair) for pair in structure.pairs):
                self.labels.append(component + f" of {' with '.join(dict.fromkeys(traits))}" * (len(design.traits) > 1))

    def _informed(self, name: str) -> Mask:
        """Traits never recorded together have no residual covariance; nor have effects never met in one level."""
        if name == RESIDUAL:
            return self.design.residual.patterns.T @ self.design.residual.patterns
        term = self.design.terms[name]
        counts = np.column_stack([term.record_counts(effect) > 0 for effect in term.effects])
        return (counts.T @ counts) | term.is_related

    @cached_property
    def _phenotypic(self) -> tuple[Floats, Floats]:
        """The traits' variances and correlations after ordinary least squares on the fixed effects."""
        design = self.design
        X = design.X @ sparse.diags_array(1 / np.sqrt(design.X.power(2).sum(axis=0)))
        records = np.unique(design.record, return_inverse=True)[1]
        table = np.zeros((records.max() + 1, len(design.traits)))
        variances = np.zeros(len(design.traits))
        for trait, name in enumerate(design.traits):
            has = design.trait == trait
            y, own = design.y[has], X[has]
            freedom = len(y) - np.count_nonzero(own.power(2).sum(axis=0))
            left = y - own @ lsmr(own, y, atol=1e-12, btol=1e-12, maxiter=60)[0] if own.nnz else y
            if freedom < 1 or left @ left <= 1e-22 * (y @ y):
                raise ModelError(
                    f"Nothing is left of {name} once its fixed effects are fitted ({len(y)} records, "
                    f"{len(y) - freedom} fixed columns). Check that it varies, or drop a fixed term."
                )
            table[records[has], trait], variances[trait] = left / np.linalg.norm(left), left @ left / freedom
        return variances, table.T @ table

    @cached_property
    def units(self) -> Variances:
        """For each entry, the size at which its effect alone would account for the trait's variance."""
        design, variances, sizes = self.design, self._phenotypic[0], {}
        for name, term in design.terms.items():
            diagonal, sizes[name] = term.relationship.diagonal(), np.empty(len(term.effects))
            for position, effect in enumerate(term.effects):
                squares = term.incidence[:, position :: len(term.effects)].power(2)
                if not (spread := (squares @ diagonal)[design.of_trait(effect.trait)].mean()) > 0:
                    raise ModelError(f"No record of {effect.trait} carries the term {effect.name}. Drop it.")
                sizes[name][position] = variances[design.traits.index(effect.trait)] / spread
        sizes[RESIDUAL] = variances * np.bincount(design.trait) / np.bincount(design.trait, 1 / design.weights)
        return Variances({name: np.sqrt(np.outer(size, size)) for name, size in sizes.items()})

    def start(self) -> Floats:
        """60% residual and the rest shared out, each effect correlated across traits as the phenotypes are."""
        theta = []
        for name, structure in self.structures.items():
            effects = self.terms[name].effects
            traits, names = [self.design.traits.index(e.trait) for e in effects], np.array([e.name for e in effects])
            correlation = 0.9 * self._phenotypic[1][np.ix_(traits, traits)] * np.equal.outer(names, names)
            np.fill_diagonal(correlation, 1)
            share = 0.6 if name == RESIDUAL else 0.4 / len(self.design.terms) / len(set(names))
            theta.append(structure.start(share * correlation))
        return np.concatenate(theta)

    def _parts(self, theta: Floats) -> dict[str, Floats]:
        ends = np.cumsum([len(structure.pairs) for structure in self.structures.values()])
        return dict(zip(self.structures, np.split(theta, ends[:-1]), strict=True))

    def _standardized(self, theta: Floats) -> dict[str, Floats]:
        return {name: self.structures[name].matrix(own) for name, own in self._parts(theta).items()}

    def variances(self, theta: Floats) -> Variances:
        free = {name: matrix * self.units[name] for name, matrix in self._standardized(theta).items()}
        return Variances({name: (free | self.held)[name] for name in self.terms})

    def directions(self, theta: Floats) -> dict[str, Floats]:
        """For each term, the derivatives of its matrix by its parameters."""
        return {
            name: self.structures[name].derivatives(own) * self.units[name] for name, own in self._parts(theta).items()
        }

    def constraints(self, theta: Floats) -> tuple[Floats, Floats]:
        """Those of all the structures, as one block-diagonal matrix."""
        rooms, bases = zip(*(self.structures[n].constraints(own) for n, own in self._parts(theta).items()), strict=True)
        basis, first, corner = np.zeros((len(theta), *(room := linalg.block_diag(*rooms)).shape)), 0, 0
        for own in bases:
            basis[first : first + len(own), corner : corner + own.shape[1], corner : corner + own.shape[1]] = own
            first, corner = first + len(own), corner + own.shape[1]
        return room, basis

    def changes(self, theta: Floats, step: Floats) -> Floats:
        """Each step relative to the variances that it moves; near zero, relative to a hundredth of the trait's."""
        relative = []
        for name, own in self._parts(theta).items():
            sizes = np.sqrt(np.maximum(self.structures[name].matrix(own).diagonal(), 0.01))
            relative.append(np.abs(self.structures[name].derivatives(own) / np.outer(sizes, sizes)).max(axis=(1, 2)))
        return np.abs(step) * np.concatenate(relative)

    def at_boundary(self, theta: Floats) -> dict[str, Mask]:
        """Stated variances that are zero, and the covariances of a matrix that is singular."""
        masks = {name: np.zeros((len(term.effects),) * 2, dtype=bool) for name, term in self.terms.items()}
        for name, matrix in self._standardized(theta).items():
            edge = floor(matrix) + 3e-6
            zero = matrix.diagonal() < edge
            if name != RESIDUAL:
                zero = (self.design.terms[name].coding != 0) @ ~zero == 0
            smallest = np.linalg.eigvalsh(matrix[np.ix_(~zero, ~zero)]).min(initial=1)
            masks[name] = zero | zero[:, None] | ((smallest < edge) & ~np.eye(len(zero), dtype=bool))
        return masks
