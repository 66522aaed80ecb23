"""The devices within each node's reach, and how often they can meet some claims."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from webhook.api.dra import DeviceClaim, DeviceRequest
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.device_records import Device, DevicePool
from webhook.cluster.devices import NETWORK, DeviceTable
from webhook.cluster.kinds import FOR_DEVICES
from webhook.cluster.nodes import NodeTable
from webhook.cluster.view import ClusterView
from webhook.cluster.volume_records import Reach
from webhook.scheduling import node_selection
from webhook.scheduling.devices.allocator import DeviceStock
from webhook.scheduling.devices.selection import selected
from webhook.scheduling.devices.unknown import NotModelled
from webhook.scheduling.verdicts import WHOLE_CLUSTER

Claims = tuple[DeviceClaim, ...]


class _Column(NamedTuple):
    counts: Counts
    names: list[str]  # The name of each row's node.
    epoch: int
    changes: int  # How many of the device table's changes are included.


def within(nodes: NodeTable, reach: Reach | None) -> Mask:
    return nodes.present if reach is None else node_selection.in_any(nodes, reach)


def stock_on(view: ClusterView, row: int, networked: bool = True) -> DeviceStock:
    """A node's own devices, and those that it reaches by network."""
    table, nodes, name = view.devices, view.nodes, view.nodes.names[row]
    pools = table.pools_on.get(name, {}) | (table.pools_on.get(NETWORK, {}) if networked else {})

    def is_near(device: Device) -> bool:
        if device.node:
            return device.node == name
        return networked and bool(within(nodes, device.reach)[row])

    return DeviceStock(table, (pools[key] for key in sorted(pools)), is_near)


def by_node(
    view: ClusterView, key: Hashable, count: Callable[[DeviceStock], int], networked: bool
) -> Counts:
    """Apply `count` to each node's stock, recounting only nodes that have changed.

    The array is shared: never write to it.
    """
    table, nodes = view.devices, view.nodes
    known: _Column | None = table.derived.get((key, networked))
    if known and (known.epoch, known.changes) == (nodes.epoch, len(table.changes)):
        return known.counts
    due: Iterable[str]
    # Labels decide which network devices a node reaches. Its own devices depend only on its name.
    if known and len(known.names) == nodes.size and (known.epoch == nodes.epoch or not networked):
        counts, due = known.counts.copy(), set(table.changes[known.changes :])
        if known.epoch != nodes.epoch:
            moved = [row for row, name in enumerate(known.names) if name != nodes.names[row]]
            counts[moved] = 0
            due.update(nodes.names[row] for row in moved)
    else:
        counts, due = np.zeros(nodes.size, np.int64), nodes.row_of if networked else table.pools_on
    for name in due:
        if (row := nodes.row_of.get(name)) is not None:
            counts[row] = count(stock_on(view, row, networked))
    column = _Column(counts, list(nodes.names), nodes.epoch, len(table.changes))
    table.derived.keep((key, networked), column, int(known is None))
    return counts


def of_class(view: ClusterView, name: str) -> tuple[Counts, Counts]:
    """Count each node's own devices of a class: all of them, and the free ones.

    Both counts are 0 if Ballast cannot tell.
    """
    try:
        if view.is_current(FOR_DEVICES):
            total = by_node(view, ("total", name), lambda stock: stock.count(name)[0], False)
            return total, by_node(view, ("free", name), lambda stock: stock.count(name)[2], False)
    except NotModelled:
        pass  # The report says that the class is not modelled.
    nothing = np.zeros(view.nodes.size, np.int64)
    return nothing, nothing


def for_requests(view: ClusterView, name: str) -> Counts:
    """Each node's own devices of a class that no pod's `resourceClaims` hold."""
    return by_node(view, ("requests", name), lambda stock: stock.for_requests(name), False)


def candidates(
    table: DeviceTable, pools: Iterable[DevicePool], request: DeviceRequest
) -> Iterator[Device]:
    for pool in pools:
        for each in request.alternatives:
            yield from selected(table, pool, each.device_class_name, each.selectors)


def networked_part(table: DeviceTable, claims: Claims) -> Claims:
    """The claims, cut down to the requests that devices on the network serve."""
    if not (pools := table.pools_on.get(NETWORK)):
        return ()
    parts = []
    for claim in claims:
        requests = []
        for request in claim.requests:
            if any(not each.node for each in candidates(table, pools.values(), request)):
                if any(each.node for each in candidates(table, table.pools.values(), request)):
                    raise NotModelled("a request for devices both on nodes and on the network")
                requests.append(request)
        if requests:
            parts.append(DeviceClaim(tuple(requests), claim.constraints))
    return tuple(parts)


def by_domain(view: ClusterView, once: Claims, each: Claims) -> tuple[str, Counts]:
    """The label whose domains share network devices, and the pods that each row's domain serves."""
    table, nodes = view.devices, view.nodes
    pools = table.pools_on[NETWORK].values()
    requests = (request for claim in each for request in claim.requests)
    keys = {_key_of(device.reach) for r in requests for device in candidates(table, pools, r)}
    if (key := keys.pop()) is None or keys:
        raise NotModelled("network devices whose node selectors are not single values of one label")
    domains = nodes.present * (1 if key == WHOLE_CLUSTER else nodes.label(key).codes)
    counts = np.zeros(nodes.size, np.int64)
    for domain, row in zip(*np.unique(domains, return_index=True), strict=True):
        if domain:
            counts[domains == domain] = copies(stock_on(view, row), once, each)
    return key, counts


def copies(stock: DeviceStock, once: Claims, each: Claims) -> int:
    """How many pods a stock serves. The first pod also allocates the shared claims, `once`."""
    if not once:
        return stock.copies(each)
    return 0 if stock.allocate(once + each) is None else 1 + stock.copies(each)


def _key_of(reach: Reach | None) -> str | None:
    if reach is None:
        return WHOLE_CLUSTER
    tests = [each for term in reach for each in term.labels.requirements]
    is_plain = len(tests) == 1 and not any(term.fields.requirements for term in reach)
    return (
        tests[0].key
        if is_plain and tests[0].operator == "In" and len(tests[0].values) == 1
        else None
    )
