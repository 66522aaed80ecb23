"""The planner's input, a FleetSpec, and its output, a Plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from webhook.api.requests import Amounts
from webhook.api.selectors import ZONE, Labels
from webhook.planner.catalog import InstanceType
from webhook.planner.option_values import Loss
from webhook.planner.rules import Rules
from webhook.planner.workload import Replicas

# AWS's own month for prices: a twelfth of a year.
HOURS_A_MONTH = 730


@dataclass(frozen=True, eq=False)
class Offer:
    """A node that could be bought: an instance type with labels, and a zone if zones matter."""

    instance: InstanceType
    labels: Labels
    pool: Labels  # The labels that this node has only because some pods select them.
    price: float  # In dollars an hour, including the root volume.
    allocatable: Amounts
    is_spot: bool = False
    # The labels that the node's provisioner would add.
    inherited: Labels = field(default_factory=dict)
    # The room that CapacityPolicies leave to pods.
    policy_room: Amounts = field(default_factory=dict)

    @property
    def every_label(self) -> Labels:
        return {**self.inherited, **self.labels} if self.inherited else self.labels

    def runs(self, daemon: Replicas) -> bool:
        return daemon.accepts(self.every_label)

    @property
    def zone(self) -> str:
        return self.labels.get(ZONE, "")


@dataclass(frozen=True)
class FleetSpec:
    """What a fleet must do: the pods to run, the rules to keep, and the nodes to choose from."""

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
    pods: Mapping[Replicas, int]  # The pods on each of the nodes, not counting DaemonSets.


@dataclass(frozen=True)
class Fleet:
    batches: Sequence[Batch]
    # For each zone whose loss the fleet survives, where the pods run after that loss.
    without_zone: Mapping[str, Sequence[Batch]] = field(default_factory=dict)

    @property
    def cost(self) -> float:
        return sum(batch.offer.price * batch.count for batch in self.batches)

    @property
    def size(self) -> int:
        return sum(batch.count for batch in self.batches)

    @property
    def types(self) -> dict[str, int]:
        """The number of nodes of each instance type, by the type's name."""
        counts: dict[str, int] = {}
        for batch in sorted(self.batches, key=lambda batch: batch.offer.instance.name):
            name = batch.offer.instance.name
            counts[name] = counts.get(name, 0) + batch.count
        return counts


@dataclass(frozen=True)
class Plan:
    fleet: Fleet
    bound: float  # No fleet that meets the FleetSpec costs less than this.
    alternatives: Sequence[Fleet]
