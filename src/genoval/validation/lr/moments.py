"""What the model expects of the focal individuals' predictions.

With p from the partial data and w from the whole, p ~ N(0, Q) and w − p ~ N(0, D) independently, and the
adjusted phenotypes are p plus an independent part with covariance Y. A trailing c means centred on both sides.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from genoval.common.arrays import Floats, Mask
from genoval.models.predictand import Target
from genoval.models.predictor import Predictor
from genoval.models.solvers.whitened import WhitenedSystem

# Traces are exact while the focal count times the size of the model stays below this.
EXACT_WORK = 3e7
PROBE_BATCH, MOST_PROBES = 32, 256
# Probes are added until every trace has this relative error. An interval's width has about half of it.
TRACE_ERROR = 0.04


@dataclass(frozen=True)
class Traces:
    """tr A, tr B, tr AA, tr BB and tr AB for a signal with covariance A and an independent addition with B."""

    a: float
    b: float
    aa: float
    bb: float
    ab: float

    @property
    def correlation(self) -> float:
        """Expected, between the signal and the sum."""
        return float(np.sqrt(self.a / (self.a + self.b)))

    @property
    def fisher_se(self) -> float:
        """The standard error of atanh(correlation), by the delta method."""
        a, b, squared = self.a, self.b, self.correlation**2
        return float(
            np.sqrt(squared * (self.aa / (2 * a * a) + self.bb / (2 * b * b)) + (1 - squared) * self.ab / (a * b))
        )


@dataclass(frozen=True)
class TraceSamples:
    """Each row is one probe's estimate of the five traces. One row alone is exact."""

    rows: Floats

    @property
    def is_exact(self) -> bool:
        return len(self.rows) == 1

    def mean(self, leave_out: slice = slice(0)) -> Traces:
        kept = self.rows if self.is_exact else np.delete(self.rows, leave_out, axis=0)
        return Traces(*kept.mean(axis=0))


def centred(columns: Floats) -> Floats:
    return columns - columns.mean(axis=0)


class Moments:
    """For one target in a whole and a partial fit. `adjusted` gives y* for those of them that are `recorded`."""

    def __init__(
        self,
        whole: Predictor,
        partial: Predictor,
        target: Target,
        adjusted: Target | None = None,
        recorded: Mask | None = None,
        seed: int = 0,
    ) -> None:
        self.whole, self.partial, self.target = whole, partial, target
        self.adjusted, self.recorded, self.seed = adjusted, recorded, seed
        size = max(whole.design.equation_count, len(whole.design))
        limit = (
            10_000 if isinstance(whole.system, WhitenedSystem) else np.clip(EXACT_WORK / size, 2 * PROBE_BATCH, 3000)
        )
        self.is_exact = len(target) <= limit

    @property
    def update(self) -> TraceSamples:
        """Of Qc and Dc."""
        return self._traces[0]

    @property
    def phenotypes(self) -> TraceSamples | None:
        """Of Qc and Yc, over the recorded individuals."""
        return self._traces[1] if self.adjusted is not None else None

    @cached_property
    def _traces(self) -> list[TraceSamples]:
        everyone = np.ones(len(self.target), dtype=bool)
        sums = [(self.target, everyone)]
        if self.adjusted is not None and self.recorded is not None:
            sums.append((self.adjusted, self.recorded))
        if not self.is_exact:
            return self._probe(sums)
        found, partial = [], self.partial.covariance(self.target)
        for target, rows in sums:
            signal = centred(centred(partial[np.ix_(rows, rows)]).T)
            addition = centred(centred(self.whole.covariance(target)).T) - signal
            squares = [np.vdot(signal, signal), np.vdot(addition, addition), np.vdot(signal, addition)]
            found.append(TraceSamples(np.array([[signal.trace(), addition.trace(), *squares]])))
        return found

    def _probe(self, sums: list[tuple[Target, Mask]]) -> list[TraceSamples]:
        """Hutchinson's estimator: for random signs z, z'Az and (Az)'(Bz) have the means tr A and tr AB."""
        random = np.random.default_rng(self.seed)
        samples: list[Floats] = [np.empty((0, 5)) for _ in sums]
        while not len(samples[0]) or (len(samples[0]) < MOST_PROBES and max(map(_worst_error, samples)) > TRACE_ERROR):
            signs = random.choice([-1.0, 1.0], (len(self.target), PROBE_BATCH))
            for number, (target, rows) in enumerate(sums):
                probes = centred(signs[rows])
                if number == 0 or not rows.all():
                    own = self.target.combined(sparse.eye_array(len(rows), format="csr")[rows])
                    signal = centred(self.partial.covariance_times(own, probes, rough=True))
                addition = centred(self.whole.covariance_times(target, probes, rough=True)) - signal
                pairs = [
                    (probes, signal),
                    (probes, addition),
                    (signal, signal),
                    (addition, addition),
                    (signal, addition),
                ]
                batch = np.column_stack([np.einsum("ij,ij->j", left, right) for left, right in pairs])
                samples[number] = np.vstack([samples[number], batch])
        return [TraceSamples(rows) for rows in samples]


def _worst_error(samples: Floats) -> float:
    sizes = np.abs(samples.mean(axis=0))
    errors = np.divide(samples.std(axis=0, ddof=1), sizes, out=np.zeros(5), where=sizes > 0)
    return float(errors.max() / np.sqrt(len(samples)))
