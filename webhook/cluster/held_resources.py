"""What pods hold or are about to hold, and other pods may want: room, ports and whole nodes.

The resources of bound pods are not here, but in the node table.
"""

from msgspec.structs import replace

from webhook.api.annotations import Pairs
from webhook.api.objects import PodClaim
from webhook.api.requests import Demand
from webhook.api.selectors import Labels
from webhook.cluster.columns import bump
from webhook.cluster.copy_on_write import CopyOnWrite, shallow_fork
from webhook.cluster.placement import AntiAffinityTerm, HostPort
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.selector_index import SelectorIndex
from webhook.cluster.tally import Arrival, PodLocations, destination_of


class HeldResources:
    def __init__(self) -> None:
        self.ports: CopyOnWrite[HostPort, PodLocations] = CopyOnWrite(PodLocations)
        self.anti_affinity: CopyOnWrite[AntiAffinityTerm, PodLocations] = CopyOnWrite(PodLocations)
        # What the pods that are about to be bound will take: requests by destination, and volumes.
        self.requests: CopyOnWrite[Pairs, dict[str, int]] = CopyOnWrite(dict)
        self.arriving = 0  # How many such pods there are.
        # One of each set of identical unschedulable pods, with the size of the set.
        self.refused: dict[PodRecord, int] = {}
        self.volumes: dict[Arrival, int] = {}
        self.devices: dict[Arrival, int] = {}  # The number of arriving pods that claim devices.
        # How many pods, bound or not, claim devices: by namespace, claims and requests.
        self.claimants: dict[tuple[str, tuple[PodClaim, ...], Demand], int] = {}
        self._terms: SelectorIndex[AntiAffinityTerm] = SelectorIndex()

    def fork(self) -> "HeldResources":
        fork = shallow_fork(self, "refused", "volumes", "devices", "claimants", "_terms")
        fork.ports, fork.requests = self.ports.fork(), self.requests.fork()
        fork.anti_affinity = self.anti_affinity.fork()
        return fork

    def terms_matching(self, labels: Labels) -> list[AntiAffinityTerm]:
        """The anti-affinity terms that select these labels, in whatever namespaces."""
        return [term for term in self._terms.candidates(labels) if term.selector.matches(labels)]

    def count(self, pod: PodRecord, row: int | None, sign: int) -> None:
        placement = pod.placement
        if placement.device_claims:
            bump(self.claimants, (pod.namespace, placement.device_claims, pod.demand), sign)
        if row is None:
            if (destination := destination_of(pod)) is None:
                if pod.is_unschedulable and not pod.terminating:
                    bump(self.refused, replace(pod.replacement(), name="", pin=pod.pin), sign)
                return
            self._count_arrival(pod, destination, sign)
        for port in placement.host_ports:
            self.ports.edit(port).count(pod, row, sign)
            self.ports.drop_if_empty(port)
        for term in placement.anti_affinity:
            if term not in self.anti_affinity:
                self._terms.add(term, term.selector)
            holders = self.anti_affinity.edit(term)
            holders.count(pod, row, sign)
            if not holders:
                self.anti_affinity.drop_if_empty(term)
                self._terms.remove(term)

    def _count_arrival(self, pod: PodRecord, destination: Pairs, sign: int) -> None:
        self.arriving += sign
        totals = self.requests.edit(destination)
        for resource, amount in pod.demand.requests.items():
            bump(totals, resource, sign * amount)
        if not totals:
            self.requests.drop_if_empty(destination)
        if volumes := len(pod.claims) + len(pod.placement.ephemeral):
            bump(self.volumes, Arrival(pod.identity, pod.placement, destination), sign * volumes)
        if pod.placement.device_claims:
            bump(self.devices, Arrival(pod.identity, pod.placement, destination), sign)
