"""How release 0.1.0 (9a4f6ac) wrote the files here. Run by a later version, it would write another format."""

from pathlib import Path

import numpy as np
import pandas as pd

import genoval as gv

herd = gv.simulate_population(individuals=150, generations=3, sires=5, markers=60, traits=2, heritability=0.5, seed=4)
records, A = herd.phenotypes, gv.pedigree_relationship(herd.pedigree)
G, D = (gv.genomic_relationship(herd.genotypes, method=method) for method in ("vanraden", "dominance"))
random = np.random.default_rng(0)

visits = records.loc[records.index.repeat(3)].assign(age=np.tile([1.0, 2.0, 4.0], len(records)))
visits["y1"] += (visits["y2"] - 10) * visits["age"] / 3 + random.normal(0, 0.5, len(visits))
grouped = herd.pedigree.astype({"sire": object, "dam": object})
founders = ~grouped["sire"].astype(str).isin(grouped["id"].astype(str))
grouped.loc[founders, "sire"] = grouped.loc[founders, "dam"] = np.resize(["north", "south"], founders.sum())
young = herd.genotypes.subset(np.arange(len(records)) >= 80)

# What later versions refuse, or read otherwise: rows entered twice, a stray value, and father 0 as a family.
untidy = records.assign(
    father=herd.pedigree["sire"].astype(object).fillna(0), dose=pd.Categorical(np.resize([5, 10, 40], 150))
)
untidy.loc[3, "y1"] *= 100
untidy = pd.concat([untidy, untidy[5:25]], ignore_index=True)

models = {
    "kernels": gv.Model("y1 ~ sex", records, relationship={"G": G, "D": D}),
    "traits": gv.Model(["y1 ~ sex", "y2 ~ sex + factor(herd)"], records, relationship=A),
    "maternal": gv.Model("y1 ~ sex + maternal(dam) + (1|dam)", records, relationship=A),
    "regression": gv.Model("y1 ~ age + genetic(1 + age) + (1|id)", visits, relationship=A),
    "threshold": gv.Model("threshold(sick) ~ sex", records.assign(sick=(records["y1"] > 10.3) * 1), relationship=A),
    "groups": gv.Model("y1 ~ sex", records, relationship=gv.pedigree_relationship(grouped, groups=["north", "south"])),
    "weighted-single-step": gv.Model(
        "y1 ~ sex",
        records,
        relationship=gv.single_step_relationship(A, gv.genomic_relationship(young)),
        weights=random.uniform(0.5, 2, len(records)),
    ),
    "untidy": gv.Model("y1 ~ as.numeric(dose) + (1|father)", untidy, relationship=A),
}
for name, model in models.items():
    fit = model.fit(variances={"genetic": 1, "father": 0.5, "residual": 2} if name == "untidy" else None)
    fit.save(Path(__file__).with_name(f"version-1-{name}.genoval"))
    gv.validate(fit, remove="generation == 2").save(Path(__file__).with_name(f"version-1-{name}.validation"))
