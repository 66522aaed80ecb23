"""Why a pod goes where it goes: the webhook's own decision, with the figures behind it."""

import msgspec
import numpy as np

from webhook.api.settings import DEFAULTS, Settings
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import Failure
from webhook.reports.faults import despite_faults, ignored_policies
from webhook.reports.obstacles import NodeVerdict
from webhook.reports.pending_causes import PendingCause, diagnose
from webhook.scheduling import evaluate, node_selection, skew, taints
from webhook.spread import decide
from webhook.spread.decisions import Abstain, Reason
from webhook.spread.domain_stats import DomainStats, domain_stats
from webhook.spread.rules import RuleSet, SpreadRule
from webhook.spread.safeguards import Safeguards
from webhook.spread.scope import is_served


class _Camel(msgspec.Struct, rename="camel"):
    pass


class DomainAnswer(_Camel):
    name: str
    # The pods of the pod's group that are bound or pinned here, without the pod itself.
    pods: int | None
    room: int
    viable: bool
    chosen: bool
    why: str


class RuleAnswer(_Camel):
    topology_key: str
    max_skew: int
    when_unsatisfiable: str
    counts: str
    policy: str | None
    domains: list[DomainAnswer]


class SpreadAnswer(_Camel):
    pod: str
    node: str | None
    pinned_to: dict[str, str]  # The pin that the pod has.
    scheduler_says: str | None
    choice: dict[str, str]  # The pin that it would get if it were created now.
    preference: dict[str, str]  # The domains that it would only prefer.
    reason: Reason
    meaning: str
    not_modelled: list[str]
    rules: list[RuleAnswer]


class Explanation(SpreadAnswer):
    nodes: list[NodeVerdict]  # The nodes that come closest to taking the pod are first.
    cause: PendingCause | None  # Set for a Pending pod.
    refused: list[str] = []  # Why the API server would not create a manifest's pod.
    skipped: list[Failure] = []


def explain(view: ClusterView, pod: PodRecord, settings: Settings = DEFAULTS) -> Explanation:
    answer = despite_faults(view, pod.object_name, lambda view: _explain(view, pod, settings))
    answer.not_modelled += ignored_policies(view, pod.namespace)
    answer.skipped = view.skipped.failures
    return answer


def _explain(view: ClusterView, pod: PodRecord, settings: Settings) -> Explanation:
    spread = msgspec.structs.asdict(explain_spread(view, pod, settings))
    cause, nodes = diagnose(without(view, pod), pod)
    return Explanation(**spread, nodes=nodes, cause=cause)


def without(view: ClusterView, pod: PodRecord) -> ClusterView:
    """The view without the pod, in which to ask where it would go."""
    if view.pods.get(pod.namespace, pod.name) is not pod:
        return view
    fork = view.fork()
    fork.remove_pod(pod.namespace, pod.name)
    return fork


def explain_spread(
    view: ClusterView, pod: PodRecord, settings: Settings = DEFAULTS
) -> SpreadAnswer:
    """Decide afresh for a pod, or for a manifest, as `ballast serve` would by default."""
    view, new = without(view, pod), pod.replacement()
    decision = decide(view, new, settings, keep=pod.steered_to, preview=True)
    if not is_served(view, pod, settings):
        decision = Abstain(Reason.NOT_SELECTED, decision.rules, decision.stats)
    rules, choice, answers = decision.rules, dict(decision.steered_to), []
    if rules:
        cells = decision.stats or domain_stats(
            evaluate(view, new), RuleSet(new, rules), Safeguards(view, new, settings), preview=True
        )
        answers = [_rule(view, pod, rule, cells, i, choice) for i, rule in enumerate(cells.rules)]
    meaning = decision.reason.meaning
    if any(rule.audited for rule in rules):
        meaning += "; a policy is in Audit mode, so its key would only be recorded"
    return SpreadAnswer(
        pod=f"{pod.namespace}/{pod.name}",
        node=pod.node or None,
        pinned_to=dict(pod.pin),
        scheduler_says=(pod.wait and pod.wait.message) or None,
        choice=dict(decision.labels),
        preference=dict(decision.preferred),
        reason=decision.reason,
        meaning=meaning,
        not_modelled=[str(each) for each in evaluate(view, pod).not_modelled()],
        rules=answers,
    )


def _rule(
    view: ClusterView,
    pod: PodRecord,
    rule: SpreadRule,
    cells: DomainStats,
    index: int,
    choice: dict[str, str],
) -> RuleAnswer:
    axis, domain_of = cells.layout.axes[index], cells.layout.domain_of[index]
    rooms, domains = np.maximum(np.array(cells.room, np.int64), 0), []
    is_viable = np.logical_and(rooms, cells.within_skew)
    for name in sorted({*axis.domains.names, *skew.all_domains(view.nodes, rule.key).names}):
        position = axis.domains.index_of.get(name)
        here = domain_of == position
        viable = bool(is_viable[here].any())
        if viable:
            why = "viable"
        elif not here.any():
            why = _why_unusable(view, pod, rule, name)
        elif not cells.layout.has_nodes[here].any():
            why = "declared by the policy, but has no nodes"
        elif not cells.is_open[here].any():
            why = "every node would break another hard rule"
        elif not rooms[here].any():
            why = "no room"
        else:
            why = "would exceed maxSkew"
        pods = None if position is None else cells.counts[index][position]
        room = int(rooms[here].sum())
        domains.append(DomainAnswer(name, pods, room, viable, choice.get(rule.key) == name, why))
    return RuleAnswer(
        topology_key=rule.key,
        max_skew=rule.constraint.max_skew,
        when_unsatisfiable="DoNotSchedule" if rule.constraint.hard else "ScheduleAnyway",
        counts=_describe_group(rule),
        policy=rule.policy.name if rule.policy else None,
        domains=domains,
    )


def _why_unusable(view: ClusterView, pod: PodRecord, rule: SpreadRule, name: str) -> str:
    """Why a domain is unusable: the first test that leaves it with no node."""
    if rule.declared and name not in {domain.name for domain in rule.declared}:
        return "not among the policy's domains"
    nodes, rules = view.nodes, pod.placement.rules
    left = nodes.label(rule.key).among((name,))
    for passing, why in (
        (nodes.present, "has no nodes"),
        (node_selection.selected(nodes, rules), "excluded by the pod's node selector or affinity"),
        (~nodes.not_ready, "no node is Ready"),
        (taints.tolerated(nodes, rules.tolerations), "no node's taints are tolerated"),
        (taints.open_to(nodes, rules.tolerations), "every node is cordoned"),
    ):
        left = left & passing
        if not left.any():
            return why
    return "out of reach of the pod's volumes" if pod.claims else "its nodes lack another key"


def _describe_group(rule: SpreadRule) -> str:
    group = rule.group
    if group.owner:
        return f"pods of {group.owner.kind} {group.owner.name}"
    pods = f"pods matching {group.selector}" if group.selector.requirements else "all pods"
    return pods + (", without other revisions" if group.revision else "")
