"""The comparison of fits by their likelihoods."""

from genoval.common.findings import Findings
from genoval.reports.document import Section, Verdict
from genoval.reports.tables import tabulate
from genoval.reports.wording import joined, number

CLEAR_LEAD = 2  # in AIC: what one useless parameter costs at most
SIGNIFICANT = 0.05


def subtitle(findings: Findings) -> str:
    return joined(findings.tables["likelihoods"]["model"])


def verdicts(findings: Findings) -> list[Verdict]:
    ranked = findings.tables["likelihoods"].sort_values("aic")
    best, close = ranked["model"].iloc[0], ranked["model"][1:][ranked["aic_difference"][1:] < CLEAR_LEAD + 0.01]
    headline = f"The lowest AIC is that of {best}, by {number(ranked['aic_difference'].iloc[1], 1)}."
    details = [f"That is too little to rule out {joined(close)}."] * (len(close) > 0)
    details.append("A likelihood judges the fit to these records. To see which model predicts better, validate them.")
    found = [Verdict("AIC", headline, details)]
    if (tests := findings.tables.get("likelihood_ratios")) is None:
        return [*found, Verdict("Test", "No model is a special case of another, so there is no likelihood-ratio test.")]
    for row in tests.dropna(subset="p_value").itertuples():
        pair = f"{row.model} fits better than {row.against}"
        claim = "The test shows that" if row.p_value < SIGNIFICANT else "There is no clear evidence that"
        found.append(Verdict("Test", f"{claim} {pair} (p {_p_value(row.p_value, '= ')}).", [row.note] * bool(row.note)))
    return found


def _p_value(value: float, equals: str = "") -> str:
    return "< 0.0001" if value < 1e-4 else equals + number(value, 4 if value < 0.01 else 3)


def criteria(findings: Findings) -> Section:
    frame = findings.tables["likelihoods"]
    shown = frame.assign(**{name: [number(value, 2) for value in frame[name]] for name in frame.columns[2:]})
    shown = shown.rename(columns={"aic": "AIC", "aic_difference": "above the lowest"})
    caption = "REML log-likelihoods. AIC counts the estimated variances and the fixed effects; lower is better."
    return Section("Likelihoods", [tabulate(shown, caption)], shows=["likelihoods"])


def tests(findings: Findings) -> Section | None:
    if (frame := findings.tables.get("likelihood_ratios")) is None:
        return None
    caption = (
        "The statistic is twice the gain in log-likelihood over a simpler model. At the boundary, where that model "
        "has a variance of zero, it is referred to an equal mixture of χ² with these degrees of freedom and one fewer."
    )
    shown = frame.assign(p_value=frame["p_value"].map(_p_value)).rename(columns={"p_value": "p-value"})
    return Section("Likelihood-ratio tests", [tabulate(shown, caption)], shows=["likelihood_ratios"])
