"""The command that compares saved fits by their likelihoods."""

from pathlib import Path
from typing import Any

import click

import genoval as gv
from genoval.cli.job import finish
from genoval.cli.options import output_options, taken


@click.command("compare-fits")
@click.argument("files", nargs=-1, required=True)
@output_options
def compare_fits(files: tuple[str, ...], **options: Any) -> None:
    """AIC and likelihood-ratio tests, for fits that `genoval fit --save` wrote."""
    from genoval.io.output import check_writable

    check_writable(options["out"], "compare-fits")
    stems = [Path(file).stem for file in files]
    names = stems if len(set(stems)) == len(files) else files
    fits: dict[str, Any] = {name: gv.load(file) for name, file in zip(names, files, strict=True)}
    finish(gv.compare_fits(fits), **taken(options, "out", "template"))
