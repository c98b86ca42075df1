"""Independent tasks, run here or handed to any `concurrent.futures` executor."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor
from contextlib import contextmanager
from typing import Any, TypeVar

from genoval.common.errors import GenovalError
from genoval.common.progress import progress

Outcome = TypeVar("Outcome")


def run_tasks(
    label: str, work: Callable[..., Outcome], tasks: Sequence[tuple[Any, ...]], executor: Executor | None
) -> list[Outcome]:
    """`work(*task)` for each task, in order. A task carries its own seed, so where it runs makes no difference."""
    if executor is None:
        return [work(*task) for task in (progress(label, tasks) if len(tasks) > 1 else tasks)]
    with explaining_lost_tasks():
        futures = [executor.submit(work, *task) for task in tasks]
        try:
            return [future.result() for future in progress(label, futures)]
        finally:
            for future in futures:
                future.cancel()


@contextmanager
def explaining_lost_tasks() -> Iterator[None]:
    """Tell a failure of the executor from one of the work, which is raised as it is."""
    try:
        yield
    except Exception as error:
        # Dask's errors have no common class, and Dask need not be installed.
        if not (isinstance(error, BrokenExecutor | CancelledError) or type(error).__module__.startswith("distributed")):
            raise
        raise GenovalError(
            f"The scheduler or its workers stopped before the work was done ({type(error).__name__}). "
            "Check that they are running and have enough memory, or run without `executor` or --scheduler."
        ) from error
