"""Where a pod's volumes let it run, whether they are bound, provisioned later or made by hand."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from webhook.cluster.columns import Counts, Mask
from webhook.cluster.kinds import Kind, Kinds
from webhook.cluster.nodes import NodeTable
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.cluster.volume_records import Reach, VolumeRecord, VolumeRequest
from webhook.scheduling import node_selection
from webhook.scheduling.verdicts import EACH_NODE, WHOLE_CLUSTER, Allowance, Obstacle


class Storage(NamedTuple):
    """Where a pod's volumes can be used. A node must be within every reach."""

    bound: tuple[Reach, ...] = ()  # The reaches of the volumes that exist.
    future: tuple[Reach, ...] = ()  # The reaches of the volumes yet to be made.
    provisions: bool = False  # Some claim gets its volume only once the pod has a node.
    spares: tuple[VolumeRequest, ...] = ()  # The unbound claims that need a volume made by hand.


NO_STORAGE = Storage()


class _Stock(NamedTuple):
    """How many available volumes serve one request, in each row's domain."""

    key: str
    volumes: Counts


def kinds_read(view: ClusterView, pod: PodRecord) -> Kinds:
    kinds = {Kind.CLAIMS} if pod.claims else set()
    for _, claim in view.storage.claims_of(pod):
        if claim:
            kinds |= {Kind.VOLUMES} if claim.volume else {Kind.VOLUMES, Kind.STORAGE_CLASSES}
    return frozenset(kinds)


def is_unseen(view: ClusterView, pod: PodRecord) -> bool:
    """Whether one of the pod's claims, or a volume that one is bound to, is not in the view."""
    return any(
        claim is None or (claim.volume and claim.volume not in view.storage.volumes)
        for _, claim in view.storage.claims_of(pod)
    )


def storage_of(view: ClusterView, pod: PodRecord) -> Storage | None:
    """Where the pod's volumes can be used, or None if that is unknown.

    It is unknown if a claim's volume may turn up anywhere, has not been seen yet, or is gone.
    """
    storage, table = NO_STORAGE, view.storage
    for _, claim in table.claims_of(pod) if pod.has_volumes else ():
        if claim is None or claim.is_gone:
            return None
        if claim.volume:
            if (volume := table.volumes.get(claim.volume)) is None:
                return None
            storage = storage._replace(bound=storage.bound + volume.reaches)
            continue
        name = table.class_name(claim.request)
        request, kind = claim.request._replace(storage_class=name), table.classes.get(name)
        if kind is None or not kind.waits_for_pod or claim.provisioning:
            return None
        if kind.driver and not (kind.reaches and name in table.spares):
            storage = storage._replace(future=storage.future + kind.reaches, provisions=True)
        elif not kind.driver and _stock(view, request):
            storage = storage._replace(spares=(*storage.spares, request), provisions=True)
        else:
            return None
    return storage


def within(nodes: NodeTable, reaches: tuple[Reach, ...]) -> Mask:
    mask = np.ones(nodes.size, np.bool_)
    for reach in reaches:
        mask &= node_selection.in_any(nodes, reach)
    return mask


def obstacles(view: ClusterView, pod: PodRecord, storage: Storage) -> Iterator[Obstacle]:
    if gone := [name for name, claim in view.storage.claims_of(pod) if claim and claim.is_gone]:
        yield Obstacle("claim lost or being deleted", view.nodes.present, lambda _: gone[0])
    if reaches := storage.bound + storage.future:
        names = ", ".join([*pod.claims, *(name for name, _ in pod.placement.ephemeral)])
        yield Obstacle("volume out of reach", ~within(view.nodes, reaches), lambda _: names)


def allowances(view: ClusterView, pod: PodRecord, storage: Storage) -> Iterator[Allowance]:
    for request in dict.fromkeys(storage.spares):
        stock = _stock(view, request)
        assert stock is not None
        # A larger claim of the same class can only take a volume that would serve this one too.
        need = sum(
            other.storage_class == request.storage_class and other.size >= request.size
            for other in storage.spares
        )
        yield Allowance(
            reason="no volume to bind",
            key=stock.key,
            places=stock.volumes // need,
            detail=partial(_describe_lack, request),
            is_used_up=bool(pod.placement.ephemeral),  # Otherwise its siblings share the claim.
            competitors=view.pods.held_resources.volumes,
            need=need,
        )
    for name in pod.claims:
        claim = view.storage.claims.find(pod.namespace, name)
        if claim and "ReadWriteOncePod" in claim.request.access_modes:
            yield _to_itself(view, pod.namespace, name)


def _describe_lack(request: VolumeRequest, _row: int) -> str:
    return f"no free PersistentVolume of class {request.storage_class} reaches it"


def _to_itself(view: ClusterView, namespace: str, claim: str) -> Allowance:
    users = [p.name for p in view.pods.in_namespace(namespace) if p.node and claim in p.claims]
    left = np.full(view.nodes.size, not users)
    reason = "ReadWriteOncePod volume"
    return Allowance(reason, WHOLE_CLUSTER, left, lambda _: f"{users[0]} has {claim}", True)


def _stock(view: ClusterView, request: VolumeRequest) -> _Stock | None:
    """Count the available volumes that serve a request.

    Returns None unless every volume is tied to one value of the same label, or no volume is tied.
    """
    nodes, derived = view.nodes, view.storage.derived
    if (memo_key := (_stock, request, nodes.epoch)) not in derived:
        spares = view.storage.spares.get(request.storage_class or "", {}).values()
        homes = Counter(_home(each) for each in spares if each.spare and each.spare.serves(request))
        derived.keep(memo_key, _by_row(nodes, homes))
    stock: _Stock | None = derived[memo_key]
    return stock


def _home(volume: VolumeRecord) -> tuple[str, str] | None:
    if not volume.reaches:
        return WHOLE_CLUSTER, ""
    terms = {term for reach in volume.reaches for term in reach}
    tests = [
        each for term in terms for each in (*term.labels.requirements, *term.fields.requirements)
    ]
    if len(tests) == 1 and tests[0].operator == "In" and len(tests[0].values) == 1:
        return tests[0].key, tests[0].values[0]
    return None


def _by_row(nodes: NodeTable, homes: Counter[tuple[str, str] | None]) -> _Stock | None:
    keys = {home[0] if home else "" for home in homes} or {WHOLE_CLUSTER}
    if not (key := keys.pop()) or keys:
        return None
    if key == WHOLE_CLUSTER:
        return _Stock(key, np.full(nodes.size, homes.total()))
    column = nodes.label(key)
    by_code = np.array([0 if each is None else homes[key, each] for each in column.values])
    is_local = node_selection.names_each_node(nodes, key)
    return _Stock(EACH_NODE if is_local else key, by_code[column.codes])
