"""Applies changes to shops on the real control plane, disrupts them, and sees what breaks.

It judges by pods and by the Eviction API alone. The sandbox has no node controller, so this taints
a lost zone's nodes and deletes their pods in its place.
"""

import contextlib
import time
from collections import Counter, defaultdict

from tests.reports.check.shop import STORAGE_CLASS
from tests.reports.whatif.rehearsal import let_the_scheduler_catch_up
from tests.support import scheduling
from tests.support.waiting import eventually
from tests.support.workload import is_running, unschedulable
from webhook.kube import resources
from webhook.kube.client import ApiError, connect
from webhook.kube.resources import NODES, PODS

_WORKLOADS = (resources.DEPLOYMENTS, resources.STATEFUL_SETS, resources.DAEMON_SETS)
_KINDS = (
    *_WORKLOADS,
    resources.BUDGETS,
    resources.AUTOSCALERS,
    resources.QUOTAS,
    resources.CRON_JOBS,
)
_RESOURCES = {each.kind: each for each in _KINDS}
_UNREACHABLE = "node.kubernetes.io/unreachable"


class Reality:
    def __init__(self, sandbox, shops, quiet=12):
        """`quiet` is how long nothing must move before a Pending pod counts as staying so."""
        self._sandbox, self._client, self._quiet = sandbox, sandbox.client, quiet
        # A refused eviction is a 429, which another client would wait out.
        self._evictor = connect(sandbox.kubeconfig, patience=0)
        self.shops = {shop.name: shop for shop in shops}
        self.harm = defaultdict(list)  # By shop.

    def set_up(self):
        self._client.apply(resources.STORAGE_CLASSES, STORAGE_CLASS)
        for shop in self.shops.values():
            self._sandbox.add_namespace(shop.name)
        nodes = (node for shop in self.shops.values() for node in shop.node_objects())
        scheduling.create_all(self._client, NODES, nodes)
        self._apply(each for shop in self.shops.values() for each in shop.manifests())
        eventually(self._unfinished, [], timeout=900, interval=len(self.shops) / 8)

    def change(self, manifests, at_most):
        """There are no metrics, so this puts each changed autoscaler's target at one end."""
        self._apply(each for each in manifests if each["kind"] == "ResourceQuota")
        eventually(lambda: all(q["status"] for q in self._client.list(resources.QUOTAS)))
        self._apply(manifests)
        for each in (each for each in manifests if each["kind"] == "HorizontalPodAutoscaler"):
            spec, namespace = each["spec"], each["metadata"]["namespace"]
            size = {"spec": {"replicas": spec["maxReplicas" if at_most else "minReplicas"]}}
            self._client.patch(
                resources.DEPLOYMENTS, spec["scaleTargetRef"]["name"], size, namespace
            )
        for namespace, app in self._settled():
            self.harm[namespace].append(f"{app} does not roll out")

    def lose(self, zone):
        lost = {node for shop in self.shops.values() for node in shop.nodes[zone]}
        taints = [{"key": _UNREACHABLE, "effect": each} for each in ("NoSchedule", "NoExecute")]
        for node in lost:
            self._client.patch(NODES, node, {"spec": {"taints": taints}})
        let_the_scheduler_catch_up(self._client)
        pods, needs = self._pods(), self._needs()
        serving = self._running(pods, lost)
        for pod in (each for each in pods if each["spec"].get("nodeName") in lost):
            if _kind_of(pod) == "ReplicaSet" and not _clings(pod):
                self._client.delete(PODS, pod["metadata"]["name"], pod["metadata"]["namespace"])
        self._settled(lost)
        running = self._running(self._pods(), lost)
        for key, (must_serve, must_run) in needs.items():
            if serving[key] < must_serve or running[key] < must_run:
                counts = f"{serving[key]} serve, and {running[key]} run in the end"
                self.harm[key[0]].append(f"{key[1]} without {zone}: {counts}")

    def drain_in_turn(self):
        """The first node of each shop, then the second, and so on. Each comes back afterwards."""
        nodes = {
            name: [n for each in shop.nodes.values() for n in each]
            for name, shop in self.shops.items()
        }
        for turn in range(6):
            drained = {own[turn]: name for name, own in nodes.items() if not self.harm[name]}
            self._cordon(drained, True)
            for pod in self._evict_all(drained):
                self.harm[pod["metadata"]["namespace"]].append(f"{_key(pod)[1]} is not evicted")
            waived = {key for key, need in self._needs().items() if need == (0, 0)}
            for key in self._settled(among=set(drained.values())):
                if key not in waived:
                    self.harm[key[0]].append(f"{key[1]} does not come back from a drain")
            self._cordon(drained, False)

    def _apply(self, manifests):
        for each in manifests:
            resource, metadata = _RESOURCES[each["kind"]], each["metadata"]
            if each["spec"].get("strategy") == {"type": "Recreate"}:
                # `kubectl apply` drops the defaulted limits, and a server-side apply does not.
                patch = {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}}
                self._client.patch(resource, metadata["name"], patch, metadata["namespace"])
            self._client.apply(resource, each)

    def _cordon(self, nodes, is_cordoned):
        taints = [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}] * is_cordoned
        for node in nodes:
            self._client.patch(
                NODES, node, {"spec": {"unschedulable": is_cordoned, "taints": taints}}
            )
        let_the_scheduler_catch_up(self._client)

    def _evict_all(self, nodes):
        """As `kubectl drain` does. Returns the pods that are still refused once nothing moves."""

        def attempt():
            pods = self._pods()
            left = [
                p for p in pods if p["spec"].get("nodeName") in nodes and _kind_of(p) != "DaemonSet"
            ]
            for pod in left:
                metadata = {key: pod["metadata"][key] for key in ("name", "namespace")}
                body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata}
                path = PODS.path(metadata["namespace"], metadata["name"], "eviction")
                with contextlib.suppress(ApiError):
                    self._evictor.request("POST", path, body)
            return left, pods

        return self._until_still(attempt)

    def _settled(self, lost=frozenset(), among=None):
        def look():
            pods = self._pods()
            left = self._unfinished(pods, lost)
            return [key for key in left if among is None or key[0] in among], pods

        return self._until_still(look)

    def _until_still(self, look):
        """Until `look` finds nothing left, or no pod has changed for a while."""
        last, since = None, time.monotonic()

        def is_still():
            nonlocal last, since, left
            left, pods = look()
            state = {(p["metadata"]["uid"], p["spec"].get("nodeName"), is_running(p)) for p in pods}
            is_busy = any(not (is_running(pod) or unschedulable(pod)) for pod in pods)
            if state != last or is_busy or self._awaits_deletions():
                last, since = state, time.monotonic()
            return not left or time.monotonic() > since + self._quiet

        left = []
        eventually(is_still, timeout=900, interval=len(self.shops) / 8)
        return left

    def _awaits_deletions(self):
        """A budget's controller may miss the moment in which a StatefulSet's evicted pod is gone.

        It then takes the new pod of that name for the evicted one, for two minutes.
        """
        budgets = self._client.list(resources.BUDGETS)
        return any(each["status"].get("disruptedPods") for each in budgets)

    def _pods(self):
        return [
            pod for pod in self._client.list(PODS) if pod["metadata"]["namespace"] in self.shops
        ]

    def _workloads(self):
        for resource in _WORKLOADS:
            for each in self._client.list(resource):
                key = each["metadata"]["namespace"], each["metadata"]["name"]
                if key[0] in self.shops:
                    yield key, resource.kind, each

    def _unfinished(self, pods=None, lost=frozenset()):
        """The workloads that lack a running pod of their newest template, or keep an older one."""
        running, found = self._running(pods or self._pods(), lost), []
        for key, kind, each in self._workloads():
            status, is_daemon = each["status"], kind == "DaemonSet"
            size = 6 if is_daemon else each["spec"]["replicas"]
            updated = status.get("updatedNumberScheduled" if is_daemon else "updatedReplicas")
            is_seen = status.get("observedGeneration") == each["metadata"]["generation"]
            is_whole = is_seen and updated == size == running[key]
            if not is_whole and not (lost and kind != "Deployment"):
                found.append(key)
        return found

    def _needs(self):
        """How many pods of each workload must keep serving, and how many must run in the end."""
        needs = {}
        for key, kind, each in self._workloads():
            size = each["spec"].get("replicas", 0)
            if "Ignore" in each["metadata"].get("annotations", {}).values() or kind == "DaemonSet":
                needs[key] = 0, 0
            else:
                needs[key] = (size // 2 + 1, 0) if kind == "StatefulSet" else (int(size > 1), size)
        return needs

    @staticmethod
    def _running(pods, lost):
        alive = (p for p in pods if is_running(p) and "deletionTimestamp" not in p["metadata"])
        return Counter(_key(pod) for pod in alive if pod["spec"]["nodeName"] not in lost)


def _key(pod):
    return pod["metadata"]["namespace"], pod["metadata"]["labels"]["app"]


def _kind_of(pod):
    return pod["metadata"]["ownerReferences"][0]["kind"]


def _clings(pod):
    tolerations = pod["spec"]["tolerations"]
    return any(t.get("key") == _UNREACHABLE and "tolerationSeconds" not in t for t in tolerations)
