"""Keeping BLAS's threads from costing more than they gain."""

import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

from threadpoolctl import LibController, ThreadpoolController

LEAST_THREADED_FLOPS = 1e10  # smaller jobs lose more in waking the threads than they gain

_lock = threading.Lock()
_holders: Counter[LibController] = Counter()
_threads_before: dict[LibController, int] = {}


def blas_threads(flops: float) -> AbstractContextManager[None]:
    """One thread for a small job."""
    return one_thread() if flops < LEAST_THREADED_FLOPS else nullcontext()


def scipy_threads_only(order: int) -> AbstractContextManager[None]:
    """For small matrices, in jobs that alternate SciPy's factorisations with NumPy's products.

    SciPy's wheel has its own BLAS, and after every call one's threads spin on the cores that the other needs.
    """
    others = [library for library in _libraries() if not re.search(r"scipy(\.libs|/\.dylibs)", library.filepath)]
    return nullcontext() if order >= 2000 or others == _libraries() else one_thread(others)


@contextmanager
def one_thread(libraries: list[LibController] | None = None) -> Iterator[None]:
    """The setting is the whole process's, and tasks on a thread pool overlap: the last to leave restores it."""
    libraries = _libraries() if libraries is None else libraries
    with _lock:
        for library in libraries:
            if not _holders[library]:
                _threads_before[library] = library.num_threads
                library.set_num_threads(1)
            _holders[library] += 1
    try:
        yield
    finally:
        with _lock:
            for library in libraries:
                _holders[library] -= 1
                if not _holders[library]:
                    library.set_num_threads(_threads_before[library])


def _libraries() -> list[LibController]:
    with _lock:
        return _loaded_libraries()


@cache
def _loaded_libraries() -> list[LibController]:
    """Finding them takes milliseconds, so it is done once."""
    return ThreadpoolController().select(user_api="blas").lib_controllers
