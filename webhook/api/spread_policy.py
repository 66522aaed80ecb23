"""SpreadPolicy: what a pod's own constraints cannot say.

A NamespacedSpreadPolicy is a team's policy for its own namespace. Both are read into one record.
"""

import re
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from webhook.api.duration import parse_duration
from webhook.api.errors import InvalidInput
from webhook.api.objects import Fields, LabelSelector, Object
from webhook.api.selectors import EVERYTHING, Selector, selector_of
from webhook.api.settings import Mode

# A pin with an invalid label would make the API server refuse the pod, so a policy that got past
# an older or edited CRD is checked again here.
_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LabelValue = Annotated[str, msgspec.Meta(pattern=rf"\A{_NAME}\Z")]
LabelKey = Annotated[
    str,
    msgspec.Meta(pattern=rf"\A((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_NAME}\Z"),
]
_Count = Annotated[int, msgspec.Meta(ge=0, le=1_000_000)]
# Ballast holds each team's policy in memory, and tries its selector under a lock that all share.
_MAX_TEAM_SELECTOR = 4096  # Characters.
_MAX_ERROR = 500


class Domain(Fields):
    name: _LabelValue
    weight: _Count = 1
    min: _Count = 0


class _RebalanceSpec(Fields):
    mode: Mode | None = None
    after: str | None = None
    evict_first: bool | None = None


class RebalancePolicy(NamedTuple):
    """None where the policy leaves it to the flags, or to another policy."""

    mode: Mode | None = None
    after: float | None = None
    evict_first: bool | None = None


class NamespacedSpreadPolicySpec(Fields):
    topology_key: LabelKey
    pod_selector: LabelSelector | None = None
    domains: Annotated[tuple[Domain, ...], msgspec.Meta(max_length=100)] = ()
    max_skew: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 1
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "ScheduleAnyway"
    fallback_after: str | None = None
    mode: Literal["Enforce", "Audit"] = "Enforce"
    rebalance: _RebalanceSpec = _RebalanceSpec()


class SpreadPolicySpec(NamespacedSpreadPolicySpec):
    namespace_selector: LabelSelector | None = None
    allow_override: bool = True


class WorkloadPlacement(Fields):
    """In the status of a team's policy: where one workload's pods run, and why."""

    workload: str = ""  # As in "deployment/web".
    domains: dict[str, int] = {}  # noqa: RUF012 (msgspec copies it)
    skew: int = 0
    steered: bool = False
    reason: str = ""
    message: str = ""
    rebalance: str = ""


class SpreadPolicyObject(Object):
    """The spec stays untyped here, so that a bad one reaches the policy's status."""

    spec: Any = None


class SpreadPolicy(NamedTuple):
    name: str  # That of a team's policy is "namespace/name".
    key: str
    namespaces: Selector = EVERYTHING
    pods: Selector = EVERYTHING
    domains: tuple[Domain, ...] = ()
    max_skew: int = 1
    hard: bool = False
    fallback_after: float | None = None
    audit: bool = False
    rebalance: RebalancePolicy = RebalancePolicy()
    generation: int = 0
    uid: str = ""
    error: str = ""  # A policy with an error selects nothing.
    allows_override: bool = True
    overridden: "SpreadPolicy | None" = None  # For one pod, the cluster's policy that it replaces.

    @property
    def namespace(self) -> str:
        """Empty for a cluster's policy."""
        return self.name.rpartition("/")[0]

    @property
    def own_name(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def title(self) -> str:
        return title_of(self.name)

    @property
    def precedence(self) -> tuple[bool, bool, int, int, str]:
        """Lowest wins on one key: enforced, then a team's, then more specific, then by name."""
        return (
            self.audit,
            not self.namespace,
            -len(self.pods.requirements),
            -len(self.namespaces.requirements),
            self.name,
        )


def title_of(name: str) -> str:
    """A policy's kind and name, for a sentence."""
    return f"{'Namespaced' * ('/' in name)}SpreadPolicy {name}"


def spread_policy_of(policy: SpreadPolicyObject, namespace: str = "") -> SpreadPolicy:
    """With a `namespace`, it is a NamespacedSpreadPolicy of that namespace."""
    name, generation = policy.metadata.name, policy.metadata.generation
    name = f"{namespace}/{name}" if namespace else name
    try:
        spec = msgspec.convert(policy.spec, SpreadPolicySpec)
        if namespace:
            spec = _confined(spec)
        return SpreadPolicy(
            name=name,
            key=spec.topology_key,
            namespaces=spec_selector("namespaceSelector", spec.namespace_selector),
            pods=spec_selector("podSelector", spec.pod_selector),
            domains=_domains(spec.domains),
            max_skew=spec.max_skew,
            hard=spec.when_unsatisfiable == "DoNotSchedule",
            fallback_after=_duration("fallbackAfter", spec.fallback_after),
            audit=spec.mode == "Audit",
            rebalance=RebalancePolicy(
                spec.rebalance.mode,
                _duration("rebalance.after", spec.rebalance.after),
                spec.rebalance.evict_first,
            ),
            generation=generation,
            uid=policy.metadata.uid,
            allows_override=spec.allow_override,
        )
    except msgspec.ValidationError as error:
        message = str(error).replace("`$", "`spec")
        message = re.sub(r"`str` matching regex '.*'", "a valid label name or value", message)
    except InvalidInput as error:
        message = str(error)
    uid = policy.metadata.uid
    return SpreadPolicy(name, "", generation=generation, uid=uid, error=message[:_MAX_ERROR])


def _confined(spec: SpreadPolicySpec) -> SpreadPolicySpec:
    if spec.namespace_selector or not spec.allow_override:
        raise InvalidInput("spec: only a SpreadPolicy has namespaceSelector and allowOverride")
    if len(str(spec_selector("podSelector", spec.pod_selector))) > _MAX_TEAM_SELECTOR:
        raise InvalidInput(f"spec.podSelector: it is longer than {_MAX_TEAM_SELECTOR} characters")
    return spec


def spec_selector(field: str, selector: LabelSelector | None) -> Selector:
    try:
        return selector_of(selector)
    except InvalidInput as error:
        raise InvalidInput(f"spec.{field}: {error}") from None


def _domains(domains: tuple[Domain, ...]) -> tuple[Domain, ...]:
    names = [domain.name for domain in domains]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise InvalidInput(f"spec.domains: {repeated} is listed twice")
    if domains and not any(domain.weight for domain in domains):
        raise InvalidInput("spec.domains: at least one weight must be above 0")
    return domains


def _duration(field: str, duration: str | None) -> float | None:
    try:
        return None if duration is None else parse_duration(duration)
    except InvalidInput as error:
        raise InvalidInput(f"spec.{field}: {error}") from None
