import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import genoval as gv
from genoval.cli import program
from genoval.io.genotypes import write_bed


@pytest.fixture(scope="module")
def population():
    return gv.simulate_population(individuals=240, generations=3, markers=300, sires=6, heritability=0.5, traits=2)


@pytest.fixture(scope="module")
def parts(population):
    records = population.phenotypes.query("generation < 2")
    known = population.genotypes.ids.isin(records["id"].astype(str))
    return records, population.genotypes.subset(known), population.genotypes.subset(~known)


@pytest.mark.parametrize(
    ("formula", "method"), [("y1 ~ sex", "vanraden"), ("cbind(y1, y2) ~ sex", "standardized"), ("y1 ~ sex", "gaussian")]
)
def test_saved_fit_scores_as_the_joint_fit_does(population, parts, formula, method, tmp_path):
    records, known, new = parts
    fit = gv.Model(formula, records, relationship=gv.genomic_relationship(known, method=method)).fit()
    everyone = gv.genomic_relationship(population.genotypes, method=method, reference=known.ids)
    joint = gv.Model(formula, records, relationship=everyone).fit()
    fit.save(tmp_path / "fit.gv")
    loaded = gv.load(tmp_path / "fit.gv")
    both = loaded.score(new).scores.merge(joint.breeding_values, on=["trait", "id"])
    assert len(both) == len(new) * len(fit.model.design.traits) and both["prediction_x"].std() > 0.01
    np.testing.assert_allclose(both["prediction_x"], both["prediction_y"], atol=1e-8, rtol=0)
    assert "predictor" not in vars(loaded) and "matrix" not in vars(loaded.model.relationship["genetic"])


@pytest.mark.skipif(not shutil.which("plink2"), reason="plink2 is not installed")
def test_commands_and_plink_give_the_same_scores(parts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parts[0].to_csv("y.csv", index=False)
    write_bed(parts[1], tmp_path / "known.bed")
    write_bed(parts[2], tmp_path / "new.bed")
    for command in (
        "fit --phenotypes y.csv --formula cbind(y1,y2)~sex --genotypes known.bed --save fit.gv "
        "--marker-effects effects.txt",
        "score --fit fit.gv --genotypes new.bed --out scored",
    ):
        done = CliRunner().invoke(program, command.split())
        assert done.exit_code == 0, done.output
    plink = "plink2 --bfile new --score effects.txt header-read cols=+scoresums --score-col-nums 3,4 --out plink"
    subprocess.run(plink.split(), check=True, capture_output=True)
    theirs = pd.read_csv("plink.sscore", sep="\t").set_index("IID")
    for trait, ours in pd.read_csv("scored/scores.csv", index_col="id").groupby("trait"):
        gap = theirs[f"genetic_{trait}_SUM"] - ours["prediction"]
        assert gap.count() == len(parts[2]) and np.ptp(gap) < 2e-5  # PLINK prints six digits


def models(population, parts):
    A, G = gv.pedigree_relationship(population.pedigree), gv.genomic_relationship(parts[1])
    kinds = {"pedigree": A, "genomic": G, "single-step": gv.single_step_relationship(A, G), "matrix": G.to_frame()}
    found = {name: gv.Model("y1 ~ sex", parts[0], relationship=own) for name, own in kinds.items()}
    return found | {"two traits": gv.Model("cbind(y1, y2) ~ sex", parts[0], relationship=A)}


@pytest.mark.parametrize(
    ("name", "message"),
    [("pedigree", "has no markers"), ("matrix", "bare matrix")],
)
def test_fits_without_markers_of_their_own_are_refused(population, parts, name, message):
    fit = models(population, parts)[name].fit()
    with pytest.raises(gv.InputError, match=message):
        gv.score(fit, parts[2])
    with pytest.raises(gv.InputError, match=message):
        gv.marker_effects(fit)


@pytest.mark.parametrize("name", ["pedigree", "genomic", "single-step", "matrix", "two traits"])
def test_loaded_fit_validates_and_reports(population, parts, name, tmp_path):
    fit = models(population, parts)[name].fit()
    fit.save(tmp_path / "fit.gv")
    loaded = gv.load(tmp_path / "fit.gv")
    pd.testing.assert_frame_equal(loaded.breeding_values, fit.breeding_values, check_dtype=False)
    first, second = (gv.validate(own, remove="generation == 1").statistics for own in (fit, loaded))
    pd.testing.assert_frame_equal(first, second, rtol=1e-8)
    assert repr(loaded) == repr(fit)
    loaded.report(tmp_path / "report.html")
