"""Hybrids, environments, curves and residual classes, against twins that build their own V."""

import numpy as np
import pandas as pd
import pytest
from designs import Textbook, drawn_model, families, markers
from numpy.testing import assert_allclose
from trials import Twin, among, drawn, hybrids, in_environments, relationship, same

import genoval as gv
from genoval.models.reml.driver import derivatives_at
from genoval.models.reml.parameters import Parameters
from genoval.models.solvers.spectral import SpectralSolver
from genoval.relationships.matrix import as_relationship

SOLVERS = {"genomic": "dense", "pedigree": "sparse"}


@pytest.fixture(scope="module", params=SOLVERS)
def K(request):
    return relationship(request.param)


def fitted(formula, table, K, **options):
    return gv.Model(formula, table, relationship=K).fit(solver=SOLVERS[K.kind], **options)


def assert_agrees(fit, twin, theta, variances):
    assert_allclose(fit.variances["estimate"], variances, rtol=1e-4, atol=1e-4)
    assert fit.convergence["log_likelihood"][0] == pytest.approx(twin.log_likelihood(theta), abs=1e-4)


def values(fit, effect):
    return fit.breeding_values.query("effect == @effect").set_index("id")


def lower(theta, size):
    root = np.zeros((size, size))
    root[np.tril_indices(size)] = theta
    return root @ root.T


@pytest.mark.parametrize("is_pooled", [False, True])
def test_hybrids_and_their_untested_crosses(K, is_pooled):
    table = hybrids(K)
    parents = "genetic(1|female + male)" if is_pooled else "genetic(1|female) + genetic(1|male)"
    fit = fitted(f"y ~ {parents} + genetic(1|female:male)", table, K)
    total = values(fit, "total")
    crosses = total.index.to_series().str.split(":", expand=True).set_axis(["female", "male"], axis=1)

    def kernels(left, right):
        F, M, FM, MF = (
            among(K, left[a], right[b]) for a, b in [("female",) * 2, ("male",) * 2, crosses, crosses.columns[::-1]]
        )
        return np.array([F + M + FM + MF, F * M] if is_pooled else [F, M, F * M])

    own = kernels(table, table)
    twin = Twin(
        table["y"],
        np.ones((len(table), 1)),
        lambda t: np.tensordot(t[:-1] ** 2, own, 1) + t[-1] ** 2 * np.eye(len(table)),
    )
    theta = twin.estimates(np.ones(len(own) + 1))
    assert_agrees(fit, twin, theta, theta**2)
    with_records, prior = (np.tensordot(theta[:-1] ** 2, kernels(crosses, other), 1) for other in (table, crosses))
    assert_allclose(
        total[["prediction", "reliability"]].T, twin.predictions(theta, with_records, prior.diagonal()), atol=1e-4
    )
    assert (len(total), (total["records"] == 0).sum(), total["records"].sum()) == (225, 75, len(table))


@pytest.mark.parametrize("is_related", [False, True])
def test_a_line_by_environment_product(K, is_related):
    table = in_environments(K, repeats=1, environments=4)
    names = sorted(table["env"].unique())
    W = pd.DataFrame(0.4 ** np.abs(np.subtract.outer(range(4), range(4))) if is_related else np.eye(4), names, names)
    kernels = {"genetic": K} | (
        {"W": as_relationship(pd.DataFrame(np.linalg.inv(W), names, names), inverse=True)} if is_related else {}
    )
    fit = gv.Model("y ~ env + genetic(1) + genetic(1|id:env)", table, relationship=kernels).fit(solver=SOLVERS[K.kind])
    G, E = among(K, table["id"]), W.loc[table["env"], table["env"]].to_numpy()
    twin = Twin(
        table["y"], pd.get_dummies(table["env"]), lambda t: G * (t[0] ** 2 + t[1] ** 2 * E) + t[2] ** 2 * np.eye(len(G))
    )
    theta = twin.estimates(np.ones(3))
    assert_agrees(fit, twin, theta, theta**2)
    found = values(fit, "total:envE2").loc[K.ids]
    with_records = among(K, K.ids, table["id"]) * (theta[0] ** 2 + theta[1] ** 2 * W.loc["E2", table["env"]].to_numpy())
    expected = twin.predictions(theta, with_records, K.diagonal() * (theta[:2] @ theta[:2]))
    assert_allclose(found[["prediction", "reliability"]].T, expected, atol=1e-4)
    assert f"random, {K.kind} × {'matrix' if is_related else 'independent'}" in set(fit.terms["kind"])


@pytest.mark.parametrize(
    ("term", "size", "matrix", "start"),
    [
        ("genetic(0 + env)", 3, lambda t: lower(t, 3), [1, 0, 1, 0, 0, 1]),
        ("genetic(0 + env || id)", 3, lambda t: np.diag(t**2), [1, 1, 1]),
        ("genetic(0 + env, rank = 1)", 4, lambda t: np.outer(t[:4], t[:4]) + np.diag(t[4:] ** 2), [0.8] * 8),
    ],
)
def test_an_effect_and_a_residual_variance_in_each_environment(K, term, size, matrix, start):
    table = in_environments(K, size, share=0.7, seed=3)  # a singular estimate would be held off the edge
    fit = fitted(f"y ~ env + {term} + residual(env)", table, K)
    place, G = pd.factorize(table["env"], sort=True)[0], among(K, table["id"])
    twin = Twin(
        table["y"], np.eye(size)[place], lambda t: G * matrix(t[size:])[place][:, place] + np.diag(t[place] ** 2)
    )
    theta = twin.estimates(np.r_[np.ones(size), start])
    genetic, residual = matrix(theta[size:]), theta[:size] ** 2
    assert_agrees(
        fit, twin, theta, np.r_[genetic.diagonal() if "||" in term else genetic[np.triu_indices(size)], residual]
    )
    scales = [1 if K.kind == "pedigree" else G.diagonal()[place == own].mean() for own in range(size)]
    assert_allclose(fit.curves["heritability"], 1 / (1 + residual / genetic.diagonal() / scales), atol=1e-4)


def test_factor_analytic_across_traits(K):
    table = in_environments(K, 4, share=1, repeats=2)
    wide = (
        table.assign(plot=table.index * 2 // len(table))
        .pivot(index=["id", "plot"], columns="env", values="y")
        .reset_index()
    )
    fit = fitted("cbind(E1, E2, E3, E4) ~ genetic(1, rank = 1)", wide, K)
    G, estimates = among(K, wide["id"]), fit.variances["estimate"].to_numpy()
    genetic, residual = np.zeros((2, 4, 4))
    genetic[np.triu_indices(4)], residual[np.triu_indices(4)] = estimates[:10], estimates[10:]
    loadings = genetic[0] / (first := np.sqrt(genetic[0, 1] * genetic[0, 2] / genetic[1, 2]))
    loadings[0] = first
    root = np.linalg.cholesky(residual + np.triu(residual, 1).T)[np.tril_indices(4)]
    theta = np.r_[loadings, np.sqrt(genetic.diagonal() - loadings**2), root]
    twin = Twin(
        wide[["E1", "E2", "E3", "E4"]].to_numpy().ravel(),
        np.tile(np.eye(4), (len(wide), 1)),
        lambda t: np.kron(G, np.outer(t[:4], t[:4]) + np.diag(t[4:8] ** 2)) + np.kron(np.eye(len(G)), lower(t[8:], 4)),
    )
    assert fit.convergence["log_likelihood"][0] == pytest.approx(twin.log_likelihood(theta), abs=1e-6)
    best, upper = twin.estimates(theta), np.triu_indices(4)
    genetic = np.outer(best[:4], best[:4]) + np.diag(best[4:8] ** 2)
    assert_agrees(fit, twin, best, np.r_[genetic[upper], lower(best[8:], 4)[upper]])


@pytest.mark.parametrize("basis", ["legendre(x, 2)", "poly(x, 2)"])
def test_a_curve_and_what_it_means(K, basis):
    table = in_environments(K, share=1)
    x = (table["x"].to_numpy() - 155) / 150
    powers, G = np.vander(x, 3, increasing=True), among(K, table["id"])
    table["y"] = drawn(G * (powers @ np.diag([1, 1, 2]) @ powers.T) + 0.3 * np.eye(len(G)))
    fit = fitted(f"y ~ {basis} + genetic({basis})", table, K)
    twin = Twin(table["y"], powers, lambda t: G * (powers @ lower(t[1:], 3) @ powers.T) + t[0] ** 2 * np.eye(len(G)))
    theta = twin.estimates(np.array([1.0, 1, 0, 1, 0, 0, 1]))
    at, matrix = np.vander((fit.curves["value"] - 155) / 150, 3, increasing=True), lower(theta[1:], 3)
    genetic = ((at @ matrix) * at).sum(axis=1) * (1 if K.kind == "pedigree" else G.diagonal().mean())
    assert_allclose(fit.curves["genetic"], genetic, rtol=1e-4)
    assert_allclose(fit.curves["heritability"], genetic / (genetic + theta[0] ** 2), atol=1e-4)
    mean_curve = among(K, K.ids, table["id"]) * (powers @ matrix @ powers.mean(axis=0))
    assert_allclose(values(fit, "total")["prediction"], twin.predictions(theta, mean_curve, 1)[0], atol=1e-4)


def test_held_variances_stay_while_the_others_are_estimated(K):
    table = in_environments(K, 2).assign(w=lambda own: own["x"] / 200 + 0.5)
    G, place = among(K, table["id"]), pd.factorize(table["env"], sort=True)[0]
    X, solver = np.eye(2)[place], SOLVERS[K.kind]
    second_stage = gv.Model("y ~ env", table, relationship=K, weights="w").fit(held={"residual": 1}, solver=solver)
    twin = Twin(table["y"], X, lambda t: t[0] ** 2 * G + np.diag(1 / table["w"]))
    assert_agrees(second_stage, twin, theta := twin.estimates([1.0]), [theta[0] ** 2, 1])

    held = {"genetic:envE1": 2, "residual:envE2": 0.7}
    fit = fitted("y ~ env + genetic(0 + env) + residual(env)", table, K, held=held)
    twin = Twin(
        table["y"], X, lambda t: G * lower([2**0.5, *t[:2]], 2)[place][:, place] + np.diag(np.r_[t[2] ** 2, 0.7][place])
    )
    theta = twin.estimates(np.ones(3))
    assert_agrees(fit, twin, theta, [2, 2**0.5 * theta[0], theta[:2] @ theta[:2], theta[2] ** 2, 0.7])


def test_independent_effects_by_environment():
    table = in_environments(relationship("genomic"), 2)
    fit = gv.Model("y ~ env + (0 + env|line)", table.rename(columns={"id": "line"})).fit()
    place = pd.factorize(table["env"], sort=True)[0]
    twin = Twin(
        table["y"],
        np.eye(2)[place],
        lambda t: same(table["id"]) * lower(t[1:], 2)[place][:, place] + t[0] ** 2 * np.eye(len(place)),
    )
    theta = twin.estimates(np.array([1.0, 1, 0, 1]))
    assert_agrees(fit, twin, theta, [*lower(theta[1:], 2)[np.triu_indices(2)], theta[0] ** 2])


def test_a_residual_matrix_for_each_class(K):
    table = in_environments(K, 2)
    table["z"] = table["y"] / 2 + in_environments(K, 2, seed=5)["y"]
    fit = fitted("cbind(y, z) ~ residual(env)", table, K)
    G, first, upper = among(K, table["id"]), np.diag(table["env"] == "E1"), np.triu_indices(2)
    parts = G, first, np.eye(len(G)) - first
    twin = Twin(
        table[["y", "z"]].to_numpy().ravel(),
        np.tile(np.eye(2), (len(G), 1)),
        lambda t: sum(np.kron(part, lower(own, 2)) for part, own in zip(parts, t.reshape(3, 3), strict=True)),
    )
    theta = twin.estimates(np.tile([1.0, 0, 1], 3))
    assert_agrees(fit, twin, theta, np.concatenate([lower(own, 2)[upper] for own in theta.reshape(3, 3)]))


@pytest.mark.parametrize("count", [20, 150])
def test_the_eigenbasis_has_the_information_of_the_textbook(count):
    table = families(15, 3).assign(w=lambda own: 1.5 + own["x"])
    options = {"relationship": gv.genomic_relationship(markers(table["id"], count)), "weights": "w"}
    model = drawn_model("cbind(a, b, c) ~ sex", table, ("a", "b", "c"), 0.1, **options)
    parameters = Parameters(model.design)
    theta = parameters.start()
    book, steps = Textbook(model, parameters.variances(theta)), np.eye(len(theta)) / 100
    working = (
        np.array([(Textbook(model, parameters.variances(theta + d)).V - book.V) * 100 for d in steps]) @ book.P @ book.y
    )
    system = SpectralSolver(model.design)(parameters.variances(theta))
    assert_allclose(derivatives_at(system, parameters, theta).information, working @ book.P @ working.T / 2, atol=1e-7)


def test_a_start_from_some_records_changes_no_estimate(monkeypatch):
    K = relationship("genomic", 120)
    table = pd.MultiIndex.from_product([K.ids[:18], K.ids[-18:]], names=["female", "male"]).to_frame(index=False)
    F, M = among(K, table["female"]), among(K, table["male"])
    table["y"] = drawn(F + M + F * M + np.eye(len(table)))
    monkeypatch.setattr("genoval.models.fit.LANCZOS_FROM", 300)
    fit = fitted("y ~ genetic(1|female) + genetic(1|male) + genetic(1|female:male)", table, K)
    kernels = np.array([F, M, F * M, np.eye(len(F))])
    twin = Twin(table["y"], np.ones((len(F), 1)), lambda t: np.tensordot(t**2, kernels, 1))
    assert_agrees(fit, twin, theta := twin.estimates(np.ones(4)), theta**2)
