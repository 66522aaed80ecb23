"""What a pod's resource claims ask for, and which nodes can give it."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from webhook.api.dra import DeviceClaim
from webhook.api.objects import PodClaim
from webhook.api.selectors import EVERYTHING, NodeTerm
from webhook.cluster.columns import Counts
from webhook.cluster.device_records import ResourceClaimRecord
from webhook.cluster.devices import DeviceTable
from webhook.cluster.kinds import FOR_DEVICES
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import NODE_NAME
from webhook.cluster.view import ClusterView
from webhook.scheduling.devices import extended, supply
from webhook.scheduling.devices.allocator import MAX_DEVICES
from webhook.scheduling.devices.supply import Claims
from webhook.scheduling.devices.unknown import NotModelled
from webhook.scheduling.verdicts import EACH_NODE, UNLIMITED, WHOLE_CLUSTER, Allowance

NO_DEVICES = "no devices for its claims"
SHARED_CLAIM = "shared resource claim"
_MAX_USERS = 256  # The most pods that can share one claim.


class DeviceVerdict(NamedTuple):
    allowances: tuple[Allowance, ...] = ()
    unknown: str = ""  # Why the pod's devices are left out of every answer.
    caveats: tuple[str, ...] = ()
    shares_a_place: bool = False  # A shared claim ties the pod to some nodes, or will.
    # Set if a shared claim has yet to be allocated. The first pod then picks the domain of this
    # label for all the pods.
    first_picks: str = ""


_NOTHING_CLAIMED = DeviceVerdict()


class _Need(NamedTuple):
    name: str  # The claim's name. A claim from a template may not exist yet.
    claim: ResourceClaimRecord
    is_shared: bool


def judge(view: ClusterView, pod: PodRecord) -> DeviceVerdict:
    table = view.devices
    if table.served or view.nodes.from_devices:
        if unknown := extended.count_as_allocatable(view, pod.demand.requests):
            return DeviceVerdict(unknown=unknown)
        from_devices = view.nodes.from_devices.keys() & pod.demand.requests.keys()
        if from_devices and view.pods.held_resources.claimants:
            return DeviceVerdict(unknown=f"how resource claims compete for {min(from_devices)}")
    if not pod.placement.device_claims:
        return _NOTHING_CLAIMED
    if missing := FOR_DEVICES & view.stale | table.refused:
        return DeviceVerdict(unknown=f"resource claims, since {min(missing)} cannot be read")
    try:
        return _judge(view, pod, _needs(table, pod))
    except NotModelled as error:
        return DeviceVerdict(unknown=str(error))


def allocate(fork: ClusterView, pod: PodRecord) -> None:
    """Give a pod that a simulation has just bound its devices, as the scheduler would."""
    table = fork.devices
    try:
        needs = _needs(table, pod) if pod.placement.device_claims else []
        wanting = [each for each in needs if each.claim.devices is None]
        stock = supply.stock_on(fork, fork.nodes.row_of[pod.node]) if wanting else None
        picks = (stock and stock.allocate([each.claim.spec for each in wanting])) or []
    except NotModelled:  # The pod's evaluation has already reported this.
        return
    here = (NodeTerm(EVERYTHING, EVERYTHING.requiring({NODE_NAME: pod.node})),)
    for need in needs:
        claim = need.claim._replace(users=tuple(dict.fromkeys((*need.claim.users, pod.uid))))
        if claim.devices is None:
            own = [each for each in picks if wanting[each.claim] is need]
            reaches = (here if each.device.node else each.device.reach for each in own)
            claim = claim._replace(
                devices=tuple((p.device.pool, p.device.name) for p in own if p.is_exclusive),
                reach=min(filter(None, reaches), key=lambda each: each is not here, default=None),
            )
        table.set_claim(pod.namespace, need.name, claim)


def slots_when_idle(view: ClusterView, pod: PodRecord) -> Counts:
    """How many such pods each node's devices would serve if none were allocated."""
    fork = view.fork()
    for namespace, claims in view.devices.claims.items():
        for name, claim in claims.items():
            fork.devices.set_claim(namespace, name, ResourceClaimRecord(claim.spec))
    limits = [each.left for each in judge(fork, pod).allowances]
    slots: Counts = np.min([np.full(view.nodes.size, UNLIMITED), *limits], axis=0)
    return slots


def devices_asked(
    table: DeviceTable, namespace: str, entries: Iterable[PodClaim], class_name: str | None = None
) -> int:
    """How many devices each pod takes through its claim templates, if it gets its first choices."""
    specs = (table.templates.find(namespace, e.resource_claim_template_name or "") for e in entries)
    requests = (request for spec in specs if spec for request in spec.requests)
    return sum(
        MAX_DEVICES if each.allocation_mode == "All" else each.count
        for request in requests
        for each in request.alternatives[:1]
        if not each.admin_access and class_name in (None, each.device_class_name)
    )


def _needs(table: DeviceTable, pod: PodRecord) -> list[_Need]:
    needs: dict[str, _Need] = {}
    for entry in pod.placement.device_claims:
        template = entry.resource_claim_template_name or ""
        if name := table.claim_name(pod, entry):
            claim, what = table.claims.find(pod.namespace, name), f"ResourceClaim {name}"
        else:
            spec, what = (
                table.templates.find(pod.namespace, template),
                f"ResourceClaimTemplate {template}",
            )
            claim = ResourceClaimRecord(spec, made_for=(pod.uid, entry.name)) if spec else None
            name = f"{pod.uid}/{entry.name}"
        if claim is None:
            raise NotModelled(f"resource claims, since {what.strip()} was not found")
        needs[name] = _Need(name, claim, is_shared=not template)
    return list(needs.values())


def _judge(view: ClusterView, pod: PodRecord, needs: list[_Need]) -> DeviceVerdict:
    table, allowances = (
        view.devices,
        [each for need in needs for each in _existing(view, pod, need)],
    )
    wanting = [each for each in needs if each.claim.devices is None]
    once = tuple(each.claim.spec for each in wanting if each.is_shared)
    each = tuple(each.claim.spec for each in wanting if not each.is_shared)
    is_tied = any(need.claim.reach is not None for need in needs)
    if not any(claim.requests for claim in once + each):
        return DeviceVerdict(tuple(allowances), shares_a_place=is_tied)

    classes = sorted(set(_classes(once + each)))
    if absent := [name for name in classes if name not in table.classes]:
        reason, nowhere = f"no DeviceClass {absent[0]}", np.zeros(view.nodes.size, np.int64)
        return DeviceVerdict((Allowance(reason, WHOLE_CLUSTER, nowhere, lambda _: reason, False),))

    def describe(_row: int) -> str:
        return f"no free devices of class {', '.join(classes)} meet them"

    far_once, far_each = (supply.networked_part(table, claims) for claims in (once, each))
    need = max(1, devices_asked(table, pod.namespace, pod.placement.device_claims))
    competitors = {
        arrival: pods
        * devices_asked(table, arrival.identity.namespace, arrival.placement.device_claims)
        for arrival, pods in view.pods.held_resources.devices.items()
    }
    if once or _requests_in(far_each) < _requests_in(each):
        count = partial(supply.copies, once=once, each=each)
        left = supply.by_node(view, (once, each), count, networked=bool(far_once or far_each))
        allowances.append(Allowance(NO_DEVICES, EACH_NODE, left, describe, True, competitors, need))
    if far_each:
        key, left = supply.by_domain(view, far_once, far_each)
        allowances.append(Allowance(NO_DEVICES, key, left, describe, True, competitors, need))
    first_picks = EACH_NODE if once else ""
    if once and _requests_in(far_once) == _requests_in(once):
        first_picks = supply.by_domain(view, (), far_once)[0]
    caveats = tuple(_faulty_pools(table, once + each))
    return DeviceVerdict(tuple(allowances), "", caveats, is_tied or bool(once), first_picks)


def _existing(view: ClusterView, pod: PodRecord, need: _Need) -> Iterator[Allowance]:
    """A claim's limits: its pods must run near its allocated devices, and only so many share it."""
    name, claim, is_shared = need
    if claim.reach is not None:
        near = supply.within(view.nodes, claim.reach).astype(np.int64)
        yield Allowance(
            "devices out of reach", EACH_NODE, near, lambda _: f"those of {name}", False
        )
    if is_shared:
        left = np.full(view.nodes.size, _MAX_USERS - len({*claim.users} - {pod.uid}))
        yield Allowance(SHARED_CLAIM, WHOLE_CLUSTER, left, lambda _: f"{name} is full", True)


def _classes(claims: Claims) -> Iterator[str]:
    for claim in claims:
        yield from (each.device_class_name for r in claim.requests for each in r.alternatives)


def _requests_in(claims: Iterable[DeviceClaim]) -> int:
    return sum(len(claim.requests) for claim in claims)


def _faulty_pools(table: DeviceTable, claims: Claims) -> Iterator[str]:
    requests = [request for claim in claims for request in claim.requests]
    for pool in table.faulty.values():
        if any(next(supply.candidates(table, [pool], each), None) for each in requests):
            yield f"{pool.complaint}; from 1.35 the scheduler does not use it"
