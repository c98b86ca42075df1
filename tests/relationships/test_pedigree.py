import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pedigrees import check_operator, random_pedigree, tabular_relationship

from genoval.common.errors import InputError, SizeError
from genoval.common.plain import from_plain, to_plain
from genoval.relationships.pedigree import PedigreeRelationship, pedigree_relationship


def table(*rows, columns=("id", "sire", "dam")):
    return pd.DataFrame(list(rows), columns=list(columns))


@pytest.mark.parametrize("inbreeding", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_shuffled_pedigree_agrees_with_the_tabular_method(seed, inbreeding):
    pedigree = random_pedigree(300, seed)
    relationship = pedigree_relationship(pedigree.sample(frac=1, random_state=seed), inbreeding=inbreeding)
    positions = relationship.ids.astype(int) - 1
    check_operator(relationship, tabular_relationship(pedigree, inbreeding)[np.ix_(positions, positions)])
    expected = np.diag(tabular_relationship(pedigree))[positions] - 1
    assert_allclose(relationship.inbreeding_coefficients, expected, atol=1e-12)


def test_inbreeding_reproduces_the_codes_that_blupf90_was_given(shared):
    pedigree = pd.read_csv(shared / "reference/blupf90/validation/pedigree_inb.txt", sep=" ", header=None)
    relationship = pedigree_relationship(pedigree)
    parents = np.append(relationship.inbreeding_coefficients, -1)[relationship.parents]
    assert parents.max() > 0.1
    assert_allclose(4000 / (1 - parents).sum(axis=1), pedigree[3], atol=0.51)


@pytest.mark.parametrize("unknown", [0, 0.0, "0", "NA", "", ".", "N/A", None, np.nan, pd.NA])
def test_unknown_parents_and_parents_without_a_row(unknown):
    relationship = pedigree_relationship(table(("d", "c", unknown), ("c", "a", "b"), ("b", unknown, unknown)))
    assert list(relationship.ids) == list(relationship.table["id"]) == ["d", "c", "b", "a"]
    assert relationship.table["dam"].isna().tolist() == [True, False, True, True]
    assert_allclose(relationship.to_frame().loc["d"], [1, 0.5, 0.25, 0.25])
    assert relationship.summary()["parents added as founders"] == 1


def test_ids_match_across_number_types_and_keep_leading_zeros():
    numbers = pd.DataFrame({"id": [100000, 840003123456789, 2], "sire": [np.nan, 1e5, 840003123456789.0]})
    assert_allclose(pedigree_relationship(numbers).to_frame().loc["100000"], [1, 0.5, 0.25])
    text = pedigree_relationship(table(("007", 0, 0), ("7", 0, 0), ("8", "7", 0)))
    assert_allclose(text.to_frame().loc["8"], [0, 0.5, 1])


def test_columns_are_found_by_name_or_else_by_place():
    named = pedigree_relationship(table((2001, "m", "x", "f"), columns=["born", "Dam", "ID", "sire"]))
    placed = pedigree_relationship(table(("x", "f", "m", 2001), columns=["animal", "pa", "ma", "born"]))
    pd.testing.assert_frame_equal(named.table, placed.table)
    assert named.table.iloc[0].to_dict() == {"id": "x", "sire": "f", "dam": "m", "born": 2001}


def test_dams_only_and_selfing():
    line = pedigree_relationship(table(("b", "a", 1), ("c", "b", 2), columns=["id", "dam", "generation"]))
    assert_allclose(line.to_frame().loc["a", ["b", "c"]], [0.5, 0.25])
    selfed = pedigree_relationship(table(("b", "a", "a"), ("c", "b", "b")))
    assert_allclose(selfed.inbreeding_coefficients, [0.5, 0.75, 0])


def test_a_repeated_row_is_dropped_and_counted():
    relationship = pedigree_relationship(table(("a", 0, 0), ("b", "a", 0), ("b", "a", "NA")))
    assert list(relationship.ids) == ["a", "b"]
    assert relationship.summary()["redundant pedigree rows dropped"] == 1


@pytest.mark.parametrize(
    ("pedigree", "message"),
    [
        (table(("x", "a", 0), ("a", "b", 0), ("b", 0, "c"), ("c", "a", 0)), ": a -> b -> c -> a\\."),
        (table(("a", "a", 0)), "loop.*a -> a"),
        (table(("a", "s", "d"), ("b", 0, 0), ("a", "t", 0)), "row 1 has sire 's' and dam 'd', but row 3 has sire 't'"),
        (table(("a", 0, 0), (0, "a", 0)), "Row 2 of the pedigree has no id"),
        (table(("01", 0, 0), ("02", "1", 0)), "leading zeros"),
        (table(("a",), columns=["id"]), "one column each"),
        (table(), "has 0 rows"),
    ],
)
def test_bad_pedigrees_are_refused(pedigree, message):
    with pytest.raises(InputError, match=message):
        pedigree_relationship(pedigree)


def test_groups_are_unknown_parents_with_gene_fractions():
    pedigree = table(("c", "a", "b"), ("a", "g1", "g2"), ("b", "g2", "g2"), ("d", "c", 0), ("g1", 0, 0))
    relationship = pedigree_relationship(pedigree, groups=["g2", "g1"])
    plain = pedigree_relationship(pedigree.iloc[:4].replace({"g1": "0", "g2": "0"}))
    for grouped in (relationship, from_plain(to_plain(relationship))):
        pd.testing.assert_frame_equal(grouped.to_frame(), plain.to_frame())
        labels, fractions = grouped.group_fractions()
        assert list(labels) == ["g2", "g1"]
        assert_allclose(fractions.toarray(), [[0.75, 0.25], [0.5, 0.5], [1, 0], [0.375, 0.125]])
    assert plain.group_fractions() is None
    with pytest.raises(InputError, match="groups 'c' have parents"):
        pedigree_relationship(pedigree, groups=["c"])
    with pytest.raises(InputError, match="None of the groups 'G1'"):
        pedigree_relationship(pedigree, groups=["G1"])


def test_given_mendelian_variances_follow_their_rows():
    pedigree = table(("c", "a", "b"), ("b", "a", 0))
    flow = np.array([[1, 0.5, 0.75], [0, 1, 0.5], [0, 0, 1]])
    check_operator(
        PedigreeRelationship(pedigree, mendelian_variances=[0.4, 0.7]), flow @ np.diag([0.4, 0.7, 1]) @ flow.T
    )
    with pytest.raises(InputError, match="one positive Mendelian variance"):
        PedigreeRelationship(pedigree, mendelian_variances=[0.4, 0])


def test_a_long_line_needs_no_dense_matrix(monkeypatch):
    ids = np.arange(100_000, 0, -1)
    relationship = pedigree_relationship(pd.DataFrame({"id": ids, "dam": ids - 1}))
    assert_allclose(relationship.to_frame([100_000, 99_998]), [[1, 0.25], [0.25, 1]])
    monkeypatch.setenv("GENOVAL_MEMORY_GB", "8")
    with pytest.raises(SizeError, match="100,000 by 100,000"):
        relationship.to_frame()


LINE = table(("a", 0, 0), ("b", "a", 0), ("c", "b", "a"), ("d", "c", "x"), ("e", "d", 0), ("cousin", "b", 0))


def test_depth_counts_generations_above_the_records():
    whole, recorded = pedigree_relationship(LINE), pd.Index(["e"])
    assert whole.for_records(recorded) is whole
    pruned = from_plain(to_plain(pedigree_relationship(LINE, depth=2))).for_records(recorded)
    by_hand = pedigree_relationship(table(("c", 0, 0), ("d", "c", "x"), ("e", "d", 0)))
    pd.testing.assert_frame_equal(pruned.to_frame(), by_hand.to_frame())
    assert pruned.summary()["individuals dropped by depth"] == 3
    assert pruned.for_records(recorded) is pruned


@pytest.mark.parametrize("options", [{"depth": 0}, {"depth": 1.5}, {"depth": 2, "groups": ["x"]}])
def test_unusable_depths(options):
    with pytest.raises(InputError, match="depth"):
        pedigree_relationship(LINE, **options)


def test_added_founders_are_unrelated_and_counted():
    before = pedigree_relationship(LINE, groups=["x"])
    after = from_plain(to_plain(before.with_founders(pd.Index(["new", "a", "new"]))))
    pd.testing.assert_frame_equal(after.to_frame(before.ids), before.to_frame())
    assert after.to_frame().loc["new"].tolist() == [0] * len(before) + [1]
    assert_allclose(after.group_fractions()[1].toarray()[:-1], before.group_fractions()[1].toarray())
    assert after.summary()["unmatched individuals added as founders"] == 1


def test_a_saved_pedigree_is_not_judged_again():
    saved = to_plain(PedigreeRelationship(table(("a", "X", "X"), ("b", "X", "X"))))
    del saved["fields"]["depth"], saved["fields"]["history"]
    assert from_plain(saved).to_frame().loc["a", "b"] == 1
