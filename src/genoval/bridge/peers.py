"""The R packages that fit the same models, each run with its own defaults and starting values."""

import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from genoval.bridge.conversion import from_r, to_r
from genoval.bridge.problem import OutOfReach, PeerFit, Problem
from genoval.bridge.qgg_fit import qgg_answer
from genoval.bridge.session import call
from genoval.common.arrays import Floats
from genoval.common.resources import require_memory
from genoval.relationships.base import Relationship
from genoval.relationships.genomic import GenomicRelationship

# About how many copies of the genotypes, as doubles, exist while a peer centres and scales them.
GENOTYPE_COPIES = 7


class Peer(ABC):
    name: str
    # For each of genoval's methods that the peer has: R's function of the genotypes, and its description.
    recipes: ClassVar[dict[str, tuple[str, str]]]
    matrix_tolerance = 1e-10

    def fit(self, problem: Problem) -> tuple[PeerFit, float]:
        """The answer, and the seconds that it took."""
        # REML ignores whatever X explains, but a large mean would cost the peers' likelihood its digits.
        ordinary = np.linalg.lstsq(problem.X, problem.y)[0]
        rest = problem.y - problem.X @ ordinary
        # Their starting values and stopping rules are absolute, and suit an SD between 1 and 10.
        unit = 10 ** np.floor(np.log10(rest.std()))
        answer, seconds = self.estimate(rest / unit, problem)
        answer = answer.times(unit)
        return replace(answer, fixed=answer.fixed + ordinary), seconds

    @abstractmethod
    def estimate(self, y: Floats, problem: Problem) -> tuple[PeerFit, float]: ...

    def relate(self, relationship: Relationship) -> tuple[Floats, float, str]:
        """The peer's own G of the reference sample and the markers used, its seconds and its description."""
        if not isinstance(relationship, GenomicRelationship):
            raise OutOfReach(f"It is not made from genotypes alone, so {self.name} was given genoval's.")
        if relationship.weights is not None or relationship.frequencies is not None:
            raise OutOfReach(f"{self.name} takes no marker weights or frequencies, so it was given genoval's.")
        if relationship.method not in self.recipes:
            raise OutOfReach(f"{self.name} lacks the method {relationship.method}, so it was given genoval's.")
        rows, markers = reference_rows(relationship), relationship.coding.used
        require_memory(
            8.0 * len(rows) * (GENOTYPE_COPIES * len(markers) + 5 * len(rows)),
            f"G in {self.name}",
            "Cross-check fewer individuals or markers.",
        )
        dosages = relationship.genotypes.dosages(rows, markers)
        self.check_genotypes(dosages, relationship.method)
        source, description = self.recipes[relationship.method]
        matrix, seconds = _timed(source, dosages)
        return np.asarray(matrix), seconds, description

    def check_genotypes(self, dosages: Floats, method: str) -> None:  # noqa: B027
        """Refuse genotypes for which the peer's G is another quantity."""


def reference_rows(relationship: GenomicRelationship) -> Any:
    """The peers centre on the individuals that they are given, so they are given the reference sample."""
    reference = relationship.ids if relationship.reference is None else relationship.reference
    return np.flatnonzero(relationship.ids.isin(reference))


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _timed(source: str, *arguments: Any) -> tuple[Any, float]:
    """The time leaves out the copying to and from R."""
    converted = [to_r(argument) for argument in arguments]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "R: Maximum number of iterations")  # The table says so.
        result, seconds = timed(lambda: call(source, *converted))
    return from_r(result), seconds


def _qgg_recipe(coded: str, factor: str = "1") -> str:
    # With the missing calls at the mean, qgg divides every pair by the same number of markers.
    return f"""function(M) {{
        p <- colMeans(M, na.rm = TRUE) / 2
        W <- {coded}
        W[is.na(W)] <- 0
        qgg::grm(W = W) * {factor}
    }}"""


class Qgg(Peer):
    name = "qgg"
    recipes: ClassVar = {
        "qgg": ("function(M) qgg::grm(W = M)", "grm on the calls"),
        "standardized": (_qgg_recipe("scale(M)"), "grm on the scaled calls"),
        "heterozygosity": (_qgg_recipe("scale(1 - abs(M - 1))"), "grm on the scaled heterozygosity"),
        "vanraden2": (_qgg_recipe("scale(M, scale = sqrt(2 * p * (1 - p)))"), "grm on the calls over √(2pq)"),
        "vanraden": (
            _qgg_recipe("scale(M, scale = FALSE)", "1 / mean(2 * p * (1 - p))"),
            "grm on the calls, over the mean of 2pq",
        ),
    }

    def estimate(self, y: Floats, problem: Problem) -> tuple[PeerFit, float]:
        source = "function(y, X, K) qgg::greml(y = y, X = X, GRM = K)"
        fit, seconds = _timed(source, y, problem.X, problem.kernels)
        return qgg_answer(fit, np.arange(len(problem.components) + 1)), seconds


class RrBlup(Peer):
    name = "rrBLUP"
    recipes: ClassVar = {"vanraden": ("function(M) rrBLUP::A.mat(M - 1, min.MAF = 0)", "A.mat")}
    PI = 3.14159  # as mixed.solve has it

    def estimate(self, y: Floats, problem: Problem) -> tuple[PeerFit, float]:
        if len(problem.components) > 1:
            raise OutOfReach(f"rrBLUP fits one random effect, and the model has {len(problem.components)}.")
        X = problem.X
        source = "function(y, X, K) rrBLUP::mixed.solve(y, K = K, X = X, SE = TRUE)"
        fit, seconds = _timed(source, y, X, problem.kernels[0])
        # Its likelihood is that of orthonormal contrasts, which adds log|X'X| / 2.
        constant = (len(y) - X.shape[1]) * np.log(2 * self.PI) - np.linalg.slogdet(X.T @ X)[1]
        answer = PeerFit(
            variances=np.concatenate([fit["Vu"], fit["Ve"]]),
            fixed=fit["beta"],
            fixed_errors=fit["beta.SE"],
            random=fit["u"][:, None],
            random_errors=fit["u.SE"][:, None],
            projected=(y - X @ fit["beta"] - fit["u"]) / fit["Ve"],
            log_likelihood=fit["LL"][0] + constant / 2,
        )
        return answer, seconds


def _gaston_recipe(scaling: str) -> str:
    # GRM divides by one less than the number of markers.
    return f"""function(M) {{
        calls <- gaston::`standardize<-`(gaston::as.bed.matrix(M), "{scaling}")
        gaston::GRM(calls, autosome.only = FALSE) * (1 - 1 / ncol(M))
    }}"""


class Gaston(Peer):
    name = "gaston"
    recipes: ClassVar = {
        "vanraden2": (_gaston_recipe("p"), "GRM, scaled by frequency, in single precision"),
        "standardized": (_gaston_recipe("mu_sigma"), "GRM, scaled by the sample, in single precision"),
    }
    matrix_tolerance = 1e-4
    ITERATION_LIMIT = 50
    FIT = """function(y, X, K) {
        kernels <- if (length(K) == 1) K[[1]] else K
        utils::capture.output(fit <- gaston::lmm.aireml(y, X, kernels, verbose = FALSE))
        # BLUP_omega is the sum over the kernels.
        c(fit, list(g = mapply(function(kernel, tau) tau * kernel %*% fit$Py, K, fit$tau)))
    }"""

    def check_genotypes(self, dosages: Floats, method: str) -> None:
        if (np.nan_to_num(dosages) % 1).any():
            raise OutOfReach("gaston holds calls and not dosages, so it was given genoval's.")
        if method == "standardized" and np.isnan(dosages).any():
            raise OutOfReach("gaston counts missing calls in a marker's SD, so it was given genoval's.")

    def estimate(self, y: Floats, problem: Problem) -> tuple[PeerFit, float]:
        fit, seconds = _timed(self.FIT, y, problem.X, problem.kernels)
        answer = PeerFit(
            variances=np.concatenate([fit["tau"], fit["sigma2"]]),
            fixed=fit["BLUP_beta"],
            fixed_errors=np.sqrt(fit["varbeta"].diagonal()) if "varbeta" in fit else None,
            random=fit["g"] if len(problem.components) > 1 else fit["BLUP_omega"][:, None],
            projected=fit["Py"],
            log_likelihood=fit["logL"][0],
            iterations=int(fit["niter"][0]),
            converged=fit["niter"][0] < self.ITERATION_LIMIT,
        )
        return answer, seconds


PEERS = {peer.name: peer for peer in (Qgg(), RrBlup(), Gaston())}
