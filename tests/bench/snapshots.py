"""What a snapshot costs: to load, beside the API; to check a change against; and at full size.

    python -m tests.bench.snapshots [api] [check] [large]

Times are CPU seconds, and leave out Python's imports. Exits 1 if a bound below is passed.
"""

import gc
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

import msgspec

from tests.bench.scale import inventory
from tests.reports.check.shop import apart, by_zone
from tests.support import scheduling, volumes
from tests.support.in_process import call_ballast
from webhook.api.timestamps import format_timestamp
from webhook.cluster.kinds import Kind
from webhook.cluster.sync import snapshot
from webhook.kube import resources
from webhook.kube.client import PAGE_SIZE
from webhook.kube.saved import ListName, Origin, SavedCluster, SavedList
from webhook.sandbox import objects
from webhook.sandbox.control_plane import Sandbox
from webhook.sandbox.launcher import COMMAND
from webhook.sandbox.objects import HOSTNAME, ZONE
from webhook.snapshots.capturing import capture
from webhook.snapshots.contents import wanted_lists
from webhook.snapshots.reading import open_snapshot
from webhook.snapshots.writing import write_snapshot

CHECK_TIMES, MOST_COMPRESSED_MIB, MOST_MEMORY_MIB = 3, 20, 400
_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_PACE = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}}


class MadeUpCluster:
    """Pods as full as real ones, with random uids, names and times, which no compressor foresees.

    A node has two DaemonSets' pods. Of the workloads a tenth are StatefulSets with zonal volumes,
    half have a hard zone constraint, a tenth anti-affinity by host, and half a disruption budget.
    """

    def __init__(self, nodes, pods):
        self._draw = random.Random(0)
        self._turns = [cycle(range(zone, nodes, 3)) for zone in range(3)]
        self.objects = {each: [] for each in (resources.NODES, resources.DEPLOYMENTS)}
        self._plans = []
        for index in range(nodes):
            self._add(resources.NODES, json.loads(inventory.Inventory().node(index)))
        for name in ("logs", "network"):
            self._workload(resources.DAEMON_SETS, "kube-system", name, nodes, {})
        left, spaces = pods - 2 * nodes, cycle(range(nodes // 25 + 1))
        for index in count():
            if not (size := min(left, self._draw.choice([3, 3, 6, 9, 18, 36]))):
                break
            name, namespace, left = f"service-{index}", f"team-{next(spaces)}", left - size
            styles = [{"spread": by_zone()}, {"affinity": apart(name, HOSTNAME)}, {}]
            [rules] = self._draw.choices(styles, [5, 1, 4])
            resource = resources.STATEFUL_SETS if index % 10 == 9 else resources.DEPLOYMENTS
            self._workload(resource, namespace, name, size, rules)
        for name in sorted({each["metadata"]["namespace"] for each, *_ in self._plans}):
            self._add(resources.NAMESPACES, {"metadata": {"name": name}})

    def pods(self, sample_pods):
        """The text of each pod, from that of its workload's sample pod."""
        for sample, (*_, blanks) in zip(sample_pods, self._plans, strict=True):
            parts = bytes(sample).split(b"@")
            for values in blanks:
                filled = parts.copy()
                filled[1::2] = [values[name] for name in parts[1::2]]
                yield b"".join(filled)

    def sample_pods(self):
        """A pod of each workload, with blanks for what differs among its pods."""
        stored = inventory.Inventory().pod(5).replace(inventory.STAMP.encode(), b"@born@")
        for workload, owner, _ in self._plans:
            pod, template = json.loads(stored), workload["spec"]["template"]
            pod["metadata"] = template["metadata"] | {
                "name": "@name@",
                "generateName": f"{owner['name']}-",
                "namespace": workload["metadata"]["namespace"],
                "uid": "@uid@",
                "creationTimestamp": "@born@",
                "ownerReferences": [owner],
            }
            mounts = [{"name": "kube-api-access-@token@", "projected": {}}]
            if owner["kind"] == "StatefulSet":
                mounts.append(
                    {"name": "data", "persistentVolumeClaim": {"claimName": "data-@name@"}}
                )
            tolerations = [each | {"tolerationSeconds": 300} for each in pod["spec"]["tolerations"]]
            pod["spec"] = template["spec"] | {
                "nodeName": "@node@",
                "volumes": mounts,
                "tolerations": tolerations,
            }
            statuses = pod["status"]["containerStatuses"]
            for status, container in zip(statuses, pod["spec"]["containers"], strict=True):
                status["resources"] = container["resources"]
                status["allocatedResources"] = container["resources"]["requests"]
            yield msgspec.json.encode(pod)

    def save(self, path):
        """Only sample pods go through `capture`, which would keep the same fields of each pod."""

        def pages(texts):
            raw = map(msgspec.Raw, texts)
            return iter(lambda: list(islice(raw, PAGE_SIZE)), [])

        lists, of_pods = {}, ListName.of("v1", "Pod")
        for resource, scope, *_ in wanted_lists(SavedCluster("", Origin(""), {})):
            texts = [*map(msgspec.json.encode, self.objects.get(resource, ()))]
            name = ListName.of(resource.api_version, resource.kind, scope)
            lists[name] = SavedList(resource.api_version, partial(pages, texts))
        lists[of_pods] = SavedList("v1", partial(pages, self.sample_pods()))
        saved = capture(SavedCluster("", Origin(format_timestamp(time.time()), "made-up"), lists))
        sample_pods = [each for page in saved.lists[of_pods].pages() for each in page]
        saved.lists[of_pods] = SavedList("v1", partial(pages, self.pods(sample_pods)))
        write_snapshot(saved, path)

    def _blanks(self, namespace, owner, size):
        draw, kind = self._draw, owner["kind"]
        first = draw.randrange(3)
        for index in range(size):
            node = index if kind == "DaemonSet" else next(self._turns[(first + index) % 3])
            suffix, token = ("".join(draw.choices(_ALPHABET, k=5)) for _ in range(2))
            name = f"{owner['name']}-{index if kind == 'StatefulSet' else suffix}"
            if kind == "StatefulSet":
                home = ZONE, inventory.ZONES[node % 3]
                volume, claim = volumes.bound_pair(namespace, f"data-{name}", home)
                self._add(resources.VOLUMES, volume)
                self._add(resources.CLAIMS, claim)
            born = format_timestamp(1_770_000_000 + draw.randrange(3_000_000))
            values = {b"name": name, b"uid": self._uid(), b"token": token, b"born": born}
            yield {key: text.encode() for key, text in (values | {b"node": f"node-{node}"}).items()}

    def _workload(self, resource, namespace, name, size, rules):
        made = objects.deployment(namespace, name, size, **rules) | {"kind": resource.kind}
        cpu = f"{100 + 25 * self._draw.randrange(20)}m"
        containers = [inventory._container("app", cpu), inventory._container("proxy", "50m")]
        made["spec"]["template"]["spec"]["containers"] = [
            each | {"volumeMounts": []} for each in containers
        ]
        made["spec"] |= {"strategy": _PACE} if resource is resources.DEPLOYMENTS else {}
        owner = self._owner(self._add(resource, made))
        if resource is resources.DEPLOYMENTS:
            revision = f"{self._draw.getrandbits(40):010x}"
            made = json.loads(json.dumps(made)) | {"kind": "ReplicaSet"}
            made["spec"]["template"]["metadata"]["labels"]["pod-template-hash"] = revision
            made["metadata"] |= {"name": f"{name}-{revision}", "ownerReferences": [owner]}
            owner = self._owner(self._add(resources.REPLICA_SETS, made))
        if resource is not resources.DAEMON_SETS and self._draw.random() < 0.5:
            spec = {"selector": made["spec"]["selector"], "maxUnavailable": 1}
            status = {
                "disruptionsAllowed": 1,
                "currentHealthy": size,
                "desiredHealthy": size - 1,
                "expectedPods": size,
            }
            metadata = {"name": name, "namespace": namespace}
            self._add(resources.BUDGETS, {"metadata": metadata, "spec": spec, "status": status})
        self._plans.append((made, owner, [*self._blanks(namespace, owner, size)]))

    def _add(self, resource, made):
        made["metadata"]["uid"] = self._uid()
        self.objects.setdefault(resource, []).append(made)
        return made

    def _uid(self):
        return str(uuid.UUID(int=self._draw.getrandbits(128)))

    @staticmethod
    def _owner(made):
        reference = {key: made["metadata"][key] for key in ("name", "uid")}
        return reference | {"apiVersion": "apps/v1", "kind": made["kind"], "controller": True}


def cpu_of(*works):
    """The least of three runs of each. They take turns, so that a busy spell slows them all."""
    times = [[] for _ in works]
    for _ in range(3):
        for work, own in zip(works, times, strict=True):
            gc.collect()
            started = time.process_time()
            work()
            own.append(time.process_time() - started)
    return map(min, times)


def load(path):
    return snapshot(open_snapshot(path), Kind)


def beside_the_api(folder):
    """Only nodes and pods are created, and nothing acts on them."""
    cluster, path = MadeUpCluster(500, 10_000), folder / "api.json.gz"
    with Sandbox() as sandbox:
        for each in cluster.objects[resources.NAMESPACES]:
            if each["metadata"]["name"] != "kube-system":
                sandbox.add_namespace(each["metadata"]["name"])
        sandbox.kubelet.stop()
        sandbox.scheduler.kill()
        sandbox.controller_manager.kill()
        scheduling.create_all(sandbox.client, resources.NODES, cluster.objects[resources.NODES])
        pods = map(json.loads, cluster.pods(cluster.sample_pods()))
        scheduling.create_all(sandbox.client, resources.PODS, pods)
        write_snapshot(capture(sandbox.client), path)
        live, saved = cpu_of(lambda: snapshot(sandbox.client, Kind), lambda: load(path))
    print(
        f"500 nodes, 10,000 pods: {live:.2f} s to load from the API, {saved:.2f} s from a snapshot"
    )
    return saved <= live


def checking(folder):
    cluster, path = MadeUpCluster(500, 10_000), folder / "check.json.gz"
    cluster.save(path)
    changed = json.loads(json.dumps(cluster.objects[resources.DEPLOYMENTS][:10]))
    for each in changed:
        each["spec"]["replicas"] += 3
        each["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "750m"

    def check():
        done = call_ballast(
            "check", "-", "--snapshot", path, "-o", "json", stdin=json.dumps(changed)
        )
        assert not json.loads(done.stdout)["missing"]

    loading, whole = cpu_of(lambda: load(path), check)
    print(
        f"500 nodes, 10,000 pods: {loading:.2f} s to load, {whole:.2f} s to load and check ten "
        f"workloads, which is {whole / loading:.1f} times as much"
    )
    return whole <= CHECK_TIMES * loading


def at_full_size(folder):
    path = folder / "large.json.gz"
    # A child starts with its parent's peak memory, so the parent must never hold the cluster.
    subprocess.run([sys.executable, "-m", __spec__.name, "--save", path], check=True)
    command = [*COMMAND, "capacity", "--snapshot", path, "-o", "csv"]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    size, peak = path.stat().st_size / 2**20, usage.ru_maxrss / 1024
    print(
        f"5,000 nodes, 150,000 pods: {size:.1f} MiB compressed; `ballast capacity` takes "
        f"{usage.ru_utime + usage.ru_stime:.1f} s and {peak:.0f} MiB"
    )
    return status == 0 and size < MOST_COMPRESSED_MIB and peak < MOST_MEMORY_MIB


def main(argv):
    if argv[:1] == ["--save"]:
        return MadeUpCluster(5000, 150_000).save(Path(argv[1]))
    parts = {"large": at_full_size, "check": checking, "api": beside_the_api}
    with tempfile.TemporaryDirectory() as folder:
        results = [run(Path(folder)) for name, run in parts.items() if name in (argv or parts)]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
