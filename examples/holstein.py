"""Young Holstein bulls, judged on their daughters: how good were the predictions before any of those had calved?

The data are those of the R package pedigreemm: 3,397 lactations of 1,359 daughters of 38 bulls. Export them in R:

    library(pedigreemm)
    write.csv(milk, "milk.csv", row.names = FALSE)
    cows <- data.frame(id = pedCows@label, sire = pedCows@sire, dam = pedCows@dam)
    write.csv(cows, "pedCows.csv", row.names = FALSE)

    python examples/holstein.py FOLDER [OUTPUT FOLDER]
"""

import sys
from pathlib import Path

import genoval as gv

folder = Path(sys.argv[1])
pedigree = gv.read_pedigree(folder / "pedCows.csv")
# The column sire numbers the bulls as pedSires does, so it gives way to their ids in pedCows.
records = gv.read_table(folder / "milk.csv", text="id").drop(columns="sire").merge(pedigree[["id", "sire"]])
records["milk_thousands"] = records["milk"] / 1000
model = gv.Model(
    "milk_thousands ~ factor(herd) + factor(lact) + log(dim) + (1|id)",
    records,
    relationship=gv.pedigree_relationship(pedigree, inbreeding=False),
)
# There are no dates, but parents are numbered before their progeny. So the 20 bulls above 3000 count as young.
validation = gv.validate(model, remove="sire > 3000", progeny=10, proofs=True, top=0.25)
validation.write(sys.argv[2] if len(sys.argv) > 2 else "holstein")
print(validation)
