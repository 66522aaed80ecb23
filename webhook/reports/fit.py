"""How many more of a pod fit, where, and what runs out first.

The answer is what the scheduler would bind if such pods were created without end, and nothing
else changed: no preemption, no new nodes, and no other pod that is waiting.
"""

from collections import Counter
from collections.abc import Iterator

import msgspec
import numpy as np

from webhook.cluster.columns import Counts, Mask
from webhook.cluster.placement import Unmodelled
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports import anti_affinity
from webhook.reports.obstacles import ANTI_AFFINITY, Spread, fixed_obstacles, hard_spreads
from webhook.scheduling import volumes
from webhook.scheduling.limits import limits_on
from webhook.scheduling.room import bounds, slots

# Several constraints at once are followed pod by pod: about 3 s for this many at 5,000 nodes.
MAX_SIMULATED = 20_000


class Landing(msgspec.Struct, rename="camel"):
    name: str
    fits: int
    limited_by: str


class Fit(msgspec.Struct, rename="camel"):
    fits: int
    runs_out_first: str | None  # What stops the most nodes that the pod could otherwise use.
    nodes: list[Landing]  # Those that take at least one, the most first.
    limited_by: dict[str, int]  # Nodes open to the pod, by what stops the next one.
    ruled_out: dict[str, int]  # The other nodes, by the first reason.
    not_modelled: list[str]  # With any of these, the real number may differ.


def fit(view: ClusterView, pod: PodRecord) -> Fit:
    nodes = view.nodes
    eligible, ruled_out = nodes.present.copy(), {}
    for obstacle in fixed_obstacles(view, pod):
        if count := int((eligible & obstacle.rows).sum()):
            ruled_out[obstacle.reason] = count
            eligible &= ~obstacle.rows

    # The bound that allows the fewest pods on each node; on a tie, the scheduler's own.
    limits = list(bounds(nodes.usage, limits_on(view, pod), pod.demand))
    tightest = np.argmin([np.maximum(each.left // each.need, 0) for each in limits], axis=0)
    causes = np.array([each.label for each in limits], object)[tightest]
    room = np.where(eligible, slots(view, pod), 0)
    if pod.identity.is_daemon or Unmodelled.HOST_PORTS in pod.placement.unmodelled:
        causes[room > 1] = "one pod a node" if pod.identity.is_daemon else "host port"
        room = np.minimum(room, 1)

    spreads = list(hard_spreads(view, pod))
    moving = [spread for spread in spreads if spread.adds]
    takes = np.where(_within_reach(spreads, nodes.size), room, 0)
    interacting = len(moving)  # Rules under which one pod's node changes what is left for the next.
    for key in sorted(set(anti_affinity.keys_against(pod, pod))):
        apart = _one_in_each(nodes.label(key).codes, takes)
        interacting += bool(takes[apart == 0].any())
        causes[apart < takes] = ANTI_AFFINITY
        room, takes = np.where(apart < takes, apart, room), apart
    placed = _place(takes, moving)
    for spread in reversed(spreads):
        causes[(placed < room) & ~spread.allows()] = spread.reason

    not_modelled = list(_not_modelled(view, pod))
    if interacting > 1:
        not_modelled.append(
            "the scheduler's order of placement, which matters under several topology rules"
        )
    if len(moving) > 1 and placed.sum() == MAX_SIMULATED:
        not_modelled.append(f"pods past the first {MAX_SIMULATED:,}")
    limited_by = dict(Counter(causes[eligible].tolist()).most_common())
    landings = [
        Landing(nodes.names[row], int(placed[row]), causes[row]) for row in np.flatnonzero(placed)
    ]
    return Fit(
        fits=sum(landing.fits for landing in landings),
        runs_out_first=next(iter(limited_by), None),
        nodes=sorted(landings, key=lambda landing: (-landing.fits, landing.name)),
        limited_by=limited_by,
        ruled_out=ruled_out,
        not_modelled=not_modelled,
    )


def _within_reach(spreads: list[Spread], size: int) -> Mask:
    """The rows that the constraints allow, or may come to allow as pods are added."""
    rows = np.ones(size, np.bool_)
    for spread in spreads:
        # A constraint that does not count this pod never changes its mind.
        rows &= spread.domains.of_row < len(spread.counts) if spread.adds else spread.allows()
    return rows


def _one_in_each(domains: Counts, room: Counts) -> Counts:
    """One pod in each domain, on its roomiest node. Code 0 is for nodes without the label."""
    apart = np.where(domains == 0, room, 0)
    rows = np.argsort(-room, kind="stable")
    rows = rows[(room[rows] > 0) & (domains[rows] > 0)]
    apart[rows[np.unique(domains[rows], return_index=True)[1]]] = 1
    return apart


def _place(room: Counts, moving: list[Spread]) -> Counts:
    """The pods that each row gets. They are added to the spreads' counts."""
    if not (moving and room.any()):
        return room
    return _under_one(room, moving[0]) if len(moving) == 1 else _under_several(room, moving)


def _under_one(room: Counts, spread: Spread) -> Counts:
    """In any order, domains rise together until the first is full, and then by maxSkew more."""
    constraint, domains, counts, _ = spread
    capacity = np.zeros(len(counts) + 1, np.int64)
    np.add.at(capacity, domains.of_row, room)
    capacity = capacity[:-1]
    floor = (counts + capacity).min() if len(counts) >= constraint.min_domains else 0
    shares = np.clip(floor + constraint.max_skew - counts, 0, capacity)
    counts += shares
    placed = np.zeros_like(room)
    for index in np.flatnonzero(shares):
        rows = np.flatnonzero(domains.of_row == index)
        placed[rows] = _deal(int(shares[index]), room[rows])
    return placed


def _deal(pods: int, room: Counts) -> Counts:
    """Share pods out as evenly as room allows, which is what the scheduler tends to do."""
    dealt = np.zeros_like(room)
    while pods:
        able = np.flatnonzero(dealt < room)[:pods]
        more = np.minimum(room[able] - dealt[able], pods // len(able))
        dealt[able] += more
        pods -= int(more.sum())
    return dealt


def _under_several(room: Counts, spreads: list[Spread]) -> Counts:
    """Each pod goes to the emptiest domains that every constraint allows."""
    placed = np.zeros_like(room)
    for _ in range(MAX_SIMULATED):
        allowed = placed < room
        for spread in spreads:
            allowed &= spread.allows()
        if not (rows := np.flatnonzero(allowed)).size:
            break
        row = rows[np.argmin(sum(each.counts[each.domains.of_row[rows]] for each in spreads))]
        placed[row] += 1
        for spread in spreads:
            spread.counts[spread.domains.of_row[row]] += 1
    return placed


def _not_modelled(view: ClusterView, pod: PodRecord) -> Iterator[str]:
    for rule in pod.placement.unmodelled:
        if rule is Unmodelled.HOST_PORTS:
            yield "host ports that other pods hold"
        elif rule is not Unmodelled.POD_ANTI_AFFINITY:
            yield rule
    if anti_affinity.is_partly_known(view, pod):
        yield "pod anti-affinity with a namespaceSelector"
    if pod.claims:
        known = volumes.storage_of(view, pod) is not None
        yield (
            "volume access modes and attachment limits" if known else "volume claims not yet bound"
        )
    if pod.placement.gated:
        yield "scheduling gates"
    if pod.placement.scheduler not in ("default-scheduler", "ballast-scheduler"):
        yield f"the rules of the scheduler {pod.placement.scheduler}"
    for name, quota in view.quotas.get(pod.namespace, {}).items():
        if (room := quota.room_for(pod)) is not None:
            yield f"ResourceQuota {name}, which lets in {room} more"
    namespace = view.namespace(pod.namespace).labels
    for policy in view.spread_policies.matching(namespace, pod.identity.labels):
        if not policy.audit:
            yield f"SpreadPolicy {policy.name}"
    for policy_name, error in view.capacity_policies.errors():
        yield f"CapacityPolicy {policy_name}, which is invalid: {error}"
    for resource in view.unseen:
        if resource in ("capacitypolicies", "spreadpolicies", "resourcequotas"):
            yield f"{resource}, for want of the right to list them"
