"""REML on real data, at the edges of the parameter space, and on models that cannot be fitted."""

import numpy as np
import pandas as pd
import pytest
from designs import additive, drawn_model, families, markers
from numpy.testing import assert_allclose

import genoval as gv
from genoval.models.reml import driver
from genoval.models.reml.parameters import Parameters
from genoval.models.reml.starts import lanczos_start
from genoval.models.solvers.dense import DenseSolver

ANIMALS = families(size=80)
A = additive(ANIMALS)
RECORDS = drawn_model("y ~ sex", ANIMALS, relationship=A).records


def fit_mice(mice, *kernels):
    relationships = {name: mice.relationships[name] for name in kernels}
    return gv.Model("BW ~ sex + factor(reps)", mice.records, relationship=relationships).fit()


@pytest.mark.parametrize("kernels", ["A", "G", "AG"])
def test_the_mice_agree_with_qgg(shared, mice, kernels):
    fit, name = fit_mice(mice, *kernels), "_".join(kernels)
    table = pd.read_csv(shared / "reference/qgg/BW_fits.csv").query("model == @name")
    theirs = {quantity: rows["value"].to_numpy() for quantity, rows in table.groupby("quantity")}
    assert_allclose(fit.variances[["estimate", "se"]].T, [theirs["theta"], theirs["theta_se"]], rtol=1e-4)
    assert_allclose(fit.fixed_effects[["estimate", "se"]].T, [theirs["b"], theirs["b_se"]], rtol=1e-4)
    constant = (1177 - 4) / 2 * np.log(2 * np.pi)
    assert fit.convergence["log_likelihood"][0] + constant == pytest.approx(theirs["llik"][0], abs=1e-5)
    blup = pd.read_csv(shared / "reference/qgg/BW_blup.csv", dtype={"id": str}, index_col="id")
    ours = fit.breeding_values.pivot(index="id", columns="effect", values="prediction").loc[blup.index]
    for kernel, variance in zip(kernels, theirs["theta"], strict=False):
        assert_allclose(ours[kernel], blup[f"{name}.{kernel}"], atol=1e-4 * np.sqrt(variance))


def test_the_lanczos_start_is_within_a_few_percent(mice):
    design = gv.Model("BW ~ sex + factor(reps)", mice.records, relationship=mice.relationships["G"]).design
    start = (parameters := Parameters(design)).variances(lanczos_start(DenseSolver(design), parameters))
    assert_allclose(np.ravel(list(start.values())), [8.255, 11.106], rtol=0.05)


def test_dominance_converges_beyond_where_qgg_stops(mice):
    fit = fit_mice(mice, "G", "D")
    assert fit.variances["estimate"][1] == pytest.approx(0.248, abs=5e-4)
    assert fit.convergence["log_likelihood"][0] + (1177 - 4) / 2 * np.log(2 * np.pi) > -2175.0677


@pytest.mark.parametrize("solver", ["dense", "sparse"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-4, 0), (1e4, 0), (1, 1e6)])
def test_the_traits_unit_changes_nothing_that_has_no_unit(solver, scale, shift):
    results = [
        gv.validate(gv.Model("y ~ sex", records, relationship=A), remove="generation == 3", solver=solver)
        for records in (RECORDS, RECORDS.assign(y=RECORDS["y"] * scale + shift))
    ]
    columns = ["estimate", "lower", "upper"]
    assert_allclose(results[1].heritability[columns], results[0].heritability[columns], atol=1e-5)
    assert_allclose(results[1].statistics[columns][1:], results[0].statistics[columns][1:], atol=1e-5)
    assert_allclose(results[1].statistics[columns][:1] / scale, results[0].statistics[columns][:1], atol=1e-5)


@pytest.mark.parametrize("solver", ["dense", "sparse"])
def test_pure_noise_gives_a_flagged_zero_and_says_why_statistics_are_missing(solver):
    noise = RECORDS.assign(y=np.random.default_rng(2).normal(size=len(RECORDS)))
    noise["y"] -= noise.groupby("dam")["y"].transform("mean")  # so that chance cannot make relatives alike
    result = gv.validate(gv.Model("y ~ sex", noise, relationship=A), remove="generation == 3", solver=solver)
    assert result.variances.loc[0, ["estimate", "at_boundary"]].tolist() == [0, True]
    assert result.heritability["estimate"][0] == 0
    assert any("estimated as zero" in note for note in result.notes)
    undefined = result.statistics[result.statistics["estimate"].isna()]
    assert len(undefined) == 5 and undefined["note"].str.contains("is zero").all()
    given = gv.validate(
        gv.Model("y ~ sex", noise, relationship=A), remove="generation == 3", variances=result.variances
    )
    assert given.statistics["note"].equals(result.statistics["note"])


@pytest.mark.parametrize("count", [30, 2000])
def test_a_trait_without_noise_has_no_residual_variance(count):
    genotypes = markers(ANIMALS["id"], count)
    G = gv.genomic_relationship(genotypes)
    leading = np.linalg.eigh(G.to_frame())[1][:, -25:]
    fit = gv.Model("y ~ 1", ANIMALS.assign(y=leading.sum(axis=1)), relationship=G).fit()
    assert fit.variances.loc[1, ["estimate", "at_boundary"]].tolist() == [0, True]
    assert fit.heritability["estimate"][0] == 1


@pytest.mark.parametrize("solver", ["dense", "sparse"])
def test_a_genetic_correlation_stays_within_one(solver):
    other = RECORDS["y"] + np.random.default_rng(3).normal(size=len(RECORDS))
    other -= (other - RECORDS["y"]).groupby(RECORDS["dam"]).transform("mean")
    fit = gv.Model("cbind(y, z) ~ sex", RECORDS.assign(z=other), relationship=A).fit(solver=solver)
    assert 0.999 < fit.correlations["estimate"][0] <= 1
    assert any("singular" in note for note in fit.notes)
    again = fit.model.fit(variances=fit.variances, solver=solver)
    assert_allclose(again.breeding_values["prediction"], fit.breeding_values["prediction"], atol=1e-4)


def test_traits_never_recorded_together_have_no_residual_covariance():
    split = RECORDS.assign(
        male=RECORDS["y"].where(RECORDS["sex"] == "M"), female=RECORDS["y"].where(RECORDS["sex"] == "F")
    )
    variances = gv.Model("cbind(male, female) ~ 1", split, relationship=A).fit().variances
    between = variances[variances["trait"] != variances["with_trait"]].set_index("component")["estimate"]
    assert between["residual"] == 0 and between["genetic"] > 0


def test_the_correlations_standard_error_matches_its_spread_over_draws():
    fit = drawn_model(
        "cbind(y, z) ~ 1", families(size=400, sires=30), ("y", "z"), relationship=additive(families(size=400, sires=30))
    ).fit()
    estimation, estimates = fit.predictor.estimation, fit.variances["estimate"]
    units = np.concatenate([rows.max(axis=1) for rows in estimation.directions.values()])
    covariance = estimation.sampling_covariance * np.outer(units, units)
    drawn = np.random.default_rng(0).multivariate_normal(estimates, covariance / 100, 20_000)
    assert 10 * (drawn[:, 1] / np.sqrt(drawn[:, 0] * drawn[:, 2])).std() == pytest.approx(
        fit.correlations["se"][0], rel=0.02
    )
    assert 10 * (drawn[:, 0] / (drawn[:, 0] + drawn[:, 3])).std() == pytest.approx(fit.heritability["se"][0], rel=0.02)


@pytest.mark.parametrize("solver", ["dense", "sparse"])
@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ sex + (1|id)", "confounded.*permanent; residual.*Drop one"),
        ("y ~ factor(herd) + (1|herd)", "variance of herd cannot be estimated.*fixed or as random"),
        ("y ~ factor(id)", "Nothing is left of y"),
        ("one ~ sex", "Nothing is left of one"),
    ],
)
def test_a_model_that_cannot_be_identified_names_the_terms(solver, formula, message):
    with pytest.raises(gv.ModelError, match=message):
        gv.Model(formula, RECORDS.assign(one=1.0), relationship=A).fit(solver=solver)


def test_an_identity_kernel_is_confounded_with_the_residual():
    records = pd.DataFrame({"id": range(700), "y": np.random.default_rng(0).normal(size=700)})
    with pytest.raises(gv.ModelError, match="confounded.*genetic; residual"):
        gv.Model("y ~ 1", records, relationship=pd.DataFrame(np.eye(700), records["id"], records["id"])).fit()


def test_not_converging_is_an_error_that_names_a_term(monkeypatch):
    monkeypatch.setattr(driver, "MOST_ROUNDS", 1)
    with pytest.raises(gv.ModelError, match="did not converge.*variance of (genetic|residual).*give the variances"):
        gv.Model("y ~ sex", RECORDS, relationship=A).fit()


def test_clones_fit_without_a_ridge():
    genotypes = markers(ANIMALS["id"])
    genotypes.iloc[1] = genotypes.iloc[0]
    values = drawn_model("y ~ 1", ANIMALS, relationship=gv.genomic_relationship(genotypes)).fit().breeding_values
    assert values["prediction"][0] == pytest.approx(values["prediction"][1], abs=1e-12)


def test_reliability_allows_for_inbreeding_and_is_zero_without_information():
    pedigree = pd.DataFrame({"id": list("abcdez"), "sire": list("00aac0"), "dam": list("00bbd0")})
    records = pd.DataFrame({"id": list("abcde"), "y": [1.0, 3, 2, 5, 4]})
    fit = gv.Model("y ~ 1", records, relationship=gv.pedigree_relationship(pedigree)).fit(
        variances={"genetic": 2, "residual": 1}
    )
    values = fit.breeding_values.set_index("id")
    assert values.loc["e", "reliability"] == pytest.approx(1 - values.loc["e", "se"] ** 2 / (1.25 * 2))
    assert values.loc["z", "reliability"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("variances", "message"),
    [
        ({"genetic": 1}, "no row for component 'residual'"),
        ({"genetic": -1, "residual": 2}, "genetic are not a covariance matrix"),
        ({"genetic": 1, "residual": 1, "litter": 1}, "'litter', which the model lacks"),
        ([1, 2], "by name"),
    ],
)
def test_given_variances_are_checked(variances, message):
    with pytest.raises(gv.InputError, match=message):
        gv.Model("y ~ sex", RECORDS, relationship=A).fit(variances=variances)


def test_a_fit_keeps_the_log_of_its_reml():
    fit = gv.Model("y ~ sex", RECORDS, relationship=A).fit()
    last = fit.reml_log.query("round == round.max()")
    assert last["round"].iloc[0] == fit.convergence["iterations"][0] > 1
    assert_allclose(last["estimate"], fit.variances["estimate"])
    assert last["log_likelihood"].iloc[0] == fit.convergence["log_likelihood"][0] > fit.reml_log["log_likelihood"][0]
    assert last["largest_change"].iloc[0] < 10 * fit.convergence["tolerance"][0]
