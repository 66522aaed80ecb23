"""Seeded clusters full of the objects that a loop may not expect.

Each is a list of manifests that the API server accepts, owners first. An object's uid is its name,
until `store` exchanges that for the real one.
"""

import json
import random
from copy import deepcopy

from tests.support import devices, volumes
from webhook.api import annotations as ours
from webhook.cluster import eviction_terms as theirs
from webhook.sandbox import objects
from webhook.sandbox.objects import HOSTNAME, ZONE

POOL, GPU = "example.com/pool", "nvidia.com/gpu"
LONG_AGO = "2020-01-01T00:00:00Z"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_ODD_STATES = (
    *("queued", "unschedulable", "unschedulable", "held", "nominated", "gated"),
    *("terminating", "terminating-unbound", "nodeless", "nodeless", "unready"),
    *("Succeeded", "Failed", "ownerless", "released", "released-unbound", "ignored"),
)
_ODD_KEYS = (
    *(ours.PIN, ours.REASON, ours.AUDIT, ours.MOVE, ours.OWN_DELETION_COST),
    *(ours.IGNORE, ours.ALLOW_PIN, ours.REBALANCE),
    *(theirs.DO_NOT_DISRUPT, theirs.SAFE_TO_EVICT, theirs.DISPOSABLE_VOLUMES),
    "deployment.kubernetes.io/desired-replicas",
)
_ODD_VALUES = (
    *("", "true", "false", "-1", "9" * 30, "٣", "5m", "NoRoom", "null", "[]", "{", "=", "a\nb"),
    *('{"nodeSelector": {"": ""}}', '{"id": 1}', f"{ZONE}=nowhere (LeastLoaded)", f"{ZONE}=a,=,x="),
)
_TAINTS = (
    {"key": "dedicated", "value": "ml", "effect": "NoSchedule"},
    {"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"},
    {"key": "spot", "effect": "PreferNoSchedule"},
)


class OddCluster:
    def __init__(self, seed, namespace="default"):
        self._chance = chance = random.Random(seed)
        self._pick, self._namespace = chance.choice, namespace
        self._oddness = chance.choice([0.05, 0.15, 0.5])
        self.nodes = [self._node(f"node-{n}") for n in range(self._pick([0, 1, 3, 4, 5, 6, 7]))]
        self.manifests = list(self.nodes)
        for index in range(chance.randint(2, 5)):
            self._add_workload(f"app-{index}")
        for index in range(self._pick([0, 1, 1, 2])):
            self._add_own("SpreadPolicy", f"spread-{index}", self._spread_policy())
        for index in range(self._pick([0, 1, 1, 2])):
            self._add_own("CapacityPolicy", f"capacity-{index}", self._capacity_policy())
        nonsense = {"matchExpressions": [{"key": "a", "operator": "In"}]}
        scope = self._pick([{}, {"nodeSelector": nonsense}, {"excludePods": self._selector()}])
        self._add_own("ClusterInfo", "info", scope)

    def _sometimes(self, share):
        return self._chance.random() < share

    def _odd_annotations(self):
        keys = self._chance.sample(_ODD_KEYS, 2) if self._sometimes(self._oddness) else ()
        return {key: self._pick(_ODD_VALUES) for key in keys}

    def _selector(self):
        return {"matchLabels": {"app": f"app-{self._pick(range(3))}"}}

    def _add(self, version, kind, name, owner=None, **parts):
        metadata = {"name": name, "namespace": self._namespace}
        metadata["annotations"] = self._odd_annotations()
        metadata["ownerReferences"] = [owner] if owner else []
        self.manifests.append({"apiVersion": version, "kind": kind, "metadata": metadata, **parts})

    def _add_own(self, kind, name, spec):
        head = {"apiVersion": "kubeballast.io/v1alpha1", "kind": kind}
        self.manifests.append(head | {"metadata": {"name": name}, "spec": spec})

    def _node(self, name):
        pick = self._pick
        node = objects.node(
            name,
            pick(["a", "a", "b", "b", "c", "c", None]),
            cpu=pick([1, 4, 8, 16]),
            allocatable=pick([{}, {}, {GPU: 2}, {GPU: 0}, {"hugepages-2Mi": "1Gi"}]),
            labels=pick([{}, {POOL: "blue"}, {POOL: "green"}, {POOL: ""}])
            | pick([{}, {"node.kubernetes.io/instance-type": "m5.2xlarge"}]),
            taints=[pick(_TAINTS)] if self._sometimes(self._oddness) else [],
        )
        if self._sometimes(self._oddness):
            part, field, value = pick(
                [
                    ("spec", "unschedulable", True),
                    ("status", "conditions", [{"type": "Ready", "status": "Unknown"}]),
                    ("status", "conditions", [{"type": "Ready", "status": "False"}]),
                    ("status", "conditions", []),
                    ("metadata", "labels", {}),
                    ("metadata", "labels", {ZONE: ""}),
                    ("status", "allocatable", {"cpu": "0"}),
                    ("status", "allocatable", {"cpu": "9E", "memory": "8Ei", "pods": "110"}),
                ]
            )
            node[part][field] = value
        return node

    def _template(self, app):
        pick, spread = self._pick, []
        for key in pick([[], [ZONE], [ZONE], [ZONE, HOSTNAME], [HOSTNAME], [ZONE, POOL], ["no"]]):
            hard = self._sometimes(0.5)
            options = [{"labelSelector": each} for each in (None, {}, self._selector())]
            options += [{"nodeAffinityPolicy": "Ignore"}, {"nodeTaintsPolicy": "Honor"}]
            options += [{"minDomains": 3}] * hard + [{}] * 8
            spread.append(objects.spread_by(key, hard=hard, **pick(options)))
        term = {"topologyKey": pick([HOSTNAME, ZONE]), "labelSelector": self._selector()}
        missing = {"name": "data", "persistentVolumeClaim": {"claimName": "missing"}}
        extras = [
            {"affinity": {pick(["podAffinity", "podAntiAffinity"]): {_REQUIRED: [term]}}},
            {"affinity": {"podAntiAffinity": {_REQUIRED: [term]}}},
            {"nodeSelector": {POOL: pick(["blue", "none"])}},
            {"tolerations": [{"operator": "Exists"}]},
            {"schedulerName": "other"},
            {"volumes": [pick([missing, volumes.ephemeral("data", "missing")])]},
            {"volumes": [{"name": "data", "emptyDir": {}}]},
            {"resourceClaims": devices.using(pick([devices.claim, devices.template])("missing"))},
            {"requests": {GPU: 1}, "limits": {GPU: 1}},
            {"requests": pick([{"cpu": 0, "memory": 0}, {"cpu": "9E", "memory": "8Ei"}])},
            {"priorityClassName": "system-cluster-critical", "priority": 2_000_000_000},
        ]
        details = {}
        for extra in self._chance.sample(extras, pick([0, 0, 0, 1, 1, 2])):
            details |= extra
        return objects.pod_template(app, spread=spread, cpu=pick(["100m", 1, 3]), **details)

    def _add_workload(self, app):
        pick, template = self._pick, self._template(app)
        kind = pick(["Deployment"] * 5 + ["StatefulSet"] * 2 + ["Job", "DaemonSet", "Widget", ""])
        size = pick([0, 1, 2, 3, 4, 6])
        # Skewed, so that there is something to rebalance.
        homes = self._chance.sample(self.nodes, min(len(self.nodes), pick([1, 2, 3, 7])))
        wanted = pick([0, size + 1]) if self._sometimes(self._oddness) else size
        parent = self._add_controller(kind, app, template, wanted)
        for revision in ["abc", "def"][: 1 + (kind == "Deployment" and self._sometimes(0.15))]:
            owner, own = parent, deepcopy(template)
            if kind == "Deployment":
                own["metadata"]["labels"][ours.TEMPLATE_HASH] = revision
                owner = self._add_controller("ReplicaSet", f"{app}-{revision}", own, wanted, parent)
            for index in range(size):
                name = f"{owner['name'] if owner else app}-{index}"
                self._add_pod(name, deepcopy(own), owner, parent, pick(homes or [None]))
        for index in range(pick([0, 0, 0, 1, 1, 2])):
            limit = pick([{"minAvailable": "100%"}, {"maxUnavailable": 1}, {}])
            selector = pick([{"matchLabels": {"app": app}}] * 3 + [{}, None])
            counts = {"expectedPods": size, "currentHealthy": size, "desiredHealthy": pick([0, 1])}
            self._add(
                *("policy/v1", "PodDisruptionBudget", f"{app}-budget-{index}"),
                spec=limit | {"selector": selector},
                status=pick([{}, counts | {"disruptionsAllowed": pick([0, 1])}]),
            )

    def _add_controller(self, kind, name, template, replicas, parent=None):
        """Returns the reference to it, which is sometimes all that there is."""
        version = {"Job": "batch/v1", "Widget": "example.com/v1"}.get(kind, "apps/v1")
        spec = {"template": template, "selector": {"matchLabels": template["metadata"]["labels"]}}
        if kind == "Job":
            never = template | {"spec": template["spec"] | {"restartPolicy": "Never"}}
            spec = {"template": never, "parallelism": replicas, "backoffLimit": 1}
        elif kind != "DaemonSet":
            spec["replicas"] = replicas
        if kind == "StatefulSet":
            spec["podManagementPolicy"] = self._pick(["OrderedReady", "Parallel"])
        if kind not in ("Widget", "") and not self._sometimes(self._oddness / 2):
            self._add(version, kind, name, parent, spec=spec)
        reference = {"apiVersion": version, "kind": kind, "name": name, "uid": name}
        return reference | {"controller": True} if kind else None

    def _add_pod(self, name, template, owner, parent, node):
        pick, spec, metadata = self._pick, template["spec"], template["metadata"]
        state = pick(_ODD_STATES) if self._sometimes(self._oddness) or not node else "running"
        zone = node and node["metadata"]["labels"].get(ZONE)
        notes = metadata["annotations"]
        if self._sometimes(0.5):
            pin = {ZONE: zone if zone and state == "running" else pick(["a", "b", "lost"])}
            spec["nodeSelector"] = spec.get("nodeSelector", {}) | pin
            notes[ours.PIN] = json.dumps({"id": name, "nodeSelector": pin})
        if self._sometimes(0.3):
            notes[ours.DELETION_COST] = notes[ours.OWN_DELETION_COST] = pick(["-1", "-2000000000"])
        if owner and owner["kind"] == "StatefulSet" and self._sometimes(0.7):
            spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
            pair = volumes.bound_pair(self._namespace, name, (ZONE, zone or "lost"))
            self.manifests += pick([pair, pair, pair, pair[1:], []])
        notes |= self._odd_annotations()
        if state == "ignored":
            notes[ours.IGNORE] = "true"
        if state == "gated":
            spec["schedulingGates"] = [{"name": "example.com/gate"}]
        if state.startswith("terminating"):
            metadata |= {"deletionTimestamp": LONG_AGO, "finalizers": ["example.com/hold"]}
        if state.startswith("released"):
            metadata["labels"][ours.RELEASED] = metadata["labels"].pop(ours.TEMPLATE_HASH, "abc")
            move = {"podUid": name, "replicaSetUid": owner["uid"] if owner else ""}
            notes[ours.MOVE] = json.dumps(move | {"to": [[ZONE, "lost"]]})
            owner = parent if parent and parent["kind"] == "Deployment" else None
        status = self._status(state)
        if status["phase"] != "Pending":
            spec["nodeName"] = node["metadata"]["name"] if node and state != "nodeless" else "gone"
        metadata |= {"name": name, "namespace": self._namespace}
        metadata["ownerReferences"] = [owner] if owner and state != "ownerless" else []
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        self.manifests.append(pod | {"status": status})

    def _status(self, state):
        if state in ("queued", "gated") or state.endswith("-unbound"):
            return {"phase": "Pending"}
        if state in ("Succeeded", "Failed"):
            return {"phase": state}
        since = {"lastTransitionTime": LONG_AGO}
        if state not in ("unschedulable", "held", "nominated"):
            ready = {"type": "Ready", "status": str(state != "unready")}
            return {"phase": "Running", "conditions": [ready | since]}
        why = "must keep cpu free (CapacityPolicy headroom)" if state == "held" else "no room"
        refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        status = {"phase": "Pending", "conditions": [refusal | since | {"message": why}]}
        return status | {"nominatedNodeName": "gone" if state == "nominated" else ""}

    def _spread_policy(self):
        pick = self._pick
        options = [
            {"domains": [{"name": "a", "weight": 3, "min": 1}, {"name": pick(["b", "lost"])}]},
            {"domains": [{"name": "blue", "weight": 0}, {"name": "green"}]},
            {"whenUnsatisfiable": "DoNotSchedule"},
            {"fallbackAfter": "1s"},
            {"mode": "Audit"},
            {"podSelector": self._selector()},
            {"rebalance": {"evictFirst": True}},
            {"podSelector": {"matchExpressions": [{"key": "app", "operator": "In"}]}},  # Invalid.
            {"domains": [{"name": "not a label"}]},  # Likewise.
        ]
        spec = {"topologyKey": pick([ZONE, ZONE, ZONE, HOSTNAME, POOL, "no"])}
        for option in self._chance.sample(options, pick([0, 1, 2, 3])):
            spec |= option
        return spec

    def _capacity_policy(self):
        pick = self._pick
        headroom = {"headroom": pick([{"cpu": "20%"}, {"cpu": 5}, {"hugepages-2Mi": "10%"}])}
        return pick([{}, {}, {"nodeSelector": {"matchLabels": {POOL: "blue"}}}]) | pick(
            [
                headroom | {"enforcement": "Placeholders"},
                headroom | {"mode": pick(["Enforce", "Score", "Audit"])},
                {"maxLimitRatio": {"memory": 1}, "exempt": {"podSelector": self._selector()}},
                {"pack": [GPU], "keepPerFree": {GPU: {"cpu": 1}}},
                {"headroom": {"nonsense": "1"}},  # Invalid.
                {"headroom": {"cpu": "150%"}},  # Likewise.
            ]
        )
