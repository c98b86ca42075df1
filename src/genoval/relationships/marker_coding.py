"""What a genomic relationship learns from its reference sample: which markers, their centres and weights."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from genoval.common.arrays import Floats, Integers, Mask
from genoval.common.errors import InputError
from genoval.linalg import two_bit
from genoval.relationships.genotypes import COUNT_OF_CODE, Genotypes, marker_blocks

Method = Literal["vanraden", "standardized", "vanraden2", "yang", "qgg", "dominance", "heterozygosity", "gaussian"]
METHODS = get_args(Method)
METHODS_WITH_FREQUENCIES = ("vanraden", "vanraden2", "yang", "qgg", "dominance")
AT_ONE_HALF = "vanraden (p = 0.5)"  # the method that metafounders call for
DIPLOID_METHODS = ("yang", "dominance", "heterozygosity")
# Below this a variance is the rounding error of a constant dosage.
LEAST_VARIANCE = 1e-12


@dataclass(frozen=True)
class MarkerStatistics:
    """Each marker's calls in a sample of `size` individuals. A marker without calls has NaN means."""

    size: int
    is_of_all: bool  # otherwise calls may be missing outside the sample
    ploidy: int
    called: Floats
    mean: Floats
    variance: Floats
    heterozygosity: Floats
    heterozygosity_variance: Floats


def heterozygous(dosages: Floats, ploidy: int = 2) -> Floats:
    """The indicator of a heterozygote, interpolated for dosages."""
    return np.minimum(ploidy / 2 - np.abs(dosages - ploidy / 2), 1)


def marker_statistics(genotypes: Genotypes, sample: Mask) -> MarkerStatistics:
    """Means and sample variances over the called genotypes of the individuals in `sample`."""

    def sums(dosages: Floats, counts: Floats) -> Floats:
        x, h = np.nan_to_num(dosages), np.nan_to_num(heterozygous(dosages, genotypes.ploidy))
        return np.stack([counts @ term for term in (~np.isnan(dosages), x, x * x, h, h * h)])

    size = int(sample.sum())
    if genotypes.packed is not None:
        totals = sums(COUNT_OF_CODE, two_bit.count_codes(genotypes.packed, sample))
    else:
        blocks = marker_blocks(genotypes.shape[1], size)
        totals = np.hstack([sums(genotypes.dosages(sample, block), np.ones(size)) for block in blocks])
    called = totals[0]
    with np.errstate(invalid="ignore", divide="ignore"):
        means = totals[1::2] / called
    variances = (totals[2::2] - called * means**2) / np.maximum(called - 1, 1)
    return MarkerStatistics(
        size, size == len(genotypes), genotypes.ploidy, called, means[0], variances[0], means[1], variances[1]
    )


@dataclass(frozen=True)
class MarkerCoding:
    """The product ZWZ′ that every method starts from, for the markers at positions `used`.

    A dosage x has z = x − centre if the coding is `additive`, and otherwise
    z = slope × x + heterozygous(x) − centre. A missing call has z = 0, unless the centres are not the means:
    then `gaps` has its z.
    """

    method: str
    used: Integers
    frequencies: Floats
    slopes: Floats
    centres: Floats
    weights: Floats
    bandwidth: float
    dropped: dict[str, int]
    gaps: Floats | None = None

    @property
    def additive(self) -> bool:
        return self.method not in ("dominance", "heterozygosity")

    def encode(self, dosages: Floats, block: slice) -> Floats:
        """z for a block of the used markers, which are the columns of `dosages`."""
        coded = dosages if self.additive else dosages * self.slopes[block] + heterozygous(dosages)
        return np.where(np.isnan(dosages), 0.0 if self.gaps is None else self.gaps[block], coded - self.centres[block])

    def encode_diagonal(self, dosages: Floats, block: slice) -> Floats:
        """Each marker's term in the diagonal of the product, before weighting."""
        squares = self.encode(dosages, block) ** 2
        if self.method != "yang":
            return squares
        # Yang et al. (2010), equation 6, with its leading 1 spread over the markers.
        p = self.frequencies[block]
        return 2 * p * (1 - p) + np.nan_to_num(dosages**2 - (1 + 2 * p) * dosages + 2 * p**2)


def learn_coding(
    statistics: MarkerStatistics,
    method: str,
    weights: Floats | None,
    frequencies: Floats | None,
    min_maf: float,
    min_call_rate: float,
    bandwidth: float,
) -> MarkerCoding:
    """Filter the markers, then centre and weigh the rest as `method` says."""
    variance = statistics.heterozygosity_variance if method == "heterozygosity" else statistics.variance
    p = statistics.mean / statistics.ploidy if frequencies is None else frequencies
    weights = np.ones(len(p)) if weights is None else weights
    if method == AT_ONE_HALF:  # A fixed allele is part of what the bases share.
        variance = np.where(statistics.called > 0, 0.5, np.nan)
    tests = {
        "without variance": (variance if frequencies is None else p * (1 - p)) > LEAST_VARIANCE,
        "for a low call rate": statistics.called / statistics.size >= min_call_rate,
        "for a rare allele": np.minimum(p, 1 - p) >= min_maf - LEAST_VARIANCE,
        "for a weight of zero": weights > 0,
    }
    kept, dropped = np.ones(len(p), dtype=bool), {}
    for reason, passed in tests.items():
        dropped[reason] = int(np.count_nonzero(kept & ~passed))
        kept &= passed
    if not kept.any():
        counts = ", ".join(f"{count} {reason}" for reason, count in dropped.items() if count)
        raise InputError(
            f"No marker is left in a reference sample of {statistics.size}: dropped {counts}. "
            "Use a larger reference sample or looser filters."
        )
    used = np.flatnonzero(kept)
    p, variance, weights = p[used], variance[used], weights[used]
    if method == AT_ONE_HALF:
        gaps = 2 * p - 1 if (statistics.called[used] < statistics.size).any() or not statistics.is_of_all else None
        return MarkerCoding(method, used, p, 0 * p, np.ones_like(p), 2 * weights / weights.sum(), 1, dropped, gaps)
    expected = statistics.ploidy * p * (1 - p)
    slopes, centres = np.zeros_like(p), statistics.ploidy * p
    if method == "dominance":
        # Vitezica et al. (2013): -2p², 2pq and -2q² for 0, 1 and 2 copies.
        slopes, centres = 2 * p - 1, 2 * p**2
    elif method == "heterozygosity":
        centres = statistics.heterozygosity[used]
    divisors = {
        "vanraden": weights @ expected,
        "standardized": weights.sum() * variance,
        "vanraden2": weights.sum() * expected,
        "yang": weights.sum() * expected,
        "qgg": weights.sum(),
        "dominance": weights @ expected**2,
        "heterozygosity": weights.sum() * variance,
        # The mean squared distance between two individuals of the reference sample.
        "gaussian": 2 * weights @ variance,
    }
    return MarkerCoding(method, used, p, slopes, centres, weights / divisors[method], bandwidth, dropped)
