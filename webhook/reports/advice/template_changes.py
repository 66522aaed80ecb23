"""Changes to a pod template: each in words, and as an edit of a pod's record.

The words name every field that must change with it, so that the API server accepts the result.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from webhook.api.annotations import TEMPLATE_HASH
from webhook.api.objects import Taint, Toleration
from webhook.api.quantity import format_amount
from webhook.api.requests import Amounts, Demand
from webhook.api.selectors import EVERYTHING, HOSTNAME, Selector
from webhook.cluster.nodes import NodeTable
from webhook.cluster.placement import Constraint, Placement
from webhook.cluster.pod_identity import REVISION_LABELS
from webhook.cluster.pod_record import PodRecord
from webhook.reports.advice import taint_kinds
from webhook.scheduling import node_selection, skew, taints

# A pod that is let onto another system or architecture gets a node, and then does not run.
_PLATFORM = ("kubernetes.io/os", "kubernetes.io/arch")
RESTART = "restart its rollout, so that its pods spread again"


class TemplateChange(NamedTuple):
    action: str
    edit: Callable[[PodRecord], PodRecord]
    constraint: str = ""  # The key of the spread constraint that it changes, if any.
    is_whole: bool = False  # It replaces all earlier changes to that constraint.
    moves: bool = False  # Its purpose is to put the running pods on other nodes.


def edited(pod: PodRecord, changes: Iterable[TemplateChange]) -> PodRecord:
    for change in changes:
        pod = change.edit(pod)
    return pod


def combined(changes: Iterable[TemplateChange]) -> list[TemplateChange]:
    """The changes without repeats, and without those that a later change makes pointless."""
    kept: dict[str, TemplateChange] = {}
    for change in changes:
        if change.is_whole:
            kept = {k: each for k, each in kept.items() if each.constraint != change.constraint}
        kept[change.action] = change
    return list(kept.values())


def past_unusable_domains(
    nodes: NodeTable, pod: PodRecord, constraint: Constraint
) -> Iterator[TemplateChange]:
    """The changes that stop a hard constraint from waiting for domains the pod cannot use."""
    key = constraint.key
    size = len(skew.domains_of(nodes, pod, constraint).names)
    for field, policy in (("honor_affinity", "Affinity"), ("honor_taints", "Taints")):
        fields: dict[str, Any] = {field: True}
        constraint = constraint._replace(**fields)
        if (fewer := len(skew.domains_of(nodes, pod, constraint).names)) < size:
            size = fewer
            yield _constraint(key, f"set node{policy}Policy: Honor", **fields)
    if 0 < size < constraint.min_domains:
        yield _constraint(key, f"set minDomains: {size}", min_domains=size)


def count_each_revision(key: str) -> TemplateChange:
    """Add matchLabelKeys. Otherwise a rollout spreads new pods around those that are leaving."""
    action = f"set matchLabelKeys: [{TEMPLATE_HASH}]"
    return _constraint(key, action, match_keys=(TEMPLATE_HASH,))


def soften_spread(pod: PodRecord, key: str) -> TemplateChange:
    """Make a constraint soft. It may then have no minDomains, and no second soft one on its key."""
    on_key = [each for each in pod.placement.constraints if each.key == key]
    action = f"set whenUnsatisfiable: ScheduleAnyway on its {key} constraint"
    if len(on_key) > 1:
        action = f"remove its DoNotSchedule constraint on {key}"
    elif on_key[0].min_domains > 1:
        action += ", and remove its minDomains"
    return _constraint(key, "", hard=False)._replace(action=action, is_whole=True)


def spread_over(pods: Sequence[PodRecord], key: str) -> TemplateChange:
    """One constraint that keeps a workload's pods even, and lets them past a lost domain."""
    first, shared = pods[0].identity.labels, shared_labels(pods)
    keys = (TEMPLATE_HASH,) * (TEMPLATE_HASH in first)
    added = Constraint(key, 1, True, EVERYTHING.requiring(shared), keys, honor_taints=True)
    fields = ["maxSkew: 1", "whenUnsatisfiable: DoNotSchedule", "nodeTaintsPolicy: Honor"]
    fields += [f"matchLabelKeys: [{each}]" for each in keys]
    action = f"spread it over {key} with {listed(fields)}"
    if known := [each for each in pods[0].placement.constraints if each.key == key]:
        action += ", in place of its present constraint"
    if [each._replace(selector=added.selector, states_honor=False) for each in known] == [added]:
        counted = known[0].selector_for(first)
        if counted and counted.matches(first):
            action = RESTART

    def edit(old: Placement) -> Placement:
        return replace(old, constraints=(*(c for c in old.constraints if c.key != key), added))

    return _placement(action, edit)._replace(constraint=key, is_whole=True, moves=True)


def shared_labels(pods: Sequence[PodRecord]) -> dict[str, str]:
    """The labels by which a selector would find the pods of all of a workload's revisions."""
    first, *others = (pod.identity.as_created.labels for pod in pods)
    shared = {k: v for k, v in first.items() if all(each.get(k) == v for each in others)}
    return {key: value for key, value in shared.items() if key not in REVISION_LABELS}


def prefer_apart(pod: PodRecord) -> Iterator[TemplateChange]:
    """For each key, make anti-affinity preferred.

    Hostname is last, as more nodes would solve it.
    """

    def on(key: str) -> TemplateChange:
        def edit(old: Placement) -> Placement:
            return replace(old, anti_affinity=tuple(t for t in old.anti_affinity if t.key != key))

        return _placement(f"make its pod anti-affinity on {key} preferred, with weight 100", edit)

    keys = {term.key for term in pod.placement.anti_affinity}
    return map(on, sorted(keys, key=lambda key: (key == HOSTNAME, key)))


def prefer_together() -> TemplateChange:
    return _placement("make its pod affinity preferred", lambda old: replace(old, affinity=()))


def unselect(pod: PodRecord) -> Iterator[TemplateChange]:
    """For each label that the pod asks of a node, the change that stops asking for that one."""

    def without(key: str) -> TemplateChange:
        def rest(selector: Selector) -> Selector:
            return Selector(tuple(each for each in selector.requirements if each.key != key))

        def edit(old: Placement) -> Placement:
            selector = tuple(pair for pair in old.rules.selector if pair[0] != key)
            terms = old.rules.terms and tuple(
                term._replace(labels=rest(term.labels), fields=rest(term.fields))
                for term in old.rules.terms
            )
            return replace(old, rules=old.rules._replace(selector=selector, terms=terms))

        return _placement(f"remove {key} from its nodeSelector and node affinity", edit)

    terms = node_selection.alternatives(pod.placement.rules)
    keys = {each.key for t in terms for each in (*t.labels.requirements, *t.fields.requirements)}
    return (without(key) for key in sorted(keys) if not key.endswith(_PLATFORM))


def tolerate(wanted: Sequence[Taint]) -> TemplateChange:
    def edit(old: Placement) -> Placement:
        tolerations = (*old.rules.tolerations, *map(_toleration_of, wanted))
        return replace(old, rules=old.rules._replace(tolerations=tolerations))

    return _placement(f"let it tolerate {listed(map(str, wanted))}", edit)


def stop_tolerating(nodes: NodeTable, pod: PodRecord, unwanted: Sequence[Taint]) -> TemplateChange:
    """Remove the tolerations of some taints, but still tolerate the pod's own node.

    A toleration with no key may be what lets the pod onto the node that it runs on.
    """
    tolerations = pod.placement.rules.tolerations
    kept = tuple(t for t in tolerations if not any(taints.tolerates([t], u) for u in unwanted))
    node = nodes.get(pod.node)
    needed = [
        each
        for each in taint_kinds.dedications(node.taints if node else ())
        if taints.tolerates(tolerations, each) and not taints.tolerates(kept, each)
    ]

    def edit(old: Placement) -> Placement:
        return replace(old, rules=old.rules._replace(tolerations=kept))

    action = f"remove the tolerations that match {unwanted[0].key}"
    change = _placement(action, edit)
    if not needed:
        return change
    back = tolerate(needed)
    return TemplateChange(f"{action}, and {back.action}", lambda pod: edited(pod, (change, back)))


def set_requests(amounts: Amounts) -> TemplateChange:
    @cache
    def demand(old: Demand) -> Demand:
        return replace(old, requests={**old.requests, **amounts})

    words = listed(f"{name}: {format_amount(name, amount)}" for name, amount in amounts.items())
    action = f"lower its requests to {words}, if it can run with that"
    return TemplateChange(action, lambda pod: replace(pod, demand=demand(pod.demand)))


def leave_volumes() -> TemplateChange:
    @cache
    def placement(old: Placement) -> Placement:
        return replace(old, ephemeral=())

    return TemplateChange(
        "keep its data on storage that the other nodes reach",
        lambda pod: replace(pod, claims=(), placement=placement(pod.placement)),
    )


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def _toleration_of(taint: Taint) -> Toleration:
    return Toleration(taint.key, "Equal", taint.value, taint.effect)


def _constraint(key: str, action: str, **fields: Any) -> TemplateChange:
    def edit(old: Placement) -> Placement:
        changed = (c._replace(**fields) if c.hard and c.key == key else c for c in old.constraints)
        return replace(old, constraints=tuple(changed))

    return _placement(f"{action} on its {key} constraint", edit)._replace(constraint=key)


def _placement(action: str, edit: Callable[[Placement], Placement]) -> TemplateChange:
    shared = cache(edit)  # Placements are compared by identity, so siblings must get the same one.
    return TemplateChange(action, lambda pod: replace(pod, placement=shared(pod.placement)))
