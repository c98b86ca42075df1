"""The one path from evidence to the tables of an LR validation."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from genoval.common.arrays import Floats
from genoval.common.errors import InputError, some
from genoval.common.findings import Note, merged_notes
from genoval.common.tables import Tables, labelled, quantities, stacked
from genoval.common.tasks import run_tasks
from genoval.models.predictor import Predictor
from genoval.validation.comparison import agreement, draw_count, reference_model
from genoval.validation.lr.comparison import drawn_samples, paired_differences
from genoval.validation.lr.evidence import Evidence
from genoval.validation.lr.statistics import FEWEST_FOCAL, Sample
from genoval.validation.lr.table import IntervalOptions, statistics_table

Source = Callable[[], list[Evidence]]
Addition = Callable[[Evidence], tuple[Tables, list[Note]]]  # further tables about one piece of evidence
FOCAL_VARIANCE_WORDS = {
    "data": "as expected given all the records, which allows for selection",
    "relationship": "taken from their relationships (mean diagonal less mean element); selection makes it too large",
    "inbreeding": "taken as (1 − mean inbreeding) times the genetic variance; selection makes it too large",
}


@dataclass(frozen=True)
class Answer:
    """What is kept of one piece of evidence, to compare models. Its rows are sorted by id."""

    keys: dict[str, str]
    ids: pd.Index
    defined: list[str]
    sample: Sample
    drawn: Sample | None


def lr_tables(
    sources: dict[tuple[str, str], Source],
    paired: dict[str, Predictor],
    options: IntervalOptions,
    executor: Executor | None = None,
    additions: dict[str, Addition] | None = None,
) -> tuple[list[Tables], list[Note]]:
    """`sources` are by model and cut-off, and `additions` by model.

    `paired` has the whole fits, if all have the same observations.
    """
    names, cutoffs = (list(dict.fromkeys(keys)) for keys in zip(*sources, strict=True))
    reference, draws, notes = None, None, []
    if len(paired) > 1:
        reference = reference_model({n: (p.design, p.log_likelihood) for n, p in paired.items()})
        system = paired[reference].system
        draws = system.draw(draw_count(len(system.design)), np.random.default_rng(options.seed))
        text = (
            "Differences between models are paired. Their intervals and the adjusted phenotypes come from the "
            f"{reference} model."
        )
        notes.append(Note(text, "reference-model"))
    elif len(names) > 1:
        text = (
            "The predictions do not follow models of the same observations in the same order, so their "
            "differences have no paired intervals."
        )
        notes.append(Note(text, "unpaired"))
    tasks = [(source, options, draws, (additions or {}).get(name)) for (name, _), source in sources.items()]
    found, parts = dict(zip(sources, run_tasks("Partial runs", _answer, tasks, executor), strict=True)), []
    for cutoff in cutoffs:
        tables = [labelled(found[name, cutoff][0], model=name) for name in names]
        for against, name in combinations(names, 2):
            for answers in zip(*(found[own, cutoff][2] for own in (name, against, reference or name)), strict=True):
                tables.append(
                    labelled(_compared(options.level, *answers), model=name, against=against, **answers[0].keys)
                )
        parts += [_at_cutoff(part, cutoff) for part in tables] if len(cutoffs) > 1 else tables
    return parts, merged_notes({name: [n for at in cutoffs for n in found[name, at][1]] for name in names}) + notes


def _answer(
    source: Source, options: IntervalOptions, draws: Floats | None, addition: Addition | None
) -> tuple[Tables, list[Note], list[Answer]]:
    evidence, parts, notes, answers = source(), [], [], []
    drawn = [None] * len(evidence) if draws is None else drawn_samples(evidence, draws)
    for own, simulated in zip(evidence, drawn, strict=True):
        statistics, keys = statistics_table(own, options), {"trait": own.question.trait, "effect": own.effect}
        tables, small = [{"statistics": statistics}], []
        for name, rows in own.question.subgroups.items():
            if rows.sum() < FEWEST_FOCAL:
                small.append(name)
            else:
                tables.append({"subgroups": statistics_table(own.within(rows), options).assign(subgroup=name)})
        if addition is not None:
            added, remarks = addition(own)
            tables.append(added)
            notes += remarks
        parts += [labelled(part, **keys) for part in [*tables, {"breeding_values": own.table}]]
        notes += [*own.model.runs.notes, *own.model.notes] if own.model else []
        if own.sample.focal_variance > 0:
            how = FOCAL_VARIANCE_WORDS.get(own.question.variance_source, "the given value")
            notes.append(
                Note(
                    f"Reliability is relative to the genetic variance among the focal individuals, {how}.",
                    "focal-variance",
                )
            )
        if small:
            text = f"Subgroups with fewer than {FEWEST_FOCAL} focal individuals have no statistics: {some(small)}."
            notes.append(Note(text, "small-subgroups"))
        ids, order = pd.Index(own.focal_values.get("id", own.question.ids)).sort_values(return_indexer=True)
        keys["effect"] = "genetic" if own.question.effect in (None, "direct") else own.effect
        defined = list(statistics.dropna(subset="estimate")["statistic"])
        answers.append(Answer(keys, ids, defined, own.sample.rows(order), simulated and simulated.rows(order)))
    if model := evidence[0].model:
        parts.append(
            quantities({"records removed": len(np.unique(model.runs.whole.design.record[model.runs.removed]))})
        )
    return stacked(parts), notes, answers


def _compared(level: float, ours: Answer, theirs: Answer, reference: Answer) -> Tables:
    if not ours.ids.equals(theirs.ids):
        raise InputError(
            "Predictions that are compared must be of the same focal individuals, but only one set has "
            f"{some(ours.ids.symmetric_difference(theirs.ids))}. Give both the same."
        )
    tables = {"agreement": pd.DataFrame([agreement(ours.sample.partial, theirs.sample.partial)])}
    if ours.drawn and theirs.drawn and reference.drawn:
        pairs = (ours.sample, ours.drawn), (theirs.sample, theirs.drawn), (reference.sample, reference.drawn)
        table = paired_differences(*pairs, level)
        tables["comparison"] = table[table["statistic"].isin(ours.defined) & table["statistic"].isin(theirs.defined)]
    return tables


def _at_cutoff(tables: Tables, label: str) -> Tables:
    return {
        name: table.assign(quantity=table["quantity"] + f" from {label}")
        if name == "data"
        else table.assign(cutoff=label)
        for name, table in tables.items()
    }
