"""ReservePolicy: keep room for the loss of any one domain."""

from typing import Any, Literal, NamedTuple

import msgspec

from webhook.api.errors import InvalidInput
from webhook.api.objects import Condition, Fields, LabelSelector, Object
from webhook.api.selectors import EVERYTHING, Selector
from webhook.api.spread_policy import LabelKey, spec_selector
from webhook.api.timestamps import parse_timestamp


class ReservePolicySpec(Fields):
    topology_key: LabelKey
    namespace_selector: LabelSelector | None = None
    pod_selector: LabelSelector | None = None
    mode: Literal["Enforce", "Audit"] = "Enforce"


class _DomainStatus(Fields):
    name: str = ""
    covered: bool = False
    reserve: dict[str, str] | None = None
    held: dict[str, str] | None = None
    missing: dict[str, str] | None = None
    nodes_to_add: tuple[str, ...] = ()
    down_since: str = ""


class ReserveStatus(Fields):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    protected_workloads: int | None = None
    cannot_follow: tuple[str, ...] = ()
    rivals: tuple[str, ...] = ()
    domains: tuple[_DomainStatus, ...] = ()


class ReservePolicyObject(Object):
    """The spec stays untyped here, so that a bad one reaches the policy's status."""

    spec: Any = None
    status: ReserveStatus = ReserveStatus()

    @property
    def has_status(self) -> bool:
        """Whether some process has written one for this spec."""
        return self.status.observed_generation == self.metadata.generation

    def recorded_domains(self) -> dict[str, float | None]:
        """The domains in that status, and when each went down."""
        domains = self.status.domains if self.has_status else ()
        return {each.name: parse_timestamp(each.down_since) for each in domains}


class ReservePolicy(NamedTuple):
    name: str
    uid: str
    generation: int
    key: str = ""
    namespaces: Selector = EVERYTHING
    pods: Selector = EVERYTHING
    audit: bool = False
    error: str = ""  # A policy with an error holds nothing.


def reserve_policy_of(policy: ReservePolicyObject) -> ReservePolicy:
    named = ReservePolicy(policy.metadata.name, policy.metadata.uid, policy.metadata.generation)
    try:
        spec = msgspec.convert(policy.spec, ReservePolicySpec)
        return named._replace(
            key=spec.topology_key,
            namespaces=spec_selector("namespaceSelector", spec.namespace_selector),
            pods=spec_selector("podSelector", spec.pod_selector),
            audit=spec.mode == "Audit",
        )
    except msgspec.ValidationError as error:
        return named._replace(error=str(error).replace("`$", "`spec"))
    except InvalidInput as error:
        return named._replace(error=str(error))
