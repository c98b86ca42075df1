"""REML on sparse equations, with CHOLMOD as a yardstick, and inbreeding.

GENOVAL_CHOLMOD_PYTHON names a Python that has scikit-sparse 0.5; without it the yardstick is left out.
"""

import os

import pandas as pd
from scale import SHAPE
from scipy import sparse
from timing import SCRATCH, SHARED, Row, run, simulated, timed

import genoval as gv
from genoval.models.reml.driver import derivatives_at
from genoval.models.reml.parameters import Parameters
from genoval.models.solvers.sparse import SparseSolver

CHOLMOD = """
import sys, timeit
from scipy import sparse
from sksparse.cholmod import cho_factor
matrix = sparse.csc_array(sparse.load_npz(sys.argv[1]))
factor = cho_factor(matrix)
print(min(timeit.repeat(lambda: factor.factorize(matrix), number=1, repeat=3)))
"""


def cholmod_seconds(matrix):
    python = os.environ.get("GENOVAL_CHOLMOD_PYTHON")
    if not python:
        return None
    SCRATCH.mkdir(parents=True, exist_ok=True)
    sparse.save_npz(SCRATCH / "equations.npz", matrix, compressed=False)
    return float(run(python, "-c", CHOLMOD, SCRATCH / "equations.npz")[2])


def one_round(model):
    """Assembling and factorising the equations, the selected inverse, the gradient and the average information."""
    solver, parameters = SparseSolver(model.design), Parameters(model.design)
    theta = parameters.start()
    start = parameters.variances(theta)
    seconds, peer = (
        timed(lambda: derivatives_at(solver(start), parameters, theta), 3),
        cholmod_seconds(solver.equations.coefficients(start)),
    )
    remark = f"{solver.analysis.nonzeros:,} non-zeros in the factor" + (
        "; a yardstick, which does less" if peer else ""
    )
    return Row(
        f"One REML round, {len(model.design):,} animals",
        seconds,
        "one CHOLMOD refactorisation" if peer else "",
        peer,
        remark,
    )


def whole_fit(job, *options):
    seconds, memory, _ = min(run("genoval", "fit", *options, "--out", SCRATCH / "fit") for _ in range(2))
    rounds = pd.read_csv(SCRATCH / "fit/convergence.csv")["iterations"][0]
    return Row(job, seconds, remark=f"{rounds} rounds; {memory:.2f} GB")


def rows(animals=100_000, pedigree_size=1_000_000):
    data, formula = simulated(individuals=animals, markers=0, **SHAPE), "y ~ sex + factor(herd)"
    A = gv.pedigree_relationship(gv.read_pedigree(data / "pedigree.csv"))
    yield one_round(gv.Model(formula, gv.read_table(data / "phenotypes.csv"), relationship=A))
    files = ["--phenotypes", data / "phenotypes.csv", "--pedigree", data / "pedigree.csv"]
    yield whole_fit(f"`genoval fit` by REML, {animals:,} animals, files to report", *files, "--formula", formula)
    dairy = SHARED / "reference/blupf90/validation/reml.par"
    yield whole_fit("`genoval fit` by REML, four dairy traits, files to report", "--par", dairy, "--reml")
    for sires in (pedigree_size // 1000, pedigree_size // 20):
        pedigree = gv.simulate_population(individuals=pedigree_size, generations=10, markers=0, sires=sires).pedigree
        job = f"Inbreeding, {pedigree_size:,} animals, {sires:,} sires a generation"
        yield Row(job, timed(gv.pedigree_relationship(pedigree).diagonal))
