"""A value as R stores it, and the conventions that both directions share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

INTEGER_NA, INTEGER64_NA = np.iinfo(np.int32).min, np.iinfo(np.int64).min
# R's NA is a NaN with 1954 in its low bits. Python's NaN means missing, and becomes NA.
# R's own NaN is therefore marked, so that it returns as it came.
REAL_NA, MARKED_NAN = np.uint64(0x7FF00000000007A2), np.uint64(0x7FF8000000000001)
SECONDS_IN = {"secs": 1, "mins": 60, "hours": 3600, "days": 86400, "weeks": 604800}
# Both languages read a time without a zone as the local clock's. To pandas, that is dateutil's unnamed zone.
LOCAL_ZONE = "dateutil/"
# The key in `DataFrame.attrs` for what the frame was in R: "data.frame", or a matrix's storage type.
R_TYPE = "r_type"
# ASReml-R's attributes, which keep their names in `DataFrame.attrs`: the matrix is an inverse; the ids of triplets.
INVERSE, ROW_NAMES = "INVERSE", "rowNames"


@dataclass(frozen=True, eq=False)
class RValue:
    """`type` is what R's typeof says. The `values` of a matrix are flat, in R's order.

    | type | values |
    |---|---|
    | logical, integer | an array, masked where NA |
    | double, complex | an array, with R's own bits for NA |
    | character | an array of objects, with None for NA |
    | list | a list of `RValue` |
    | S4, NULL | None. An S4 object's slots are its attributes |
    """

    type: str
    values: Any = None
    attributes: dict[str, "RValue"] = field(default_factory=dict)


NULL = RValue("NULL")
