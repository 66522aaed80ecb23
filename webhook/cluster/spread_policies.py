"""The SpreadPolicies of the cluster, and which of them govern a pod."""

from collections.abc import Hashable
from typing import Any

from webhook.api.memo import Memo
from webhook.api.selectors import Labels
from webhook.api.spread_policy import SpreadPolicy
from webhook.cluster.copy_on_write import shallow_fork
from webhook.cluster.selector_index import SelectorIndex

_DERIVED = 2000  # Two entries for each workload that is creating pods.


class SpreadPolicies:
    def __init__(self) -> None:
        self.by_name: dict[str, SpreadPolicy] = {}
        # For what follows from the policies, the namespaces and the revisions of each workload.
        self.derived: Memo[Hashable, Any] = Memo(_DERIVED)
        self._index: SelectorIndex[str] = SelectorIndex()

    def fork(self) -> "SpreadPolicies":
        fork = shallow_fork(self, "by_name", "_index")
        fork.derived = Memo(_DERIVED)
        return fork

    def set(self, name: str, policy: SpreadPolicy | None) -> None:
        if policy == self.by_name.get(name):  # A status update changes nothing.
            return
        self.derived.clear()
        old = self.by_name.pop(name, None)
        if old and not old.error:
            self._index.remove(name)
        if policy:
            self.by_name[name] = policy
            if not policy.error:
                self._index.add(name, policy.pods)

    def matching(self, namespace: Labels, pod: Labels) -> list[SpreadPolicy]:
        """Every valid policy that selects the pod, the one that takes precedence first."""
        candidates = (self.by_name[name] for name in self._index.candidates(pod))
        return sorted(
            (p for p in candidates if p.pods.matches(pod) and p.namespaces.matches(namespace)),
            key=lambda policy: policy.precedence,
        )
