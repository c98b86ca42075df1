"""Can you trust these genomic predictions? Mixed models and their validation, with intervals that cover."""

import os
from importlib import import_module
from typing import Any

import lazy_loader

# NumPy and SciPy each bring an OpenBLAS, whose idle threads would spin on the cores that the other needs.
# This shortens the spin of those that are not loaded yet, and changes no result.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")

_load, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "bridge"]


def __getattr__(name: str) -> Any:
    return import_module("importlib.metadata").version("genoval") if name == "__version__" else _load(name)
