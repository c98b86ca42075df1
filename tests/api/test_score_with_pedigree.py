"""Scores after a single-step or pedigree fit, against a joint fit that has the new animals."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from support import ROOT

import genoval as gv
from genoval.cli import program
from genoval.io.genotypes import write_bed

VARIANCES = {"genetic": 0.4, "residual": 0.6}
BASES = {
    "plain": {},
    "groups": {"groups": ["early", "late"]},
    "metafounders": {"metafounders": pd.DataFrame([[0.5, 0.3], [0.3, 0.6]], *[["early", "late"]] * 2)},
    "one metafounder": {"metafounders": pd.DataFrame([[0.5]], *[["base"]] * 2)},
}


@pytest.fixture(scope="module")
def herd():
    return gv.simulate_population(individuals=600, generations=4, markers=600, sires=10, heritability=0.4, traits=2)


def pedigree_for(herd, base):
    """Every seventh animal has lost its dam."""
    table = herd.pedigree.assign(dam=herd.pedigree["dam"].mask(np.arange(len(herd.pedigree)) % 7 == 0))
    label = pd.Series(np.where(table["generation"] < 2, "early", "late"))
    return table.fillna({"sire": label, "dam": label}) if base in ("groups", "metafounders") else table


def genotypes_of(herd, ids):
    return herd.genotypes.subset(herd.genotypes.ids.isin(ids))


def fitted(herd, pedigree, base="plain", genotyped=None, formula="y1 ~ sex", variances=VARIANCES, **options):
    related = gv.pedigree_relationship(pedigree, **BASES[base])
    if genotyped is not None:
        related = gv.single_step_relationship(
            related, gv.genomic_relationship(genotypes_of(herd, genotyped)), **options
        )
    return gv.Model(formula, herd.phenotypes.query("generation < 3"), relationship=related).fit(variances=variances)


def beside(scores, joint):
    both = scores.scores.merge(joint.breeding_values, on=["trait", "effect", "id"])
    assert len(both) == len(scores.scores) and both["prediction_x"].std() > 0.05
    return both["prediction_x"], both["prediction_y"]


@pytest.mark.parametrize("base", BASES)
def test_a_pedigree_fit_scores_two_new_generations_exactly(herd, base, tmp_path):
    pedigree = pedigree_for(herd, base)
    young = pedigree.query("generation == 3")
    calves = pd.DataFrame({"id": ["x", "y"], "sire": young["id"].iloc[0], "dam": young["id"].iloc[1:3].to_numpy()})
    whole = pd.concat([calves, pedigree], ignore_index=True)
    fitted(herd, pedigree.query("generation < 3"), base).save(tmp_path / "fit")
    saved = gv.load(tmp_path / "fit")
    for given in (whole, pd.concat([calves, young])):
        scores = saved.score(pedigree=given)
        assert len(scores.scores) == len(young) + 2 and "predictor" not in vars(saved)
        np.testing.assert_allclose(*beside(scores, fitted(herd, whole, base)), atol=1e-8)


@pytest.mark.parametrize("base", BASES)
def test_single_step_scores_follow_the_joint_fit(herd, base, tmp_path):
    pedigree = pedigree_for(herd, base)
    old, young = pedigree.query("generation < 3"), pedigree.query("generation == 3")
    genotyped = old["id"][old["id"].isin(pedigree["sire"]) | old["id"].isin(young["dam"]) | (old.index % 2 == 0)]
    fitted(herd, old, base, genotyped).save(tmp_path / "fit")
    scores = gv.score(tmp_path / "fit", genotypes_of(herd, young["id"]), pedigree=young)
    ours, joint = beside(scores, fitted(herd, pedigree, base, [*genotyped, *young["id"]]))
    assert ours.corr(joint) > 0.995 and ours.cov(joint) / ours.var() == pytest.approx(1, abs=0.03)
    if base == "metafounders":  # G depends on no sample, and these calves say nothing new about an ancestor
        calves = young["id"][young["dam"].isin(genotyped)]
        scores = gv.score(tmp_path / "fit", genotypes_of(herd, calves), pedigree=young)
        np.testing.assert_allclose(*beside(scores, fitted(herd, pedigree, base, [*genotyped, *calves])), atol=1e-7)


def test_with_ungenotyped_dams_the_pedigree_adds_to_the_markers(herd):
    old, young = herd.pedigree.query("generation < 3"), herd.pedigree.query("generation == 3").iloc[:40]
    genotyped = old["id"][~old["id"].isin(young["dam"])]
    fit, new = fitted(herd, old, genotyped=genotyped), genotypes_of(herd, young["id"])
    scores = fit.score(new, pedigree=young)
    ours, joint = beside(scores, fitted(herd, herd.pedigree, genotyped=[*genotyped, *young["id"]]))
    from_markers = pd.Series(
        new.dosages()[:, new.markers["marker"].isin((effects := gv.marker_effects(fit))["marker"])]
        @ effects["effect"].to_numpy()
    )
    assert ours.corr(joint) > max(0.98, from_markers.corr(joint))
    assert any("40 individuals have a parent that is ungenotyped" in note for note in scores.notes)


def test_two_traits_known_animals_and_ungenotyped_calves(herd):
    old, young = herd.pedigree.query("generation < 3"), herd.pedigree.query("generation == 3")
    genotyped, formula = old["id"][::2], "cbind(y1, y2) ~ sex"
    fit = fitted(herd, old, "plain", genotyped, formula, None, blend=0.2)
    joint = fitted(herd, herd.pedigree, "plain", genotyped, formula, fit, blend=0.2)
    for genotypes, count in ((genotypes_of(herd, genotyped), len(young) + len(genotyped)), (None, len(young))):
        scores = fit.score(genotypes, pedigree=young)
        assert len(scores.scores) == 2 * count
        np.testing.assert_allclose(*beside(scores, joint), atol=1e-7)


def test_marker_effects_are_the_textbook_back_solution(herd):
    """Wang et al. (2012): a = w Z' H22⁻¹ û2 / 2Σpq."""
    genotyped = herd.pedigree["id"][:450:2]
    fit = fitted(herd, herd.pedigree, genotyped=genotyped, tune="none", blend=0.1)
    calls = genotypes_of(herd, genotyped).dosages().astype(float)
    calls = calls[:, calls.std(axis=0) > 0]
    p = calls.mean(axis=0) / 2
    Z, scale = calls - 2 * p, 2 * p @ (1 - p)
    blended = 0.9 * Z @ Z.T / scale + 0.1 * gv.pedigree_relationship(herd.pedigree).to_frame(genotyped).to_numpy()
    values = fit.breeding_values.set_index("id")["prediction"][genotyped]
    expected = 0.9 * Z.T @ np.linalg.solve(blended, values) / scale
    np.testing.assert_allclose(gv.marker_effects(fit)["effect"], expected, atol=1e-8)


def test_a_fit_in_the_first_format_scores():
    fit = gv.load(ROOT / "tests/saved/version-1-single-step.genoval")
    parents = fit.breeding_values.iloc[[-1, -2]]
    calf = pd.DataFrame({"id": ["calf"], "sire": parents["id"].iloc[0], "dam": parents["id"].iloc[1]})
    assert fit.score(pedigree=calf).scores["prediction"].item() == pytest.approx(parents["prediction"].mean())


def test_what_cannot_be_scored_is_refused(herd):
    old, young = herd.pedigree.query("generation < 3"), herd.pedigree.query("generation == 3")
    fit, new = fitted(herd, old, genotyped=old["id"][::3]), genotypes_of(herd, young["id"])
    scaled = fitted(herd, old, genotyped=old["id"][::3], omega=0.7)
    several = fitted(herd, pedigree_for(herd, "metafounders").query("generation < 3"), "metafounders")
    genomic = gv.Model("y1 ~ sex", herd.phenotypes, relationship=gv.genomic_relationship(herd.genotypes)).fit()
    for message, call in {
        "`genotypes`, their `pedigree`, or both": fit.score,
        "needs the parents too": lambda: fit.score(new, pedigree=young[1:]),
        "in the fit already": lambda: fit.score(pedigree=old),
        "other parents than the fit has": lambda: fit.score(
            pedigree=herd.pedigree.replace({"sire": {old["sire"].iloc[-1]: "z"}})
        ),
        "would match but for": lambda: fit.score(pedigree=young.assign(sire="0" + young["sire"])),
        "code for an unknown": lambda: fit.score(
            pedigree=young.assign(dam=young["dam"].mask(young.index % 2 == 0, "-99"))
        ),
        "tau and omega are 1": lambda: scaled.score(new, pedigree=young),
        "several metafounders": lambda: several.score(pedigree=young.assign(dam="0")),
        "Leave out `pedigree`": lambda: genomic.score(new, pedigree=young),
    }.items():
        with pytest.raises(gv.InputError, match=message):
            call()
    assert "not in the fit and have no row" in fit.score(pedigree=young.assign(dam="cow" + young["dam"])).notes[-1]


def test_the_commands(herd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pedigree = pedigree_for(herd, "groups")
    old, young = pedigree.query("generation < 3"), pedigree.query("generation == 3")
    herd.phenotypes.query("generation < 3").to_csv("y.csv", index=False)
    old.to_csv("old.csv", index=False)
    young.rename(columns={"id": "tag"}).to_csv("young.csv", index=False)
    write_bed(genotypes_of(herd, old["id"][::2]), tmp_path / "old.bed")
    write_bed(new := genotypes_of(herd, young["id"]), tmp_path / "young.bed")
    for command in (
        "fit --phenotypes y.csv --formula y1~sex --pedigree old.csv --groups early,late --genotypes old.bed "
        "--model single-step --save fit.gv --marker-effects effects.txt",
        "score --fit fit.gv --pedigree young.csv --out parents",
        "score --fit fit.gv --genotypes young.bed --pedigree young.csv --pedigree-id tag --out scored",
    ):
        done = CliRunner().invoke(program, command.split())
        assert done.exit_code == 0, done.output
    expected = gv.score("fit.gv", new, pedigree=young).scores["prediction"]
    np.testing.assert_allclose(pd.read_csv("scored/scores.csv")["prediction"], expected, atol=1e-6)
    assert len(pd.read_csv("effects.txt", sep="\t")) > 500
