"""The options that state a sum, or the traits to remove."""

import re
from typing import Any

import click

from genoval.cli.options import together

MOST_POINTS = 100_000


def _items(texts: tuple[str, ...]) -> list[str]:
    """A comma within brackets is part of a name, as in legendre(dim, 2)."""
    return [item.strip() for text in texts for item in re.split(r",(?![^(]*\))", text)]


def _once(pairs: list[tuple[Any, Any]]) -> dict[Any, Any] | None:
    if len(dict(pairs)) < len(pairs):
        raise click.BadParameter("Give each name or value once.")
    return dict(pairs) or None


def _index(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str] | None:
    pairs = [item.rpartition("=")[::2] for item in _items(texts)]
    if not all(name for name, _ in pairs):
        raise click.BadParameter("Write each as NAME=WEIGHT, with a decimal point, as in y1=1,y2=-2.5.")
    return _once([(name.strip(), weight) for name, weight in pairs])


def _over(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any] | None:
    curves = []
    for name, _, values in (text.partition("=") for text in texts):
        points = [item.partition("@") for item in values.split(",")]
        curves.append((name, _once([(x, weight if at else 1) for span, at, weight in points for x in _values(span)])))
    return _once(curves)


def _values(text: str) -> list[float]:
    try:
        first, colon, last = text.partition(":")
        values = range(int(first), int(last) + 1) if colon else [float(text)]
    except ValueError:
        values = []
    if not 0 < len(values) <= MOST_POINTS:
        raise click.BadParameter(
            "Write dim=5:305 for a run of whole numbers, dim=60,280 for points, or dim=280@1,60@-1 with weights."
        )
    return list(values)


sum_options = together(
    click.option(
        "--index",
        metavar="NAME=WEIGHT,...",
        multiple=True,
        callback=_index,
        help="A weighted sum of traits or effects, such as y1=1,y2=-2.5.",
    ),
    click.option(
        "--over",
        metavar="COLUMN=FROM:TO",
        multiple=True,
        callback=_over,
        help="Sum a random regression over these values of its covariate, such as dim=5:305.",
    ),
)
remove_traits_option = click.option(
    "--remove-traits",
    metavar="A,B,...",
    multiple=True,
    callback=lambda context, option, texts: _items(texts) or None,
    help="Leave out only these traits' values, and keep the others.",
)
