"""What is predicted or validated: a weighted sum of an individual's random effects."""

from collections.abc import Mapping
from dataclasses import dataclass

from genoval.common.errors import InputError, some
from genoval.terms.specification import Effect, Specification, named

OWN_ROLES = ("additive", "non-additive", "sire")
USUAL_NAMES = (None, "genetic", "direct")
TOTAL = "total"


@dataclass(frozen=True)
class Combination:
    """Tables show it by its `name` and `trait`."""

    name: str
    trait: str
    weights: dict[Effect, float]
    environment: int | None = None  # its place among the specification's, if only those records measure it

    @classmethod
    def of(cls, effect: Effect) -> "Combination":
        return cls(effect.name, effect.trait, {effect: 1.0})

    @property
    def leading(self) -> Effect:
        """The effect that says whose records measure it."""
        return min(self.weights, key=lambda effect: effect.is_slope)

    @property
    def is_total(self) -> bool:
        """Whether it is an individual's whole genetic value, overall or in one environment."""
        return self.name == TOTAL or self.environment is not None

    @property
    def is_slope(self) -> bool:
        return self.leading.is_slope and not self.is_total

    def __str__(self) -> str:
        return " + ".join(
            f"{weight:.4g} × " * bool(weight != 1) + effect.name for effect, weight in self.weights.items()
        ).replace(" + -", " − ")


def combinations(
    specification: Specification, means: Mapping[Effect, float], name: str | None = None
) -> list[Combination]:
    """What a name stands for, on each trait that has it. By default, the individual's genetic value.

    That is the `total` of its related effects, maternal ones aside, with each slope at the mean of its multiplier.
    For hybrids the individual is the cross. An interaction with environments is no part of it.
    """
    effects = specification.effects
    own = [effect for effect in effects if effect.role in OWN_ROLES]
    names = list(dict.fromkeys(effect.name for effect in effects))
    has_total = len({effect.name for effect in own}) > 1 or (len(specification.individual) > 1 and bool(own))
    if has_total and name not in names and name in (*USUAL_NAMES, TOTAL):
        traits = dict.fromkeys(effect.trait for effect in own)
        return [Combination(TOTAL, trait, {e: means.get(e, 1.0) for e in own if e.trait == trait}) for trait in traits]
    if name not in names and name in (*USUAL_NAMES, TOTAL):
        name = (own or effects)[0].name
    if name not in names:
        raise InputError(
            f"The model has no random effect {name!r}. Choose one of {some([TOTAL] * has_total + names, 20)}."
        )
    return [Combination.of(effect) for effect in effects if effect.name == name]


def in_environment(specification: Specification, means: Mapping[Effect, float], place: int) -> list[Combination]:
    """An individual's genetic value in one environment, on each trait. `means` are over that environment's records."""
    found, within = [], specification.environments[place]
    for trait in specification.traits:
        own = (e for e in specification.effects if e.trait == trait and e.role in (*OWN_ROLES, "by environment"))
        if weights := {e: means.get(e, 1.0) for e in own if set(e.within) <= set(within)}:
            found.append(Combination(named(TOTAL, within), trait, weights, place))
    return found
