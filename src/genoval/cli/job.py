"""From the shared options to models, and from a result to files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

import genoval as gv
from genoval.cli.options import given, taken


def read_genomic(options: dict[str, Any]) -> Any:
    files, layout = options.pop("genotypes"), taken(options, "markers_in")
    recipe = taken(options, "method", "min_maf", "min_call_rate")
    return gv.genomic_relationship(gv.read_genotypes(files, **layout), **recipe) if files else None


def read_additive(options: dict[str, Any], **spelling: Any) -> Any:
    file, recipe = options.pop("pedigree"), taken(options, "inbreeding", "groups")
    if "groups" in recipe:
        recipe["groups"] = _items(recipe["groups"])
    return gv.pedigree_relationship(gv.read_pedigree(file, **spelling), **recipe) if file else None


def read_models(options: dict[str, Any]) -> dict[str, Any]:
    """Takes the data options out of `options`."""
    from genoval.api.choice import standard_models

    if not (options["phenotypes"] and options["formula"]):
        raise click.UsageError(f"Missing option {'--formula' if options['phenotypes'] else '--phenotypes'}.")
    return standard_models(**read_inputs(options))


def read_inputs(options: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `standard_models`."""
    phenotypes, formula = options.pop("phenotypes"), options.pop("formula")
    spelling, layout = taken(options, "decimal", "dates", "encoding"), taken(options, "columns", "sheet")
    if "columns" in layout:
        layout["columns"] = _items(layout["columns"])
    records = gv.read_table(phenotypes, text=options["id"] or (), **spelling, **layout) if phenotypes else None
    # Zero is already an unknown parent, and in the pedigree's other columns it is a value.
    parent_codes = [code for code in options["missing"] if code not in ("0", "none")]
    kernels = {
        name: gv.read_relationship(file, inverse=option == "inverse")
        for option in ("relationship", "inverse")
        for name, file in named_values(options.pop(option), f"--{option} NAME=FILE").items()
    }
    return {
        "formula": list(formula) or None,
        "records": records,
        "pedigree": read_additive(options, missing=parent_codes, **spelling),
        "genomic": read_genomic(options),
        "kernels": kernels,
        "single_step": taken(options, "blend", "tune", "tau", "omega"),
    } | taken(options, "id", "weights", "missing", "models", "g_reference")


def read_variances(options: dict[str, Any]) -> None:
    if file := options.get("variances"):
        keys = ["model", "component", "trait", "with_trait"]
        options["variances"] = gv.read_rds(file) if file.lower().endswith(".rds") else gv.read_table(file, text=keys)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def named_values(pairs: tuple[str, ...], form: str) -> dict[str, str]:
    found = {name: value for name, _, value in (pair.partition("=") for pair in pairs)}
    if len(found) < len(pairs) or not all(found.values()):
        raise click.UsageError(f"Write each one as {form}, with a name of its own.")
    return found


@contextmanager
def executor_at(address: str | None) -> Iterator[dict[str, Any]]:
    """The `executor` argument for a Dask scheduler, if there is one."""
    if address is None:
        yield {}
        return
    try:
        from distributed import Client
    except ImportError:
        raise gv.InputError("--scheduler needs Dask. Install it with: pip install distributed") from None
    with Client(address) as client:
        yield {"executor": client.get_executor(pure=False)}


def run(call: Any, options: dict[str, Any]) -> None:
    """Call an API function on the models that the options describe, with the other options as its arguments."""
    from genoval.io.output import check_writable

    output = taken(options, "out", "template")
    check_writable(output["out"], str(click.get_current_context().command.name))
    if "template" in output:
        from genoval.reports.render import check_template

        check_template(output["template"])
    read_variances(options)
    if peers := options.pop("crosscheck", ()):
        from genoval.api.crosscheck import chosen_peers

        chosen_peers(peers)  # A misspelt peer should not cost a whole run.
    models = read_models(options)
    with executor_at(options.pop("scheduler", None)) as executor:
        result = call(models, **given(options), **executor)
    if peers:
        result = result.with_tables(gv.crosscheck(models, against=peers, **taken(options, "variances", "solver")))
    finish(result, **output)
    if "crosscheck" in result.tables and (count := (result.crosscheck["verdict"] == "disagrees").sum()):
        raise click.ClickException(f"The cross-check disagrees in {count} quantities. See crosscheck.csv.")


def finish(result: Any, out: str, template: str | None = None) -> None:
    from genoval.common.progress import announced
    from genoval.common.resources import in_threads
    from genoval.io.files import files_read
    from genoval.io.output import checksum

    result.provenance["command"] = click.get_current_context().meta["command"]
    paths = [path for path in files_read() if path.exists()]
    with announced("Checksums of the input files", sum(path.stat().st_size for path in paths) > 2e9):
        checksums = in_threads(checksum, paths)
    # A report is passed on, so it shows no more of the sender's folders than it must.
    here = Path.cwd().resolve()
    result.provenance["inputs"] = {
        click.format_filename(path.relative_to(here) if path.is_relative_to(here) else path): digest
        for path, digest in zip(paths, checksums, strict=True)
    }
    result.write(out, template=template)
    click.echo(f"{result!r}\n\nThe report is {click.format_filename(out)}/report.html")
