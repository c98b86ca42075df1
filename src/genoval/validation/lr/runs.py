"""The whole and the partial fit."""

from dataclasses import dataclass

from genoval.common.arrays import Floats, Mask
from genoval.common.errors import some
from genoval.common.findings import Note
from genoval.models.fit import fit_without
from genoval.models.predictor import Predictor
from genoval.models.solvers.system import Solution


@dataclass(frozen=True, eq=False)
class Runs:
    """Two fits with the same relationships and variances. The partial one lacks the `removed` observations."""

    whole: Predictor
    partial: Predictor
    removed: Mask

    @classmethod
    def without(cls, whole: Predictor, removed: Mask) -> "Runs":
        return cls(whole, fit_without(whole, removed), removed)

    def solve(self, observations: Floats, rough: bool = False) -> tuple[Solution, Solution]:
        return self.whole.system.solve(observations, rough), self.partial.system.solve(
            observations[~self.removed], rough
        )

    @property
    def notes(self) -> list[Note]:
        whole, partial = self.whole.design.columns, self.partial.design.columns
        if (lost := whole.names[whole.kept & ~partial.kept]).empty:
            return []
        # If the emptied level was the one held at zero, another is dropped in its place. Name the cause.
        emptied = (abs(whole.matrix).sum(axis=0) > 0) & (abs(partial.matrix).sum(axis=0) == 0)
        names = (whole.names[emptied] if emptied.sum() >= len(lost) else lost)["coefficient"].unique()
        text = (
            f"The partial data cannot estimate {some(names)}, so the partial fit does without. In the whole fit "
            "such an effect absorbs any shift that its removed records share, and the bias cannot detect such a shift."
        )
        return [Note(text, "absorbed-shift")]
