"""Cholesky factors, inverses and symmetric products of dense matrices, in place and one tile at a time.

OpenBLAS's threaded `syrk` overruns its buffer from about 15,500 rows, and kills the process. So does whatever
calls it: `potrf`, `pstrf`, `lauum`, `potri` and NumPy's `a @ a.T`. Tiles take the same arithmetic in calls of a
safe size, and a small matrix is one tile and one call.

The tiled functions read and write only the lower triangle of a matrix in C order. To LAPACK, which sees the
transpose, that is the upper triangle U = L', and the algorithms are written for U.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from itertools import combinations, pairwise

import numpy as np
from numba.extending import get_cython_function_address
from scipy import linalg

from genoval.common.arrays import Floats

LARGEST_TILE = 8000
LARGEST_PIVOTED = 20_000  # `pstrf` works in narrow panels, so it overruns later: at 32,000, and not at 24,000
PANEL = 64


def cholesky(matrix: Floats) -> Floats:
    """Overwrite a matrix with L, where it was LL'. Raises LinAlgError if it is not positive definite."""
    U, tiles = matrix.T, _tiles(len(matrix))
    for step, k in enumerate(tiles):
        _lapack("potrf", "U", U[k, k])
        later = tiles[step + 1 :]
        for j in later:
            _call("blas", "trsm", *"LUTN", *U[k, j].shape, 1.0, U[k, k], U[k, j])
            _call("blas", "syrk", *"UT", *U[k, j].T.shape, -1.0, U[k, j], 1.0, U[j, j])
        for i, j in combinations(later, 2):
            _add_product(U[i, j], -1.0, U[k, i].T, U[k, j])
    return matrix


def invert_triangle(factor: Floats) -> Floats:
    """Overwrite L with L⁻¹."""
    U, tiles = factor.T, _tiles(len(factor))
    for step, k in enumerate(tiles):
        _lapack("trtri", "UN", U[k, k])
        for j in tiles[step + 1 :]:
            _call("blas", "trmm", *"LUNN", *U[k, j].shape, -1.0, U[k, k], U[k, j])
            for i in tiles[:step]:
                _add_product(U[i, j], 1.0, U[i, k], U[k, j])
        for i in tiles[:step]:
            _call("blas", "trmm", *"RUNN", *U[i, k].shape, 1.0, U[k, k], U[i, k])
    return factor


def square_triangle(triangle: Floats) -> Floats:
    """Overwrite L with L'L. After `cholesky` and `invert_triangle`, that is the inverse of the matrix."""
    U, tiles = triangle.T, _tiles(len(triangle))
    for step, k in enumerate(tiles):
        add_outer(triangle[: k.start, : k.start], U[: k.start, k])
        for i in tiles[:step]:
            _call("blas", "trmm", *"RUTN", *U[i, k].shape, 1.0, U[k, k], U[i, k])
        _lapack("lauum", "U", U[k, k])
    return triangle


def add_outer(matrix: Floats, columns: Floats, scale: float = 1.0) -> Floats:
    """Add scale × columns @ columns.T to a matrix."""
    U, tiles = matrix.T, _tiles(len(matrix))
    columns = columns.astype(matrix.dtype, copy=False)
    for k in _tiles(columns.shape[1]):
        for i in tiles:
            letter, stored = _as_stored(columns[i, k])
            _call("blas", "syrk", "U", letter, *columns[i, k].shape, float(scale), stored, 1.0, U[i, i])
        for i, j in combinations(tiles, 2):
            _add_product(U[i, j], scale, columns[i, k], columns[j, k].T)
    return matrix


def pivoted_root(matrix: Floats, tolerance: float) -> Floats:
    """A new R with RR' equal to a matrix that may be singular, but for pivots below `tolerance`."""
    if len(matrix) > LARGEST_PIVOTED:
        return _pivoted_by_panels(matrix.copy(), tolerance)
    factor, pivots, rank, _ = linalg.lapack.dpstrf(matrix.T, lower=True, tol=tolerance)
    return np.tril(factor[:, :rank])[np.argsort(pivots)]


def _pivoted_by_panels(rest: Floats, tolerance: float) -> Floats:
    """LAPACK's method, with the update after each panel of columns made in tiles."""
    size = len(rest)
    order, pivots, root = np.arange(size), rest.diagonal().copy(), np.zeros((size, size), order="F")
    for start in range(0, size, PANEL):
        panel = np.zeros((PANEL, size))
        for j in range(start, min(start + PANEL, size)):
            best = j + int(np.argmax(pivots[j:]))
            if pivots[best] <= tolerance:
                return root[:, :j]
            # Take out the best pivot's column, and move row and column j into its place.
            column = np.concatenate([rest[best, j:best], rest[best:, best]])
            column[best - j] = column[0]
            rest[best, j + 1 : best], rest[best + 1 :, best] = rest[j + 1 : best, j], rest[best + 1 :, j]
            for values in (order, pivots, panel.T):
                values[[j, best]] = values[[best, j]]
            column -= panel[: j - start, j] @ panel[: j - start, j:]
            column[0] = pivots[j]
            column /= np.sqrt(pivots[j])
            panel[j - start, j:] = root[order[j:], j] = column
            pivots[j:] -= column**2
        add_outer(rest[start + PANEL :, start + PANEL :], panel[:, start + PANEL :].T, -1.0)
    return root


def _tiles(length: int) -> list[slice]:
    """The fewest slices of nearly equal length that cover a range."""
    edges = np.linspace(0, length, -(-length // LARGEST_TILE) + 1).round().astype(int).tolist()
    return [slice(start, stop) for start, stop in pairwise(edges)]


def _add_product(target: Floats, scale: float, left: Floats, right: Floats) -> None:
    depth = len(right)
    (left_is, left), (right_is, right) = _as_stored(left), _as_stored(right)
    _call("blas", "gemm", left_is, right_is, *target.shape, depth, float(scale), left, right, 1.0, target)


def _as_stored(tile: Floats) -> tuple[str, Floats]:
    """A tile in Fortran order, with BLAS's letter for whether that is its transpose. Copies only if it must."""
    if _is_fortran(tile):
        return "N", tile
    return "T", tile.T if _is_fortran(tile.T) else np.asfortranarray(tile.T)


def _is_fortran(tile: Floats) -> bool:
    """Whether each column is contiguous. There may be gaps between columns, as in a tile of a larger matrix."""
    return tile.flags.f_contiguous or tile.strides[0] == tile.itemsize <= tile.strides[1] // len(tile)


def _lapack(name: str, letters: str, tile: Floats) -> None:
    status = ctypes.c_int64(0)
    _call("lapack", name, *letters, len(tile), tile, status)
    if status.value:
        raise np.linalg.LinAlgError("The matrix is not positive definite")


def _call(library: str, name: str, *arguments: str | float | Floats | ctypes.c_int64) -> None:
    """Call Fortran on tiles where they lie. SciPy's own wrappers would copy each tile."""
    target = [argument for argument in arguments if isinstance(argument, np.ndarray)][-1]
    if not (_is_fortran(target) and target.flags.writeable):
        raise ValueError("Only a writable matrix in C order can be changed in place.")
    prefix, real = {"float32": ("s", ctypes.c_float), "float64": ("d", ctypes.c_double)}[target.dtype.name]
    pointers: list[object] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            leading = len(argument) if argument.flags.f_contiguous else argument.strides[1] // argument.itemsize
            pointers += [ctypes.c_void_p(argument.ctypes.data), ctypes.byref(ctypes.c_int64(leading))]
        elif isinstance(argument, str):
            pointers.append(argument.encode())
        elif isinstance(argument, ctypes.c_int64):
            pointers.append(ctypes.byref(argument))
        else:  # On little-endian machines a 64-bit integer also reads as a narrower one.
            pointers.append(ctypes.byref(real(argument) if isinstance(argument, float) else ctypes.c_int64(argument)))
    _routine(library, prefix + name)(*pointers)


@cache
def _routine(library: str, name: str) -> Callable[..., None]:
    return ctypes.CFUNCTYPE(None)(get_cython_function_address(f"scipy.linalg.cython_{library}", name))
