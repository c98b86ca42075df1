"""Variances and heritability along a random regression's covariate, or in each environment."""

import numpy as np
import pandas as pd

from genoval.common.findings import Findings
from genoval.reports.document import Block, Section
from genoval.reports.drawing import COLOURS, GREY, INK, Axis, Panel, left_margin
from genoval.reports.figures import MOST_PANELS, RIGHT, TOP, figure, forest
from genoval.reports.tables import tabulate
from genoval.reports.wording import cases, joined, level_of, number, percent, span, varying

VARIANCES = {"phenotypic": INK, "residual": GREY, "genetic": COLOURS[0]}
MOST_POINTS = 6  # of one curve, in the report's table


def section(findings: Findings) -> Section | None:
    if (frame := findings.tables.get("curves")) is None:
        return None
    keys, limits = varying(frame, ["trait", "model"]), f"{percent(level_of(findings))} interval"
    blocks: list[Block] = []
    for along, own in frame.groupby("along", sort=False):
        groups, is_curve, panels = cases(own, keys), own["value"].notna().all(), []
        for name, rows in groups[: MOST_PANELS // 2]:
            title = name or rows["trait"].iloc[0]
            panels += _curves(title, rows, str(along)) if is_curve else [_levels(title, rows)]
        where = f"along {along}" if is_curve else f"in each level of {along}"
        caption = f"{'Variances and heritability' if is_curve else 'Heritability'} {where}"
        caption += f", with its {limits}." if own["lower"].notna().any() else "."
        caption += " A polynomial is least certain at its ends." * bool(is_curve)
        blocks.append(figure(f"curves-{len(blocks) // 2 + 1}", panels, caption, len(groups) * (1 + is_curve)))
        shown = pd.concat([_spaced(rows) for _, rows in groups]) if is_curve else own
        place = shown["level"].astype(object).where(shown["level"].notna(), shown["value"].map("{:g}".format))
        texts = {
            "heritability": [number(share, 3) for share in shown["heritability"]],
            limits: [span(row.lower, row.upper, 3) for row in shown.itertuples()],
        }
        table = pd.concat([shown[keys], place.rename(f"{along} "), shown[list(VARIANCES)[::-1]]], axis=1)
        caption = f"The variances of one record {where}. A genomic variance counts times its matrix's mean diagonal."
        caption += " The table curves has more points." * (len(shown) < len(own))
        blocks.append(tabulate(table.assign(**texts), caption, groups=keys, most=60))
    return Section(f"Variances by {joined(frame['along'].unique())}", blocks, shows=["curves"])


def _spaced(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.iloc[np.unique(np.linspace(0, len(rows) - 1, MOST_POINTS).round().astype(int))]


def _levels(title: str, rows: pd.DataFrame) -> Panel:
    estimates = rows.assign(estimate=rows["heritability"], expected=np.nan, colour=COLOURS[0])
    return forest(title, estimates.head(60), ["level"], "Heritability")


def _curves(title: str, rows: pd.DataFrame, along: str) -> list[Panel]:
    variances, x, y = _axes(title, rows, along, "Variance", rows["phenotypic"].max())
    for place, (name, colour) in enumerate(VARIANCES.items()):
        variances.line(zip(x(rows["value"]), y(rows[name]), strict=True), colour, 2)
        left = x.start + (0, 88, 160)[place]
        variances.line([(left, TOP + 6), (left + 10, TOP + 6)], colour, 2)
        variances.text(left + 14, TOP + 10, name)
    shares, x, y = _axes(title, rows, along, "Heritability", rows[["heritability", "upper"]].max(axis=None))
    if len(known := rows.dropna(subset=["lower", "upper"])):
        across, up = np.r_[known["value"], known["value"][::-1]], np.r_[known["lower"], known["upper"][::-1]]
        band = "L".join(f"{a:.1f} {b:.1f}" for a, b in zip(x(across), y(up), strict=True))
        shares.add("path", d=f"M{band}z", fill=COLOURS[0], opacity=0.18)
    shares.line(zip(x(rows["value"]), y(rows["heritability"]), strict=True), COLOURS[0], 2)
    return [variances, shares]


def _axes(title: str, rows: pd.DataFrame, along: str, what: str, largest: float) -> tuple[Panel, Axis, Axis]:
    panel, top = Panel(title, 230), 1.05 * largest or 1
    x = Axis.around(rows["value"], left_margin([0, top]), RIGHT)
    y = Axis(0, top, panel.height - 40, TOP + 20)
    dates = rows.dropna(subset="level")[1::8]
    panel.bottom_axis(x, y.end, along, list(zip(x(dates["value"]), dates["level"], strict=True)) or None)
    panel.left_axis(y, x, what)
    return panel, x, y
