"""What is predicted or validated: a weighted sum of an individual's random effects."""

from dataclasses import dataclass

from genoval.common.errors import InputError, some
from genoval.terms.specification import Effect, Specification

OWN_ROLES = ("additive", "non-additive", "sire")
USUAL_NAMES = (None, "genetic", "direct")


@dataclass(frozen=True)
class Combination:
    """Tables show it by its `name` and `trait`."""

    name: str
    trait: str
    weights: dict[Effect, float]

    @classmethod
    def of(cls, effect: Effect) -> "Combination":
        return cls(effect.name, effect.trait, {effect: 1.0})

    @property
    def leading(self) -> Effect:
        """The effect that says whose records measure it."""
        return min(self.weights, key=lambda effect: effect.is_slope)


def combinations(specification: Specification, name: str | None = None) -> list[Combination]:
    """What a name stands for, on each trait that has it. By default, the genetic value."""
    effects = specification.effects
    names = list(dict.fromkeys(effect.name for effect in effects))
    if name not in names and name in USUAL_NAMES:
        name = min(effects, key=lambda effect: effect.role not in OWN_ROLES).name
    if name not in names:
        raise InputError(f"The model has no random effect {name!r}. Choose one of {some(names, 20)}.")
    return [Combination.of(effect) for effect in effects if effect.name == name]
