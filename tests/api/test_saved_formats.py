"""What a release saved must open, whole, in every later one. Never regenerate a file in tests/saved."""

# ruff: noqa: F811 (r_environment is an imported fixture)

import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from r_support import r_environment, succeed  # noqa: F401
from support import ROOT

import genoval as gv
from genoval.io.archive import load_plain

SAVED = ROOT / "tests/saved"
FITS = sorted(SAVED.glob("*.genoval"))


@pytest.mark.parametrize("path", FITS + sorted(SAVED.glob("*.validation")), ids=lambda path: path.name)
def test_a_saved_result_opens_with_its_tables_and_notes_and_can_be_saved_again(path, tmp_path):
    written = load_plain(path)[0]["fields"]
    gv.load(path).save(tmp_path / "again")
    for opened in (gv.load(path), gv.load(tmp_path / "again")):
        assert list(opened.tables) == list(written["tables"]) and opened.notes == written["notes"]
        for name, table in written["tables"].items():
            assert_frame_equal(opened.tables[name], table)
    opened.report(tmp_path / "report.html")


@pytest.mark.parametrize("path", FITS, ids=lambda path: path.name)
def test_a_saved_fit_still_holds_its_model(path):
    saved = gv.load(path)
    again = saved.model.fit(variances=saved.variances).breeding_values.merge(
        saved.breeding_values, on=["trait", "effect", "id"]
    )
    assert len(again) == len(saved.breeding_values)
    assert_allclose(again["prediction_x"], again["prediction_y"], atol=2e-5)
    assert gv.validate(saved, remove="generation == 2").statistics["estimate"][1:5].notna().all()


@pytest.mark.parametrize("name", ["kernels", "traits", "maternal", "regression", "threshold", "weighted-single-step"])
def test_a_saved_fit_validates_as_it_did(name):
    before = gv.load(SAVED / f"version-1-{name}.validation").statistics
    options = {"effect": before["effect"][0], "focal_variance": "relationship"}
    now = gv.validate(gv.load(SAVED / f"version-1-{name}.genoval"), remove="generation == 2", **options).statistics
    both = before.merge(now, on=["trait", "statistic"])
    assert len(both) == len(before)
    assert_allclose(both["estimate_x"], both["estimate_y"], atol=1e-5)


def test_objects_that_r_kept_still_validate(r_environment):
    script = """
    library(genoval)
    kept <- readRDS("version-1.rds")
    for (name in names(kept$fits)) {
      now <- gv_validate(kept$fits[[name]], remove = generation == 2)
      from_file <- gv_validate(gv_load(sprintf("version-1-%s.genoval", name)), remove = generation == 2)
      stopifnot(all.equal(now$statistics, from_file$statistics), identical(now$variances, kept$fits[[name]]$variances))
    }
    stopifnot(all.equal(gv_fit(kept$model)$variances, kept$fits$maternal$variances, tolerance = 1e-4))
    print(kept$validation)
    summary(kept$validation)
    """
    assert "Dispersion" in succeed("Rscript", "-e", script, cwd=SAVED, env=r_environment)
