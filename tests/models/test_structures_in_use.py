"""The formula's structures through validation, saving, reports, the command line and R; and what they refuse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from trials import hybrids, in_environments, relationship

import genoval as gv

HYBRIDS = "y ~ genetic(1|female) + genetic(1|male) + genetic(1|female:male)"
IN_EACH = ["total:envE1", "total:envE2", "total:envE3"]
JOBS = {
    HYBRIDS: ["total"],
    "y ~ genetic(1|female + male)": ["total"],
    "y ~ env + genetic(1) + genetic(1|id:env)": ["genetic", *IN_EACH],
    "y ~ env + genetic(0 + env, rank = 1) + residual(env)": ["total", *IN_EACH],
    "y ~ env + genetic(legendre(x, 1)) + (1|id)": ["total"],
}


def records(formula, K):
    if "female" in formula:
        return hybrids(K)
    return in_environments(K).assign(year=lambda table: np.where(table["id"].isin(K.ids[-20:]), 2, 1))


@pytest.mark.parametrize("kind", ["genomic", "pedigree"])
@pytest.mark.parametrize("formula", JOBS)
def test_each_is_validated_saved_and_reported(formula, kind, tmp_path):
    K = relationship(kind)
    table = records(formula, K)
    fit = gv.Model(formula, table, relationship=K).fit()
    fit.save(tmp_path / "fit.genoval")
    validation = gv.validate(gv.load(tmp_path / "fit.genoval"), remove="year == 2")
    statistics = validation.statistics
    assert list(statistics["effect"].unique()) == JOBS[formula]
    assert statistics["estimate"].notna().all()
    # The partial run is the fit of the kept records, in which the others are still listed.
    kept = gv.Model(formula, table.assign(y=table["y"].where(table["year"] == 1)), relationship=K)
    if "legendre" not in formula and "rank" not in formula:
        both = validation.breeding_values.merge(kept.fit(variances=fit).breeding_values, on=["effect", "id"])
        assert len(both) == len(validation.breeding_values)
        assert_allclose(both["partial"], both["prediction"], atol=1e-5)
    crossed = gv.cross_validate(fit, folds=2)
    assert crossed.predictions["breeding_value"].notna().all()
    assert crossed.folds["individuals_in_both"].sum() == 0
    for name, result in {"fit": fit, "validation": validation, "crossed": crossed}.items():
        result.write(tmp_path / name)
    assert ("Variances by" in (tmp_path / "fit" / "report.html").read_text()) == ("female" not in formula)
