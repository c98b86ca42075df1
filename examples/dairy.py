"""The four-trait dairy example of the validationf90 paper: is the last generation predicted well?

The data are Y. Masuda's simulated cattle (public domain; GitHub masuday/data, tutorial/rawfiles/simdata.txt).

    python examples/dairy.py simdata.txt [OUTPUT FOLDER]
"""

import sys

import numpy as np
import pandas as pd

import genoval as gv

TRAITS = ["y1", "y2", "y3", "y4"]

# Variances from an earlier analysis of these data. Leave `variances=` out below to estimate them by REML.
COVARIANCES = {
    "genetic": [
        [37.150, 19.471, 23.885, 24.246],
        [19.471, 16.128, 19.571, 22.239],
        [23.885, 19.571, 31.315, 33.782],
        [24.246, 22.239, 33.782, 51.706],
    ],
    "residual": [
        [63.568, 35.276, 26.535, 13.533],
        [35.276, 84.627, 37.831, 23.306],
        [26.535, 37.831, 75.156, 28.079],
        [13.533, 23.306, 28.079, 46.839],
    ],
}
variances = pd.DataFrame(
    [
        (name, TRAITS[a], TRAITS[b], matrix[a][b])
        for name, matrix in COVARIANCES.items()
        for a, b in zip(*np.triu_indices(4), strict=True)
    ],
    columns=["component", "trait", "with_trait", "estimate"],
)

columns = ["id", "sire", "dam", "weight", "unused", "farm", "sex", "generation", *TRAITS]
records = gv.read_table(sys.argv[1], columns=columns)
model = gv.Model(
    "cbind(y1, y2, y3, y4) ~ factor(farm) + factor(sex) + factor(generation)",
    records,
    relationship=gv.pedigree_relationship(records[["id", "sire", "dam"]]),
    missing=0,
)
as_in_the_paper = {"interval": ["calibrated", "exact", "approx"], "focal_variance": "relationship"}
validation = gv.validate(model, remove="generation == 11", variances=variances, **as_in_the_paper)
validation.write(sys.argv[2] if len(sys.argv) > 2 else "dairy")
print(validation)
