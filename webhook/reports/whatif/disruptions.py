"""Finds the nodes that a question is about. Finding none is an error, never an all-clear."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

from webhook.api.errors import InvalidInput
from webhook.api.selectors import HOSTNAME, parse_selector
from webhook.cluster.nodes import NodeTable

_MAX_LISTED = 20
# How the clouds, Karpenter and kOps label a machine that can be taken back.
_SPOT = {
    "karpenter.sh/capacity-type=spot",
    "eks.amazonaws.com/capacityType=SPOT",
    "cloud.google.com/gke-spot=true",
    "cloud.google.com/gke-preemptible=true",
    "cloud.google.com/gke-provisioning=spot",
    "cloud.google.com/gke-provisioning=preemptible",
    "kubernetes.azure.com/priority=spot",
    "kubernetes.azure.com/scalesetpriority=spot",
    "node.kubernetes.io/lifecycle=spot",
    "node-role.kubernetes.io/spot-worker=true",
}


class Disruption(NamedTuple):
    name: str  # KEY=VALUE, or a selector.
    nodes: tuple[str, ...]
    is_drain: bool = False
    key: str = ""  # The label whose domain is lost.
    is_deleted: bool = False  # The cloud deletes the lost Nodes, so none is left to be tainted.
    deletes_empty_dirs: bool = False  # A pod's emptyDir does not stop this drain.

    @property
    def can_be_replaced(self) -> bool:
        """Whether new nodes could replace these. New nodes in a lost domain would be lost too."""
        return self.is_drain or self.key == HOSTNAME


def losses(nodes: NodeTable, domain: str, deleted: bool | None = None) -> list[Disruption]:
    """The loss of the domain KEY=VALUE. A KEY alone gives one loss for each of its values.

    Unless `deleted` says otherwise, spot nodes are deleted, and all others stay.
    """
    key, has_value, value = (part.strip() for part in domain.partition("="))
    members = _members(nodes, key)
    if not members or (has_value and value not in members):
        raise InvalidInput(_no_such_label(nodes, key, value))
    values = [value] if has_value else sorted(members)
    found = (Disruption(f"{key}={each}", tuple(members[each]), key=key) for each in values)
    return [d._replace(is_deleted=d.name in _SPOT if deleted is None else deleted) for d in found]


def drain(nodes: NodeTable, text: str) -> Disruption:
    selector = parse_selector(text)
    if not selector.requirements:
        raise InvalidInput("the selector is empty; name the nodes to drain, as in -l pool=blue")
    if names := sorted(node.name for _, node in nodes if selector.matches(node.labels)):
        return Disruption(str(selector), tuple(names), is_drain=True)
    known = dict.fromkeys(
        _values(nodes, each.key, next(iter(each.values), "")) for each in selector.requirements
    )
    raise InvalidInput(f"no node matches {selector}; {'; '.join(known)}")


def each_drain(nodes: NodeTable) -> list[Disruption]:
    """The drain of each node by itself."""
    names = sorted(node.name for _, node in nodes)
    return [Disruption(name, (name,), is_drain=True) for name in names]


def in_steps(whole: Disruption, size: int) -> list[Disruption]:
    """Split a drain into steps of `size` nodes. As in an upgrade, no emptyDir stops them."""
    whole = whole._replace(deletes_empty_dirs=True)
    parts = (whole.nodes[start : start + size] for start in range(0, len(whole.nodes), size))
    return [whole._replace(name=",".join(part), nodes=part) for part in parts]


def _members(nodes: NodeTable, key: str) -> dict[str, list[str]]:
    members: dict[str, list[str]] = {}
    for _, node in nodes:
        if key in node.labels:
            members.setdefault(node.labels[key], []).append(node.name)
    return members


def _no_such_label(nodes: NodeTable, key: str, value: str) -> str:
    wanted = f"{key}={value}" if key in nodes.label_keys else key
    return f"no node has the label {wanted[:300]!r}; {_values(nodes, key, value)}"


def _values(nodes: NodeTable, key: str, wanted: str) -> str:
    """The labels or values that exist, for the error about a label that does not."""
    if not nodes.present.any():
        return "the cluster has no nodes"
    if key in nodes.label_keys:
        return f"the values of {key} are {_nearest_first(_members(nodes, key), wanted)}"
    return f"the nodes' labels are {_nearest_first(nodes.label_keys, key)}"


def _nearest_first(names: Iterable[str], wanted: str) -> str:
    known, wanted = sorted(names), wanted[:300].lower()
    alike = [name for name in known if wanted and wanted in name.lower()]
    ranked = list(dict.fromkeys([*alike, *get_close_matches(wanted, known), *known]))
    more = f" and {len(ranked) - _MAX_LISTED} more" if len(ranked) > _MAX_LISTED else ""
    return ", ".join(name or '""' for name in ranked[:_MAX_LISTED]) + more
