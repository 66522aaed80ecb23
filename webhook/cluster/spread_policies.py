"""The SpreadPolicies of the cluster, and which of them govern a pod."""

from webhook.api.selectors import Labels
from webhook.api.spread_policy import SpreadPolicy
from webhook.cluster.selector_index import SelectorIndex


class SpreadPolicies:
    def __init__(self) -> None:
        self.by_name: dict[str, SpreadPolicy] = {}
        self._index: SelectorIndex[str] = SelectorIndex()

    def set(self, name: str, policy: SpreadPolicy | None) -> None:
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
