"""The types of the public functions' options."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Literal, TypeAlias

import pandas as pd
from numpy.typing import ArrayLike

from genoval.common.findings import Findings
from genoval.io.files import FilePath as FilePath
from genoval.models.solvers.plan import Solver as Solver
from genoval.relationships.base import Relationship
from genoval.relationships.pedigree import PedigreeRelationship
from genoval.validation.lr.intervals import IntervalKind

Rule: TypeAlias = str | ArrayLike  # or a mask
Individuals: TypeAlias = Rule | Iterable[str | int] | pd.DataFrame
Cutoffs: TypeAlias = str | float | date | Sequence[str | float | date]
Folds: TypeAlias = int | str | ArrayLike
Codes: TypeAlias = str | float | Sequence[str | float]
Kernel: TypeAlias = Relationship | pd.DataFrame
Pedigree: TypeAlias = pd.DataFrame | FilePath | PedigreeRelationship
GivenVariances: TypeAlias = Findings | pd.DataFrame | pd.Series | Mapping[str, float]
Intervals: TypeAlias = IntervalKind | Sequence[IntervalKind]
FocalVariance: TypeAlias = Literal["data", "relationship", "inbreeding"] | float
Index: TypeAlias = Mapping[str, float] | pd.Series
Over: TypeAlias = Mapping[str, float | Iterable[float] | Mapping[float, float]]
Traits: TypeAlias = str | Sequence[str]
Unmatched: TypeAlias = Literal["drop", "founders"]
Duplicates: TypeAlias = Literal["drop", "keep"]
Tune: TypeAlias = Literal["before", "after", "none"]
