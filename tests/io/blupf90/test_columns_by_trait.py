"""Parameter files in which traits use the data's columns differently."""

from pathlib import Path

import numpy as np
import pytest
import renumbered_herd as herd
from numpy.testing import assert_allclose

import genoval as gv

RESIDUAL, GENETIC = [[4, 1], [1, 4]], [[4, 2], [2, 3]]
DATA = herd.records(repeats=2)
DATA[DATA[:, 0] % 4 == 0, 6] = 0  # these animals never have the second trait


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(effects, *more_columns, random=None, **options):
    random = random or herd.group(covariance=GENETIC)
    asked = "validation 2 focal", "predictive_ability"
    file = herd.write(*asked, traits="6 7", effects=effects, residual=RESIDUAL, random=random, **options)
    Path("renf90.dat").write_text(herd.lines(np.column_stack([DATA, *more_columns])))
    return file


def test_one_traits_weight_may_be_anothers_negative_covariate():
    x = np.where(DATA[:, 6] == 0, -DATA[:, 3], DATA[:, 3])
    shared, apart = (
        gv.fit_blupf90(written(("2 2 3 cross", "1 1 120 cross", f"{column} 0 1 cov"), x, x, weights="0 8")).solutions
        for column in (8, 9)
    )
    assert_allclose(shared, apart)


@pytest.mark.parametrize(("columns", "variances"), [("1 {}", GENETIC), ("1 0", [[1, 0], [0, 0]])])
def test_each_trait_may_have_its_own_column_of_animals(columns, variances):
    random = herd.group(covariance=GENETIC) + herd.group("3", "diagonal", "", variances)
    own = np.where(DATA[:, 6] == 0, 0, DATA[:, 0])
    one, two = (
        gv.validate_blupf90(
            written(("2 2 3 cross", f"1 {n} 120 cross", f"{columns.format(n)} 120 cross"), own, own * 0, random=random),
            by=9,
        )
        for n in (1, 8)
    )
    assert one.statistics["estimate"].notna().all()
    for table in ("statistics", "subgroups"):
        assert_allclose(two.tables[table]["estimate"], one.tables[table]["estimate"])
    assert two.data.set_index("quantity")["value"]["individuals with records"] == "120"


def test_files_that_are_compared_need_the_same_traits():
    Path(herd.write("validation 2 focal")).rename("one.par")
    with pytest.raises(gv.InputError, match="'one', 'two' validate different traits"):
        gv.validate_blupf90({"one": "one.par", "two": written(("2 2 3 cross", "1 1 120 cross"))})


def test_a_record_with_a_covariate_of_zero_does_not_count_for_a_slope():
    file = herd.write(effects=("2 3 cross", "1 120 cross", "8 120 cov 1"), random=herd.group("2 3", covariance=GENETIC))
    Path("renf90.dat").write_text(herd.lines(np.column_stack([DATA, np.arange(len(DATA)) % 2])))
    counts = gv.fit_blupf90(file).breeding_values.groupby("effect")["records"].unique().map(list)
    assert (counts["genetic"], counts["effect 3"]) == ([2], [1])
