"""The question that the planner is asked, and the form of its answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from webhook.api.requests import Amounts
from webhook.api.selectors import ZONE, Labels
from webhook.planner.catalog import InstanceType
from webhook.planner.rules import Rules
from webhook.planner.terms import Loss
from webhook.planner.workload import Replicas

# AWS's own month for prices: a twelfth of a year.
HOURS_A_MONTH = 730


@dataclass(frozen=True, eq=False)
class Offer:
    """A node that could be bought: an instance type, in a zone if zones matter, with its labels."""

    instance: InstanceType
    labels: Labels
    pool: Labels  # Those of its labels that exist because pods ask for them.
    price: float  # An hour, with the root volume.
    allocatable: Amounts
    is_spot: bool = False
    inherited: Labels = field(default_factory=dict)  # What its provisioner would label it with.
    policy_room: Amounts = field(default_factory=dict)  # What CapacityPolicies leave to pods.

    @property
    def every_label(self) -> Labels:
        return {**self.inherited, **self.labels} if self.inherited else self.labels

    def runs(self, daemon: Replicas) -> bool:
        return daemon.accepts(self.every_label)

    @property
    def zone(self) -> str:
        return self.labels.get(ZONE, "")


@dataclass(frozen=True)
class Question:
    groups: Sequence[Replicas]
    daemons: Sequence[Replicas]
    rules: Rules
    offers: Sequence[Offer]
    zones: Sequence[str]
    headroom: Fraction = Fraction(0)  # The share of each node's CPU and memory to leave free.
    min_nodes: int = 1
    single_type: bool = False
    survive: Loss | None = None


@dataclass(frozen=True)
class Batch:
    """Identical nodes that hold identical pods."""

    offer: Offer
    count: int
    pods: Mapping[Replicas, int]  # On each node, DaemonSets aside.


@dataclass(frozen=True)
class Fleet:
    batches: Sequence[Batch]
    # For each zone whose loss is survived, where the pods go then.
    without_zone: Mapping[str, Sequence[Batch]] = field(default_factory=dict)

    @property
    def cost(self) -> float:
        return sum(batch.offer.price * batch.count for batch in self.batches)

    @property
    def size(self) -> int:
        return sum(batch.count for batch in self.batches)

    @property
    def types(self) -> dict[str, int]:
        """Nodes of each instance type, by name."""
        counts: dict[str, int] = {}
        for batch in sorted(self.batches, key=lambda batch: batch.offer.instance.name):
            name = batch.offer.instance.name
            counts[name] = counts.get(name, 0) + batch.count
        return counts


@dataclass(frozen=True)
class Plan:
    fleet: Fleet
    bound: float  # No fleet that answers the question costs less.
    alternatives: Sequence[Fleet]
