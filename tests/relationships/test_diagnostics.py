import numpy as np
import pandas as pd
import pytest
from genomic_twins import random_calls
from numpy.testing import assert_allclose

from genoval.common.errors import InputError
from genoval.relationships import diagnostics
from genoval.relationships.genomic import genomic_relationship
from genoval.relationships.genotypes import as_genotypes
from genoval.relationships.matrix import as_relationship
from genoval.relationships.pedigree import pedigree_relationship


@pytest.fixture(scope="module")
def families():
    """Ten founders and forty offspring, at more markers than are compared at once."""
    random = np.random.default_rng(3)
    founders = random_calls(10, 2100)
    pedigree = pd.DataFrame(
        {"id": [f"b{i}" for i in range(40)], "sire": ["a0", "a1"] * 20, "dam": np.repeat(founders.index[2:], 5)}
    )
    calls = sum(random.binomial(1, founders.loc[pedigree[parent]] / 2) for parent in ("sire", "dam"))
    frame = pd.concat([founders, pd.DataFrame(calls, pedigree["id"], founders.columns)])
    return pedigree, frame.mask(random.random(frame.shape) < 0.03)


def test_agreement_is_the_regression_of_g_on_a(families):
    a, g = pedigree_relationship(families[0]), genomic_relationship(families[1].iloc[3:])
    table = diagnostics.relationship_agreement(a, g).set_index("part")
    x, y = (side.to_frame(g.ids).to_numpy()[np.triu_indices(47, 1)] for side in (a, g))
    found = table.loc["off-diagonal", ["pedigree_mean", "genomic_mean", "correlation", "slope"]]
    assert_allclose(found.astype(float), [x.mean(), y.mean(), np.corrcoef(x, y)[0, 1], np.polyfit(x, y, 1)[0]])
    assert table.loc["diagonal", "genomic_mean"] == pytest.approx(g.diagonal().mean())
    assert np.isnan(table.loc["diagonal", "slope"]) and "constant" in table.loc["diagonal", "note"]
    assert diagnostics.relationship_agreement(a, g, most=20)["individuals"].tolist() == [47, 20]
    with pytest.raises(InputError, match="share 0 individuals.*'xa0'"):
        diagnostics.relationship_agreement(a, genomic_relationship(families[1].add_prefix("x", axis=0)))


def test_heat_map_holds_the_same_cells_of_each_matrix(families):
    relationships = {"A": pedigree_relationship(families[0]), "G": genomic_relationship(families[1])}
    table = diagnostics.heat_map(relationships, most=12)
    assert len(table) == 144 and table.groupby("row")["id"].nunique().eq(1).all()
    for name, relationship in relationships.items():
        matrix = relationship.to_frame()
        assert_allclose(table[name], [matrix.at[i, j] for i, j in zip(table["id"], table["with_id"], strict=True)])


@pytest.mark.parametrize("blur", [1, 0.99])
def test_a_wrong_sire_is_the_only_conflict(families, blur):
    pedigree, frame = families[0].copy(), families[1].drop(index="a2")
    pedigree.loc[7, "sire"] = "a0"
    table = diagnostics.parent_conflicts(blur * frame, pedigree)
    difference = (frame.loc["b7"] - frame.loc["a0"]).abs()
    assert len(table) == 75 and table["conflict"].sum() == 1 and (table["opposing"][1:] == 0).all()
    assert table.iloc[0, :5].tolist() == ["b7", "a0", "sire", difference.count(), (difference == 2).sum()]
    assert diagnostics.parent_conflicts(frame.iloc[:9], pedigree).empty


def test_clones_are_found_despite_errors_and_missing_calls(families):
    random, frame = np.random.default_rng(0), families[1].copy()
    assert diagnostics.clones(genomic_relationship(frame)).empty
    frame.loc["twin"] = frame.loc["b3"]
    frame.loc["noisy"] = frame.loc["b3"].mask(random.random(2100) < 0.02, 1).mask(random.random(2100) < 0.05)
    relationship = genomic_relationship(frame)
    for source in (relationship, as_genotypes(frame)):
        table = diagnostics.clones(source)
        assert table[["id", "same_as"]].to_numpy().tolist() == [["twin", "b3"], ["noisy", "b3"]]
        assert_allclose(
            table["similarity"], [1, (frame.loc["noisy"] - frame.loc["b3"]).dropna().eq(0).mean()], atol=0.003
        )
    assert "matrix" not in vars(relationship)
    assert diagnostics.clones(as_relationship(relationship.to_frame()))["id"].tolist() == ["twin"]
    assert diagnostics.clones(pedigree_relationship(families[0])).empty


@pytest.mark.parametrize("homozygote", [1, 2])
def test_sister_lines_are_not_clones(homozygote):
    lines = pd.DataFrame(np.random.default_rng(4).integers(2, size=(30, 1279))).rename(index="line{}".format)
    for name, differences in {"sister": 59, "closer": 20, "sample": 2}.items():
        lines.loc[name] = lines.loc["line0"] ^ (np.roll(np.arange(1279), 9 * differences) < differences)
    table = diagnostics.clones(genomic_relationship(homozygote * lines))
    assert table.to_numpy().tolist() == [["sample", "line0", 1 - 2 / 1279]]


def test_only_equal_rows_of_a_pedigree_matrix_are_clones():
    matrix = pd.DataFrame([[2, 1.99, 2], [1.99, 2, 1.99], [2, 1.99, 2]], list("abc"), list("abc"))
    assert diagnostics.clones(as_relationship(matrix)).to_numpy().tolist() == [["c", "a", 1]]


def test_marker_quality(families):
    frame = families[1].assign(m0=np.nan)
    table = diagnostics.marker_quality(frame)
    assert_allclose(table["call_rate"], frame.notna().mean())
    assert_allclose(table["maf"], np.minimum(frame.mean(), 2 - frame.mean()) / 2)
    assert_allclose(table["heterozygosity"], frame.eq(1).sum() / frame.count())
