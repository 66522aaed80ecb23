"""Picks devices for claims on one node.

Like the scheduler, it takes the first choice that works.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from webhook.api.dra import DeviceClaim, DeviceConstraint, DeviceRequest, ExactRequest
from webhook.cluster.device_records import CounterKey, Device, DevicePool, PoolKey
from webhook.cluster.devices import DeviceTable
from webhook.scheduling import taints
from webhook.scheduling.devices.selection import selected
from webhook.scheduling.devices.unknown import NotModelled
from webhook.scheduling.verdicts import UNLIMITED

MAX_DEVICES = 32  # The most devices in one claim.
# This many steps take about 20 ms. Constraints can make the search exponential, and the search runs
# while a pod is being admitted.
_MAX_STEPS = 10_000


class Pick(NamedTuple):
    claim: int  # The claim's index among the claims asked for.
    device: Device
    is_exclusive: bool  # False with admin access.
    constraints: tuple[int, ...]  # The indexes of the claim's constraints that apply to this pick.


class DeviceStock:
    """The devices of some pools that are not allocated, and that this object has not handed out."""

    def __init__(
        self, table: DeviceTable, pools: Iterable[DevicePool], is_near: Callable[[Device], bool]
    ) -> None:
        self._table, self._pools, self._is_near = table, list(pools), is_near
        self._gone: set[Device] = set()
        self._counters: Counter[tuple[PoolKey, CounterKey]] = Counter()
        self._candidates: dict[ExactRequest, list[Device]] = {}
        self._steps = 0
        for pool in self._pools:
            self._counters.update({(pool.key, key): n for key, n in pool.counters.items()})
            for name in table.taken(pool.key):
                if device := pool.devices.get(name):
                    self._take(device)

    def count(self, class_name: str) -> tuple[int, int, int]:
        """Count a class's devices: total, allocated and free. This uses the stock up.

        Overlapping parts of one card count only as far as they can be used together, smallest
        first.
        """
        devices = self._of_class(class_name)
        left = [device for device in devices if device not in self._gone]
        allocated, free, tainted = len(devices) - len(left), 0, 0
        for device in sorted(left, key=lambda each: sum(need for _, need in each.consumes)):
            if self._has_counters_for(device):
                self._consume(device, +1)
                is_usable = taints.admits(device.taints, ())
                free, tainted = free + is_usable, tainted + (not is_usable)
        return allocated + free + tainted, allocated, free

    def for_requests(self, class_name: str) -> int:
        """Count the devices that are free or serve an extended resource. This uses the stock up."""
        devices = self._of_class(class_name)
        requested = sum(each.name in self._table.requested(each.pool) for each in devices)
        return requested + self.count(class_name)[2]

    def _of_class(self, name: str) -> list[Device]:
        matching = (selected(self._table, pool, name) for pool in self._pools)
        return [device for each in matching for device in each if self._is_near(device)]

    def _take(self, device: Device) -> None:
        self._gone.add(device)
        self._consume(device, +1)

    def allocate(self, claims: Sequence[DeviceClaim]) -> list[Pick] | None:
        """Take devices for all the claims out of the stock, or return None if that fails."""
        requests = [(n, each) for n, claim in enumerate(claims) for each in claim.requests]
        self._steps = 0
        picks: list[Pick] = []
        for _ in self._ways(claims, requests, picks):
            return picks
        return None

    def copies(self, claims: Sequence[DeviceClaim]) -> int:
        """How many times over the claims can be allocated. This uses the stock up."""
        if plain := _plain_request(claims):  # The usual case, which needs no search.
            devices = self._selected(plain)
            if not any(each.consumes or each.taints for each in devices):
                return sum(each not in self._gone for each in devices) // plain.count
        count = 0
        while (picks := self.allocate(claims)) is not None:
            if not any(each.is_exclusive for each in picks):
                return UNLIMITED
            count += 1
        return count

    def _ways(
        self,
        claims: Sequence[DeviceClaim],
        requests: list[tuple[int, DeviceRequest]],
        picks: list[Pick],
    ) -> Iterator[None]:
        """Yield whenever `picks` meets every request. On resuming, undo those picks."""
        if not requests:
            yield
            return
        (claim, request), *rest = requests
        constraints = claims[claim].constraints
        if any(each.allocation_mode == "All" for each in request.alternatives[1:]):
            # Kubernetes 1.34 and 1.35 take one device of such an alternative, and then go on with
            # the first alternative.
            raise NotModelled("allocationMode All in an alternative other than the first")
        for exact in request.alternatives:
            names = {request.name, f"{request.name}/{exact.name}"}
            applying = tuple(
                n for n, c in enumerate(constraints) if names & {*(c.requests or names)}
            )
            devices = self._selected(exact)
            count = len(devices) if exact.allocation_mode == "All" else exact.count
            if not 0 < count <= MAX_DEVICES - sum(each.claim == claim for each in picks):
                continue
            options = [
                Pick(claim, device, not exact.admin_access, applying)
                for device in devices
                if (exact.admin_access or device not in self._gone)
                and taints.admits(device.taints, exact.tolerations or ())
            ]
            for _ in self._choices(options, count, constraints, picks):
                yield from self._ways(claims, rest, picks)

    def _choices(
        self,
        options: list[Pick],
        count: int,
        constraints: Sequence[DeviceConstraint],
        picks: list[Pick],
    ) -> Iterator[None]:
        if not count:
            yield
            return
        for index, pick in enumerate(options[: max(0, len(options) - count + 1)]):
            self._steps += 1
            if self._steps > _MAX_STEPS:
                raise NotModelled("resource claims with too many combinations of devices to try")
            if not self._may_add(pick, constraints, picks):
                continue
            picks.append(pick)
            if pick.is_exclusive:
                self._take(pick.device)
            yield from self._choices(options[index + 1 :], count - 1, constraints, picks)
            picks.pop()
            if pick.is_exclusive:
                self._gone.remove(pick.device)
                self._consume(pick.device, -1)

    def _may_add(
        self, pick: Pick, constraints: Sequence[DeviceConstraint], picks: list[Pick]
    ) -> bool:
        device = pick.device
        competitors = (each for each in picks if pick.is_exclusive or each.claim == pick.claim)
        if any(each.device is device for each in competitors) or not self._has_counters_for(device):
            return False
        for index in pick.constraints:
            if (name := constraints[index].match_attribute) is None:
                raise NotModelled("a resource claim's constraint other than matchAttribute")
            peers = (p.device for p in picks if p.claim == pick.claim and index in p.constraints)
            value = device.attributes.get(name)
            if value is None or next(peers, device).attributes[name] != value:
                return False
        return True

    def _selected(self, request: ExactRequest) -> list[Device]:
        if (known := self._candidates.get(request)) is not None:
            return known
        if request.capacity is not None:
            raise NotModelled("a request for part of a device's capacity")
        devices: list[Device] = []
        for pool in self._pools:
            if pool.fault and request.allocation_mode == "All":
                raise NotModelled(f"a claim for all devices, while {pool.complaint}")
            matching = selected(self._table, pool, request.device_class_name, request.selectors)
            devices += filter(self._is_near, matching)
        for device in devices:
            if device.is_divisible:
                raise NotModelled(f"the shared capacity of devices such as {device}")
            if device.consumes and len(self._table.pools[device.pool].nodes) > 1:
                raise NotModelled(f"devices that span nodes, such as {device}")
        return self._candidates.setdefault(request, devices)

    def _has_counters_for(self, device: Device) -> bool:
        return all(self._counters[device.pool, key] >= need for key, need in device.consumes)

    def _consume(self, device: Device, sign: int) -> None:
        for key, need in device.consumes:
            self._counters[device.pool, key] -= sign * need


def _plain_request(claims: Sequence[DeviceClaim]) -> ExactRequest | None:
    """The claims' only request, if it just asks for a number of devices."""
    if len(claims) != 1 or claims[0].constraints or len(claims[0].requests) != 1:
        return None
    exact = claims[0].requests[0].exactly
    if exact is None or exact.admin_access or exact.allocation_mode == "All":
        return None
    return exact if 0 < exact.count <= MAX_DEVICES else None
