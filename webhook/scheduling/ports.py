"""Host ports. Two pods on one node may share a number only on other protocols or addresses."""

from webhook.cluster.placement import ANY_ADDRESS, HostPort
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import Arrival
from webhook.cluster.view import ClusterView
from webhook.scheduling.verdicts import EACH_NODE, Allowance, TakenNodes

HOST_PORT = "host port"


def conflict(one: HostPort, other: HostPort) -> bool:
    addresses = one.address, other.address
    is_same_address = one.address == other.address or ANY_ADDRESS in addresses
    return (one.number, one.protocol) == (other.number, other.protocol) and is_same_address


def allowances(view: ClusterView, pod: PodRecord) -> list[Allowance]:
    if not (wanted := pod.placement.host_ports):
        return []
    numbers = {port.number for port in wanted}
    held = {
        port: holders
        for port, holders in view.pods.held_resources.ports.items()
        if port.number in numbers and any(conflict(port, own) for own in wanted)
    }
    taken, arriving = TakenNodes(set(), view.nodes.size), dict[Arrival, int]()
    for holders in held.values():
        taken.rows.update(holders.on_row)
        arriving |= holders.arriving

    def describe(row: int) -> str:
        holder, port = next(
            (other, port)
            for other in view.nodes.pods[row]
            for port in other.placement.host_ports
            if port in held
        )
        return f"{holder.namespace}/{holder.name} has {port.number}/{port.protocol}"

    return [Allowance(HOST_PORT, EACH_NODE, taken, describe, True, arriving)]
