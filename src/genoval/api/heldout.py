"""Held-out prediction and cross-validation: phenotypes set against predictions that never saw them."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

from genoval.api.fit import all_held, by_name
from genoval.api.model import Models, given_variances, model_of, scale_of
from genoval.api.options import Cutoffs, Folds, GivenVariances, Rule, Solver, Traits
from genoval.api.results import Result, provenance
from genoval.common.findings import merged_notes
from genoval.validation.comparison import check_level, check_margins
from genoval.validation.heldout.folds import Fold, holdout_folds
from genoval.validation.heldout.run import check_comparable, heldout_tables
from genoval.validation.heldout.schemes import (
    NEW_ENVIRONMENTS,
    Scheme,
    check_predicts_new_environments,
    environments_of,
    scheme_folds,
)
from genoval.validation.heldout.shared_errors import SHARED_ERRORS
from genoval.validation.splits import kept_trait_notes


def holdout(
    models: Models,
    *,
    remove: Rule | None = None,
    time: str | None = None,
    cutoff: Cutoffs | None = None,
    fraction: float | None = None,
    remove_traits: Traits | None = None,
    by: str | None = None,
    repeats: int = 1,
    level: float = 0.95,
    dispersion_margin: float = 0.1,
    variances: GivenVariances | None = None,
    held: GivenVariances | None = None,
    solver: Solver = "auto",
    seed: int = 1,
    executor: Executor | None = None,
) -> Result:
    """Predict held-out phenotypes from the other records, with one model or a dict of them to compare.

    Marker scaling, variances and fixed effects are learned from the training part alone, even for a fit.

    remove: the records to hold out: a mask, or a rule as in `validate`.
    time, cutoff: instead, a column of dates or numbers, and one or more values from which on to hold out.
    fraction: instead, a share of the records, held out at random. An individual's records stay together.
    remove_traits: only these traits' values are held out. The same records' other traits help to predict them.
    by: with `fraction`, a column of families or groups to hold out whole.
    repeats: with `fraction`, how many random splits.
    dispersion_margin: how far the slope of phenotypes on predictions may be from 1 without mattering.
    variances, held, solver: as in `Model.fit`. Given variances are used in every training part.
    executor: any `concurrent.futures` executor, to run the models and splits on.
    """
    options = {"remove": remove, "time": time, "cutoff": cutoff, "fraction": fraction, "by": by, "repeats": repeats}
    options |= {"remove_traits": remove_traits}
    return _evaluate(models, holdout_folds, level, dispersion_margin, variances, held, solver, seed, executor, options)


def cross_validate(
    models: Models,
    *,
    folds: Folds = 5,
    scheme: Scheme | None = None,
    environment: str | None = None,
    by: str | None = None,
    repeats: int = 1,
    time: str | None = None,
    cutoff: Cutoffs | None = None,
    level: float = 0.95,
    dispersion_margin: float = 0.1,
    variances: GivenVariances | None = None,
    held: GivenVariances | None = None,
    solver: Solver = "auto",
    seed: int = 1,
    executor: Executor | None = None,
) -> Result:
    """Predict each fold from the others. The rest is as in `holdout`.

    folds: how many to deal at random; or a column's name, or a label for each record, to state them. Stated
        folds may divide an individual's records.
    scheme: for trials in several environments. CV1 holds out lines, CV2 a line's records in some environments,
        CV0 each environment in turn, and CV00 lines in an environment, with neither in training.
    environment: the column of environments. The table `environments` then has the correlation within each.
    by: a column of families or groups, each of which is dealt whole. An individual's records are, but in CV2.
    repeats: how often to deal.
    time: a column of dates or numbers, to go forward: each period is predicted from those before it.
    cutoff: where those periods start. By default up to `folds` follow the first, of like size.
    """
    options = {
        "scheme": scheme,
        "environment": environment,
        "folds": folds,
        "by": by,
        "repeats": repeats,
        "time": time,
        "cutoff": cutoff,
    }
    return _evaluate(models, scheme_folds, level, dispersion_margin, variances, held, solver, seed, executor, options)


def _evaluate(
    models: Models,
    make_folds: Callable[..., list[Fold]],
    level: float,
    margin: float,
    variances: GivenVariances | None,
    held: GivenVariances | None,
    solver: Solver,
    seed: int,
    executor: Executor | None,
    options: dict[str, Any],
) -> Result:
    named = all_held(by_name(models), held, variances)
    check_level(level)
    check_margins(margin)
    stated = {name: model_of(item) for name, item in named.items()}
    frames, first = {name: model.frame for name, model in stated.items()}, next(iter(stated.values()))
    check_comparable(frames)
    given = {name: given_variances(name, model, variances) for name, model in stated.items()}
    folds = make_folds(first.frame, **options, seed=seed)
    scheme, column = options.get("scheme"), options.get("environment")
    environments = None if column is None else environments_of(first.frame, column)
    if environments is not None and scheme in NEW_ENVIRONMENTS and variances is None:
        for name, frame in frames.items():
            check_predicts_new_environments(name, frame, environments)
    tables, notes = heldout_tables(frames, given, folds, level, solver, seed, executor, environments, scheme)
    if kept := kept_trait_notes(first.frame, options.get("remove_traits")):
        notes += [*kept, SHARED_ERRORS]
    formulas = {name: model.formula for name, model in stated.items()}
    made = provenance(
        formula=formulas, **options, level=level, dispersion_margin=margin, seed=seed, scale=scale_of(stated)
    )
    return Result("prediction", tables, merged_notes({name: own.notes for name, own in stated.items()}) + notes, made)
