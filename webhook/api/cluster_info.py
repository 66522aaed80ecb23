"""ClusterInfo: a request to publish the cluster's free capacity in an object's status."""

from typing import Any, NamedTuple

import msgspec

from webhook.api.duration import parse_duration
from webhook.api.errors import InvalidInput
from webhook.api.objects import Fields, LabelSelector, Object
from webhook.api.selectors import EVERYTHING, Selector, selector_of

DEFAULT_INTERVAL = "30s"
MIN_INTERVAL = 1.0  # Each refresh is a write to etcd.


class ClusterInfoObject(Object):
    """The spec is not decoded here, so that an invalid spec can be reported in the status."""

    spec: Any = None


class _ClusterInfoSpec(Fields):
    refresh_interval: str = DEFAULT_INTERVAL
    node_selector: LabelSelector | None = None
    exclude_pods: LabelSelector | None = None


class ClusterInfo(NamedTuple):
    name: str
    uid: str
    generation: int
    interval: float = float("inf")
    nodes: Selector = EVERYTHING
    excluded_pods: Selector | None = None
    error: str = ""


def cluster_info_of(info: ClusterInfoObject) -> ClusterInfo:
    identity = info.metadata.name, info.metadata.uid, info.metadata.generation
    try:
        spec = msgspec.convert(info.spec or {}, _ClusterInfoSpec)
    except msgspec.ValidationError as error:
        return ClusterInfo(*identity, error=str(error).replace("`$", "`spec"))
    try:
        field = "refreshInterval"
        interval = max(parse_duration(spec.refresh_interval), MIN_INTERVAL)
        field = "nodeSelector"
        nodes = selector_of(spec.node_selector)
        field = "excludePods"
        excluded = selector_of(spec.exclude_pods)
    except InvalidInput as error:
        return ClusterInfo(*identity, error=f"spec.{field}: {error}")
    # A Helm chart leaves an empty selector where none was given. That selector would exclude every
    # pod, and so publish a full cluster as free.
    return ClusterInfo(*identity, interval, nodes, None if excluded == EVERYTHING else excluded)
