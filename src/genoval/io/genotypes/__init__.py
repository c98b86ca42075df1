"""Genotype files. The suffix picks the reader; each reads in blocks and packs calls as it goes."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from genoval.common.errors import InputError, check_choice, some
from genoval.common.progress import progress
from genoval.io.decoding import Decoder
from genoval.io.files import FilePath, beside, format_suffix, input_file
from genoval.io.genotypes.blocks import join_markers
from genoval.io.genotypes.matrix import read_matrix_rds, read_matrix_text
from genoval.io.genotypes.missing_calls import Codes, MissingCalls
from genoval.io.genotypes.plink import read_bed, read_pgen, write_bed
from genoval.io.genotypes.snp_text import is_snp_text, read_snp_text
from genoval.io.genotypes.vcf import read_vcf
from genoval.relationships.genotypes import Genotypes, checked_ploidy

__all__ = ["read_genotypes", "write_bed"]

MAIN_SUFFIX = {".bim": ".bed", ".fam": ".bed", ".pvar": ".pgen", ".psam": ".pgen"}
BYPRODUCTS = (".log", ".nosex", ".tbi", ".csi", ".pgi", ".zst")
CONVERT_FIRST = {
    ".ped": "plink2 --pedmap NAME --make-bed",
    ".tped": "plink2 --tfile NAME --make-bed",
    ".bgen": "plink2 --bgen FILE ref-first --sample FILE --make-pgen",
    ".xlsx": "saving it as CSV",
}


def read_genotypes(
    path: FilePath | Iterable[FilePath],
    *,
    markers_in: Literal["rows", "columns"] | None = None,
    xref: FilePath | bool = False,
    missing: Codes = (),
    encoding: str | None = None,
    ploidy: int | None = None,
) -> Genotypes:
    """Read PLINK .bed, .pgen or .raw, VCF or BCF, BLUPF90's SNP text, or a matrix in a text or .rds file.

    A list of paths, or a pattern such as "chr*.bed", joins the markers of files with the same individuals.

    markers_in: "rows" or "columns", for a matrix whose labels do not show it.
    xref: for BLUPF90's SNP text, take the renumbered ids from this file, or with True from its _XrefID.
    missing: codes for a missing call, such as -9 or "--". A number from 0 to the ploidy is always a genotype.
    encoding: of the file and its companions, if they are not UTF-8, UTF-16 or Windows-1252.
    ploidy: the most copies of an allele, if that is not 2. For a matrix or a VCF.
    """
    if markers_in is not None:
        check_choice("markers_in", markers_in, ("rows", "columns"))
    given = [path] if isinstance(path, str | os.PathLike) else list(path)
    paths = list(dict.fromkeys(file for pattern in given for file in _expand(Path(pattern).expanduser())))
    if not paths:
        raise InputError("No genotype file was given.")
    decoder, parts = Decoder(encoding), {}
    for file in paths if len(paths) == 1 else progress("Reading genotypes", paths):
        codes = MissingCalls(missing, checked_ploidy(ploidy))
        parts[file] = _read(input_file(file), markers_in, xref, codes, decoder)
        if parts[file].ploidy != codes.ploidy:
            raise InputError(f"The format of {file} holds only diploids. For ploidy {ploidy}, give a matrix or a VCF.")
        codes.refuse_lost_homozygotes(parts[file], file)
    genotypes = parts[paths[0]] if len(paths) == 1 else join_markers(parts)
    genotypes.encoding = decoder.other_than_utf8
    return genotypes


def _expand(path: Path) -> list[Path]:
    """The files that a name, a PLINK prefix or a pattern stands for, with chromosome 2 before 10."""
    found = [file for file in (path, Path(f"{path}.bed"), Path(f"{path}.pgen")) if os.path.isfile(file)][:1]
    if not found:
        names = sorted(glob.glob(str(path)), key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))
        found = [Path(name) for name in names if not name.lower().endswith((*BYPRODUCTS, "_xrefid"))]
    return [beside(f, MAIN_SUFFIX[f.suffix.lower()]) if f.suffix.lower() in MAIN_SUFFIX else f for f in found or [path]]


def _read(
    path: Path, markers_in: str | None, xref: FilePath | bool, missing: MissingCalls, decoder: Decoder
) -> Genotypes:
    suffix = format_suffix(path)
    if suffix in CONVERT_FIRST:
        raise InputError(
            f"Genotypes in {some([suffix])} files are not read. Convert {path} by {CONVERT_FIRST[suffix]}."
        )
    if suffix == ".bed":
        return read_bed(path, decoder)
    if suffix == ".pgen":
        return read_pgen(path, decoder)
    if suffix in (".vcf", ".bcf"):
        return read_vcf(path, missing, decoder)
    if suffix == ".rds":
        return read_matrix_rds(path, markers_in, missing, decoder)
    if is_snp_text(path, decoder):
        return read_snp_text(path, xref, missing, decoder)
    return read_matrix_text(path, markers_in, missing, decoder)
