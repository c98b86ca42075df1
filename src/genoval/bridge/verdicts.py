"""The differences between a fit's tables and a peer's answer, and what they mean.

Differences are free of the trait's unit, so one tolerance serves every data set.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from genoval.bridge.problem import PeerFit, Problem
from genoval.common.arrays import Floats
from genoval.common.tables import Tables

AGREES, DISAGREES, NOT_CHECKED, NOT_CONVERGED = "agrees", "disagrees", "not checked", "peer did not converge"
# The peers stop when their variances are good to about four digits.
TOLERANCE = 1e-3
# Below this, the difference between two log-likelihoods may be rounding.
LIKELIHOOD_NOISE = 1e-7


class Row(NamedTuple):
    quantity: str
    difference: float
    tolerance: float
    verdict: str
    note: str


def judged(quantity: str, differences: Floats | float, note: str, tolerance: float = TOLERANCE) -> Row:
    """A NaN on either side is a disagreement."""
    largest = float(np.max(np.abs(differences), initial=0))
    return Row(quantity, largest, tolerance, AGREES if largest <= tolerance else DISAGREES, note)


def not_checked(quantity: str, reason: object) -> Row:
    return Row(quantity, np.nan, np.nan, NOT_CHECKED, str(reason))


def compare(problem: Problem, ours: Tables, peer: PeerFit, solve_at: Callable[[Floats], Tables]) -> list[Row]:
    """`solve_at(variances)` gives genoval's tables at other variances.

    If the peer did not reach the fit's variances, everything else is compared at the peer's.
    """
    if not (np.isfinite(peer.variances).all() and peer.variances.min() >= 0 and np.isfinite(peer.log_likelihood)):
        return [Row("variances", np.nan, TOLERANCE, NOT_CONVERGED, "The peer ended without valid estimates.")]
    estimates = ours["variances"]["estimate"].to_numpy()
    shares = problem.kernel_scales / (problem.kernel_scales @ peer.variances)
    variances = judged("variances", (estimates - peer.variances) * shares, "As shares of the total variance.")
    is_given = ours["convergence"]["variances"].iloc[0] != "REML"
    if is_given and variances.verdict != AGREES:
        rows = [not_checked("variances", "The fit's were given, and the peer estimates its own.")]
        return rows + _at_peers_variances(problem, solve_at(peer.variances), peer)
    rows = [variances, _variance_errors(ours["variances"], peer, is_given), *_solutions(problem, ours, peer)]
    if peer.converged and all(row.verdict != DISAGREES for row in rows):
        return rows

    # The peer is blamed only if the gap between the variances can explain the rest, both programs find the
    # same likelihood at the peer's, and the fit's have a higher one.
    here, there = solve_at(estimates), solve_at(peer.variances)
    gaps = [row.difference for row in _solutions(problem, here, peer)]
    is_explained = variances.difference > TOLERANCE / 10 or np.nanmax(gaps) > TOLERANCE / 2
    gain = _likelihood(here) - _likelihood(there)
    is_short = is_explained and gain > LIKELIHOOD_NOISE if peer.converged else gain > -LIKELIHOOD_NOISE
    if not (is_short and abs(_likelihood(there) - problem.full_likelihood(peer)) <= TOLERANCE):
        return rows
    stop = f"after {peer.iterations} iterations " if peer.iterations else ""
    note = f"The peer stopped {stop}with a log-likelihood {max(gain, 0):.3g} below genoval's."
    return [variances._replace(verdict=NOT_CONVERGED, note=note), *_at_peers_variances(problem, there, peer)]


def _likelihood(tables: Tables) -> float:
    return float(tables["convergence"]["log_likelihood"].iloc[0])


def _at_peers_variances(problem: Problem, there: Tables, peer: PeerFit) -> list[Row]:
    rows = _solutions(problem, there, peer)
    return [row._replace(quantity=f"{row.quantity}, at the peer's variances") for row in rows]


def _variance_errors(table: pd.DataFrame, peer: PeerFit, is_given: bool) -> Row:
    quantity = "SEs of variances"
    if is_given or peer.variance_errors is None:
        return not_checked(quantity, "Given variances have none." if is_given else "The peer gives none.")
    if table["at_boundary"].any():
        return not_checked(quantity, "A variance is zero, where standard errors are only a rough guide.")
    return judged(quantity, table["se"].to_numpy() / peer.variance_errors - 1, "Relative.")


def _solutions(problem: Problem, ours: Tables, peer: PeerFit) -> list[Row]:
    rows = []
    if (fixed := ours.get("fixed_effects")) is not None:
        rows += _fixed_effects(problem, fixed, peer)
    for number in range(len(problem.components)):
        rows += _random_effect(problem, ours, peer, number)
    change = _likelihood(ours) - problem.full_likelihood(peer)
    if np.isnan(change) and ours["convergence"]["solver"].iloc[0] == "iterative":
        return [*rows, not_checked("log-likelihood", "The iterative solver gives none.")]
    return [*rows, judged("log-likelihood", change, "Absolute, with the same constants.")]


def _fixed_effects(problem: Problem, table: pd.DataFrame, peer: PeerFit) -> list[Row]:
    # These errors need neither side's, which may be absent.
    plain_errors = np.sqrt(problem.kernel_scales @ peer.variances) * np.linalg.norm(np.linalg.pinv(problem.X), axis=1)
    change = (table["estimate"].to_numpy() - peer.fixed) / plain_errors
    estimates, quantity = judged("fixed effects", change, "In SEs of least squares."), "SEs of fixed effects"
    if peer.fixed_errors is None or table["se"].isna().all():
        side = "The peer" if peer.fixed_errors is None else "This solver"
        return [estimates, not_checked(quantity, f"{side} gives none.")]
    return [estimates, judged(quantity, table["se"].to_numpy() / peer.fixed_errors - 1, "Relative.")]


def _random_effect(problem: Problem, ours: Tables, peer: PeerFit, number: int) -> list[Row]:
    term, name = problem.terms[number], problem.components[number]
    key = "random_effects" if term.relationship.kind == "independent" else "breeding_values"
    table = ours[key][ours[key]["effect"] == name].set_index("id").reindex(term.relationship.ids)
    label = key.replace("_", " ") + (f" ({name})" if len(problem.components) > 1 else "")
    values, Z, columns = table["prediction"].to_numpy(), problem.incidences[number], problem.design.columns
    if (parent_groups := term.relationship.group_fractions()) is not None:
        # To the peer, unknown-parent groups are fixed effects like any other.
        effects = np.zeros(len(columns.kept))
        effects[columns.kept] = peer.fixed
        values = values - parent_groups[1] @ effects[columns.parent_groups[term.effects[0]]]
    spread, unit = np.sqrt(problem.kernel_scales @ peer.variances), "In phenotypic SDs."
    rows = [judged(label, (Z @ values - peer.random[:, number]) / spread, unit)]
    if (unrecorded := term.record_counts(term.effects[0]) == 0).any() and key == "breeding_values":
        theirs = peer.variances[number] * term.relationship.multiply((Z.T @ peer.projected)[:, None])[:, 0]
        change = (values - theirs)[unrecorded] * np.sqrt(problem.design.weights.mean()) / spread
        rows.append(judged(f"{label} without records", change, f"{unit} The peer's are θKZ′ times its Py."))
    if peer.random_errors is not None and parent_groups is None and table["se"].notna().any():
        # As variances, since the root of one that is nearly zero magnifies its rounding.
        change = Z.power(2) @ table["se"].to_numpy() ** 2 - peer.random_errors[:, number] ** 2
        rows.append(judged("prediction error variances", change / spread**2, "As shares of the total variance."))
    return rows
