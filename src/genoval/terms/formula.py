"""R's formulas, with lme4's random terms and three words of our own: genetic(), maternal() and threshold()."""

import re
from dataclasses import dataclass

from genoval.common.errors import InputError
from genoval.terms.expressions import ALIAS, Names

# A product of factors. The empty one is the intercept.
Term = tuple[str, ...]


@dataclass(frozen=True)
class Formula:
    """All text in here uses the aliases of a `Names`."""

    traits: list[str]
    is_threshold: bool
    fixed: list[Term]
    genetic: list[Term]  # what each genetic effect multiplies
    maternal: str | None  # the column of dams
    random: list[tuple[Term, list[Term]]]  # grouping columns, and what each effect multiplies


def parse_formula(text: str, names: Names) -> Formula:
    left, tilde, right = names.hide(text).partition("~")
    if not (tilde and left.strip() and right.strip()) or "~" in right:
        raise InputError(
            f"The formula {text!r} needs a trait on the left of one ~ and terms on its right, as in 'y ~ sex'."
        )
    genetic: list[Term] = [()]
    fixed, maternal, random = [], None, []
    pieces = _split(right, "+-")
    for word in ("genetic", "maternal"):
        if sum(_argument(piece, word) is not None for _, piece in pieces) > 1:
            raise InputError(f"The formula {text!r} has {word}() twice. Keep one.")
    for sign, piece in pieces:
        if sign == "-":
            fixed.append(sign + piece)
        elif (inside := _argument(piece, "genetic")) is not None:
            genetic = _effects(inside, text)
        elif (inside := _argument(piece, "maternal")) is not None:
            maternal = _grouping_column(inside, text)
        elif "|" in (inside := _argument(piece, "") or ""):
            effects, bar, grouping = re.split(r"(\|\|?)", inside, maxsplit=1)
            terms = _effects(effects, text)
            together = [terms] if bar == "|" else [[term] for term in terms]
            for by in _effects(f"0 + {grouping}", text):
                columns = tuple(_grouping_column(factor, text) for factor in by)
                random += [(columns, group) for group in together]
        else:
            fixed.append(sign + piece)
    threshold = _argument(left, "threshold")
    several = _argument(left, "cbind")
    traits = [piece for _, piece in _split(several, ",")] if several else [threshold or left]
    return Formula(
        [t.strip() for t in traits],
        threshold is not None,
        _terms("".join(fixed) or "1", text),
        genetic,
        maternal,
        random,
    )


def _terms(text: str, whole: str) -> list[Term]:
    from formulaic import SimpleFormula
    from formulaic.errors import FormulaicError

    try:
        parsed = SimpleFormula.from_spec(text)
        return [tuple(factor.expr for factor in term.factors if factor.expr != "1") for term in parsed]
    except (FormulaicError, SyntaxError, AttributeError) as error:
        raise InputError(
            f"Cannot read the formula {whole!r}. Check its brackets and signs; random terms are written (1|litter)."
        ) from error


def _effects(text: str, whole: str) -> list[Term]:
    if not (terms := _terms(text, whole)):
        raise InputError(f"A random term in {whole!r} is empty. Write it like (1|litter) or genetic(1 + x).")
    return terms


def _grouping_column(text: str, whole: str) -> str:
    """Its values are labels in any case, so factor() around it changes nothing."""
    name = (_argument(text, "(?:as_)?factor") or text).strip()
    if not ALIAS.fullmatch(name):
        raise InputError(
            f"The levels of a random term in {whole!r} must be a column, as in (1|litter) or maternal(dam)."
        )
    return name


def _split(text: str, separators: str) -> list[tuple[str, str]]:
    """The pieces between separators that are outside brackets, each with the separator before it."""
    pieces, depth = [["", ""]], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if depth == 0 and character in separators:
            pieces.append([character, ""])
        else:
            pieces[-1][1] += character
    return [(separator, piece) for separator, piece in pieces]


def _argument(text: str, function: str) -> str | None:
    """What is inside the brackets, if the whole text is one call of that function."""
    call = re.fullmatch(rf"\s*{function}\s*\((.*)\)\s*", text, re.DOTALL)
    return (
        call[1] if call and _split(call[1] + ",", ",")[-1] == (",", "") and ")" not in call[1].split("(")[0] else None
    )
