"""Can you trust these genomic predictions? Mixed models and their validation, with intervals that cover."""

import os
from importlib import import_module
from typing import Any

# NumPy and SciPy each bring an OpenBLAS, whose idle threads would spin on the cores that the other needs.
# This shortens the spin of those that are not loaded yet, and changes no result.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")

# Each public name and its module. They load on first use, so that `genoval --help` answers at once.
_HOMES = {
    "GenovalError": "common.errors",
    "InputError": "common.errors",
    "Model": "api.model",
    "ModelError": "common.errors",
    "SizeError": "common.errors",
    "check": "api.check",
    "cross_validate": "api.heldout",
    "crosscheck": "api.crosscheck",
    "fit": "api.fit",
    "fit_blupf90": "api.blupf90",
    "genomic_relationship": "api.genomic",
    "holdout": "api.heldout",
    "load": "api.results",
    "marker_effects": "api.score",
    "pedigree_relationship": "io.pedigrees",
    "read_genotypes": "io.genotypes",
    "read_ids": "io.tables",
    "read_pedigree": "io.pedigrees",
    "read_rds": "io.rds",
    "read_relationship": "io.matrices",
    "read_table": "io.tables",
    "score": "api.score",
    "simulate_population": "simulate.population",
    "single_step_relationship": "relationships.single_step",
    "validate": "api.validate",
    "validate_blupf90": "api.validationf90",
    "validate_predictions": "api.predictions",
    "validationf90": "api.validationf90",
    "write_rds": "io.rds",
    "write_relationship": "io.matrices",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("genoval")
    if name == "bridge":
        return import_module("genoval.bridge")
    if name not in _HOMES:
        raise AttributeError(f"module 'genoval' has no attribute {name!r}")
    return getattr(import_module(f"genoval.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
