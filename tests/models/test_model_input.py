"""Formulas, records and rules as people write them."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from designs import additive, drawn_model, families, markers
from numpy.testing import assert_allclose

import genoval as gv
from genoval.terms.rules import apply_rule

ANIMALS = families(size=40)
A = additive(ANIMALS)
RECORDS = drawn_model("y ~ sex", ANIMALS, relationship=A).records
GIVEN = {"genetic": 1.0, "residual": 1.0}
FORMULAS = [
    "y ~ sex * x",
    "y ~ 0 + sex + factor(herd)",
    "y ~ factor(herd) / sex + I(herd^2):x",
    "y ~ sex:x + poly(x, 2) + log(herd) - 1",
    "y ~ (sex + x + factor(generation))^2",
    "y ~ I(x > 0) + scale(x) + as.factor(herd)",
]


def predictions(formula="y ~ sex", records=RECORDS, relationship=A, **options):
    fit = gv.Model(formula, records, relationship=relationship, **options).fit(variances=GIVEN)
    return fit.breeding_values.set_index("id")["prediction"]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_fixed_columns_are_those_of_model_matrix(tmp_path):
    RECORDS.to_csv(tmp_path / "records.csv")
    script = (
        "f <- commandArgs(TRUE); for (i in seq_along(f)) write.csv(model.matrix(formula(f[i]), "
        "read.csv('records.csv')), paste0(i))"
    )
    subprocess.run(["Rscript", "-e", script, *FORMULAS], cwd=tmp_path, check=True)
    for number, formula in enumerate(FORMULAS, 1):
        theirs, design = (
            pd.read_csv(tmp_path / str(number), index_col=0),
            gv.Model(formula, RECORDS, relationship=A).design,
        )
        ours = pd.DataFrame(design.fixed.toarray(), columns=design.fixed_names["coefficient"])
        assert sorted(ours) == sorted(theirs), formula
        assert_allclose(ours[theirs.columns], theirs, atol=1e-10)


def test_names_may_be_keywords_have_dots_or_blanks_or_differ_in_case():
    renamed = RECORDS.rename(columns={"y": "yield", "x": "birth.wt", "herd": "my herd", "sex": "Class", "id": "ID"})
    found = predictions("yield ~ class + I(birth.wt^2) + factor(`my herd`)", renamed)
    assert_allclose(found, predictions("y ~ sex + I(x^2) + factor(herd)"))
    assert (
        apply_rule("yield > 0 & `my herd` == 1 & birth.wt < 9", renamed, "rule").sum() == (RECORDS["herd"] == 1).sum()
    )


def test_terms_show_that_codes_without_factor_are_a_covariate():
    terms = gv.Model("y ~ herd + factor(generation) + sex:x", RECORDS, relationship=A).specification.terms
    assert terms[["kind", "levels"]].to_numpy().tolist()[1:4] == [
        ["covariate", 1],
        ["factor", 4],
        ["factor by covariate", 2],
    ]


def test_lme4s_shorthands_expand():
    design = gv.Model("y ~ x + (1|herd/sex) + (x||dam)", RECORDS, relationship=A).design
    assert [[effect.name for effect in group.effects] for group in design.groups[1:]] == [
        ["herd"],
        ["herd:sex"],
        ["dam"],
        ["dam:x"],
    ]


def test_incomplete_records_are_dropped_by_reason_and_everyone_is_predicted():
    records = RECORDS[:20].copy()
    records.loc[[0, 1], "y"], records.loc[2, "x"] = np.nan, np.nan
    fit = gv.Model("y ~ x", records, relationship=additive(records)).fit(variances=GIVEN)
    counts = fit.data.set_index("quantity")["value"]
    assert counts[["records used", "records dropped: without y", "records dropped: without x"]].tolist() == [
        "17",
        "2",
        "1",
    ]
    assert len(fit.breeding_values) == 20


def test_aliased_columns_are_dropped_and_named():
    records = RECORDS.assign(region=RECORDS["herd"] > 2)
    fit = gv.Model("y ~ region + factor(herd)", records, relationship=A).fit(variances=GIVEN)
    assert any("factor(herd)4" in note for note in fit.notes)
    assert_allclose(fit.breeding_values["prediction"], predictions("y ~ factor(herd)"), atol=1e-9)


def test_tens_of_thousands_of_levels_stay_sparse_and_nested_ones_are_dropped():
    animals = families(size=15_000, sires=20)
    records = animals.assign(
        pen=animals["dam"] * 2 + animals["id"] % 2 + (animals["dam"] == 0) * (10**6 + animals["id"] // 3)
    )
    records["y"] = np.random.default_rng(0).normal(size=len(records))
    A = additive(animals)
    nested, plain = (
        gv.Model(f, records, relationship=A).fit(variances=GIVEN)
        for f in ("y ~ factor(generation) + factor(pen)", "y ~ factor(pen)")
    )
    assert len(nested.fixed_effects) == records["pen"].nunique() > 20_000
    assert_allclose(nested.breeding_values["prediction"], plain.breeding_values["prediction"], atol=1e-7)


def test_zeros_are_records_and_a_missing_code_must_be_declared():
    counts = RECORDS.assign(y=np.resize([0, 1, 0, 2], len(RECORDS)))
    assert len(gv.Model("y ~ 1", counts, relationship=A).design) == 160
    assert len(gv.Model("y ~ 1", counts, relationship=A, missing=0).design) == 80
    for code in (-9, -999):
        coded = RECORDS.assign(y=RECORDS["y"].mask(RECORDS["id"] % 7 == 0, code))
        with pytest.raises(gv.InputError, match=f"{code} in 22 record.*--missing {code}"):
            predictions(records=coded)
        assert_allclose(predictions(records=coded, missing=code), predictions(records=RECORDS[RECORDS["id"] % 7 > 0]))
        assert len(gv.Model("y ~ 1", coded, relationship=A, missing="none").design) == 160
    centred = RECORDS.assign(y=np.resize(np.arange(-12, 13), len(RECORDS)))
    assert len(gv.Model("y ~ 1", centred, relationship=A).design) == 160


def test_a_word_can_be_declared_missing():
    records = RECORDS.assign(y=RECORDS["y"].astype(object).mask(RECORDS["id"] == 5, "dead"))
    assert_allclose(predictions(records=records, missing="dead"), predictions(records=RECORDS[RECORDS["id"] != 5]))


@pytest.mark.parametrize("kind", [int, float, str, "category"])
def test_ids_of_any_type_in_any_order_give_each_id_the_same_prediction(kind):
    shuffled = RECORDS.sample(frac=1, random_state=0).astype({"id": kind})
    found = predictions(records=shuffled, relationship=additive(ANIMALS[::-1]))
    assert_allclose(found[A.ids], predictions(), atol=1e-9)
    assert_allclose(predictions(records=shuffled.set_index("id"), id=None), predictions(), atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_results_ignore_row_order_names_alleles_marker_order_and_unit(seed):
    random = np.random.default_rng(seed)
    genotypes = markers(ANIMALS["id"], seed=seed).astype(float)
    genotypes = genotypes.mask(random.random(genotypes.shape) < 0.02)
    records = drawn_model("y ~ sex", ANIMALS, relationship=gv.genomic_relationship(genotypes), seed=seed).records

    def statistics(records, genotypes):
        A, G = additive(records), gv.genomic_relationship(genotypes)
        H = gv.single_step_relationship(
            A, gv.genomic_relationship(genotypes.loc[records.query("generation > 1")["id"]])
        )
        results = [
            gv.validate(gv.Model("y ~ sex", records, relationship=K), remove="generation == 3") for K in (A, G, H)
        ]
        return pd.concat(result.statistics for result in results).query("statistic != 'bias'")[
            ["estimate", "lower", "upper"]
        ]

    names = dict(zip(ANIMALS["id"], [f"tag-{number}" for number in random.permutation(len(ANIMALS))], strict=True)) | {
        0: "0"
    }
    changed = records.assign(
        y=records["y"] * random.uniform(0.01, 100), **{c: records[c].map(names) for c in ("id", "sire", "dam")}
    )
    swapped = genotypes.where(np.broadcast_to(random.random(genotypes.shape[1]) < 0.5, genotypes.shape), 2 - genotypes)
    swapped = swapped.rename(index=names).sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    assert_allclose(
        statistics(changed.sample(frac=1, random_state=seed), swapped), statistics(records, genotypes), atol=1e-5
    )


@pytest.mark.parametrize(
    ("formula", "changes", "options", "message"),
    [
        ("y ~ age + weight + sex", {}, {}, "Unknown column 'age', 'weight'"),
        ("y + sex", {}, {}, "one ~"),
        ("y ~ sex +", {}, {}, "Cannot read the formula"),
        ("y ~ sex + 1|herd", {}, {}, "Cannot read the formula"),
        ("y ~ __import__('os').getcwd()", {}, {}, "Cannot read"),
        ("y ~ log(generation)", {}, {}, r"log\(generation\) is not a finite number for '1'"),
        ("sex ~ 1", {}, {}, "must hold numbers, but has"),
        ("y ~ x", {"x": [f"{n / 10}" for n in range(159)] + ["l.5"]}, {}, "most of it looks like numbers.*'l.5'"),
        ("y ~ 1", {"id": [f"{n:03}" for n in range(1, 161)]}, {}, "99 would match but for leading zeros"),
        ("y ~ 1", {"id": [f"x{n}" for n in range(160)]}, {}, "160 of the 160 ids.*'x0'.*look like '1'"),
        ("y ~ 1", {"y": np.nan}, {}, "No record of y can be used"),
        ("y ~ 1", {}, {"weights": "x"}, "Weights cannot be negative"),
        ("y ~ 1", {}, {"id": "animal"}, "Unknown column 'animal'"),
        ("y ~ 1", {}, {"relationship": None}, "no relationship"),
        ("y ~ genetic(sex)", {}, {}, "random slope needs one numeric column"),
        (["y ~ 1", "y ~ x"], {}, {}, "appears twice"),
        (["y ~ 1", "threshold(sex) ~ 1"], {}, {}, "only trait"),
    ],
)
def test_bad_input_is_refused_with_its_cause(formula, changes, options, message):
    with pytest.raises(gv.InputError, match=message):
        gv.Model(formula, RECORDS.assign(**changes), **({"relationship": A} | options))


TABLE = pd.DataFrame(
    {
        "tag": ["A1", "B2", None],
        "sire": ["63", "7", "7"],
        "year": [2020, np.nan, 2022],
        "reps": pd.Categorical(["1", "2", "3"]),
        "born": pd.to_datetime(["2020-05-01", "2021-05-01", None]),
    }
)


@pytest.mark.parametrize(
    ("rule", "chosen"),
    [
        ("sire == 63", [0]),
        ("sire == '7'", [1, 2]),
        ("sire in ['63']", [0]),
        ("sire in [7, 8]", [1, 2]),
        ("reps >= 2 and not sire == 63", [1, 2]),
        ("reps==3", [2]),
        ("year.notna() & (year > 2020)", [2]),
        ("tag.notna() & tag.str.startswith('B')", [1]),
        ("year > 2021 | sire == 7", [1, 2]),
        ("born.notna() & (born.dt.year == 2021)", [1]),
    ],
)
def test_rules(rule, chosen):
    assert np.flatnonzero(apply_rule(rule, TABLE, "rule")).tolist() == chosen


@pytest.mark.parametrize(
    "rule", ["year > 2020", "year != 2020", "tag == 'A1'", "born > '2021-01-01'", "year in [2020]"]
)
def test_a_rule_that_meets_a_missing_value_is_an_error_with_the_count(rule):
    with pytest.raises(gv.InputError, match="neither true nor false for 1 of 3"):
        apply_rule(rule, TABLE, "rule")
