"""Why a pod goes where it goes: the webhook's own decision, with the figures behind it."""

import msgspec

from webhook.api.settings import Settings
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.obstacles import NodeVerdict, node_verdicts
from webhook.scheduling import masks, skew
from webhook.scheduling.volumes import NO_STORAGE, storage_of
from webhook.spread.choice import attempts, choose, is_rescuable, out_of_scope
from webhook.spread.decisions import Abstain, Decision, Pin, Reason
from webhook.spread.domain_stats import DomainStats, domain_stats
from webhook.spread.rules import SpreadRule, rules_for


class _Camel(msgspec.Struct, rename="camel"):
    pass


class DomainAnswer(_Camel):
    name: str
    pods: int | None  # Of the pod's group, bound or pinned, without the pod itself.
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
    reason: Reason
    meaning: str
    not_modelled: list[str]
    rules: list[RuleAnswer]


class Explanation(SpreadAnswer):
    nodes: list[NodeVerdict]


def explain(view: ClusterView, pod: PodRecord) -> Explanation:
    """Hold the cluster's lock."""
    spread = msgspec.structs.asdict(explain_spread(view, pod))
    return Explanation(**spread, nodes=node_verdicts(view, pod))


def explain_spread(
    view: ClusterView, pod: PodRecord, settings: Settings | None = None
) -> SpreadAnswer:
    """Decide afresh for a pod, or for a manifest, as `ballast serve` would by default."""
    settings = settings or Settings()
    unbound = msgspec.structs.replace(pod, node="")
    skip = out_of_scope(view, unbound, settings)
    rules = () if skip else rules_for(view, pod)
    decision: Decision = Abstain(skip or Reason.NOTHING_TO_SPREAD)
    answers, choice = [], {}
    if rules:
        with view.pods.without(pod):
            decision = choose(view, unbound, rules, settings)
            choice = dict(decision.labels) if isinstance(decision, Pin) else {}
            tried = attempts(view, rules, is_rescuable(pod, settings))
            used = next((each for each in tried if {r.key for r in each} == choice.keys()), rules)
            cells = domain_stats(view, pod, used, storage_of(view, pod) or NO_STORAGE)
        answers = [_rule(view, pod, rule, cells, i, choice) for i, rule in enumerate(used)]
    meaning = decision.reason.meaning
    if any(rule.audited for rule in rules):
        meaning += "; a policy is in Audit mode, so its key would only be recorded"
    return SpreadAnswer(
        pod=f"{pod.namespace}/{pod.name}",
        node=pod.node or None,
        pinned_to=dict(pod.pin),
        scheduler_says=(pod.wait and pod.wait.message) or None,
        choice=choice,
        reason=decision.reason,
        meaning=meaning,
        not_modelled=[str(rule) for rule in pod.placement.unmodelled],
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
    domains = []
    for name in sorted({*axis.domains.names, *skew.all_domains(view.nodes, rule.key).names}):
        position = axis.domains.index_of.get(name)
        here = domain_of == position
        viable = bool((cells.fits & cells.within_skew)[here].any())
        if viable:
            why = "viable"
        elif not here.any():
            why = _why_unusable(view, pod, rule, name)
        elif not cells.layout.has_nodes[here].any():
            why = "declared by the policy, but has no nodes"
        elif not cells.passes_others[here].any():
            why = "every node would break another hard constraint"
        elif not cells.fits[here].any():
            why = "no room"
        else:
            why = "would exceed maxSkew"
        pods = None if position is None else int(cells.counts[index][position])
        room = int(cells.room[here].clip(0).sum())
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
    """The first test that leaves the domain with no node."""
    if rule.declared and name not in {domain.name for domain in rule.declared}:
        return "not among the policy's domains"
    nodes, rules = view.nodes, pod.placement.rules
    left = nodes.label(rule.key).among((name,))
    for passing, why in (
        (nodes.present, "has no nodes"),
        (masks.selected(nodes, rules), "excluded by the pod's node selector or affinity"),
        (~nodes.not_ready, "no node is Ready"),
        (masks.tolerated(nodes, rules.tolerations), "no node's taints are tolerated"),
        (masks.open_to(nodes, rules.tolerations), "every node is cordoned"),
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
