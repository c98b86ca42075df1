"""How well are new lines, and new environments, predicted? Four schemes on CIMMYT's wheat (Crossa et al. 2010).

    python examples/wheat.py FOLDER

It has 599 inbred lines in four environments, and comes with the R package BGLR.
Each scheme writes FOLDER/SCHEME/report.html.
"""

import subprocess
import sys
from pathlib import Path

import pandas as pd

import genoval as gv

EXPORT = """data(wheat, package = "BGLR")
lines <- rownames(wheat.Y)
env <- rep(paste0("E", colnames(wheat.Y)), each = length(lines))
write.csv(data.frame(id = lines, env, yield = c(wheat.Y)), "yields.csv", row.names = FALSE)
write.csv(data.frame(id = lines, 2 * wheat.X), "markers.csv", row.names = FALSE)"""

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
subprocess.run(["Rscript", "-e", EXPORT], cwd=folder, check=True)
yields = gv.read_table(folder / "yields.csv")
G = gv.genomic_relationship(pd.read_csv(folder / "markers.csv", index_col="id"))
models = {
    "main effect": gv.Model("yield ~ env", yields, relationship=G),
    "interaction": gv.Model("yield ~ env + genetic(1) + genetic(1|id:env)", yields, relationship=G),
}
for scheme in ("CV1", "CV2", "CV0", "CV00"):
    result = gv.cross_validate(models, scheme=scheme, environment="env")
    result.write(folder / scheme)
    print(scheme, result.environments.pivot(index="model", columns="environment", values="estimate").round(3), sep="\n")
