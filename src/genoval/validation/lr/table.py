"""The table of LR statistics for one set of focal individuals."""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import pandas as pd

from genoval.common.errors import InputError, check_choice
from genoval.common.plain import listed
from genoval.validation.comparison import check_level
from genoval.validation.lr.evidence import Evidence
from genoval.validation.lr.focal import Focal
from genoval.validation.lr.intervals import (
    Interval,
    IntervalKind,
    SamplingMoments,
    approx,
    boot,
    calibrated,
    exact,
    expected_values,
)
from genoval.validation.lr.statistics import STATISTICS, Sample, estimates

JACKKNIFE_GROUPS = 16


@dataclass(frozen=True)
class IntervalOptions:
    kinds: tuple[str, ...]  # none at all gives the estimates alone
    level: float
    resamples: int
    seed: int

    @classmethod
    def of(cls, kinds: Any, level: float, resamples: int, seed: int) -> "IntervalOptions":
        return cls(tuple(dict.fromkeys(listed(kinds))), level, resamples, seed)

    @property
    def need_model(self) -> bool:
        return bool({"calibrated", "exact"} & set(self.kinds))

    @property
    def described(self) -> dict[str, Any]:
        resamples = self.resamples if "boot" in self.kinds else None
        return {"interval": self.kinds, "level": self.level, "seed": self.seed, "resamples": resamples}

    def __post_init__(self) -> None:
        for kind in self.kinds:
            check_choice("interval", kind, get_args(IntervalKind))
        check_level(self.level)
        if self.resamples < 2 or self.seed < 0:
            raise InputError("The bootstrap needs at least 2 resamples, and a seed cannot be negative.")


def statistics_table(evidence: Evidence, options: IntervalOptions) -> pd.DataFrame:
    sample, genetic_variance, undefined = evidence.sample, evidence.genetic_variance, evidence.reasons
    found, focal = estimates(sample), evidence.model if evidence.follows_model else None
    expected = dict.fromkeys(STATISTICS, np.nan) | {"bias": 0.0, "dispersion": 1.0}
    rows = []
    with np.errstate(divide="ignore", invalid="ignore"):  # what is undefined is blanked below, with its reason
        if focal is not None:
            moments = focal.sampling_moments(sample.partial)
            expected = expected_values(sample, moments)
        for kind in options.kinds or ("none",):
            intervals, noise = {}, {}
            if kind in ("calibrated", "exact") and focal is not None:
                intervals = (calibrated if kind == "calibrated" else exact)(sample, moments, options.level)
                noise = _monte_carlo_errors(kind, sample, focal, moments, options.level)
            elif kind == "approx":
                if evidence.reliabilities is None or not genetic_variance > 0:
                    raise InputError(
                        "The approx intervals need `genetic_variance`, and each focal individual's reliability, "
                        "pev or se in both runs. Give those, or choose another interval."
                    )
                intervals = approx(sample, *evidence.reliabilities, genetic_variance, options.level)
            elif kind == "boot":
                intervals = boot(sample, options.level, options.resamples, options.seed, evidence.question.clusters)
            for name in STATISTICS:
                note = undefined.get(name) or ("" if np.isfinite(found[name]) else _why_undefined(name, sample))
                estimate = np.nan if note else float(found[name])
                rows.append(
                    {
                        "statistic": name,
                        "interval": kind,
                        "estimate": estimate,
                        **(Interval() if note else intervals.get(name, Interval()))._asdict(),
                        "expected": np.nan if note else expected[name],
                        "n_focal": len(sample),
                        "n_used": sample.recorded_count if name == "predictivity" else len(sample),
                        "focal_variance": sample.focal_variance,
                        "in_genetic_sd": estimate / np.sqrt(genetic_variance) if name == "bias" else np.nan,
                        "monte_carlo_error": noise.get(name, 0.0),
                        "note": note,
                    }
                )
    return pd.DataFrame(rows)


def _why_undefined(statistic: str, sample: Sample) -> str:
    if statistic == "reliability" and not sample.focal_variance > 0:
        return "It needs the genetic variance of the focal individuals."
    if statistic == "predictivity" and not (sample.recorded_count and sample.heritability > 0):
        return "It needs adjusted phenotypes and their heritability."
    return "The predictions do not vary among the focal individuals."


def _monte_carlo_errors(
    kind: str, sample: Sample, focal: Focal, moments: SamplingMoments, level: float
) -> dict[str, float]:
    """The standard error of each interval's half-width that is due to the probes, by a grouped jackknife."""
    update, phenotypes = focal.moments.update, focal.moments.phenotypes
    if update.is_exact:
        return {}
    widths = []
    for group in range(JACKKNIFE_GROUPS):
        out = slice(group, None, JACKKNIFE_GROUPS)
        without = moments._replace(update=update.mean(out), phenotypes=phenotypes.mean(out) if phenotypes else None)
        intervals = (calibrated if kind == "calibrated" else exact)(sample, without, level)
        widths.append([(intervals[name].upper - intervals[name].lower) / 2 for name in STATISTICS])
    errors = np.sqrt(JACKKNIFE_GROUPS - 1) * np.std(np.subtract(widths, widths[0]), axis=0)  # 0 where all are equal
    return dict(zip(STATISTICS, errors, strict=True))
