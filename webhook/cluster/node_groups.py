"""What Cluster Autoscaler publishes: a ConfigMap with the size and the health of each group."""

import re
from functools import lru_cache
from math import inf
from typing import NamedTuple

import msgspec

from webhook.api.documents import parse_documents
from webhook.api.errors import InvalidInput
from webhook.api.objects import Fields, Object
from webhook.api.timestamps import parse_timestamp

STATUS_NAME = "cluster-autoscaler-status"
# Cluster Autoscaler rewrites its status after each scan, which is every 10 s by default.
STALE_AFTER = 300.0

_PLAIN_HEADING = "Cluster-autoscaler status at "
_PLAIN_NAME = re.compile(r"\bName: +(\S+)")
_PLAIN_CONDITION = re.compile(r"\b(Health|ScaleUp): +(\w+)")
_PLAIN_SIZE = re.compile(r"\b(cloudProviderTarget|minSize|maxSize)=(\d+)")


class _StatusData(Fields):
    status: str = ""


class StatusConfigMap(Object):
    data: _StatusData = _StatusData()


class _Health(Fields):
    status: str = ""
    min_size: int = 0
    max_size: int = 0
    cloud_provider_target: int = 0
    last_probe_time: str | None = None


class _BackoffInfo(Fields):
    error_code: str = ""


class _ScaleUp(Fields):
    status: str = ""
    backoff_info: _BackoffInfo = _BackoffInfo()


class _StatusEntry(Fields):
    """The status of one node group, or of the whole cluster."""

    name: str = ""
    health: _Health = _Health()
    scale_up: _ScaleUp = _ScaleUp()


class _WrittenStatus(Fields):
    time: str = ""
    autoscaler_status: str = ""
    cluster_wide: _StatusEntry = _StatusEntry()
    node_groups: tuple[_StatusEntry, ...] | None = None


class ScalingGroup(NamedTuple):
    name: str
    min: int
    max: int
    target: int  # How many nodes the cloud has been asked for, the dead ones included.
    # The error for which Cluster Autoscaler is backing off from the group, if any.
    backoff: str = ""
    is_healthy: bool = True

    @property
    def can_grow(self) -> bool:
        return self.target < self.max and self.is_healthy and not self.backoff


class AutoscalerStatus(NamedTuple):
    groups: tuple[ScalingGroup, ...]
    is_halted: bool = False  # Too many nodes are unready, so Cluster Autoscaler adds none.
    stale_at: float = inf


@lru_cache(maxsize=2)
def status_of(text: str) -> AutoscalerStatus:
    """Parse a status. It is cached, so that a watch can parse the text before it takes the lock."""
    status = _from_plain_text(text) if text.startswith(_PLAIN_HEADING) else _from_yaml(text)
    health = status.cluster_wide.health
    # Go writes "2027-01-02 12:57:03.4 +0000 UTC".
    day, _, rest = status.time.partition(" ")
    written = parse_timestamp(f"{day}T{''.join(rest.split()[:2])}")
    written = written or parse_timestamp(health.last_probe_time)
    return AutoscalerStatus(
        groups=tuple(map(_group, status.node_groups or ())),
        is_halted=health.status == "Unhealthy",
        stale_at=written + STALE_AFTER if written else inf,
    )


def _from_yaml(text: str) -> _WrittenStatus:
    documents, fault = parse_documents(text, "data.status"), "it has none of its fields"
    try:
        status = msgspec.convert(documents[0] if documents else None, _WrittenStatus)
        if status.autoscaler_status or status.cluster_wide.health.status or status.node_groups:
            return status
    except msgspec.ValidationError as error:
        fault = str(error)
    raise InvalidInput(f"data.status is not Cluster Autoscaler's status: {fault}")


def _from_plain_text(text: str) -> _WrittenStatus:
    """Parse the plain-text status that Cluster Autoscaler wrote until 1.29."""

    def entry(part: str, name: str = "") -> _StatusEntry:
        words, sizes = dict(_PLAIN_CONDITION.findall(part)), dict(_PLAIN_SIZE.findall(part))
        health = msgspec.convert(sizes | {"status": words.get("Health", "")}, _Health, strict=False)
        return _StatusEntry(name, health, _ScaleUp(words.get("ScaleUp", "")))

    whole, *rest = _PLAIN_NAME.split(text)
    return _WrittenStatus(
        time=whole.removeprefix(_PLAIN_HEADING),
        cluster_wide=entry(whole),
        node_groups=tuple(map(entry, rest[1::2], rest[::2])),
    )


def _group(group: _StatusEntry) -> ScalingGroup:
    health, scale_up = group.health, group.scale_up
    is_backed_off = scale_up.status == "Backoff"
    return ScalingGroup(
        name=group.name,
        min=health.min_size,
        max=health.max_size,
        target=health.cloud_provider_target,
        backoff=(scale_up.backoff_info.error_code or "Backoff") if is_backed_off else "",
        is_healthy="Unhealthy" not in (health.status, scale_up.status),
    )
