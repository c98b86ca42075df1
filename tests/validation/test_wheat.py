"""BGLR's wheat (CIMMYT; Crossa et al. 2010): 599 inbred lines in four environments, with ten published folds."""

import pandas as pd
import pytest
from r_support import require_r_packages, succeed

import genoval as gv
from genoval.reports import verdicts

EXPORT = """data(wheat, package = "BGLR")
write.csv(data.frame(id = rownames(wheat.Y), y = wheat.Y, set = wheat.sets), "records.csv", row.names = FALSE)
write.csv(wheat.X, "markers.csv", row.names = FALSE)"""


@pytest.fixture(scope="module")
def wheat(tmp_path_factory):
    require_r_packages("BGLR")
    succeed("Rscript", "-e", EXPORT, cwd=(folder := tmp_path_factory.mktemp("wheat")))
    records = pd.read_csv(folder / "records.csv").rename(columns=lambda name: name.replace(".", ""))
    return records, pd.read_csv(folder / "markers.csv").set_axis(records["id"])


@pytest.mark.parametrize("trait", ["y1", "y2", "y4", "y5"])
def test_the_markers_are_shown_to_have_skill(wheat, trait):
    records, markers = wheat
    model = gv.Model(f"{trait} ~ 1", records, relationship=gv.genomic_relationship(2 * markers))
    result = gv.cross_validate(model, folds="set")
    assert verdicts(result)[0].startswith("Held-out phenotypes are predicted better than")
    if trait == "y1":
        pooled = result.metrics.query("fold == 'all' & model == 'genomic' & metric == 'correlation'")
        assert pooled["estimate"].item() == pytest.approx(0.5027, abs=0.003)  # rrBLUP's


def test_heritability_is_one_figure_whatever_the_coding_and_the_weights(wheat):
    records, markers = wheat
    cases = [(1, None), (2, None), (2, "ten"), (2, "precision")]
    records = records.assign(ten=10, precision=1 / 0.02**2)
    models = [
        gv.Model("y1 ~ 1", records, relationship=gv.genomic_relationship(k * markers), weights=w) for k, w in cases
    ]
    assert [own.fit().heritability["estimate"][0] for own in models] == pytest.approx([0.527] * 4, abs=0.002)
