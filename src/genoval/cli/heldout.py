"""The commands that predict held-out phenotypes."""

from typing import Any

import click

import genoval as gv
from genoval.cli.job import run
from genoval.cli.options import (
    data_options,
    dispersion_margin_option,
    fit_options,
    output_options,
    split_options,
    together,
)
from genoval.cli.sums import remove_traits_option

random_options = together(
    click.option("--by", metavar="COLUMN", help="Families or groups to hold out whole, such as sire."),
    click.option("--repeats", type=int, help="How often to split at random."),
)


@click.command()
@data_options
@split_options
@remove_traits_option
@click.option("--fraction", type=float, help="Hold out this share of the records, at random.")
@random_options
@dispersion_margin_option
@fit_options
@output_options
def holdout(**options: Any) -> None:
    """Predict held-out phenotypes from the other records."""
    run(gv.holdout, options)


@click.command()
@data_options
@click.option("--folds", metavar="N|COLUMN", help="How many folds to deal, or a column that states them.")
@click.option(
    "--scheme", metavar="NAME", help="CV1: new lines. CV2: missing cells. CV0: new environments. CV00: both new."
)
@click.option(
    "--environment", metavar="COLUMN", help="The environments, for a scheme and for correlations within each."
)
@random_options
@click.option("--time", metavar="COLUMN", help="Go forward: predict each period from those before it.")
@click.option("--cutoff", multiple=True, help="Where a period starts. It can be repeated.")
@dispersion_margin_option
@fit_options
@output_options
def cv(**options: Any) -> None:
    """Cross-validate: predict each fold from the others."""
    if (options["folds"] or "").isdecimal():
        options["folds"] = int(options["folds"])
    run(gv.cross_validate, options)
