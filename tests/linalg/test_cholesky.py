import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pedigrees import random_pedigree
from scipy import sparse

from genoval.common.errors import SizeError
from genoval.linalg.cholesky import SparseCholesky
from genoval.relationships.pedigree import pedigree_relationship


def scattered(size, density, seed=0):
    root = sparse.random_array((size, size), density=density, rng=seed)
    return sparse.csr_array(root @ root.T + sparse.eye_array(size))


def equations(animals, traits, genotyped):
    """An intercept, herds, interleaved traits and a dense block."""
    random = np.random.default_rng(animals)
    inverse = pedigree_relationship(random_pedigree(animals, 1)).precision().matrix.toarray()
    chosen = random.choice(animals, genotyped, replace=False)
    inverse[np.ix_(chosen, chosen)] += np.cov(random.standard_normal((genotyped, 50)))
    design = np.hstack([np.ones((animals, 1)), np.eye(12)[random.integers(12, size=animals), 1:], np.eye(animals)])
    single = design.T @ design
    single[12:, 12:] += inverse
    return sparse.csr_array(np.kron(single, np.eye(traits) + 0.5))


MATRICES = {
    "one equation": lambda: sparse.csr_array([[4.0]]),
    "diagonal": lambda: sparse.diags_array(np.arange(1.0, 9), format="csr"),
    "forest": lambda: scattered(300, 0.003),
    "much fill": lambda: scattered(700, 0.004),
    "dense": lambda: scattered(300, 0.3),
    "animal model": lambda: equations(500, 1, 2),
    "four traits": lambda: equations(150, 4, 2),
    "single-step": lambda: equations(700, 1, 300),
}


def check_against_dense(matrix):
    dense, analysis = matrix.toarray(), SparseCholesky(matrix)
    factor, inverse = analysis.factorize(matrix), np.linalg.inv(dense)
    assert_allclose(factor.log_determinant, np.linalg.slogdet(dense)[1], rtol=1e-11, atol=1e-11)
    right = np.asfortranarray(np.random.default_rng(0).standard_normal((len(dense), 37)))
    for sides in (right, right[:, 0], right[:, :0]):
        assert_allclose(factor.solve(sides), inverse @ sides, atol=1e-9)
    root = factor.correlate(np.eye(len(dense)))
    assert_allclose(root @ root.T, inverse, atol=1e-10)
    selected = factor.selected_inverse()
    assert np.array_equal(selected.indices, matrix.sorted_indices().indices)
    assert_allclose(selected.toarray(), inverse * (dense != 0), atol=1e-10)
    # Negative entries off a dominant diagonal never cancel, so this factor shows the whole structure.
    generic = np.diag((dense != 0).sum(axis=1) + 1.0) - (dense != 0)
    counts = np.count_nonzero(np.linalg.cholesky(generic[np.ix_(analysis.order, analysis.order)]), axis=0)
    assert (analysis.nonzeros, analysis.flops) == (counts.sum(), counts @ counts)


@pytest.mark.parametrize("name", MATRICES)
def test_agrees_with_dense_algebra(name):
    check_against_dense(MATRICES[name]())


def test_random_patterns_agree_with_dense_algebra():
    random = np.random.default_rng(0)
    for seed in range(40):
        size = random.integers(5, 120)
        check_against_dense(scattered(size, random.uniform(0.5, 4) / size, seed))


def test_one_analysis_serves_any_matrix_within_its_pattern():
    matrix = scattered(80, 0.01)
    pattern = matrix + scattered(80, 0.02, seed=1)
    inside = pattern.toarray() != 0
    pattern.data[:] = 0
    analysis = SparseCholesky(pattern)
    for scale in (1, 1e-8):
        selected = analysis.factorize(scale * matrix).selected_inverse()
        assert selected.nnz == pattern.nnz
        assert_allclose(scale * selected.toarray(), np.linalg.inv(matrix.toarray()) * inside, atol=1e-12)
    with pytest.raises(ValueError, match="outside the analysed pattern"):
        analysis.factorize(scattered(80, 0.5))


@pytest.mark.parametrize("name", ["forest", "dense"])
@pytest.mark.parametrize("entry", [-1.0, 0.0, np.nan])
def test_a_matrix_that_is_not_positive_definite_is_refused(name, entry):
    matrix = MATRICES[name]()
    matrix[7, 7] = entry
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        SparseCholesky(matrix).factorize(matrix)


def test_a_dense_row_goes_last():
    size = 20_000
    border = sparse.csr_array(np.ones((1, size)))
    arrow = sparse.block_array([[sparse.csr_array([[1.0]]), border], [border.T, sparse.eye_array(size)]])
    assert SparseCholesky(arrow).nonzeros == 2 * size + 1


def test_memory_is_checked_before_factorising(monkeypatch):
    matrix = scattered(50, 0.1)
    analysis = SparseCholesky(matrix)
    monkeypatch.setenv("GENOVAL_MEMORY_GB", "0")
    with pytest.raises(SizeError, match="Factorising 50 equations"):
        analysis.factorize(matrix)


def test_kernels_that_call_blas_load_from_the_disk_cache():
    matrix = scattered(50, 0.5)
    SparseCholesky(matrix).factorize(matrix)
    script = """
import numpy as np
from genoval.linalg import cholesky, supernodal
matrix = np.eye(50) + 1
factor = cholesky.SparseCholesky(matrix).factorize(matrix)
assert np.isclose(factor.log_determinant, np.log(51))
assert supernodal.factorize.stats.cache_hits and not supernodal.factorize.stats.cache_misses
"""
    subprocess.run([sys.executable, "-c", script], check=True)
