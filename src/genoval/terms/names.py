"""Column names in the text of a formula or a rule, swapped for aliases that Python's parsers can read."""

import re
from collections.abc import Callable, Collection

ALIAS = re.compile(r"\bv(\d+)_\b")
STRING = r"""r?"(?:[^"\\]|\\.)*+"|r?'(?:[^'\\]|\\.)*+'"""
# A string, a number or a logical option; a `quoted name`; or a plain name, with the ( or = that makes it no column.
# R's names may have dots, and may be Python's keywords.
TOKEN = re.compile(
    rf"(?:{STRING}|\.?\d[\w.]*|(?<![=!<>])=\s*(?:T|F|True|False)\b)|`(?P<quoted>[^`]+)`"
    r"|(?P<plain>(?:[^\W\d]|\.)[\w.]*+)(?=\s*(?P<next>\(|=(?!=))?)"
)

# All that may follow a column and a dot.
MISSING_TESTS = ("isna", "isnull", "notna", "notnull")
SUMMARIES = ("mean", "median", "min", "max", "quantile")
TEXT_TESTS = ("startswith", "endswith", "contains")
DATE_PARTS = ("year", "month")
METHODS = (*MISSING_TESTS, "isin", "between", "abs", *SUMMARIES, *(f"str.{test}" for test in TEXT_TESTS))

_DATE_PART = rf"\.dt\.(?:{'|'.join(DATE_PARTS)})"
ENDING = re.compile(rf"{_DATE_PART}$")
CALLED_ENDING = re.compile(rf"(?:{_DATE_PART})?\.(?:{'|'.join(map(re.escape, METHODS))})$")


def outside_strings(change: Callable[[str], str], text: str) -> str:
    pieces = re.split(f"({STRING})", text)
    pieces[::2] = map(change, pieces[::2])
    return "".join(pieces)


class Aliases:
    """Swaps the column names in R text for plain aliases, and back. `words` are part of the language, not names."""

    def __init__(self, words: Collection[str] = ()) -> None:
        self.names: list[str] = []
        self.words = {"in", "TRUE", "FALSE", *words}

    def hide(self, text: str) -> str:
        return outside_strings(
            lambda code: re.sub(r"\bas\.(?=\w+\s*\()", "as_", code).replace("^", "**"), TOKEN.sub(self._hidden, text)
        )

    def _hidden(self, token: re.Match[str]) -> str:
        if token["quoted"]:
            return self._alias(token["quoted"])
        word = token["plain"]
        if word is None or word in self.words:
            return token[0]
        if ending := (CALLED_ENDING if token["next"] == "(" else ENDING).search(word):
            name = word[: ending.start()]
            return (name and self._alias(name)) + ending[0]
        return word if token["next"] else self._alias(word)

    def _alias(self, name: str) -> str:
        if name not in self.names:
            self.names.append(name)
        return f"v{self.names.index(name)}_"

    def show(self, text: str, quote: str = "") -> str:
        def shown(code: str) -> str:
            code = re.sub(r"\s*\*\*\s*", "^", code).replace("as_", "as.")
            code = re.sub(r"(?<=\w)=(?!=)\s*", " = ", code)
            return ALIAS.sub(lambda alias: quote + self.names[int(alias[1])] + quote, code)

        return outside_strings(shown, text.strip())

    def quoted(self, text: str) -> str:
        """As `show`, with backticks around the names, so that it can be read again."""
        return self.show(text, "`")

    def used_in(self, text: str) -> list[str]:
        return [self.names[int(number)] for number in ALIAS.findall(re.sub(STRING, "''", text))]
