import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from genoval.common.errors import InputError
from genoval.relationships.pedigree import pedigree_relationship
from genoval.simulate import simulate_population


def test_calls_are_inherited_with_linkage():
    population = simulate_population(individuals=1001, markers=1003)
    calls = population.genotypes.dosages()
    parents = pedigree_relationship(population.pedigree).parents[200:]
    sire, dam, own = calls[parents[:, 0]], calls[parents[:, 1]], calls[200:]
    assert (own >= sire // 2 + dam // 2).all() and (own <= np.ceil(sire / 2) + np.ceil(dam / 2)).all()
    # Where only the sire is heterozygous his gamete shows; its phase at two markers changes by crossovers.
    gamete = np.where((sire == 1) & (dam != 1), 2 * own - dam - 1, 0)
    family = gamete[parents[:, 0] == parents[0, 0]]

    def linkage(lag):
        products = family[:, lag:] * family[:, :-lag]
        return np.abs(products.sum(axis=0)).sum() / np.abs(products).sum()

    assert linkage(1) > 0.9 > 0.6 > linkage(200)


@pytest.mark.parametrize("markers", [0, 3000])
def test_breeding_values_have_the_stated_variances(markers):
    population = simulate_population(individuals=8000, markers=markers, sires=40, traits=2, genotyped=0, herds=1)
    values = population.true_values[["y1", "y2"]].to_numpy()
    precision = pedigree_relationship(population.pedigree).precision().matrix
    assert_allclose(values.T @ precision @ values / 8000, [[0.3, 0.15], [0.15, 0.3]], atol=0.035)
    residuals = (population.phenotypes["y1"] - values[:, 0]).groupby(population.phenotypes["sex"])
    assert_allclose(residuals.var(), 0.7, atol=0.05)
    assert population.genotypes is None


@pytest.mark.parametrize("markers", [0, 600])
def test_selection_makes_genetic_progress(markers):
    gains = [
        simulate_population(markers=markers, selection=selection).true_values["y"][-300:].mean()
        for selection in (False, True)
    ]
    assert abs(gains[0]) < 0.5 < 0.9 < gains[1]


def test_the_seed_fixes_the_population_and_the_youngest_are_genotyped():
    whole, part = (simulate_population(individuals=103, markers=50, genotyped=share) for share in (1.0, 30))
    pd.testing.assert_frame_equal(whole.phenotypes, part.phenotypes)
    pd.testing.assert_frame_equal(whole.genotypes.to_frame()[-30:], part.genotypes.to_frame())
    assert list(whole.phenotypes) == ["id", "sex", "herd", "generation", "y"]
    sex = whole.pedigree.set_index("id")["sex"]
    assert set(sex[whole.pedigree["sire"].dropna()]) == {"M"}
    assert set(sex[whole.pedigree["dam"].dropna()]) == {"F"}


@pytest.mark.parametrize("option", [{"individuals": 9}, {"heritability": 30}, {"genotyped": -1}, {"sires": 2.5}])
def test_impossible_options_are_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        simulate_population(**option)
