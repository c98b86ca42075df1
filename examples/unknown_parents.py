"""No groups, fixed groups or metafounders? One validation of all three, set beside the true breeding values.

    python examples/unknown_parents.py FOLDER [SEED]

Seven generations are selected, so there is a genetic trend, and half the dams are then lost from the pedigree.
"""

import sys

import numpy as np
import pandas as pd

import genoval as gv

folder, seed = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 1
population = gv.simulate_population(
    individuals=2800, generations=7, sires=25, herds=5, markers=2000, selection=True, seed=seed
)
records, pedigree, random = population.phenotypes, population.pedigree, np.random.default_rng(seed)
generation = pedigree["generation"]
pedigree["dam"] = pedigree["dam"].mask(random.random(len(pedigree)) < 0.5)
is_genotyped = (random.random(len(pedigree)) < 0.3) | (generation == 6)
G = gv.genomic_relationship(population.genotypes.subset(is_genotyped.to_numpy()))

# An unknown dam gets the label of her offspring's herd and period, which spans two generations.
label = (records["herd"] + " period " + ((generation + 1) // 2).astype(str)).where(generation > 0, "founders")
labelled, labels = pedigree.fillna({"sire": label, "dam": label}), sorted(label.unique())
pedigrees = {
    "no groups": gv.pedigree_relationship(pedigree),
    "fixed groups": gv.pedigree_relationship(labelled, groups=labels),
    "metafounders": gv.pedigree_relationship(labelled, metafounders=labels),
}
models = {
    name: gv.Model("y ~ sex + herd", records, relationship=gv.single_step_relationship(A, G))
    for name, A in pedigrees.items()
}
result = gv.validate(models, remove="generation == 6", base="generation == 0")
result.write(folder)
print(result)

# What a breeder never sees: the same three figures against the true values.
true = population.true_values.set_index("id")["y"]
young, founders = (pedigree.loc[generation == number, "id"] for number in (6, 0))
rows = []
for name, values in result.breeding_values.groupby("model", sort=False):
    predicted = values.set_index("id")["partial"]
    errors = predicted - true
    rows += [
        (name, "bias", errors[young].mean() - errors[founders].mean()),
        (name, "dispersion", predicted[young].cov(true[young]) / predicted[young].var()),
        (name, "accuracy", predicted[young].corr(true[young])),
    ]
truth = pd.DataFrame(rows, columns=["model", "statistic", "true"])
truth = truth.merge(result.statistics[["model", "statistic", "estimate", "lower", "upper", "p_value"]])
truth.to_csv(f"{folder}/truth.csv", index=False)
print(truth.round(3).to_string(index=False))
