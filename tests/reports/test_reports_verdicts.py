"""What a report says in words about statistics that the test chooses."""

import numpy as np
import pytest
from made_up_findings import change, fit, outside_predictions, validation

from genoval.reports import summary_text, verdicts

TWO = ("pedigree", "genomic")
TEN = [f"t{number}" for number in range(10)]


def place(findings, statistic, estimate, half=0.05, where="n_focal > 0"):
    limits = {"estimate": estimate, "lower": estimate - half, "upper": estimate + half}
    return change(findings, "statistics", f"statistic == '{statistic}' and {where}", **limits)


def differ(findings, statistic, difference, where="se > 0"):
    limits = {"difference": difference, "lower": difference - 0.1, "upper": difference + 0.1}
    return change(findings, "comparison", f"statistic == '{statistic}' and {where}", **limits)


def test_an_interval_around_its_target_is_not_called_proof():
    bias, dispersion, *_ = verdicts(validation())
    assert bias.startswith("No bias was detected. Estimate: 0.01 (−0.09 to 0.11), or 0.01 genetic SD.")
    assert dispersion.startswith("No inflation was detected.")
    assert "not proof" in bias and "not proof" in dispersion


@pytest.mark.parametrize(
    ("statistic", "estimate", "headline"),
    [
        ("bias", 0.3, "Predictions are too high."),
        ("bias", -0.3, "Predictions are too low."),
        ("dispersion", 0.8, "Predictions are inflated."),
        ("dispersion", 1.2, "Predictions are deflated."),
    ],
)
def test_a_miss_is_named_with_its_direction(statistic, estimate, headline):
    found = verdicts(place(validation(), statistic, estimate))
    assert [text[: len(headline)] for text in found if text.startswith("Predictions")] == [headline]


def test_a_miss_is_laid_to_the_right_model():
    findings = place(validation(models=TWO), "dispersion", 0.7, where="model == 'pedigree'")
    assert verdicts(findings)[1].startswith("Predictions are inflated for the pedigree model.")


def test_rounding_does_not_put_an_excluded_target_into_the_interval():
    assert "0.948 (0.898 to 0.998)" in verdicts(place(validation(), "dispersion", 0.948))[1]


def test_accuracy_is_predictivity_and_a_shortfall_is_mentioned():
    accuracy = verdicts(place(validation(), "predictivity", 0.3))[2]
    assert accuracy.startswith("Accuracy is about 0.30.")
    assert "The predictivity is lower than expected." in accuracy
    assert "than expected" not in verdicts(validation())[2]


def test_predictivity_over_a_vanishing_heritability_is_not_called_accuracy():
    accuracy = verdicts(place(place(validation(), "reliability", 0.04, 0.01), "predictivity", 240, 300))[2]
    assert accuracy.startswith("Accuracy is about 0.20.") and "240" not in accuracy


@pytest.mark.parametrize(
    ("statistic", "difference", "headline"),
    [
        ("predictivity", 0.2, "The genomic model predicts better than the pedigree model."),
        ("predictivity", -0.2, "The pedigree model predicts better than the genomic model."),
        ("predictivity", 0.09, "The data cannot tell"),
        ("reliability", 0.5, "The data cannot tell"),
        ("ratio_of_accuracies", 0.5, "The data cannot tell"),
    ],
)
def test_the_better_model_rests_on_the_paired_predictivity_alone(statistic, difference, headline):
    assert verdicts(differ(validation(models=TWO), statistic, difference))[3].startswith(headline)


def test_separate_intervals_do_not_pick_a_model():
    findings = place(validation(models=TWO), "predictivity", 0.1, where="model == 'pedigree'")
    del findings.tables["comparison"]
    assert verdicts(findings)[3].startswith("The data cannot tell which model is better.")


def test_wins_on_both_sides_pick_no_model():
    findings = differ(validation(["a", "b"], TWO), "predictivity", 0.2, "trait == 'a'")
    better = verdicts(differ(findings, "predictivity", -0.2, "trait == 'b'"))[3]
    assert better.startswith("Neither model is better throughout.")
    assert "The pedigree model predicts better than the genomic model for b." in better


def test_many_traits_are_summarised_and_chance_is_mentioned():
    found = verdicts(place(validation(TEN), "dispersion", 0.7, where="trait in ['t1', 't2', 't7']"))
    assert found[1].startswith("Predictions are inflated for 3 of 10 traits.")
    assert "t1, t2 and t7" in found[1] and "t0" not in " ".join(found)
    assert "some 5% of intervals" in found[-1] and "Here 3 do." in found[-1]


@pytest.mark.parametrize("interval", ["exact", "approx", "boot"])
def test_other_intervals_are_flagged(interval):
    assert "treat individuals as unrelated" in verdicts(validation(intervals=[interval]))[-1]


def test_verdicts_rest_on_the_calibrated_interval_and_the_table_flags_the_other():
    findings = validation(intervals=["boot", "calibrated"])
    place(findings, "dispersion", 0.9, where="interval == 'boot'")
    assert verdicts(findings)[1].startswith("No inflation") and "unrelated" not in " ".join(verdicts(findings))
    assert "The bootstrap intervals treat individuals" in " ".join(summary_text(findings).split())


def test_nothing_is_judged_without_an_interval():
    bias, dispersion, accuracy = verdicts(outside_predictions())
    assert bias.startswith("Bias cannot be judged without an interval. Estimate: 0.010.")
    assert dispersion.startswith("Inflation cannot be judged")
    assert accuracy.startswith("Accuracy cannot be estimated.") and "It needs the genetic variance." in accuracy


def test_an_undefined_statistic_gives_its_reason():
    findings = place(validation(), "dispersion", np.nan)
    change(findings, "statistics", "statistic == 'dispersion'", note="The predictions do not vary.")
    assert "not defined. The predictions do not vary." in verdicts(findings)[1]
    assert "Not defined: dispersion. The predictions do not vary." in " ".join(summary_text(findings).split())


def test_a_threshold_trait_is_on_the_liability_scale():
    assert "in liability units" in verdicts(validation(scale="liability"))[0]


def test_monte_carlo_error_shows_only_where_there_is_some():
    assert "Monte Carlo" not in summary_text(validation())
    noisy = change(validation(), "statistics", "statistic == 'reliability'", monte_carlo_error=0.00004)
    assert "Monte Carlo error" in summary_text(noisy) and "0.00004" in summary_text(noisy)


def test_a_fit_claims_no_validation():
    heritability, reliability = verdicts(fit())
    assert heritability.startswith("Heritability is 0.50. Estimate: 0.50 (0.40 to 0.60).")
    assert "0.70 for the 4 with records and 0.30 for the 4 without" in reliability
    assert "Only a validation tests it." in reliability
