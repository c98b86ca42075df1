"""Fitting and validating as a BLUPF90 parameter file asks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from genoval.api.options import FilePath, Intervals, Solver, Tune
from genoval.api.results import Result, provenance
from genoval.common.findings import Note, merged_notes
from genoval.common.tables import Tables, labelled, quantities, stacked
from genoval.io.blupf90.fitted import fit_whole, predictions_by_original_id, solutions_table
from genoval.io.blupf90.given import TwoRuns
from genoval.io.blupf90.options import FITTING, GENOMIC, RECORDS, VALIDATION, ignored_options, refuse_unsupported
from genoval.io.blupf90.parameters import read_parameters
from genoval.io.blupf90.request import Request
from genoval.io.blupf90.solutions import write_solutions
from genoval.io.blupf90.specification import Blupf90Model
from genoval.io.output import staged
from genoval.models.fit import fit_design
from genoval.models.predictand import Predictand
from genoval.models.predictor import Predictor
from genoval.models.tables import fit_notes, fit_tables
from genoval.terms.combination import Combination
from genoval.validation.comparison import check_level
from genoval.validation.lr.evidence import RUNS, Evidence, check_runs_differ
from genoval.validation.lr.focal import Focal, Runs
from genoval.validation.lr.run import lr_tables
from genoval.validation.lr.table import IntervalOptions

NOT_ASKED = "It is given with OPTION predictive_ability."


class Evaluation(Result):
    """A result whose tables `solutions`, `solutions_whole` and `solutions_partial` get BLUPF90's layout."""

    def write(self, folder: FilePath, *, template: FilePath | None = None) -> None:
        with staged(folder) as new:
            self._for_reading.write(new, template=template)
            for name in self.tables.keys() - self._for_reading.tables.keys():
                write_solutions(self.tables[name], new / name)

    def report(self, path: FilePath, *, template: FilePath | None = None) -> None:
        self._for_reading.report(path, template=template)

    def __repr__(self) -> str:
        return repr(self._for_reading)

    def _repr_html_(self) -> str:
        return self._for_reading._repr_html_()

    @property
    def _for_reading(self) -> Result:
        tables = {name: table for name, table in self.tables.items() if not name.startswith("solutions")}
        return Result(self.kind, tables, self.notes, self.provenance)


def fit_blupf90(
    parameter_file: FilePath,
    *,
    reml: bool = False,
    tune: Tune | None = None,
    solver: Solver = "auto",
    level: float = 0.95,
) -> Result:
    """Fit the model of a BLUPF90 parameter file, such as renf90.par. `write` adds `solutions` in its layout.

    reml: estimate the variances, as OPTION method VCE does. A covariance of 0 in the file stays 0.
    tune: in single-step, tune G "before" blending, as current releases do, or "after", as older ones did.
    solver: as in `Model.fit`.
    """
    check_level(level)
    parameters = read_parameters(parameter_file)
    notes = ignored_options(parameters, FITTING | RECORDS | GENOMIC)
    refuse_unsupported(parameters, equations=True, checked=False)
    model = Blupf90Model(parameters, tune=tune)
    predictor = fit_whole(model, reml, solver)
    tables = labelled(
        fit_tables(model.frame, predictor, level) | predictions_by_original_id(model, predictor), model=model.name
    )
    made = _provenance("fit_blupf90", parameter_file, reml=reml, tune=tune, level=level)
    notes = model.notes + fit_notes(model.frame, predictor) + notes
    return Evaluation("fit", tables | {"solutions": solutions_table(model, predictor)}, notes, made)


def _provenance(function: str, files: FilePath | Mapping[str, FilePath], **options: Any) -> dict[str, Any]:
    """With the call itself, since a report cannot rebuild it from a formula."""
    found = provenance(**options)
    named = {name: str(file) for name, file in files.items()} if isinstance(files, Mapping) else str(files)
    arguments = [repr(named), *(f"{name}={value!r}" for name, value in found["options"].items())]
    found["options"]["parameter_file"] = named
    return found | {"command": f"gv.{function}({', '.join(arguments)})"}


def validationf90(
    parameter_file: FilePath | Mapping[str, FilePath],
    *,
    partial_data: FilePath | None = None,
    base: FilePath | Sequence[int] | None = None,
    by: int | None = None,
    progeny: int | None = None,
    interval: Intervals | None = None,
    level: float = 0.95,
    resamples: int | None = None,
    tune: Tune | None = None,
    solver: Solver = "auto",
    seed: int = 1,
) -> Result:
    """Validate `solutions_whole` against `solutions_partial`, as the file's OPTION validation asks.

    parameter_file: or a dict of them by name, each beside its own solutions, to compare the evaluations.
    partial_data: the partial run's data file. By default, the whole data less the focal animals' records.
    base: the renumbered ids of a base group for the bias, or a file of them.
    by: the position of a column in the data file, for statistics within each of its subgroups too.
    progeny: judge, instead of the listed animals, the parents with at least this many recorded progeny, all removed.
    interval: one or more of "calibrated", "exact", "approx" and "boot", in place of OPTION se.
    resamples: in place of OPTION nrepboot.
    tune, solver: as in `fit_blupf90`, for the intervals that need the model's equations.
    """
    arguments = {"partial_data": partial_data, "base": base, "tune": tune, "by": by, "progeny": progeny}
    job = _Job(parameter_file, arguments, interval, None, level, resamples, seed)
    for name, request in job.requests.items():
        given, asked = TwoRuns(request, wants_reliabilities="approx" in job.options.kinds), request.asked
        evidence = [given.evidence(trait) for trait in request.focal]
        check_runs_differ(evidence, f"The solutions in {given.whole.path} and {given.partial.path}")
        lacks_reliabilities = "approx" in job.options.kinds and any(own.reliabilities is None for own in evidence)
        is_solved = job.options.need_model or lacks_reliabilities or len(job.requests) > 1
        is_solved |= asked.predictivity and not given.can_adjust
        if reads_records := is_solved or asked.predictivity:
            refuse_unsupported(request.parameters, equations=is_solved, checked=True)
        honoured = VALIDATION | (RECORDS if reads_records else set()) | (GENOMIC if is_solved else set())
        job.notes[name] += ignored_options(request.parameters, honoured) + given.notes
        counts: dict[str, object] = {f"{run} solutions": str(getattr(given, run).path) for run in RUNS}
        request.model.genomic = is_solved
        if is_solved:
            runs = job.runs(name, fit_design(request.model.frame.design, request.model.variances, solver))
            evidence = [
                replace(own, question=request.question(t, is_solved=True))
                for t, own in zip(request.focal, evidence, strict=True)
            ]
            models = [Focal.of(runs, own.question, seed) for own in evidence]
            evidence, counts["departure from the exact solutions, in their SDs"] = given.beside(evidence, models)
        if not asked.predictivity:
            evidence = [replace(own, undefined=own.undefined | {"predictivity": NOT_ASKED}) for own in evidence]
        elif given.can_adjust:
            evidence = list(map(given.with_phenotypes, evidence, request.focal))
            job.notes[name].append(given.source_of_phenotypes)
        job.about.append(labelled(quantities(counts), model=name))
        job.evidence[name] = evidence
    return job.result("validationf90")


def validate_blupf90(
    parameter_file: FilePath | Mapping[str, FilePath],
    *,
    partial_data: FilePath | None = None,
    base: FilePath | Sequence[int] | None = None,
    by: int | None = None,
    progeny: int | None = None,
    reml: bool = False,
    interval: Intervals | None = None,
    level: float = 0.95,
    resamples: int | None = None,
    tune: Tune | None = None,
    solver: Solver = "auto",
    seed: int = 1,
) -> Result:
    """Make both runs of a parameter file's model, and validate them. `write` adds both solution files.

    The arguments are those of `validationf90` and `fit_blupf90`. Without OPTION se, intervals are calibrated.
    """
    arguments = {"partial_data": partial_data, "base": base, "tune": tune, "by": by, "progeny": progeny}
    job, solutions = _Job(parameter_file, arguments, interval, "calibrated", level, resamples, seed), Tables()
    for name, request in job.requests.items():
        job.notes[name] += ignored_options(
            request.parameters, (VALIDATION - {"prefix", "type"}) | FITTING | RECORDS | GENOMIC
        )
        refuse_unsupported(request.parameters, equations=True, checked=False)
        request.check_split()
        runs, job.evidence[name] = job.runs(name, fit_whole(request.model, reml, solver)), []
        for trait in request.focal:
            values = Predictand.of(runs.whole.design, Combination.of(request.model.effects[request.effect, trait]))
            question = request.question(trait, sum(values.scales(runs.whole.variances).values()), is_solved=True)
            job.evidence[name].append(Evidence.fitted(runs, question, seed))
        suffix = f"_{len(solutions) // 2 + 1}" * (len(job.requests) > 1)
        solutions |= {f"solutions_{run}{suffix}": solutions_table(request.model, getattr(runs, run)) for run in RUNS}
    result = job.result("validate_blupf90", reml=reml)
    return Evaluation(result.kind, result.tables | solutions, result.notes, result.provenance)


class _Job:
    """The parameter files of one validation, and what has been found for each."""

    def __init__(
        self,
        files: Any,
        arguments: dict[str, Any],
        interval: Any,
        default: str | None,
        level: float,
        resamples: int | None,
        seed: int,
    ) -> None:
        named = files if isinstance(files, Mapping) else {"": files}
        requests = {name: Request(file, **arguments) for name, file in named.items()}
        self.requests = {str(name) or own.model.name: own for name, own in requests.items()}
        asked = next(iter(requests.values())).asked
        kinds = asked.interval or default if interval is None else interval
        self.options = IntervalOptions.of(kinds, level, asked.resamples if resamples is None else resamples, seed)
        self.files, self.arguments = files, arguments | ({"base": asked.base_file} if arguments["base"] is None else {})
        self.notes: dict[str, list[Note]] = {name: [] for name in self.requests}
        self.evidence: dict[str, list[Evidence]] = {}
        self.about: list[Tables] = []
        self.fits: dict[str, Predictor] = {}

    def runs(self, name: str, whole: Predictor) -> Runs:
        request, self.fits[name] = self.requests[name], whole
        request.check_split()
        self.about.append(labelled(fit_tables(request.model.frame, whole, self.options.level), model=name))
        self.notes[name] += request.model.notes + fit_notes(request.model.frame, whole) + request.split_notes
        return Runs.without(whole, request.removed)

    def result(self, function: str, **more: Any) -> Result:
        sources = {(n, ""): list(map(self.requests[n].with_original_ids, own)).copy for n, own in self.evidence.items()}
        # Two runs of renumf90 number the animals differently, so the records are known by their values.
        observations = {(own.design.traits, own.design.y.tobytes()) for own in self.fits.values()}
        parts, notes = lr_tables(sources, self.fits if len(observations) == 1 else {}, self.options)
        made = _provenance(function, self.files, **self.arguments, **self.options.described, **more)
        return Result("validation", stacked(self.about + parts), merged_notes(self.notes) + notes, made)
