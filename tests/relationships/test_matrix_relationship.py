import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pedigrees import check_operator, random_pedigree, tabular_relationship
from scipy import sparse

from genoval.common.errors import InputError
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
        assert np.array_equal(MatrixRelationship(range(size), given).matrix, given)
    with pytest.raises(InputError, match="not positive semi-definite"):
        MatrixRelationship(range(size), unit * (matrix - 0.01 * np.eye(size)))


def test_draws_from_a_rounded_singular_matrix_keep_their_variance():
    matrix = singular(300).round(6)
    draws = MatrixRelationship(range(300), matrix).draw(4000, np.random.default_rng(0))
    assert_allclose(draws.var(axis=1), np.diag(matrix), rtol=0.12)


def test_a_large_matrix_is_checked_beyond_its_diagonal_blocks():
    matrix = np.eye(1600)
    matrix[0, -1] = matrix[-1, 0] = 1.5
    with pytest.raises(InputError, match="not positive semi-definite"):
        MatrixRelationship(range(1600), matrix)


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
