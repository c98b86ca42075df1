"""The cases of the reference data, each of which holds a figure from an independent computation."""

import os
import sys

import pytest
from r_support import r_environment, succeed  # noqa: F401

CASES = [
    "frame-mother-first",
    "frame-parents-by-position",
    "genotype-by-environment",
    "genotypes-missing-minus-9",
    "grm-has-no-missing-option",
    "hybrid-two-parents",
    "inverse-as-r-triplets",
    "inverse-flag-ignored",
    "pedigree-mat-column",
    "plink-grm-missing-calls",
    "plink-ids-within-family",
    "sire-model-heritability",
    "tetraploid",
    "ungenotyped-checks",
]


@pytest.mark.parametrize("case", CASES)
def test_the_case_gives_its_right_value(case, shared, request):
    script = shared / "cases" / case / "run.sh"
    environment = request.getfixturevalue("r_environment") if "Rscript -e" in script.read_text() else os.environ
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    assert "right" in succeed("bash", script, env=environment | {"PATH": path})
