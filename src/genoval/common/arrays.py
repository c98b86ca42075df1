"""Array types, and the one place that sets numba's options."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

# The names are for readers. NumPy's precise types clash at every list and every change of width.
Floats = NDArray[Any]
Integers = NDArray[Any]
Mask = NDArray[np.bool_]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop. Kernels release the GIL and run on Python threads, since OpenMP is unsafe inside R."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the installation nor the home folder is writable, so each process compiles.
        return numba.njit(**options)(function)
