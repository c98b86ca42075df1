"""The scenarios. Each takes a number of draws and a random generator, and gives the rows of its tally."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from coverage_trials import (
    BY_THEORY,
    LEVEL,
    Split,
    Tally,
    columns,
    count_differences,
    count_heritability,
    count_intervals,
    pooled,
)
from scipy.special import ndtri

import genoval as gv
from genoval.models.design import Variances

POPULATION = {"individuals": 600, "generations": 4, "sires": 10, "herds": 5}
FORMULA = "y ~ sex + herd"
HERITABILITY, PREVALENCE = 0.3, 0.25
TARGET_DRAWS = 10_000


def matrices(**blocks):
    return Variances({name: np.atleast_2d(np.array(block, dtype=float)) for name, block in blocks.items()})


def at(heritability):
    return matrices(genetic=heritability, residual=1 - heritability)


TRUE = at(HERITABILITY)
LIABILITY = matrices(genetic=HERITABILITY / (1 - HERITABILITY), residual=1)


@cache
def population():
    return gv.simulate_population(**POPULATION, markers=1000, seed=1)


def records():
    return population().phenotypes.merge(population().pedigree[["id", "sire", "dam"]])


def pedigree(formula=FORMULA, table=None, **options):
    A = gv.pedigree_relationship(population().pedigree)
    return gv.Model(formula, records() if table is None else table, relationship=A, **options)


def genomic():
    G = gv.genomic_relationship(population().genotypes)
    return gv.Model(FORMULA, records(), relationship=G, pedigree=population().pedigree)


def single_step():
    young = gv.simulate_population(**POPULATION, markers=1000, genotyped=225, seed=1)
    A, G = gv.pedigree_relationship(young.pedigree), gv.genomic_relationship(young.genotypes)
    return gv.Model(FORMULA, young.phenotypes, relationship=gv.single_step_relationship(A, G))


def two_traits():
    table = records()
    return pedigree("cbind(y, z) ~ sex + herd", table.assign(z=table["y"].mask(table.index % 3 == 0)))


def repeated():
    table = records()
    return pedigree(f"{FORMULA} + (1|id)", table.loc[table.index.repeat(1 + table.index % 3)], duplicates="keep")


def maternal():
    return pedigree(f"{FORMULA} + maternal(dam) + (1|dam)", records().query("generation > 0"))


def parent_groups():
    table = population().pedigree.copy()
    table.loc[table["generation"] == 0, ["sire", "dam"]] = "founders"
    lost = (table["generation"] > 0) & (table.index % 5 == 0)
    table.loc[lost, "dam"] = np.where(table["generation"][lost] == 1, "early", "late")
    A = gv.pedigree_relationship(table, groups=["founders", "early", "late"])
    return gv.Model(FORMULA, population().phenotypes, relationship=A)


def binary():
    table = records()
    return pedigree("threshold(y) ~ sex + herd", table.assign(y=1 * (table["y"] > table["y"].median())))


def observations(design, variances, draws, random):
    """From the model. The fixed effects, unknown-parent groups included, are the same in every draw."""
    deviations = design.draw(variances, draws, random)[0]
    if not design.is_threshold:
        return deviations + design.X @ np.linspace(1, -0.5, design.X.shape[1])[:, None]
    return 1.0 * (deviations > -ndtri(PREVALENCE) * np.sqrt(sum(variances.values())))


def expected(focal, random):
    whole = focal.runs.whole
    return pooled(columns(focal, observations(whole.design, whole.variances, TARGET_DRAWS, random))) | BY_THEORY


def known(model, variances, draws, random, **question):
    split, tally = Split(model(), **question), Tally()
    focal = split.fit(variances)
    count_intervals(tally, split, focal, columns(focal, observations(split.design, variances, draws, random)), random)
    return tally.rows(expected(focal, random))


def refitted(model, variances, draws, random, reml=True):
    """The targets are those of the true variances, whatever a draw's own estimates."""
    split, tally, at_truth = Split(model()), Tally(), []
    for seed, y in enumerate(observations(split.design, variances, draws, random).T):
        if split.design.is_threshold:  # no formula gives its targets exactly
            at_truth.append(split.fit(variances, y, seed))
        try:
            focal = at_truth[-1] if at_truth and not reml else split.fit(None if reml else variances, y, seed)
        except gv.ModelError:
            tally.fail()
            continue
        count_intervals(tally, split, focal, [focal.sample()], random)
        count_heritability(tally, focal.runs.whole)
    targets = pooled([f.sample() for f in at_truth]) | BY_THEORY if at_truth else expected(split.fit(variances), random)
    return tally.rows(targets | {"heritability": (variances["genetic"] / sum(variances.values())).item()})


def selected(draws, random, reml=False):
    tally, samples = Tally(), []
    for seed in random.integers(2**32, size=draws):
        bred = gv.simulate_population(**POPULATION, markers=0, heritability=HERITABILITY, selection=True, seed=seed)
        split = Split(gv.Model(FORMULA, bred.phenotypes, relationship=gv.pedigree_relationship(bred.pedigree)))
        focal = split.fit(TRUE, seed=seed)
        samples.append(focal.sample())
        focal = split.fit(None, seed=seed) if reml else focal
        count_intervals(tally, split, focal, [focal.sample()], random)
        count_heritability(tally, focal.runs.whole)
    return tally.rows(pooled(samples) | BY_THEORY | {"heritability": HERITABILITY})


def paired(draws, random, reml=False):
    """Genomic minus pedigree, when the genomic model is the true one."""
    splits, tally = [Split(genomic()), Split(pedigree())], Tally()
    given, design = [split.fit(TRUE) for split in splits], splits[0].design
    # The simulated spread is renewed every 100 draws, so that no one set of simulations decides the result.
    for block in np.array_split(observations(design, TRUE, draws, random), draws if reml else draws // 100, axis=1):
        count_differences(tally, [s.fit(None, block[:, 0]) for s in splits] if reml else given, block, random)
    many = observations(design, TRUE, TARGET_DRAWS, random)
    right, wrong = (columns(focal, many) for focal in given)
    wrong = [replace(own, adjusted=true.adjusted) for own, true in zip(wrong, right, strict=True)]
    first, second = pooled(right), pooled(wrong)
    return tally.rows({name: first[name] - second[name] for name in first})


def mistaken(draws, random, assumed=HERITABILITY, formula=FORMULA, shifts=(0, 0, 0, 0)):
    """`shifts` are added to the generations' records, in phenotypic standard deviations."""
    model, tally = pedigree(formula), Tally()
    split, shift = Split(model), np.take(shifts, model.records["generation"])
    focal, y = split.fit(at(assumed)), observations(split.design, TRUE, draws, random) + shift[:, None]
    count_intervals(tally, split, focal, columns(focal, y), random, default_only=True)
    return tally.rows({})


def heldout(call, draws, random, heritability=HERITABILITY, **options):
    """The public call, with REML in each training part. The target is what its predictions score on new records."""
    model, tally = pedigree(), Tally()
    design = model.design
    for _ in range(draws):
        deviations, effects = design.draw(at(heritability), 1, random)
        fixed = design.X @ np.linspace(1, -0.5, design.X.shape[1])
        y, truth = fixed + deviations[:, 0], fixed + design.terms["genetic"].incidence @ effects["genetic"][:, 0]
        drawn = gv.Model(FORMULA, model.records.assign(y=y), relationship=model.relationship)
        result = call(drawn, level=LEVEL, seed=int(random.integers(2**32)), **options)
        targets = scores_on_new_records(result.predictions, design.X.toarray(), y, truth, 1 - heritability)
        metrics = result.metrics.query("model == 'pedigree'").drop_duplicates("metric")
        gains = result.comparison.query("statistic in ('rmse', 'correlation')")
        for row in pd.concat([metrics, gains.assign(metric=gains["statistic"] + "_gain")]).itertuples():
            tally.add("held out", row.metric, row.lower - targets[row.metric], row.upper - targets[row.metric])
    return tally.rows(dict.fromkeys(targets, 0.0))


def scores_on_new_records(table, X, y, truth, residual):
    """With sums of squares at their expectations over new residuals."""

    def scores(truth, predicted):
        slope, intercept = np.polyfit(predicted, truth, 1) if predicted.std() > 1e-9 else (np.nan, np.nan)
        return {
            "rmse": np.sqrt(np.mean((truth - predicted) ** 2) + residual),
            "correlation": slope * predicted.std() / np.sqrt(truth.var() + residual),
            "slope": slope,
            "intercept": intercept,
        }

    rows, baseline = table["record"].to_numpy() - 1, np.zeros(len(y))
    for _, held in pd.Series(rows).groupby(table["fold"].to_numpy()):
        baseline[held] = X[held] @ np.linalg.lstsq(np.delete(X, held, 0), np.delete(y, held))[0]
    predicted, fixed = table["prediction"].to_numpy(), table["fixed"].to_numpy()
    own, plain = scores(truth[rows], predicted), scores(truth[rows], baseline[rows])
    adjusted = {f"adjusted_{name}": value for name, value in scores(truth[rows] - fixed, predicted - fixed).items()}
    return own | adjusted | {f"{name}_gain": own[name] - plain[name] for name in ("rmse", "correlation")}


TRAITS = matrices(genetic=[[0.3, 0.12], [0.12, 0.2]], residual=[[0.7, 0.2], [0.2, 0.8]])
MATERNAL = matrices(genetic=[[0.3, -0.05], [-0.05, 0.15]], dam=0.1, residual=0.5)
TREND, JUMP = (0, 0.2, 0.4, 0.6), (0, 0, 0, 0.6)

# Name -> draws and the function. A scenario's name is its seed.
SCENARIOS = {
    "pedigree": (2000, partial(known, pedigree, TRUE)),
    "genomic": (2000, partial(known, genomic, TRUE)),
    "single-step": (2000, partial(known, single_step, TRUE)),
    "two traits, first": (2000, partial(known, two_traits, TRAITS)),
    "two traits, second": (2000, partial(known, two_traits, TRAITS, trait=1)),
    "repeated records": (2000, partial(known, repeated, matrices(genetic=0.3, permanent=0.2, residual=0.5))),
    "maternal, direct effect": (2000, partial(known, maternal, MATERNAL)),
    "maternal, dams' effect": (2000, partial(known, maternal, MATERNAL, effect="maternal")),
    "parent groups": (2000, partial(known, parent_groups, TRUE, base=1)),
    "selection": (500, selected),
    "binary": (500, partial(refitted, binary, LIABILITY, reml=False)),
    "pedigree, REML": (500, partial(refitted, pedigree, TRUE)),
    "genomic, REML": (500, partial(refitted, genomic, TRUE)),
    "selection, REML": (500, partial(selected, reml=True)),
    "heritability 0.1, REML": (500, partial(refitted, pedigree, at(0.1))),
    "binary, REML": (500, partial(refitted, binary, LIABILITY)),
    "two models": (2000, paired),
    "two models, REML": (500, partial(paired, reml=True)),
    "holdout": (500, partial(heldout, gv.holdout, remove="generation == 3")),
    "cross-validation": (500, partial(heldout, gv.cross_validate, folds=3)),
    "holdout, heritability 0.1": (500, partial(heldout, gv.holdout, heritability=0.1, remove="generation == 3")),
    "wrong: heritability 0.1": (2000, partial(mistaken, assumed=0.1)),
    "wrong: heritability 0.45": (2000, partial(mistaken, assumed=0.45)),
    "wrong: heritability 0.6": (2000, partial(mistaken, assumed=0.6)),
    "wrong: trend omitted": (2000, partial(mistaken, shifts=TREND)),
    "wrong: last generation shifted": (2000, partial(mistaken, shifts=JUMP)),
    "shifted, with generation fitted": (
        2000,
        partial(mistaken, shifts=JUMP, formula=f"{FORMULA} + factor(generation)"),
    ),
}
