"""Extended resources, such as nvidia.com/gpu, that a DeviceClass serves in place of a plugin.

On a node that does not advertise the resource, Ballast counts the node's devices of that class as
allocatable. Every rule about requests then applies as it does to any other resource.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from webhook.api.dra import CLASS_RESOURCE
from webhook.cluster.devices import NETWORK, DeviceTable
from webhook.cluster.view import ClusterView
from webhook.scheduling.devices import supply
from webhook.scheduling.devices.selection import selected
from webhook.scheduling.devices.unknown import NotModelled


def count_as_allocatable(view: ClusterView, resources: Iterable[str]) -> str:
    """Count devices as allocatable for these resources. Returns what is unknown, or ""."""
    table, nodes, unknown = view.devices, view.nodes, ""
    for resource in sorted((table.served.keys() | nodes.from_devices.keys()) & set(resources)):
        counts = np.zeros(nodes.size, np.int64)
        try:
            if resource in table.served:
                name = _class_of(table, resource)
                counts = supply.for_requests(view, name)
        except NotModelled as error:
            unknown = f"{resource} from {error}"
        nodes.count_as_allocatable(resource, counts)
    return unknown


def named_resources(view: ClusterView) -> Iterator[str]:
    """The extended resources that a report shows. Each DeviceClass has a row of its own already."""
    every = view.devices.served.keys() | view.nodes.from_devices.keys()
    requested = view.nodes.requested
    return (each for each in every if each in requested or not each.startswith(CLASS_RESOURCE))


def _class_of(table: DeviceTable, resource: str) -> str:
    name, *others = table.served[resource]
    if others:
        raise NotModelled(f"both the DeviceClasses {name} and {others[0]}")
    for pool in table.pools_on.get(NETWORK, {}).values():
        if any(not device.node for device in selected(table, pool, name)):
            raise NotModelled(f"devices of the DeviceClass {name} that are on the network")
    return name
