"""SpreadPolicy: what a pod's own constraints cannot say."""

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
_LabelKey = Annotated[
    str,
    msgspec.Meta(pattern=rf"\A((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_NAME}\Z"),
]
_Count = Annotated[int, msgspec.Meta(ge=0, le=1_000_000)]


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


class SpreadPolicySpec(Fields):
    topology_key: _LabelKey
    namespace_selector: LabelSelector | None = None
    pod_selector: LabelSelector | None = None
    domains: Annotated[tuple[Domain, ...], msgspec.Meta(max_length=100)] = ()
    max_skew: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 1
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "ScheduleAnyway"
    fallback_after: str | None = None
    mode: Literal["Enforce", "Audit"] = "Enforce"
    rebalance: _RebalanceSpec = _RebalanceSpec()


class SpreadPolicyObject(Object):
    """The spec stays untyped here, so that a bad one reaches the policy's status."""

    spec: Any = None


class SpreadPolicy(NamedTuple):
    name: str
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

    @property
    def precedence(self) -> tuple[bool, int, int, str]:
        """Lowest wins among policies on one key: enforced, then more specific, then by name."""
        return (
            self.audit,
            -len(self.pods.requirements),
            -len(self.namespaces.requirements),
            self.name,
        )


def spread_policy_of(policy: SpreadPolicyObject) -> SpreadPolicy:
    name, generation = policy.metadata.name, policy.metadata.generation
    try:
        spec = msgspec.convert(policy.spec, SpreadPolicySpec)
        return SpreadPolicy(
            name=name,
            key=spec.topology_key,
            namespaces=_selector("namespaceSelector", spec.namespace_selector),
            pods=_selector("podSelector", spec.pod_selector),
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
        )
    except msgspec.ValidationError as error:
        message = str(error).replace("`$", "`spec")
    except InvalidInput as error:
        message = str(error)
    return SpreadPolicy(name, "", generation=generation, error=message)


def _selector(field: str, selector: LabelSelector | None) -> Selector:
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
