"""The parts of a verdict beside its findings: each zone's result, where pods run, and the gaps."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from webhook.api.names import some_of
from webhook.api.selectors import ZONE
from webhook.cluster.autoscalers import could_hide_a_failure
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import ObjectName
from webhook.reports.check.simulation import Simulation
from webhook.reports.check.targets import CheckTarget
from webhook.reports.check.verdict import Whereabout, ZoneVerdict


def zones(simulations: Sequence[Simulation]) -> list[ZoneVerdict]:
    """A zone's loss is survived only if it is survived at every scale that was simulated."""
    found = dict[str, ZoneVerdict]()
    applied = ((i.view.nodes, s) for i in simulations for a in i.answers for s in a.scenarios)
    for nodes, scenario in (each for each in applied if each[1].name.startswith(f"{ZONE}=")):
        name = scenario.name.partition("=")[2]
        pods = sum(len(nodes.pods[nodes.row_of[node]]) for node in scenario.nodes)
        zone = ZoneVerdict(
            name=name, nodes=len(scenario.nodes), pods=pods, survives=True, failing=[]
        )
        zone = found.setdefault(name, zone)
        rows = (row for row in scenario.workloads if not row.passes)
        failing = {str(ObjectName(row.kind, row.namespace, row.name)) for row in rows}
        zone.failing = sorted(failing.union(zone.failing))
        zone.survives &= scenario.survives
    return [found[name] for name in sorted(found)]


def locations(simulation: Simulation, changed: Collection[ObjectName]) -> list[Whereabout]:
    view = simulation.view
    zone_of = {node.name: node.labels.get(ZONE, "") for _, node in view.nodes}
    counts = defaultdict[ObjectName, Counter[str | None]](Counter)
    known: dict[PodIdentity, Counter[str | None]] = {}
    for pod in (each for each in view.pods if not each.terminating):
        if (own := known.get(pod.identity)) is None:
            own = counts[view.workload_of(pod)]
            if pod.identity.owner and not pod.identity.mirror:
                known[pod.identity] = own
        own[zone_of.get(pod.node, "") if pod.node else None] += 1
    return [
        Whereabout(
            namespace=name.namespace,
            kind=name.kind,
            name=name.name,
            requirement=simulation.requirements.of((name.namespace, name.kind, name.name)).name,
            is_changed=name in changed,
            pods={zone: pods[zone] for zone in sorted(each for each in pods if each is not None)},
            pending=pods[None],
        )
        for name, pods in sorted(counts.items(), key=lambda each: (each[0].namespace, each[0]))
    ]


def missing(simulations: Sequence[Simulation], view: ClusterView) -> list[str]:
    kinds = {kind for each in simulations for answer in each.answers for kind in answer.unreadable}
    serious = (each for each in view.skipped.failures if could_hide_a_failure([each]))
    # These are needed even if no node was drained.
    kinds |= {Kind.BUDGETS, Kind.QUOTAS} & {*view.unseen}
    return [
        *sorted(map(str, kinds)),
        *map(str, serious),
    ]


def unknowns(targets: Sequence[CheckTarget]) -> Iterator[str]:
    subjects = defaultdict[str, list[str]](list)
    for target in targets:
        for unknown in target.next.unknowns:
            # Only `ballast fit` has that flag.
            what = unknown.removesuffix("; see --server-side")
            subjects[what].append(f"{target.name.namespace}/{target.name.name}")
    return (f"{what}, for {some_of(names)}" for what, names in subjects.items())
