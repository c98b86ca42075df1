"""Labelled matrices of allele counts: delimited text, PLINK's .raw, and .rds."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from genoval.common.arrays import Floats
from genoval.common.column_names import ID_NAMES, INDIVIDUAL, plain_name
from genoval.common.errors import InputError, some
from genoval.common.ids import as_ids, unique_ids
from genoval.io.cells import id_texts
from genoval.io.decoding import Decoder
from genoval.io.genotypes.blocks import from_individuals, from_markers, numbered_markers
from genoval.io.genotypes.missing_calls import MissingCalls
from genoval.io.genotypes.orientation import check_orientation, mostly
from genoval.io.labelled import MatrixText, as_number
from genoval.io.plink_ids import plink_ids
from genoval.io.rds import read_rds
from genoval.relationships.genotypes import Genotypes, as_genotypes

RAW_COLUMNS = {"IID", "PAT", "MAT", "SEX", "PHENOTYPE"}
TRAW_COLUMNS = {"chr": "chromosome", "pos": "position", "counted": "counted_allele", "alt": "other_allele"}
MARKER = ("marker", "markers", "markerid", "markername", "snp", "snpid", "snpname", "rs", "rsid", "locus", "variant")
# Columns that describe a row and are no genotypes, although some (sex, chromosome) could pass for them.
ABOUT_MARKERS = {"chr", "chrom", "chromosome", "pos", "position", "bp", "cm", "ref", "alt", "counted", "alleles"}
ABOUT_INDIVIDUALS = ID_NAMES | {"pat", "mat", "sex", "phenotype", "family", "generation", "herd", "breed"}
MARKER_NAME = re.compile(r"(?i)(rs|snp|marker|mrk|locus|chr|AX-|ARS-|Hapmap|Bovine|BT[AB]-)[\w.:-]*\d.*|\w+:\d+.*")


def read_matrix_text(path: Path, markers_in: str | None, missing: MissingCalls, decoder: Decoder) -> Genotypes:
    with decoder.open(path) as stream:
        text = MatrixText(stream, path, missing.texts)
        head = [[row[0], *("NA" if cell in missing.texts else cell for cell in row[1:])] for row in text.head]
        header = text.take_header() if _is_header(head[0], text.width, missing.ploidy) else None
        names = header or ["", *numbered_markers(text.width - 1)]
        label, stated = _label_column(names, [row[0] for row in text.head], markers_in)
        if stated == "rows" and header is None:
            raise InputError(f"{path} has markers in rows, and no ids above them. Add a header of ids.")
        others = _described_columns(names, head[-len(text.head) :], label, stated, path)
        labels = sorted({label, *others})
        columns = [name for position, name in enumerate(names) if position not in labels]
        described: list[list[str]] = []

        def rows() -> Iterator[tuple[str, Floats]]:
            # Until all are read, it is not known whether the ids need their families.
            parts = [labels.index(position) for position in (*_family_column(names, label), label)]
            for cells, values in text.rows(labels, columns):
                described.append(cells)
                yield "_".join(cells[part] for part in parts), missing.blank(values)

        if stated == "rows":
            genotypes = from_markers(
                (({"marker": name}, values) for name, values in rows()), columns, path, missing.ploidy
            )
        else:
            genotypes = from_individuals(rows(), pd.DataFrame({"marker": columns}), path, missing.ploidy)
    genotypes = _labelled(genotypes, pd.DataFrame(described, columns=labels), names, label, stated, path)
    headed_as_ids = plain_name(names[label]) in INDIVIDUAL
    if stated != "rows" and set(genotypes.ids) <= set(map(str, range(missing.ploidy + 1))) and not headed_as_ids:
        raise InputError(f"The first column of {path} holds genotypes. Put the ids before them.")
    if not stated:
        check_orientation(genotypes, path, has_header=header is not None, headed_as_ids=headed_as_ids)
    return genotypes


def read_matrix_rds(path: Path, markers_in: str | None, missing: MissingCalls, decoder: Decoder) -> Genotypes:
    frame = read_rds(path, encoding=decoder.encoding)
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise InputError(f"{path} is not a matrix or data frame with ids. Set its dimnames, and save it again.")
    names, has_header = [str(name) for name in frame.columns], not isinstance(frame.columns, pd.RangeIndex)
    if not isinstance(frame.index, pd.RangeIndex):
        frame, names = frame.reset_index(names="", allow_duplicates=True), ["", *names]
    label, stated = _label_column(names, [str(cell) for cell in frame.iloc[:12, 0]], markers_in)
    if names[label] and plain_name(names[label]) not in (*INDIVIDUAL, *MARKER) and frame.dtypes.iloc[0].kind in "fiu":
        raise InputError(f"{path} has no row names and no id column. Set its row names, and save it again.")
    others = _described_columns(names, [], label, stated, path)
    values = frame.iloc[:, [p for p in range(len(names)) if p != label and p not in others]]
    described = frame.set_axis(range(len(names)), axis=1)[sorted({label, *others})]
    if stated == "rows":
        values = values.set_axis(frame.iloc[:, label].to_numpy()).T
        values.index = id_texts(values.index, str(path))
    else:
        values.index = _ids(described, names, label, path)
    genotypes = as_genotypes(missing.blank_frame(values), str(path), missing.ploidy)
    genotypes = _labelled(genotypes, described, names, label, stated, path)
    if not stated:
        check_orientation(genotypes, path, has_header=has_header, headed_as_ids=plain_name(names[label]) in INDIVIDUAL)
    return genotypes


def _labelled(
    genotypes: Genotypes, described: pd.DataFrame, names: list[str], label: int, markers_in: str | None, path: Path
) -> Genotypes:
    """With what PLINK's columns and names say of ids and alleles. `described` has those columns, by position."""
    ids, markers = genotypes.ids, genotypes.markers
    if markers_in == "rows":
        found = {TRAW_COLUMNS.get(plain_name(names[position])): column for position, column in described.items()}
        # REF and ALT alone do not say which allele is counted.
        if "counted_allele" in found:
            markers = markers.assign(**{name: as_ids(column) for name, column in found.items() if name})
            markers["position"] = pd.to_numeric(markers["position"], errors="coerce")
    elif _family_column(names, label):
        ids = unique_ids(_ids(described, names, label, path), str(path))
    if _is_raw(names):
        markers = markers.assign(**_raw_markers(list(markers["marker"]), path))
    return Genotypes(ids, markers, genotypes.packed, genotypes.values, ploidy=genotypes.ploidy)


def _family_column(names: list[str], label: int) -> list[int]:
    """The position of FID, if there is one and the rows are named by IID."""
    plain = [plain_name(name) for name in names[: label + 3]]
    return [plain.index("fid")] if plain[label] == "iid" and "fid" in plain else []


def _ids(described: pd.DataFrame, names: list[str], label: int, path: Path) -> pd.Index:
    families = next((list(as_ids(described[position])) for position in _family_column(names, label)), None)
    return plink_ids(families, list(described[label]), path)


def _is_raw(names: list[str]) -> bool:
    return {name.removeprefix("#") for name in names[:8]} >= RAW_COLUMNS


def _is_header(row: list[str], width: int, ploidy: int) -> bool:
    if len(row) != width or not row[0] or plain_name(row[0]) in (*INDIVIDUAL, *MARKER):
        return True
    # Names differ from each other, and most are no genotypes. Markers numbered 1, 2, 3, ... qualify.
    numbers = [as_number(cell) for cell in row[1:1000]]
    return 2 * len(set(row)) > len(row) and 2 * sum(n is None or n > ploidy for n in numbers) > len(numbers)


def _label_column(names: list[str], first_cells: list[str], markers_in: str | None) -> tuple[int, str | None]:
    """The column that names the rows, and where the markers are if anything says so."""
    plain = [plain_name(name) for name in names]
    marker, individual = (next((plain.index(s) for s in known if s in plain), None) for known in (MARKER, INDIVIDUAL))
    label = next((position for position in (marker, individual) if position is not None), 0)
    if markers_in:
        return label, markers_in
    if marker is not None or {"chr", "chrom", "chromosome"}.intersection(plain[:10]):
        return label, "rows"
    if mostly(MARKER_NAME, names[-12:]) or _is_raw(names):
        return label, "columns"
    return label, "rows" if label == 0 and mostly(MARKER_NAME, first_cells) else None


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
