"""The dense solvers for special shapes, against the textbook and against Cholesky on V."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from designs import (
    Textbook,
    additive,
    assert_fits_as_the_textbook,
    assert_gradient_is_the_textbooks,
    drawn_model,
    families,
    markers,
    usual_variances,
)
from numpy.testing import assert_allclose
from scipy import sparse

import genoval as gv
from genoval.models.fit import fit_design
from genoval.models.predictand import Target
from genoval.models.solvers import plan
from genoval.models.solvers.dense import DenseSolver
from genoval.models.solvers.repeated import RepeatedSolver
from genoval.models.solvers.spectral import SpectralSolver

ANIMALS = families(size=30).assign(w=lambda table: table["x"] + 1.5)
REPEATED = ANIMALS[20:].sample(300, replace=True, random_state=1).assign(x=np.linspace(-1, 1, 300))
REPEATED["w"] = REPEATED["x"] + 1.5
CALLS = markers(ANIMALS["id"])
# A marker entered twice and a few missing calls: the markers' own cross-product is singular too.
FEW_CALLS = (
    CALLS.iloc[:, :20].assign(twin=CALLS["m0"]).mask(np.eye(120, 21, -40, dtype=bool) & (np.arange(21) % 20 > 0))
)
G, THIN = gv.genomic_relationship(CALLS), gv.genomic_relationship(FEW_CALLS)
TWO, THREE = {"traits": ("y1", "y2")}, {"traits": ("y1", "y2", "y3")}
GAPS, WEIGHTS = {"missing_share": 0.1}, {"weights": "w"}
SPECTRAL = {
    "few markers": ("y ~ sex + factor(herd) + x", ANIMALS[20:], THIN, {}),
    "few markers, no fixed effects": ("y ~ 0", ANIMALS, THIN, {}),
    "few markers, repeated": ("y ~ x", REPEATED, THIN, WEIGHTS),
    "few markers, traits with gaps": ("cbind(y1, y2) ~ sex", ANIMALS[20:], THIN, TWO | GAPS | WEIGHTS),
    "few dosages": ("y ~ sex", ANIMALS[20:], gv.genomic_relationship(0.9 * FEW_CALLS, method="standardized"), {}),
    "few markers, dominance": ("y ~ sex", ANIMALS, gv.genomic_relationship(FEW_CALLS, method="dominance"), {}),
    "traits": ("cbind(y1, y2, y3) ~ sex", ANIMALS, G, THREE),
    "traits with gaps": (["y1 ~ sex", "y2 ~ x", "y3 ~ 1"], ANIMALS[20:], G, THREE | GAPS | WEIGHTS),
    "traits, a bare matrix": ("cbind(y1, y2) ~ sex", ANIMALS[20:], THIN.to_frame(), TWO),
    "traits, repeated": ("cbind(y1, y2) ~ x", REPEATED, G, TWO | WEIGHTS),
}
MEANS = {
    "permanent": ("y ~ sex + x + (1|id)", REPEATED, G, {}),
    "permanent, no fixed effects": ("y ~ 0 + (1|id)", REPEATED, G, {}),
    "repeated": ("y ~ x", REPEATED, G, WEIGHTS),
    "permanent, two kernels": ("y ~ x + (1|id) + (1|herd)", REPEATED, {"G": G, "A": additive(ANIMALS)}, WEIGHTS),
    "permanent, traits with gaps": ("cbind(y1, y2) ~ x + (1|id)", REPEATED, G, TWO | GAPS | WEIGHTS),
    "slopes at two ages": ("y ~ x + genetic(1 + x)", REPEATED.assign(x=np.sign(REPEATED["x"])), G, {}),
}
CASES = SPECTRAL | MEANS


@cache
def model(name):
    formula, records, relationship, options = CASES[name]
    return drawn_model(formula, records, relationship=relationship, **options)


def on_both(monkeypatch, work):
    """With the solver that is chosen, and then with Cholesky on V."""
    chosen = work()
    monkeypatch.setattr(plan, "DENSE_SOLVERS", (DenseSolver,))
    return chosen, work()


def assert_same_numbers(first, second, tolerance):
    assert_allclose(first.select_dtypes(float), second.select_dtypes(float), atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("name", CASES)
def test_the_solver_that_is_chosen_matches_the_textbook(name):
    system, book = assert_fits_as_the_textbook(model(name))
    assert isinstance(system.solver, SpectralSolver if name in SPECTRAL else RepeatedSolver)
    assert system.name == "dense"
    if name in MEANS:
        pairs = system.design.residual
        assert_allclose(system.projection_entries(), book.P[pairs.rows, pairs.columns], atol=1e-9)
    assert_gradient_is_the_textbooks(model(name))


@pytest.mark.parametrize("name", CASES)
def test_the_covariance_of_predictions_matches_the_textbook(name):
    design, random = model(name).design, np.random.default_rng(0)
    variances = usual_variances(design)
    predictor, book = fit_design(design, design.coded(variances)), Textbook(model(name), variances)
    term, stated = next(iter(design.terms.items()))
    rows, residual = (random.binomial(1, 0.05, (7, size)) * 0.5 for size in book.Z[term].shape[::-1])
    B = book.Z[term] @ book.G[term] @ rows.T + book.R @ residual.T
    coded = rows @ np.kron(np.eye(len(stated.relationship)), stated.coding)
    target = Target({term: sparse.csr_array(coded)}, sparse.csr_array(residual))
    assert_allclose(predictor.covariance(target), B.T @ book.P @ B, atol=1e-9)


@pytest.mark.parametrize("name", ["few markers", "traits with gaps", "permanent"])
def test_reml_and_validation_do_not_depend_on_the_route(name, monkeypatch):
    chosen, plain = on_both(monkeypatch, lambda: gv.validate(model(name), remove="generation == 3"))
    for table in ("variances", "breeding_values", "statistics"):
        assert_same_numbers(chosen.tables[table], plain.tables[table], 1e-6)


@pytest.mark.parametrize("name", ["few markers", "traits", "permanent"])
def test_held_out_predictions_do_not_depend_on_the_route(name, monkeypatch):
    chosen, plain = on_both(monkeypatch, lambda: gv.holdout(model(name), remove="generation == 3"))
    assert_same_numbers(chosen.predictions, plain.predictions, 1e-6)


@pytest.mark.parametrize("name", ["few markers", "traits", "permanent"])
def test_a_saved_fit_gives_the_same_predictor(name, tmp_path):
    fit = model(name).fit()
    fit.save(tmp_path / "fit.gv")
    again = gv.load(tmp_path / "fit.gv").predictor
    assert type(again.system) is type(fit.predictor.system)
    assert_allclose(again.system.solution.projected, fit.predictor.system.solution.projected, atol=1e-12)


def test_a_repeated_threshold_trait_does_not_depend_on_the_route(monkeypatch):
    records = model("permanent").records.assign(sick=lambda table: (table["y"] > table["y"].median()) * 1)
    binary = gv.Model("threshold(sick) ~ x + (1|id)", records, relationship=G)
    chosen, plain = on_both(monkeypatch, binary.fit)
    assert isinstance(chosen.predictor.system.solver, RepeatedSolver)
    assert_same_numbers(chosen.breeding_values, plain.breeding_values, 1e-6)


@pytest.mark.parametrize(("name", "signal"), [("few markers", 0), ("few markers", 1e3), ("permanent", 0)])
def test_variances_at_an_edge_and_a_large_mean_do_not_depend_on_the_route(name, signal, monkeypatch):
    formula, records, relationship, _ = CASES[name]
    random = np.random.default_rng(3)
    genetic = relationship.draw(1, random)[records["id"] - 1, 0]
    y = 1e6 + signal * genetic + random.normal(size=len(records))
    chosen, plain = on_both(monkeypatch, gv.Model(formula, records.assign(y=y), relationship=relationship).fit)
    assert_allclose(chosen.variances["estimate"], plain.variances["estimate"], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "relationship", "options"),
    [
        ("y ~ sex", G, {}),
        ("y ~ sex + (1|herd)", THIN, {}),
        ("y ~ sex + maternal(dam)", THIN, {}),
        ("y ~ 1", gv.genomic_relationship(FEW_CALLS, method="yang"), {}),
        ("y ~ 1", gv.genomic_relationship(FEW_CALLS, method="gaussian"), {}),
        ("cbind(y1, y2) ~ 1", G, TWO | {"missing_share": 0.5}),
    ],
)
def test_other_shapes_stay_with_cholesky(formula, relationship, options):
    design = drawn_model(formula, ANIMALS, relationship=relationship, **options).design
    assert plan.plan(design).dense is DenseSolver


def test_far_more_records_than_markers_never_form_g():
    random = np.random.default_rng(0)
    G = gv.genomic_relationship(markers(range(1, 50_001), count=40))
    y = G.draw(1, random)[:, 0] + random.normal(0, 2, len(G))
    fit = gv.Model("y ~ 1", pd.DataFrame({"id": G.ids, "y": y}), relationship=G).fit()
    assert (abs(fit.variances["estimate"] - [1, 4]) < 4 * fit.variances["se"]).all()
    assert fit.breeding_values["reliability"].min() > 0.98 and "matrix" not in vars(G)
