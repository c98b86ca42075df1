"""What a model says about some focal individuals, in a whole and a partial fit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from genoval.common.arrays import Floats, Mask
from genoval.common.errors import some
from genoval.common.findings import Note
from genoval.models.fit import fit_without
from genoval.models.predictand import Predictand, Target, named_combinations
from genoval.models.predictor import Predictor
from genoval.models.solvers.system import Solution
from genoval.validation.lr.intervals import SamplingMoments
from genoval.validation.lr.moments import Moments, centred
from genoval.validation.lr.phenotypes import AdjustedPhenotypes
from genoval.validation.lr.question import Question, losing_all_records
from genoval.validation.lr.statistics import STATISTICS, Sample

NEEDS_BASE = "With unknown-parent groups the bias needs a base group. Give one with `base` (--base)."


@dataclass(frozen=True, eq=False)
class Runs:
    """Two fits with the same relationships and variances. The partial one lacks the `removed` observations."""

    whole: Predictor
    partial: Predictor
    removed: Mask

    @classmethod
    def without(cls, whole: Predictor, removed: Mask) -> "Runs":
        return cls(whole, fit_without(whole, removed), removed)

    def solve(self, observations: Floats) -> tuple[Solution, Solution]:
        return self.whole.system.solve(observations), self.partial.system.solve(observations[~self.removed])

    @property
    def notes(self) -> list[Note]:
        whole, partial = self.whole.design.columns, self.partial.design.columns
        if (lost := whole.names[whole.kept & ~partial.kept]).empty:
            return []
        # If the emptied level was the one held at zero, another is dropped in its place. Name the cause.
        emptied = (abs(whole.matrix).sum(axis=0) > 0) & (abs(partial.matrix).sum(axis=0) == 0)
        names = (whole.names[emptied] if emptied.sum() >= len(lost) else lost)["coefficient"].unique()
        text = (
            f"The partial data cannot estimate {some(names)}, so the partial fit drops it. In the whole fit it "
            "absorbs any shift that its removed records share, and the bias cannot detect such a shift."
        )
        return [Note(text, "absorbed-shift")]


@dataclass(frozen=True, eq=False)
class Focal:
    runs: Runs
    values: Predictand
    base: Predictand | None = None
    variance_choice: str | float = "relationship"
    seed: int = 0

    @classmethod
    def of(cls, runs: Runs, question: Question, seed: int) -> "Focal":
        design = runs.whole.design
        (combination,) = (c for c in named_combinations(design, question.effect) if c.trait == question.trait)
        base = None if question.base is None else Predictand.of(design, combination, question.base)
        return cls(runs, Predictand.of(design, combination, question.ids), base, question.focal_variance, seed)

    def within(self, rows: Mask) -> "Focal":
        return replace(self, values=self.values.within(rows))

    @cached_property
    def genetic_variance(self) -> float:
        return sum(self.values.scales(self.runs.whole.variances).values())

    @cached_property
    def mean_variance(self) -> float:
        return self.values.mean_variance(self.runs.whole.variances)

    @cached_property
    def focal_variance(self) -> float:
        if not isinstance(self.variance_choice, str):
            return float(self.variance_choice)
        if self.variance_choice == "inbreeding":
            return 2 * self.genetic_variance - self.mean_variance  # the diagonal is 1 + F
        return self.mean_variance - self.values.variance_of_mean(self.runs.whole.variances)

    @cached_property
    def phenotypes(self) -> AdjustedPhenotypes:
        whole = self.runs.whole
        informative = True if whole.liability is None else whole.liability.informative
        return AdjustedPhenotypes(self.values, whole.variances, self.runs.removed, informative)

    @cached_property
    def moments(self) -> Moments:
        adjusted = None if self.phenotypes.why_undefined else self.phenotypes.target
        return Moments(
            self.runs.whole, self.runs.partial, self.values.target, adjusted, self.phenotypes.recorded, self.seed
        )

    @cached_property
    def _level(self) -> Target:
        """The focal mean, less the base group's."""
        sides = [(self.values, 1.0)] + ([] if self.base is None else [(self.base, -1.0)])
        weights = np.concatenate([np.full(len(side), sign / len(side)) for side, sign in sides])
        ids = self.values.ids if self.base is None else self.values.ids.append(self.base.ids)
        both = self.values if self.base is None else Predictand.of(self.values.design, self.values.combination, ids)
        return both.target.combined(sparse.csr_array(weights[None]))

    @cached_property
    def unknown_groups(self) -> list[str]:
        """The unknown-parent groups whose differences among the focal individuals the partial data lack."""
        columns, fixed = self.runs.partial.design.columns, self.values.target.fixed
        if fixed is None:
            return []
        differences = fixed[1:] - fixed[:-1]
        if not (lacking := ~columns.estimable(differences)).any():
            return []
        involved = np.unique(differences[lacking].indices)
        unrecorded = involved[abs(columns.matrix).sum(axis=0)[involved] == 0]
        return list(columns.names["coefficient"].iloc[unrecorded if len(unrecorded) else involved].unique())

    @cached_property
    def undefined(self) -> dict[str, str]:
        """The statistics that do not exist here, each with the reason."""
        reasons = {"predictivity": self.phenotypes.why_undefined} if self.phenotypes.why_undefined else {}
        traces, tiny = self.moments.update.mean(), 1e-9 * len(self.values) * self.mean_variance
        if self._has_no_variance:
            reasons |= dict.fromkeys(
                STATISTICS[1:], "The variance of this effect is zero, so there is nothing to predict."
            )
        elif self.unknown_groups:
            why = f"The partial data cannot estimate the unknown-parent groups {some(self.unknown_groups)}."
            reasons |= dict.fromkeys(STATISTICS[1:], f"{why} Merge them with groups that have records.")
        elif traces.a <= tiny:
            reasons |= dict.fromkeys(STATISTICS[1:], "The partial data say nothing about how these individuals differ.")
        elif traces.b <= tiny:
            reasons |= dict.fromkeys(STATISTICS, "The removed records say nothing new about these individuals.")
        if (fixed := self._level.fixed) is not None and self.base is None:
            reasons["bias"] = NEEDS_BASE
        elif fixed is not None and not self.runs.partial.design.columns.estimable(fixed)[0]:
            why = "The partial data cannot estimate the unknown-parent groups"
            reasons["bias"] = f"{why} in which the focal and base individuals differ."
        return reasons

    @property
    def _has_no_variance(self) -> bool:
        """A variance of zero is held a little above it, whether it was estimated or given."""
        whole, combination = self.runs.whole, self.values.combination
        if whole.estimation:
            terms = {effect: whole.design.term_of(effect).stated for effect in combination.weights}
            return all(whole.estimation.is_at_boundary(t.name).diagonal()[t.effects.index(e)] for e, t in terms.items())
        trait = whole.design.traits.index(combination.leading.trait)
        residual = whole.variances.residual[trait, trait] / whole.design.weights.mean()
        return not combination.is_slope and self.mean_variance < 1e-5 * residual

    def sample(self, solutions: tuple[Solution, Solution] | None = None) -> Sample:
        """The fits' own predictions; or, given both runs' solutions for other observations, a column for each."""
        whole, partial, target = self.runs.whole, self.runs.partial, self.values.target
        of_whole, of_partial = solutions or (None, None)
        sample = Sample(partial.predict(target, of_partial), whole.predict(target, of_whole), None, self.focal_variance)
        if not self.phenotypes.why_undefined:
            adjusted = np.full(sample.whole.shape, np.nan)
            adjusted[self.phenotypes.recorded] = whole.predict(self.phenotypes.target, of_whole)
            sample = replace(sample, adjusted=adjusted, heritability=self.phenotypes.heritability)
        if self.base is not None:
            shift = partial.predict(self.base.target, of_partial) - whole.predict(self.base.target, of_whole)
            sample = replace(sample, base_shift=shift.mean(axis=0))
        return sample if solutions else sample.column(0)

    def _update_variance(self, contrast: Target) -> float:
        """k'(Cp − Cw)k, from one more right-hand side in each run."""
        whole, partial = (
            run.covariance_times(contrast, np.ones((1, 1))).item() - run.fixed_part_errors(contrast).item()
            for run in (self.runs.whole, self.runs.partial)
        )
        return max(whole - partial, 0.0)

    @cached_property
    def _bias_variance(self) -> float:
        return self._update_variance(self._level)

    def sampling_moments(self, partial_predictions: Floats) -> SamplingMoments:
        p, phenotypes = centred(partial_predictions), self.moments.phenotypes
        slope = self._update_variance(self.values.target.combined(sparse.csr_array(p[None] / ((p @ p) or 1))))
        return SamplingMoments(
            self._bias_variance, slope, self.moments.update.mean(), phenotypes.mean() if phenotypes else None
        )

    @property
    def notes(self) -> list[Note]:
        notes, removed = [], self.runs.removed
        if not 0.7 < (diagonal := self.mean_variance / self.genetic_variance) < 1.4:
            text = (
                f"The focal individuals' relationship with themselves averages {diagonal:.2g}, not 1, so the "
                "heritability is not on their scale. Read predictivity against its expected value rather than as "
                "an accuracy."
            )
            notes.append(Note(text, "off-scale"))
        # A rule such as sex == 'M' picks the old males too, which is seldom meant.
        young, old = (losing_all_records(self.values.carriers(), rows).sum() for rows in (removed, ~removed))
        if young and old:
            text = (
                f"{young} focal individuals lose all their records, but {old} keep all theirs, which flatters the "
                "statistics. If only the former were meant, narrow `focal` (--focal) to them."
            )
            notes.append(Note(text, "mixed-focal"))
        return notes
