"""Labelled matrices of allele counts: delimited text, PLINK's .raw, and .rds."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genoval.common.errors import InputError, some
from genoval.io.cells import id_texts
from genoval.io.decoding import Decoder
from genoval.io.genotypes.blocks import from_individuals, from_markers, numbered_markers
from genoval.io.genotypes.missing_calls import MissingCalls
from genoval.io.labelled import MatrixText, as_number
from genoval.io.layout import ID_NAMES, INDIVIDUAL, plain_name
from genoval.io.rds import read_rds
from genoval.relationships.genotypes import Genotypes, as_genotypes

RAW_HEADER = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
MARKER = ("marker", "markers", "markerid", "markername", "snp", "snpid", "snpname", "rs", "rsid", "locus", "variant")
# Columns that describe a row and are no genotypes, although some (sex, chromosome) could pass for them.
ABOUT_MARKERS = {"chr", "chrom", "chromosome", "pos", "position", "bp", "cm", "ref", "alt", "counted", "alleles"}
ABOUT_INDIVIDUALS = ID_NAMES | {"pat", "mat", "sex", "phenotype", "family", "generation", "herd", "breed"}
MARKER_NAME = re.compile(r"(?i)(rs|snp|marker|mrk|locus|chr|AX-|ARS-|Hapmap|Bovine|BT[AB]-)[\w.:-]*\d.*|\w+:\d+.*")


def read_matrix_text(path: Path, markers_in: str | None, missing: MissingCalls, decoder: Decoder) -> Genotypes:
    with decoder.open(path) as stream:
        text = MatrixText(stream, path, missing.texts)
        head = [[row[0], *("NA" if cell in missing.texts else cell for cell in row[1:])] for row in text.head]
        header = text.take_header() if _is_header(head[0], text.width) else None
        names = header or ["", *numbered_markers(text.width - 1)]
        label, stated = _label_column(names, [row[0] for row in text.head], markers_in)
        if stated == "rows" and header is None:
            raise InputError(f"{path} has markers in rows, and no ids above them. Add a header of ids.")
        others = _described_columns(names, head[-len(text.head) :], label, stated, path)
        labels = sorted({label, *others})
        columns = [name for position, name in enumerate(names) if position not in labels]
        rows = ((cells[labels.index(label)], missing.blank(values)) for cells, values in text.rows(labels, columns))
        if stated == "rows":
            return from_markers((({"marker": name}, values) for name, values in rows), columns, path)
        markers = _raw_markers(columns, path) if names[:6] == RAW_HEADER else pd.DataFrame({"marker": columns})
        genotypes = from_individuals(rows, markers, path)
    if set(genotypes.ids) <= {"0", "1", "2"} and plain_name(names[label]) not in INDIVIDUAL:
        raise InputError(f"The first column of {path} holds genotypes. Put the ids before them.")
    return genotypes if stated else _checked_orientation(genotypes, path)


def read_matrix_rds(path: Path, markers_in: str | None, missing: MissingCalls, decoder: Decoder) -> Genotypes:
    frame = read_rds(path, encoding=decoder.encoding)
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise InputError(f"{path} is not a matrix or data frame with ids. Set its dimnames, and save it again.")
    names = [str(name) for name in frame.columns]
    if not isinstance(frame.index, pd.RangeIndex):
        frame, names = frame.reset_index(names="", allow_duplicates=True), ["", *names]
    label, stated = _label_column(names, [str(cell) for cell in frame.iloc[:12, 0]], markers_in)
    if names[label] and plain_name(names[label]) not in (*INDIVIDUAL, *MARKER) and frame.dtypes.iloc[0].kind in "fiu":
        raise InputError(f"{path} has no row names and no id column. Set its row names, and save it again.")
    others = _described_columns(names, [], label, stated, path)
    values = frame.iloc[:, [p for p in range(len(names)) if p != label and p not in others]]
    values.index = frame.iloc[:, label].to_numpy()
    values = values.T if stated == "rows" else values
    values.index = id_texts(values.index, str(path))
    genotypes = as_genotypes(missing.blank_frame(values), str(path))
    return genotypes if stated else _checked_orientation(genotypes, path)


def _is_header(row: list[str], width: int) -> bool:
    if len(row) != width or not row[0] or plain_name(row[0]) in (*INDIVIDUAL, *MARKER):
        return True
    # Names differ from each other, and most are no genotypes. Markers numbered 1, 2, 3, ... qualify.
    numbers = [as_number(cell) for cell in row[1:1000]]
    return 2 * len(set(row)) > len(row) and 2 * sum(n is None or n > 2 for n in numbers) > len(numbers)


def _label_column(names: list[str], first_cells: list[str], markers_in: str | None) -> tuple[int, str | None]:
    """The column that names the rows, and where the markers are if anything says so."""
    plain = [plain_name(name) for name in names]
    marker, individual = (next((plain.index(s) for s in known if s in plain), None) for known in (MARKER, INDIVIDUAL))
    label = next((position for position in (marker, individual) if position is not None), 0)
    if markers_in:
        return label, markers_in
    if marker is not None or {"chr", "chrom", "chromosome"}.intersection(plain[:10]):
        return label, "rows"
    if _are_markers(names[-12:]) or names[:6] == RAW_HEADER:
        return label, "columns"
    return label, "rows" if label == 0 and _are_markers(first_cells) else None


def _are_markers(labels: Sequence[str]) -> bool:
    return 2 * sum(bool(MARKER_NAME.fullmatch(label)) for label in labels) > len(labels)


def _described_columns(
    names: list[str], head: list[list[str]], label: int, markers_in: str | None, path: Path
) -> set[int]:
    """Positions of the columns beside the labels that hold no genotypes."""
    known = ABOUT_MARKERS | {"id"} if markers_in == "rows" else ABOUT_INDIVIDUALS
    rows = [row for row in head if len(row) == len(names)]
    described = {position for position, name in enumerate(names) if not name or plain_name(name) in known}
    described -= {
        position for position in described if position and not names[position] and any(r[position] for r in rows)
    }
    words = {cell for cell in {cell for row in rows for cell in row} if as_number(cell) is None}
    wordy = (
        {p for p in range(len(names)) if len(rows) > 1 and all(row[p] in words for row in rows)} - described - {label}
    )
    # If most columns are words, they are alleles such as AB, and the reader of rows says so.
    if wordy and 2 * len(wordy) < len(names) - len(described) and not any(map(_is_call, (rows[0][p] for p in wordy))):
        warnings.warn(
            f"Columns of text in {path} were left out: {some(names[p] for p in sorted(wordy))}.", stacklevel=2
        )
        described |= wordy
    return described


def _is_call(cell: str) -> bool:
    return bool(re.fullmatch(r"[ABCGT01.-][/|]?[ABCGT01.-]", cell))


def _raw_markers(names: list[str], path: Path) -> pd.DataFrame:
    """PLINK names a column MARKER_ALLELE, or MARKER_ALLELE(/OTHER) with include-alt."""
    parts: Any = pd.Series(names, dtype=object).str.extract(r"^(.*)_([^_(]*)(?:\(/(.*)\))?$")
    parts.columns = ["marker", "counted_allele", "other_allele"]
    if (parts["counted_allele"] == "HET").any():
        raise InputError(f"{path} has dominance columns (_HET). Write it again with --export A.")
    return parts.assign(marker=parts["marker"].fillna(pd.Series(names, dtype=object)))


def _checked_orientation(genotypes: Genotypes, path: Path) -> Genotypes:
    """Allele frequencies differ between markers far more than mean counts do between individuals."""
    if min(genotypes.shape) < 20:
        return genotypes
    individuals, markers = (np.linspace(0, size - 1, min(size, 300), dtype=int) for size in genotypes.shape)
    sample = pd.DataFrame(genotypes.dosages(individuals, markers))
    between_rows = sample.mean(axis=1).std()
    if between_rows > 0.2 and between_rows > 2 * sample.mean(axis=0).std():
        raise InputError(
            f"The rows of {path} ({some(genotypes.ids, 3)}) differ in their means as markers do, not as "
            'individuals do. Head their column with marker, or pass markers_in="rows" (or "columns").'
        )
    return genotypes
