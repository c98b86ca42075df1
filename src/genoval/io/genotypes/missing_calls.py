"""The codes that a user declares for a missing call."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from genoval.common.arrays import Floats
from genoval.common.errors import InputError
from genoval.common.ids import as_ids
from genoval.io.labelled import as_number
from genoval.relationships.genotypes import Genotypes, marker_blocks

Codes = str | float | Iterable[str | float] | None


class MissingCalls:
    """The codes may be those of the records too, so one from 0 to `ploidy` is passed over: it is a genotype."""

    def __init__(self, declared: Codes = None, ploidy: int = 2) -> None:
        self.ploidy = ploidy
        codes = {code: as_number(code) for code in as_ids(() if declared is None else declared).dropna()}
        self.numbers = [number for number in codes.values() if number is not None and (number < 0 or number > ploidy)]
        self.texts = frozenset(code for code, number in codes.items() if number is None or number in self.numbers)
        self._met_minus_one = False

    def blank(self, cells: Floats) -> Floats:
        """In place."""
        for code in self.numbers:
            coded = cells == code
            self._met_minus_one |= code == -1 and bool(coded.any())
            cells[coded] = np.nan
        return cells

    def blank_frame(self, cells: pd.DataFrame) -> pd.DataFrame:
        if not self.texts:
            return cells
        self._met_minus_one |= -1 in self.numbers and bool(cells.isin([-1, "-1"]).to_numpy().any())
        return cells.mask(cells.isin([*self.numbers, *self.texts]))

    def refuse_lost_homozygotes(self, genotypes: Genotypes, path: Path) -> None:
        """In the coding -1/0/1, the code -1 would blank every homozygote of one kind."""
        blocks = marker_blocks(genotypes.shape[1], len(genotypes))
        if self._met_minus_one and not any((genotypes.dosages(markers=block) > 1).any() for block in blocks):
            raise InputError(
                f"-1 is declared missing, but {path} has no value above 1, so its coding may be -1/0/1. "
                "If it is, add 1 to every cell. If -1 does stand for a missing call, replace it with NA."
            )
