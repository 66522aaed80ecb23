"""A zone's outage on the sandbox, and a witness of what happens to a workload's pods afterwards."""

import json
import re
import subprocess
import sysconfig
import threading
import time

from tests.support.cluster import by_zone
from tests.support.installs import CHECKOUT
from tests.support.waiting import eventually
from tests.support.workload import Workload
from webhook.api.annotations import RELEASED
from webhook.api.objects import Metadata, Pod, find_condition
from webhook.api.timestamps import parse_timestamp
from webhook.kube.resources import DEPLOYMENTS, PODS
from webhook.kube.watch import Watch
from webhook.sandbox import objects, programs

EVEN = {"a": 1, "b": 1, "c": 1}
ENFORCE = ("--rebalance=Enforce", "--rebalance-after=0s")


def deploy(cluster, name="web", *, replicas=3, spec=None, **details):
    """A Deployment spread by zone, with any further fields of its own `spec`."""
    manifest = objects.deployment(
        cluster.namespace, name, replicas, **{"spread": by_zone()} | details
    )
    manifest["spec"] |= spec or {}
    cluster.catch_up()
    cluster.create(manifest)
    return Workload(cluster, name, replicas)


def lose_zone_c(cluster):
    """Zones a and b of two nodes each, and the one node of c out of service."""
    cluster.add_zones(a=2, b=2, c=1)
    cluster.lose("c-0")


def regain_zone_c(cluster, *workloads, starts_pods=True):
    for workload in workloads:
        workload.wait()
    if not starts_pods:
        cluster.sandbox.kubelet.stop()
    cluster.regain("c-0")


def add_budget(cluster, app="web", name=None, **spec):
    return cluster.create(
        {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": name or app},
            "spec": {"selector": {"matchLabels": {"app": app}}, **spec},
        }
    )


def leave_in_mid_move(workload, record=None):
    """Release one pod exactly as Ballast 0.1.0 did, and return its uid. `record` damages it."""
    client, namespace = workload.cluster.client, workload.namespace
    pods = [pod["metadata"] for pod in workload.pods()]
    newest = max(parse_timestamp(pod["creationTimestamp"]) for pod in pods)
    eventually(lambda: time.time() > newest + 1)
    pod, deployment = pods[0], client.get(DEPLOYMENTS, workload.name, namespace)["metadata"]
    (replica_set,), now = pod["ownerReferences"], int(time.time())
    note = {
        "podUid": pod["uid"],
        "replicaSet": replica_set["name"],
        "replicaSetUid": replica_set["uid"],
        "generation": deployment["generation"],
        "started": now,
        "deadline": now + 600,
        "to": [[objects.ZONE, "c"]],
        "pinnedThere": 0,
    }
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "controller": True}
    metadata = {
        "labels": {
            "pod-template-hash": None,
            "kubeballast.io/released": pod["labels"]["pod-template-hash"],
        },
        "annotations": {"kubeballast.io/move": record or json.dumps(note)},
        "ownerReferences": [owner | {"name": deployment["name"], "uid": deployment["uid"]}],
    }
    client.patch(PODS, pod["name"], {"metadata": metadata}, namespace)
    return pod["uid"]


def stop_in_a_hurry(sandbox, namespace):
    """Run the commands of the manual's emergency stop, for a Ballast in this namespace."""
    page = (CHECKOUT / "docs" / "operating.md").read_text()
    commands = re.search(r"## Turning it off in a hurry\s+```sh\n(.*?)```", page, re.DOTALL)[1]
    env = {
        "PATH": f"{programs.install(programs.CONTROL_PLANE)}:{sysconfig.get_path('scripts')}",
        "KUBECONFIG": str(sandbox.kubeconfig),
        "HOME": str(sandbox.directory),
    }
    script = commands.replace("ballast-system", namespace)
    subprocess.run(["/bin/sh", "-ec", script], env=env, check=True, timeout=120)


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def released(cluster):
    return cluster.pods(RELEASED)


def controllers(workload):
    """The kind of each pod's controller."""
    return [
        next(
            (o["kind"] for o in pod["metadata"].get("ownerReferences", ()) if o.get("controller")),
            None,
        )
        for pod in workload.pods()
    ]


def messages(cluster, reason, name="web"):
    return [event["message"] for event in cluster.events(name, reason)]


class Witness:
    """Follows every event of an app's pods, so that no moment with too few goes unseen."""

    def __init__(self, cluster, app="web"):
        self.ready, self.seen = set(), set()
        self.fewest_ready = None
        self._at_first, self._unlisted = 0, set()
        self._stop = threading.Event()
        scope = {"namespace": cluster.namespace, "labels": f"app={app}"}
        self._watch = Watch(cluster.client, PODS, Pod, self, **scope)

    def __enter__(self):
        threading.Thread(target=self._watch.run, args=(self._stop,), daemon=True).start()
        eventually(lambda: self.fewest_ready is not None)
        return self

    def __exit__(self, *_):
        self._stop.set()

    @property
    def created(self):
        return len(self.seen) - self._at_first

    def put(self, pod):
        self.seen.add(pod.metadata.uid)
        self._unlisted.discard(pod.metadata.uid)
        ready = find_condition(pod.status.conditions, "Ready")
        if ready and ready.status == "True" and not pod.metadata.deletion_timestamp:
            self.ready.add(pod.metadata.uid)
        else:
            self.remove(pod.metadata)

    def remove(self, metadata):
        self.ready.discard(metadata.uid)
        if self.fewest_ready is not None:
            self.fewest_ready = min(self.fewest_ready, len(self.ready))

    def begin_list(self):
        self._unlisted = set(self.ready)

    def end_list(self):
        for uid in self._unlisted:
            self.remove(Metadata(uid=uid))
        if self.fewest_ready is None:
            self.fewest_ready, self._at_first = len(self.ready), len(self.seen)


def apart_by_node(app="web"):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app}}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
