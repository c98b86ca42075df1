"""Which records a split removes, and what the fixed effects alone predict of them."""

import numpy as np
import pytest
from small_herd import GIVEN, RECORDS, model

import genoval as gv


def test_a_cutoff_removes_its_own_value_and_all_later_ones():
    result = gv.validate(model(), time="generation", cutoff=2, variances=GIVEN)
    removed = result.data.set_index("quantity")["value"]["records removed"]
    assert int(removed) == (RECORDS["generation"] >= 2).sum()
    assert set(result.breeding_values.query("focal")["id"]) == set(RECORDS.query("generation >= 2")["id"].astype(str))


def test_the_baseline_predicts_weighted_means():
    records = RECORDS.assign(w=np.random.default_rng(0).lognormal(size=len(RECORDS)))
    early, late = records.query("generation < 3"), records.query("generation == 3")
    means = {sex: np.average(rows["y"], weights=rows["w"]) for sex, rows in early.groupby("sex")}
    result = gv.holdout(model(records=records, weights="w"), remove="generation == 3", variances=GIVEN)
    found = result.metrics.query("model == 'baseline' and metric == 'rmse'")["estimate"].item()
    assert found == pytest.approx(np.sqrt(np.mean((late["y"] - late["sex"].map(means)) ** 2)))
