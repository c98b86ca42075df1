"""Unchanged parameter files against what AIREMLF90 1.110 made of them, and against a dense LR computation."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import genoval as gv
from genoval.cli import program
from genoval.io.blupf90.parameters import read_parameters

FOLDERS = ["weighted", "repeatability", "random_regression", "groups", "maternal", "single_step"]
LIMITS = ["estimate", "lower", "upper"]  # the reference's `expected` is not given the partial data


@pytest.fixture
def reference(shared):
    return shared / "reference" / "blupf90"


def logged(log, label):
    """The upper triangles of the matrices under a label."""
    values = []
    for block in re.findall(rf"^{label}.*\n((?:[-+ .\dE]+\n)+)", log, re.MULTILINE):
        matrix = np.array([row.split() for row in block.splitlines()], dtype=float)
        values += matrix[np.triu_indices(len(matrix))].tolist()
    return values


def check_variances(fit, folder):
    log = (folder / "reml.log").read_text()
    estimates = logged(log, "Genetic variance") + logged(log, "Residual variance")
    np.testing.assert_allclose(fit.variances["estimate"], estimates, rtol=1e-3)
    np.testing.assert_allclose(fit.variances["se"], logged(log, "SE for G") + logged(log, "SE for R"), rtol=0.01)


def check_solutions(ours, path, parameter_file):
    theirs = pd.read_csv(path, sep=r"\s+", skiprows=1, names=["trait", "effect", "level", "solution", "se"])
    assert ours.iloc[:, :3].equals(theirs.iloc[:, :3])
    random = [effect for group in read_parameters(parameter_file).groups for effect in group.effects]
    rows, columns = theirs["effect"].isin(random), ["solution", "se"]
    np.testing.assert_allclose(ours.loc[rows, columns], theirs.loc[rows, columns], atol=0.005, rtol=0)


@pytest.mark.parametrize("name", FOLDERS)
def test_reml_reproduces_airemlf90(reference, name):
    folder = reference / name
    fit = gv.fit_blupf90(folder / "model.par", reml=True, tune="after")
    check_variances(fit, folder)
    check_solutions(fit.solutions, folder / "solutions", folder / "model.par")


def test_four_trait_reml(reference):
    check_variances(gv.fit_blupf90(reference / "validation" / "reml.par", reml=True), reference / "validation")


@pytest.fixture
def dairy(reference, tmp_path, monkeypatch):
    shutil.copytree(reference / "validation", tmp_path / "dairy", copy_function=shutil.copyfile)
    (tmp_path / "dairy").chmod(0o755)
    monkeypatch.chdir(tmp_path / "dairy")
    return tmp_path / "dairy"


def with_options(folder, *options, start="whole.par"):
    (folder / "own.par").write_text((folder / start).read_text() + "".join(f"OPTION {o}\n" for o in options))
    return "own.par"


@pytest.mark.parametrize("run", ["whole", "partial"])
def test_blup_at_the_given_variances(dairy, run):
    fit = gv.fit_blupf90(with_options(dairy, "sol se", start=f"{run}.par"))
    check_solutions(fit.solutions, f"solutions_{run}", "own.par")


def check_statistics(statistics, shared, interval, count):
    expected = pd.read_csv(shared / "reference" / "lr" / "dairy.csv").query("interval == @interval")
    statistics = statistics.query("statistic != 'accuracy'")
    both = statistics.merge(expected, on=["model", "trait", "statistic"], suffixes=("", "_reference"))
    assert len(both) == len(statistics) == count
    scale = np.where(both["statistic"] == "reliability", both["focal_variance"] / both["focal_variance_reference"], 1)
    for column in LIMITS:
        np.testing.assert_allclose(both[column] * scale, both[f"{column}_reference"], atol=2e-3, rtol=0)


def test_the_command_reproduces_the_exact_intervals(dairy, shared):
    done = CliRunner().invoke(program, ["validationf90"], input="validation.par\n")
    assert done.exit_code == 0, done.output
    assert "Dispersion" in done.output
    assert "cannot estimate 'effect 3 level 11'" in done.output  # the last generation
    assert (dairy / "results" / "report.html").exists()
    check_statistics(pd.read_csv("results/statistics.csv").dropna(subset="estimate"), shared, "exact", 16)


def test_predictivity_and_our_own_intervals(dairy, shared):
    file = with_options(dairy, "predictive_ability", "partial_data partial.txt", start="validation.par")
    statistics = gv.validationf90(file, interval=["exact", "calibrated"]).statistics
    for interval, rows in statistics.groupby("interval"):
        check_statistics(rows, shared, interval, 20)


def test_approx_intervals_come_from_the_standard_errors_in_the_files(dairy, shared):
    result = gv.validationf90(with_options(dairy, "validation 4 focal_ids", "se approx", "predictive_ability"))
    assert "convergence" not in result.tables
    check_statistics(result.statistics, shared, "approx", 20)
