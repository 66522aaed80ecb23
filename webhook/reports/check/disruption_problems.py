"""Asks what-if about each zone and each node, and groups its answers by the object at fault."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Set

from webhook.api.names import some_of
from webhook.cluster.survival import QUORUM
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import ObjectName
from webhook.reports.check.budget_counts import selected
from webhook.reports.check.problems import Problem, Severity
from webhook.reports.check.verdict import CheckRule
from webhook.reports.whatif.answer import (
    Answer,
    Blocker,
    BlockerKind,
    RecoveryKind,
    Scenario,
    WorkloadOutcome,
)
from webhook.reports.whatif.assessment import Ballast, assess
from webhook.reports.whatif.displacement import WorkloadKey
from webhook.reports.whatif.disruptions import Disruption

# These blockers only cause a warning. `kubectl drain` gets past each one, at most with a flag.
_ONLY_WARNINGS = (BlockerKind.LOCAL_DATA, BlockerKind.OPT_OUT)
# What-if's own remedy names a flag that `check` does not have.
_DELETE_DATA = "pass --delete-emptydir-data to kubectl drain, if the data may go"
_SURGE = "run Ballast with --surge-evictions"
_BUDGET = "PodDisruptionBudget"


def assess_disruptions(
    view: ClusterView,
    disruptions: list[Disruption],
    ballast: Ballast,
    *,
    remedies: bool | Set[WorkloadKey] = False,
) -> tuple[Answer | None, list[Problem]]:
    """What-if's answer, and the problems in it. The disruptions must be all losses or all drains.

    If several disruptions cause one problem, the worst of them gives the problem its message.
    """
    if not disruptions:
        return None, []
    answer = assess(view, disruptions, ballast, remedies=remedies, compares=False)
    named = {each.name: each for each in disruptions}
    cases = defaultdict[str, list[Problem]](list)
    for scenario in sorted(answer.scenarios, key=lambda each: each.name):
        for problem in _problems_in(scenario, named[scenario.name]):
            cases[problem.id].append(problem)
    invalid = (
        Problem(
            CheckRule.INVALID,
            ObjectName(each.kind, each.namespace, each.name),
            each.message,
            "correct the annotation, or remove it",
        )
        for each in answer.invalid
    )
    return answer, [*invalid, *map(_merged, cases.values())]


def drains_to_compare(view: ClusterView, problems: Iterable[Problem]) -> set[str]:
    """The nodes whose drain could show the same problems in this view."""
    nodes, objects = set[str](), defaultdict[str, set[ObjectName]](set)
    for problem in problems:
        if problem.disruption and problem.disruption.is_drain:
            nodes.update(problem.disruption.nodes)
            objects[problem.about.namespace].add(problem.about)
    for namespace, names in objects.items():
        pods = [pod for pod in view.pods.in_namespace(namespace) if view.workload_of(pod) in names]
        for name, budget in view.budgets.get(namespace, {}).items():
            if (_BUDGET, namespace, name) in names:
                pods += selected(view, namespace, budget)
        nodes.update(pod.node for pod in pods)
    return nodes


def _problems_in(scenario: Scenario, disruption: Disruption) -> Iterator[Problem]:
    yield from (_blocker_problem(each, disruption) for each in scenario.blockers)
    for row in scenario.workloads:
        if severity := _severity(row):
            yield _workload_problem(row, disruption, severity)
        elif row.goes_down and row.must_recover and not disruption.is_drain:
            remedy = "run two or more replicas, if it must keep serving"
            message = "it is down until its replacement starts"
            yield Problem(
                CheckRule.DOWNTIME, _name(row), message, remedy, fails=False, disruption=disruption
            )


def _severity(row: WorkloadOutcome) -> Severity | None:
    """None if the workload meets its requirement. An invalid annotation is reported separately."""
    short = max(0, row.must_serve - row.kept_serving)
    # A StatefulSet's pod may be counted both as not replaced and as Pending.
    waiting = row.pending - row.already_pending + row.unreplaced
    waiting = max(1, min(waiting, row.lost + row.preempted))
    recovers = row.recovers or row.recovery is RecoveryKind.NEW_NODES
    unrecovered = waiting if row.must_recover and not recovers else 0
    recovered = row.replicas - row.already_pending - unrecovered
    return (
        Severity(short, unrecovered, recovered) if not row.passes and short + unrecovered else None
    )


def _workload_problem(row: WorkloadOutcome, disruption: Disruption, severity: Severity) -> Problem:
    parts = []
    if severity.short:
        parts.append(
            f"it keeps {row.kept_serving} of {row.replicas} serving and needs {row.must_serve}"
        )
    if count := severity.unrecovered:
        why = f" ({'; '.join(row.reasons)})" if row.reasons else ""
        parts.append(f"{count} of its {row.replicas} pods would not come back{why}")
    rule = CheckRule.DRAIN_STRANDS if disruption.is_drain else CheckRule.ZONE_LOSS
    remedy = row.remedy.action if row.remedy else ""
    if not remedy and row.requirement == QUORUM and row.replicas % 2 == 0:
        remedy = (
            f"an even number needs a larger majority, so check it with {row.replicas + 1} replicas"
        )
    remedy = _or_surge(remedy, row)
    return Problem(rule, _name(row), ", and ".join(parts), remedy, severity, disruption=disruption)


def _blocker_problem(blocker: Blocker, disruption: Disruption) -> Problem:
    remedy = blocker.remedy.action if blocker.remedy else ""
    return Problem(
        CheckRule.DRAIN_BLOCKED,
        _name(blocker),
        blocker.message,
        _DELETE_DATA if blocker.reason is BlockerKind.LOCAL_DATA else _or_surge(remedy, blocker),
        Severity(1 + (blocker.reason is BlockerKind.BUDGET)),
        fails=blocker.reason not in _ONLY_WARNINGS,
        variant="" if blocker.kind == _BUDGET else blocker.reason,
        disruption=disruption,
    )


def _or_surge(remedy: str, finding: WorkloadOutcome | Blocker) -> str:
    return "; or ".join(filter(None, (remedy, _SURGE * finding.surge_would_help)))


def _merged(cases: Collection[Problem]) -> Problem:
    worst = max(cases, key=lambda each: each.severity[:2])
    assert worst.disruption
    others = [each.disruption for each in cases if each.disruption and each is not worst]
    is_drain = worst.disruption.is_drain
    own, *rest = (each.name.rpartition("=")[2] for each in (worst.disruption, *others))
    event = f"If node {own} is drained" if is_drain else f"If zone {own} is lost"
    also = f"; likewise for {some_of(rest)}" if rest else ""
    severity = worst.severity._replace(
        unrecovered=max(each.severity.unrecovered for each in cases),
        recovered=min(each.severity.recovered for each in cases),
        zones=0 if is_drain else len(cases),
    )
    remedy = worst.remedy
    # New nodes, for example, help only with one zone's loss.
    if has_several_remedies := len({each.remedy for each in cases}) > 1:
        each_own = ((e.disruption.name, e.remedy) for e in cases if e.disruption and e.remedy)
        remedy = "; ".join(f"for {name.rpartition('=')[2]}, {text}" for name, text in each_own)
    message = f"{event}, {worst.message}{also}"
    return worst._replace(
        message=message,
        remedy=remedy,
        severity=severity,
        other_disruptions=tuple(others),
        has_several_remedies=has_several_remedies,
    )


def _name(of: WorkloadOutcome | Blocker) -> ObjectName:
    return ObjectName(of.kind, of.namespace, of.name)
