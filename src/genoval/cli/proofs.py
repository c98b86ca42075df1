"""The command that judges parents' early predictions by their later proofs, and the like options of `validate`."""

from typing import Any

import click

import genoval as gv
from genoval.cli.job import finish, read_additive
from genoval.cli.options import (
    dispersion_margin_option,
    file_option,
    given,
    level_option,
    output_options,
    pedigree_file,
    reading_options,
    shared,
    taken,
    together,
)

programme_options = together(
    click.option("--trend", metavar="COLUMN", help="Add the genetic trend by this column of years or dates."),
    click.option(
        "--top",
        type=float,
        multiple=True,
        help="Add what selecting this fraction would have gained. It can be repeated.",
    ),
    click.option("--proofs", is_flag=True, default=None, help="Add the focal parents' proofs, and their regressions."),
)


@click.command("validate-proofs")
@file_option("--whole", "The later proofs: a table with ids, predictions and reliabilities.", required=True)
@file_option("--partial", "The same, from the early run. Include the focal ones' parents.", required=True)
@file_option("--focal-ids", "The parents to judge.", required=True)
@file_option("--base-ids", "A base group, whose mean is taken as zero in both runs.")
@pedigree_file
@click.option("--heritability", type=float, help="Of one record, for the effective progeny counts.")
@click.option("--column", metavar="NAME", help="The column of predictions.")
@click.option("--trait", metavar="NAME", help="Which trait to validate, or a name for the only one.")
@click.option("--effect", metavar="NAME", help="Which effect of a long table.")
@level_option
@dispersion_margin_option
@reading_options
@click.option("--decimal", metavar=".|,", help="The decimal mark, for numbers such as 1,234.")
@output_options
def validate_proofs(whole: str, partial: str, **options: Any) -> None:
    """Regress parents' deregressed proofs on their early predictions, from any software."""
    from genoval.io.output import check_writable
    from genoval.io.predictions import PredictionFile

    output = taken(options, "out", "template")
    check_writable(output["out"], "validate-proofs")
    for name in ("focal", "base"):
        if file := options.pop(f"{name}_ids"):
            options[name] = list(gv.read_ids(file, **shared(options, "encoding")))
    options["pedigree"] = read_additive(options)
    spelling = taken(options, "missing", "encoding", "decimal")
    runs = (PredictionFile(file, **spelling) for file in (whole, partial))
    finish(gv.validate_proofs(*runs, **given(options)), **output)
