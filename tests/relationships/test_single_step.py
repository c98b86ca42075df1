import numpy as np
import pandas as pd
import pytest
from numpy.linalg import inv
from numpy.testing import assert_allclose
from pedigrees import check_operator, random_pedigree, tabular_relationship

from genoval.common.errors import InputError
from genoval.relationships.genomic import genomic_relationship
from genoval.relationships.matrix import MatrixRelationship
from genoval.relationships.pedigree import pedigree_relationship
from genoval.relationships.single_step import single_step_relationship

PEDIGREE = random_pedigree(200, 0)
CHOSEN = np.random.default_rng(0).permutation(200)[:140]
CALLS = pd.DataFrame(np.random.default_rng(1).binomial(2, 0.4, (140, 90)), index=CHOSEN + 1)


def vanraden(calls):
    p = calls.mean(axis=0) / 2
    return (calls - 2 * p) @ (calls - 2 * p).T / (2 * p @ (1 - p))


def tuned(G, A22):
    off = ~np.eye(len(G), dtype=bool)
    means = [[1, np.diag(G).mean()], [1, G[off].mean()]]
    shift, slope = np.linalg.solve(means, [np.diag(A22).mean(), A22[off].mean()])
    return shift + slope * G


@pytest.mark.parametrize(
    ("tune", "tau", "omega"), [("before", 1, 1), ("after", 1, 1), ("none", 1, 1), ("before", 1.2, 0.7)]
)
def test_agrees_with_the_dense_formula(tune, tau, omega):
    A, G, block = tabular_relationship(PEDIGREE), vanraden(CALLS.to_numpy()), np.ix_(CHOSEN, CHOSEN)
    H = single_step_relationship(
        pedigree_relationship(PEDIGREE), MatrixRelationship(CHOSEN + 1, G), tune=tune, tau=tau, omega=omega
    )
    G = 0.95 * (tuned(G, A[block]) if tune == "before" else G) + 0.05 * A[block]
    inverse = inv(A)
    inverse[block] += tau * inv(tuned(G, A[block]) if tune == "after" else G) - omega * inv(A[block])
    check_operator(H, inv(inverse))
    assert_allclose(H.block(CHOSEN, CHOSEN), inv(inverse)[block], atol=1e-9)
    assert np.array_equal(np.flatnonzero(H.genotyped), np.sort(CHOSEN))


def test_without_genotypes_it_is_the_pedigree():
    check_operator(single_step_relationship(pedigree_relationship(PEDIGREE), None), tabular_relationship(PEDIGREE))


def test_marker_scaling_is_learned_from_the_genotyped_of_a_training_set():
    A = pedigree_relationship(PEDIGREE)
    trained = single_step_relationship(A, genomic_relationship(CALLS)).trained_on(A.ids[:120])
    G = genomic_relationship(CALLS, reference=CHOSEN[CHOSEN < 120] + 1)
    assert_allclose(trained.to_frame(), single_step_relationship(A, G).to_frame(), atol=1e-10)


def test_bad_input_is_refused():
    A, G = pedigree_relationship(PEDIGREE), MatrixRelationship(CHOSEN + 1, vanraden(CALLS.to_numpy()))
    with pytest.raises(InputError, match="not in the pedigree: 'stray'"):
        single_step_relationship(A, MatrixRelationship(["1", "stray"], np.eye(2)))
    with pytest.raises(InputError, match="Raise blend"):
        single_step_relationship(A, G, blend=0).precision()
    with pytest.raises(InputError, match="blend between 0 and 1"):
        single_step_relationship(A, G, blend=5)
    with pytest.raises(InputError, match="Unknown tuning"):
        single_step_relationship(A, G, tune="later")


def test_depth_counts_from_the_genotyped_too_and_founders_can_be_added():
    line = pd.DataFrame({"id": list("bcdey"), "sire": list("abcdx")})
    genomic = MatrixRelationship(pd.Index(["y", "e"]), np.array([[1, 0.2], [0.2, 1]]))
    whole = single_step_relationship(pedigree_relationship(line), genomic, tune="none", blend=0)
    assert whole.for_records(pd.Index(["d"])) is whole
    shallow = single_step_relationship(pedigree_relationship(line, depth=1), genomic, tune="none", blend=0)
    changed = shallow.with_founders(pd.Index(["new"])).for_records(pd.Index(["d", "new"]))
    assert set(changed.ids) == {"c", "d", "e", "x", "y", "new"}
    assert changed.to_frame(["y", "e", "new"]).loc["y"].tolist() == pytest.approx([1, 0.2, 0])
    assert changed.summary()["individuals dropped by depth"] == 2
