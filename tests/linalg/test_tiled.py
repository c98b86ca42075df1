"""Tiled routines give NumPy's results, in place, with no call larger than a tile."""

import numpy as np
import pytest

import genoval as gv
from genoval.linalg import tiled


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize(("order", "tile"), [(1, 5), (7, 1), (7, 2), (23, 5), (23, 22), (23, 23)])
def test_each_routine_agrees_with_numpy_and_leaves_the_upper_triangle(order, tile, precision, monkeypatch):
    monkeypatch.setattr(tiled, "LARGEST_TILE", tile)
    columns = np.random.default_rng(1).normal(size=(order, 2 * order + 9))
    whole = columns @ columns.T / order + np.eye(order)
    upper = np.triu(np.full_like(whole, 7.0), 1)
    matrix = (np.tril(whole) + upper).astype(precision)

    def holds(expected):
        np.testing.assert_allclose(matrix, np.tril(expected) + upper, atol=500 * np.finfo(precision).eps)

    tiled.cholesky(matrix)
    holds(np.linalg.cholesky(whole))
    tiled.invert_triangle(matrix)
    holds(np.linalg.inv(np.linalg.cholesky(whole)))
    tiled.square_triangle(matrix)
    expected = np.linalg.inv(whole)
    holds(expected)
    for part in (columns, np.asfortranarray(columns), columns[::-1, ::2], columns[:, :1], columns[:, :0]):
        tiled.add_outer(matrix, part, -0.1)
        expected -= 0.1 * part @ part.T
        holds(expected)


def test_a_bad_pivot_in_a_later_tile_is_found(monkeypatch):
    monkeypatch.setattr(tiled, "LARGEST_TILE", 2)
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        tiled.cholesky(np.diag([1.0, 1, 1, 1, -1]))


def test_a_matrix_in_fortran_order_is_refused():
    with pytest.raises(ValueError, match="C order"):
        tiled.cholesky(np.eye(3, order="F"))


def test_dense_and_single_step_fits_are_the_same_in_small_tiles(monkeypatch):
    herd = gv.simulate_population(individuals=150, markers=400, traits=2, heritability=0.5, sires=6)

    def predictions():
        G = gv.genomic_relationship(herd.genotypes)
        H = gv.single_step_relationship(gv.pedigree_relationship(herd.pedigree), G)
        fits = [
            gv.Model(["y1 ~ sex + (1|herd)", "y2 ~ sex"], herd.phenotypes, relationship=G).fit(solver="dense"),
            gv.Model("y1 ~ sex", herd.phenotypes, relationship=H).fit(solver="sparse"),
        ]
        return np.vstack([fit.breeding_values[["prediction", "se"]] for fit in fits])

    whole, call, sizes = predictions(), tiled._call, {}

    def measured(library, name, *arguments):
        sizes.setdefault(name, []).extend(max(a.shape) for a in arguments if isinstance(a, np.ndarray))
        call(library, name, *arguments)

    monkeypatch.setattr(tiled, "LARGEST_TILE", 64)
    monkeypatch.setattr(tiled, "_call", measured)
    np.testing.assert_allclose(predictions(), whole, atol=1e-5)
    assert {"potrf", "trtri", "lauum", "syrk"} <= set(sizes)
    assert max(map(max, sizes.values())) <= 64


@pytest.mark.parametrize("rank", [1, 70, 150])
def test_pivoting_by_panels_gives_lapacks_root(rank, monkeypatch):
    columns = np.random.default_rng(1).normal(size=(150, rank))
    matrix = columns @ columns.T
    expected = tiled.pivoted_root(matrix, 1e-9)
    monkeypatch.setattr(tiled, "LARGEST_PIVOTED", 40)
    monkeypatch.setattr(tiled, "LARGEST_TILE", 40)
    monkeypatch.delattr("scipy.linalg.lapack.dpstrf")
    root = tiled.pivoted_root(matrix, 1e-9)
    np.testing.assert_allclose(root, expected, atol=1e-8)
    np.testing.assert_allclose(root @ root.T, matrix, atol=1e-8)
