"""Predictions that another program made, as evidence: alone, or beside a model that they may follow."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from genoval.common.errors import InputError, check_choice, some
from genoval.common.findings import Note
from genoval.common.ids import as_ids, locate
from genoval.common.plain import listed
from genoval.io.predictions import UNNAMED, Predictions, read_predictions
from genoval.models.frame import ModelFrame
from genoval.models.predictand import Predictand, predictands
from genoval.validation.lr.evidence import RUNS, SIMILAR_METHOD, Evidence, largest_departure
from genoval.validation.lr.focal import Focal
from genoval.validation.lr.question import FocalOptions, Question, chosen_ids
from genoval.validation.lr.statistics import FEWEST_FOCAL
from genoval.validation.splits import Split, check_split


def same_traits(runs: list[Predictions], trait: str | None, known: tuple[str, ...]) -> list[Predictions]:
    """Both runs' predictions under the same names, which are the model's if there is one."""
    names = [list(run.traits) for run in runs]
    if all(len(own) == 1 for own in names):
        own = next((name for (name,) in names if name != UNNAMED), UNNAMED)
        name = trait or (known[0] if len(known) == 1 else own)
        runs = [replace(run, traits={name: run.traits[n]}) for run, (n,) in zip(runs, names, strict=True)]
        chosen = [name]
    else:
        chosen = [trait] if trait else names[0]
        if not all(set(chosen) <= set(own) for own in names):
            raise InputError(
                f"{some(chosen, 10)} must be in both runs, but {runs[0].source} has {some(names[0], 10)} "
                f"and {runs[1].source} has {some(names[1], 10)}. Name them alike, or choose one with "
                "`trait` (--trait)."
            )
    if known and not set(chosen) <= set(known):
        raise InputError(
            f"The predictions are of {some(chosen, 10)}, and the model's traits are "
            f"{some(known, 10)}. Say which is meant with `trait` (--trait), or name the "
            "columns alike."
        )
    return [replace(run, traits={name: run.traits[name] for name in chosen}) for run in runs]


def in_one_order(sets: dict[str, list[Predictions]], has_model: bool) -> dict[str, list[Predictions]]:
    """Sets are compared trait by trait. Without a model, lone columns may well be named after their methods."""
    (first, traits), *others = ((name, list(runs[0].traits)) for name, runs in sets.items())
    for name, own in others:
        if set(own) != set(traits) and (has_model or len(own + traits) > 2):
            raise InputError(
                f"The predictions {first!r} are of {some(traits, 10)}, and {name!r} of {some(own, 10)}. "
                "Name the traits alike, or choose one with `trait` (--trait)."
            )
    if len(traits) == 1:
        return sets
    return {name: [replace(r, traits={t: r.traits[t] for t in traits}) for r in runs] for name, runs in sets.items()}


def newly_recorded(whole: Predictions, partial: Predictions) -> pd.Index:
    if whole.recorded is None or partial.recorded is None:
        raise InputError(
            "Say whose predictions to judge, in `focal` (--focal-ids): usually those whose records the "
            "partial run lacks."
        )
    return whole.recorded[~whole.recorded.isin(partial.recorded)]


def _of_trait(option: Any, trait: str, name: str) -> Any:
    if not isinstance(option, Mapping):
        return option
    check_choice(f"trait in `{name}`:", trait, map(str, option))
    return option[trait]


def positive(option: Any, trait: str, name: str, default: float = np.nan) -> float:
    if option is None:
        return default
    given = _of_trait(option, trait, name)
    number = pd.to_numeric(np.ravel(given), errors="coerce")
    if len(number) != 1 or not 0 < number[0] < np.inf or (name == "heritability" and number[0] > 1):
        limit = " up to 1" if name == "heritability" else ""
        raise InputError(f"`{name}` must be a positive number{limit}, or one for each trait by name, not {given!r}.")
    return float(number[0])


def _rows(run: Predictions, trait: str, ids: pd.Index, what: str) -> pd.DataFrame:
    frame = run.traits[trait]
    remedy = "Both runs must predict them, with or without their records."
    if run.projected is not None:
        remedy = "greml predicts only those it is given: add a `model` with its G, to predict the others."
    rows = frame.iloc[locate(ids, frame.index, what, run.source, remedy)]
    if (is_bad := ~(rows["prediction"].abs() < 1e100)).any():
        raise InputError(
            f"In {run.source}, {is_bad.sum()} of the {len(ids)} in {what} have no finite prediction: "
            f"{some(ids[is_bad])}. Check that run, or leave them out."
        )
    return rows


def _ids(choice: Any, name: str) -> pd.Index:
    if isinstance(choice, str) or pd.api.types.infer_dtype(pd.Series(listed(choice))) in ("boolean", "empty"):
        raise InputError(
            f"Without a model, `{name}` must be a list of ids; a rule or a mask needs the model's records."
        )
    return as_ids(listed(choice)).dropna().unique()


def alone(runs: list[Predictions], asked: FocalOptions, effect: str | None, genetic_variance: Any) -> list[Evidence]:
    """The user states what a model would tell."""
    found, base = [], None if asked.base is None else _ids(asked.base, "base")
    for trait in runs[0].traits:
        variance = positive(genetic_variance, trait, "genetic_variance")
        among_focal = positive(asked.focal_variance, trait, "focal_variance", variance)
        question = Question(effect, trait, _ids(_of_trait(asked.focal, trait, "focal"), "focal"), among_focal, base)
        question = question.divided(asked.by, asked.cluster)
        found.append(_evidence(runs, effect or "genetic", question, variance, partial(float, variance)))
    return found


def _evidence(
    runs: list[Predictions], effect: str, question: Question, variance: float, prior: Callable[[], Any]
) -> Evidence:
    def read(run: str, ids: pd.Index) -> pd.DataFrame:
        what = "the focal group" if ids is question.ids else "the base group"
        return _rows(runs[RUNS.index(run)], question.trait, ids, what)

    return Evidence.given(effect, question, read, variance, cache(prior))


def focal_split(frame: ModelFrame, focal: Any, effect: str | None) -> Split:
    """The records that carry a focal individual's effect."""
    design, carries = frame.design, np.zeros(len(frame.design))
    for values in predictands(design, effect):
        for choice in focal.values() if isinstance(focal, Mapping) else [focal]:
            ids = chosen_ids(choice, frame.records, [values.ids], "`focal`")
            carries += abs(values.carriers()) @ values.ids.isin(ids)
    removed = np.isin(design.record, design.record[carries > 0])
    check_split(frame, removed, "Without a rule in `remove`, leaving out the focal individuals")
    return Split(removed, removed)


def beside(
    runs: list[Predictions], questions: list[Question], models: list[Focal], must_follow: bool
) -> tuple[list[Evidence], float, Note]:
    """The model's intervals apply if the predictions follow its BLUP. Also their departure, and a note."""
    given = [
        _evidence(
            [_extended(run, question.trait, model.values) for run in runs],
            model.values.combination.name,
            question,
            model.genetic_variance,
            partial(model.values.variances, model.runs.whole.variances),
        )
        for question, model in zip(questions, models, strict=True)
    ]
    gap, run, trait = largest_departure(given, models, SIMILAR_METHOD)
    text = f"The predictions are within {gap:.0%} of an SD of the model's BLUP, so its intervals apply."
    if not (follows := gap <= SIMILAR_METHOD):
        text = (
            f"The predictions do not closely follow the model's BLUP: for {trait}, the {run} ones depart from "
            f"it by {gap:.0%} of its SD, and {SIMILAR_METHOD:.0%} is allowed. So the model's intervals do not "
            "apply. Check its scale, its variances and `remove`; or ask for the boot interval, which treats "
            "individuals as unrelated."
        )
        if must_follow:
            raise InputError(text)
    found = [own.beside(model, follows=follows) for own, model in zip(given, models, strict=True)]
    return found, gap, Note(text, "follows-model" if follows else "departs-from-model")


def _extended(run: Predictions, trait: str, focal: Predictand) -> Predictions:
    """A qgg fit's predictions for those that it was not given, as qgg's own gblup makes them: G times θPy."""
    relationship = focal.design.term_of(focal.combination.leading).relationship
    ids = relationship.ids
    if run.projected is None or focal.ids.isin(run.projected.index).all():
        return run
    positions = locate(run.projected.index, ids, run.source, "the model's relationship")
    values = relationship.multiply(np.bincount(positions, run.projected, len(ids))[:, None])[:, 0]
    theirs = run.traits[trait]["prediction"].to_numpy()
    if not np.abs(values[positions] - theirs).max() <= 1e-3 * theirs.std():
        raise InputError(
            f"The qgg fit in {run.source} lacks the focal individuals, and was not made with the model's "
            "relationship, through which they would be predicted. Give the model the same G, with the "
            "focal individuals in it."
        )
    return replace(run, traits={trait: pd.DataFrame({"prediction": values}, ids)})


def with_phenotypes(evidence: list[Evidence], phenotypes: Any, heritability: Any) -> list[Evidence]:
    traits = [own.question.trait for own in evidence]
    is_wide = isinstance(phenotypes, pd.DataFrame) and set(traits) <= set(phenotypes.columns) - {UNNAMED}
    found = read_predictions(phenotypes, "`phenotypes`", traits if is_wide else []).traits
    if len(evidence) == len(found) == 1:
        found = dict(zip(traits, found.values(), strict=True))
    changed = []
    for trait, own in zip(traits, evidence, strict=True):
        values, ids = _of_trait(found, trait, "phenotypes")["prediction"], own.question.ids
        if not ids.isin(values.index).any():
            locate(ids, values.index, "the focal group", "`phenotypes`")
        if not (share := positive(heritability, trait, "heritability", own.sample.heritability)) > 0:
            raise InputError(
                "Predictivity from `phenotypes` needs their `heritability`. Give it, or 1 for the correlation."
            )
        if (count := values.reindex(ids).count()) < FEWEST_FOCAL:
            raise InputError(f"`phenotypes` has {count} focal individuals, and at least {FEWEST_FOCAL} are needed.")
        changed.append(replace(own, values=own.values.assign(adjusted_phenotype=values), heritability=share))
    return changed
