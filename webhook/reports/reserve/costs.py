"""What a reserve costs, and what it would save to let a workload give way."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache

from msgspec.structs import replace

from webhook.api.requests import Amounts
from webhook.api.selectors import INSTANCE_TYPE
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.placement import Placement
from webhook.cluster.reserve_pods import total
from webhook.cluster.view import ClusterView
from webhook.planner.catalog import Catalog
from webhook.planner.fleet import HOURS_A_MONTH
from webhook.reports.reserve.answer import Saving
from webhook.reports.reserve.sizing import Reserve
from webhook.reports.whatif.displacement import WorkloadKey, workload_of

_REGION = "topology.kubernetes.io/region"
# Each saving sizes the whole reserve again, so a reserve that was slow to size gets fewer of them.
_SAVINGS, _PODS_SIMULATED = 5, 30_000


class Prices:
    def __init__(self, catalog: Catalog) -> None:
        self._hourly: dict[str, dict[str, float]] = {}
        for each in catalog.types:
            self._hourly.setdefault(each.name.lower(), {})[each.region] = each.price

    def of_room(self, reserve: Reserve) -> float | None:
        """Room costs a share of its node's price: its largest share of any one resource."""
        return self._monthly(reserve, reserve.kept)

    def of_new_nodes(self, reserve: Reserve) -> float | None:
        nodes = filter(None, map(reserve.view.nodes.get, reserve.added))
        return self._monthly(reserve, {node.name: node.allocatable for node in nodes})

    def _monthly(self, reserve: Reserve, rooms: Mapping[str, Amounts]) -> float | None:
        """The cost of these rooms, or None if some node has no price."""
        hourly = 0.0
        for name, room in rooms.items():
            node = reserve.view.nodes.get(name)
            if node is None or (price := self._of_node(node)) is None:
                return None
            hourly += price * max(
                (n / node.allocatable[r] for r, n in room.items() if n), default=0
            )
        return round(hourly * HOURS_A_MONTH, 2)

    def _of_node(self, node: NodeRecord) -> float | None:
        """The hourly price. If the catalogue has only one region, it is used for every node."""
        by_region = self._hourly.get(node.labels.get(INSTANCE_TYPE, "").lower(), {})
        if len(by_region) == 1:
            return next(iter(by_region.values()))
        return by_region.get(node.labels.get(_REGION, ""))


def savings(
    view: ClusterView, reserve: Reserve, size: Callable[[ClusterView], Reserve], prices: Prices
) -> Iterator[Saving]:
    """What a negative priority would save, for each of the workloads that need the most room.

    To leave a workload unprotected is not enough: its replacements would still take the room.
    """
    needed = sum((each.cpu for each in reserve.losses), Counter[WorkloadKey]())
    effort = max(len(view.pods) * reserve.losses_simulated, 1)
    tries = min(_SAVINGS, max(1, _PODS_SIMULATED // effort))
    before, cost = Counter(total(reserve.kept.values())), prices.of_room(reserve)
    for key, _ in needed.most_common(tries):
        smaller = size(_giving_way(view, key))
        lower, (namespace, kind, name) = prices.of_room(smaller), key
        if room := before - Counter(total(smaller.kept.values())):
            yield Saving(
                namespace=namespace,
                kind=kind,
                name=name,
                reserve=dict(room),
                nodes=len(reserve.added) - len(smaller.added),
                monthly_cost=None if cost is None or lower is None else round(cost - lower, 2),
            )


def _giving_way(view: ClusterView, key: WorkloadKey) -> ClusterView:
    @cache
    def lowered(placement: Placement) -> Placement:
        return replace(placement, priority=-1)

    fork = view.fork()
    for pod in view.pods.in_namespace(key[0]):
        if workload_of(view, pod) == key:
            fork.add_pod(replace(pod, placement=lowered(pod.placement)))
    return fork
