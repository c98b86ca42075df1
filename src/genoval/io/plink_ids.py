"""PLINK names an individual by its family (FID) and its id within that family (IID)."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from genoval.io.cells import id_texts


def plink_ids(families: Sequence[str] | None, individuals: Sequence[str], path: Path) -> pd.Index:
    """The IIDs; or, where they repeat and only there, FID_IID for everyone."""
    ids = id_texts(individuals, str(path))
    if families is None or ids.dropna().is_unique:
        return ids
    return pd.Index(families, dtype=object) + "_" + ids
