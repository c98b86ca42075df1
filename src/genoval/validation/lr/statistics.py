"""The five statistics of the LR method (Legarra and Reverter 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from genoval.common.arrays import Floats, Integers
from genoval.validation.lr.moments import centred

STATISTICS = ("bias", "dispersion", "ratio_of_accuracies", "reliability", "predictivity")
FEWEST_FOCAL = 4  # Fisher's interval has n − 3 degrees of freedom


@dataclass(frozen=True)
class Sample:
    """The focal individuals' predictions, a row each. A second axis holds draws or resamples, if there are any."""

    partial: Floats
    whole: Floats
    adjusted: Floats | None = None  # y*, NaN for those without a removed record
    focal_variance: Any = np.nan
    heritability: float = np.nan  # of y*
    base_shift: float | Floats = 0.0  # partial minus whole in the base group

    def __len__(self) -> int:
        return len(self.partial)

    @property
    def recorded_count(self) -> int:
        return 0 if self.adjusted is None else int(np.isfinite(self.adjusted).sum())

    def rows(self, rows: Integers) -> "Sample":
        adjusted = None if self.adjusted is None else self.adjusted[rows]
        return replace(self, partial=self.partial[rows], whole=self.whole[rows], adjusted=adjusted)

    def column(self, draw: int) -> "Sample":
        adjusted = None if self.adjusted is None else self.adjusted[:, draw]
        base_shift = np.broadcast_to(self.base_shift, self.partial.shape[1:])[draw]
        return Sample(
            self.partial[:, draw], self.whole[:, draw], adjusted, self.focal_variance, self.heritability, base_shift
        )

    @staticmethod
    def joined(parts: Sequence["Sample"]) -> "Sample":
        """Samples of the same individuals, their columns side by side."""
        names = [name for name in ("partial", "whole", "adjusted", "base_shift") if np.ndim(getattr(parts[0], name))]
        stacked: dict[str, Any] = {name: np.hstack([getattr(part, name) for part in parts]) for name in names}
        return replace(parts[0], **stacked)


def estimates(sample: Sample, counts: Floats | None = None) -> dict[str, Floats]:
    """NaN where a statistic is not defined. `counts`, resamples × individuals, says how often each is drawn."""
    shift = sample.partial - sample.whole
    covariance, partial_variance, whole_variance = _covariances(sample.partial, sample.whole, counts)
    with np.errstate(divide="ignore", invalid="ignore"):
        found = {
            "bias": _mean(shift, counts) - sample.base_shift,
            "dispersion": covariance / partial_variance,
            "ratio_of_accuracies": covariance / np.sqrt(partial_variance * whole_variance),
            "reliability": covariance / sample.focal_variance,
        }
        found["predictivity"] = np.full_like(covariance, np.nan)
        if sample.adjusted is not None and sample.recorded_count:
            has = np.isfinite(sample.adjusted).reshape(len(sample), -1)[:, 0]
            shared, first, second = _covariances(
                sample.partial[has], sample.adjusted[has], None if counts is None else counts[:, has]
            )
            found["predictivity"] = shared / np.sqrt(first * second * sample.heritability)
    return found


def _mean(values: Floats, counts: Floats | None) -> Floats:
    return values.mean(axis=0) if counts is None else counts @ values / counts.sum(axis=1)


def _covariances(x: Floats, y: Floats, counts: Floats | None) -> tuple[Floats, Floats, Floats]:
    x, y = centred(x), centred(y)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean_x, mean_y, xy, xx, yy = (_mean(values, counts) for values in (x, y, x * y, x * x, y * y))
    return xy - mean_x * mean_y, xx - mean_x**2, yy - mean_y**2
