"""Expressions in formulas mean what they do in R."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from r_support import r_environment, succeed  # noqa: F401
from small_herd import RECORDS, A, model, predictions

import genoval as gv
from genoval.terms.expressions import evaluate
from genoval.terms.rules import apply_rule
from genoval.terms.variables import is_factor, typed

FORMULAS = [
    "y ~ sex * x",
    "y ~ 0 + sex + factor(herd)",
    "y ~ factor(herd) / sex + I(herd^2):x",
    "y ~ sex:x + poly(x, 2) + log(herd) - 1",
    "y ~ (sex + x + factor(generation))^2",
    "y ~ I(x > 0) + scale(x) + as.factor(herd)",
    "y ~ poly(x, 2, raw = TRUE) + poly(herd, degree = 2)",
    "y ~ poly(x, 3, raw = T) + as.numeric(factor(sex)) + as.numeric(as.character(factor(generation)))",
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


@pytest.mark.parametrize("term", ["group", "factor(group)"])
def test_levels_are_sorted_as_r_does_in_an_english_locale(term):
    # From R 4: icuSetCollate(locale = "en_US"); sort(levels)
    levels = ["a b", "a_b", "A-b", "a1", "ab", "Ab", "e", "é", "f", "female", "Male"]
    design = model(f"y ~ 0 + {term}", RECORDS.assign(group=np.resize(levels[::-1], 160))).design
    assert design.fixed_names["coefficient"].tolist() == [term + level for level in levels]


def test_as_numeric_of_a_factor_is_as_in_r_or_stops():
    sizes = pd.Categorical(np.resize(["small", "large", "medium"], 160), ["small", "medium", "large"])
    records = RECORDS.assign(size=sizes, dose=pd.Categorical(np.resize(["2", "8", "4"], 160)))

    def covariate(term):
        return model(f"y ~ 0 + {term}", records).design.fixed.toarray()[:3, 0].tolist()

    assert covariate("as.numeric(size)") == [1, 3, 2]
    assert covariate("as.numeric(as.character(dose))") == [2, 8, 4]
    with pytest.raises(gv.InputError, match=r"'dose' is a factor.*as.numeric\(as.character\(dose\)\)"):
        covariate("as.numeric(dose)")


@pytest.mark.parametrize("inside", ["x", "born", "x > 0", "factor(herd * 2)", "padded"])
def test_as_character_inside_as_numeric_keeps_the_values_of_any_column(inside):
    records = RECORDS.assign(padded=RECORDS["herd"].map("{:02}".format))
    assert_allclose(
        evaluate(f"as.numeric(as.character({inside}))", records), evaluate(f"I(({inside}) + 0)", records), rtol=0
    )


@pytest.mark.parametrize(
    ("spelling", "remedy"),
    [("{:.1f}%", "plain numbers"), ("{:.0f} kg", "plain numbers"), ("${:.0f}", "plain"), ("{:03.0f}", "as.numeric")],
)
def test_a_covariate_written_as_text_does_not_become_a_factor(spelling, remedy):
    records = RECORDS.assign(fat=(50 + 10 * RECORDS["x"]).map(spelling.format))
    with pytest.raises(gv.InputError, match=rf"'fat' is text.*factor of \d+ levels.*{remedy}.*factor\(fat\)"):
        model("y ~ fat", records)
    assert model("y ~ factor(fat)", records).design.fixed.shape[1] == records["fat"].nunique()
    assert is_factor(typed(evaluate("fat", records))), "a saved model is rebuilt as it was"


@pytest.mark.parametrize(
    "labels", [["07", "012", "3"], ["0%", "50%", "100%"], [f"{plot}{side}" for plot in range(20) for side in "ab"]]
)
def test_labels_that_have_digits_stay_a_factor(labels):
    assert model("y ~ group", RECORDS.assign(group=np.resize(labels, 160))).design.fixed.shape[1] == len(labels)


@pytest.mark.parametrize(
    ("term", "message"),
    [("I(sex == 'f')", "is never 'f'"), ("I(herd == '1')", "without quotes"), ("I(pen == 1)", "different kinds")],
)
def test_a_comparison_in_a_new_formula_is_checked_and_in_a_saved_one_is_not(term, message):
    records = RECORDS.assign(pen=RECORDS["herd"].astype(str))
    with pytest.raises(gv.InputError, match=message):
        model(f"y ~ {term}", records)
    assert not evaluate(term, records).any()


def test_a_factor_with_its_own_contrasts_stops_in_r(r_environment):  # noqa: F811
    script = """
    library(genoval)
    records <- data.frame(id = 1:12, y = sin(1:12), pen = gl(3, 4), litter = gl(4, 1, 12))
    outcome <- function(call) cat(tryCatch({call; "runs"}, error = conditionMessage), "\\n")
    contrasts(records$pen) <- contr.sum(3)
    outcome(gv_model(y ~ pen + (1 | litter), records))
    outcome(gv_fit(list("y ~ Pen + (1 | litter)"), records))
    outcome(gv_check(y ~ pen + (1 | litter), records))
    outcome(gv_model(y ~ (1 | litter), records))
    contrasts(records$pen) <- contr.treatment(3)
    outcome(gv_model(y ~ pen + (1 | litter), records))
    """
    lines = succeed("Rscript", "-e", script.strip(), env=r_environment).splitlines()
    assert [line[:30].strip() for line in lines] == ["The factor 'pen' has contrasts"] * 3 + ["runs"] * 2
