"""The two forms in which a rule answers for every node at once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from webhook.cluster.columns import Counts, Mask, rows_in
from webhook.cluster.nodes import NodeTable
from webhook.cluster.tally import Arrival

UNLIMITED = 1 << 40
# These two stand in for a topology key.
EACH_NODE = "<node>"
WHOLE_CLUSTER = "<cluster>"


class Obstacle(NamedTuple):
    """The nodes that one rule keeps a pod off."""

    reason: str  # The text is the same for every node.
    rows: Mask
    detail: Callable[[int], str]  # The details for one row.


@dataclass
class TakenNodes:
    """The nodes that can take only one such pod, and have it. Most admissions only count them."""

    rows: set[int]
    out_of: int

    @cached_property
    def free(self) -> Mask:
        mask = np.ones(self.out_of, np.bool_)
        mask[rows_in(self.rows)] = False
        return mask


class Allowance(NamedTuple):
    """Something besides resources that pods compete for, such as a port or a zone to themselves."""

    reason: str
    key: str  # The topology key that it is counted by, or EACH_NODE or WHOLE_CLUSTER.
    places: Mask | Counts | TakenNodes
    detail: Callable[[int], str]
    is_used_up: bool  # Whether one such pod leaves less for the next.
    competitors: Mapping[Arrival, int] = {}  # What pods on their way to a node will take of it.
    need: int = 1  # What this pod takes, in the same units.

    @property
    def left(self) -> Mask | Counts:
        """How many more such pods each row's domain takes. A mask stands for 0 or 1."""
        return self.places.free if isinstance(self.places, TakenNodes) else self.places

    @property
    def open(self) -> Mask:
        """The rows that take one more. Never write to it."""
        return cast(Mask, self.left) if self.left.dtype == np.bool_ else self.left > 0

    @property
    def is_whole_node(self) -> bool:
        """Whether each node has room for exactly one such pod, or for none."""
        return isinstance(self.places, TakenNodes)

    @property
    def obstacle(self) -> Obstacle:
        return Obstacle(self.reason, ~self.open, self.detail)

    def domains(self, nodes: NodeTable) -> Counts:
        """A number for each row's domain. A node that lacks the label has 0, and no limit."""
        if self.key == EACH_NODE:
            return np.arange(1, nodes.size + 1)
        if self.key == WHOLE_CLUSTER:
            return np.ones(nodes.size, np.int64)
        return nodes.label(self.key).codes
