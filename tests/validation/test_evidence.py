"""Own fits, outside predictions and BLUPF90's solutions go through one path, and so give one answer."""

# ruff: noqa: F811 (r_environment is an imported fixture)

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import renumbered_herd as herd
from click.testing import CliRunner
from numpy.testing import assert_allclose
from r_support import r_environment, succeed  # noqa: F401

import genoval as gv
from genoval.cli import program
from genoval.io.blupf90.solutions import write_solutions

POPULATION = gv.simulate_population(individuals=400, generations=4, markers=300, sires=10)
KERNELS = {"A": gv.pedigree_relationship(POPULATION.pedigree), "G": gv.genomic_relationship(POPULATION.genotypes)}
MODELS = {
    n: gv.Model("y ~ sex", POPULATION.phenotypes, relationship=K, pedigree=POPULATION.pedigree)
    for n, K in KERNELS.items()
}
REMOVE, NUMBERS = "generation == 3", ["estimate", "lower", "upper", "expected"]


def runs_of(result):
    values = result.breeding_values.set_index("id")
    return [{name: rows[run].rename(None) for name, rows in values.groupby("model")} for run in ("whole", "partial")]


def command(*arguments):
    done = CliRunner().invoke(program, [*map(str, arguments), "--out", "out"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return {path.stem: pd.read_csv(path) for path in Path("out").glob("*.csv")}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("question", [{"by": "sex"}, {"progeny": 5}])
def test_outside_predictions_give_what_the_own_fits_give(question):
    own = gv.validate(MODELS, remove=REMOVE, **question)
    outside = gv.validate_predictions(*runs_of(own), model=MODELS, remove=REMOVE, **question)
    for table in {"statistics", "subgroups", "comparison", "agreement"} & set(own.tables):
        assert_allclose(outside.tables[table].select_dtypes(float), own.tables[table].select_dtypes(float), atol=1e-8)


def test_subgroups_need_no_model():
    own = gv.validate(MODELS["A"], remove=REMOVE, by="sex")
    whole, partial = (run["pedigree"] for run in runs_of(own))
    sexes, focal = POPULATION.phenotypes.set_index("id")["sex"], own.breeding_values.query("focal")["id"]
    alone = gv.validate_predictions(whole, partial, focal=focal, by=sexes).subgroups
    rows = "statistic in ('bias', 'dispersion')"
    assert alone["subgroup"].unique().tolist() == ["sex = F", "sex = M"]
    assert_allclose(alone.query(rows)["estimate"], own.subgroups.query(rows)["estimate"])


def test_noise_on_one_models_predictions_makes_no_winner():
    fit = MODELS["G"].fit()
    whole, partial = (run["genomic"] for run in runs_of(gv.validate(fit, remove=REMOVE)))
    random, winners = np.random.default_rng(0), 0
    for _ in range(20):
        noisy = {name: partial + 0.05 * random.normal(size=len(partial)) for name in "ab"}
        result = gv.validate_predictions(dict.fromkeys("ab", whole), noisy, model=fit, remove=REMOVE)
        winners += result.comparison.query("statistic == 'predictivity'").eval("lower * upper > 0").item()
    assert winners <= 3


def test_the_command_line_and_r_compare_outside_predictions(r_environment):
    own = gv.validate(MODELS["A"], remove=REMOVE, by="sex")
    POPULATION.phenotypes.to_csv("records.csv", index=False)
    POPULATION.pedigree.to_csv("pedigree.csv", index=False)
    for run, values in zip(("whole", "partial"), runs_of(own), strict=True):
        values["pedigree"].rename("ebv").to_csv(f"{run}.csv")
    files = [f"--{run}={name}={run}.csv" for run in ("whole", "partial") for name in "ab"]
    model = ["--phenotypes", "records.csv", "--pedigree", "pedigree.csv", "--formula", "y ~ sex", "--remove", REMOVE]
    tables = command("validate-predictions", *files, *model, "--by", "sex")
    assert_allclose(tables["subgroups"].query("model == 'b'")[NUMBERS], own.subgroups[NUMBERS], atol=1e-6)
    assert (tables["comparison"]["difference"] == 0).all()
    script = """
    library(genoval)
    model <- gv_model(y ~ sex, "records.csv", gv_pedigree("pedigree.csv"), unmatched = "drop", duplicates = "drop")
    sets <- function(run) list(a = run, b = run)
    lr <- gv_validate_predictions(sets("whole.csv"), sets("partial.csv"), model = model,
                                  remove = generation == 3, by = sex)
    sires <- gv_validate_predictions("whole.csv", "partial.csv", model = model, remove = generation == 3, progeny = 5)
    stopifnot(nrow(lr$comparison) > 0, "focal-variance" %in% names(lr$notes), sires$statistics$n_focal[1] < 20)
    cat(lr$subgroups$estimate[2])
    """
    assert float(succeed("Rscript", "-e", script, env=r_environment)) == pytest.approx(
        own.subgroups["estimate"][1], abs=1e-5
    )


def evaluation(name, monkeypatch, **model):
    Path(name).mkdir()
    monkeypatch.chdir(name)
    file = herd.write("validation 2 focal", "se calibrated", "predictive_ability", **model)
    for run, table in gv.validate_blupf90(file).tables.items():
        if run.startswith("solutions"):
            write_solutions(table, Path(run))
    monkeypatch.chdir("..")
    return f"{name}/{Path(file).name}"


def test_blupf90s_solutions_have_subgroups_progeny_and_comparison(monkeypatch, r_environment):
    files = {
        "high": evaluation("high", monkeypatch),
        "low": evaluation("low", monkeypatch, random=herd.group(covariance=1)),
    }
    data, parents = herd.records(), herd.parents()
    pedigree = pd.DataFrame({"id": range(1, herd.ANIMALS + 1), "sire": parents[:, 0], "dam": parents[:, 1]})
    records = pd.DataFrame({"id": data[:, 0], "herd": data[:, 1], "y": data[:, 5]})
    model = gv.Model("y ~ factor(herd)", records, relationship=gv.pedigree_relationship(pedigree))
    fits = {name: model.fit(variances={"genetic": own, "residual": 4}) for name, own in (("high", 4), ("low", 1))}
    own = gv.validate(fits, remove="id >= 91", by="herd", focal_variance="inbreeding")
    rows = "statistic != 'reliability'"  # the file's focal variance is that of all the focal animals
    for result in (gv.validationf90(files, by=2), gv.validate_blupf90(files, by=2)):
        assert_allclose(result.subgroups.query(rows)[NUMBERS[:1]], own.subgroups.query(rows)[NUMBERS[:1]], atol=2e-3)
        assert_allclose(result.comparison["difference"], own.comparison["difference"], atol=2e-3)
    tables = command("validationf90", *(f"{name}={file}" for name, file in files.items()), "--by", 2)
    assert_allclose(tables["comparison"]["upper"], result.comparison["upper"], atol=1e-5)

    proven = gv.validate(fits["high"], remove="id >= 91", progeny=1).breeding_values.query("focal")
    values = gv.validationf90(files["high"], progeny=1).breeding_values.sort_values("level")
    assert values["level"].tolist() == proven["id"].astype(int).tolist()
    assert_allclose(values["partial"], proven["partial"], atol=2e-3)
    script = (
        'x <- genoval::gv_validationf90(c(a = "high/renf90.par", b = "low/renf90.par"), by = 2); cat(nrow(x$subgroups))'
    )
    assert int(succeed("Rscript", "-e", script, env=r_environment)) == len(own.subgroups)
