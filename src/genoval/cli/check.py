"""The command that looks at a job's inputs without fitting."""

from typing import Any

import click

import genoval as gv
from genoval.cli.job import finish, read_inputs, read_variances
from genoval.cli.options import data_options, given, output_to, solver_options, taken


@click.command()
@data_options
@solver_options
@output_to("checked")
def check(**options: Any) -> None:
    """Check the inputs and plan the job, without fitting."""
    from genoval.io.output import check_writable

    output = taken(options, "out", "template")
    check_writable(output["out"], "check")
    read_variances(options)
    inputs = read_inputs(options)
    result = gv.check(genotypes=inputs.pop("genomic"), relationship=inputs.pop("kernels"), **inputs, **given(options))
    finish(result, **output)
    if "problems" in result.tables:
        raise click.ClickException("These inputs cannot be fitted as they are. See problems.csv.")
