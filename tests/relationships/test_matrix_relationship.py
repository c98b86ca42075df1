import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pedigrees import check_operator, random_pedigree, tabular_relationship
from scipy import sparse

import genoval as gv
from genoval.common.errors import InputError
from genoval.common.plain import from_plain
from genoval.linalg import tiled
from genoval.relationships.matrix import InverseRelationship, MatrixRelationship, as_relationship


def singular(size, rank=20):
    markers = np.random.default_rng(size).standard_normal((size, rank))
    markers[1] = markers[0]
    return markers @ markers.T / rank


def labelled(matrix):
    ids = [f"a{i}" for i in range(len(matrix))]
    return pd.DataFrame(matrix, index=ids, columns=ids)


def test_a_singular_frame_with_shuffled_columns_is_used_as_given():
    matrix = singular(60)
    relationship = as_relationship(labelled(matrix).sample(frac=1, axis=1, random_state=0))
    check_operator(relationship, matrix)
    draws = relationship.draw(3, np.random.default_rng(0))
    assert_allclose(draws[0], draws[1])
    assert as_relationship(relationship) is relationship


@pytest.mark.parametrize("order", "CF")
def test_a_read_only_array_is_not_copied(order):
    matrix = np.array(singular(30), order=order)
    matrix.flags.writeable = False
    block = MatrixRelationship(range(30), matrix).block(np.arange(30), np.arange(30))
    assert np.shares_memory(block, matrix) and block.flags.c_contiguous


@pytest.mark.parametrize("size", [200, 1600])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_rounding_is_accepted_and_a_negative_eigenvalue_is_not(size, unit):
    matrix = singular(size)
    for rounded in (matrix.astype(np.float32), matrix.round(6), matrix - 1e-12 * np.eye(size)):
        given = unit * rounded.astype(float)
        assert np.array_equal(as_relationship(labelled(given)).matrix, given)
    with pytest.raises(InputError, match="not positive semi-definite"):
        as_relationship(labelled(unit * (matrix - 0.3 * np.diag(matrix.diagonal()))))


@pytest.fixture(scope="module")
def indefinite():
    """A G of 2,000 with one eigenvalue of -1.87, spread over everyone, and large ones as from population structure."""
    random = np.random.default_rng(0)
    markers, direction = random.standard_normal((2000, 800)) / np.arange(1, 801) ** 0.4, random.standard_normal(2000)
    direction /= np.linalg.norm(direction)
    markers -= np.outer(direction, direction @ markers)
    return labelled(markers @ markers.T / 30 + 0.6 * np.eye(2000) - 2.47 * np.outer(direction, direction))


def test_one_negative_eigenvalue_in_a_large_matrix_stops(indefinite, tmp_path):
    np.save(tmp_path / "K.npy", indefinite)
    (tmp_path / "K.npy.id").write_text("\n".join(indefinite.index))
    with pytest.raises(InputError, match="K.npy.*not positive semi-definite"):
        gv.read_relationship(tmp_path / "K.npy")
    with pytest.raises(InputError, match="not positive semi-definite"):
        gv.Model("y ~ 1", pd.DataFrame({"id": indefinite.index, "y": np.sin(range(2000))}), relationship=indefinite)


def test_a_stored_matrix_is_not_tested_again(indefinite):
    stored = {"$type": "MatrixRelationship", "fields": {"ids": indefinite.index, "matrix": indefinite.to_numpy()}}
    assert np.array_equal(from_plain(stored).matrix, indefinite)


def by_shared_calls(size, markers, missing):
    """PLINK's and GCTA's GRM, in which each pair is divided by its own count of calls."""
    random = np.random.default_rng(1)
    called = (random.random((size, markers)) >= missing) * 1.0
    scores = called * (random.binomial(2, 0.5, (size, markers)) - 1) * np.sqrt(2)
    return scores @ scores.T / (called @ called.T)


@pytest.mark.parametrize("missing", [0.01, 0.15])
def test_a_grm_from_incomplete_calls_is_fitted_as_given(missing):
    matrix, random = by_shared_calls(400, 300, missing), np.random.default_rng(2)
    assert np.linalg.eigvalsh(matrix)[0] < -missing
    K, y = labelled(matrix), random.standard_normal(400)
    model = gv.Model("y ~ 1", pd.DataFrame({"id": K.index, "y": y}), relationship=K)
    weights = np.linalg.solve(matrix + 2 * np.eye(400), np.column_stack([y, np.ones(400)]))
    expected = matrix @ (weights[:, 0] - weights[:, 1] * weights[:, 0].sum() / weights[:, 1].sum())
    fit = model.fit(variances={"genetic": 1, "residual": 2})
    assert_allclose(fit.breeding_values.set_index("id")["prediction"][K.index], expected, atol=1e-9)


@pytest.mark.parametrize("largest_call", [8000, 70])
@pytest.mark.parametrize("missing", [0, 0.05])
def test_draws_keep_their_variance_at_any_size_despite_negative_eigenvalues(monkeypatch, largest_call, missing):
    monkeypatch.setattr(tiled, "LARGEST_TILE", largest_call)
    matrix = by_shared_calls(200, 100, missing)
    draws = as_relationship(labelled(matrix)).draw(20_000, np.random.default_rng(0))
    assert_allclose(np.cov(draws), matrix, atol=0.1)


def test_draws_from_a_rounded_singular_matrix_keep_their_variance():
    matrix = singular(300).round(6)
    draws = MatrixRelationship(range(300), matrix).draw(4000, np.random.default_rng(0))
    assert_allclose(draws.var(axis=1), np.diag(matrix), rtol=0.12)


def test_a_large_matrix_is_checked_beyond_its_diagonal_blocks():
    matrix = np.eye(1600)
    matrix[0, -1] = matrix[-1, 0] = 1.5
    with pytest.raises(InputError, match="not positive semi-definite"):
        as_relationship(labelled(matrix))


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.eye(2), "has no ids"),
        (pd.DataFrame(np.eye(2)), "has no ids"),
        (pd.DataFrame(np.eye(2), index=["a", "b"], columns=["V1", "V2"]), "'a', 'b'.*'V1', 'V2'"),
        (pd.DataFrame(np.eye(2), index=["a", "a"], columns=["a", "b"]), "Duplicate ids"),
        (labelled([[1, 0.5], [0.2, 1]]), "not symmetric: the pair 'a0', 'a1'"),
        (labelled([[1, np.nan], [np.nan, 1]]), "missing or infinite"),
        (labelled([[np.inf, 0], [0, 1]]), "missing or infinite"),
        (labelled([[1, "x"], ["x", 1]]), "numbers only"),
        (labelled([[1, 2], [2, 1]]), "not positive"),
    ],
)
def test_bad_matrices_are_refused(source, message, inverse):
    with pytest.raises(InputError, match=message):
        as_relationship(source, inverse=inverse)


def test_an_inverse_sparse_or_dense_stands_for_its_matrix():
    matrix = tabular_relationship(random_pedigree(150, 0))
    inverse = np.linalg.inv(matrix)
    check_operator(as_relationship(labelled(inverse), inverse=True), matrix)
    check_operator(InverseRelationship(range(150), sparse.coo_array(inverse * (abs(inverse) > 1e-9))), matrix)


def test_a_singular_inverse_is_refused():
    with pytest.raises(InputError, match="give the matrix itself"):
        as_relationship(labelled(singular(21) + 1e-14 * np.eye(21)), inverse=True)
