"""A model as a list of named terms: plain data, with no matrices. Expressions are in R's notation."""

from dataclasses import dataclass
from typing import Literal

from genoval.common.plain import Plain
from genoval.terms.covariance import Covariance

Product = tuple[str, ...]  # of expressions. The empty one is the intercept
Role = Literal["additive", "non-additive", "sire", "maternal", "permanent", "maternal environment", "other"]
RESIDUAL = "residual"


@dataclass(frozen=True)
class Response(Plain):
    name: str
    expression: str
    kind: Literal["linear", "ordered"] = "linear"
    weights: str | None = None  # a column


@dataclass(frozen=True)
class Carrier(Plain):
    """The columns that say whose effect a record carries, and what that effect is multiplied by."""

    columns: tuple[str, ...]
    multiplier: Product = ()
    unknown: Literal["dropped", "kept"] = "dropped"  # a record without a level
    parents: tuple[str, ...] = ()  # the columns in which 0 is an unknown parent, and no level


@dataclass(frozen=True)
class Effect(Plain):
    """One effect on one trait. Several carriers add up."""

    name: str
    trait: str
    role: Role = "other"
    carriers: tuple[Carrier, ...] = ()

    @property
    def is_slope(self) -> bool:
        return any(carrier.multiplier for carrier in self.carriers[-1:])


@dataclass(frozen=True)
class Term(Plain):
    """Correlated random effects, with var(u) = K ⊗ G0. Without a named relationship K is the identity."""

    name: str
    relationship: str | None
    effects: tuple[Effect, ...]
    covariance: Covariance

    def label(self, a: int, b: int) -> tuple[str, str, str]:
        """The component and the two traits of an entry of G0."""
        first, second = self.effects[a], self.effects[b]
        component = first.name if first.name == second.name else f"cov({first.name}, {second.name})"
        return component, first.trait, second.trait


@dataclass(frozen=True)
class Contrasts(Plain):
    """A fixed term, coded as R codes it."""

    trait: str
    factors: Product


@dataclass(frozen=True)
class Levels(Plain):
    """A fixed effect with a column for each of the levels 1 to `count`, as BLUPF90 codes it."""

    effect: Effect
    count: int

    @property
    def trait(self) -> str:
        return self.effect.trait


@dataclass(frozen=True)
class Specification(Plain):
    responses: tuple[Response, ...]
    fixed: tuple[Contrasts | Levels, ...]
    terms: tuple[Term, ...]
    residual_covariance: Covariance

    @property
    def traits(self) -> tuple[str, ...]:
        return tuple(response.name for response in self.responses)

    @property
    def effects(self) -> list[Effect]:
        return [effect for term in self.terms for effect in term.effects]

    @property
    def covariances(self) -> dict[str, Term]:
        """Everything that has a covariance matrix: the terms, then the residuals."""
        residuals = tuple(Effect(RESIDUAL, trait) for trait in self.traits)
        terms = *self.terms, Term(RESIDUAL, None, residuals, self.residual_covariance)
        return {term.name: term for term in terms}

    def carriers(self, trait: str) -> list[Carrier]:
        effects = [*self.effects, *(term.effect for term in self.fixed if isinstance(term, Levels))]
        return list(dict.fromkeys(carrier for own in effects if own.trait == trait for carrier in own.carriers))

    def factors(self, trait: str) -> list[str]:
        """The expressions on the right of a trait's formula."""
        products = [term.factors for term in self.fixed if isinstance(term, Contrasts) and term.trait == trait]
        products += [carrier.multiplier for carrier in self.carriers(trait)]
        return list(dict.fromkeys(factor for product in products for factor in product))
