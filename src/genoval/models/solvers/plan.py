"""Choosing a solver by size and structure."""

from typing import Literal, NamedTuple, get_args

from genoval.common.errors import InputError, SizeError, check_choice
from genoval.common.resources import available_memory, require_memory
from genoval.models.design import Design, Variances
from genoval.models.solvers.dense import DenseSolver
from genoval.models.solvers.iterative import IterativeSystem, ProductSystem
from genoval.models.solvers.repeated import RepeatedSolver
from genoval.models.solvers.sparse import SparseSolver
from genoval.models.solvers.spectral import SpectralSolver
from genoval.models.solvers.system import System
from genoval.models.solvers.whitened import WhitenedSolver
from genoval.terms.specification import RESIDUAL

Solver = Literal["auto", "dense", "sparse", "iterative"]
DENSE_SOLVERS: tuple[type[WhitenedSolver], ...] = (DenseSolver, RepeatedSolver, SpectralSolver)
# Operations in one factorisation. Past the first, iterating is far quicker; past the second, REML would take days.
WORTH_FACTORISING, REML_LIMIT = 3e12, 1e14
MOST_VARIANCES = 2600  # those of fifty traits
# Bytes for each entry of the sparse equations, with the copies made while assembling them.
BYTES_PER_ENTRY = 100


class Plan(NamedTuple):
    solver: str
    memory: float
    prepared: SparseSolver | None = None  # if its pattern had to be analysed to decide
    dense: type[WhitenedSolver] = DenseSolver


def plan(design: Design, solver: str = "auto", *, needs_factor: bool = True) -> Plan:
    """The solver for a design and the bytes it needs. A job that cannot be done is refused here, before it starts."""
    check_choice("solver", solver, get_args(Solver))
    is_sparse = all(term.relationship.has_sparse_inverse for term in design.terms.values())
    if solver == "sparse" and not is_sparse:
        raise InputError("The sparse solver needs the inverse of every relationship. Use the dense one for G.")
    entries = design.X.nnz + sum(4 * term.incidence.shape[1] * len(term.effects) for term in design.terms.values())
    iterative = Plan("iterative", BYTES_PER_ENTRY * entries + 1000 * max(design.equation_count, len(design)))
    remedy = (
        "A threshold model has no iterative solver: use fewer records."
        if design.is_threshold
        else "The iterative solver takes over if you give the variances (`variances`, --variances). To estimate them, "
        "fit a subset, such as recent generations or the pedigree model alone, and pass on its variances.csv."
    )
    if solver == "iterative":
        if needs_factor:
            raise InputError(f"The iterative solver cannot estimate anything but effects. {remedy}")
        return iterative

    if needs_factor:
        _refuse_too_many_variances(design)
    if solver == "dense" or not is_sparse or (solver == "auto" and _is_denser_than_records(design)):
        direct, work = _dense_plan(design)
    else:
        core = sum(term.relationship.dense_core * len(term.effects) for term in design.terms.values())
        direct, work = Plan("sparse", BYTES_PER_ENTRY * (entries + core**2)), core**3 / 3
        if direct.memory < available_memory() and (needs_factor or solver == "sparse" or work < WORTH_FACTORISING):
            prepared = SparseSolver(design)
            direct, work = (
                Plan("sparse", direct.memory / 2 + prepared.analysis.memory, prepared),
                prepared.analysis.flops,
            )
    if solver == "auto" and not needs_factor and (work > WORTH_FACTORISING or direct.memory > available_memory()):
        return iterative
    job = f"The {direct.solver} solver on {len(design):,} observations"
    require_memory(direct.memory, job, remedy)
    if solver == "auto" and work > REML_LIMIT:
        raise SizeError(f"{job} would take hours for each round of REML. {remedy}")
    return direct


def _refuse_too_many_variances(design: Design) -> None:
    """REML inverts the information about all of them in every round, and most solvers hold dV Py for each."""
    counts = {name: len(term.covariance.pairs) for name, term in design.specification.covariances.items()}
    job = f"Estimating {(total := sum(counts.values())):,} variances and covariances"
    largest = max(design.terms, key=counts.__getitem__, default=RESIDUAL)
    remedy = (
        f"Give the term {largest} a few factors with `rank=`, as in genetic(1, rank = 2) or genetic(0 + env, rank "
        "= 2), or fit fewer traits at once."
        if counts[RESIDUAL] < MOST_VARIANCES
        else "`rank=` would not be enough, as the residuals have too many by themselves. Fit fewer traits at once."
    )
    if total > MOST_VARIANCES:
        raise SizeError(f"{job} is beyond the limit of {MOST_VARIANCES:,}. {remedy}")
    if total > 100 and not SpectralSolver.cost(design):
        require_memory(32.0 * total * len(design), job, remedy)


def _is_denser_than_records(design: Design) -> bool:
    """The inverse of a product is dense among all the crosses, which may be far more than those with records."""
    return any(term.stated.margins and term.relationship.dense_core > len(design) for term in design.terms.values())


def _dense_plan(design: Design) -> tuple[Plan, float]:
    """The quickest dense solver for the design's shape that fits in memory, and its work."""
    costs = {kind: cost for kind in DENSE_SOLVERS if (cost := kind.cost(design))}
    available = available_memory()
    best = min(costs, key=lambda kind: (max(costs[kind].memory, available), costs[kind].work))
    return Plan("dense", costs[best].memory, dense=best), costs[best].work


def direct_solver(design: Design, chosen: Plan) -> WhitenedSolver | SparseSolver:
    return chosen.dense(design) if chosen.solver == "dense" else chosen.prepared or SparseSolver(design)


def system_at(design: Design, variances: Variances, chosen: Plan) -> System:
    if chosen.solver != "iterative":
        return direct_solver(design, chosen)(variances)
    require_memory(
        chosen.memory, f"The iterative solver on {design.equation_count:,} equations", "Use a larger machine."
    )
    if all(term.relationship.sparse_stand_in() is term.relationship for term in design.terms.values()):
        return IterativeSystem(design, variances)
    return ProductSystem(design, variances, lambda simple, at: system_at(simple, at, plan(simple, needs_factor=False)))
