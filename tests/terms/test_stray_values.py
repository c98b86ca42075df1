"""Missing codes, declared and not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from small_herd import FEW, RECORDS, A, model, predictions

import genoval as gv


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


def test_missing_codes_count_in_text_and_in_weights():
    as_text = RECORDS.assign(y=RECORDS["y"].mask(FEW, -999).astype(str))
    assert len(model(records=as_text, missing=-999).design) == 157
    with pytest.raises(gv.InputError, match="-999 in 3 record"):
        model(records=as_text)
    assert len(model(weights=np.where(FEW, 9999, 1), missing=9999).design) == 157
    assert len(model(records=RECORDS.assign(sex=RECORDS["sex"].mask(FEW, ""))).design) == 157


@pytest.fixture(scope="module")
def herd():
    return gv.simulate_population(individuals=600, markers=500).phenotypes


def state(records, formula="y ~ sex + (1|herd)", **options):
    return gv.Model(formula, records, **options)


@pytest.mark.parametrize("code", [0, -1, 99, -99.99, -8888, 555])
@pytest.mark.parametrize("count", [1, 30, 400])
def test_any_code_stops_until_it_is_declared_missing_or_real(herd, code, count):
    coded = herd.assign(y=herd["y"].mask(herd.index < count, code))
    with pytest.raises(gv.InputError, match=f"'y' has the value {code} in {count} record.*--missing {code}"):
        state(coded)
    assert len(state(coded, missing=code).design) == 600 - count
    assert len(state(coded, missing="none").design) == 600


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("name", ["y", "x"])
def test_a_slipped_decimal_point_stops(herd, name, count):
    records = herd.assign(x=herd["y"].to_numpy()[::-1])
    records.loc[: count - 1, name] *= 100
    with pytest.raises(gv.InputError, match=f"'{name}' has the value .* in {count} record.*cut off"):
        state(records, "y ~ x + (1|herd)")


def test_a_code_in_a_covariate_is_to_be_blanked_since_declaring_it_would_not_help():
    records = RECORDS.assign(age=(300 + 10 * RECORDS["x"]).mask(FEW, 0))
    with pytest.raises(gv.InputError, match="'age' has the value 0 in 3 record.*Correct or blank"):
        model("y ~ age", records, missing=0)


@pytest.mark.parametrize(
    "draw",
    [
        lambda r: r.negative_binomial(0.5, 0.05, 600),
        lambda r: r.lognormal(3, 0.4, 600) * (r.random(600) < 0.6),
        lambda r: r.poisson(12, 600) * (r.random(600) < 0.6),
        lambda r: r.lognormal(0, 1.5, 600),
        lambda r: r.standard_t(3, 600),
        lambda r: 100 * (r.random(600) < 0.02),
        lambda r: r.choice([0, 3, 4, 5], 600, p=[0.01, 0.09, 0.8, 0.1]),
        lambda r: r.normal(10, 1, 600) + 50 * (r.random(600) < 0.1),
    ],
    ids=["count", "zeros and lognormal", "zeros and Poisson", "lognormal", "t", "binary", "score", "two breeds"],
)
def test_skewed_and_lumpy_traits_run(herd, draw):
    for seed in range(10):
        assert len(state(herd.assign(y=draw(np.random.default_rng(seed)))).design) == 600
