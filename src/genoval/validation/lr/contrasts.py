"""How far off a fit can be about weighted sums of individuals' values, such as one group's mean less another's."""

import numpy as np

from genoval.common.arrays import Floats
from genoval.linalg.dense_blocks import spans
from genoval.models.predictand import Target
from genoval.models.predictor import Predictor


def error_variances(run: Predictor, contrasts: Target) -> Floats:
    """k′Ck for each row k, unknown-parent groups included. It takes one right-hand side each, with any solver."""
    prior = np.zeros(len(contrasts))
    for name, rows in contrasts.random.items():
        for block in spans(len(contrasts), run.columns_per_block):
            related = run.design.terms[name].multiply(run.variances[name], rows[block].T.toarray())
            prior[block] += (rows[block] @ related).diagonal()
    explained = run.covariance_times(contrasts, np.eye(len(contrasts))).diagonal()
    return np.maximum(prior - explained + run.fixed_part_errors(contrasts), 0)


def variances_from_reml(run: Predictor, whole: Predictor, contrasts: Target) -> Floats:
    """What the error of the `whole` fit's estimated variances adds to those, by the delta method.

    Under selection it can be the larger part, since a predicted response is nearly proportional to the heritability.
    """
    if whole.estimation is None:
        return np.zeros(len(contrasts))
    directions, slopes = whole.design.coded(whole.estimation.stacks), []
    names = [name for name, stack in directions.items() for _ in stack]
    changes = run.design.derivatives(directions, run.system.solution.projected)
    for name, (of_observations, of_effects) in zip(names, changes, strict=True):
        # The derivative of û = GZ′Py is dG Z′Py less the predictions from dV Py as data.
        direct = contrasts.random[name] @ of_effects if name in contrasts.random else 0.0
        slopes.append(direct - run.predict(contrasts, run.system.solve(of_observations)))
    gradient = np.hstack(slopes)
    return np.maximum(((gradient @ whole.estimation.sampling_covariance) * gradient).sum(axis=1), 0)
