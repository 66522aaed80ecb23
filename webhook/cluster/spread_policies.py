"""The SpreadPolicies and NamespacedSpreadPolicies of the cluster, and which govern a pod."""

from collections.abc import Hashable, Iterator
from typing import Any

from webhook.api.memo import Memo
from webhook.api.selectors import Labels
from webhook.api.spread_policy import SpreadPolicy
from webhook.cluster.copy_on_write import CopyOnWrite, shallow_fork
from webhook.cluster.selector_index import SelectorIndex

_DERIVED = 2000  # Two entries for each workload that is creating pods.
# A pod's keys are solved together under the view's lock, and the pods of every namespace wait for
# that lock. So a team may name only a few keys.
MAX_TEAM_KEYS = 4
# The selectors are tried under that lock too. The index spares a pod those of other workloads.
MAX_TEAM_CANDIDATES = 100


class SpreadPolicies:
    def __init__(self) -> None:
        self.by_name: dict[str, SpreadPolicy] = {}
        # A cache for values that depend on the policies, the namespaces and workloads' revisions.
        self.derived: Memo[Hashable, Any] = Memo(_DERIVED)
        # The valid policies by namespace, so that no pod is matched against another team's. The
        # cluster-wide policies are under "".
        self._indexes = CopyOnWrite[str, SelectorIndex[str]](SelectorIndex)
        self.version = 0  # It rises with each change.

    def fork(self) -> "SpreadPolicies":
        fork = shallow_fork(self, "by_name")
        fork.derived, fork._indexes = Memo(_DERIVED), self._indexes.fork()
        return fork

    def set(self, name: str, policy: SpreadPolicy | None) -> None:
        if policy == self.by_name.get(name):  # A status update changes nothing.
            return
        self.derived.clear()
        self.version += 1
        old = self.by_name.pop(name, None)
        if old and not old.error:
            self._indexes.edit(old.namespace).remove(name)
            self._indexes.drop_if_empty(old.namespace)
        if policy:
            self.by_name[name] = policy
            if not policy.error:
                self._indexes.edit(policy.namespace).add(name, policy.pods)

    def changed_since(self, earlier: "SpreadPolicies") -> frozenset[str]:
        """The namespaces whose policies differ from `earlier`. "" stands for cluster-wide ones."""
        old, new = earlier.by_name, self.by_name
        every = (*old.values(), *new.values())
        return frozenset(p.namespace for p in every if old.get(p.name) is not new.get(p.name))

    def valid_in(self, namespace: str) -> Iterator[SpreadPolicy]:
        """A namespace's own valid policies, or the cluster-wide ones if `namespace` is ""."""
        return (self.by_name[name] for name in self._indexes.get(namespace, ()))

    def team_namespaces(self) -> frozenset[str]:
        """The namespaces that have a valid policy of their own."""
        return frozenset(filter(None, self._indexes))

    def matching(self, namespace: str, of_namespace: Labels, pod: Labels) -> list[SpreadPolicy]:
        """Every valid policy that selects the pod, in the order of their precedence."""
        teams = self._candidates(namespace, pod)[:MAX_TEAM_CANDIDATES] if namespace else []
        candidates = map(self.by_name.__getitem__, self._candidates("", pod) + teams)
        return sorted(
            (p for p in candidates if p.pods.matches(pod) and p.namespaces.matches(of_namespace)),
            key=lambda policy: policy.precedence,
        )

    def untried(self, namespace: str, pod: Labels) -> list[str]:
        """The names of the namespace's policies that `matching` leaves out for being too many."""
        return self._candidates(namespace, pod)[MAX_TEAM_CANDIDATES:]

    def _candidates(self, namespace: str, pod: Labels) -> list[str]:
        index = self._indexes.get(namespace)
        return sorted(index.candidates(pod)) if index else []


def governing(matching: list[SpreadPolicy]) -> dict[str, SpreadPolicy]:
    """The policy that applies on each topology key, among the policies that select a pod."""
    clusters = {each.key: each for each in reversed(matching) if not each.namespace}
    reserved = {each.key for each in matching if not each.allows_override}
    chosen: dict[str, SpreadPolicy] = {}
    team_keys = 0
    for policy in matching:
        if policy.key in chosen:
            continue
        if not policy.namespace:
            chosen[policy.key] = policy
        elif policy.key not in reserved and team_keys < MAX_TEAM_KEYS:
            chosen[policy.key] = policy._replace(overridden=clusters.get(policy.key))
            team_keys += 1
    return chosen
