"""R's formulas, with lme4's random terms and words of our own: genetic(), sire(), maternal() and threshold()."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from genoval.common.errors import InputError, some
from genoval.terms.covariance import Unstructured
from genoval.terms.expressions import ALIAS, Names, find_column, label
from genoval.terms.specification import (
    RESIDUAL,
    Carrier,
    Contrasts,
    Effect,
    Product,
    Response,
    Role,
    Specification,
    Term,
)

Holder = Literal["individual", "sire", "dam"] | None


@dataclass(frozen=True)
class Formula:
    """One trait's, as it was written."""

    response: Response
    fixed: list[Product]
    genetic: list[Product]  # what each genetic effect multiplies
    maternal: str | None  # the column of dams
    random: list[tuple[tuple[str, ...], list[Product]]]  # grouping columns, and what each effect multiplies
    sire: str | None = None  # the column that carries the genetic effect, in a sire model


def specify(
    texts: list[str], id: str, relationships: dict[str, Role], holds: Callable[[str], Holder], weights: str | None
) -> Specification:
    """`id` and `weights` are columns, and `holds` says whose ids a column has."""
    formulas = [formula for text in texts for formula in _parse(text, weights)]
    _check(formulas, bool(relationships))
    found = [(name, _genetic(formulas, id, name, relationships)) for name in relationships]
    terms: dict[str, Term] = {}
    for relationship, effects in [*found, *((None, own) for own in _independent(formulas, id, holds))]:
        order = list(dict.fromkeys(effect.name for effect in effects))
        effects.sort(key=lambda effect: order.index(effect.name))
        name = relationship or effects[0].name
        name = f"{name} of {effects[0].trait}" if name in terms else name
        terms[name] = Term(name, relationship, tuple(effects), Unstructured(len(effects)))
    # Variances and predictions are found by these names.
    labels = [(effect.name, effect.trait) for term in terms.values() for effect in term.effects]
    if twice := [name for name, trait in labels if name == RESIDUAL or labels.count((name, trait)) > 1]:
        raise InputError(
            f"The model has two random effects named {twice[0]!r}. Drop one, or rename its column or relationship."
        )
    responses = tuple(formula.response for formula in formulas)
    fixed = tuple(Contrasts(formula.response.name, factors) for formula in formulas for factors in formula.fixed)
    return Specification(responses, fixed, tuple(terms.values()), Unstructured(len(responses)))


def _check(formulas: list[Formula], is_related: bool) -> None:
    traits = [formula.response.name for formula in formulas]
    if not formulas:
        raise InputError("The model needs a formula, such as 'y ~ sex'.")
    if len(set(traits)) < len(traits):
        raise InputError(f"A trait appears twice among {some(traits, 20)}. Give each trait one formula.")
    if len(traits) > 1 and any(formula.response.kind == "ordered" for formula in formulas):
        raise InputError("A threshold trait must be the model's only trait. Fit it in a model of its own.")
    if not is_related and any(not own.random or own.maternal or own.sire or own.genetic != [()] for own in formulas):
        raise InputError(
            "The model has no relationship. Give one (--pedigree or --genotypes), or use only terms like (1|sire)."
        )


def _effect(name: str, formula: Formula, role: Role, carrier: Carrier) -> Effect:
    return Effect(":".join([name, *map(label, carrier.multiplier)]), formula.response.name, role, (carrier,))


def _genetic(formulas: list[Formula], id: str, name: str, relationships: dict[str, Role]) -> list[Effect]:
    """Slopes and maternal effects belong to the first relationship."""
    effects, is_first = [], name == next(iter(relationships))
    for formula in formulas:
        for multiplier in formula.genetic if is_first else [()]:
            if formula.sire:
                effects.append(
                    _effect(name, formula, "sire", Carrier((formula.sire,), multiplier, parents=(formula.sire,)))
                )
            else:
                effects.append(_effect(name, formula, relationships[name], Carrier((id,), multiplier)))
        if formula.maternal and is_first:
            effects.append(
                _effect("maternal", formula, "maternal", Carrier((formula.maternal,), (), "kept", (formula.maternal,)))
            )
    return effects


def _independent(formulas: list[Formula], id: str, holds: Callable[[str], Holder]) -> list[list[Effect]]:
    """A term that several traits have is one term, so its effects on them are correlated."""
    found: dict[tuple[tuple[str, ...], int], list[Effect]] = {}
    dams = {formula.maternal for formula in formulas}
    roles: dict[Holder, Role] = {"individual": "permanent", "dam": "maternal environment"}
    for formula in formulas:
        for position, (columns, multipliers) in enumerate(formula.random):
            holders = ["dam" if name in dams else holds(name) for name in columns]
            role = roles.get(holders[0], "other") if len(columns) == 1 else "other"
            name = "permanent" if find_column(":".join(columns), [id]) else ":".join(columns)
            unknown: Literal["kept", "dropped"] = "kept" if role == "maternal environment" else "dropped"
            parents = tuple(own for own, holder in zip(columns, holders, strict=True) if holder in ("sire", "dam"))
            repeat = sum(earlier == columns for earlier, _ in formula.random[:position])
            found.setdefault((columns, repeat), []).extend(
                _effect(name, formula, role, Carrier(columns, multiplier, unknown, parents))
                for multiplier in multipliers
            )
    return list(found.values())


def _parse(text: str, weights: str | None) -> list[Formula]:
    names = Names()
    left, tilde, right = names.hide(text).partition("~")
    if not (tilde and left.strip() and right.strip()) or "~" in right:
        raise InputError(
            f"The formula {text!r} needs a trait on the left of one ~ and terms on its right, as in 'y ~ sex'."
        )

    def shown(products: list[Product]) -> list[Product]:
        return [tuple(map(names.quoted, product)) for product in products]

    genetic: list[Product] = [()]
    fixed, maternal, sire, random = [], None, None, []
    pieces = _split(right, "+-")
    for word in ("genetic", "maternal", "sire"):
        if sum(_argument(piece, word) is not None for _, piece in pieces) > 1:
            raise InputError(f"The formula {text!r} has {word}() twice. Keep one.")
    for sign, piece in pieces:
        if sign == "-":
            fixed.append(sign + piece)
        elif (inside := _argument(piece, "genetic")) is not None:
            genetic = shown(_effects(inside, text))
        elif (inside := _argument(piece, "maternal")) is not None:
            maternal = names.show(_grouping_column(inside, text))
        elif (inside := _argument(piece, "sire")) is not None:
            sire = names.show(_grouping_column(inside, text))
        elif "|" in (inside := _argument(piece, "") or ""):
            effects, bar, grouping = re.split(r"(\|\|?)", inside, maxsplit=1)
            multipliers = shown(_effects(effects, text))
            together = [multipliers] if bar == "|" else [[multiplier] for multiplier in multipliers]
            for by in _effects(f"0 + {grouping}", text):
                columns = tuple(names.show(_grouping_column(factor, text)) for factor in by)
                random += [(columns, group) for group in together]
        else:
            fixed.append(sign + piece)
    threshold, several = _argument(left, "threshold"), _argument(left, "cbind")
    traits = [piece for _, piece in _split(several, ",")] if several else [threshold or left]
    kind: Literal["linear", "ordered"] = "linear" if threshold is None else "ordered"
    products = shown(_terms("".join(fixed) or "1", text))
    responses = (Response(names.show(trait), names.quoted(trait), kind, weights) for trait in traits)
    return [Formula(response, products, genetic, maternal, random, sire) for response in responses]


def _terms(text: str, whole: str) -> list[Product]:
    from formulaic import SimpleFormula
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos.tokenize import tokenize

    try:
        tokens = list(tokenize(text))
        power = max((float(token.token) for token in tokens if token.token.isdigit()), default=1)
        if power > 20 or sum(token.kind.value in ("name", "python") for token in tokens) ** power > 1e7:
            raise InputError(f"The formula {whole!r} has too many interactions. For a power of a number write I(x^2).")
        parsed = SimpleFormula.from_spec(text)
        return [tuple(factor.expr for factor in term.factors if factor.expr != "1") for term in parsed]
    except (FormulaicError, SyntaxError, AttributeError, RecursionError) as error:
        raise InputError(
            f"Cannot read the formula {whole!r}. Check its brackets and signs; random terms are written (1|litter)."
        ) from error


def _effects(text: str, whole: str) -> list[Product]:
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
