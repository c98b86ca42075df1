"""The commands that make data: relationship matrices and simulated populations."""

from pathlib import Path
from typing import Any

import click

import genoval as gv
from genoval.cli.evaluate import validate
from genoval.cli.job import executor_at, read_additive, read_genomic
from genoval.cli.options import (
    file_option,
    genotype_options,
    given,
    pedigree_options,
    reading_options,
    scheduler_option,
    seed_option,
    shared,
)


@click.command()
@genotype_options
@file_option("--reference-ids", "Whose genotypes centre and scale the markers. By default, everyone's.")
@pedigree_options
@reading_options
@scheduler_option
@file_option("--out", "The suffix picks the format: .npy, .grm.bin, .rds, .csv and others.", required=True)
def grm(reference_ids: str | None, scheduler: str | None, out: str, **options: Any) -> None:
    """Write a relationship matrix: G from genotypes, A from a pedigree, or H from both."""
    from genoval.io.output import claim_file

    claim_file(out)
    if options["depth"] is not None and not options["genotypes"]:
        raise click.UsageError("Here --depth counts from the genotyped, and needs --genotypes.")
    genomic = read_genomic(options)
    additive = read_additive(options, genomic.ids if genomic else None)
    if not (genomic or additive):
        raise click.UsageError("Missing option --genotypes or --pedigree.")
    if genomic and reference_ids:
        genomic = genomic.trained_on(gv.read_ids(reference_ids, **shared(options, "encoding")))
    relationship = gv.single_step_relationship(additive, genomic) if genomic and additive else genomic or additive
    if genomic:
        relationship = relationship.for_records(genomic.ids)
    with executor_at(scheduler) as executor:
        gv.write_relationship(relationship, out, **executor)
    click.echo("\n".join(f"{quantity}: {value}" for quantity, value in relationship.summary().items()))


@click.command()
@click.option("--individuals", type=int, help="How many in all.")
@click.option("--generations", type=int, help="How many generations, the founders included.")
@click.option("--sires", type=int, help="Sires in each generation.")
@click.option("--herds", type=int, help="Levels of the herd effect.")
@click.option("--markers", type=int, help="0 for a pedigree alone.")
@click.option("--genotyped", type=float, help="A fraction or a count, youngest first.")
@click.option("--traits", type=int, help="How many correlated traits.")
@click.option("--heritability", type=float, help="In the founders.")
@click.option("--selection", is_flag=True, default=None, help="Select the parents, rather than draw them at random.")
@seed_option
@click.option("--out", metavar="DIR", required=True, help="The folder for the files.")
def simulate(out: str, **options: Any) -> None:
    """Simulate a population whose true breeding values are known."""
    from genoval.io.output import check_writable

    check_writable(out, "simulate")
    if (options["genotyped"] or 0) > 1:
        options["genotyped"] = int(options["genotyped"])
    _write_population(gv.simulate_population(**given(options)), out)
    click.echo(f"The population is in {click.format_filename(out)}")


def _write_population(population: Any, folder: str | Path) -> None:
    from genoval.io.genotypes import write_bed
    from genoval.io.output import staged, write_table

    with staged(folder) as new:
        for name in ("phenotypes", "pedigree", "true_values"):
            write_table(getattr(population, name), new / f"{name}.csv")
        if population.genotypes is not None:
            write_bed(population.genotypes, new / "genotypes.bed")


@click.command()
@click.option(
    "--out", metavar="DIR", default="demo", show_default=True, help="The folder for the data and the results."
)
@click.pass_context
def demo(context: click.Context, out: str) -> None:
    """Simulate a population, and validate its last generation."""
    from genoval.io.output import check_writable

    check_writable(out, "demo")
    population, data = gv.simulate_population(), Path(out) / "data"
    _write_population(population, data)
    files = {"phenotypes": "phenotypes.csv", "pedigree": "pedigree.csv", "genotypes": "genotypes.bed"}
    arguments = [f"--{option}={data / name}" for option, name in files.items()]
    last = population.phenotypes["generation"].max()
    arguments += ["--formula", "y ~ sex + factor(herd)", "--remove", f"generation == {last}", "--out", out]
    validate.invoke(validate.make_context("validate", arguments, context))
