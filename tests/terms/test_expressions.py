"""Expressions in formulas mean what they do in R."""

import shutil
import subprocess

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from small_herd import RECORDS, A, predictions

import genoval as gv
from genoval.terms.rules import apply_rule

FORMULAS = [
    "y ~ sex * x",
    "y ~ 0 + sex + factor(herd)",
    "y ~ factor(herd) / sex + I(herd^2):x",
    "y ~ sex:x + poly(x, 2) + log(herd) - 1",
    "y ~ (sex + x + factor(generation))^2",
    "y ~ I(x > 0) + scale(x) + as.factor(herd)",
]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_fixed_columns_are_those_of_model_matrix(tmp_path):
    RECORDS.to_csv(tmp_path / "records.csv")
    script = (
        "f <- commandArgs(TRUE); for (i in seq_along(f)) write.csv(model.matrix(formula(f[i]), "
        "read.csv('records.csv')), paste0(i))"
    )
    subprocess.run(["Rscript", "-e", script, *FORMULAS], cwd=tmp_path, check=True)
    for number, formula in enumerate(FORMULAS, 1):
        theirs, design = (
            pd.read_csv(tmp_path / str(number), index_col=0),
            gv.Model(formula, RECORDS, relationship=A).design,
        )
        ours = pd.DataFrame(design.fixed.toarray(), columns=design.fixed_names["coefficient"])
        assert sorted(ours) == sorted(theirs), formula
        assert_allclose(ours[theirs.columns], theirs, atol=1e-10)


def test_names_may_be_keywords_have_dots_or_blanks_or_differ_in_case():
    renamed = RECORDS.rename(columns={"y": "yield", "x": "birth.wt", "herd": "my herd", "sex": "Class", "id": "ID"})
    found = predictions("yield ~ class + I(birth.wt^2) + factor(`my herd`)", renamed)
    assert_allclose(found, predictions("y ~ sex + I(x^2) + factor(herd)"))
    assert (
        apply_rule("yield > 0 & `my herd` == 1 & birth.wt < 9", renamed, "rule").sum() == (RECORDS["herd"] == 1).sum()
    )
