"""The studies' tables in the manual."""

import re

BETWEEN_MARKS = re.compile(r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def markdown(header, rows):
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def rewrite_tables(page, table):
    """`table(name)` gives what belongs between the marks of that name."""
    page.write_text(BETWEEN_MARKS.sub(lambda found: f"{found[1]}\n{table(found[2])}\n{found[3]}", page.read_text()))
