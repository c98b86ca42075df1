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
