"""AIC and likelihood-ratio tests between fits."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from r_support import require_r_packages, succeed
from scipy.stats import chi2

import genoval as gv
from genoval.cli import program

RANDOM = np.random.default_rng(3)
PLOTS = pd.DataFrame({"id": range(400), "line": np.arange(400) % 50, "block": RANDOM.integers(20, size=400)})
PLOTS = PLOTS.assign(x=RANDOM.normal(size=400), site=RANDOM.choice(list("abc"), 400))
LINES = RANDOM.multivariate_normal([0, 0], [[1, 0.2], [0.2, 0.12]], 50)[PLOTS["line"]]
PLOTS["y"] = LINES[:, 0] + LINES[:, 1] * PLOTS["x"] + 0.25 * RANDOM.normal(size=20)[PLOTS["block"]]
PLOTS["y"] += RANDOM.normal(size=400)
PLOTS["z"] = 1000 * (LINES[:, 0] + RANDOM.normal(size=400))
TERMS = {"lines": "(1|line)", "blocks": "(1|line) + (1|block)", "apart": "(1 + x||line)", "slopes": "(1 + x|line)"}


def fitted(terms, records=PLOTS, left="y ~ x + site", **options):
    return gv.Model(f"{left} + {terms}", records, **options).fit()


def ratios(*fits):
    return gv.compare_fits(list(fits)).tables.get("likelihood_ratios")


def test_likelihoods_aic_and_tests_are_those_of_lme4(tmp_path):
    require_r_packages("lme4")
    PLOTS.to_csv(tmp_path / "plots.csv")
    script = f"""
        fits <- lapply(c({", ".join(map(repr, TERMS.values()))}), function(terms) {{
          lme4::lmer(paste('y ~ x + site +', terms), read.csv('plots.csv'))
        }})
        cat(sapply(fits, logLik), sapply(fits, AIC), '')
        for (pair in list(1:2, c(1, 3), c(1, 4), 3:4)) {{
          cat(unlist(anova(fits[[pair[1]]], fits[[pair[2]]], refit = FALSE)[2, c('Chisq', 'Df', 'Pr(>Chisq)')]), '')
        }}
    """
    theirs = np.array(succeed("Rscript", "-e", script, cwd=tmp_path).split(), dtype=float)
    result = gv.compare_fits({name: fitted(terms) for name, terms in TERMS.items()})
    assert_allclose(result.likelihoods[["log_likelihood", "aic"]].T, theirs[:8].reshape(2, 4), atol=1e-3)
    found, (statistic, freedom, plain) = result.likelihood_ratios, theirs[8:].reshape(4, 3).T
    assert list(found["against"] + " " + found["model"]) == [
        "lines blocks",
        "lines apart",
        "lines slopes",
        "apart slopes",
    ]
    assert_allclose(found[["statistic", "df"]].T, [statistic, freedom], atol=1e-4)
    assert list(found["at_boundary"]) == [True, True, True, False]
    mixed = [plain[0] / 2, plain[1] / 2, (plain[2] + chi2.sf(statistic[2], 1)) / 2, plain[3]]
    assert_allclose(found["p_value"], mixed, rtol=1e-3)


def test_the_order_of_rows_and_the_coding_of_fixed_effects_change_nothing():
    smaller, shuffled = fitted("(1|line)"), PLOTS.sample(frac=1, random_state=0)
    same = ratios(smaller, fitted(TERMS["blocks"]))
    recoded = ratios(smaller, fitted(TERMS["blocks"], shuffled, "y ~ 0 + site + I(100 * x + 7)"))
    assert_allclose(recoded[["statistic", "p_value"]], same[["statistic", "p_value"]], rtol=1e-5)


def test_nesting_follows_the_matrices_and_not_their_names():
    ids, random = pd.Index(PLOTS["id"]), np.random.default_rng(0)
    first, second = (gv.genomic_relationship(pd.DataFrame(random.binomial(2, 0.5, (400, 80)), ids)) for _ in range(2))
    alone = fitted("(1|line)", relationship=first)
    assert ratios(alone, fitted("(1|line)", relationship={"a": second, "b": 3 * first.to_frame()}))["df"].item() == 1
    other = fitted(TERMS["blocks"], relationship=second)
    assert ratios(alone, other) is None and "No model is a special case" in repr(gv.compare_fits([alone, other]))


def test_several_variances_at_zero_give_an_upper_bound():
    found = ratios(*(fitted(TERMS[name], left="cbind(y, z) ~ x") for name in ("lines", "blocks"))).iloc[0]
    assert (found["df"], found["at_boundary"]) == (3, True) and "upper bound" in found["note"]


def test_a_variance_held_at_zero_is_tested_against_least_squares():
    model = gv.Model("y ~ x + (1|block)", PLOTS)
    free = model.fit()
    found, X = ratios(model.fit(held={"block": 0}), free).iloc[0], np.column_stack([np.ones(400), PLOTS["x"]])
    variance = np.linalg.lstsq(X, PLOTS["y"])[1].item() / 398
    plain = -(398 * (np.log(2 * np.pi * variance) + 1) + np.linalg.slogdet(X.T @ X)[1]) / 2
    assert found["statistic"] == pytest.approx(2 * (free.convergence["log_likelihood"].item() - plain), abs=1e-4)
    assert (found["df"], found["at_boundary"]) == (1, True)


def test_structures_across_sites_are_nested_as_they_should_be():
    sites = PLOTS.assign(site=list("abcd") * 50 + list("bcda") * 50, line=np.arange(400) // 4 % 50)
    sites["y"] = PLOTS["x"] + np.tile(np.outer(LINES[:50, 0], np.ones(4)).ravel(), 2)
    terms = {"diagonal": "||line)", "factor": "|line, rank = 1)", "full": "|line)"}
    fits = {name: fitted("(0 + site" + own, sites, "y ~ site") for name, own in terms.items()}
    fits["classes"] = fitted("(0 + site||line) + residual(site)", sites, "y ~ site")
    found = gv.compare_fits(fits).likelihood_ratios.set_index(["against", "model"])
    expected = {("diagonal", "factor"): 4, ("diagonal", "full"): 6, ("diagonal", "classes"): 3, ("factor", "full"): 2}
    assert found["df"].to_dict() == expected and not found["at_boundary"].any()
    assert "Only a guide" in found.loc[("diagonal", "factor"), "note"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"left": "y ~ x"}, "different fixed effects"),
        ({"left": "y ~ I(x^2) + site"}, "different fixed effects"),
        ({"left": "z ~ x + site"}, "different records or traits"),
        ({"records": PLOTS.assign(block=PLOTS["block"].mask(PLOTS["id"] == 5))}, "400 and 399 observations"),
    ],
)
def test_fits_of_other_records_or_fixed_effects_are_refused(options, message):
    with pytest.raises(gv.InputError, match=message):
        gv.compare_fits([fitted("(1|line)"), fitted(TERMS["blocks"], **options)])


def test_given_variances_are_refused():
    fit = fitted("(1|line)")
    with pytest.raises(gv.InputError, match="'fit 2' were given"):
        gv.compare_fits([fit, fit.model.fit(variances=fit)])


def test_the_command_line_compares_saved_fits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("lines", "slopes"):
        fitted(TERMS[name]).save(f"{name}.genoval")
    done = CliRunner().invoke(program, "compare-fits lines.genoval slopes.genoval")
    assert "The test shows that slopes fits better than lines" in done.output
    assert pd.read_csv("results/likelihood_ratios.csv")["df"].item() == 2
