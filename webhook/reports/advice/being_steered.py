"""What to change so that Ballast steers a workload.

A workload often lacks several things at once, as CoreDNS lacks both an opt-in and a policy. The
step names them all, and then whatever would still be in the way in a cluster that has them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from webhook.api.annotations import ALLOW_PIN, IGNORE
from webhook.api.names import KUBE_SYSTEM, Names
from webhook.api.selectors import EVERYTHING, ZONE, Selector
from webhook.api.settings import Mode, Settings
from webhook.api.spread_policy import SpreadPolicy
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.findings.manifests import lasting_labels, team_policy
from webhook.spread.rules import rules_for
from webhook.spread.scope import is_served
from webhook.spread.steering import steering_of

_NAMESPACE_NAME = "kubernetes.io/metadata.name"
_SELECT_IT = "select it with a SpreadPolicy, or with a NamespacedSpreadPolicy in its namespace"
_ADD_A_CONSTRAINT = f"give its pods a DoNotSchedule topologySpreadConstraint on {ZONE}"


class SteeringStep(NamedTuple):
    advice: str
    policy: str | None = None  # The manifest of a policy that the advice calls for.


def to_have_a_rule(view: ClusterView, samples: Sequence[PodRecord]) -> SteeringStep:
    """For a workload that nothing spreads by zone. It reads only the workload's namespace."""
    pod, steps = samples[0], []
    if ZONE in dict(pod.placement.rules.selector):
        steps.append(f"if it may run in any zone, take {ZONE} out of its nodeSelector")
        if any(rule.key == ZONE for rule in rules_for(view, _in_any_zone(pod))):
            return SteeringStep(steps[0])
    policy = None if _needs_a_hard_rule(pod) else team_policy(view, samples)
    if not lasting_labels(samples):
        steps.append("give its pods a label of their own")
    steps.append(_SELECT_IT if policy else _ADD_A_CONSTRAINT)
    return SteeringStep("; and ".join(steps), policy)


def _needs_a_hard_rule(pod: PodRecord) -> bool:
    """Ballast cannot rescue a bare pod or a Job's pod, so it pins neither for a soft rule."""
    owner = pod.identity.owner
    return owner is None or (owner.tolerates_pins and not owner.replaces_freely)


def _in_any_zone(pod: PodRecord) -> PodRecord:
    rules = pod.placement.rules
    rules = rules._replace(selector=tuple(each for each in rules.selector if each[0] != ZONE))
    placement = msgspec.structs.replace(pod.placement, rules=rules)
    return msgspec.structs.replace(pod, placement=placement)


class SteeringAdvisor:
    def __init__(self, view: ClusterView, settings: Settings) -> None:
        self._view, self._settings = view, settings
        self._willing = replace(settings, mode=Mode.ENFORCE, namespaces=EVERYTHING)
        self._opted_in = view.fork()
        for name, namespace in view.namespaces.by_name.items():
            self._opted_in.set_namespace(name, namespace._replace(ignored=False))
        for name, policy in view.spread_policies.by_name.items():
            self._opted_in.spread_policies.set(name, policy._replace(audit=False))
        self._with_rule = {hard: self._opted_in.fork() for hard in (False, True)}
        for hard, fork in self._with_rule.items():
            fork.spread_policies.set("zones", SpreadPolicy("zones", ZONE, hard=hard))

    def step_for(self, samples: Sequence[PodRecord]) -> SteeringStep:
        """The step to take for a workload that is not steered."""
        pod, settings = samples[0], self._settings
        if _is_ballasts(pod, settings) and not is_served(self._view, pod, settings):
            return SteeringStep("nothing; Ballast never steers its own pods or its own namespace")
        steps, policy = list(self._opt_ins(samples)), None
        if rules_for(self._view, pod):
            rest = self._what_remains(self._opted_in, pod, pod)
        else:
            advice, policy = to_have_a_rule(self._view, samples)
            steps.append(advice)
            fork = self._with_rule[_needs_a_hard_rule(pod)]
            rest = self._what_remains(fork, pod, _in_any_zone(pod))
            if ZONE not in fork.nodes.label_keys:
                rest = f"give the nodes the label {ZONE}"
        return SteeringStep("; and ".join([*steps, *filter(None, [rest])]), policy)

    def _opt_ins(self, samples: Sequence[PodRecord]) -> Iterator[str]:
        view, settings, pod = self._view, self._settings, samples[0]
        namespace, rules = view.namespaces[pod.namespace], rules_for(view, pod)
        if settings.mode is not Mode.ENFORCE:
            yield "set Ballast's mode to Enforce"
        if not is_served(view, pod, settings):
            yield from _to_be_served(view, samples, settings)
        if namespace.ignored:
            yield f"remove the label or annotation {IGNORE} from its namespace"
        if pod.identity.ignored:
            yield f"remove the label or annotation {IGNORE} from its pod template"
        if pod.placement.scheduler not in settings.schedulers:
            yield (
                f"if {pod.placement.scheduler} filters nodes as the default scheduler does, list "
                "it with the others in schedulerNames in Ballast's chart"
            )
        if pod.identity.needs_opt_in and not namespace.allows_pins:
            yield (
                "if its operator accepts a changed nodeSelector, give its pods or its namespace "
                f"the label {ALLOW_PIN}=true"
            )
        if all(rule.audited for rule in rules):
            titles = {rule.policy.title for rule in rules if rule.policy}
            yield from (f"set `mode: Enforce` in {title}" for title in sorted(titles))

    def _what_remains(self, fork: ClusterView, pod: PodRecord, changed: PodRecord) -> str | None:
        willing = self._willing
        if pod.placement.scheduler not in willing.schedulers:
            willing = replace(willing, schedulers=willing.schedulers | {pod.placement.scheduler})
        who = msgspec.structs.replace(
            pod.identity.as_created, ignored=False, needs_opt_in=False, before_binding=None
        )
        fork.remove_pod(pod.namespace, pod.name)
        try:
            return steering_of(fork, msgspec.structs.replace(changed, identity=who), willing).advice
        finally:
            fork.add_pod(pod)


def _is_ballasts(pod: PodRecord, settings: Settings) -> bool:
    is_named = pod.identity.labels.get("app.kubernetes.io/name", "").startswith(Names().base)
    return pod.namespace == settings.namespace and (pod.namespace != KUBE_SYSTEM or is_named)


def _to_be_served(
    view: ClusterView, samples: Sequence[PodRecord], settings: Settings
) -> Iterator[str]:
    namespace = samples[0].namespace
    if namespace == KUBE_SYSTEM:
        labels = lasting_labels(samples)
        entry = msgspec.json.encode(labels).decode() if labels else "a new label of its pods"
        yield (
            f"add {entry} to webhook.kubeSystemPods in Ballast's chart (with Kustomize, list "
            "the component kube-system, and give its pods the label kubeballast.io/enabled=true)"
        )
        return
    for requirement in settings.namespaces.requirements:
        key, is_wanted = requirement.key, requirement.operator in ("In", "Exists")
        if Selector((requirement,)).matches(view.namespaces[namespace].labels):
            continue
        if key != _NAMESPACE_NAME:
            change = f"{key}={min(requirement.values, default='true')}" if is_wanted else f"{key}-"
            yield f"run `kubectl label --overwrite namespace {namespace} {change}`"
        elif is_wanted:
            yield f"add {namespace} to webhook.namespaceSelector in Ballast's chart"
        else:
            yield f"take {namespace} out of webhook.excludedNamespaces in Ballast's chart"
