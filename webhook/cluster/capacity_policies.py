"""The CapacityPolicies of the cluster, and which of them a pod is exempt from."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

from webhook.api.capacity_policy import CapacityPolicy, Exemption, PolicyMode
from webhook.api.memo import Memo
from webhook.api.selectors import Labels
from webhook.api.settings import Mode
from webhook.cluster.copy_on_write import shallow_fork
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.selector_index import SelectorIndex

# Each derived value is a few arrays with one entry for each node row. A full cache takes about 30
# MB.
_DERIVED_ROWS = 4_000_000
_CLAIMED = 2000
_NONE: frozenset[Exemption] = frozenset()


class CapacityPolicies:
    def __init__(self) -> None:
        self.by_name: dict[str, CapacityPolicy] = {}
        self.cluster_mode = Mode.ENFORCE
        # A cache for values that are computed from the policies. It is emptied when a policy
        # changes.
        self.derived: Memo[Hashable, Any] = Memo(_DERIVED_ROWS)
        self._index: SelectorIndex[str] = SelectorIndex()
        self._exemptions: Counter[Exemption] = Counter()
        self._claimed: Memo[tuple[PodIdentity, int], frozenset[Exemption]] = Memo(_CLAIMED)

    def fork(self) -> "CapacityPolicies":
        fork = shallow_fork(self, "by_name", "_index", "_exemptions")
        fork.derived, fork._claimed = Memo(_DERIVED_ROWS), Memo(_CLAIMED)
        return fork

    def set(self, name: str, policy: CapacityPolicy | None) -> None:
        if policy == self.by_name.get(name):  # A status update changes nothing.
            return
        if old := self.by_name.pop(name, None):
            self._index.remove(name)
            self._exemptions -= {old.exempt: 1}
        if policy:
            self.by_name[name] = policy
            self._index.add(name, policy.nodes)
            if policy.exempt != Exemption():
                self._exemptions[policy.exempt] += 1
        self.derived.clear()
        self._claimed.clear()

    def obey(self, cluster_mode: Mode) -> None:
        """Let the cluster-wide switch override each policy's own mode."""
        self.cluster_mode = cluster_mode
        self.derived.clear()

    def mode_of(self, policy: CapacityPolicy) -> PolicyMode | None:
        """The mode that a policy has in effect; None if it has no effect."""
        if policy.error or self.cluster_mode is Mode.OFF:
            return None
        return PolicyMode.AUDIT if self.cluster_mode is Mode.AUDIT else policy.mode

    def needs_extender(self) -> bool:
        """Whether some policy is enforced, scored or audited by anything but placeholders."""
        is_enforcing = self.cluster_mode is Mode.ENFORCE
        return any(
            self.mode_of(each) and not (each.has_placeholders and is_enforcing)
            for each in self.by_name.values()
        )

    def errors(self) -> list[tuple[str, str]]:
        """The name of each policy that is ignored, and what is wrong with it."""
        return sorted((each.name, each.error) for each in self.by_name.values() if each.error)

    def selecting(self, node: Labels) -> Iterator[CapacityPolicy]:
        candidates = (self.by_name[name] for name in self._index.candidates(node))
        return (policy for policy in candidates if policy.nodes.matches(node))

    def exemptions(self, pod: PodRecord) -> frozenset[Exemption]:
        """The exemptions that cover a pod.

        Pods with the same exemptions are under the same rules.
        """
        if not self._exemptions:
            return _NONE
        identity, priority = key = pod.identity, pod.placement.priority
        claimed = self._claimed.get(key)
        if claimed is None:
            covering = (each for each in self._exemptions if each.covers(priority, identity.labels))
            claimed = self._claimed.keep(key, frozenset(covering))
        return claimed
