import numpy as np
import pytest
from scipy import sparse

from genoval.linalg import rank
from genoval.linalg.conditioning import conditioned
from genoval.linalg.rank import estimable, independent_columns


def levels(codes):
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


@pytest.mark.parametrize("largest_dense", [0, 2000])
@pytest.mark.parametrize("seed", range(8))
def test_later_columns_go_and_estimability_follows_the_row_space(seed, largest_dense, monkeypatch):
    monkeypatch.setattr(rank, "LARGEST_DENSE", largest_dense)
    random = np.random.default_rng(seed)
    herd, season, x = random.integers(24, size=60), random.integers(12, size=60), random.normal(size=(60, 1))
    region = levels(herd // 6).toarray()
    factors = [region, levels(herd).toarray(), levels(season).toarray()]
    full = np.hstack([np.ones((60, 1)), x, *factors, region * x, 3 - 2 * x, 0 * x])
    design = full[:35]
    ranks = [np.linalg.matrix_rank(design[:, : j + 1]) for j in range(design.shape[1])]
    kept = independent_columns(sparse.csr_array(design))
    assert np.array_equal(kept, np.diff(ranks, prepend=0) == 1)
    expected = [np.linalg.matrix_rank(np.vstack([design, row])) == ranks[-1] for row in full]
    assert estimable(sparse.csr_array(design), kept, sparse.csr_array(full)).tolist() == expected


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e8)])
def test_a_covariate_may_have_any_scale_and_offset(scale, offset, intercept):
    x = np.random.default_rng(0).normal(size=(200, 1))
    herds = levels(np.arange(200) % 4).toarray()
    herds[:, 0] += intercept * (1 - herds[:, 0])
    design = sparse.csr_array(np.hstack([herds, scale * x + offset, x**2, x, 0.1 + 0 * x]))
    assert independent_columns(conditioned(design).matrix).tolist() == [True] * 6 + [False] * 2


def test_thousands_of_nested_levels_keep_the_intercept_and_a_basis():
    herd = np.arange(30_000) % 6000
    season = np.random.default_rng(0).integers(5, size=len(herd))
    design = sparse.hstack([np.ones((len(herd), 1)), levels(herd // 10), levels(herd), levels(season)]).tocsr()
    kept = independent_columns(design)
    assert kept[0] and kept.sum() == 6000 + 4
    assert independent_columns(design[:, kept]).all()
    assert estimable(design, kept, design[:500]).all()
    assert not estimable(design, kept, sparse.eye_array(3, design.shape[1])).any()


def test_a_design_without_content_keeps_nothing():
    assert independent_columns(sparse.csr_array((5, 0))).shape == (0,)
    assert not independent_columns(sparse.csr_array((5, 2))).any()
