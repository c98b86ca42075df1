import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import ROOT

from genoval.linalg import centred_cross, packed_products, two_bit
from genoval.linalg.packed_products import PackedMatrix, weighted_cross
from genoval.linalg.sign_kernel import MOST_COLUMNS

SHAPES = [(1, 1), (31, 97), (64, 96), (65, 33), (300, 515)]


def random_matrix(random, rows, columns, gaps):
    """Codes by row and column, and the same packed among unused columns, with noise in the spare bits."""
    chances = [(1 - gaps) / 3, gaps, (1 - gaps) / 3, (1 - gaps) / 3]
    codes = random.choice(4, (columns + 5, 4 * two_bit.width(rows)), p=chances).astype(np.uint8)
    codes[:, rows:] = random.integers(4, size=codes[:, rows:].shape)
    used = random.permutation(columns + 5)[:columns]
    return codes[used, :rows].T, PackedMatrix(two_bit.pack(codes), used, rows)


def centred(codes, centres):
    return np.where(codes == two_bit.GAP, 0, two_bit.SIGNS[codes] - centres)


def check_kernels(rows, columns, gaps):
    random = np.random.default_rng(rows)
    (codes, matrix), (other_codes, other) = (random_matrix(random, n, columns, gaps) for n in (rows, 70))
    centres, weights = random.uniform(-1, 1, columns), random.uniform(0, 2, columns)
    values = random.standard_normal((columns, 4))
    numbers, other_numbers = (values[np.arange(columns), side] for side in (codes, other_codes))
    z, other_z = centred(codes, centres), centred(other_codes, centres)
    effects, vectors = random.standard_normal((columns, 11)), random.standard_normal((rows, 11))
    chosen = random.random(rows) < 0.7
    counts = [(codes[chosen] == code).sum(axis=0) for code in range(4)]
    for found, expected in [
        (two_bit.count_codes(matrix.packed, chosen)[matrix.used].T, counts),
        (matrix.times(values, effects), numbers @ effects),
        (matrix.centred_transposed_times(centres, vectors), z.T @ vectors),
        (np.tril(centred_cross.centred_cross(matrix, matrix, centres, 0.5)), np.tril(z @ z.T / 2)),
        (centred_cross.centred_cross(matrix, other, centres, 0.5), z @ other_z.T / 2),
        (np.tril(weighted_cross(matrix, matrix, values, weights)), np.tril(numbers * weights @ numbers.T)),
        (weighted_cross(matrix, other, values, weights), numbers * weights @ other_numbers.T),
    ]:
        assert_allclose(found, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("gaps", [0, 0.05, 0.9])
@pytest.mark.parametrize(("rows", "columns"), SHAPES)
def test_kernels_equal_dense_products(rows, columns, gaps):
    check_kernels(rows, columns, gaps)


def test_kernels_equal_dense_products_across_many_blocks(monkeypatch):
    for name, size in [("MOST_COLUMNS", 192), ("ROWS_AT_ONCE", 128), ("ROWS_PER_TASK", 64)]:
        monkeypatch.setattr(centred_cross, name, size)
    for name, size in [("OUTPUTS_PER_TASK", 96), ("INPUTS_AT_ONCE", 64), ("CROSS_INPUTS_AT_ONCE", 128)]:
        monkeypatch.setattr(packed_products, name, size)
    check_kernels(333, 515, 0.03)


def test_the_largest_integer_sums_do_not_overflow():
    columns = 2 * MOST_COLUMNS
    signs = np.resize([1, -1], 66)
    codes = np.tile(np.where(signs > 0, 0, 3).astype(np.uint8), (columns, 1))
    matrix = PackedMatrix(two_bit.pack(codes), np.arange(columns), len(signs))
    product = centred_cross.centred_cross(matrix, matrix, np.zeros(columns), 1.0)
    assert_array_equal(np.tril(product), np.tril(columns * np.outer(signs, signs)))


def test_kernels_are_right_without_wide_vector_instructions(tmp_path):
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    script = "import linalg.test_packed_kernels as tests; tests.check_kernels(300, 515, 0.05)"
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, cwd=ROOT / "tests", check=True)
