"""Everything that keeps one pod off each node, with the numbers behind it.

The scheduler's Event can only count nodes by reason. This is the long form, for `ballast explain`.
"""

import msgspec

from webhook.scheduling import Evaluation


class Objection(msgspec.Struct):
    reason: str
    detail: str


class NodeVerdict(msgspec.Struct):
    """What keeps the pod off one node. With no objection, the pod could go there."""

    node: str
    room: int  # How many such pods the node's resources would take, under enforced policies.
    objections: list[Objection]


def node_verdicts(evaluation: Evaluation) -> list[NodeVerdict]:
    """A verdict for every node, sorted by name."""
    found, room = list(evaluation.obstacles()), evaluation.slots().tolist()
    verdicts = (
        NodeVerdict(
            node.name,
            room[row],
            [Objection(each.reason, each.detail(row)) for each in found if each.rows[row]],
        )
        for row, node in evaluation.view.nodes
    )
    return sorted(verdicts, key=lambda verdict: verdict.node)
