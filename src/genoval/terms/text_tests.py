"""`str.startswith`, `str.endswith` and `str.contains`, with patterns that cannot keep the matcher busy for long."""

import math
import operator
import re
import warnings
from functools import reduce

import pandas as pd

from genoval.common.errors import InputError, some
from genoval.common.ids import as_ids
from genoval.terms.comparisons import Mismatch

# What matches one character, or a place: an escape other than a back reference, or a class.
CHARACTER = r"\\[^1-9]|\[\^?+\]?+(?:[^\]\\]|\\.)*+\]"
FIXED_COUNT = r"\{\d{1,3}\}"
# One that is not repeated, and has no group or other extension inside.
PLAIN_GROUP = r"\((?:\?:)?+(?!\?)[^()]*\)(?![*+{])"
MOST_STEPS = 10**7


def text_test(
    values: pd.Series,
    test: str,
    /,
    pat: str | list[str],
    *,
    case: bool = True,
    regex: bool = True,
    na: bool | None = None,
) -> pd.Series:
    """With the arguments that pandas has. `na` is the answer for a missing cell."""
    wanted = pat if isinstance(pat, list) else [pat]
    if not (all(isinstance(text, str) for text in wanted) and isinstance(case, bool) and isinstance(regex, bool)):
        raise TypeError
    if values.dtype.kind != "O":
        raise Mismatch(values, "does not hold text. Compare it with ==, < or >")
    if not isinstance(values.dtype, pd.StringDtype):
        values = pd.Series(as_ids(values), values.index, dtype="string", name=values.name)
    found = reduce(operator.or_, (_matches(values, test, text, case=case, regex=regex) for text in wanted))
    return found if na is None else found.fillna(na)


def _matches(cells: pd.Series, test: str, text: str, *, case: bool, regex: bool) -> pd.Series:
    if test == "contains":
        if is_pattern := regex and re.escape(text) != text:
            _check_pattern(text, int(cells.str.len().max()) if cells.count() else 0)
        with warnings.catch_warnings(action="ignore"):  # pandas remarks on a pattern that has groups.
            found = cells.str.contains(text, case=case, regex=is_pattern)
    else:
        searched, end = (cells, text) if case else (cells.str.lower(), text.lower())
        found = searched.str.startswith(end) if test == "startswith" else searched.str.endswith(end)
    found = found.astype("boolean").mask(cells.isna())
    if not found.any() and found.count():
        verb = test.replace("with", " with")
        raise Mismatch(cells, f"has no value that {verb} {text!r}. It holds {some(cells.dropna().unique())}")
    return found


def _check_pattern(pattern: str, longest: int) -> None:
    """Python's matcher backtracks. `longest` is the length of the longest cell."""
    outline = re.sub(CHARACTER, ".", pattern.removeprefix("(?i)"))
    is_plain = not re.search(r"[()\\]", re.sub(PLAIN_GROUP, ".", outline))
    # The matcher may try every start, every length of each repeat, and every choice in each group.
    repeats = len(re.findall(r"[*+{]", re.sub(FIXED_COUNT, "", outline)))
    choices = [group.count("|") + 1 for group in re.findall(PLAIN_GROUP, outline)]
    steps = (longest + 1) ** (1 + repeats) * 2 ** outline.replace("(?:", "").count("?") * math.prod(choices)
    advice = "or add regex=False to look for the text itself."
    if not is_plain or steps > MOST_STEPS:
        raise InputError(
            f"The pattern {pattern!r} could take too long to match. Write it with fewer repeats and without "
            f"lookarounds, back references or nested or repeated groups, {advice}"
        )
    try:
        re.compile(pattern)
    except re.error as error:
        raise InputError(f"The pattern {pattern!r} is no regular expression: {error}. Correct it, {advice}") from error
