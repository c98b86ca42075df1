"""Our relationship matrices beside a peer's."""

from typing import Any

from genoval.bridge.peers import Peer, reference_rows, timed
from genoval.bridge.problem import OutOfReach
from genoval.bridge.session import RError
from genoval.bridge.verdicts import Row, judged, not_checked
from genoval.common.errors import SizeError
from genoval.relationships.base import Relationship


def matrix_rows(kernels: dict[str, Relationship], peer: Peer, times: list[tuple[str, float, float]]) -> list[Row]:
    rows = []
    for name, relationship in kernels.items():
        quantity = "relationship matrix" + (f" ({name})" if len(kernels) > 1 else "")
        try:
            theirs, peer_seconds, description = peer.relate(relationship)
        except (OutOfReach, RError, SizeError) as reason:
            rows.append(not_checked(quantity, reason))
            continue
        sample, seconds = _formed_again(relationship)
        change = (relationship.block(sample, sample) - theirs) / theirs.diagonal().mean()
        note = f"Relative to the mean diagonal, in the reference sample. The peer's {description}."
        rows.append(judged(quantity, change, note, peer.matrix_tolerance))
        times.append((quantity, seconds, peer_seconds))
    return rows


def _formed_again(relationship: Any) -> tuple[Any, float]:
    """The reference sample, and the seconds that its G takes when it is not already in memory."""
    sample = reference_rows(relationship)
    return sample, timed(lambda: type(relationship)(**relationship.stored_fields()).block(sample, sample))[1]
