"""The part of a fault run's wave whose node is being drained when the fault strikes."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.drains import Gaps, evict
from tests.support.rebalancing import add_budget, controllers, deploy, released
from tests.support.waiting import eventually
from webhook.kube.client import ApiError
from webhook.kube.resources import BUDGETS, DEPLOYMENTS, NODES

REPLICAS = 6  # Of one pod each. Every second one has a budget that allows nothing.
# It makes each move outlast the start of the fault.
_MIN_READY = 4


class DrainedNode:
    """Single replicas in a pool of two nodes, which the wave's other pods do not tolerate."""

    def __init__(self, cluster, name, cpu):
        self.cluster, self._old, self._new = cluster, f"{name}-old", f"{name}-new"
        pool = {"labels": {"pool": name}, "taints": [{"key": "pool", "effect": "NoSchedule"}]}
        cluster.add_node(self._old, **pool)
        details = {
            "nodeSelector": {"pool": name},
            "tolerations": [{"key": "pool", "operator": "Exists"}],
            "cpu": cpu,
        }
        details |= {"replicas": 1, "spread": (), "spec": {"minReadySeconds": _MIN_READY}}
        self._apps = [deploy(cluster, f"{name}-{n}", **details) for n in range(REPLICAS)]
        self._guarded = {app.name for app in self._apps[::2]}
        for app in self._guarded:
            add_budget(cluster, app, maxUnavailable=0)
        self._pods = [pod for app in self._apps for pod in app.wait().pods()]
        cluster.add_node(self._new, **pool)
        self._gaps = Gaps(cluster, f"app in ({','.join(app.name for app in self._apps)})")
        self._drainer = ThreadPoolExecutor(REPLICAS)

    def start_draining(self):
        self._gaps.__enter__()
        self.cluster.cordon(self._old)
        self._evictions = [self._drainer.submit(self._insist, pod) for pod in self._pods]
        eventually(lambda: self._old in str(released(self.cluster)), interval=0.01)

    def judge(self):
        """Returns how many replicas with no budget had a gap, and what went wrong."""
        failures = []
        try:
            assert all(each.result() for each in self._evictions), "an eviction never passed"
            for app in self._apps:
                eventually(lambda app=app: controllers(app), ["ReplicaSet"], timeout=120)
                eventually(app.pods_by_node, {self._new: 1}, timeout=120)
        except AssertionError as error:
            failures.append(f"not drained: {error}")
        self._gaps.__exit__()
        self._drainer.shutdown()
        if bypassed := self._gaps.apps & self._guarded:
            failures.append(f"{sorted(bypassed)} had a gap under a budget that allows none")
        self._remove()
        return len(self._gaps.apps - self._guarded), failures

    def _insist(self, pod):
        """As a drainer does, through any outage of the API server."""
        deadline = time.monotonic() + 240
        while time.monotonic() < deadline:
            try:
                if evict(self.cluster, pod) is None:
                    return True
            except ApiError:
                pass
            time.sleep(1)
        return False

    def _remove(self):
        client, namespace = self.cluster.client, self.cluster.namespace
        for app in self._apps:
            client.delete(DEPLOYMENTS, app.name, namespace)
        for name in self._guarded:
            client.delete(BUDGETS, name, namespace)
        eventually(
            lambda: [p for app in self._apps for p in self.cluster.pods(f"app={app.name}")], []
        )
        for node in (self._old, self._new):
            client.delete(NODES, node)
