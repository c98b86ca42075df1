"""What a release saved must open, whole, in every later one. Never regenerate a file in tests/saved."""

import pytest
from numpy.testing import assert_allclose
from support import ROOT

import genoval as gv


@pytest.mark.parametrize("path", sorted((ROOT / "tests/saved").iterdir()), ids=lambda path: path.name)
def test_a_saved_fit_still_holds_its_model(path, tmp_path):
    saved = gv.load(path)
    again = saved.model.fit(variances=saved.variances)
    assert_allclose(again.breeding_values["prediction"], saved.breeding_values["prediction"], atol=1e-6)
    assert gv.validate(saved, remove="generation == 2").statistics["estimate"].notna().all()
    saved.report(tmp_path / "report.html")
