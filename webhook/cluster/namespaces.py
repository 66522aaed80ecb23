"""The namespaces of the cluster, for selectors and opt-outs."""

from typing import NamedTuple

from webhook.api import annotations
from webhook.api.memo import Memo
from webhook.api.objects import Object
from webhook.api.selectors import Labels, Selector
from webhook.cluster.copy_on_write import shallow_fork

_REMEMBERED = 100_000  # The most namespace names to cache, over all selectors.


class NamespaceRecord(NamedTuple):
    labels: Labels
    ignored: bool = False
    allows_pins: bool = False
    declines_rebalancing: bool = False
    survive: str | None = None
    declines_surge: bool = False


def namespace_record_of(namespace: Object) -> NamespaceRecord:
    metadata = namespace.metadata
    return NamespaceRecord(
        metadata.labels or {},
        annotations.is_set(annotations.IGNORE, metadata),
        annotations.is_set(annotations.ALLOW_PIN, metadata),
        annotations.declines_rebalancing(metadata),
        annotations.read_survive(metadata),
        annotations.declines_surge(metadata),
    )


class NamespaceTable:
    def __init__(self) -> None:
        self.by_name: dict[str, NamespaceRecord] = {}
        self._matching: Memo[Selector, frozenset[str]] = Memo(_REMEMBERED)

    def __getitem__(self, name: str) -> NamespaceRecord:
        """A namespace. One that the watch has not shown yet has only its name label."""
        return self.by_name.get(name) or NamespaceRecord({"kubernetes.io/metadata.name": name})

    def copy(self) -> "NamespaceTable":
        fork = shallow_fork(self, "by_name")
        fork._matching = Memo(_REMEMBERED)
        return fork

    def set(self, name: str, namespace: NamespaceRecord | None) -> bool:
        """Store or remove a namespace. Returns whether anything changed."""
        changed = namespace != self.by_name.pop(name, None)
        if namespace:
            self.by_name[name] = namespace
        if changed:
            self._matching.clear()
        return changed

    def matching(self, selector: Selector) -> frozenset[str]:
        names = self._matching.get(selector)
        if names is None:
            known = self.by_name.items()
            names = frozenset(name for name, each in known if selector.matches(each.labels))
            self._matching.keep(selector, names, 50 + len(names))
        return names
