"""Records that a model cannot use as they are: entered twice, unmatched, or with unknown parents."""

import numpy as np
import pandas as pd
import pytest
from designs import markers
from numpy.testing import assert_allclose
from scipy.special import ndtr

import genoval as gv

HERD = gv.simulate_population(individuals=600, markers=0)
RECORDS, A = HERD.phenotypes, gv.pedigree_relationship(HERD.pedigree)
FORMULA, GIVEN = "y ~ sex + herd", {"genetic": 1, "residual": 2}


def counts(fit):
    return fit.data.set_index("quantity")["value"]


def test_rows_entered_twice_stop_until_they_are_dropped_or_kept():
    twice = pd.concat([RECORDS, RECORDS[::10]], ignore_index=True)
    with pytest.raises(gv.InputError, match="60 records repeat an earlier one.*duplicates='drop'"):
        gv.Model(FORMULA, twice, relationship=A)
    dropped = gv.Model(FORMULA, twice, relationship=A, duplicates="drop").fit()
    assert_allclose(
        dropped.variances["estimate"], gv.Model(FORMULA, RECORDS, relationship=A).fit().variances["estimate"]
    )
    assert counts(dropped)["records dropped: entered twice"] == "60" and not dropped.notes
    assert len(gv.Model(FORMULA, twice, relationship=A, duplicates="keep").design) == 660


@pytest.mark.parametrize("values", [2, 9, 40])
@pytest.mark.parametrize("seed", range(5))
def test_repeated_records_that_tie_by_chance_run(values, seed):
    visits = RECORDS.loc[RECORDS.index.repeat(4)]
    liability = visits["y"] + np.random.default_rng(seed).normal(size=len(visits))
    visits = visits.assign(y=pd.qcut(liability, values, labels=False).to_numpy())
    assert len(gv.Model(f"{FORMULA} + (1|id)", visits.assign(half=visits["y"] // 2), relationship=A).design) == 2400


def test_recorded_animals_that_the_pedigree_lacks_are_refused_dropped_or_founders():
    lacking = HERD.pedigree[:-7]
    short = gv.pedigree_relationship(lacking)
    with pytest.raises(gv.InputError, match="7 of the 600 ids.*unmatched='founders'.*unmatched='drop'"):
        gv.Model(FORMULA, RECORDS, relationship=short)
    dropped = gv.Model(FORMULA, RECORDS, relationship=short, unmatched="drop").fit(variances=GIVEN)
    assert counts(dropped)["records dropped: not in the pedigree"] == "7"
    fewer = gv.Model(FORMULA, RECORDS[:-7], relationship=short).fit(variances=GIVEN)
    assert_allclose(dropped.breeding_values["prediction"], fewer.breeding_values["prediction"])
    founders = gv.pedigree_relationship(pd.concat([lacking, HERD.pedigree[-7:].assign(sire=None, dam=None)]))
    added, by_hand = (
        gv.Model(FORMULA, RECORDS, relationship=own, unmatched="founders").fit(variances=GIVEN).breeding_values
        for own in (short, founders)
    )
    assert_allclose(added["prediction"], by_hand["prediction"])


@pytest.mark.parametrize("choice", ["drop", "founders"])
def test_ids_that_are_only_spelt_otherwise_are_not_taken_for_unmatched(choice):
    padded = RECORDS.assign(id=RECORDS["id"].mask(RECORDS.index < 9, "0" + RECORDS["id"]))
    with pytest.raises(gv.InputError, match="would match but for leading zeros"):
        gv.Model(FORMULA, padded, relationship=A, unmatched=choice)


def test_genotypes_have_no_founders():
    with pytest.raises(gv.InputError, match="no founders.*unmatched='drop'"):
        gv.Model(
            FORMULA, RECORDS, relationship=gv.genomic_relationship(markers(RECORDS["id"][2:])), unmatched="founders"
        )


def test_a_model_takes_paths_and_prunes_the_pedigree_to_its_depth(tmp_path):
    RECORDS.query("generation == 4").to_csv(tmp_path / "young.csv", index=False)
    HERD.pedigree.to_csv(tmp_path / "pedigree.csv", index=False)
    shallow = gv.pedigree_relationship(tmp_path / "pedigree.csv", depth=1)
    model = gv.Model("y ~ sex", tmp_path / "young.csv", relationship=shallow, pedigree=tmp_path / "pedigree.csv")
    young = HERD.pedigree.query("generation == 4")
    assert set(model.fit(variances=GIVEN).breeding_values["id"]) == {*young["id"], *young["sire"], *young["dam"]}


@pytest.mark.parametrize(("parent", "used"), [("sire", 480), ("dam", 600)])
@pytest.mark.parametrize("name", ["father", "mother", "vater"])
def test_a_column_of_parents_is_known_by_its_content(parent, used, name):
    records = RECORDS.assign(**{name: HERD.pedigree[parent].fillna("0"), "block": RECORDS.index % 5})
    ours, named = (gv.Model(f"y ~ sex + (1|{own}) + (1|block)", records, relationship=A) for own in (name, parent))
    assert len(ours.design) == used and "0" in ours.design.terms["block"].relationship.ids
    assert ours.design.terms[name].relationship.ids.equals(named.design.terms[parent].relationship.ids)


def test_folds_in_time_take_dates_written_as_text():
    born = pd.Timestamp("2020-01-01") + pd.to_timedelta(366 * RECORDS["generation"], "D")
    first, second = (
        gv.cross_validate(
            gv.Model(FORMULA, RECORDS.assign(born=own), relationship=A), time="born", folds=2, variances=GIVEN
        )
        for own in (born, born.dt.strftime("%Y-%m-%d"))
    )
    assert first.metrics.equals(second.metrics)


def test_held_out_probabilities_allow_for_weights():
    records = RECORDS.assign(sick=(RECORDS["y"] > 10.8) * 1, w=np.resize([0.25, 4], 600))
    given, is_young = {"genetic": 0.5, "residual": 1}, records["generation"] == 4
    model = gv.Model("threshold(sick) ~ 1", records, relationship=A, weights="w")
    held = gv.holdout(model, remove="generation == 4", variances=given).predictions
    fit = gv.Model("threshold(sick) ~ 1", records[~is_young], relationship=A, weights="w").fit(variances=given)
    values = fit.breeding_values.set_index("id").loc[held["id"]]
    spread = np.sqrt(values["se"].to_numpy() ** 2 + 1 / records["w"][is_young])
    assert_allclose(
        held["prediction"],
        ndtr((fit.fixed_effects["estimate"][0] + values["prediction"].to_numpy()) / spread),
        atol=1e-5,
    )


def test_an_effect_that_is_no_name_is_refused():
    with pytest.raises(gv.InputError, match="`effect` must be the name"):
        gv.validate(gv.Model(FORMULA, RECORDS, relationship=A), remove="generation == 4", effect={"y": "genetic"})
