"""BLAS has as many threads after a job as before it."""

from concurrent.futures import ThreadPoolExecutor

import scipy.linalg  # noqa: F401 (loads both copies of BLAS)
from threadpoolctl import threadpool_info, threadpool_limits

import genoval as gv
from genoval.linalg.threads import blas_threads


def counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_jobs_that_overlap_restore_the_threads_when_the_last_ends():
    with threadpool_limits(2, "blas"):
        first, second = blas_threads(1), blas_threads(1)
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == {2}


def test_a_thread_pool_as_executor_leaves_the_threads_as_they_were():
    herd = gv.simulate_population(individuals=300, markers=0)
    model = gv.Model("y ~ sex", herd.phenotypes, relationship=gv.pedigree_relationship(herd.pedigree))
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        for _ in range(4):  # how the tasks overlap is a matter of chance
            gv.fit(dict.fromkeys("abcd", model), solver="sparse", executor=pool)
        assert counts() == {2}
