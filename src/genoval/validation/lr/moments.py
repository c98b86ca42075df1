"""What the model expects of the focal individuals' predictions.

With p from the partial data and w from the whole, p ~ N(0, Q) and w − p ~ N(0, D) independently, and the
adjusted phenotypes are p plus an independent part with covariance Y. A trailing c means centred on both sides.
"""

from dataclasses import dataclass

import numpy as np

from genoval.common.arrays import Floats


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


def centred(columns: Floats) -> Floats:
    return columns - columns.mean(axis=0)


class ExactTraces:
    """From the covariances of the signal and of the sum."""

    def __init__(self, signal: Floats, total: Floats) -> None:
        signal, addition = (centred(centred(matrix).T) for matrix in (signal, total - signal))
        squares = np.vdot(signal, signal), np.vdot(addition, addition), np.vdot(signal, addition)
        self.traces = Traces(signal.trace(), addition.trace(), *map(float, squares))

    def mean(self, leave_out: slice = slice(0)) -> Traces:
        return self.traces


class DrawnTraces:
    """From draws of the signal and of the sum: for two independent ones, (x'y)² has the mean tr AB."""

    def __init__(self, signal: Floats, total: Floats) -> None:
        signal, addition = centred(signal), centred(total - signal)
        self.products = np.array([signal.T @ signal, addition.T @ addition, signal.T @ addition])

    def mean(self, leave_out: slice = slice(0)) -> Traces:
        products = np.delete(np.delete(self.products, leave_out, axis=1), leave_out, axis=2)
        own, count = products.diagonal(axis1=1, axis2=2), products.shape[1]
        squares = ((products**2).sum(axis=(1, 2)) - (own**2).sum(axis=1)) / (count * (count - 1))
        return Traces(*own[:2].mean(axis=1), *squares)
