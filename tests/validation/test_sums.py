"""Indexes, sums over a curve, and the removal of some traits alone."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from designs import Textbook, additive, drawn_model, families, usual_variances
from numpy.testing import assert_allclose

import genoval as gv
from genoval.cli import program
from genoval.models.components import entries
from genoval.reports import verdicts

ANIMALS = families(size=40, sires=6)
A, YOUNG = additive(ANIMALS), "generation == 3"
FOCAL = ANIMALS.query(YOUNG)["id"].astype(str)
TRAITS = drawn_model("cbind(y1, y2) ~ sex", ANIMALS, ("y1", "y2"), relationship=A)
INDEX, DAYS = {"y1": 1, "y2": -2.5}, np.arange(5, 306)
TESTS = ANIMALS.loc[ANIMALS.index.repeat(4)].reset_index(drop=True)
TESTS["dim"] = np.r_[5, 305, np.random.default_rng(0).integers(5, 306, len(TESTS) - 2)]
CURVE = drawn_model("y ~ dim + genetic(1 + x)", TESTS.assign(x=(TESTS["dim"] - 100) / 150), relationship=A)
NUMBERS = ["estimate", "lower", "upper"]


def variances_of(model):
    """With residual covariances unlike the genetic ones, or else no trait would add to another."""
    return usual_variances(model.design) | {"residual": 1.5 * np.eye(len(model.design.traits)) - 0.5}


def given(model, variances=None):
    variances = variances or variances_of(model)
    rows = [(*term.label(a, b), variances[term.name][a, b]) for term, a, b in entries(model.design)]
    return pd.DataFrame(rows, columns=["component", "trait", "with_trait", "estimate"])


def wide(model, records, columns):
    """A fit of its own to some records, with a column for each trait or effect."""
    fitted = gv.Model(model.formula, records, relationship=model.relationship).fit(variances=given(model))
    return fitted.breeding_values.pivot(index="id", columns=columns, values="prediction")


def check_against(result, trait, whole, partial):
    values = result.breeding_values.query("trait == @trait").set_index("id")
    assert set(values.index[values["focal"]]) == set(FOCAL)
    assert_allclose(values[["whole", "partial"]], pd.concat([whole, partial], axis=1).loc[values.index], 0, 1e-8)
    w, p = whole[FOCAL], partial[FOCAL]
    found = result.statistics.query("trait == @trait").set_index("statistic")["estimate"]
    expected = [(p - w).mean(), w.cov(p) / p.var(), w.corr(p)]
    assert_allclose(found[["bias", "dispersion", "ratio_of_accuracies"]], expected, 0, 1e-8)


def row(result, statistic, trait="index"):
    return result.statistics.set_index(["trait", "statistic"]).loc[trait, statistic]


@pytest.mark.parametrize("solver", ["dense", "sparse"])
def test_an_index_is_the_same_sum_of_two_separate_fits(solver):
    result = gv.validate(TRAITS, remove=YOUNG, index=INDEX, variances=given(TRAITS), solver=solver)
    runs = (wide(TRAITS, rows, "trait") for rows in (TRAITS.records, TRAITS.records.query(f"not {YOUNG}")))
    check_against(result, "index", *(own @ pd.Series(INDEX) for own in runs))
    assert "The index is y1 − 2.5 × y2." in verdicts(result)[0]


def test_an_indexs_reliability_accuracy_and_predictivity_match_the_textbook():
    removed, variances, a = TRAITS.records.eval(YOUNG).to_numpy().repeat(2), variances_of(TRAITS), [1, -2.5]
    whole, partial = (Textbook(TRAITS, variances, rows) for rows in (slice(None), ~removed))
    each = np.eye(len(ANIMALS))[whole.ids["genetic"].get_indexer(FOCAL)]
    sums, own = np.kron(each, a), (partial.maps["genetic"] @ partial.y).reshape(-1, 2)
    predictor, errors = sums @ whole.maps["genetic"], sums @ whole.errors["genetic"] @ sums.T
    w, parts = predictor @ whole.y, each @ own - (each @ own).mean(axis=0)
    p, W = parts @ a, np.zeros((len(removed), 4))
    W[removed] = np.tile(np.eye(2), (len(p), 2))
    W[removed, 2:] *= parts.reshape(-1, 1)
    beta = np.linalg.solve(W.T @ whole.P @ W, W.T @ whole.P @ whole.y)
    shifted = w + (np.column_stack([np.ones((len(p), 2)) * a, parts * a]) - predictor @ W) @ beta
    accuracy = p @ shifted / len(p) / np.sqrt(p.var() * (w.var() + errors.diagonal().mean() - errors.mean()))
    genetic, residual = (a @ variances[name] @ a for name in ("genetic", "residual"))
    adjusted = w + (whole.R @ whole.P @ whole.y)[removed].reshape(-1, 2) @ a

    result = gv.validate(TRAITS, remove=YOUNG, index=INDEX, variances=given(TRAITS))
    assert row(result, "accuracy")["estimate"] == pytest.approx(accuracy, abs=1e-8)
    predictivity = np.corrcoef(adjusted, p)[0, 1] / np.sqrt(genetic / (genetic + residual))
    assert row(result, "predictivity")["estimate"] == pytest.approx(predictivity, abs=1e-8)
    values = TRAITS.fit(variances=given(TRAITS), index=INDEX).breeding_values.query("trait == 'index'").set_index("id")
    prior = genetic * A.diagonal()[A.ids.get_indexer(FOCAL)]
    expected = np.column_stack([w, np.sqrt(errors.diagonal()), 1 - errors.diagonal() / prior])
    assert_allclose(values.loc[FOCAL, ["prediction", "se", "reliability"]], expected, atol=1e-8)


def test_the_errors_of_an_index_over_two_kernels_are_the_same_on_both_solvers():
    other = additive(ANIMALS.assign(sire=0))
    model = drawn_model("cbind(y1, y2) ~ 1", ANIMALS[:100], ("y1", "y2"), 0.3, relationship={"a": A, "b": other})
    dense, sparse = (
        model.fit(variances=given(model), index=INDEX, solver=name).breeding_values.query("trait == 'index'")
        for name in ("dense", "sparse")
    )
    assert_allclose(sparse[["prediction", "se"]], dense[["prediction", "se"]], atol=1e-8)


def test_an_index_of_direct_and_maternal_effects_has_an_accuracy_only_where_records_measure_both():
    model, weights = drawn_model("y ~ sex + maternal(dam)", ANIMALS, relationship=A), {"direct": 1, "maternal": 0.5}
    result = gv.validate(model, remove=YOUNG, index=weights, variances=given(model))
    runs = (wide(model, rows, "effect") for rows in (model.records, model.records.query(f"not {YOUNG}")))
    check_against(result, "index", *(own["genetic"] + own["maternal"] / 2 for own in runs))
    assert "Only 0 focal individuals have a removed record for y's maternal" in verdicts(result)[0]
    later = gv.validate(model, remove="generation >= 2", focal="generation == 2", index=weights, variances=given(model))
    assert np.isfinite(row(later, "accuracy")[NUMBERS].astype(float)).all()


def test_the_units_of_an_index_change_no_correlation_and_one_trait_alone_is_that_trait():
    result = gv.validate(TRAITS, remove=YOUNG, index={"y2": -1e-4}, by="sex", variances=given(TRAITS))
    for table in (result.statistics, result.subgroups):
        index, trait = (table.query("trait == @name & statistic != 'bias'")[NUMBERS] for name in ("index", "y2"))
        assert_allclose(index["estimate"], trait["estimate"], atol=1e-8)
        assert_allclose(index, trait, atol=1e-6)


def test_a_305_day_value_is_the_same_sum_of_two_separate_fits():
    result = gv.validate(CURVE, remove=YOUNG, over={"dim": range(5, 306)}, variances=given(CURVE))
    runs = (wide(CURVE, rows, "effect") for rows in (CURVE.records, CURVE.records.query(f"not {YOUNG}")))
    whole, partial = (len(DAYS) * own["genetic"] + ((DAYS - 100) / 150).sum() * own["genetic:x"] for own in runs)
    check_against(result, "y", whole, partial)
    assert "over dim 5 to 305 (301 values)" in verdicts(result)[0] and "curve's mean" not in verdicts(result)[0]
    values = gv.fit(CURVE, variances=given(CURVE), over={"dim": DAYS}).breeding_values.set_index(["effect", "id"])
    assert_allclose(values.loc["total over dim", "prediction"][whole.index], whole, 0, 1e-8)


def test_recoding_a_random_regression_changes_no_305_day_figure():
    x, found = TESTS["dim"].to_numpy(float), []
    t, z = (x - 155) / 150, (x - x.mean()) / x.std(ddof=1)
    codings = {
        "legendre(dim, 2)": [3**0.5 * t, 5**0.5 * (3 * t**2 - 1) / 2],
        "1 + dim + I(dim^2)": [x, x**2],
        "1 + scale(dim) + I(scale(dim)^2)": [z, z**2],
        "1 + t + square": [t, t**2],
    }
    first = np.column_stack([x**0, *codings["legendre(dim, 2)"]])
    for slopes, columns in codings.items():
        model = gv.Model(f"y ~ dim + genetic({slopes})", CURVE.records.assign(t=t, square=t**2), relationship=A)
        change = np.linalg.lstsq(np.column_stack([x**0, *columns]), first, rcond=None)[0]
        variances = {"genetic": change @ np.diag([1, 0.4, 0.2]) @ change.T, "residual": np.eye(1)}
        found.append(gv.validate(model, remove=YOUNG, over={"dim": DAYS}, variances=given(model, variances)))
    for other in found[1:]:
        columns = ["whole", "partial", "reliability_whole", "reliability_partial", "adjusted_phenotype"]
        assert_allclose(other.breeding_values[columns], found[0].breeding_values[columns], 1e-8, 1e-8)
        columns = [*NUMBERS, "expected", "p_value"]
        assert_allclose(other.statistics[columns], found[0].statistics[columns], 1e-8, 1e-8)


def test_a_difference_between_points_has_no_accuracy_and_points_beyond_the_records_are_named():
    result = gv.validate(CURVE, remove=YOUNG, over={"dim": {400: 1, 100: -1}}, variances=given(CURVE))
    slope = gv.validate(CURVE, remove=YOUNG, effect="genetic:x", variances=given(CURVE))
    assert_allclose(result.breeding_values["whole"], 2 * slope.breeding_values["whole"], atol=1e-8)
    assert "difference between points" in verdicts(result)[0] and "cover dim 5 to 305 only" in verdicts(result)[0]


def test_a_removal_by_trait_is_a_separate_fit_without_those_values():
    result = gv.validate(TRAITS, remove=YOUNG, remove_traits=["y2"], index=INDEX, variances=given(TRAITS))
    blanked = TRAITS.records.assign(y2=TRAITS.records["y2"].mask(TRAITS.records.eval(YOUNG)))
    whole, partial = (wide(TRAITS, rows, "trait") for rows in (TRAITS.records, blanked))
    for trait in ("y1", "y2"):
        check_against(result, trait, whole[trait], partial[trait])
    assert np.isfinite(row(result, "accuracy", "y2")["estimate"]) and "y1's genetic" in row(result, "accuracy")["note"]
    assert "share errors" in row(result, "predictivity", "y2")["note"] and "y1 were kept" in verdicts(result)[0]


def test_a_held_out_trait_is_predicted_from_the_kept_one_and_the_errors_that_they_share():
    removed = np.outer(TRAITS.records.eval(YOUNG), [False, True]).ravel()
    whole, partial = (Textbook(TRAITS, variances_of(TRAITS), rows) for rows in (slice(None), ~removed))
    Py = partial.P @ partial.y
    X = np.kron(pd.get_dummies(TRAITS.records["sex"]), np.eye(2))
    fixed = np.linalg.lstsq(X[~removed], partial.y - partial.V @ Py, rcond=None)[0]
    expected = X[removed] @ fixed + whole.V[np.ix_(removed, ~removed)] @ Py
    result = gv.holdout(TRAITS, remove=YOUNG, remove_traits="y2", variances=given(TRAITS))
    found = result.predictions
    assert_allclose(found["prediction"], expected, 0, 1e-8)
    assert_allclose(found["prediction"] - found["fixed"], found["breeding_value"], 0, 1e-8)
    assert set(result.metrics["trait"]) == {"y2"} and "y1 were kept" in verdicts(result)[0]


def test_a_fraction_is_of_the_records_that_have_the_trait():
    records = TRAITS.records.assign(y2=TRAITS.records["y2"].where(TRAITS.records["id"] % 4 == 0))
    model = gv.Model(TRAITS.formula, records, relationship=A)
    result = gv.holdout(model, fraction=0.5, remove_traits="y2", variances=given(TRAITS))
    assert result.predictions["trait"].tolist() == ["y2"] * 20


def test_young_sires_are_those_whose_progeny_keep_no_record_of_the_removed_traits():
    result = gv.validate(TRAITS, remove=YOUNG, remove_traits="y2", progeny=4, variances=given(TRAITS))
    assert set(result.breeding_values.query("focal")["id"]) >= set(ANIMALS.query(YOUNG)["sire"].astype(str).mode())


@pytest.mark.parametrize("trait", ["ease", "y2"])
def test_either_trait_of_a_threshold_model_can_be_removed(trait):
    records = TRAITS.records.assign(ease=1 * (TRAITS.records["y1"] > 10))
    model = gv.Model("cbind(threshold(ease), y2) ~ sex", records, relationship=A)
    result = gv.validate(model, remove=YOUNG, remove_traits=trait, variances=given(model))
    blanked = records.assign(**{trait: records[trait].mask(records.eval(YOUNG))})
    partial = result.breeding_values.query("trait == @trait").set_index("id")["partial"]
    # The partial run has the whole run's working weights, and a fit of its own has others.
    assert partial.corr(wide(model, blanked, "trait")[trait]) > 0.995
    assert np.isfinite(row(result, "accuracy", trait)["estimate"]) and row(result, "bias", trait)["n_focal"] == 40
    held = gv.holdout(model, remove=YOUNG, remove_traits=trait, variances=given(model)).predictions.set_index("id")
    assert_allclose(held["breeding_value"], wide(model, blanked, "trait")[trait][held.index], 0, 1e-5)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (TRAITS, {"index": {"y3": 1}}, "'y3', which is no trait or effect.*'y1', 'y2'"),
        (TRAITS, {"index": [1, 2]}, "a weight for each trait or effect, by name"),
        (TRAITS, {"index": {"y1": 0}}, "sums nothing"),
        (TRAITS, {"index": {"y1": np.nan}}, "finite number"),
        (TRAITS, {"index": {"y1": 1, "y1:genetic": 1}}, "the same thing"),
        (TRAITS, {"over": {"x": [0, 1]}}, "no random regression"),
        (TRAITS, {"remove_traits": "y3"}, "Unknown trait in `remove_traits`: 'y3'"),
        (TRAITS, {"remove_traits": []}, "is empty"),
        (CURVE, {"over": {"herd": [1, 2]}}, "not all known functions of 'herd'"),
        (CURVE, {"over": {"day": [1, 2]}}, "Unknown column 'day'"),
        (CURVE, {"over": {"dim": [5, 5]}}, "twice"),
        (CURVE, {"over": {"dim": DAYS}, "effect": "genetic:x"}, "one of its slopes"),
        (drawn_model("y ~ (1|herd)", ANIMALS, relationship=A), {"index": {"y": 1, "herd": 1}}, "same levels"),
    ],
)
def test_what_cannot_be_meant_stops(model, options, words):
    with pytest.raises(gv.InputError, match=words):
        gv.validate(model, remove=YOUNG, **options)


def test_a_fit_with_an_index_is_saved_and_takes_another_in_its_place(tmp_path):
    TRAITS.fit(variances=given(TRAITS), index=INDEX).save(tmp_path / "fit.genoval")
    again = gv.fit(gv.load(tmp_path / "fit.genoval"), index={"y1": 2})
    values = again.breeding_values.pivot(index="id", columns="trait", values="prediction")
    assert_allclose(values["index"], 2 * values["y1"])
    assert [note for note in again.notes if "index" in note] == ["The index is 2 × y1."]


@pytest.fixture
def files(tmp_path):
    for name, table in {"traits": TRAITS.records, "curve": CURVE.records, "pedigree": ANIMALS.iloc[:, :3]}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    for name, model in {"traits": TRAITS, "curve": CURVE}.items():
        given(model).to_csv(tmp_path / f"{name}-variances.csv", index=False)
    return tmp_path


JOBS = [
    ("validate", "traits", "--index y1=1,y2=-2.5", {"index": INDEX}),
    ("validate", "traits", "--remove-traits y2", {"remove_traits": ["y2"]}),
    ("validate", "curve", "--over dim=5:305", {"over": {"dim": DAYS}}),
    ("holdout", "traits", "--remove-traits y2", {"remove_traits": ["y2"]}),
    ("fit", "traits", "--index y1=1 --index y2=-2.5", {"index": INDEX}),
    ("fit", "curve", "--over dim=280,60@-1", {"over": {"dim": {280: 1, 60: -1}}}),
]
TABLES = {
    "holdout": ("predictions", "prediction"),
    "validate": ("statistics", "estimate"),
    "fit": ("breeding_values", "prediction"),
}
MODELS = {"traits": TRAITS, "curve": CURVE}


def in_python(command, data, options):
    split, (table, column) = {} if command == "fit" else {"remove": YOUNG}, TABLES[command]
    return getattr(gv, command)(MODELS[data], variances=given(MODELS[data]), **split, **options).tables[table][column]


@pytest.mark.parametrize(("command", "data", "words", "options"), JOBS)
def test_the_command_line_gives_the_same(command, data, words, options, files, monkeypatch):
    monkeypatch.chdir(files)
    arguments = f"{command} --phenotypes {data}.csv --pedigree pedigree.csv --variances {data}-variances.csv {words}"
    more = ["--formula", *MODELS[data].formula, *["--remove", YOUNG] * (command != "fit")]
    done, (table, column) = CliRunner().invoke(program, arguments.split() + more), TABLES[command]
    assert done.exit_code == 0, done.output
    assert_allclose(pd.read_csv(f"results/{table}.csv")[column], in_python(command, data, options), atol=1e-8)
