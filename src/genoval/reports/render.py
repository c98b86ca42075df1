"""Documents through templates, into files and strings."""

import re
import textwrap
from collections.abc import Sequence
from functools import cache
from os import PathLike
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, FileSystemLoader, PrefixLoader, StrictUndefined, Template
from markupsafe import Markup

from genoval.common.errors import InputError
from genoval.common.findings import Findings
from genoval.reports.contents import full_document, short_document
from genoval.reports.document import Table
from genoval.reports.drawing import GREY
from genoval.reports.tables import tabulate
from genoval.reports.wording import number, one_line, width

FORMATS = (".html", ".md")
PACKAGE = Path(__file__).parents[1]
TEMPLATES = PACKAGE / "_data/templates" if (PACKAGE / "_data").is_dir() else PACKAGE.parents[1] / "templates"
MARKDOWN_SIGNS = re.compile(r"[\\`*_{}\[\]<>|$~^&@#]|^[-+=:]|:(?=//)")


def write_reports(
    findings: Findings, paths: Sequence[str | PathLike[str]], template: str | PathLike[str] | None = None
) -> None:
    """Write a report at each path, in the format of its suffix. A Markdown report's figures go beside it.

    template: a Jinja2 file that replaces the built-in one of its own format, and may extend it.
    """
    formats = {Path(path): Path(path).suffix.lower() for path in paths}
    for path, suffix in formats.items():
        if suffix not in FORMATS:
            raise InputError(f"The name of a report must end in .html or .md, and {path.name!r} does not.")
    own_format = None if template is None else _format_of(Path(template), set(formats.values()))
    document = full_document(findings)
    drawn = {
        figure.name: [Markup(_built_in("panel.svg").render(panel=panel, ink=GREY)) for panel in figure.panels]
        for figure in document.figures
    }
    for path, suffix in formats.items():
        context = {"document": document, "findings": findings, "drawn": drawn, "stem": path.stem}
        if template is not None and suffix == own_format:
            page = _render_own(Path(template).expanduser(), suffix, context)
        else:
            page = _built_in(f"report{suffix}").render(context)
        path.write_text(page, "utf-8", "backslashreplace")
        for figure in document.figures if suffix == ".md" else ():
            sheet = _built_in("figure.svg").render(figure=figure, drawn=drawn)
            path.with_name(f"{path.stem}-{figure.name}.svg").write_text(sheet, "utf-8", "backslashreplace")


def check_template(template: str | PathLike[str]) -> None:
    """Refuse a template that is absent or misnamed, before the work rather than after it."""
    _format_of(Path(template), set(FORMATS))


def summary_text(findings: Findings) -> str:
    """The verdicts, the main tables and the notes, for a console."""
    text = _built_in("summary.txt").render(document=short_document(findings))
    return text.strip().replace("−", "-")  # which Windows' code pages lack


def summary_html(findings: Findings) -> str:
    """The same as a fragment of HTML, for Jupyter and knitr."""
    return _built_in("summary.html").render(document=short_document(findings))


def verdicts(findings: Findings) -> list[str]:
    """What the numbers mean for this data, in plain words."""
    return [str(verdict) for verdict in short_document(findings).verdicts]


@cache
def _environment(is_markup: bool) -> Environment:
    environment = Environment(
        loader=PrefixLoader({"genoval": FileSystemLoader(TEMPLATES)}),
        autoescape=is_markup,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "aligned": _aligned,
        "block_type": lambda block: type(block).__name__.lower(),
        "fence": lambda code: "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))]),
        "markdown": _markdown,
        "number": number,
        "tabulate": tabulate,
        "wrapped": _wrapped,
    }
    return environment


def _built_in(name: str) -> Template:
    return _environment(name.endswith((".html", ".svg"))).get_template(f"genoval/{name}.j2")


def _format_of(template: Path, wanted: set[str]) -> str:
    if not template.expanduser().is_file():
        raise InputError(f"The template {template} does not exist. Check its path.")
    suffix = next((suffix.lower() for suffix in reversed(template.suffixes) if suffix.lower() in FORMATS), None)
    if suffix not in wanted:
        names = " or ".join(f"{template.name.split('.')[0]}{suffix}.j2" for suffix in sorted(wanted))
        raise InputError(f"The name of the template {template} must give the report's format, as in {names}.")
    return suffix


def _render_own(template: Path, suffix: str, context: dict[str, object]) -> str:
    ours = _environment(suffix == ".html")
    loaders = [PrefixLoader({"genoval": FileSystemLoader(TEMPLATES)}), FileSystemLoader(template.parent)]
    try:
        return ours.overlay(loader=ChoiceLoader(loaders), cache_size=50).get_template(template.name).render(context)
    except Exception as error:  # A template is a program, and can fail in any way.
        where = f" at line {error.lineno}" if hasattr(error, "lineno") else ""
        reason = f"{type(error).__name__}: {getattr(error, 'message', None) or error}"
        raise InputError(f"The template {template} fails{where} ({reason}). Correct it, or leave it out.") from error


def _markdown(text: object) -> str:
    escaped = MARKDOWN_SIGNS.sub(r"\\\g<0>", one_line(text).strip())
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", escaped)  # or it would begin a numbered list


def _wrapped(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(one_line(text), 100, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def _aligned(table: Table) -> list[str]:
    """A table's lines, in columns for a fixed-width font."""
    rows = [table.header, *table.rows]
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            " " * (room - width(cell)) + cell if is_numeric else cell + " " * (room - width(cell))
            for cell, room, is_numeric in zip(row, widths, table.is_numeric, strict=True)
        ).rstrip()
        for row in rows
    ]
