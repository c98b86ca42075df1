"""Mistakes in real data and requests that would otherwise give a wrong result without a word."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from designs import additive, drawn_model, families
from numpy.testing import assert_allclose

import genoval as gv
from genoval.api.choice import standard_models
from genoval.cli import program

ANIMALS = families(size=40)
A = additive(ANIMALS)
RECORDS = drawn_model("y ~ sex", ANIMALS, relationship=A).records
RECORDS["y"] += 50
GIVEN = {"genetic": 1.0, "residual": 1.0}
FEW = RECORDS.index < 3


def model(formula="y ~ sex", records=RECORDS, relationship=A, **options):
    return gv.Model(formula, records, relationship=relationship, **options)


@pytest.mark.parametrize("code", ["-9", "-999", "unknown", "0000", "-"])
def test_a_code_for_unknown_parents_is_not_the_parent_of_all_founders(code):
    pedigree = ANIMALS[["id", "sire", "dam"]].astype(str).replace("0", code)
    with pytest.raises(gv.InputError, match=f"parent '{code}', which looks like a code"):
        model(relationship=gv.pedigree_relationship(pedigree))
    assert len(model(relationship=gv.pedigree_relationship(pedigree, groups=[code])).design) == 160
    listed = pd.concat([pedigree, pd.DataFrame([[code, "0", "0"]], columns=pedigree.columns)])
    assert len(gv.pedigree_relationship(listed)) == 161


@pytest.mark.parametrize("formula", ["y ~ maternal(dam) + (1|dam)", "y ~ (1|dam)"])
@pytest.mark.parametrize("unknown", [0, np.nan])
def test_a_record_with_an_unknown_dam_is_kept_without_her_effects(formula, unknown):
    design = model(formula, RECORDS.assign(dam=RECORDS["dam"].replace(0, unknown))).design
    assert len(design) == 160
    assert design.terms["dam"].incidence.sum() == (RECORDS["dam"] != 0).sum() < 160


def test_the_progeny_of_sire_zero_are_not_a_family():
    counts = model("y ~ (1|sire)").frame.counts
    assert counts["records dropped: without sire"] == (RECORDS["sire"] == 0).sum() > 0


@pytest.mark.parametrize(
    ("changes", "options", "remark"),
    [
        ({"sex": RECORDS["sex"].mask(FEW, RECORDS["sex"].str.swapcase())}, {}, "differ only in letter case"),
        ({"sex": RECORDS["sex"].mask(FEW, RECORDS["sex"] + " ")}, {}, "differ only in letter case or blanks"),
        ({"herd": RECORDS["herd"].mask(FEW, -999)}, {}, "herd has the level -999"),
    ],
)
def test_doubtful_values_are_kept_and_remarked_on(changes, options, remark):
    formula = "y ~ sex + x + (1|factor(herd))"
    assert model(formula, **options).notes == []
    doubtful = model(formula, RECORDS.assign(**changes), **options)
    assert len(doubtful.design) == 160
    assert remark in doubtful.notes[0]


def test_a_record_entered_twice_is_told_from_a_repeated_one():
    twice, again = (pd.concat([RECORDS, more]) for more in (RECORDS[:2], RECORDS[:2].assign(y=50.0)))
    assert "2 records repeat an earlier one" in model("y ~ (1|id)", twice, duplicates="keep").notes[0]
    assert model("y ~ (1|id)", again).notes == []


def test_one_mask_cannot_serve_records_in_two_orders():
    models = {"a": model(), "b": model(records=RECORDS[::-1])}
    with pytest.raises(gv.InputError, match="one mask cannot serve"):
        gv.validate(models, remove=(RECORDS["generation"] == 3).to_numpy())


def test_focal_individuals_as_a_set_a_table_or_too_wide_a_rule():
    fit, young = model().fit(variances=GIVEN), RECORDS.query("generation == 3")
    usual = gv.validate(fit, remove="generation == 3")
    for focal in (set(young["id"]), young):
        found = gv.validate(fit, remove="generation == 3", focal=focal)
        assert_allclose(found.statistics["estimate"], usual.statistics["estimate"])
        assert found.notes == usual.notes
    wide = gv.validate(fit, remove="generation == 3", focal="generation >= 2")
    assert any("40 focal individuals lose all their records, but 40 keep" in note for note in wide.notes)


def test_an_effect_under_two_names_is_compared_once():
    models = {"a": model(), "b": model("y ~ 1")}
    found = gv.validate(models, remove="generation == 3", effect=["genetic", "direct"], variances=GIVEN)
    assert found.comparison["effect"].tolist() == ["genetic"] * 5


def test_one_family_cannot_be_resampled():
    with pytest.raises(gv.InputError, match="no families to resample"):
        gv.validate(model(), remove="generation == 3", interval="boot", cluster="generation")


def test_single_step_options_without_that_model_give_a_warning():
    with pytest.warns(UserWarning, match="'blend' has no effect"):
        standard_models("y ~ sex", RECORDS, pedigree=A, single_step={"blend": 0.1})


def test_options_are_not_ignored_for_a_fit():
    fit = model().fit()
    found = gv.validate(fit, remove="generation == 3", level=0.5).heritability
    pd.testing.assert_frame_equal(found, model().fit(level=0.5).heritability)
    with pytest.raises(gv.InputError, match="made by the sparse solver"):
        gv.validate(fit, remove="generation == 3", solver="dense")


def test_variances_from_a_fit_or_from_a_table_with_capitals():
    fit = model().fit(variances={"genetic": 2, "residual": 3})
    both = pd.concat([fit.variances, fit.variances.assign(model="genomic", estimate=1.0)])
    for given in (fit, both.rename(columns=str.title)):
        assert_allclose(model().fit(variances=given).variances["estimate"], [2, 3])


def test_variances_that_the_run_would_overwrite_are_refused_before_it_starts():
    done = CliRunner().invoke(program, ["fit", "--variances", "results/variances.csv"])
    assert "this run would overwrite it" in done.output


def test_a_matrix_does_not_take_the_place_of_the_pedigree():
    with pytest.raises(gv.InputError, match="'genetic' is taken"):
        standard_models("y ~ sex", RECORDS, pedigree=A, kernels={"genetic": A})


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ([], {}, "needs a formula"),
        ("y ~ sex - (1|herd)", {}, "Cannot read the formula"),
        ("y ~ maternal(dam) + maternal(sire)", {}, r"maternal\(\) twice"),
        ("y ~ maternal()", {}, "must be a column"),
        ("y ~ (1|I(herd > 2))", {}, "must be a column"),
        ("y ~ (0|herd)", {}, "is empty"),
        ("y ~ (1|herd) + (1|herd)", {}, "two random effects named 'herd'"),
        ("y ~ 1", {"relationship": {"residual": A}}, "two random effects named 'residual'"),
        ("y ~ I(1/0)", {}, "Cannot read"),
        ("poly(y, 2) ~ 1", {}, "one column of values"),
        ("y ~ 1", {"relationship": ANIMALS}, "pedigree_relationship"),
        ("y ~ 1", {"pedigree": "pedigree.csv"}, "does not exist"),
        ("y ~ 1", {"id": ["id", "sex"]}, "name of one column"),
        ("y ~ 1", {"records": pd.DataFrame({"V1": [1], "V2": [2.0]})}, "no header.*--columns"),
    ],
)
def test_a_misstated_model_is_refused_with_its_cause(formula, options, message):
    with pytest.raises(gv.InputError, match=message):
        model(formula, **options)
