"""From the text of a column to ids, numbers, dates or words.

Patterns run once over a column's values, joined by line ends: many times quicker than once a cell.
"""

import re
import unicodedata
from collections.abc import Collection
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from genoval.common.errors import InputError
from genoval.common.ids import as_ids
from genoval.terms.columns import ZONE
from genoval.terms.missing_codes import MISSING

_EXPONENT = r"(?:[eEdD][+-]?+[0-9]++)?+"
NUMBER_WITH = {
    ".": rf"[+\-−]?+(?:(?:[0-9]++\.?+[0-9]*+|\.[0-9]++){_EXPONENT}(?![0-9, '’])"
    r"|[1-9][0-9]{0,2}(?:[, '’][0-9]{3})++(?:\.[0-9]*+)?+)",
    ",": rf"[+\-−]?+(?:(?:[0-9]++,?+[0-9]*+|,[0-9]++){_EXPONENT}(?![0-9. '’])"
    r"|[1-9][0-9]{0,2}(?:[. '’][0-9]{3})++(?:,[0-9]*+)?+)",
}
TO_PYTHON = {".": str.maketrans("dD−", "ee-", ", '’"), ",": str.maketrans("dD−,", "ee-.", ". '’")}
NUMBER = re.compile("|".join(NUMBER_WITH.values()))
PLAIN_WHOLE = r"-?+(?:0|[1-9][0-9]{0,14}+)"
# Ids that would come back changed: 007, more digits than a double holds, 1E5 and 276 123 456.
FRAGILE = r"0[0-9]++|[0-9]{16,}+|[0-9]++[eEdD][0-9]++|[0-9]{1,3}+(?:[. ][0-9]{3}){2,}+"
R_EXPONENT = r"[1-9](?:\.[0-9]++)?+e\+(?:0[0-9]|1[0-4])"
ROUNDED = r"[0-9](?:[.,][0-9]++)?+(?:E\+[0-9]++|e\+(?:1[5-9]|[2-9][0-9]))"

_TIME = r"(?:[T ][0-9]{1,2}:[0-9:.]++ ?(?:Z|UTC|[AP]M|[+-][0-9:]++)?)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+"
YEAR_FIRST = r"[12][0-9]{3}[-/.][0-9]{1,2}[-/.][0-9]{1,2}" + _TIME
YEAR_LAST = r"[0-9]{1,2}[-/.][0-9]{1,2}[-/.][12][0-9]{3}"
MONTH_NAMED = rf"(?:[0-9]{{1,2}}[- /]?{_MONTH}[- /]?|{_MONTH} [0-9]{{1,2}},? )[12][0-9]{{3}}" + _TIME
SHORT_YEAR = rf"[0-9]{{1,2}}[-/.](?:[0-9]{{1,2}}|{_MONTH})[-/.][0-9]{{2}}"
DATE = re.compile(f"{YEAR_FIRST}|{YEAR_LAST}{_TIME}|{MONTH_NAMED}|{SHORT_YEAR}{_TIME}")


class Ambiguous(Exception):
    """A column has two readings. The message gives a value and the remedy."""


def tidy(cell: str) -> str:
    """A cell without surrounding blanks, with one spelling of accents, and without `write_table`'s guard."""
    cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ").replace("\u202f", " ").strip()
    if not cell.isascii() and NUMBER.fullmatch(narrow := unicodedata.normalize("NFKC", cell)) and max(cell) >= "０":
        return narrow  # Full-width digits.
    return cell[1:] if re.match(r"'+[=+\-@]", cell) else cell


class Column:
    """The cells of one column, as the values that are not missing, with those that repeat often held once."""

    def __init__(self, cells: Any, missing: Collection[str] = ()) -> None:
        values = np.asarray(cells, dtype=object)
        # Finding the repeats saves nothing where there are few, as among ids.
        sample = values[:: len(values) // 10_000 + 1]
        if len(set(sample)) > 0.9 * len(sample):
            self.codes = np.arange(len(values))
        else:
            self.codes, values = pd.factorize(values)
        joined = "\0".join(values)
        if not joined.isascii() or any(mark in joined for mark in " \t\n'"):
            values = np.array([tidy(value) for value in values], dtype=object)
        self.present = ~np.fromiter(map(MISSING.union(missing).__contains__, values), bool, len(values))
        self.values = values[self.present]
        self.joined = "\n".join(self.values) + "\n"
        self.missing = missing

    def all_are(self, pattern: str) -> bool:
        one_line_each = self.joined.count("\n") == len(self.values)
        return one_line_each and bool(re.fullmatch(rf"(?:(?:{pattern})\n)*+", self.joined))

    def find(self, pattern: str) -> str | None:
        found = re.search(rf"\n({pattern})\n", "\n" + self.joined)
        return found[1] if found else None

    def mostly(self, pattern: re.Pattern[str]) -> bool:
        sample = self.values[:: len(self.values) // 200 + 1]
        return 2 * sum(bool(pattern.fullmatch(value)) for value in sample) > len(sample)

    def spread(self, converted: Any) -> pd.Series:
        """One value per cell, from one for each of `values`."""
        positions = np.where(self.present, np.cumsum(self.present) - 1, -1)[self.codes]
        return pd.Series(pd.Series(converted).array.take(positions, allow_fill=True))

    @cached_property
    def is_whole(self) -> bool:
        return self.all_are(PLAIN_WHOLE)

    @cached_property
    def decimal_marks(self) -> list[str]:
        """The decimal marks with which every value is a number."""
        return [mark for mark, number in NUMBER_WITH.items() if self.is_whole or self.all_are(number)]

    def differs_by_zeros(self) -> bool:
        """Whether it has values such as 12.1 and 12.10, which are two trees of a family but one number."""
        if "0\n" not in self.joined or not any(mark in self.joined for mark in ".,"):
            return False
        return not set(self.values).isdisjoint(re.findall(r"(?m)^([0-9]+[.,][0-9]*[1-9])0+$", self.joined))

    def counts_after_the_mark(self) -> bool:
        """Whether 2020.1 and 2020.10 are both here, as months are. A value such as 3.05 shows true decimals."""
        return not re.search(r"[.,]0[0-9]", self.joined) and self.differs_by_zeros()

    @cached_property
    def labels(self) -> pd.Series:
        """Text, in which numbers that R, pandas or Fortran respelled (1e+05, 12.0) are whole again."""
        values: Any = self.values
        if "+" in self.joined:
            values = [_whole(value) if re.fullmatch(R_EXPONENT, value) else value for value in values]
        if self.all_are(rf"{PLAIN_WHOLE}[.,]0*+"):
            values = [value.rstrip("0")[:-1] for value in values]
        return self.spread(values)

    def as_ids(self, source: str) -> pd.Series:
        if "+" in self.joined and (rounded := self.find(ROUNDED)):
            raise InputError(
                f"The id {rounded!r} in {source} was rounded when it was saved as a number. "
                "Export the ids again as text."
            )
        return self.labels

    def typed(self, source: str, decimal: str | None, dates: str | None) -> pd.Series:
        """Numbers, dates or truth values where every cell is one; otherwise text."""
        if len(self.values) == 0:
            return self.spread(np.empty(0))
        if self.is_whole:
            return self._numbers(self.values.astype(np.int64))
        if self.counts_after_the_mark() and self.decimal_marks:
            return self.spread([value.replace(",", ".") for value in self.values])
        if self.all_are(rf"{FRAGILE}|{PLAIN_WHOLE}|{R_EXPONENT}") and self.find(FRAGILE):
            return self.as_ids(source)
        if self.decimal_marks:
            return self._decimals(decimal)
        if self.all_are("(?i:true|false)"):
            truth = self.spread(pd.array([value.lower() == "true" for value in self.values], dtype="boolean"))
            return truth if truth.hasnans else truth.astype(bool)
        if self.mostly(DATE):
            return self.spread(self._dates(dates))
        if self.mostly(NUMBER):
            # With a stray word they stay text, spelled so that a model sees numbers and refuses the column.
            comma = re.compile(r"-?[0-9.]*,[0-9]+")
            return self.spread([v.translate(TO_PYTHON[","]) if comma.fullmatch(v) else v for v in self.values])
        return self.spread(self.values)

    def _decimals(self, decimal: str | None) -> pd.Series:
        if len(self.decimal_marks) == 1:
            decimal = self.decimal_marks[0]
        elif decimal is None and ("." in self.joined or "," in self.joined):
            raise Ambiguous(
                f"the mark in {self.find('.*[.,].*')!r} may set off decimals or thousands. "
                'Pass decimal="." or decimal=",", or save the numbers without thousands marks'
            )
        return self._numbers(np.array(self.joined.translate(TO_PYTHON[decimal or "."]).split(), dtype=float))

    def _numbers(self, numbers: Any) -> pd.Series:
        # The code -9 also stands for -9.00.
        codes = pd.to_numeric(pd.Series(list(self.missing), dtype=object), errors="coerce")
        coded = np.isin(numbers, codes)
        return self.spread(np.where(coded, np.nan, numbers) if coded.any() else numbers)

    def _dates(self, given: str | None) -> pd.DatetimeIndex:
        values: Any = self.values
        if self.all_are(f"{YEAR_FIRST}|{MONTH_NAMED}"):
            formats = ["mixed"]
        elif given:
            formats = [given]
        else:
            values = [re.sub(r"[-.]", "/", value) for value in self.values]
            formats = [day + time for day in ("%d/%m/%Y", "%m/%d/%Y") for time in ("", " %H:%M", " %H:%M:%S")]
        values = [re.sub(ZONE, r"\1", value) for value in values]  # a time stays on the day that was written
        readings = [pd.to_datetime(values, format=form, errors="coerce", utc=True) for form in formats]
        valid = [reading for reading in readings if not reading.hasnans]
        if not valid:
            stray = self.values[min(readings, key=lambda reading: reading.isna().sum()).isna()][0]
            problem = f"{stray!r} is not a date with a day, a month and a four-digit year like the others"
        elif not valid[0].equals(valid[-1]):
            problem = f"{self.values[valid[0] != valid[-1]][0]!r} may have the day or the month first"
        else:
            return valid[0].tz_localize(None)
        raise Ambiguous(
            f'{problem}. Write the dates as 2024-01-31, or pass a format such as dates="%d/%m/%Y" '
            "(or text= if they are codes)"
        )


def id_texts(labels: Any, source: str) -> pd.Index:
    """Labels as ids, by the rules for a table's id column, so that they match in every file."""
    return as_ids(Column(as_ids(labels).fillna("")).as_ids(source))


def _whole(number: str) -> str:
    value = Decimal(number)
    return str(int(value)) if value == int(value) else number
