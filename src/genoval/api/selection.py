"""Which records a split removes, and which individuals a rule, a mask or a list means."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from genoval.api.model import Model, listed
from genoval.common.arrays import Mask
from genoval.common.errors import InputError, some
from genoval.common.ids import as_ids, locate
from genoval.relationships.base import Relationship
from genoval.terms.expressions import as_numbers, column, find_column, with_dates
from genoval.terms.rules import apply_rule


@dataclass(frozen=True)
class Split:
    """Masks over a model's observations. After a cut-off, `cohort` is what comes before the next one."""

    removed: Mask
    cohort: Mask
    label: str = ""


def splits_of(model: Model, remove: Any, time: str | None, cutoff: Any) -> list[Split]:
    """One split for a `remove` rule, or one for each cut-off in the `time` column."""
    cutoff = listed(cutoff) or None
    if (remove is None) == (cutoff is None) or (time is None) != (cutoff is None):
        raise InputError("Say which records to remove: either a rule in `remove`, or both `time` and `cutoff`.")
    record = model.design.record
    if time is None:
        needed = np.bincount(record, minlength=len(model.table)) > 0
        removed = model.rows(remove, "`remove`", needed)[record]
        splits = [Split(removed, removed)]
    else:
        times, limits = _times(with_dates(column(model.table, time, "`time`").iloc[record]), cutoff)
        ends = [*list(limits.values())[1:], np.inf]
        splits = [
            Split(times >= start, (times >= start) & (times < end), label)
            for (label, start), end in zip(limits.items(), ends, strict=True)
        ]
    for split in splits:
        check_split(model, split.removed, f"The cut-off {split.label}" if split.label else "The rule in `remove`")
    return splits


def check_same_rows(models: list[Model], remove: Any) -> None:
    """A mask goes by position, so it would pick other records in a model whose rows differ."""
    if np.ndim(remove) == 1 and not all(model.ids.equals(models[0].ids) for model in models):
        raise InputError(
            "The models have different records, or have them in another order, so one mask cannot serve them all. "
            "Give a rule, such as 'year == 2020'."
        )


def check_split(model: Model, removed: Mask, what: str) -> None:
    design = model.design
    emptied = [name for trait, name in enumerate(design.traits) if removed[design.trait == trait].all()]
    if emptied or not removed.any():
        lost, total = len(np.unique(design.record[removed])), len(np.unique(design.record))
        left = f", which leaves none of {some(emptied)}" if emptied else ""
        raise InputError(f"{what} removes {lost} of the {total} records{left}. It must remove some and keep some.")


def _times(values: pd.Series, cutoffs: list[Any]) -> tuple[np.ndarray, dict[str, float]]:
    """The observations' times and the sorted cut-offs, as numbers."""
    if values.isna().any():
        raise InputError(
            f"Column {values.name!r} is missing in {values.isna().sum()} records, so "
            "a cut-off cannot place them. Fill them in."
        )
    labels = pd.Series(as_ids(cutoffs), name="cutoff")
    if values.dtype.kind == "M":
        dates = pd.to_datetime(labels, format="ISO8601", errors="coerce")
        if dates.isna().any():
            raise InputError(
                f"Column {values.name!r} holds dates. Write the cut-off {some(labels[dates.isna()])} "
                "as year-month-day, like 2020-01-31."
            )
        limits = as_numbers(dates.dt.tz_localize(values.dt.tz))
        labels = labels.str.removesuffix(" 00:00:00")
    else:
        limits = pd.to_numeric(labels, errors="coerce")
        if limits.isna().any():
            raise InputError(
                f"The cut-off {some(labels[limits.isna()])} is not a number, and column {values.name!r} does not hold "
                f"dates, but {some(values.unique(), 3)}. Write dates as 2020-01-31, and give each cut-off apart."
            )
    return as_numbers(values).to_numpy(), dict(sorted(zip(labels, limits, strict=True), key=lambda pair: pair[1]))


def everyone(model: Model) -> tuple[pd.DataFrame, pd.Index]:
    """The records, then a row for each individual that only the pedigree has; and the ids of those rows."""
    others = model.individuals[~model.individuals.index.isin(model.ids)]
    if others.empty:
        return model.table, model.ids
    extra = others.assign(**{model.id_column: others.index})
    extra = extra.rename(columns=lambda name: find_column(str(name), model.table.columns))
    return pd.concat([model.table, extra], ignore_index=True), model.ids.append(others.index)


def chosen_ids(choice: Any, model: Model, relationships: list[Relationship], name: str) -> pd.Index:
    """From a rule or a mask, the individuals that every relationship has. Ids that are listed must all be there."""
    if isinstance(choice, pd.DataFrame):
        choice = column(choice, model.id_column, name)
    if isinstance(choice, str):
        table, ids = everyone(model)
        ids = ids[apply_rule(choice, table, name, np.arange(len(table)) < len(model.table))]
    elif pd.api.types.infer_dtype(pd.Series(listed(choice))) == "boolean":
        ids = model.ids[model.rows(choice, name)]
    else:
        ids = as_ids(listed(choice))
        for relationship in relationships:
            locate(ids, relationship.ids, name, f"the {relationship.kind} relationship")
    ids = ids.dropna().unique()
    for relationship in relationships:
        ids = ids[ids.isin(relationship.ids)]
    return ids


def proven_parents(model: Model, split: Split, fewest: int) -> pd.Index:
    """Parents with at least `fewest` recorded progeny after the split, and none before it."""
    parents = [name for name in ("sire", "dam") if find_column(name, model.table.columns) is not None]
    if not parents:
        raise InputError("Validating through progeny needs a pedigree, or sire and dam columns in the records.")
    record, found = model.design.record, []
    for name in parents:
        own = as_ids(column(model.table, name, "`progeny`"))
        counts = pd.Series(model.ids[record[split.cohort]]).groupby(own[record[split.cohort]].to_numpy()).nunique()
        found += counts.index[(counts >= fewest) & ~counts.index.isin(own[record[~split.removed]])].tolist()
    return as_ids(found).unique()


def attribute(model: Model, ids: pd.Index, name: str, option: str) -> pd.Index:
    """One label for each individual, from its first record or from the pedigree."""
    table, all_ids = everyone(model)
    labels = pd.Series(as_ids(column(table, name, option)), all_ids).dropna()
    labels = labels[~labels.index.duplicated()].reindex(ids)
    if labels.isna().any():
        raise InputError(f"Column {name!r}, named in {option}, is missing for {some(ids[labels.isna()])}. Fill it in.")
    return as_ids(labels)
