"""Finds the topology keys and domains that no node has, and the real names nearest to them."""

from collections.abc import Collection
from difflib import SequenceMatcher
from typing import NamedTuple

from webhook.api.selectors import INSTANCE_TYPE, REGION, ZONE
from webhook.api.spread_policy import SpreadPolicy
from webhook.cluster.nodes import NodeTable
from webhook.scheduling.growth.offers import CAPACITY_TYPE
from webhook.scheduling.skew import all_domains

_MAX_NAMED = 5
# A team may have no right to read nodes, so it is told the nodes' values only for these labels.
COMMON_KEYS = frozenset({ZONE, REGION, CAPACITY_TYPE, INSTANCE_TYPE, "kubernetes.io/arch"})


class Mismatch(NamedTuple):
    reason: str
    message: str


def mismatch_of(nodes: NodeTable, policy: SpreadPolicy) -> Mismatch | None:
    """The policy's key or domains that no node has.

    The cause may be a typing mistake, or a domain that an autoscaler has yet to open.
    """
    if policy.error or not nodes.present.any():
        return None
    key, declared = policy.key, [domain.name for domain in policy.domains]
    if not (real := all_domains(nodes, key).names):
        keys = nodes.label_keys & COMMON_KEYS if policy.namespace else nodes.label_keys
        hint = f" The nearest is {_nearest(key, keys)}." if keys else ""
        return Mismatch("UnknownTopologyKey", f"No node has the label {key}.{hint}")
    if not (missing := [name for name in declared if name not in real]):
        return None
    # If the policy already lists a name, its author did not mean that name here.
    candidates = set(real) - set(declared) or real
    has_hints = key in COMMON_KEYS or not policy.namespace
    named = [
        f"{key}={name}" + (f" (the nearest is {_nearest(name, candidates)})" if has_hints else "")
        for name in missing[:_MAX_NAMED]
    ]
    more = f", or {len(missing) - _MAX_NAMED} more" if len(missing) > _MAX_NAMED else ""
    return Mismatch("UnknownDomain", f"No node has {', or '.join(named)}{more}.")


def _nearest(name: str, real: Collection[str]) -> str:
    """The real name most like `name`.

    The part after a slash counts twice, so that `zone` finds topology.kubernetes.io/zone.
    """

    def likeness(other: str) -> float:
        ours, theirs = name.lower(), other.lower()
        ends = ours.rpartition("/")[2], theirs.rpartition("/")[2]
        return SequenceMatcher(None, ours, theirs).ratio() + SequenceMatcher(None, *ends).ratio()

    return max(sorted(real), key=likeness)
