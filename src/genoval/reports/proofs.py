"""Parents' later proofs against their early predictions."""

import pandas as pd

from genoval.common.findings import Findings
from genoval.reports.document import Block, Items, Section, Verdict
from genoval.reports.fit_sections import subject
from genoval.reports.lr_verdicts import judged
from genoval.reports.programme import units_of
from genoval.reports.tables import tabulate
from genoval.reports.weighing import estimate_lines, slope_fault, verdict
from genoval.reports.wording import (
    cases,
    decimals,
    extent,
    joined,
    level_of,
    margin_of,
    number,
    percent,
    varying,
    with_span,
)

NAMES = {
    "progeny_deviation": "progeny deviation",
    "deregressed": "deregressed proof",
    "partial": "partial prediction",
    "parent_average": "parent average",
}
MEANINGS = {
    "progeny_deviation": "A progeny deviation is twice the progeny's removed records, adjusted for the other effects, "
    "less the mates' predictions. It is on the scale of the parent's breeding value.",
    "deregressed": "A deregressed proof is what the removed records alone say, worked out from both runs' predictions "
    "and reliabilities.",
    "effective_progeny": "Effective progeny is how many, with one record each in large herds, would add as much "
    "reliability as the removed records did.",
}
MOST_PARENTS = 20


def subtitle(findings: Findings) -> str:
    table = findings.tables["proofs"]
    return f"{subject(table)} {table['id'].nunique():,} focal individuals."


def regressions(findings: Findings) -> Section | None:
    if (frame := findings.tables.get("proof_regressions")) is None:
        return None
    keys, lines = [*varying(frame), "proof", *varying(frame, ["among"])], []
    biases = frame.query("statistic == 'bias'")
    widths = (biases["upper"] - biases["lower"]).groupby(biases["trait"]).min()
    for _, rows in cases(frame, [*keys, "predictor"]):
        bias, slope, explained = rows.itertuples()
        places = decimals(widths[bias.trait], 2)
        lines.append(
            {key: getattr(bias, key) for key in keys}
            | {
                "proof": NAMES[bias.proof],
                "on": NAMES[bias.predictor],
                "count": bias.n_used,
                "slope": with_span(slope.estimate, slope.lower, slope.upper, target=1),
                "bias": with_span(bias.estimate, bias.lower, bias.upper, places, 0),
                "R²": number(explained.estimate, 2),
            }
        )
    caption = [
        f"Weighted regressions, with {percent(level_of(findings))} intervals. The slope should be 1. The bias, early "
        f"figure minus proof in {units_of(findings, frame)}, should be 0. R² is the share of the proofs' variance that "
        "the early figure explains; the proofs' own noise keeps it low.",
        *(f"Not defined: {note}" for note in frame["note"].unique() if note),
    ]
    proofs = findings.tables["proofs"].dropna(subset=list(frame["predictor"].unique()))
    if "parent_average" in proofs and len(proofs):
        gap = (proofs["partial"] - proofs["parent_average"]).abs().max()
        caption += ["Here each partial prediction is just the parent average."] * bool(
            gap <= 1e-4 * proofs["partial"].abs().max()
        )
    blocks: list[Block] = [tabulate(pd.DataFrame(lines), " ".join(caption), groups=keys)]
    return Section("Later proofs against early predictions", blocks, shows=["proof_regressions"])


def parents(findings: Findings) -> Section | None:
    if (frame := findings.tables.get("proofs")) is None:
        return None
    keys, lines = varying(frame), []
    groups = cases(frame, keys)
    most = max(3, MOST_PARENTS // len(groups))
    for _, rows in groups:
        best, places = rows.sort_values("partial", ascending=False).head(most), decimals(rows["whole"].std(), 2)
        formats = {"progeny": 0, "effective_progeny": 1, "parent_average": places, "partial": places}
        formats |= dict.fromkeys(["progeny_deviation", "deregressed", "whole"], places)
        texts = {name: [number(value, own) for value in best[name]] for name, own in formats.items() if name in best}
        lines.append(best[[*keys, "id"]].assign(**texts))
    caption = f"By partial prediction, highest first, in {units_of(findings, frame)}."
    if any(len(rows) > most for _, rows in groups):
        caption += f" The first {most}; the table proofs has all, with reliabilities and weights."
    meanings = [text for name, text in MEANINGS.items() if name in frame and frame[name].notna().any()]
    if {"progeny", "effective_progeny"} <= set(frame):
        few = frame.loc[frame["effective_progeny"] < frame["progeny"] / 3, "id"].unique()
        meanings += [
            f"It is under a third of the real number for {joined(few)}. That happens when the progeny have few "
            "contemporaries from other parents. Their deviation then mostly echoes the parent's prediction, and the "
            "deregressed proof is mostly noise, and gets little weight."
        ] * (len(few) > 0)
    blocks: list[Block] = [tabulate(pd.concat(lines), caption, groups=keys), Items(meanings)]
    return Section("The parents' proofs", blocks, shows=["proofs"])


def verdicts(findings: Findings) -> list[Verdict]:
    """For proofs alone. A validation has its own verdict on dispersion, which wastes less of the records."""
    slopes = findings.tables["proof_regressions"].query(
        "statistic == 'slope' & predictor == 'partial' & among == 'all'"
    )
    rows = judged(slopes, level_of(findings))
    texts = [with_span(row.estimate, row.lower, row.upper, target=1) for row in rows.itertuples()]
    meaning = (
        "This is the slope of the deregressed proofs on the early predictions: below 1 those overstate how much the "
        "parents differ, and above 1 they understate it."
    )
    fault = slope_fault("Slope", margin_of(findings, "dispersion_margin"), meaning)
    return [verdict(rows.assign(is_blind=False), fault, estimate_lines(rows, texts, extent(rows["estimate"])))]
