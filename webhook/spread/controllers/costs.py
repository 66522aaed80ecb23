"""Repairs deletion costs once a ReplicaSet's pods have landed, and after random deletions."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace
from prometheus_client import Counter

from webhook.api.annotations import DELETION_COST, OWN_DELETION_COST
from webhook.api.memo import Memo
from webhook.api.settings import Settings
from webhook.cluster.live import LiveView
from webhook.cluster.pod_identity import Owner
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.spread_policies import SpreadPolicies
from webhook.cluster.view import ClusterView
from webhook.kube.client import Client, Invalid, NotFound
from webhook.kube.isolation import Isolation, ObjectName
from webhook.kube.resources import PODS
from webhook.scheduling import evaluate
from webhook.spread.costs import LOWEST, corrections, takes_a_node
from webhook.spread.deciding import decide
from webhook.spread.rules import SpreadRule
from webhook.spread.scope import is_exempt, is_served

WRITES = Counter("ballast_deletion_cost_writes_total", "Deletion costs corrected on existing pods.")

PERIOD = 0.25
# Reordering takes several writes, and a scale-down between two of them would be uneven. So the loop
# waits until the pods have stopped changing. The costs given at admission serve until then.
_QUIET = 1.5
_LONGEST_DELAY = 30.0
# About the rate at which the controller manager itself writes: 20 a second and a little more.
_WRITES_PER_STEP = 10
# After so many refusals, the rest of a workload's pods are likely to be refused too.
_MOST_REFUSALS = 3
# The seconds of computing in each step. The limit keeps a pass over every workload from taking the
# CPU from admission.
_BUDGET = 0.02
# Nodes may change all day, so the workloads that depend on them join the queue a few at a time.
_RECHECKS_PER_STEP = 10
_MOST_RESTORED = 150_000


class _Due(NamedTuple):
    namespace: str
    first_changed: float
    last_changed: float


class CostKeeper:
    def __init__(self, client: Client, live: LiveView, settings: Settings) -> None:
        self._client = client
        self._live = live
        self._settings = settings
        self._isolation = Isolation("deletion-costs", live.clock)
        self._due: dict[Owner, _Due] = {}
        self._policies: SpreadPolicies | None = None
        # By namespace, the ReplicaSets whose constraints count other workloads' pods too.
        self._sharing: dict[str, set[Owner]] = {}
        # The ReplicaSets whose pods take a node each, and those of them to check again because a
        # node changed.
        self._taking_nodes: dict[Owner, str] = {}
        self._to_recheck: list[tuple[Owner, str]] = []
        self._node_epoch = -1
        self._restored: Memo[str, bool] = Memo(_MOST_RESTORED)  # By pod uid.

    def pause(self) -> None:
        """Stop following changes. The next step looks at every workload."""
        with self._live as view:
            view.pods.touched = None
            view.pods.gapped.clear()
        self._policies = None
        self._due.clear()
        self._sharing.clear()
        self._taking_nodes.clear()

    def step(self) -> None:
        now = self._live.clock()
        self._collect(now)
        self._follow_nodes(now)
        writes, thinking = 0, 0.0
        for owner, due in list(self._due.items()):
            if now - due.last_changed < _QUIET and now - due.first_changed < _LONGEST_DELAY:
                continue
            started, changes = time.perf_counter(), []
            name = ObjectName(owner.kind, due.namespace, owner.name)
            with self._isolation.confine(name), self._live as view:
                changes = self._corrections(view, due.namespace, owner)
                if not changes:
                    view.pods.gapped.discard(owner)
            thinking += time.perf_counter() - started
            # This entry brings a retry if the API server is down, or refuses a write.
            self._due[owner] = _Due(due.namespace, now + _LONGEST_DELAY, now + _LONGEST_DELAY)
            writes += self._write_together(changes)
            if not any(self._isolation.has_failed(pod.object_name) for pod, _ in changes):
                # Each write queues the owner again, so no correction is forgotten.
                del self._due[owner]
            if writes >= _WRITES_PER_STEP or thinking > _BUDGET:
                return

    def _collect(self, now: float) -> None:
        fork = None
        with self._live as view:
            touched, view.pods.touched = view.pods.touched or {}, {}
            if self._policies is None or self._policies.version != view.spread_policies.version:
                fork = view.fork()
        if fork:
            touched |= self._under_changed_policies(fork)
        for namespace in self._sharing.keys() & touched.values():
            touched |= dict.fromkeys(self._sharing[namespace], namespace)
        for owner, namespace in touched.items():
            known = self._due.get(owner)
            self._due[owner] = _Due(namespace, known.first_changed if known else now, now)

    def _under_changed_policies(self, fork: ClusterView) -> dict[Owner, str]:
        """The ReplicaSets that a change of policies may affect.

        A change to a team's policy affects only the workloads of that team's namespace.
        """
        known, self._policies = self._policies, fork.spread_policies
        changed = self._policies.changed_since(known) if known else {""}
        scopes: Iterable[str | None] = [None] if "" in changed else changed
        pods = (pod for scope in scopes for pod, _ in fork.pods.samples(scope))
        owned = ((pod.identity.owner, pod.namespace) for pod in pods)
        return {owner: at for owner, at in owned if owner and owner.reads_deletion_cost}

    def _follow_nodes(self, now: float) -> None:
        with self._live as view:
            if not self._to_recheck and self._node_epoch != view.nodes.epoch:
                self._node_epoch = view.nodes.epoch
                self._to_recheck = list(self._taking_nodes.items())
        for owner, namespace in self._to_recheck[-_RECHECKS_PER_STEP:]:
            self._due.setdefault(owner, _Due(namespace, now, now - _QUIET))
        del self._to_recheck[-_RECHECKS_PER_STEP:]

    def _corrections(
        self, view: ClusterView, namespace: str, owner: Owner
    ) -> list[tuple[PodRecord, int]]:
        pods = [pod for pod in view.pods.owned_by(namespace, owner) if pod.uid]
        pods = [self._yielding(pod) for pod in pods if not is_exempt(view, pod)]
        is_ours = pods and is_served(view, pods[0], self._settings)
        rules = decide(view, pods[0].replacement(), self._settings).rules if is_ours else ()
        self._note_sharing(view, namespace, owner, rules)
        if rules and takes_a_node(evaluate(view, pods[0].replacement())):
            self._taking_nodes[owner] = namespace
        else:
            self._taking_nodes.pop(owner, None)
        if not rules:  # A cost that an earlier release wrote could make Karpenter delete its node.
            return [(pod, LOWEST) for pod in pods if (pod.deletion_cost or 0) < LOWEST]
        is_alone = len(pods) == 1 and pods[0].deletion_cost is None
        return [] if is_alone else corrections(view, pods, rules)

    def _yielding(self, pod: PodRecord) -> PodRecord:
        """The pod, marked as having someone else's cost if Ballast's cost was removed twice.

        A removed cost is put back once, since a user may have removed a cost of their own. If the
        cost is removed again, another controller wants the pod to have none.
        """
        is_contested = pod.has_lost_cost and pod.uid in self._restored
        return replace(pod, foreign_cost=0) if is_contested else pod

    def _note_sharing(
        self, view: ClusterView, namespace: str, owner: Owner, rules: tuple[SpreadRule, ...]
    ) -> None:
        own = view.pods.size_of(namespace, owner)
        groups = [r.group for r in rules if sum(view.pods.tally(r.group).on_row.values()) > own]
        sharing = self._sharing.setdefault(namespace, set())
        if groups and owner not in sharing and view.pods.touched is not None:
            sharing.add(owner)
            for pod, _ in view.pods.samples(namespace):
                other = pod.identity.owner
                if other and other.reads_deletion_cost and groups[0].includes(pod.identity):
                    view.pods.touched[other] = namespace
        elif not groups:
            sharing.discard(owner)
        if not sharing:
            del self._sharing[namespace]

    def _write_together(self, changes: list[tuple[PodRecord, int]]) -> int:
        """Write the costs in one go, so that they are out of order only briefly.

        Returns how many.
        """
        isolation, tried, refused = self._isolation, 0, 0
        for pod, cost in isolation.in_turn(changes, lambda change: change[0].object_name):
            with isolation.confine(pod.object_name):
                self._write(pod, cost)
            tried += 1
            refused += isolation.has_failed(pod.object_name)
            if tried == 10 * _WRITES_PER_STEP or refused == _MOST_REFUSALS:
                break
        return tried

    def _write(self, pod: PodRecord, cost: int) -> None:
        """Set a pod's cost. The patch fails if the pod was replaced, or someone else set a cost."""
        ours, theirs = (
            f"/metadata/annotations/{key.replace('/', '~1')}"
            for key in (OWN_DELETION_COST, DELETION_COST)
        )
        known = None if pod.deletion_cost is None else str(pod.deletion_cost)
        same_pod = {"op": "test", "path": "/metadata/uid", "value": pod.uid}
        costs = {OWN_DELETION_COST: str(cost), DELETION_COST: str(cost)}
        among_others: list[dict[str, object]] = [
            {"op": "test", "path": theirs, "value": known},
            {"op": "add", "path": theirs, "value": str(cost)},
            {"op": "add", "path": ours, "value": str(cost)},
        ]
        as_the_first: list[dict[str, object]] = [
            {"op": "test", "path": "/metadata/annotations", "value": None},
            {"op": "add", "path": "/metadata/annotations", "value": costs},
        ]
        for patch in (among_others,) if known else (among_others, as_the_first):
            try:
                self._client.patch(PODS, pod.name, [same_pod, *patch], pod.namespace)
            except (Invalid, NotFound):
                continue
            WRITES.inc()
            if pod.has_lost_cost:
                self._restored.keep(pod.uid, True)
            return
