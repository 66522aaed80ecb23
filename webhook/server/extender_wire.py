"""The scheduler extender's wire format.

Its Go types have no JSON tags, so the scheduler sends capitalised names and reads any case. A
request lists every feasible node, and most of its cost is in that list: so the list is decoded
only when the answer depends on it.
"""

from collections.abc import Iterable, Mapping, Sized
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Raw

from webhook.api.errors import InvalidInput
from webhook.api.objects import Fields, Object
from webhook.server.limits import EXTENDER_ARGS, PREEMPTION_ARGS, REVIEW, Limit, check_shape

# 100 to 500 names. Up to here a list is checked and answered in full, for whoever reads the reply.
_SHORT_BYTES = 4096
# Four times the nodes of the largest cluster that Kubernetes supports.
MAX_NODES = 20_000
# etcd stores at most 1.5 MiB of an object by default; as JSON it may be several times that.
MAX_POD_BYTES = 20 << 20

_encode = msgspec.json.Encoder().encode
_fields = msgspec.json.Decoder(dict[str, Raw])
_names = msgspec.json.Decoder(list[str])
_objects = msgspec.json.Decoder(Object)
_entry = msgspec.json.Decoder(dict[str, Any] | None)


class _NodeList(Fields):
    items: list[Raw] | None = None


_node_list = msgspec.json.Decoder(_NodeList)


def _decode(decoder: "msgspec.json.Decoder[Any]", raw: bytes | Raw, what: str) -> Any:
    try:
        return decoder.decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidInput(f"cannot read {what}: {error}") from None


_NULL = Raw(b"null")


def _read(body: bytes, limit: Limit) -> dict[str, Raw]:
    """A request's fields that are set, by lower-case name."""
    check_shape(body, limit)
    given = _decode(_fields, body, "the extender request")
    fields = {name.lower(): raw for name, raw in given.items() if raw != _NULL}
    if "pod" not in fields or not _starts(fields["pod"], b"{"):
        raise InvalidInput("an extender request needs a Pod object")
    if len(fields["pod"]) > MAX_POD_BYTES:
        raise InvalidInput(f"the Pod is larger than {MAX_POD_BYTES >> 20} MiB")
    _no_larger_than_a_review(fields["pod"])
    return fields


def _no_larger_than_a_review(item: Raw) -> Raw:
    """A request's allowance of values is for thousands of objects, and no one of them."""
    if len(item) > REVIEW.values and bytes(item).count(b",") > REVIEW.values:
        raise InvalidInput(f"an object has more than {REVIEW.values:,} values")
    return item


def _within_limit(nodes: Sized) -> None:
    if len(nodes) > MAX_NODES:
        raise InvalidInput(f"an extender request may name at most {MAX_NODES:,} nodes")


def _starts(raw: Raw, opening: bytes) -> bool:
    return memoryview(raw)[0] == opening[0]


class ExtenderArgs:
    """A pod and the nodes that the scheduler would give it: the request of filter and prioritize.

    With nodeCacheCapable the nodes are names, and otherwise whole objects. A reply must use the
    same form.
    """

    def __init__(self, body: bytes) -> None:
        fields = _read(body, EXTENDER_ARGS)
        self.pod = fields["pod"]
        self._items: list[Raw] | None = None
        self._raw_names = fields.get("nodenames", Raw(b"[]"))
        if "nodenames" not in fields and "nodes" in fields:
            self._items = _decode(_node_list, fields["nodes"], "Nodes").items or []
            _within_limit(self._items)
        self.is_long = len(self._raw_names) > _SHORT_BYTES and _starts(self._raw_names, b"[")
        # A name takes at least three bytes, so only a very long list needs its commas counted.
        crowded = len(self._raw_names) > 3 * MAX_NODES
        if not self.is_long or (crowded and bytes(self._raw_names).count(b",") >= MAX_NODES):
            self.names  # noqa: B018 (refuses a malformed list now)

    @cached_property
    def names(self) -> list[str]:
        if self._items is not None:
            items = map(_no_larger_than_a_review, self._items)
            return [_decode(_objects, item, "Nodes").metadata.name for item in items]
        names: list[str] = _decode(_names, self._raw_names, "NodeNames")
        _within_limit(names)
        return names

    def pass_all(self) -> bytes:
        if self._items is not None:
            return self.filtered(range(len(self._items)), {}, {})
        return _filter_result(None, self._raw_names, {}, {})

    def filtered(
        self, passing: Iterable[int], failed: Mapping[str, str], unresolvable: Mapping[str, str]
    ) -> bytes:
        """`passing` are positions in the offer. Preemption is not tried on unresolvable nodes."""
        if self._items is not None:
            nodes = {"items": [self._items[index] for index in passing]}
            return _filter_result(nodes, None, failed, unresolvable)
        names = list(map(self.names.__getitem__, passing))
        return _filter_result(None, names, failed, unresolvable)


def _filter_result(nodes: object, names: object, failed: object, unresolvable: object) -> bytes:
    return _encode(
        {
            "Nodes": nodes,
            "NodeNames": names,
            "FailedNodes": failed,
            "FailedAndUnresolvableNodes": unresolvable,
            "Error": "",
        }
    )


class _HostPriority(msgspec.Struct, rename="pascal", gc=False):
    host: str
    score: int


def priorities(hosts: Iterable[str] = (), scores: Iterable[int] = ()) -> bytes:
    """A host that is left out scores 0."""
    return _encode(list(map(_HostPriority, hosts, scores)))


class _Victim(msgspec.Struct):
    """Either a whole pod, or only its UID."""

    uid: str = ""
    metadata: "_Victim | None" = None


class _Victims(msgspec.Struct):
    pods: list[dict[str, Any]] | None = None
    numpdbviolations: int = 0


class Preemption:
    """A pod, and for each candidate node the pods that the scheduler would evict for it."""

    def __init__(self, body: bytes) -> None:
        fields = _read(body, PREEMPTION_ARGS)
        self.pod = fields["pod"]
        given = fields.get("nodenametometavictims") or fields.get("nodenametovictims") or b"{}"
        self.victims: dict[str, list[str]] = {}
        self._violations: dict[str, int] = {}
        entries = _decode(_fields, given, "the victims")
        _within_limit(entries)
        for node, entry in entries.items():
            victims = _convert(_decode(_entry, entry, "the victims") or {}, _Victims)
            pods = (_convert(pod, _Victim) for pod in victims.pods or ())
            self.victims[node] = [(pod.metadata or pod).uid for pod in pods]
            self._violations[node] = victims.numpdbviolations

    def without(self, dropped: Iterable[str] = ()) -> bytes:
        """A node with no victims is kept. Only a scheduler that accepts one back sends one."""
        dropped = set(dropped)
        kept = {
            node: {
                "Pods": [{"UID": uid} for uid in uids],
                "NumPDBViolations": self._violations[node],
            }
            for node, uids in self.victims.items()
            if node not in dropped
        }
        return _encode({"NodeNameToMetaVictims": kept})


def _convert(fields: dict[str, Any], into: type[Any]) -> Any:
    try:
        return msgspec.convert({name.lower(): value for name, value in fields.items()}, into)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"cannot read the victims: {error}") from None
