"""Rules as people write them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from small_herd import FEW, GIVEN, RECORDS, model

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
        model(records=RECORDS.assign(day=RECORDS["born"].dt.strftime("%d/%m/%Y"))).frame.rows(rule, "rule")


def test_one_column_can_be_text_and_number_in_one_rule():
    assert model(records=RECORDS.astype({"id": str})).frame.rows("id == '1' | id > 158", "rule").sum() == 3


@pytest.mark.parametrize("born", [RECORDS["born"].dt.date, RECORDS["born"].dt.strftime("%Y-%m-%d")])
def test_dates_held_as_objects_or_text_serve_rules_and_cutoffs(born):
    fit = model(records=RECORDS.assign(born=born)).fit(variances=GIVEN)
    expected = gv.validate(fit, remove="generation == 3").statistics["estimate"]
    for split in ({"remove": "born >= '2023-01-01'"}, {"time": "born", "cutoff": "2023-01-01"}):
        assert_allclose(gv.validate(fit, **split).statistics["estimate"], expected)


HERD = pd.DataFrame(
    {
        "id": ["8", "9", "10", "11"],
        "sire": ["0", "8", "8", None],
        "generation": [0, 1, 2, 3],
        "y": [-4.0, 1, 2, 9],
        "breed": ["A", "B", None, "B"],
        "herd": ["H1", "H2", "H1", "h^3&"],
        "tested": [True, False, True, False],
        "size": pd.Categorical(["small", "large", "medium", "small"], ["small", "medium", "large"], ordered=True),
        "birth.day": ["2021-12-31", "2022-06-01", "2023-01-01", "2023-02-01"],
        "born": pd.to_datetime(["2021-12-31", "2022-06-01", "2023-01-01", "2023-02-01"]),
    }
)


def picked(rule, records=HERD):
    return np.flatnonzero(gv.Model("y ~ (1|herd)", records).frame.rows(rule, "rule")).tolist()


@pytest.mark.parametrize(
    ("rule", "chosen"),
    [
        ("generation == 0 | generation > 1 & herd == 'H1'", [0, 2]),
        ("~(generation == 0) & ~tested", [1, 3]),
        ("tested == True or tested == FALSE and y > 5", [0, 2, 3]),
        ("id % 2 & generation > 1", [3]),
        ("0 < generation <= 2", [1, 2]),
        ("id % 2 == 0", [0, 2]),
        ("id in sire", [0]),
        ("sire.notnull() & id > sire", [0, 1, 2]),
        ("herd not in ('H1', 'H2')", [3]),
        ("herd == ['H2', 'h^3&']", [1, 3]),
        ("herd.isin(['H1']) & y.abs() > 3", [0]),
        ("y.between(1, 9, inclusive='left')", [1, 2]),
        ("y > y.mean() | y == y.min()", [0, 3]),
        ("y > y.median() & y < y.max()", [2]),
        ("abs(y) >= y.abs().quantile(0.6)", [0, 3]),
        ("size >= 'medium'", [1, 2]),
        ("herd.str.endswith(('2', '&'))", [1, 3]),
        ("herd.str.contains('^H[2-9]|&')", [1, 3]),
        (r"herd.str.contains('^h\d+$', case=False)", [0, 1, 2]),
        ("herd.str.contains('^', regex=False)", [3]),
        ("breed.str.startswith('B', na=False)", [1, 3]),
        ("birth.day.dt.year == 2023 & `birth.day`.dt.month.isin([2])", [3]),
        ("'2022-06-01' < born", [2, 3]),
        ("born > born.median()", [2, 3]),
        ("born in ['2023-01-01']", [2]),
        ("born - born.min() < 365", [0, 1]),
        ("breed.isna() | breed != 'A'", [1, 2, 3]),
        ("generation < 2 & breed != 'A'", [1]),
        ("generation == 2 | breed in ['A']", [0, 2]),
    ],
)
def test_the_language(rule, chosen):
    assert picked(rule) == chosen


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("generation.notna() & (breed != 'A')", "neither true nor false for 1 of 4"),
        ("generation.notna() & ~breed.str.contains('A')", "neither true nor false for 1 of 4"),
        ("herd in ['H1','h2']", "is never 'h2'"),
        ("~herd.isin(['H1','h2'])", "is never 'h2'"),
        ("'h2' != herd", "is never 'h2'"),
        ("~herd.str.startswith('X')", "no value that starts with 'X'"),
        ("size > 'big'", "is never 'big'"),
        ("2022 < born", "year-month-day"),
        ("born.between(2021, 2022)", "year-month-day"),
        ("born > '2022-01-01T00:00Z'", "no time zone"),
        ("born > generation", "holds dates and is compared with numbers"),
        ("'1' == generation", "without quotes"),
        ("id > '9'", "do not sort as text"),
        ("herd == H1", "Unknown column 'H1'.*text needs quotes"),
        ("generation & tested", "'generation' is not true or false"),
        ("generation = 1", "Cannot evaluate"),
        ("born.dt.day == 1", "Cannot evaluate.*dt.year, dt.month"),
        ("herd.str.contains('[')", "no regular expression"),
    ],
)
def test_every_operator_has_the_same_checks(rule, message):
    with pytest.raises(gv.InputError, match=message):
        picked(rule)


TIMES = pd.Series(["2022-12-31T23:30+01:00", "2023-01-01T00:30+01:00", "2023-07-01T00:30+02:00"])


@pytest.mark.parametrize(
    "born", [TIMES, TIMES.map(pd.Timestamp), pd.to_datetime(TIMES, utc=True).dt.tz_convert("Europe/Paris")]
)
@pytest.mark.parametrize(
    ("rule", "chosen"),
    [
        ("born >= '2023-01-01'", [1, 2]),
        ("born <= '2023-01-01'", [0, 1]),
        ("born > '2023-01-01 00:15'", [1, 2]),
        ("born.dt.month == 7", [2]),
    ],
)
def test_dates_are_compared_as_written(born, rule, chosen):
    assert picked(rule, HERD[:3].assign(born=born)) == chosen


@pytest.mark.parametrize("remove", [RECORDS[FEW], RECORDS[["generation"]] == 3, {"1", "2"}])
def test_a_table_is_no_rule(remove):
    with pytest.raises(gv.InputError, match="one column of true and false, not a table"):
        gv.validate(model(), remove=remove)
