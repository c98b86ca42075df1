"""Tiled routines give NumPy's results, in place, with no call larger than a tile."""

import numpy as np
import pytest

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
