"""Evaluates one pod against every rule, on every node.

To add a rule, write a module beside this one, and add a line to `allowances` or `fixed_obstacles`
below. Pins, rescue, `fit`, `explain` and `simulate` then follow the rule.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from webhook.cluster.columns import Counts, Mask
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import (
    attach_limits,
    daemons,
    devices,
    node_selection,
    pod_affinity,
    ports,
    resources,
    skew,
    taints,
    volumes,
)
from webhook.scheduling.devices import DeviceVerdict
from webhook.scheduling.limits import limits_on
from webhook.scheduling.pod_affinity import AffinityMatch
from webhook.scheduling.resources import Bound
from webhook.scheduling.verdicts import Allowance, Obstacle
from webhook.scheduling.volumes import NO_STORAGE

# From this minor version of Kubernetes, an empty selector counts every pod.
_EMPTY_SELECTORS_COUNT = 38


class Evaluation:
    """What each rule says about one pod. It is valid until the view changes.

    Each part is worked out when it is asked for, so a caller pays only for what it reads.
    """

    __slots__ = ("_allowances", "_devices", "pod", "storage", "view")

    def __init__(self, view: ClusterView, pod: PodRecord) -> None:
        self.view, self.pod = view, pod
        self.storage = volumes.storage_of(view, pod)  # None if the pod's volumes are not known.
        self._allowances: list[Allowance] | None = None
        self._devices: DeviceVerdict | None = None
        if view.devices.served or view.nodes.from_devices:
            devices.count_as_allocatable(view, pod.demand.requests)

    @property
    def devices(self) -> DeviceVerdict:
        if self._devices is None:
            self._devices = devices.judge(self.view, self.pod)
        return self._devices

    def fixed_obstacles(self) -> Iterator[Obstacle]:
        """The rules that read only the nodes. No other pod can change their answer."""
        nodes, rules = self.view.nodes, self.pod.placement.rules
        yield from taints.obstacles(nodes, rules.tolerations)
        yield from node_selection.obstacles(nodes, rules)
        yield from volumes.obstacles(self.view, self.pod, self.storage or NO_STORAGE)

    def allowances(self) -> list[Allowance]:
        """What the pod competes for besides resources. For most pods the list is empty."""
        if self._allowances is None:
            view, pod = self.view, self.pod
            self._allowances = found = ports.allowances(view, pod)
            if pod.has_volumes:
                found += attach_limits.allowances(view, pod)
                found += volumes.allowances(view, pod, self.storage or NO_STORAGE)
            found += self.devices.allowances
            found += pod_affinity.allowances(view, pod)
            found += daemons.allowances(view, pod)
        return self._allowances

    def affinity_match(self) -> AffinityMatch | None:
        return pod_affinity.affinity_match(self.view, self.pod)

    def skew_checks(self) -> list[skew.SkewCheck]:
        return list(skew.checks(self.view, self.pod))

    def bounds(self) -> Iterator[Bound]:
        """The limits of each resource: the scheduler's own, then each CapacityPolicy's."""
        return resources.bounds(
            self.view.nodes.usage, limits_on(self.view, self.pod), self.pod.demand
        )

    def slots(self) -> Counts:
        """How many such pods each node's resources take. Never write to it."""
        return resources.slots(self.view, self.pod)

    def closing_obstacles(self) -> Iterator[Obstacle]:
        """The obstacles that placing more pods like this one would not remove."""
        yield from self.fixed_obstacles()
        yield from (allowance.obstacle for allowance in self.allowances())
        if affinity_match := self.affinity_match():
            yield affinity_match.obstacle

    def obstacles(self) -> Iterator[Obstacle]:
        yield from self.closing_obstacles()
        yield from resources.obstacles(self.view, self.pod)
        yield from (check.obstacle for check in self.skew_checks())

    def eligible(self) -> Mask:
        """The nodes that the pod could use if they were empty.

        As in the scheduler, Ready or not.
        """
        return self._past(self.fixed_obstacles())

    def passing(self) -> Mask:
        """The nodes that the scheduler could bind the pod to now."""
        return self._past(self.obstacles())

    def passing_but_for_skew(self) -> Mask:
        return self._past(self.closing_obstacles()) & (self.slots() > 0)

    def why_not(self) -> dict[str, int]:
        """How many nodes each rule refuses, as in the scheduler's Event. A node counts once."""
        left, counts = self.view.nodes.present.copy(), dict[str, int]()
        for reason, rows, _ in self.obstacles():
            if refused := int((left & rows).sum()):
                counts[reason] = counts.get(reason, 0) + refused
                left &= ~rows
                if not left.any():  # The later rules cost more to work out.
                    break
        return counts

    def unmodelled(self) -> tuple[str, ...]:
        """What in the pod's own spec may confine it in a way that Ballast does not evaluate."""
        placement, labels = self.pod.placement, self.pod.identity.labels
        if self.view.minor_version >= _EMPTY_SELECTORS_COUNT and any(
            each.hard and each.has_empty_selector(labels) for each in placement.constraints
        ):
            return (*placement.unmodelled, "a spread constraint whose labelSelector is empty")
        return placement.unmodelled

    def not_modelled(self) -> Iterator[str]:
        """What could make the scheduler refuse the pod, but is left out of this evaluation."""
        pod = self.pod
        yield from self.unmodelled()
        yield from filter(None, (self.devices.unknown, *self.devices.caveats))
        if self.storage is None:
            yield "volume claims not yet bound"
        if pod.has_volumes and {Kind.CSI_NODES, Kind.VOLUME_ATTACHMENTS} & {*self.view.unseen}:
            yield "attach limits, for want of the right to list csinodes and volumeattachments"

    def _past(self, obstacles: Iterator[Obstacle]) -> Mask:
        mask = self.view.nodes.present.copy()
        for obstacle in obstacles:
            mask &= ~obstacle.rows
        return mask


def evaluate(view: ClusterView, pod: PodRecord) -> Evaluation:
    """Evaluate a pod as the scheduler sees it, pin included. It must not be bound in the view."""
    return Evaluation(view, _with_pin(pod) if pod.pin else pod)


def _with_pin(pod: PodRecord) -> PodRecord:
    """The pod with its pin as part of its node selector, which leaves it one domain.

    The scheduler may still compare that domain with the others. A sound pin passes that comparison
    once its siblings are bound, so only an unschedulable pod is held to it here.
    """
    placement, pinned = pod.placement, dict(pod.pin)
    constraints = (pod.wait and pod.wait.constraints) or tuple(
        each._replace(min_domains=1, honor_affinity=True) if each.key in pinned else each
        for each in placement.constraints
    )
    rules = placement.rules._replace(selector=pod.node_selector)
    return replace(pod, placement=replace(placement, rules=rules, constraints=constraints), pin=())
