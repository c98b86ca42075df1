"""Metafounders, against the tabular method and dense algebra."""

import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from r_support import succeed
from scipy.optimize import minimize
from support import ROOT

import genoval as gv
from genoval.cli import program

LABELS = ["north", "south"]
GAMMA = pd.DataFrame([[0.7, 0.3], [0.3, 0.55]], LABELS, LABELS)


def crossbreds(size=240, markers=400):
    """Two bases, their crosses, selfing, and dams that are unknown. Parents come first."""
    random, rows, genes = np.random.default_rng(0), [], {}
    frequencies = dict(zip(LABELS, random.beta(1, 1, (2, markers)), strict=True))
    for number in range(size):
        sire, dam = (
            [LABELS[number % 2]] * 2 if number < 40 else (f"a{n}" for n in random.integers(number // 3, number, 2))
        )
        dam = "south" if number % 11 == 10 else sire if number == 100 else dam
        genes[f"a{number}"] = sum(
            random.binomial(1, frequencies[parent] if parent in LABELS else genes[parent] / 2) for parent in (sire, dam)
        )
        rows.append((f"a{number}", sire, dam))
    calls = pd.DataFrame(genes, index=[f"snp{j}" for j in range(markers)], dtype=float).T.rename_axis("id")
    records = pd.DataFrame({"id": calls.index, "y": calls.to_numpy() @ random.normal(0, 0.08, markers)})
    records["y"] += random.normal(size=size)
    bases = np.array(list(frequencies.values()))
    return (
        pd.DataFrame(rows, columns=["id", "sire", "dam"]),
        calls.mask(random.random(calls.shape) < 0.02),
        records,
        bases,
    )


PEDIGREE, CALLS, RECORDS, FREQUENCIES = crossbreds()
CALLS = pd.concat([CALLS[:20], CALLS[140:]])


def tabular(gamma, pedigree=PEDIGREE):
    ids = pd.Index([*gamma.index, *pedigree["id"]])
    A = np.zeros((len(ids), len(ids)))
    A[: len(gamma), : len(gamma)] = gamma
    for i, s, d in zip(*map(ids.get_indexer, pedigree.T.to_numpy()), strict=True):
        A[i, :i] = A[:i, i] = (A[s, :i] + A[d, :i]) / 2
        A[i, i] = 1 + A[s, d] / 2
    return pd.DataFrame(A, ids, ids)


def gls_gamma():
    ids, Z = CALLS.index, CALLS.fillna(CALLS.mean()).to_numpy()
    A22 = tabular(0 * GAMMA).loc[ids, ids].to_numpy()
    Q = tabular(pd.DataFrame(np.eye(2), LABELS, LABELS)).loc[ids, LABELS].to_numpy()
    p = np.linalg.solve(Q.T @ np.linalg.solve(A22, Q), Q.T @ np.linalg.solve(A22, Z)) / 2
    return pd.DataFrame(8 * (p - 0.5) @ (p - 0.5).T / p.shape[1], LABELS, LABELS)


def textbook_h(gamma):
    A, ids, Z = tabular(gamma), CALLS.index, CALLS.fillna(CALLS.mean()).to_numpy() - 1
    A22, inverse = A.loc[ids, ids].to_numpy(), pd.DataFrame(np.linalg.inv(A), A.index, A.index)
    inverse.loc[ids, ids] += np.linalg.inv(0.95 * Z @ Z.T / (Z.shape[1] / 2) + 0.05 * A22) - np.linalg.inv(A22)
    return pd.DataFrame(np.linalg.inv(inverse), A.index, A.index)


def textbook_fit(K):
    """REML variances and BLUP for y ~ 1."""
    ids, y = RECORDS["id"], RECORDS["y"].to_numpy()

    def parts(logs):
        inverse = np.linalg.inv(np.exp(logs[0]) * K.loc[ids, ids].to_numpy() + np.exp(logs[1]) * np.eye(len(y)))
        Py = inverse @ (y - inverse.sum(axis=0) @ y / inverse.sum())
        return y @ Py + np.log(inverse.sum()) - np.linalg.slogdet(inverse)[1], Py

    logs = minimize(lambda logs: parts(logs)[0], [0, 0], method="Nelder-Mead", options={"xatol": 1e-6}).x
    return np.exp(logs), np.exp(logs[0]) * K[ids] @ parts(logs)[1]


def relationships():
    A = gv.pedigree_relationship(PEDIGREE.sample(frac=1, random_state=0), metafounders=GAMMA[LABELS[::-1]])
    H = gv.single_step_relationship(
        gv.pedigree_relationship(PEDIGREE, metafounders=LABELS), gv.genomic_relationship(CALLS)
    )
    return {"A": (A, tabular(GAMMA), GAMMA), "H": (H, textbook_h(gls_gamma()), gls_gamma())}


@pytest.mark.parametrize("name", ["A", "H"])
def test_every_operation_is_that_of_the_textbook_matrix(name):
    ours, K, _ = relationships()[name]
    K = K.loc[ours.ids, ours.ids]
    assert_allclose(ours.multiply(np.eye(len(K))), K, atol=1e-9)
    assert_allclose(ours.diagonal(), np.diag(K), atol=1e-9)
    for some in (["a0", "a2"], ["south", "a1", "a239", "a100"], K.index):
        assert_allclose(ours.to_frame(some), K.loc[some, some], atol=1e-9)
    assert_allclose(ours.precision().matrix.toarray(), np.linalg.inv(K), atol=1e-7)
    assert ours.precision().log_determinant == pytest.approx(np.linalg.slogdet(K)[1])
    assert_allclose(np.cov(ours.draw(20_000, np.random.default_rng(0))), K, atol=0.07)


def test_genotypes_that_are_never_formed_into_g_give_the_same_products(monkeypatch):
    monkeypatch.setattr("genoval.relationships.genomic.FEW_INDIVIDUALS", 0)
    H, K, _ = relationships()["H"]
    assert_allclose(H.multiply(np.eye(len(K))), K.loc[H.ids, H.ids], atol=1e-9)


def test_the_estimate_of_gamma_is_near_that_of_the_true_frequencies():
    estimate = relationships()["H"][0].pedigree.to_frame(LABELS)
    assert_allclose(estimate, gls_gamma(), atol=1e-10)
    assert_allclose(estimate, 8 * (FREQUENCIES - 0.5) @ (FREQUENCIES - 0.5).T / 400, atol=0.1)


@pytest.mark.parametrize("name", ["A", "H"])
def test_fits_agree_with_the_twin_and_survive_saving(name, tmp_path):
    ours, K, gamma = relationships()[name]
    variances, predictions = textbook_fit(K)
    usual = variances[0] * (1 + np.diag(gamma).mean() / 2 - gamma.to_numpy().mean())
    for solver in ("dense", "sparse"):
        fit = gv.Model("y ~ 1", RECORDS, relationship=ours).fit(solver=solver)
        assert_allclose(fit.variances["estimate"], variances, rtol=1e-4)
        assert_allclose(fit.breeding_values["prediction"], predictions[fit.breeding_values["id"]], atol=1e-4)
        assert fit.heritability["estimate"][0] == pytest.approx(usual / (usual + variances[1]), rel=1e-4)
    fit.save(tmp_path / "fit.genoval")
    first, again = (gv.validate(own, remove=RECORDS.index >= 190) for own in (fit, gv.load(tmp_path / "fit.genoval")))
    assert_allclose(first.statistics["estimate"], again.statistics["estimate"], rtol=1e-6)
    assert gv.cross_validate(fit.model, folds=3).metrics.query("metric == 'rmse'")["estimate"].notna().all()


def test_one_metafounder_changes_only_the_scale_of_the_variance():
    """A(γ) = (1 − γ/2) A + γ, and the intercept takes the constant."""
    pedigree = PEDIGREE.replace(LABELS, "0")
    plain, based = (
        gv.Model("y ~ 1", RECORDS, relationship=gv.pedigree_relationship(pedigree, metafounders=own)).fit()
        for own in (None, pd.DataFrame(0.6, ["base"], ["base"]))
    )
    assert_allclose(based.variances["estimate"] * [0.7, 1], plain.variances["estimate"], rtol=1e-4)
    assert_allclose(based.heritability[["estimate", "se"]], plain.heritability[["estimate", "se"]], rtol=1e-3)
    for column in ("prediction", "se", "reliability"):
        assert_allclose(based.breeding_values[column][:-1], plain.breeding_values[column], atol=1e-4)


def test_reliabilities_are_those_of_differences_from_the_metafounders_mean():
    H, K, _ = relationships()["H"]
    K, ids = K.loc[H.ids, H.ids], RECORDS["id"]
    contrasts = np.eye(len(K)) - K.index.isin(LABELS) / 2
    inverse = np.linalg.inv(K.loc[ids, ids] + np.eye(len(ids)))
    P = inverse - np.outer(inverse.sum(axis=0), inverse.sum(axis=0)) / inverse.sum()
    with_records = contrasts @ K[ids].to_numpy()
    expected = np.diag(with_records @ P @ with_records.T) / np.diag(contrasts @ K.to_numpy() @ contrasts.T)
    for solver in ("dense", "sparse"):
        fit = gv.Model("y ~ 1", RECORDS, relationship=H).fit(variances={"genetic": 1, "residual": 1}, solver=solver)
        assert_allclose(fit.breeding_values["reliability"], expected, atol=1e-8)


def test_the_command_line_takes_gamma_or_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PEDIGREE.to_csv("pedigree.csv", index=False)
    RECORDS.to_csv("records.csv", index=False)
    CALLS.to_csv("calls.csv")
    gls_gamma().to_csv("gamma.csv")
    expected = [textbook_fit(K)[0][0] for K in (tabular(gls_gamma()), textbook_h(gls_gamma()))]
    (tmp_path / "labels.txt").write_text("north\nsouth\n")
    for option in ("gamma.csv", "labels.txt", "north,south"):
        data = "--phenotypes records.csv --pedigree pedigree.csv --genotypes calls.csv --formula y~1"
        done = CliRunner().invoke(program, f"fit {data} --metafounders {option}")
        assert done.exit_code == 0, done.output
        found = pd.read_csv("results/variances.csv").query("component == 'genetic'")
        assert_allclose(found["estimate"], expected, rtol=1e-4)
    assert_allclose(pd.read_csv("results/metafounders.csv")["gamma"][:3], gls_gamma().to_numpy()[np.triu_indices(2)])


@pytest.mark.parametrize(
    ("pedigree", "options", "message"),
    [
        (PEDIGREE.replace("south", "0"), {"metafounders": GAMMA}, "every unknown parent must be one of them"),
        (PEDIGREE, {"metafounders": ["north", "South"]}, "or no row: 'south'"),
        (PEDIGREE, {"metafounders": GAMMA * 0 + 0.5}, "positive definite"),
        (PEDIGREE, {"metafounders": GAMMA.to_numpy()}, "labels on both axes"),
        (PEDIGREE, {"metafounders": GAMMA, "depth": 2}, "cannot be combined"),
        (PEDIGREE, {"metafounders": LABELS}, "labels but no Γ"),
        (PEDIGREE, {"metafounders": ["a239"]}, "is an individual"),
    ],
)
def test_a_pedigree_that_leaves_a_doubt_stops(pedigree, options, message):
    with pytest.raises(gv.InputError, match=message):
        gv.Model("y ~ 1", RECORDS, relationship=gv.pedigree_relationship(pedigree, **options)).fit()


def test_single_step_insists_on_a_g_that_suits_the_metafounders():
    A, G = gv.pedigree_relationship(PEDIGREE, metafounders=GAMMA), gv.genomic_relationship(CALLS)
    lonely = pd.concat([PEDIGREE, pd.DataFrame([("new", "west", "west")], columns=PEDIGREE.columns)])
    for arguments, options, message in [
        ((A, G.to_frame()), {}, "this matrix is centred"),
        ((A, gv.genomic_relationship(CALLS, method="yang")), {}, "G is VanRaden's"),
        ((A, G), {"tune": "before"}, "not tuned"),
        ((gv.pedigree_relationship(lonely, metafounders=[*LABELS, "west"]), G), {}, "cannot be estimated for 'west'"),
    ]:
        with pytest.raises(gv.InputError, match=message):
            gv.single_step_relationship(*arguments, **options)
    with pytest.warns(UserWarning, match="does not suit these markers"):
        gv.single_step_relationship(gv.pedigree_relationship(PEDIGREE, metafounders=GAMMA / 10), G)


def test_the_manuals_example_tells_the_three_treatments_apart_as_the_true_values_do(tmp_path):
    said = " ".join(succeed(sys.executable, ROOT / "examples/unknown_parents.py", tmp_path).split())
    true = pd.read_csv(tmp_path / "truth.csv").pivot(index="model", columns="statistic", values="true")
    assert "Predictions are too low for the no groups model" in said
    assert true["bias"]["no groups"] < -2 * true["bias"].drop("no groups").abs().max()
    assert "The metafounders model predicts better than the fixed groups model" in said
    assert list(true["accuracy"].sort_values().index) == ["fixed groups", "no groups", "metafounders"]
