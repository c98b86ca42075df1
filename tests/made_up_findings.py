"""Findings with chosen numbers, for testing what reports say about them."""

from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pandas as pd

from genoval.common.findings import Findings

EXPECTED = {"bias": 0, "dispersion": 1, "ratio_of_accuracies": 0.8, "reliability": 0.49, "predictivity": 0.7}


def validation(traits=("y",), models=("genomic",), focal=20, others=0, intervals=("calibrated",), **options):
    """Every statistic is at its expected value, give or take 0.08, and the models tie."""
    random, statistics, values = np.random.default_rng(1), [], []
    ids = np.arange(focal + others).astype(str)
    for model, trait in product(models, traits):
        case = {"model": model, "trait": trait, "effect": "genetic"}
        for interval, (statistic, expected) in product(intervals, EXPECTED.items()):
            half = np.nan if interval == "none" else 0.08
            estimate = expected + 0.01
            statistics.append(
                case
                | {"statistic": statistic, "interval": interval, "estimate": estimate, "se": half / 2}
                | {
                    "lower": estimate - half,
                    "upper": estimate + half,
                    "expected": expected,
                    "p_value": 0.84,
                    "n_focal": focal,
                    "n_used": focal,
                }
                | {"in_genetic_sd": estimate / 2 if statistic == "bias" else np.nan}
                | {"focal_variance": 4.0, "monte_carlo_error": 0.0, "note": ""}
            )
        statistics.append(statistics[-1] | {"statistic": "accuracy", "interval": "calibrated", "chance_limit": 0.2})
        partial = random.normal(size=len(ids))
        predictions = {"partial": partial, "whole": partial + 0.7 * random.normal(size=len(ids))}
        values.append(pd.DataFrame(case | {"id": ids, "focal": np.arange(len(ids)) < focal} | predictions))
    tables = {"statistics": pd.DataFrame(statistics), "breeding_values": pd.concat(values, ignore_index=True)}
    if len(models) > 1:
        pairs = [
            {"model": model, "against": against, "trait": trait, "effect": "genetic"}
            for (against, model), trait in product(combinations(models, 2), traits)
        ]
        tie = {"difference": 0.0, "se": 0.05, "lower": -0.1, "upper": 0.1}
        tables["comparison"] = pd.DataFrame(pair | {"statistic": s} | tie for pair in pairs for s in EXPECTED)
        tables["agreement"] = pd.DataFrame(pairs).assign(rank_correlation=0.6, top_count=2, top_overlap=1)
    fitted = fit(traits, models)
    provenance = fitted.provenance | {"options": fitted.provenance["options"] | {"remove": "year > 3"} | options}
    return Findings("validation", fitted.tables | tables, [], provenance)


def fit(traits=("y",), models=("genomic",), levels=3):
    random = np.random.default_rng(2)
    parts = ("genetic", "residual")
    variances = pd.DataFrame(
        [
            (model, part, a, b, 4.0 if a == b else random.uniform(-3, 3), 0.5, False)
            for model, part, (a, b) in product(models, parts, combinations_with_replacement(traits, 2))
        ],
        columns=["model", "component", "trait", "with_trait", "estimate", "se", "at_boundary"],
    )
    each = pd.DataFrame(list(product(models, traits)), columns=["model", "trait"])
    herds = pd.DataFrame({"term": "herd", "coefficient": [f"herd{n}" for n in range(levels)]})
    terms = pd.DataFrame({"term": ["herd", "genetic"], "kind": ["factor", "random, genomic"], "levels": [levels, 20]})
    individuals = pd.DataFrame({"effect": "genetic", "id": list("abcdefgh"), "records": [0, 1] * 4, "se": 1.1})
    tables = {
        "variances": variances,
        "heritability": each.assign(component="genetic", estimate=0.5, se=0.05, lower=0.4, upper=0.6),
        "correlations": variances.query("trait != with_trait").eval("estimate = estimate / 4"),
        "fixed_effects": each.merge(herds, how="cross").assign(estimate=1.5, se=0.25),
        "terms": each.merge(terms, how="cross"),
        "breeding_values": each.merge(individuals, how="cross").assign(
            prediction=lambda rows: random.normal(size=len(rows)), reliability=lambda rows: 0.3 + 0.4 * rows.records
        ),
        "convergence": pd.DataFrame({"model": list(models)}).assign(
            solver="dense", variances="REML", iterations=4, log_likelihood=-1234.5
        ),
        "data": pd.DataFrame({"model": list(models)}).assign(quantity="records used", value="1000"),
    }
    options = {"formula": {model: [f"{trait} ~ herd" for trait in traits] for model in models}, "level": 0.95}
    provenance = {"versions": {"genoval": "0.1.0"}, "created": "2026-01-02T03:04:05+00:00", "options": options}
    return Findings("fit", {name: table for name, table in tables.items() if len(table)}, [], provenance)


def change(findings, table, where, **values):
    """Set columns in the rows that a pandas expression picks."""
    frame = findings.tables[table]
    for column, value in values.items():
        frame.loc[frame.eval(where), column] = value
    return findings


def outside_predictions(interval="none"):
    """As from another program's predictions: no model, variances, reliabilities or phenotypes."""
    whole = validation(intervals=[interval])
    blank = dict.fromkeys(["estimate", "se", "lower", "upper", "expected", "p_value"], np.nan)
    change(whole, "statistics", "statistic == 'reliability'", note="It needs the genetic variance.", **blank)
    change(whole, "statistics", "statistic == 'predictivity'", note="It needs adjusted phenotypes.", **blank)
    change(whole, "statistics", "statistic == 'accuracy'", note="It needs a model of the records.", **blank)
    change(whole, "statistics", "statistic == 'ratio_of_accuracies'", expected=np.nan)
    change(whole, "statistics", "statistic == 'bias'", in_genetic_sd=np.nan)
    tables = {name: whole.tables[name] for name in ("statistics", "breeding_values")}
    return Findings("validation", tables, [], whole.provenance | {"options": {"level": 0.95}})


def over_time(cutoffs=("2019-01-01", "2020-01-01", "2021-01-01")):
    """Two models at several cut-offs, with subgroups."""
    findings = validation(models=["pedigree", "genomic"], time="born", cutoff=list(cutoffs))
    tables = findings.tables
    for name in ("statistics", "breeding_values", "comparison", "agreement"):
        tables[name] = pd.concat([tables[name].assign(cutoff=cutoff) for cutoff in cutoffs], ignore_index=True)
    groups = [tables["statistics"].assign(subgroup=f"sex = {sex}") for sex in "FM"]
    tables["subgroups"] = pd.concat(groups, ignore_index=True)
    return findings
