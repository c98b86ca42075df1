"""What both kinds of validation need to compare models."""

from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from genoval.common.arrays import Floats
from genoval.common.errors import InputError
from genoval.models.design import Design

TOP_SHARE = 0.1


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"The confidence level must lie between 0 and 1, like 0.95, and {level} does not.")


def check_margins(*margins: float) -> None:
    if not all(isinstance(margin, Real) and float(margin) > 0 for margin in margins):
        raise InputError("A margin is the largest fault that does not matter to you. Give a positive number, like 0.1.")


def reference_model(fits: dict[str, tuple[Design, float | None]]) -> str:
    """Which model to simulate from, given each one's design and any log-likelihood.

    It has the most fixed columns, since an omitted effect would stay in the adjusted phenotypes and reward
    whichever predictions had absorbed it. Among equals it is the likeliest, or else the last.
    """
    return max(reversed(fits), key=lambda name: (fits[name][0].X.shape[1], fits[name][1] or np.inf))


def draw_count(observations: int) -> int:
    return 200 if observations <= 50_000 else 48


def difference_row(observed: float, drawn: Floats, level: float) -> dict[str, float]:
    se = drawn.std(ddof=1)
    half = stdtrit(len(drawn) - 1, 0.5 + level / 2) * se
    return {"difference": observed, "se": se, "lower": observed - half, "upper": observed + half}


def agreement(first: Floats, second: Floats) -> dict[str, float]:
    """How alike two rankings are, and how many of the top tenth they share. This is not evidence of accuracy."""
    ranks = pd.DataFrame({"first": first, "second": second}).rank()
    count = max(1, round(TOP_SHARE * len(first)))
    tops = [np.argsort(-values, kind="stable")[:count] for values in (first, second)]
    return {
        "rank_correlation": ranks.corr().iloc[0, 1],
        "top_count": count,
        "top_overlap": len(np.intersect1d(tops[0], tops[1])),
    }
