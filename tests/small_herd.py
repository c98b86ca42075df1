"""160 animals with records, for the tests of formulas and rules."""

import pandas as pd
from designs import additive, drawn_model, families

import genoval as gv

ANIMALS = families(size=40)
A = additive(ANIMALS)
RECORDS = drawn_model("y ~ sex", ANIMALS, relationship=A).records
RECORDS["born"] = pd.Timestamp("2020-01-15") + pd.to_timedelta(RECORDS["generation"] * 366, "D")
GIVEN = {"genetic": 1.0, "residual": 1.0}
FEW = RECORDS.index < 3


def model(formula="y ~ sex", records=RECORDS, **options):
    return gv.Model(formula, records, relationship=A, **options)


def predictions(formula="y ~ sex", records=RECORDS, **options):
    return model(formula, records, **options).fit(variances=GIVEN).breeding_values.set_index("id")["prediction"]
