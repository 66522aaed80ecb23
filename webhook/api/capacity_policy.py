"""CapacityPolicy: what must stay free on a node, beyond what the scheduler checks."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

import msgspec

from webhook.api.dra import CLASS_RESOURCE
from webhook.api.errors import InvalidInput
from webhook.api.objects import Fields, LabelSelector, Object, ResourceList
from webhook.api.quantity import Quantity, parse_amount
from webhook.api.selectors import EVERYTHING, Labels, Selector, selector_of

T = TypeVar("T")

MILLION = 1_000_000  # Shares and ratios are whole millionths, so that no float decides anything.
MAX_RATIO = 1000
MAX_KEPT = 1 << 43  # 8 TiB for each free device. The bound keeps products within 64 bits.

_DECIMAL = re.compile(r"(?=\.?\d)(\d{0,9})(?:\.(\d{0,20}))?", re.ASCII)
# Every resource but the built-in ones must have a domain prefix. A bare `gpu` or `mem` would match
# no resource, and so protect nothing.
_RESOURCE = re.compile(r"cpu|memory|ephemeral-storage|pods|hugepages-\w+|[\w.-]+/[\w.-]+", re.ASCII)
_LABEL = "[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_KEY = re.compile(rf"((?=.{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_LABEL}")
NO_SUCH_RESOURCE = "no such resource; name one like cpu, memory or nvidia.com/gpu"


class PolicyMode(StrEnum):
    ENFORCE = "Enforce"
    SCORE = "Score"
    AUDIT = "Audit"


class Enforcement(StrEnum):
    EXTENDER = "Extender"
    PLACEHOLDERS = "Placeholders"


class Headroom(NamedTuple):
    """Either an amount, or millionths of the node's allocatable."""

    amount: int = 0
    share: int = 0

    def of(self, allocatable: int) -> int:
        """The amount to keep free. A share is rounded up, so at least that share stays free."""
        return self.amount or -(-allocatable * self.share // MILLION)


class Exemption(NamedTuple):
    """A pod is exempt if it meets either test."""

    min_priority: int | None = None
    pods: Selector | None = None

    def covers(self, priority: int, labels: Labels) -> bool:
        if self.min_priority is not None and priority >= self.min_priority:
            return True
        return self.pods is not None and self.pods.matches(labels)


class CapacityPolicy(NamedTuple):
    name: str
    nodes: Selector = EVERYTHING
    headroom: Mapping[str, Headroom] = {}
    max_limit_ratio: Mapping[str, int] = {}  # In millionths.
    keep_per_free: Mapping[tuple[str, str], int] = {}  # By device, then the resource kept for it.
    pack: tuple[str, ...] = ()
    exempt: Exemption = Exemption()
    mode: PolicyMode = PolicyMode.ENFORCE
    enforcement: Enforcement = Enforcement.EXTENDER
    uid: str = ""
    generation: int = 0
    error: str = ""  # A policy with an error has no rules.

    @property
    def has_placeholders(self) -> bool:
        return self.enforcement is Enforcement.PLACEHOLDERS and self.mode is PolicyMode.ENFORCE


class CapacityPolicyObject(Object):
    """The spec is not decoded here, so that an invalid spec can be reported in the status."""

    spec: Any = None


class _Exempt(Fields):
    min_priority: int | None = None
    pod_selector: LabelSelector | None = None


class CapacityPolicySpec(Fields):
    node_selector: LabelSelector | None = None
    headroom: ResourceList | None = None
    max_limit_ratio: ResourceList | None = None
    keep_per_free: dict[str, ResourceList] | None = None
    pack: tuple[str, ...] = ()
    exempt: _Exempt = _Exempt()
    mode: PolicyMode = PolicyMode.ENFORCE
    enforcement: Enforcement = Enforcement.EXTENDER


def capacity_policy_of(policy: CapacityPolicyObject) -> CapacityPolicy:
    metadata = policy.metadata
    try:
        read = _read(metadata.name, msgspec.convert(policy.spec or {}, CapacityPolicySpec))
    except msgspec.ValidationError as error:
        read = CapacityPolicy(metadata.name, error=str(error).replace("`$", "`spec"))
    except InvalidInput as error:
        read = CapacityPolicy(metadata.name, error=str(error))
    return read._replace(uid=metadata.uid, generation=metadata.generation)


def is_resource(name: str) -> bool:
    return _RESOURCE.fullmatch(name) is not None


def _read(name: str, spec: CapacityPolicySpec) -> CapacityPolicy:
    if spec.enforcement is Enforcement.PLACEHOLDERS:
        _check_for_placeholders(spec)
    with _field("nodeSelector"):
        nodes = selector_of(spec.node_selector)
        if spec.enforcement is Enforcement.PLACEHOLDERS:
            _check_labels(nodes)
    with _field("exempt.podSelector"):
        exempt_pods = selector_of(spec.exempt.pod_selector) if spec.exempt.pod_selector else None
    with _field("pack"):
        pack = tuple(sorted(set(map(_packed, spec.pack))))
    keep_per_free = {}
    for device, kept in (spec.keep_per_free or {}).items():
        with _field("keepPerFree"):
            _device(device)
        for resource, amount in _each(f"keepPerFree.{device}", kept, _kept).items():
            keep_per_free[device, resource] = amount
    return CapacityPolicy(
        name=name,
        nodes=nodes,
        headroom=_each("headroom", spec.headroom, _headroom),
        max_limit_ratio=_each("maxLimitRatio", spec.max_limit_ratio, _ratio),
        keep_per_free=keep_per_free,
        pack=pack,
        exempt=Exemption(spec.exempt.min_priority, exempt_pods),
        mode=spec.mode,
        enforcement=spec.enforcement,
    )


def _check_for_placeholders(spec: CapacityPolicySpec) -> None:
    """The schema refuses the same, but a policy can also come from a file."""
    beyond_them = {
        "exempt": spec.exempt != _Exempt(),
        "maxLimitRatio": spec.max_limit_ratio,
        "keepPerFree": spec.keep_per_free,
        "pack": spec.pack,
        "mode": spec.mode is PolicyMode.SCORE,
        "headroom.pods": "pods" in (spec.headroom or ()),
    }
    for path, is_set in beyond_them.items():
        if is_set:
            raise InvalidInput(f"spec.{path}: placeholders cannot do this; use the Extender")


def _check_labels(selector: Selector) -> None:
    """Refuse an invalid label.

    The selector goes into the affinity of every policy's DaemonSets, so one bad label would make
    the API server refuse them all.
    """
    for key, _, values in selector.requirements:
        if not _LABEL_KEY.fullmatch(key):
            raise InvalidInput(f"{key[:70]!r} is not a label key")
        for value in filter(None, values):
            if not re.fullmatch(_LABEL, value):
                raise InvalidInput(f"{value[:70]!r} is not a label value")


@contextmanager
def _field(path: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"spec.{path}: {error}") from None


def _each(
    path: str, values: ResourceList | None, read: Callable[[str, Quantity], T]
) -> dict[str, T]:
    result = {}
    for resource, value in (values or {}).items():
        with _field(f"{path}.{resource}"):
            if not is_resource(resource):
                raise InvalidInput(NO_SUCH_RESOURCE)
            result[resource] = read(resource, value)
    return result


def _packed(name: str) -> str:
    """A DeviceClass is kept as the extended resource that Kubernetes gives it."""
    return _device(CLASS_RESOURCE + name if "." in name and "/" not in name else name)


def _device(resource: str) -> str:
    if "/" not in resource or not is_resource(resource):
        raise InvalidInput(f"{resource[:40]!r} is not an extended resource, such as nvidia.com/gpu")
    return resource


def _headroom(resource: str, value: Quantity) -> Headroom:
    text = str(value).strip()
    if not text.endswith("%"):
        return Headroom(amount=_amount(resource, value))
    percent = _millionths(text.removesuffix("%").rstrip())
    if percent is None or percent > 100 * MILLION:
        raise InvalidInput(f"{text[:40]!r} is not a percentage from 0% to 100%")
    return Headroom(share=-(-percent // 100))


def _ratio(resource: str, value: Quantity) -> int:
    if resource == "pods":
        raise InvalidInput("pod slots have no limits; use headroom")
    ratio = _millionths(str(value).strip())
    if not ratio or ratio > MAX_RATIO * MILLION:
        raise InvalidInput(f"{str(value)[:40]!r} is not a ratio above 0 and up to {MAX_RATIO}")
    return ratio


def _kept(resource: str, value: Quantity) -> int:
    if (amount := _amount(resource, value)) > MAX_KEPT:
        raise InvalidInput(f"{value} is more than any node has for one device")
    return amount


def _amount(resource: str, value: Quantity) -> int:
    if (amount := parse_amount(resource, value)) < 0:
        raise InvalidInput(f"{value} is negative")
    return amount


def _millionths(decimal: str) -> int | None:
    match = _DECIMAL.fullmatch(decimal)
    return int(match[1] + (match[2] or "").ljust(6, "0")[:6]) if match else None
