"""What a record's kept traits say about the residuals of its held-out ones.

Left out, those errors would be in both the phenotype and the breeding value, and pass for genetic skill. So they
count with the fixed effects, and the adjusted metrics are free of them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from genoval.common.arrays import Floats, Mask
from genoval.common.findings import Note
from genoval.models.design import Design
from genoval.models.predictor import Predictor

SHARED_ERRORS = Note(
    "A record's kept traits also predict part of its held-out residual. That lowers the RMSE, but is no genetic "
    "skill, so it counts with the fixed effects in the adjusted correlation and slope.",
    "kept-traits",
)


@dataclass(frozen=True)
class SharedErrors:
    predictor: Predictor
    covariance: sparse.csr_array  # of the residuals: held-out × training observations

    @classmethod
    def of(cls, predictor: Predictor, design: Design, heldout: Mask, training: Mask) -> "SharedErrors | None":
        """None if no record is divided."""
        if len(design.traits) == 1 or not np.isin(design.record[heldout], design.record[training]).any():
            return None
        return cls(predictor, design.residual.covariance(predictor.variances.residual)[heldout][:, training])

    def predicted(self, projected: Floats) -> Floats:
        """From columns of Py."""
        return self.covariance @ projected

    @property
    def explained_variance(self) -> Floats:
        precision = self.predictor.design.residual.precision(self.predictor.variances.residual)
        return (self.covariance @ precision).multiply(self.covariance).sum(axis=1)
