"""Send simulated observations through the product, and count how often each interval holds its target."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from genoval.models.components import Components
from genoval.models.fit import fit_design
from genoval.models.predictand import predictands
from genoval.validation.comparison import draw_count
from genoval.validation.lr.comparison import paired_differences
from genoval.validation.lr.focal import Focal
from genoval.validation.lr.intervals import approx, boot, calibrated, exact
from genoval.validation.lr.moments import centred
from genoval.validation.lr.question import Question, losing_all_records
from genoval.validation.lr.runs import Runs
from genoval.validation.lr.statistics import Sample, estimates

LEVEL = 0.95
BOOT_DRAWS, RESAMPLES = 500, 400
BY_THEORY = {"bias": 0.0, "dispersion": 1.0}


class Tally:
    """Every interval's limits in every draw. Draws without one are counted apart."""

    def __init__(self):
        self.limits, self.failures = defaultdict(list), 0

    def add(self, interval, statistic, lower, upper):
        self.limits[interval, statistic].append((lower, upper))

    def fail(self):
        """A draw whose fit was refused has no interval at all."""
        self.failures += 1

    def rows(self, targets):
        for (interval, statistic), limits in self.limits.items():
            lower, upper = np.array(limits + [(np.nan, np.nan)] * self.failures, dtype=float).T
            target = 0.0 if interval == "unflagged" else targets[statistic]
            yield {
                "interval": interval,
                "statistic": statistic,
                "target": round(float(target), 4),
                "draws": len(lower),
                "covered": np.sum((lower <= target) & (target <= upper)),
                "too_low": np.sum(upper < target),
                "too_high": np.sum(lower > target),
                "undefined": np.sum(np.isnan(lower + upper)),
            }


class Split:
    """A model whose last generation loses its records, and what to validate in it."""

    def __init__(self, model, effect=None, trait=0, base=None):
        self.frame, self.design = model.frame, model.design
        generation = model.records["generation"].to_numpy()[self.design.record]
        self.removed = generation == generation.max()
        values, (animals, ids) = predictands(self.design, effect)[trait], self.frame.records.everyone
        focal = values.ids[losing_all_records(values.carriers(), self.removed)]
        self.families = pd.factorize(animals["sire"].groupby(ids).first()[focal])[0]
        base = None if base is None else ids[animals["generation"] == base].unique()
        self.question = Question(effect, self.design.traits[trait], focal, "data", base)

    def fit(self, variances, y=None, seed=0):
        """At the given variances, or by REML if they are None."""
        design = self.design
        if y is not None:
            design = replace(design, y=y) if design.is_threshold else design.with_observations(y, design.weights)
        runs = Runs.without(fit_design(design, variances), self.removed)
        return Focal.all_of(self.frame, runs, [self.question], seed)[0]


def columns(focal, observations):
    """A sample for each column of observations, without fitting again."""
    drawn = focal.sample(focal.runs.solve(observations))
    variances = focal.variances_after(drawn.whole)
    return [replace(drawn.column(draw), focal_variance=own) for draw, own in enumerate(variances)]


def pooled(samples):
    """Each statistic from its sums of squares and products averaged over the draws."""
    partial, whole, adjusted = (
        np.concatenate([centred(getattr(sample, name)) for sample in samples])
        for name in ("partial", "whole", "adjusted")
    )
    focal_variance, heritability = np.mean([(s.focal_variance, s.heritability) for s in samples], axis=0)
    bias = np.mean([estimates(sample)["bias"] for sample in samples])
    return estimates(Sample(partial, whole, adjusted, focal_variance, heritability)) | {"bias": bias}


def count_intervals(tally, split, focal, samples, random, default_only=False):
    """`unflagged` holds 0 unless the report would flag the statistic."""
    runs, undefined = focal.runs, focal.undefined
    reliabilities = [run.reliabilities(focal.values) for run in (runs.partial, runs.whole)]
    for draw, sample in enumerate(samples):
        spread = focal.sampling_moments(sample.partial)
        found = {"calibrated": calibrated(sample, spread, LEVEL)}
        flags = {name: np.array(found["calibrated"][name][1:]) - target for name, target in BY_THEORY.items()}
        flags |= {name: (0, test.p_value - (1 - LEVEL)) for name, test in focal.tests(sample).items()}
        for name, limits in flags.items():
            tally.add("unflagged", name, *((0, 0) if name in undefined else limits))
        if default_only:
            continue
        found["exact"] = exact(sample, spread, LEVEL)
        found["approx"] = approx(sample, *reliabilities, focal.genetic_variance, LEVEL)
        if draw < BOOT_DRAWS:
            seed = random.integers(2**32)
            found["boot"] = boot(sample, LEVEL, RESAMPLES, seed)
            found["family boot"] = boot(sample, LEVEL, RESAMPLES, seed, split.families)
        for kind, intervals in found.items():
            for name, interval in intervals.items():
                tally.add(kind, name, *((np.nan, np.nan) if name in undefined else interval[1:]))


def count_heritability(tally, whole):
    if whole.estimation:
        row = Components(whole).heritability_table(LEVEL).iloc[0]
        tally.add("heritability", "heritability", row["lower"], row["upper"])


def count_differences(tally, focals, observations, random):
    """As in `validate`, each column's likelier model gives the adjusted phenotypes and the spread."""
    systems = [focal.runs.whole.system for focal in focals]
    deviances = [
        s.log_determinant + np.einsum("ij,ij->j", observations, s.solve(observations).projected) for s in systems
    ]
    judges, samples = np.argmin(deviances, axis=0), [columns(focal, observations) for focal in focals]
    for judge in np.unique(judges):
        draws = systems[judge].draw(draw_count(len(observations)), random)
        drawn = [focal.sample(focal.runs.solve(draws)) for focal in focals]
        for column in np.flatnonzero(judges == judge):
            pairs = [(own[column], simulated) for own, simulated in zip(samples, drawn, strict=True)]
            for row in paired_differences(*pairs, pairs[judge], LEVEL).itertuples():
                tally.add("paired", row.statistic, row.lower, row.upper)
