"""What the intervals do where the usual formulas fall short. verification/ measures their coverage."""

import numpy as np
import pandas as pd
import pytest
from designs import additive, families
from scipy import stats

import genoval as gv
from genoval.validation.lr.intervals import SamplingMoments, calibrated
from genoval.validation.lr.moments import Traces
from genoval.validation.lr.statistics import Sample


def test_the_heritability_interval_is_near_the_exact_one_of_a_balanced_design():
    random, groups, size = np.random.default_rng(0), 12, 40
    y = 0.5 * random.normal(size=(groups, 1)) + random.normal(size=(groups, size))
    records = pd.DataFrame({"id": range(y.size), "sire": 1 + np.repeat(range(groups), size), "y": y.ravel()})
    found = gv.Model("y ~ 1 + (1|sire)", records).fit().heritability.iloc[0]
    ratios = stats.f_oneway(*y).statistic / stats.f.ppf([0.975, 0.025], groups - 1, y.size - groups)
    exact = (ratios - 1) / (ratios - 1 + size)
    assert [found["lower"], found["upper"]] == pytest.approx(exact, abs=0.1 * found["se"])


def test_a_noisy_slope_widens_the_reliability_only_among_narrow_predictions():
    p = stats.zscore(np.arange(100.0))
    traces = Traces(a=100, b=100, aa=500, bb=500, ab=300)

    def upper(scale, slope_variance):
        sample = Sample(scale * p, scale * p, focal_variance=4.0)
        return calibrated(sample, SamplingMoments(1.0, slope_variance, traces, None), 0.95)["reliability"].upper

    assert upper(1.0, 0.2) == upper(1.0, 0.03)
    assert upper(0.5, 0.2) > 1.3 * upper(0.5, 0.03)


def test_a_threshold_fit_converges_where_its_likelihood_is_flat():
    animals, random = families(size=150, sires=10), np.random.default_rng(0)
    A = additive(animals)
    liability = 1.5 * A.draw(1, random)[:, 0] + random.normal(size=len(A))
    fit = gv.Model("threshold(y) ~ 1", animals.assign(y=liability > 1), relationship=A).fit()
    assert fit.heritability["estimate"][0] > 0.55 and fit.predictor.estimation.rounds < 20
