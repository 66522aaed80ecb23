"""What Ballast would gain in a cluster: skewed workloads, unusable GPUs and idle notebooks."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

import msgspec

from webhook.api.devices import DeviceKind
from webhook.api.duration import format_duration
from webhook.api.quantity import describe_amount
from webhook.api.requests import Amounts
from webhook.api.selectors import ZONE
from webhook.api.spread_policy import SpreadPolicy, title_of
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.culling.roster import Roster
from webhook.culling.summary import Summary, summarize
from webhook.kube.isolation import ObjectName
from webhook.reports import findings_policies as policies
from webhook.reports.report import NodeFigures
from webhook.reports.workloads import RunningWorkload, Spread, Surveyed, even_share
from webhook.spread.deciding import decide_again
from webhook.spread.decisions import Reason
from webhook.spread.steering import steering_of

_PARTS_OF_CARDS = (DeviceKind.MIG_SLICE, DeviceKind.SHARE)
MAX_CASES = 10
_PLAINEST = SpreadPolicy("~suggested", ZONE)  # By its name, it comes after any real one.
IDLE_AFTER = 3600  # Anything shorter is a meeting or a lunch.


class OpportunityKind(StrEnum):
    SKEWED_WORKLOADS = "SkewedWorkloads"
    UNUSABLE_GPUS = "UnusableGpus"
    IDLE_NOTEBOOKS = "IdleNotebooks"


class Case(msgspec.Struct):
    kind: str
    name: str
    fact: str


class Opportunity(msgspec.Struct, rename="camel"):
    kind: OpportunityKind
    count: int
    title: str
    gain: str
    cases: list[Case]  # The worst few.
    policy: str  # YAML for `kubectl apply`. Empty if no policy would help.
    advice: str


def find(
    view: ClusterView,
    workloads: Sequence[Surveyed],
    nodes: Sequence[NodeFigures],
    notebooks: Sequence[Summary],
) -> list[Opportunity]:
    """At most one finding of each kind."""
    found = (_skewed(view, workloads), _unusable(view, nodes), _idle(view, notebooks))
    return [finding for finding in found if finding]


def summaries_of(roster: Roster, view: ClusterView) -> list[Summary]:
    """The notebooks that cannot be read or summed up are added to what the view has skipped."""
    for watch in roster.watches.values():
        view.skipped.include(watch.unreadable)
    summaries = []
    for notebook in roster.notebooks():
        namespace, name, kind = notebook.ref
        with view.skipped.confine(ObjectName(kind, namespace, name)):
            summaries.append(summarize(notebook, view.clock()))
    return summaries


class _Skewed(NamedTuple):
    workload: RunningWorkload
    samples: list[PodRecord]
    spread: Spread
    obstacle: str


def _skewed(view: ClusterView, workloads: Sequence[Surveyed]) -> Opportunity | None:
    skewed, view, with_policy = [], view.fork(), view.fork()
    with_policy.spread_policies.set(_PLAINEST.name, _PLAINEST)
    for surveyed in workloads:
        if spread := next((each for each in surveyed.workload.spreads if each.skewed), None):
            with view.skipped.confine(surveyed.workload.object_name):
                skewed.append(
                    _Skewed(
                        *surveyed,
                        spread,
                        _obstacle(view if spread.max_skew else with_policy, surveyed, spread),
                    )
                )
    if not skewed:
        return None
    mendable = [each for each in skewed if not each.obstacle]
    offered = (policies.spread_policy(view, *each[:3]) for each in mendable[:MAX_CASES])
    return Opportunity(
        OpportunityKind.SKEWED_WORKLOADS,
        len(skewed),
        _count(len(skewed), "skewed workload"),
        _gain([each.spread for each in mendable], len(skewed)),
        [
            Case(workload.kind, f"{workload.namespace}/{workload.name}", _describe(spread, why))
            for workload, _, spread, why in skewed[:MAX_CASES]
        ],
        "---\n".join(filter(None, offered)),
        "A workload evens out as it next rolls out or scales, or sooner with --rebalance Enforce.",
    )


def _gain(mendable: list[Spread], skewed: int) -> str:
    if not mendable:
        return "A new policy would not help."
    some = "each" if len(mendable) == skewed else f"{len(mendable):,} of them"
    gain = f"Ballast could even out {some}."
    if by_zone := [list(spread.pods.values()) for spread in mendable if spread.key == ZONE]:
        now, even = sum(map(max, by_zone)), sum(map(even_share, by_zone))
        gain += (
            f" Losing the largest zone of each would then cost {_count(even, 'pod')}, not {now:,}."
        )
    return gain


def _describe(spread: Spread, obstacle: str) -> str:
    counts = sorted(spread.pods.values(), reverse=True)
    shown = "/".join(map(str, counts[:6])) + ("/…" if counts[6:] else "")
    fact = f"{shown} by {'zone' if spread.key == ZONE else spread.key}"
    return f"{fact}; {obstacle}" if obstacle else fact


def _obstacle(view: ClusterView, surveyed: Surveyed, spread: Spread) -> str:
    """Why a new policy would not help, as the webhook itself would decide; or nothing."""
    sample = surveyed.samples[0]
    steering, decision = steering_of(view, sample), decide_again(view, sample)
    domain = dict(decision.steered_to).get(spread.key)
    if steering.reason is Reason.NOT_SELECTED:
        return "Ballast leaves this namespace alone"
    if not steering.steered or steering.reason is Reason.VOLUME:
        why = steering.reason.meaning
    elif domain is None:
        why = f"its pods are pinned, but not by {spread.key}"
    elif spread.pods.get(domain) == max(spread.pods.values()) and not spread.policy:
        why = "no emptier domain has room for its pods"
    elif spread.policy:
        is_recorded = any(rule.audited for rule in decision.rules if rule.key == spread.key)
        does = "only audits it" if is_recorded else "covers it already"
        return f"{title_of(spread.policy)} {does}"
    else:
        return (
            ""
            if policies.identity(surveyed.samples)
            else "its pods share no label for a policy to select"
        )
    return f"{title_of(spread.policy)} selects it, but {why}" if spread.policy else why


def _unusable(view: ClusterView, nodes: Sequence[NodeFigures]) -> Opportunity | None:
    with_cards = (n for n in nodes if not any(d.kind in _PARTS_OF_CARDS for d in n.devices))
    working = [node for node in with_cards if node.ready and not node.cordoned]
    stranding = [node for node in working if any(node.unusable.values())]
    if not stranding:
        return None
    stranding.sort(key=lambda node: -sum(node.unusable.values()))
    devices = sorted({name for node in stranding for name, idle in node.unusable.items() if idle})
    count = sum(sum(node.unusable.values()) for node in stranding)
    free = sum(max(0, node.free.get(device, 0)) for node in working for device in devices)
    shapes = [(demand.requests, pods) for demand, pods in view.pods.demands.items()]
    kept = {device: _needed_beside(device, shapes, working) for device in devices}
    return Opportunity(
        OpportunityKind.UNUSABLE_GPUS,
        count,
        _count(count, "unusable GPU"),
        f"Of {_count(free, 'free GPU')}, {count:,} cannot be used: too little is free beside them.",
        [Case("Node", node.name, _shortage(node)) for node in stranding[:MAX_CASES]],
        policies.capacity_policy(view, kept),
        "It needs the scheduler extender, and evicts nothing: GPUs come back as pods end.",
    )


def _shortage(node: NodeFigures) -> str:
    cpu, memory = (describe_amount(name, node.free[name]) for name in ("cpu", "memory"))
    return f"{_count(sum(node.unusable.values()), 'GPU')} beside {cpu} CPU and {memory} free"


class _Share(NamedTuple):
    amount: int
    devices: int


def _needed_beside(
    device: str, shapes: list[tuple[Amounts, int]], nodes: Sequence[NodeFigures]
) -> Amounts:
    """What the median device in use has beside it. With none in use, half of a node's share."""

    def shares(resource: str) -> Iterator[_Share]:
        for requests, pods in shapes:
            if devices := requests.get(device):
                yield _Share(requests.get(resource, 0) // devices, devices * pods)

    def half_share(resource: str) -> int:
        sizes = [node.allocatable for node in nodes if node.allocatable.get(device)]
        return min(size[resource] // size[device] for size in sizes) // 2

    return {r: _median(sorted(shares(r))) or half_share(r) for r in ("cpu", "memory")}


def _median(shares: list[_Share]) -> int:
    left = sum(share.devices for share in shares) / 2
    for share in shares:
        if (left := left - share.devices) <= 0:
            return share.amount
    return 0


def _idle(view: ClusterView, notebooks: Sequence[Summary]) -> Opportunity | None:
    idle = [(each, each.idle_seconds or 0) for each in notebooks if each.may_be_culled]
    idle = [(each, seconds) for each, seconds in idle if seconds >= IDLE_AFTER]
    if not idle:
        return None
    idle.sort(key=lambda pair: (-pair[0].gpus, -pair[1]))
    gpus = sum(each.gpus for each, _ in idle)
    due = [each for each, seconds in idle if seconds >= policies.idle_limit(each.gpus)]
    return Opportunity(
        OpportunityKind.IDLE_NOTEBOOKS,
        len(idle),
        _count(len(idle), "idle notebook"),
        f"{_count(gpus, 'GPU')} held idle for an hour or more. Past the suggested limits: "
        f"{_count(len(due), 'notebook')}, with {_count(sum(each.gpus for each in due), 'GPU')}.",
        [
            Case(
                each.kind,
                each.full_name,
                f"idle for {format_duration(seconds // 60 * 60)}, {_count(each.gpus, 'GPU')}",
            )
            for each, seconds in idle[:MAX_CASES]
        ],
        policies.culler_settings(view),
        "Install Ballast first. Its culler checks each server itself, and records a warning before "
        "it stops one; the owner is told only if NOTIFY_WEBHOOK_URL is set.",
    )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
