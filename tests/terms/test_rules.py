"""Rules as people write them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from small_herd import GIVEN, RECORDS, model

import genoval as gv
from genoval.terms.rules import apply_rule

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


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("born >= '01/02/2022'", "year-month-day"),
        ("born > 2021", "year-month-day"),
        ("day >= '01/02/2022'", "does not sort by date"),
        ("generation == 3 & herd != '1'", "without quotes"),
        ("generation in ['2', '3']", "without quotes"),
        ("generation == 3 & sex != 'female'", "is never 'female'"),
        ("generation == 3 & sex != 1", "holds text"),
    ],
)
def test_a_rule_that_pandas_would_misread_is_refused(rule, message):
    with pytest.raises(gv.InputError, match=message):
        model(records=RECORDS.assign(day=RECORDS["born"].dt.strftime("%d/%m/%Y"))).rows(rule, "rule")


def test_one_column_can_be_text_and_number_in_one_rule():
    assert model(records=RECORDS.astype({"id": str})).rows("id == '1' | id > 158", "rule").sum() == 3


@pytest.mark.parametrize("born", [RECORDS["born"].dt.date, RECORDS["born"].dt.strftime("%Y-%m-%d")])
def test_dates_held_as_objects_or_text_serve_rules_and_cutoffs(born):
    fit = model(records=RECORDS.assign(born=born)).fit(variances=GIVEN)
    expected = gv.validate(fit, remove="generation == 3").statistics["estimate"]
    for split in ({"remove": "born >= '2023-01-01'"}, {"time": "born", "cutoff": "2023-01-01"}):
        assert_allclose(gv.validate(fit, **split).statistics["estimate"], expected)
