"""What the LR statistics mean for this data, in plain words."""

from typing import Any

import numpy as np
import pandas as pd

from genoval.common.findings import Findings
from genoval.reports.document import Verdict
from genoval.reports.wording import (
    MOST_LISTED,
    cases,
    decimals,
    extent,
    for_each,
    joined,
    label,
    level_of,
    named,
    number,
    percent,
    scope,
    units,
    varying,
    with_span,
)

BEST_FIRST = ("calibrated", "exact", "boot", "approx", "none")
UNDECIDED = "The data cannot tell which model is better."


def judged(statistics: pd.DataFrame) -> pd.DataFrame:
    """With `side`: 1 or -1 where the interval lies above or below the expected value, and otherwise 0."""
    above, below = statistics["lower"] > statistics["expected"], statistics["upper"] < statistics["expected"]
    return statistics.assign(side=above.astype(int) - below.astype(int))


def best_interval(statistics: pd.DataFrame) -> pd.DataFrame:
    """The rows of the most trustworthy kind of interval, on which the verdicts rest."""
    return statistics[statistics["interval"] == min(statistics["interval"].unique(), key=BEST_FIRST.index)]


def places_for(row: Any, value: float, extra: int = 0) -> int:
    """Only the bias has units, so only its decimals depend on its size."""
    if row.statistic != "bias":
        return 2 + extra
    return decimals(np.nan_to_num(row.upper - row.lower) or value, 2 + extra)


def verdicts(findings: Findings) -> list[Verdict]:
    rows = judged(best_interval(findings.tables["statistics"]))
    each = dict(cases(rows, ["statistic"]))
    found = [_bias(findings, each["bias"]), _dispersion(each["dispersion"]), _accuracy(findings, each)]
    if rows["model"].nunique() > 1:
        found.append(_better_model(findings.tables.get("comparison")))
    return found + [Verdict("", caution) for caution in _cautions(findings, rows)]


def _bias(findings: Findings, rows: pd.DataFrame) -> Verdict:
    texts = []
    for row in rows.itertuples():
        value = with_span(row.estimate, row.lower, row.upper, places_for(row, row.estimate), 0)
        texts.append(value + (f", or {number(row.in_genetic_sd, 2)} genetic SD" if pd.notna(row.in_genetic_sd) else ""))
    traits = rows["trait"].unique()
    unit = f", in {units(findings, traits[0] if len(traits) == 1 else 'each trait')}"
    meaning = f"Bias is the mean of partial minus whole predictions{unit if len(rows) <= MOST_LISTED else ''}."
    overall = f"{extent(rows['in_genetic_sd'])} genetic SD" if rows["in_genetic_sd"].notna().any() else ""
    return _against_target("Bias", "bias", rows, {1: "too high", -1: "too low"}, meaning, _lines(rows, texts, overall))


def _dispersion(rows: pd.DataFrame) -> Verdict:
    texts = [with_span(row.estimate, row.lower, row.upper, target=1) for row in rows.itertuples()]
    meaning = "Dispersion below 1 is inflation: the predictions overstate how much individuals differ."
    if (rows["side"] > 0).any():
        meaning += " Above 1 they understate it."
    lines = _lines(rows, texts, extent(rows["estimate"]))
    return _against_target("Dispersion", "inflation", rows, {-1: "inflated", 1: "deflated"}, meaning, lines)


def _against_target(
    topic: str, fault: str, rows: pd.DataFrame, words: dict[int, str], meaning: str, lines: list[str]
) -> Verdict:
    tested = rows[rows["lower"].notna() & rows["upper"].notna()]
    if tested.empty:
        reason = "without an interval" if rows["estimate"].notna().any() else "on this split"
        return Verdict(topic, f"{fault.capitalize()} cannot be judged {reason}.", [meaning], estimates=lines)
    if not tested["side"].any():
        which = "The interval includes" if len(tested) == 1 else "The intervals include"
        caution = f"{which} {tested['expected'].iloc[0]:g}, which is not proof of no {fault}."
        where = scope(tested, rows) if len(tested) < len(rows) else ""
        return Verdict(topic, f"No {fault} was detected{where}.", [meaning, caution], estimates=lines)
    missed = {word: own for side, word in words.items() if len(own := rows[rows["side"] == side])}
    names = [f"{word.capitalize()}: {named(own, rows)}." for word, own in missed.items() if 2 < len(own) < len(rows)]
    headline = ", and ".join(f"{word}{scope(own, rows)}" for word, own in missed.items())
    return Verdict(topic, f"Predictions are {headline}.", [meaning, *names], is_warning=True, estimates=lines)


def _lines(rows: pd.DataFrame, texts: list[str], overall: str) -> list[str]:
    """A line for each case, or one about them all if they are many."""
    if len(rows) <= MOST_LISTED:
        keys = varying(rows)
        return [
            f"{label(row, keys) or 'Estimate'}: "
            + (f"{text}." if pd.notna(row.estimate) else f"not defined. {row.note}")
            for row, text in zip(rows.itertuples(), texts, strict=True)
        ]
    undefined = rows[rows["estimate"].isna()]
    lines = [f"Estimates: {overall}."] if overall and len(undefined) < len(rows) else []
    return lines + ([f"Not defined{scope(undefined, rows)}."] if len(undefined) else [])


def _accuracy(findings: Findings, each: dict[str, pd.DataFrame]) -> Verdict:
    """Predictivity comes first, since it alone sets the predictions against phenotypes."""
    ratio, reliability, predictivity = each["ratio_of_accuracies"], each["reliability"], each["predictivity"]
    root = reliability.assign(**{c: np.sqrt(reliability[c].clip(lower=0)) for c in ("estimate", "lower", "upper")})
    measures = {"predictivity": predictivity, "the square root of reliability": root}
    # Dividing by a tiny heritability spreads it beyond the whole range of a correlation.
    spread = (predictivity["upper"] - predictivity["lower"]).fillna(predictivity["estimate"].abs())
    is_misleading = (spread > 2).any() or _is_noted(findings, "off-scale")
    if is_misleading:
        del measures["predictivity"]
    defined = [(name, rows) for name, rows in measures.items() if rows["estimate"].notna().any()]
    if not defined:
        details = [f"Reliability is not defined. {reliability['note'].iloc[0]}"]
        if ratio["estimate"].notna().any():
            details.append(f"The ratio of the partial run's accuracy to the whole run's is {for_each(ratio)}.")
        return Verdict("Accuracy", "Accuracy cannot be estimated.", details)
    name, rows = defined[0]
    details = [f"This is {name}, which estimates the correlation with the true values; 1 is perfect."]
    if is_misleading:
        details.append("Predictivity cannot be read as an accuracy here.")
    if (rows["estimate"] > 1).any():
        details.append("An estimate can pass 1 by chance, or if the genetic variance is understated.")
    details += [
        f"The square root of reliability gives {for_each(own)}." for _, own in defined[1:] if len(rows) <= MOST_LISTED
    ]
    all_three = pd.concat([ratio, reliability, predictivity])
    details += _surprises(all_three)
    lines = _lines(rows, [with_span(row.estimate, row.lower, row.upper) for row in rows.itertuples()], "")
    is_short = bool((all_three["side"] < 0).any())
    return Verdict("Accuracy", f"Accuracy is about {for_each(rows)}.", details, is_short, lines)


def _surprises(rows: pd.DataFrame) -> list[str]:
    """Which of these statistics have an interval that excludes the model's expected value."""
    alike: dict[str, list[str]] = {}
    for statistic, own in cases(rows, ["statistic"]):
        for side, word in ((-1, "lower"), (1, "higher")):
            if len(missed := own[own["side"] == side]):
                alike.setdefault(f"{word} than expected{scope(missed, own)}", []).append(statistic.replace("_", " "))
    lower, higher = (int((rows["side"] == side).sum()) for side in (-1, 1))
    caveat = ["Expected values assume unselected parents, so selection alone can bring these lower."] if lower else []
    if len(alike) > 2:
        return [f"Measures of accuracy below their expected value: {lower} of {len(rows)}; above: {higher}.", *caveat]
    return [f"The {joined(names)} {'are' if names[1:] else 'is'} {how}." for how, names in alike.items()] + caveat


def _better_model(comparison: pd.DataFrame | None) -> Verdict:
    """Only predictivity sets the models against the same phenotypes. The others compare each with itself."""
    topic = "Better model"
    if comparison is not None:
        rows = comparison[comparison["statistic"] == "predictivity"].dropna(subset=["lower", "upper"])
    if comparison is None or rows.empty:
        return Verdict(topic, UNDECIDED, ["That needs a paired difference in predictivity, and there is none here."])
    keys, wins, lines = varying(rows, ["trait", "effect", "cutoff"]), [], []
    for _, own in cases(rows, ["model", "against"]):
        model, against = own["model"].iloc[0], own["against"].iloc[0]
        for winner, loser, won in ((model, against, own[own["lower"] > 0]), (against, model, own[own["upper"] < 0])):
            if len(won):
                wins.append(f"The {winner} model predicts better than the {loser} model{scope(won, own)}.")
            if 2 < len(won) < len(own):
                lines.append(f"{winner} is better for {named(won, own)}.")
        if len(rows) > MOST_LISTED and keys:
            lines.append(f"{model} minus {against}: estimates of {extent(own['difference'])}.")
            continue
        for row in own.itertuples():
            name = ", ".join(filter(None, [label(row, keys), f"{model} minus {against}"]))
            lines.append(f"{name}: {with_span(row.difference, row.lower, row.upper, target=0)}.")
    details, lines = (["This rests on the paired difference in predictivity."], lines if len(lines) <= 6 else [])
    if ((rows["lower"] <= 0) & (rows["upper"] >= 0)).any():
        start = "Elsewhere the data cannot tell: the" if wins else "Its"
        details.append(f"{start} interval includes 0, which is not proof of a tie.")
    if len(wins) <= 1:
        return Verdict(topic, wins[0] if wins else UNDECIDED, details, estimates=lines)
    is_pair = len({*rows["model"], *rows["against"]}) == 2
    headline = "Neither model is better throughout." if is_pair else "Some models predict better than others."
    return Verdict(topic, headline, wins + details, estimates=lines)


def _cautions(findings: Findings, rows: pd.DataFrame) -> list[str]:
    cautions, level = [], level_of(findings)
    if count := int((rows["lower"].notna() & rows["expected"].notna()).sum()):
        chance, misses = count * (1 - level), int(rows["side"].abs().sum())
        cautions.append(
            f"Intervals are at the {percent(level)} level."
            if count <= 10
            else f"Even under a correct model some {percent(1 - level)} of intervals miss their expected "
            f"value by chance: about {number(chance, int(chance < 1))} of these {count}. "
            f"Here {misses or 'none'} {'does' if misses < 2 else 'do'}."
        )
    cautions += independence_cautions(findings, rows)
    if _is_noted(findings, "absorbed-shift"):
        cautions.append(
            "A fixed level occurs only in the removed records, so the bias cannot detect a shift that they share."
        )
    if (subgroups := findings.tables.get("subgroups")) is not None:
        within = judged(best_interval(subgroups))
        for statistic in ("bias", "dispersion"):
            if len(
                names := within.loc[(within["side"] != 0) & (within["statistic"] == statistic), "subgroup"].unique()
            ):
                cautions.append(f"Among the subgroups, the {statistic} misses its target in {joined(names)}.")
    return cautions


def _is_noted(findings: Findings, code: str) -> bool:
    """Some notes change how a verdict must be read."""
    return code in findings.note_codes


def independence_cautions(findings: Findings, rows: pd.DataFrame) -> list[str]:
    """About each kind of interval in the rows that does not allow for relatives."""
    by_family = "cluster" in findings.provenance.get("options", {})
    faults = {
        "exact": "The exact intervals of the two correlations treat individuals",
        "approx": "The approx intervals treat individuals",
        "boot": f"The bootstrap intervals treat {'families' if by_family else 'individuals'}",
    }
    return [
        f"{faults[kind]} as unrelated, and among relatives they can be far too narrow."
        for kind in rows["interval"].unique()
        if kind in faults
    ]
