"""The command that validates predictions from any software."""

from typing import Any

import click

import genoval as gv
from genoval.cli.job import finish, one_or_named, run
from genoval.cli.options import (
    data_options,
    file_option,
    given,
    interval_options,
    level_option,
    output_options,
    seed_option,
    shared,
    solver_options,
    taken,
)

FORMATS = "a table with ids, a PLINK 2 .sscore, or a named vector or a qgg, BGLR or rrBLUP fit as .rds."
# The others describe a model.
OWN = ["focal", "base", "column", "trait", "effect", "heritability", "genetic_variance", "focal_variance"]
OWN += ["interval", "resamples", "cluster", "by", "progeny", "level", "seed", "bias_margin", "dispersion_margin"]


@click.command("validate-predictions")
@file_option(
    "--whole",
    f"Predictions from all the records: {FORMATS} To compare several, repeat it as NAME=FILE.",
    required=True,
    multiple=True,
)
@file_option("--partial", "The same, from the run that lacks some records.", required=True, multiple=True)
@click.option("--column", metavar="NAME", multiple=True, help="The column of predictions; one for each trait.")
@click.option("--trait", metavar="NAME", help="Which trait to validate, or a name for the only one.")
@click.option("--effect", metavar="NAME", help="Which effect of a long table or of the model.")
@file_option("--focal-ids", "Whose predictions to judge.")
@click.option("--focal", metavar="RULE", help="The same by a rule, with a model.")
@click.option("--progeny", type=int, help="With --remove: judge the parents with this many progeny, all removed.")
@click.option("--by", metavar="COLUMN", help="Also give the statistics within each subgroup.")
@file_option("--base-ids", "The base group for the bias.")
@click.option("--base", metavar="RULE", help="The same by a rule, with a model.")
@file_option("--adjusted-phenotypes", "Ids and phenotypes adjusted for fixed effects, for predictivity.")
@click.option("--heritability", type=float, help="Of those phenotypes.")
@click.option("--genetic-variance", type=float, help="For reliability, without a model.")
@click.option(
    "--focal-variance", metavar="CHOICE", help="A number; with a model also data, relationship or inbreeding."
)
@interval_options
@click.option("--cluster", metavar="COLUMN", help="Families, which the bootstrap resamples whole.")
@level_option
@seed_option
@data_options
@click.option("--remove", metavar="RULE", help="The model's records that the partial run lacks.")
@solver_options
@output_options
def validate_predictions(
    whole: tuple[str, ...], partial: tuple[str, ...], adjusted_phenotypes: str | None, **options: Any
) -> None:
    """Validate predictions from any software. With --phenotypes and --formula, intervals are calibrated."""
    from genoval.io.output import check_writable
    from genoval.io.predictions import PredictionFile

    spelling = shared(options, "missing", "encoding", "decimal")
    for name in ("focal", "base"):
        if file := options.pop(f"{name}_ids"):
            if options[name]:
                raise click.UsageError(f"Give either --{name} or --{name}-ids, not both.")
            options[name] = list(gv.read_ids(file, **shared(options, "encoding")))
    runs = [
        {name: PredictionFile(file, **spelling) for name, file in own.items()}
        if isinstance(own, dict)
        else PredictionFile(own, **spelling)
        for own in (one_or_named(whole, "--whole NAME=FILE"), one_or_named(partial, "--partial NAME=FILE"))
    ]
    own = taken(options, *OWN)
    if adjusted_phenotypes:
        own["phenotypes"] = PredictionFile(adjusted_phenotypes, **spelling, holds_traits=True)

    def call(model: Any = None, **of_model: Any) -> Any:
        return gv.validate_predictions(runs[0], runs[1], model=model, **own, **of_model)

    if given(options).keys() - {"out", "template", *spelling}:
        run(call, options)
    else:
        check_writable(options["out"], "validate-predictions")
        finish(call(), **taken(options, "out", "template"))
