"""From formulas, records and relationships to a `Design`, counting whatever is dropped on the way."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from genoval.common.arrays import Mask
from genoval.common.errors import InputError, some
from genoval.common.ids import as_ids
from genoval.models.design import Design, RandomGroup
from genoval.models.layout import UNKNOWN_PARENT, Layout, dam_columns
from genoval.relationships.base import Relationship
from genoval.terms.expressions import Names, as_numbers, column, require_columns
from genoval.terms.formula import Formula, parse_formula
from genoval.terms.missing_codes import NO_CODES, without_codes
from genoval.terms.stray_values import refuse_stray_values
from genoval.terms.variables import Value, is_factor, refuse_doubtful, typed


@dataclass(frozen=True)
class Specification:
    """A design, and what a reader needs to know about how it was made. `design.record` numbers the records' rows."""

    design: Design
    terms: pd.DataFrame
    counts: dict[str, object]
    notes: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)  # of a threshold trait, in order


def specify(
    formulas: list[str],
    records: pd.DataFrame,
    ids: pd.Index,
    id_column: str,
    relationships: dict[str, Relationship],
    weights: pd.Series | None,
    missing: list[str],
) -> Specification:
    if not formulas:
        raise InputError("The model needs a formula, such as 'y ~ sex'.")
    names = Names()
    parsed = [parse_formula(text, names) for text in formulas]
    require_columns(names.names, records, "the formula")
    traits = [(trait, formula) for formula in parsed for trait in formula.traits]
    trait_names = tuple(names.show(trait) for trait, _ in traits)
    _check_traits(trait_names, parsed, relationships)

    trait_columns = {name for trait, _ in traits for name in names.used_in(trait)}
    table = pd.DataFrame(
        {
            name: without_codes(column(records, name, "the formula"), missing, is_trait=name in trait_columns)
            for name in names.names
        }
    )
    factors = {factor for formula in parsed for factor in _factors(formula)}
    values = {factor: typed(names.evaluate(factor, table)) for factor in sorted(factors)}
    responses, categories = _responses(traits, names, table)
    measured = {*trait_columns, *(name for f, v in values.items() if not is_factor(v) for name in names.used_in(f))}
    if NO_CODES not in missing:
        for name in sorted(measured):
            refuse_stray_values(name, table[name], is_trait=name in trait_columns)
    for factor in sorted(factors):
        refuse_doubtful(names.quoted(factor), table)
    for text, value in [*values.items(), *zip((trait for trait, _ in traits), responses, strict=True)]:
        _check_finite(names, text, value, table, ids)

    counts: dict[str, object] = {"records read": len(records)}
    usable = np.zeros((len(records), len(traits)), dtype=bool)
    dams = dam_columns(parsed, names)
    for number, ((_, formula), name) in enumerate(zip(traits, trait_names, strict=True)):
        needs = {name: responses[number].notna(), "an id": ids.notna()}
        needs |= {names.show(f): pd.DataFrame(values[f]).notna().all(axis=1) for f in _factors(formula)}
        grouping = [c for by, _ in formula.random if len(by) > 1 or by[0] not in dams for c in by]
        needs |= {name: _is_known(table[name]) for name in map(names.show, grouping)}
        if weights is not None:
            needs["a weight above zero"] = weights > 0
        usable[:, number] = _complete(needs, name, f" for {name}" if len(traits) > 1 else "", counts)

    record, trait = np.nonzero(usable)
    layout = Layout(names, table, values, ids, id_column, [formula for _, formula in traits], record, trait)
    fixed, fixed_names, terms = layout.fixed(trait_names)
    groups = [*layout.genetic(relationships, counts), *layout.independent()]
    _check_effect_names(groups)
    design = Design(
        traits=trait_names,
        y=np.column_stack(responses)[usable],
        record=record,
        trait=trait,
        weights=np.ones(len(record)) if weights is None else weights.to_numpy()[record],
        fixed=fixed,
        fixed_names=fixed_names,
        groups=tuple(groups),
        is_threshold=parsed[0].is_threshold,
    )
    for group in groups:
        for position, effect in enumerate(group.effects):
            levels = int(np.count_nonzero(group.record_counts(position)))
            terms.append((trait_names[effect.trait], effect.name, f"random, {group.relationship.kind}", levels))
    recorded = ids[usable.any(axis=1)]
    counts["individuals with records"] = recorded.nunique()
    notes = [note for name in names.names if name not in measured for note in _level_notes(table[name])]
    if len(recorded) > recorded.nunique() and (copies := _copies(records, ids, usable.any(axis=1))).size:
        notes.append(
            f"{len(copies)} records repeat an earlier one in every column ({some(copies.unique(), 3)}), and "
            "count again. Remove them if they were entered twice."
        )
    if (
        relationships
        and len(recorded) > recorded.nunique()
        and not any(g.effects[0].name == "permanent" for g in groups)
    ):
        notes.append(
            f"Some individuals have several records ({some(recorded[recorded.duplicated()].unique(), 3)}), "
            "and the model "
            f"has no permanent environment. If their records share more than genes, add (1|{id_column}) to the formula."
        )
    return Specification(
        design, pd.DataFrame(terms, columns=["trait", "term", "kind", "levels"]), counts, notes, categories
    )


def _check_traits(traits: tuple[str, ...], formulas: list[Formula], relationships: dict[str, Relationship]) -> None:
    if len(set(traits)) < len(traits):
        raise InputError(f"A trait appears twice among {some(traits, 20)}. Give each trait one formula.")
    if len(traits) > 1 and any(formula.is_threshold for formula in formulas):
        raise InputError("A threshold trait must be the model's only trait. Fit it in a model of its own.")
    if not relationships and (
        not all(f.random for f in formulas) or any(f.maternal or f.genetic != [()] for f in formulas)
    ):
        raise InputError(
            "The model has no relationship. Give one (--pedigree or --genotypes), or use only terms like (1|sire)."
        )


def _check_effect_names(groups: list[RandomGroup]) -> None:
    """Variances and predictions are found by these names."""
    effects = [effect for group in groups for effect in group.effects]
    labels = pd.Index([(effect.name, effect.trait) for effect in effects])
    if twice := [name for name, _ in labels[labels.duplicated()]] + [e.name for e in effects if e.name == "residual"]:
        raise InputError(
            f"The model has two random effects named {twice[0]!r}. Drop one, or rename its column or relationship."
        )


def _is_known(levels: pd.Series) -> pd.Series:
    """The progeny of sire 0 are not one family."""
    is_parent = str(levels.name).lower() in ("sire", "dam")
    return levels.notna() & ~as_ids(levels).isin(UNKNOWN_PARENT) if is_parent else levels.notna()


def _level_notes(values: pd.Series) -> list[str]:
    """Only notes, since levels such as Aa and aa do differ."""
    levels, notes = as_ids(values.dropna().unique()), []
    if len(alike := levels[levels.str.strip().str.lower().duplicated(keep=False)]):
        notes.append(
            f"Levels of {values.name} that differ only in letter case or blanks count as different: "
            f"{some(sorted(alike, key=lambda level: level.strip().lower()), 6)}. "
            "If they are the same, spell them alike."
        )
    if len(codes := levels[levels.isin(["-9", "-99", "-999", "-9999"])]):
        notes.append(
            f"{values.name} has the level {codes[0]}. If that is a missing code, declare it with `missing` (--missing)."
        )
    return notes


def _copies(records: pd.DataFrame, ids: pd.Index, used: Mask) -> pd.Index:
    """The ids of the records in use that are identical to an earlier one."""
    rows = used & ids.duplicated(keep=False)
    hashable = records[rows].astype({name: str for name, kind in records.dtypes.items() if kind == "object"})
    return ids[rows][hashable.duplicated().to_numpy()]


def _factors(formula: Formula) -> list[str]:
    terms = [*formula.fixed, *formula.genetic, *(term for _, effects in formula.random for term in effects)]
    return list(dict.fromkeys(factor for term in terms for factor in term))


def _responses(
    traits: list[tuple[str, Formula]], names: Names, table: pd.DataFrame
) -> tuple[list[pd.Series], list[str]]:
    values = [names.evaluate(trait, table) for trait, _ in traits]
    if any(value.ndim > 1 for value in values):
        raise InputError("A trait must be one column of values. Write several as cbind(y1, y2).")
    if not traits[0][1].is_threshold:
        return [as_numbers(value) for value in values], []
    ordered = values[0].astype("category").cat.remove_unused_categories()
    categories = list(as_ids(ordered.cat.categories))
    if not 2 <= len(categories) <= 20:
        raise InputError(
            f"A threshold trait has 2 to 20 categories, and {values[0].name} has {len(categories)}. Drop threshold()."
        )
    if len(categories) > 2 and not ordered.cat.ordered and ordered.cat.categories.dtype.kind not in "iuf":
        raise InputError(
            f"The order of {some(categories)} in {values[0].name} is unknown. Number them, or use an ordered factor."
        )
    return [ordered.cat.codes.where(ordered.notna()).astype(float)], categories


def _check_finite(names: Names, text: str, value: Value, table: pd.DataFrame, ids: pd.Index) -> None:
    """A transformation such as log(0) must not turn a record into a missing one."""
    if not is_factor(value):
        is_bad = ~np.isfinite(pd.DataFrame(value)).all(axis=1) & table[names.used_in(text)].notna().all(axis=1)
        if is_bad.any():
            raise InputError(
                f"{names.show(text)} is not a finite number for {some(ids[is_bad])}. Correct or blank those cells."
            )


def _complete(needs: dict[str, pd.Series], trait: str, suffix: str, counts: dict[str, object]) -> Mask:
    """The records that have all they need. Each of the others is counted under the first thing that it lacks."""
    usable, dropped = np.ones(len(needs[trait]), dtype=bool), {}
    for what, has in needs.items():
        if lost := int((usable & ~np.asarray(has)).sum()):
            dropped[f"records dropped{suffix}: without {what}"] = lost
        usable &= np.asarray(has)
    if not usable.any():
        raise InputError(f"No record of {trait} can be used, of {len(usable)} read. Check the columns: {dropped}.")
    counts |= {f"records used{suffix}": int(usable.sum())} | dropped
    return usable
