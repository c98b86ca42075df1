"""The regular expressions of `str.contains`: those that cannot keep Python's backtracking matcher busy for long."""

import math
import re

from genoval.common.errors import InputError

# What matches one character, or a place: an escape other than a back reference, or a class.
CHARACTER = r"\\[^1-9]|\[\^?+\]?+(?:[^\]\\]|\\.)*+\]"
FIXED_COUNT = r"\{\d{1,3}\}"
# One that is not repeated, and has no group or other extension inside.
PLAIN_GROUP = r"\((?:\?:)?+(?!\?)[^()]*\)(?![*+{])"
MOST_STEPS = 10**7


def compiled(pattern: str, longest: int, *, case: bool) -> re.Pattern[str]:
    """`longest` is the length of the longest text that it will search."""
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
        return re.compile(pattern, re.NOFLAG if case else re.IGNORECASE)
    except re.error as error:
        raise InputError(f"The pattern {pattern!r} is no regular expression: {error}. Correct it, {advice}") from error
