"""The public call for a genomic relationship, which also reads the genotypes if given their files."""

from collections.abc import Iterable, Sequence
from os import PathLike

import pandas as pd

from genoval.io.files import FilePath
from genoval.io.genotypes import read_genotypes
from genoval.relationships import genomic
from genoval.relationships.genomic import GenomicRelationship, PerMarker
from genoval.relationships.genotypes import Genotypes
from genoval.relationships.marker_coding import Method


def genomic_relationship(
    genotypes: Genotypes | pd.DataFrame | FilePath | Sequence[FilePath],
    *,
    method: Method = "vanraden",
    reference: Iterable[str | int] | None = None,
    weights: PerMarker | None = None,
    frequencies: PerMarker | None = None,
    min_maf: float = 0.0,
    min_call_rate: float = 0.0,
    bandwidth: float = 1.0,
    ploidy: int | None = None,
) -> GenomicRelationship:
    """The genomic relationships among all individuals that have at least one call.

    genotypes: a path, several or a pattern, as `read_genotypes` takes; what it returns; or a data frame of
        individuals by markers with ids as its index.
    method: vanraden, standardized, vanraden2, yang, qgg, dominance, heterozygosity or gaussian.
    reference: the ids from which centres, scales and filters are learned; by default everyone.
    weights, frequencies: a number per marker, as a series indexed by marker or an array in marker order.
        Frequencies are those of the counted allele, and replace the reference sample's.
    min_maf, min_call_rate: markers below these fractions are dropped, as are those without variance.
    bandwidth: of the Gaussian kernel, as a multiple of the mean squared distance between individuals.
    ploidy: the most copies of an allele, such as 4 for potato. It is 2, unless the genotypes were read with another.

    A missing call takes the marker's mean. A centred G is singular, and no ridge is added: GBLUP needs none.
    """
    if isinstance(genotypes, str | PathLike) or (
        isinstance(genotypes, list | tuple) and all(isinstance(item, str | PathLike) for item in genotypes)
    ):
        genotypes = read_genotypes(genotypes, ploidy=ploidy)
    return genomic.genomic_relationship(
        genotypes,
        method=method,
        reference=reference,
        weights=weights,
        frequencies=frequencies,
        min_maf=min_maf,
        min_call_rate=min_call_rate,
        bandwidth=bandwidth,
        ploidy=ploidy,
    )
