"""Where the table is in a file: its separator, its header, and the titles above it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from genoval.common.column_names import ID_NAMES, plain_name
from genoval.io.cells import DATE, NUMBER, tidy
from genoval.terms.missing_codes import MISSING

BLANKS = " "
SEPARATORS = ("\t", ";", "|", ",", BLANKS)
SAMPLE_LINES = 200
MOST_TITLE_ROWS = 30
NUMBERED = re.compile(r"# ?[^\s,;|#]*\d")  # An id such as "# 12", which is no comment.


def split_lines(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """The cells of each line. With BLANKS, any run of spaces and tabs separates."""
    if separator == BLANKS:
        lines = (line.replace("\t", " ").strip(" \n") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_separator(lines: list[str]) -> str:
    """The separator that cuts the most lines into the same number of cells."""
    if len(lines) > 3 and not lines[1].strip() and lines[3].strip():
        lines = lines[2:]  # A title, which may hold any marks.
    lines = [line for line in lines if line.strip() and not _is_marked(line)]

    def agreement(separator: str) -> float:
        try:
            widths = [len(row) for row in split_lines(lines, separator)]
        except csv.Error:  # A cell as long as a line of genotypes.
            return 0
        width, count = Counter(reversed(widths)).most_common(1)[0] if widths else (1, 0)
        short_header = width > 2 and widths[0] == width - 1
        return (count + short_header) / len(widths) if width > 1 else 0

    scores = {separator: agreement(separator) for separator in SEPARATORS}
    words = [word for line in lines[-MOST_TITLE_ROWS:] for word in line.split()[:100]]
    if scores[BLANKS] and all(NUMBER.fullmatch(word) and word[-1] != "," for word in words if "," in word):
        scores[","] = 0  # They are decimal commas.
    if any(score > 0.5 for separator, score in scores.items() if separator != BLANKS):
        scores[BLANKS] = 0  # Blanks inside cells must not hide a ragged line.
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    start: int  # The position of the first row of data.
    width: int


def find_layout(rows: list[list[str]], header: bool | None = None) -> Layout:
    """Find the header and the data among the first rows of a table. `header` says whether there is one."""
    filled = {
        position: [tidy(cell) for cell in row[:1000]]
        for position, row in enumerate(rows)
        if any(cell.strip() for cell in row)
    }
    if not filled:
        return Layout(None, len(rows), 0)
    widths = [len(rows[position]) for position, row in filled.items() if not _is_marked(row[0])]
    width = Counter(reversed(widths)).most_common(1)[0][0] if widths else len(rows[max(filled)])
    used = len({column for row in filled.values() for column, cell in enumerate(row[:width]) if cell})

    def is_dense(position: int) -> bool:
        row = filled[position]
        count = sum(map(bool, row)) + (not row[0] or len(rows[position]) == width - 1)
        return 2 * count > used and not (
            is_comment(rows[position], width) and ID_NAMES.isdisjoint(map(plain_name, row))
        )

    leading = [position for position in islice(filled, MOST_TITLE_ROWS) if is_dense(position)]
    found = None if header is False else _header_position(filled, leading, min(width, 1000), used)
    if found is None and header and leading:
        found = next((position for position in leading if len(rows[position]) >= width - 1), leading[0])
    if found is not None:
        names = [tidy(cell) for cell in rows[found]]
        return Layout(names[1:] if names[0] == "#" and len(names) > width else names, found + 1, width)
    # With no header above it, a sparse row may be a record. Only comments and titles are passed over.
    records = (p for p, row in filled.items() if not is_comment(rows[p], width))
    records = (p for p in records if p + 1 in filled or not _is_title(filled[p], len(rows[p]) == width))
    return Layout(None, next(records, len(rows)), width)


def _is_marked(text: str) -> bool:
    return text.startswith("#") and not NUMBERED.match(text)


def is_comment(row: list[str], width: int) -> bool:
    """Whether a row that starts with # is a remark, rather than a record whose id starts so."""
    first = row[0].strip()
    if first == "#" or first.startswith(("##", "sep=")):
        return True
    is_record = len(row) == width and (not _is_marked(first) or any(_is_value(cell.strip()) for cell in row))
    return first.startswith("#") and " " in first and not is_record


def _is_title(row: list[str], full_width: bool) -> bool:
    """Of a row above a blank one."""
    has_sentence = " " in row[0] or any(cell.endswith((",", ":")) for cell in row)
    is_prose = not full_width or (has_sentence and not any(_is_value(cell) and cell[-1] != "," for cell in row))
    return is_prose and not _is_code(row[0].split(" ")[0])


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or DATE.fullmatch(cell))


def _has_number(cell: str) -> bool:
    return any(map(_is_value, cell.split()))


def _is_code(cell: str) -> bool:
    return any(character.isdigit() for character in cell)


def _header_position(rows: dict[int, list[str]], leading: list[int], width: int, used: int) -> int | None:
    """The best header above the first record. A row of groups or of units may look like one too."""
    columns = [[row[c] for row in rows.values() if len(row) == width and row[c] not in MISSING] for c in range(width)]
    numeric = [c for c, cells in enumerate(columns) if 2 * sum(map(_is_value, cells[1:50])) > len(cells[1:50])]
    counts = Counter(cell for row in set(map(tuple, rows.values())) for cell in row)
    named = {p: sum(plain_name(cell) in ID_NAMES and counts[cell] == 1 for cell in rows[p]) for p in leading}
    surest = max((p for p in leading if named[p] and not any(map(_is_value, rows[p]))), default=0)
    ranks = {}
    for position in leading:
        row, known = rows[position], named[position]
        fits = abs(len(row) - width) <= 1
        attached = position + 1 in rows or position + 3 not in rows  # Or else every row has a blank below.
        if not (known or attached) and (len(row) != width or any(map(_has_number, row))):
            continue  # A title above a blank row.
        aligned = [""] * (width - len(row)) + row
        # R and pandas write no name above their row numbers.
        judged = [c for c in numeric if c or aligned[0]]
        words = sum(_is_name(aligned[c], columns[c], counts) for c in judged)
        all_words = not any(map(_is_value, row))
        above_count = not row[0] and all(row[1:]) and counts_rows(columns[0]) and not all(map(_is_value, row[1:]))
        if known or above_count or (2 * words > len(judged) and (all_words or words > 1)):
            ranks[position] = (fits, known, attached, sum(map(bool, row)))
        elif len(row) == width and sum(map(bool, row)) >= used - (not row[0]) and position >= surest:
            if not ranks and not judged and all_words and _stands_apart(row, columns, counts):
                return position
            break  # The first record.
    return max(ranks, key=ranks.__getitem__, default=None)


def counts_rows(labels: Sequence[object]) -> bool:
    return len(labels) > 0 and any(
        all(str(label) == str(n) for n, label in enumerate(labels, first)) for first in (0, 1)
    )


def _is_name(cell: str, column: list[str], counts: Counter[str]) -> bool:
    """A word above numbers, unless it is one of several ids among the zeros of unknown parents."""
    if cell in MISSING or _is_value(cell):
        return False
    others = (other for other in column[:50] if other != cell and not _is_value(other))
    return counts[cell] == 1 and not (_is_code(cell) and any(map(_is_code, others)))


def _stands_apart(row: list[str], columns: list[list[str]], counts: Counter[str]) -> bool:
    """In a table of words alone: no cell of the row comes again, and it is not numbered as the ids are."""
    if any(cell in MISSING or counts[cell] > 1 for cell in (row if row[0] else row[1:])):
        return False
    return not (_is_code(row[0]) and any(map(_is_code, columns[0][1:])))
