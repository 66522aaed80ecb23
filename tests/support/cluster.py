"""One test's share of the control plane: a namespace, and nodes that are gone afterwards."""

import contextlib
import itertools
import json
import signal

from tests.support.waiting import eventually
from tests.support.workload import Workload, is_running, unschedulable
from webhook.kube import resources
from webhook.kube.client import NotFound
from webhook.kube.resources import EVENTS, NAMESPACES, NODES, PODS, Resource
from webhook.sandbox import objects

_numbers = itertools.count(1)

# Controllers come before what they would create again.
_NAMESPACED = (
    resources.DEPLOYMENTS,
    resources.STATEFUL_SETS,
    resources.REPLICA_SETS,
    resources.TEAM_POLICIES,
    Resource("kubeflow.org/v1", "Notebook", "notebooks", True),
)


def by_zone(**fields):
    """A hard constraint of maxSkew 1, unless `hard=False` or other fields say otherwise."""
    return objects.spread_by(objects.ZONE, **fields)


def by_hostname(**fields):
    return objects.spread_by(objects.HOSTNAME, **fields)


class Cluster:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.client = sandbox.client
        self.kubeconfig = sandbox.kubeconfig
        # Called before pods are made, so that Ballast has seen the nodes and policies by then.
        self.catch_up = lambda: None
        self._namespaces = []
        self._cluster_scoped = []
        self.namespace = self.add_namespace()

    def add_namespace(self, labels=None):
        name = f"test-{next(_numbers)}"
        self.sandbox.add_namespace(name, labels)
        self._namespaces.append(name)
        return name

    def add_node(self, name, zone=None, **details):
        """`details`: cpu (16), memory (64Gi), pods (110), allocatable, labels, taints."""
        self.sandbox.add_node(name, zone, **details)
        return name

    def add_zone(self, zone, nodes, **details):
        """Nodes named <zone>-0, <zone>-1 and so on."""
        return [self.add_node(f"{zone}-{index}", zone, **details) for index in range(nodes)]

    def add_zones(self, **nodes):
        for zone, count in nodes.items():
            self.add_zone(zone, count)

    def cordon(self, *nodes, cordoned=True):
        for node in nodes:
            self.client.patch(NODES, node, {"spec": {"unschedulable": cordoned}})

    def uncordon(self, *nodes):
        self.cordon(*nodes, cordoned=False)

    def lose(self, *nodes):
        """Taint them as the node controller taints a node that it cannot reach."""
        for node in nodes:
            self.taint(node, "node.kubernetes.io/unreachable")

    def regain(self, *nodes):
        for node in nodes:
            self.client.patch(NODES, node, {"spec": {"taints": None}})

    def taint(self, node, key, value="", effect="NoSchedule"):
        taints = self.client.get(NODES, node)["spec"].get("taints", [])
        taints.append({"key": key, "value": value, "effect": effect})
        self.client.patch(NODES, node, {"spec": {"taints": taints}})

    @contextlib.contextmanager
    def scheduler_held(self):
        """New pods queue up meanwhile."""
        self.sandbox.scheduler.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.sandbox.scheduler.send_signal(signal.SIGCONT)

    def deploy(self, name="web", *, replicas, wait=True, namespace=None, **details):
        """A Deployment, by default with all pods running. `details`: see `objects.pod_template`."""
        self.catch_up()
        self.create(objects.deployment(namespace or self.namespace, name, replicas, **details))
        workload = Workload(self, name, replicas, namespace=namespace)
        return workload.wait() if wait else workload

    def create_pod(self, name, *, dry_run=False, namespace=None, **details):
        """A bare pod, returned as admitted. `app=` shares a label between several."""
        self.catch_up()
        pod = objects.pod(namespace or self.namespace, name, **details)
        return self.client.create(PODS, pod, dry_run=dry_run)

    def pod(self, name):
        return self.client.get(PODS, name, self.namespace)

    def pods(self, labels="", namespace=None):
        return self.client.list(PODS, namespace or self.namespace, labels=labels)

    def node_of(self, name):
        """Wait until a pod runs, and say where."""
        eventually(lambda: is_running(self.pod(name)))
        return self.pod(name)["spec"]["nodeName"]

    def why_pending(self, name):
        """Wait until the scheduler gives up on a pod, and say why."""
        return eventually(lambda: unschedulable(self.pod(name)))

    def events(self, name=None, reason=None):
        """Events in the test's namespace, about the object called `name`."""
        wanted = {"involvedObject.name": name, "reason": reason}
        fields = ",".join(f"{field}={value}" for field, value in wanted.items() if value)
        return self.client.list(EVENTS, self.namespace, fields=fields)

    def spread_policy(self, name="policy", **spec):
        return self._policy("SpreadPolicy", name, spec)

    def team_policy(self, name="policy", **spec):
        return self._policy("NamespacedSpreadPolicy", name, spec)

    def capacity_policy(self, name="policy", **spec):
        return self._policy("CapacityPolicy", name, spec)

    def reserve_policy(self, name="policy", **spec):
        return self._policy("ReservePolicy", name, {"topologyKey": objects.ZONE} | spec)

    def create(self, manifest):
        """Any object. A namespaced one goes to the test's namespace; all are removed afterwards."""
        resource = self._resource_of(manifest)
        if resource.namespaced:
            metadata = {"namespace": self.namespace, **manifest["metadata"]}
            return self.client.create(resource, {**manifest, "metadata": metadata})
        created = self.client.create(resource, manifest)
        self._cluster_scoped.append((resource, created["metadata"]["name"]))
        return created

    def apply(self, manifest):
        """A real `kubectl apply`, of a dict or of YAML text."""
        self.catch_up()
        text = manifest if isinstance(manifest, str) else json.dumps(manifest)
        applied = json.loads(self.kubectl("apply", "-o", "json", "-f", "-", stdin=text))
        for item in applied.get("items", [applied]):
            if "namespace" not in item["metadata"]:
                self._cluster_scoped.append((self._resource_of(item), item["metadata"]["name"]))
        return applied

    def kubectl(self, *arguments, stdin=None):
        return self.sandbox.kubectl(f"--namespace={self.namespace}", *arguments, stdin=stdin)

    def clean_up(self):
        """Remove all that a later test could see; the namespace controller does the rest."""
        for resource, name in reversed(self._cluster_scoped):
            with contextlib.suppress(NotFound):
                self.client.delete(resource, name)
        for namespace in self._namespaces:
            with contextlib.suppress(NotFound):
                self.client.delete(NAMESPACES, namespace)  # From here on it takes no new pod.
            for resource in _NAMESPACED:
                self._delete_all(resource, namespace)
            eventually(lambda namespace=namespace: self._remove_pods(namespace), [])
        for resource in (resources.SPREAD_POLICIES, resources.CAPACITY_POLICIES, NODES):
            self._delete_all(resource)

    def _remove_pods(self, namespace):
        self._delete_all(PODS, namespace)
        left = [pod["metadata"]["name"] for pod in self.pods(namespace=namespace)]
        for name in left:
            with contextlib.suppress(NotFound):
                self.client.patch(PODS, name, {"metadata": {"finalizers": None}}, namespace)
        return left

    def _delete_all(self, resource, namespace=None):
        with contextlib.suppress(NotFound):
            self.client.request(
                "DELETE", resource.path(namespace), {"gracePeriodSeconds": 0}, timeout=120
            )

    def _policy(self, kind, name, spec):
        return self.create(
            {
                "apiVersion": "kubeballast.io/v1alpha1",
                "kind": kind,
                "metadata": {"name": name},
                "spec": spec,
            }
        )

    def _resource_of(self, manifest):
        version, kind = manifest["apiVersion"], manifest["kind"]
        served = self.client.request("GET", f"/{'apis' if '/' in version else 'api'}/{version}")
        return next(
            Resource(version, kind, entry["name"], entry["namespaced"])
            for entry in json.loads(served)["resources"]
            if entry["kind"] == kind and "/" not in entry["name"]
        )
