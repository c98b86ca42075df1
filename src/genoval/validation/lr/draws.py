"""Observations drawn from the model and sent through both runs. One set serves all that needs simulating.

A draw's error, u° − w°, is also an error given the whole data, and its update, w° − p°, is also an update given
the partial data. So what rests on them holds when the parents were selected on the records.
"""

from dataclasses import dataclass, fields

import numpy as np

from genoval.common.arrays import Floats, Mask


@dataclass(frozen=True)
class Draws:
    """A row for each focal individual, and a column for each draw."""

    truth: Floats  # u°, without unknown-parent groups
    whole: Floats  # w°
    partial: Floats  # p°
    adjusted: Floats  # y*°, NaN without a removed record
    scores: Floats  # E′Py°, with a layer for each exposure E of the removed records to the individuals

    def rows(self, rows: Mask) -> "Draws":
        return Draws(*(getattr(self, own.name)[rows] for own in fields(self)))

    @staticmethod
    def joined(blocks: list["Draws"]) -> "Draws":
        return Draws(*(np.hstack([getattr(block, own.name) for block in blocks]) for own in fields(Draws)))
