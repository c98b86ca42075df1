"""What a given covariance of direct and maternal effects implies, worked out by hand."""

import numpy as np
import pandas as pd
import pytest
import renumbered_herd as herd
from numpy.testing import assert_allclose

import genoval as gv

DIRECT, BOTH, MATERNAL, RESIDUAL = 4.0, -2.0, 2.0, 3.0
DATA, A, IDS = herd.records(), herd.additive(herd.parents()), np.arange(1, herd.ANIMALS + 1)


@pytest.fixture(scope="module", params=["dense", "sparse"])
def fit(request):
    records = pd.DataFrame({"id": IDS, "dam": DATA[:, 2].astype(int), "y": DATA[:, 5]})
    given = {"genetic": DIRECT, "cov(genetic, maternal)": BOTH, "maternal": MATERNAL, "residual": RESIDUAL}
    pedigree = gv.pedigree_relationship(pd.DataFrame(np.c_[IDS, herd.parents()], columns=["id", "sire", "dam"]))
    return gv.Model("y ~ maternal(dam)", records, relationship=pedigree).fit(variances=given, solver=request.param)


def test_the_covariance_counts_once_in_the_phenotypic_variance(fit):
    """An animal and its dam are related by a half, and the covariance enters twice."""
    shares = fit.heritability.set_index("component")["estimate"][["genetic", "maternal"]]
    assert_allclose(shares, np.array([DIRECT, MATERNAL]) / (DIRECT + BOTH + MATERNAL + RESIDUAL))


def test_simulated_records_have_the_models_covariance(fit):
    dams = herd.classes(DATA[:, 2], herd.ANIMALS)
    V = DIRECT * A + BOTH * (dams @ A + A @ dams.T) + MATERNAL * dams @ A @ dams.T + RESIDUAL * np.eye(len(A))
    draws = fit.predictor.system.draw(20_000, np.random.default_rng(1))
    # An entry's standard error is about 0.1 at most.
    assert_allclose(np.cov(draws), V, atol=0.5)
