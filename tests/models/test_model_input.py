"""Formulas, records and rules as people write them."""

import numpy as np
import pandas as pd
import pytest
from designs import additive, drawn_model, families, markers
from numpy.testing import assert_allclose

import genoval as gv

ANIMALS = families(size=40)
A = additive(ANIMALS)
RECORDS = drawn_model("y ~ sex", ANIMALS, relationship=A).records
GIVEN = {"genetic": 1.0, "residual": 1.0}


def predictions(formula="y ~ sex", records=RECORDS, relationship=A, **options):
    fit = gv.Model(formula, records, relationship=relationship, **options).fit(variances=GIVEN)
    return fit.breeding_values.set_index("id")["prediction"]


def test_terms_show_that_codes_without_factor_are_a_covariate():
    terms = gv.Model("y ~ herd + factor(generation) + sex:x", RECORDS, relationship=A).fit(variances=GIVEN).terms
    assert terms[["kind", "levels"]].to_numpy().tolist()[1:4] == [
        ["covariate", 1],
        ["factor", 4],
        ["factor by covariate", 2],
    ]


def test_lme4s_shorthands_expand():
    design = gv.Model("y ~ x + (1|herd/sex) + (x||dam)", RECORDS, relationship=A).design
    assert [[effect.name for effect in term.effects] for term in design.specification.terms[1:]] == [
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
        return pd.concat(result.statistics for result in results).query("statistic != 'bias'")

    names = dict(zip(ANIMALS["id"], [f"tag-{number}" for number in random.permutation(len(ANIMALS))], strict=True)) | {
        0: "0"
    }
    changed = records.assign(
        y=records["y"] * random.uniform(0.01, 100), **{c: records[c].map(names) for c in ("id", "sire", "dam")}
    )
    swapped = genotypes.where(np.broadcast_to(random.random(genotypes.shape[1]) < 0.5, genotypes.shape), 2 - genotypes)
    swapped = swapped.rename(index=names).sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    first, second = statistics(changed.sample(frac=1, random_state=seed), swapped), statistics(records, genotypes)
    assert_allclose(first["estimate"], second["estimate"], atol=1e-5)
    first, second = (own.dropna(subset="estimate") for own in (first, second))
    # Only the accuracy's limits are simulated here, and they state their error.
    assert (first["monte_carlo_error"] > 0).eq(first["statistic"] == "accuracy").all()
    for limit in ("lower", "upper"):
        assert ((first[limit] - second[limit]).abs() <= 1e-5 + 4 * first["monte_carlo_error"]).all()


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
        ("y ~ genetic(1, ranks = 2)", {}, {}, "Cannot read 'ranks = 2'"),
        (["y ~ 1", "y ~ x"], {}, {}, "appears twice"),
        (["threshold(y) ~ 1", "threshold(sex) ~ 1"], {}, {}, "one threshold trait"),
    ],
)
def test_bad_input_is_refused_with_its_cause(formula, changes, options, message):
    with pytest.raises(gv.InputError, match=message):
        gv.Model(formula, RECORDS.assign(**changes), **({"relationship": A} | options))
