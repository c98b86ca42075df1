import pickle
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from genomic_twins import random_calls, textbook
from numpy.testing import assert_allclose, assert_array_equal

from genoval.common.errors import InputError, SizeError
from genoval.common.plain import from_plain, to_plain
from genoval.io.genotypes import read_genotypes
from genoval.relationships import genomic
from genoval.relationships.genomic import genomic_relationship
from genoval.relationships.genotypes import Genotypes, as_genotypes
from genoval.relationships.marker_coding import METHODS

FRAME = random_calls(45, 130, missing=0.03)
TRAINING = FRAME.index[:30]


def assert_close(found, expected):
    assert_allclose(found, expected, rtol=0, atol=1e-11)


def held_as_dosages(genotypes):
    return Genotypes(genotypes.ids, genotypes.markers, values=genotypes.dosages().T)


@pytest.fixture
def never_formed(monkeypatch):
    monkeypatch.setattr(genomic.GenomicRelationship, "_fits", False)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("missing", [0, 0.02, 0.3])
def test_methods_equal_their_textbook_forms(method, missing):
    frame = random_calls(45, 130, missing)
    weights = np.random.default_rng(1).uniform(0, 2, 130)
    for options in ({}, {"reference": frame.index[5:17]}, {"weights": weights}):
        for genotypes in (as_genotypes(frame), held_as_dosages(as_genotypes(frame))):
            matrix = genomic_relationship(genotypes, method=method, **options).matrix
            assert_close(matrix, textbook(frame, method, **options))
            assert_array_equal(matrix, matrix.T)


def test_fractional_dosages():
    frame = (FRAME + np.random.default_rng(0).normal(0, 0.1, FRAME.shape)).clip(0, 2)
    assert_close(genomic_relationship(frame, method="standardized").matrix, textbook(frame, "standardized"))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dosages", [False, True])
def test_operators_work_without_the_matrix(method, dosages, never_formed):
    genotypes = held_as_dosages(as_genotypes(FRAME)) if dosages else FRAME
    relationship, expected = genomic_relationship(genotypes, method=method), textbook(FRAME, method)
    vectors = np.random.default_rng(0).standard_normal((45, 3))
    rows, columns = np.array([7, 3, 7, 40]), np.array([3, 9])
    assert_close(relationship.diagonal(), expected.diagonal())
    assert_close(relationship.multiply(vectors), expected @ vectors)
    assert_close(relationship.multiply(vectors[:, 0]), expected @ vectors[:, 0])
    assert_close(relationship.block(rows, columns), expected[np.ix_(rows, columns)])
    assert_close(relationship.block(rows, rows), expected[np.ix_(rows, rows)])
    assert relationship.block(rows[:0], columns).shape == (0, 2)
    assert relationship.multiply(vectors[:, :0]).shape == (45, 0)
    for tile_rows, tile_columns, tile in relationship.tiles(size=18):
        assert_close(tile, expected[tile_rows, tile_columns])
    assert "matrix" not in vars(relationship)


def test_blocks_come_from_the_matrix_once_it_is_formed():
    relationship, everyone = genomic_relationship(FRAME), np.arange(45)
    assert relationship.block(everyone, everyone) is relationship.matrix
    assert_array_equal(relationship.block(everyone[::-2], everyone[3:9]), relationship.matrix[::-2, 3:9])


@pytest.mark.parametrize("method", ["vanraden", "dominance", "gaussian"])
def test_draws_have_the_relationship_as_covariance(method):
    relationship = genomic_relationship(FRAME.iloc[:8], method=method)
    draws = relationship.draw(6000, np.random.default_rng(0))
    assert_allclose(draws @ draws.T / 6000, relationship.matrix, atol=0.07)


def test_tiles_from_another_process_fill_the_lower_triangle():
    relationship, matrix = genomic_relationship(FRAME), np.full((45, 45), np.nan)
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        for rows, columns, tile in relationship.tiles(executor, size=16):
            matrix[rows, columns] = tile
    assert_close(np.tril(matrix), np.tril(textbook(FRAME)))


def test_a_matrix_beyond_memory_is_refused_but_can_be_multiplied(monkeypatch):
    relationship = genomic_relationship(FRAME)
    monkeypatch.setenv("GENOVAL_MEMORY_GB", "0.001")
    with pytest.raises(SizeError, match="matrix of 45 individuals needs about.*iterative solver"):
        relationship.to_frame()
    assert_close(relationship.multiply(np.eye(45)), textbook(FRAME))


def test_only_genotypes_and_recipe_are_stored():
    relationship = genomic_relationship(FRAME, method="yang", reference=TRAINING, min_maf=0.1)
    matrix = relationship.matrix
    for copy in (from_plain(to_plain(relationship)), pickle.loads(pickle.dumps(relationship))):
        assert "matrix" not in vars(copy)
        assert_array_equal(copy.matrix, matrix)


@pytest.mark.parametrize("method", METHODS)
def test_training_learns_nothing_from_the_other_individuals(method):
    changed = pd.concat([FRAME.iloc[:30], random_calls(45, 130, missing=0.1, seed=9).iloc[30:]])
    options = {"method": method, "min_maf": 0.1, "min_call_rate": 0.95}
    alone = genomic_relationship(FRAME.iloc[:30], **options).matrix
    for frame in (FRAME, changed):
        trained = genomic_relationship(frame, **options).trained_on(TRAINING.append(pd.Index(["ungenotyped"])))
        assert len(trained) == 45
        assert_close(trained.matrix[:30, :30], alone)


def test_degenerate_markers_and_individuals_are_dropped_and_counted():
    rows = [[0, 1, 2, np.nan], [1, 1, 2, np.nan], [2, 0, 2, np.nan], [np.nan] * 4]
    relationship = genomic_relationship(pd.DataFrame(rows, index=list("abcd")))
    assert list(relationship.ids) == ["a", "b", "c"]
    assert_close(relationship.diagonal(), np.array([20, 2, 26]) / 17)
    assert relationship.summary()["markers dropped without variance"] == 2
    assert relationship.summary()["individuals dropped without any call"] == 1


def test_filters_drop_what_they_count():
    relationship = genomic_relationship(FRAME, min_maf=0.2, min_call_rate=0.95)
    called, common = FRAME.notna().mean() >= 0.95, (FRAME.mean() / 2).between(0.2, 0.8)
    assert_close(relationship.matrix, textbook(FRAME.loc[:, called & common]))
    assert relationship.summary()["markers dropped for a low call rate"] == (~called).sum() > 0
    assert relationship.summary()["markers dropped for a rare allele"] == (called & ~common).sum() > 0


def test_given_frequencies_are_matched_by_name():
    p = pd.Series(np.linspace(0.1, 0.9, 130), FRAME.columns)
    z = (FRAME - 2 * p).fillna(0).to_numpy()
    assert_close(genomic_relationship(FRAME, frequencies=p[::-1]).matrix, z @ z.T / (2 * p @ (1 - p)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "VanRaden"}, "Unknown genomic method 'VanRaden'"),
        ({"reference": ["a1", "b7"]}, "reference sample are not in the genotypes: 'b7'"),
        ({"reference": ["a1"]}, "at least two"),
        ({"weights": np.ones(3)}, "3 weights for 130 markers"),
        ({"weights": np.arange(130) - 1}, "weights must be.*'m0'"),
        ({"weights": np.zeros(130)}, "No marker is left.*weight of zero"),
        ({"weights": {"m0": 1}}, "not in the weights: 'm1'"),
        ({"frequencies": np.full(130, 1.5)}, "frequencies must be.*0 to 1"),
        ({"frequencies": np.full(130, 0.5), "method": "standardized"}, "takes no frequencies"),
        ({"min_maf": 5}, "min_maf is 5"),
        ({"bandwidth": 0}, "bandwidth is 0"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        genomic_relationship(FRAME, **options)


def with_alleles(frame, alleles=("A", "G")):
    markers = pd.DataFrame({"marker": frame.columns, "counted_allele": alleles[0], "other_allele": alleles[1]})
    return Genotypes.from_matrix(frame, frame.index, markers)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dosages", [False, True])
def test_new_individuals_score_as_in_the_joint_matrix(method, dosages):
    known, new = FRAME.iloc[:30], FRAME.iloc[30:]
    shuffled = new.drop(columns=["m3", "m4"]).copy().assign(m5=2 - new["m5"], extra=1.0).iloc[:, ::-1]
    genotypes = with_alleles(shuffled)
    alleles = ["counted_allele", "other_allele"]
    genotypes.markers.loc[shuffled.columns == "m5", alleles] = ["g", "a"]
    genotypes.markers.loc[shuffled.columns == "m6", alleles] = ["A", "C"]
    genotypes.markers.loc[shuffled.columns == "m7", alleles] = ["0", "G"]
    alpha = np.random.default_rng(0).standard_normal((30, 2))
    relationship = genomic_relationship(with_alleles(known), method=method)
    scores, changes = relationship.score(held_as_dosages(genotypes) if dosages else genotypes, alpha)
    joint = pd.concat([known, new.assign(m3=np.nan, m4=np.nan, m6=np.nan)])
    assert list(scores.index) == list(new.index)
    assert_close(scores, textbook(joint, method, reference=TRAINING)[30:, :30] @ alpha)
    counted = ["markers absent", "markers with alleles swapped", "markers with other alleles"]
    assert [changes[what] for what in counted] == [2, 1, 1]


def test_scoring_refuses_what_it_cannot_match():
    relationship, alpha = genomic_relationship(with_alleles(FRAME)), np.ones(45)
    with pytest.raises(InputError, match="Only 0 of the model's 130 markers.*130 are absent"):
        relationship.score(FRAME.add_prefix("rs"), alpha)
    with pytest.raises(InputError, match="130 have other alleles"):
        relationship.score(with_alleles(FRAME, ("T", "C")), alpha)
    with pytest.raises(InputError, match="several share the names 'm1'"):
        relationship.score(FRAME.rename(columns={"m2": "m1"}), alpha)
    scores, changes = relationship.score(FRAME.reindex(["a0", "empty"]), alpha)
    assert scores[0].isna().tolist() == [False, True] and changes["individuals without any call"] == 1


@pytest.mark.parametrize("method", ["vanraden", "standardized", "vanraden2"])
def test_marker_effects_add_up_to_the_predictions(method):
    relationship, alpha = genomic_relationship(FRAME, method=method), np.linspace(-1, 2, 45)
    effects = relationship.marker_effects(alpha).set_index("marker")
    sums = ((FRAME[effects.index] - effects["centre"]) * effects["effect"]).sum(axis=1)
    assert_close(sums, textbook(FRAME, method) @ alpha)


@pytest.mark.parametrize("method", ["gaussian", "dominance", "qgg"])
def test_other_kernels_have_no_marker_effects_that_add_up(method):
    relationship = genomic_relationship(FRAME, method=method)
    with pytest.raises(InputError, match="not a sum of allele effects"):
        relationship.marker_effects(np.ones(45))


def test_qgg_method_equals_qgg_on_the_raw_mouse_calls(shared):
    expected = pd.read_csv(shared / "reference/qgg/grm_with_missing_20x20.csv", index_col=0)
    phenotyped = pd.read_csv(shared / "data/mouse/phenotypes.csv")["id"]
    genotypes = read_genotypes(shared / "data/mouse/genotypes.rds")
    relationship = genomic_relationship(genotypes, method="qgg", reference=phenotyped)
    assert_close(relationship.to_frame(expected.index), expected)
    assert list(relationship.without_calls) == ["52", "69", "70", "913", "1145"]


def test_standardized_kernels_give_qggs_predictions_at_its_variances(shared):
    records = pd.read_csv(shared / "data/mouse/phenotypes.csv")
    fits = pd.read_csv(shared / "reference/qgg/BW_fits.csv").query("model == 'G_D' and quantity == 'theta'")
    variances, expected = fits.set_index("term")["value"], pd.read_csv(shared / "reference/qgg/BW_blup.csv")
    genotypes = read_genotypes(shared / "data/mouse/mouse.bed")
    covariances = {
        term: variances[term]
        * genomic_relationship(genotypes, method=method, reference=records["id"]).to_frame(records["id"]).to_numpy()
        for term, method in [("G", "standardized"), ("D", "heterozygosity")]
    }
    x = pd.get_dummies(records[["sex", "reps"]].astype(str)).to_numpy(float)[:, :-1]
    v = sum(covariances.values()) + variances["E"] * np.eye(len(x))
    solved = np.linalg.solve(v, np.column_stack([records["BW"], x]))
    py = solved[:, 0] - solved[:, 1:] @ np.linalg.solve(x.T @ solved[:, 1:], x.T @ solved[:, 0])
    for term, covariance in covariances.items():
        assert_allclose(covariance @ py, expected[f"G_D.{term}"], atol=1e-6)


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="PLINK 1.9 is not installed")
@pytest.mark.parametrize(("method", "modifiers"), [("vanraden2", []), ("yang", ["ibc3"])])
def test_scaled_methods_equal_plink(tmp_path, method, modifiers):
    frame = random_calls(100, 130)
    to_bed(tmp_path / "g.bed", frame.to_numpy(copy=True), properties={"chromosome": ["1"] * 130})
    command = ["plink1.9", "--bfile", "g", "--make-rel", "square", "bin", *modifiers, "--memory", "256"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    expected = np.fromfile(tmp_path / "plink.rel.bin").reshape(100, 100)
    assert_close(genomic_relationship(frame, method=method).matrix, expected)
