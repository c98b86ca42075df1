"""BLAS has as many threads after a job as before it."""

import os
import subprocess
import sys

# A fresh process, since threadpoolctl lets only the first thread that sets a limit change it.
JOB = """
from concurrent.futures import ThreadPoolExecutor
import scipy.linalg
from threadpoolctl import threadpool_info, threadpool_limits
import genoval as gv

def counts():
    return sorted(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")

herd = gv.simulate_population(individuals=300, markers=0)
model = gv.Model("y ~ sex", herd.phenotypes, relationship=gv.pedigree_relationship(herd.pedigree))
before = counts()
for _ in range(4):  # how the tasks overlap is a matter of chance
    with ThreadPoolExecutor(4) as pool:
        gv.fit(dict.fromkeys("abcd", model), solver="sparse", executor=pool)
    assert counts() == before, (before, counts())
# The pool's threads must not have taken control, either.
with ThreadPoolExecutor(4) as pool:
    gv.fit(dict.fromkeys("abcd", model), solver="sparse", executor=pool)
    with threadpool_limits(1):
        assert set(counts()) == {1}, counts()
"""


def test_a_thread_pool_as_executor_leaves_the_threads_as_they_were():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", JOB], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
