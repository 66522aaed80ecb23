"""Does on the real control plane what a piece of advice says, going by its words alone.

Words that it does not know are an error, so new advice needs a way to be followed.
"""

import re

from tests.support import volumes
from tests.support.waiting import eventually
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.kube import resources
from webhook.kube.client import Conflict, NotFound
from webhook.kube.resources import BUDGETS, CLAIMS, NODES, PODS, QUOTAS
from webhook.sandbox import objects

KINDS = {
    "Deployment": resources.DEPLOYMENTS,
    "StatefulSet": resources.STATEFUL_SETS,
    "ReplicaSet": resources.REPLICA_SETS,
    "Job": resources.JOBS,
    "Pod": PODS,
}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_STEPS = {}


def _step(pattern):
    return lambda method: _STEPS.setdefault(pattern, method)


def follow(cluster, manifest, advice, *, budget=None):
    """`manifest` is the workload as it was created. Returns it as it now is."""
    follower = _Follower(cluster, manifest, budget)
    for words in advice.split(", and "):
        words = words[0].lower() + words[1:]
        [(method, match)] = [(f, m) for p, f in _STEPS.items() if (m := re.fullmatch(p, words))]
        method(follower, *match.groups())
    follower.finish()
    return follower.manifest


def is_rolled_out(cluster, manifest):
    """Whether every pod runs, and is of the present template."""
    name, kind = manifest["metadata"]["name"], manifest["kind"]
    pods, size = cluster.pods(f"app={name}"), manifest["spec"].get("replicas", 1)
    pods = [each for each in pods if each["status"]["phase"] != "Failed"]
    states = [(p["status"]["phase"], "deletionTimestamp" in p["metadata"]) for p in pods]
    if kind in ("Deployment", "StatefulSet"):
        now = cluster.client.get(KINDS[kind], name, cluster.namespace)
        status = now["status"]
        if status.get("observedGeneration") != now["metadata"]["generation"]:
            return False
        if not status.get("updatedReplicas") == status.get("replicas") == size:
            return False
    return states == [("Running", False)] * manifest["spec"].get("parallelism", size)


def _value(text):
    if text.startswith("["):
        return text.strip("[]").split(",")
    return int(text) if text.isdigit() else text


def _items(text):
    return re.split(r", | and ", text)


class _Follower:
    def __init__(self, cluster, manifest, budget):
        self.cluster, self.client, self.namespace = cluster, cluster.client, cluster.namespace
        self.manifest, self.name, self.budget = manifest, manifest["metadata"]["name"], budget
        self.template = manifest["spec"].get("template", manifest)
        self.spec, self.before = self.template["spec"], repr(manifest)
        self.afterwards, self.is_created_again = [], False

    def finish(self):
        resource = KINDS[self.manifest["kind"]]
        if self.is_created_again:
            self.cluster.kubectl("delete", "--ignore-not-found", f"job/{self.name}")
            self.cluster.kubectl("delete", "--ignore-not-found", "pods", f"-lapp={self.name}")
            self.cluster.create(self.manifest)
        elif repr(self.manifest) != self.before:
            eventually(lambda: self._replace(resource))
        for step in self.afterwards:
            step()

    def _replace(self, resource):
        now = self.client.get(resource, self.name, self.namespace)
        spec = self.manifest["spec"]
        if resource is resources.JOBS:  # The API server has added labels to its template.
            spec = spec | {"template": now["spec"]["template"]}
        try:
            path = resource.path(self.namespace, self.name)
            return self.client.request("PUT", path, body=now | {"spec": now["spec"] | spec})
        except Conflict:
            return None

    def _constraint(self, key):
        constraints = self.spec["topologySpreadConstraints"]
        self.last = next(
            each
            for each in constraints
            if (each["topologyKey"], each["whenUnsatisfiable"]) == (key, "DoNotSchedule")
        )
        return self.last

    def _delete_pod(self, name):
        uid = self.cluster.pod(name)["metadata"]["uid"]
        self.client.delete(PODS, name, self.namespace)
        eventually(lambda: uid not in {each["metadata"]["uid"] for each in self.cluster.pods()})

    def _await_new_template(self):
        def is_seen():
            now = self.client.get(KINDS[self.manifest["kind"]], self.name, self.namespace)
            return now["status"]["observedGeneration"] == now["metadata"]["generation"]

        eventually(is_seen)

    # Nodes

    @_step(r"add ((?:a|\d+) nodes? like .*)")
    def add_nodes(self, text):
        found = re.findall(r"(a|\d+) nodes? like (\S+)(?: \(.*?\))?(?: in (\S+))?", text)
        for count, like, zone in found:
            node = self.client.get(NODES, like)
            for index in range(1 if count == "a" else int(count)):
                name = f"{like}-new-{index}"
                labels = node["metadata"]["labels"] | {HOSTNAME: name, ZONE: zone}
                taints = node["spec"].get("taints", [])
                own = [each for each in taints if not each["key"].startswith("node.kubernetes.io/")]
                copy = {"metadata": {"name": name, "labels": labels}, "spec": {"taints": own}}
                self.client.create(NODES, copy | {"status": node["status"]})

    @_step(r"add a larger node, with cpu (\d+) to spare beside its DaemonSets")
    def add_larger_node(self, cpu):
        self.cluster.add_node("larger", "a", cpu=cpu)

    @_step(r"add a node with (\S+)=(\S+)")
    def add_labelled_node(self, key, value):
        self.cluster.add_node("labelled", labels={key: value})

    @_step(r"add a node that it may use and that has no such taint")
    def add_plain_node(self):
        self.cluster.add_node("plain", "a", allocatable={"nvidia.com/gpu": 1})

    @_step(r"add a node that offers (\S+), or check the driver on a node that should")
    def add_equipped_node(self, resource):
        self.cluster.add_node("equipped", "a", allocatable={resource: 1})

    @_step(r"bring (\S+) back")
    def bring_back(self, node):
        self.cluster.regain(node)

    @_step(r"uncordon (\S+) once its maintenance is over")
    def uncordon(self, node):
        self.cluster.uncordon(node)

    @_step(r"free cpu ([\d.]+) on (\S+)")
    def free(self, amount, node):
        """Exactly that much, by swapping the node's filler for a smaller one."""
        [filler] = [p for p in self.cluster.pods("app=filler") if p["spec"]["nodeName"] == node]
        had = int(filler["spec"]["containers"][0]["resources"]["requests"]["cpu"])
        rest = f"{round((had - float(amount)) * 1000)}m"
        self.cluster.create_pod("rest", cpu=rest, nodeName=node)
        self._delete_pod(filler["metadata"]["name"])

    @_step(r"move the pod that has the port off (\S+)")
    def move_port(self, _node):
        self._delete_pod("filler")

    # The template

    @_step(r"set (\w+): (\S+) on its (\S+) constraint")
    def set_constraint_field(self, field, value, key):
        self._constraint(key)[field] = _value(value)

    @_step(r"remove its minDomains")
    def remove_min_domains(self):
        del self.last["minDomains"]

    @_step(r"remove its DoNotSchedule constraint on (\S+)")
    def remove_constraint(self, key):
        self.spec["topologySpreadConstraints"].remove(self._constraint(key))

    @_step(r"spread it over (\S+) with (.*?)(, in place of its present constraint)?")
    def spread(self, key, fields, replaces):
        added = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": self.name}}}
        added |= {k: _value(v) for k, v in (each.split(": ") for each in _items(fields))}
        old = self.spec.get("topologySpreadConstraints", [])
        kept = [each for each in old if not (replaces and each["topologyKey"] == key)]
        self.spec["topologySpreadConstraints"] = [*kept, added]

    @_step(r"restart its rollout, so that its pods spread again")
    def restart(self):
        self.template["metadata"]["annotations"] = {"restarted": "true"}

    @_step(r"make its pod anti-affinity on (\S+) preferred, with weight 100")
    def prefer_apart(self, key):
        rules = self.spec["affinity"]["podAntiAffinity"]
        terms = [each for each in rules[_REQUIRED] if each["topologyKey"] == key]
        rules[_REQUIRED] = [each for each in rules[_REQUIRED] if each not in terms]
        rules[_PREFERRED] = [{"weight": 100, "podAffinityTerm": each} for each in terms]

    @_step(r"make its pod affinity preferred")
    def prefer_together(self):
        rules = self.spec["affinity"]["podAffinity"]
        rules[_PREFERRED] = [{"weight": 1, "podAffinityTerm": t} for t in rules.pop(_REQUIRED)]

    @_step(r"remove (\S+) from its nodeSelector and node affinity")
    def unselect(self, key):
        del self.spec["nodeSelector"][key]

    @_step(r"let it tolerate (.*)")
    def tolerate(self, taints):
        for each in _items(taints):
            key, value, effect = re.fullmatch(r"([^=:]+)=?([^:]*):(\w+)", each).groups()
            toleration = {"key": key, "value": value, "effect": effect}
            self.spec["tolerations"] = [*self.spec.get("tolerations", ()), toleration]

    @_step(r"remove the tolerations that match (\S+)")
    def stop_tolerating(self, key):
        self.spec["tolerations"] = [t for t in self.spec["tolerations"] if t.get("key", key) != key]

    @_step(r"lower its requests to (.*), if it can run with that")
    def lower_requests(self, amounts):
        requests = self.spec["containers"][0]["resources"]["requests"]
        requests |= dict(each.split(": ") for each in _items(amounts))

    @_step(r"set (requests|limits)\.(\w+) in each of its containers")
    def state_amount(self, kind, resource):
        amounts = self.spec["containers"][0]["resources"]
        amounts.setdefault(kind, {})[resource] = amounts["requests"][resource]

    @_step(r"keep its data on storage that the other nodes reach")
    def move_data(self):
        for each in volumes.bound_pair(self.namespace, "everywhere", None):
            self.cluster.create(each)
        self.spec["volumes"][0]["persistentVolumeClaim"]["claimName"] = "everywhere"

    @_step(r"remove nodeName from its template")
    def unname_node(self):
        del self.spec["nodeName"]

    @_step(r"remove the annotation (\S+) from its template")
    def remove_annotation(self, key):
        del self.template["metadata"]["annotations"][key]

    # The controller

    @_step(r"set maxSurge: 0 and maxUnavailable: (\d+) in its strategy so that the rollout can .*")
    def stop_first(self, count):
        pace = {"maxSurge": 0, "maxUnavailable": int(count)}
        self.manifest["spec"]["strategy"] = {"rollingUpdate": pace}

    @_step(r"delete any new pod that stays Pending once an old one has gone, .*")
    def retry_new_pods(self):
        def is_finished():
            pods = self.cluster.pods(f"app={self.name}")
            if not any("deletionTimestamp" in each["metadata"] for each in pods):
                for name in (
                    p["metadata"]["name"] for p in pods if p["metadata"]["uid"] not in old
                ):
                    if self._is_stuck(name):
                        self.client.delete(PODS, name, self.namespace)
            return is_rolled_out(self.cluster, self.manifest)

        old = {each["metadata"]["uid"] for each in self.cluster.pods()}
        self.afterwards.append(lambda: eventually(is_finished))

    @_step(r"resume its rollout")
    def resume(self):
        self.manifest["spec"]["paused"] = False

    @_step(r"run (\d+) replicas")
    def scale(self, count):
        self.manifest["spec"]["replicas"] = int(count)

    @_step(r"raise its backoffLimit by (\d+)")
    def raise_backoff_limit(self, count):
        self.manifest["spec"]["backoffLimit"] += int(count)

    @_step(r"create the (?:pod again|Job again, since its template cannot be changed)")
    def create_again(self):
        self.is_created_again = True

    @_step(r"run it under a Deployment")
    def adopt(self):
        self.manifest = objects.deployment(self.namespace, self.name, 1)
        self.manifest["spec"]["template"]["spec"] = self.spec
        self.is_created_again = True

    @_step(r"then delete its pods one at a time")
    def delete_pods(self):
        names = [each["metadata"]["name"] for each in self.cluster.pods(f"app={self.name}")]
        self.afterwards += [self._await_new_template]
        self.afterwards += [lambda name=name: self._delete_pod(name) for name in names]

    @_step(r"then delete the Pending pod (.*)")
    def delete_pending(self, names):
        self.afterwards += [self._await_new_template]
        self.afterwards += [lambda name=name: self._delete_pod(name) for name in _items(names)]

    @_step(r"once the other pods hold all of the data of (\S+), delete that pod .* claim (\S+), .*")
    def renew_volume(self, pod, claim):
        def renew():
            eventually(lambda: self._is_stuck(pod))
            self.client.delete(CLAIMS, claim, self.namespace)
            self._delete_pod(pod)

        self.afterwards.append(renew)

    def _is_stuck(self, name):
        try:
            conditions = self.cluster.pod(name)["status"].get("conditions", ())
        except NotFound:
            return False
        return any(each.get("reason") == "Unschedulable" for each in conditions)

    # Budgets and quotas

    @_step(r"set (\w+): (\w+)(?: in place of (\w+))?(?: in the budget (\S+))?")
    def set_budget_field(self, field, value, other, name):
        spec = {field: _value(value)} | ({other: None} if other else {})
        self.client.patch(BUDGETS, name or self.budget, {"spec": spec}, self.namespace)

    @_step(r"add a PodDisruptionBudget with (\w+): (\d+)")
    def add_budget(self, field, value):
        spec = {"selector": {"matchLabels": {"app": self.name}}, field: int(value)}
        metadata = {"name": "added", "namespace": self.namespace}
        self.client.create(BUDGETS, {"metadata": metadata, "spec": spec})

    @_step(r"take them out of the budgets? (.*)")
    def leave_budgets(self, names):
        for name in _items(names):
            self.client.delete(BUDGETS, name, self.namespace)

    @_step(r"raise (\S+) to (\S+) in the ResourceQuota (\S+)")
    def raise_quota(self, resource, amount, name):
        self.client.patch(QUOTAS, name, {"spec": {"hard": {resource: amount}}}, self.namespace)

        def enforced():
            return self.client.get(QUOTAS, name, self.namespace)["status"]["hard"][resource]

        eventually(enforced, amount)
