"""Two runs of another program, as parents' proofs."""

from typing import Any

import numpy as np
import pandas as pd

from genoval.common.errors import InputError, some
from genoval.common.findings import Note
from genoval.common.ids import locate
from genoval.common.tables import Tables, labelled
from genoval.io import outside
from genoval.io.predictions import Predictions
from genoval.validation.lr.evidence import RUNS, Evidence, check_runs_differ
from genoval.validation.lr.proofs import LEAST_GAIN, deregressed, jackknife, parent_averages, proof_tables
from genoval.validation.lr.question import FocalOptions
from genoval.validation.lr.statistics import FEWEST_FOCAL


def given_proofs(
    runs: list[Predictions],
    asked: FocalOptions,
    effect: str | None,
    pedigree: pd.DataFrame | None,
    heritability: Any,
    level: float,
) -> tuple[list[Tables], list[Note]]:
    found, parts, notes = outside.alone(runs, asked, effect, None), [], [_about_intervals(pedigree is not None)]
    check_runs_differ(found, "The whole and the partial predictions")
    for evidence in found:
        trait, ids = evidence.question.trait, evidence.question.ids
        _check_reliabilities(evidence, runs)
        on_one_base = evidence.values.assign(whole=evidence.values["whole"] + evidence.base_shift)
        table = deregressed(on_one_base, outside.positive(heritability, trait, "heritability"))
        if (count := table["deregressed"].count()) < FEWEST_FOCAL:
            raise InputError(
                f"Only {count} focal individuals gain at least {LEAST_GAIN} in reliability from {runs[1].source} to "
                f"{runs[0].source}, and {FEWEST_FOCAL} are needed. Check `focal`, and that `whole` is the later run."
            )
        families = np.arange(len(ids))
        if pedigree is not None:
            parents = pedigree.iloc[locate(ids, pd.Index(pedigree["id"]), "the focal group", "the pedigree")]
            parents = parents.set_axis(ids)
            table["parent_average"] = parent_averages(runs[1].traits[trait]["prediction"], parents)
            sires = pd.factorize(parents["sire"])[0]
            families = np.where(sires < 0, len(ids) + families, sires)
        tables, remarks = proof_tables(table, jackknife(families), level, trait)
        parts.append(labelled(tables, trait=trait, effect=evidence.effect))
        notes += remarks
    return parts, list(dict.fromkeys(notes + [Note(text, "reading") for run in runs for text in run.notes]))


def _check_reliabilities(evidence: Evidence, runs: list[Predictions]) -> None:
    for name, run in zip(RUNS, runs, strict=True):
        if (is_absent := evidence.values[f"reliability_{name}"].isna()).any():
            raise InputError(
                f"Deregression needs reliabilities, and {run.source} has none for "
                f"{some(evidence.values.index[is_absent], 3)}. Give them, from 0 to 1, in a column named reliability."
            )


def _about_intervals(has_families: bool) -> Note:
    if has_families:
        text = "The intervals treat sire families as unrelated, and need three of them. They can be too narrow."
    else:
        text = (
            "The intervals treat the parents as unrelated, and among relatives they can be far too narrow. A "
            "`pedigree` (--pedigree) allows for sire families, and gives the parent average."
        )
    return Note(text, "unrelated-proofs")
