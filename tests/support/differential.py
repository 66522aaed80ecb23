"""Holds Ballast's predictions against the stock scheduler, on random cases.

First the pin: the probe is pinned, and must be bound; then it is sent again with no pin, and the
scheduler must allow it that same node. Then the count: Ballast says which nodes take the probe and
how many fit, and more than that many are created.
"""

import json
from collections import Counter
from dataclasses import dataclass

from tests.support import scheduling, volumes
from tests.support.builders import patched, review_of
from tests.support.random_cases import NEIGHBOURS, Case
from tests.support.waiting import eventually
from tests.support.workload import unschedulable
from webhook.api.selectors import parse_selector
from webhook.api.settings import Settings
from webhook.api.spread_policy import SpreadPolicy
from webhook.apiserver import Surroundings, admit
from webhook.cluster.live import LiveView
from webhook.cluster.sync import snapshot
from webhook.inputs.manifests import Document
from webhook.inputs.workloads import workload_of
from webhook.kube import resources
from webhook.kube.resources import NODES, PODS, Resource
from webhook.reports.fit import fit
from webhook.sandbox import objects
from webhook.scheduling import evaluate
from webhook.server.mutate import Mutator
from webhook.spread import decide

_DAEMON_SETS = Resource("apps/v1", "DaemonSet", "daemonsets", True)
# In the order that they are made.
_STORAGE = (
    *(resources.CSI_NODES, resources.STORAGE_CLASSES, resources.VOLUMES, resources.CLAIMS),
    *(resources.RESOURCE_SLICES, resources.RESOURCE_CLAIMS),
)
_OWNER = {
    "apiVersion": "apps/v1",
    "kind": "ReplicaSet",
    "name": "x",
    "uid": "x",
    "controller": True,
}


@dataclass
class Comparison:
    case: Case
    predicted: dict
    observed: dict

    @property
    def agrees(self):
        return self.predicted == self.observed


def compare(sandbox, namespace, neighbours, seeds, case_of=Case):
    """Run these cases together, on a cluster that has no other nodes, and leave it so."""
    client, cases = sandbox.client, [case_of(seed, namespace, neighbours) for seed in seeds]
    client.patch(resources.NAMESPACES, neighbours, {"metadata": {"labels": NEIGHBOURS}})
    sandbox.kubelet.stop()  # Or it would finish off the terminating pods.
    results = {case: Comparison(case, {}, {}) for case in cases}
    try:
        _set_up(client, namespace, neighbours, cases)
        with scheduling.Outcomes(client, namespace) as outcomes, volumes.provisioner(client):
            _try_pins(client, namespace, outcomes, results)
            _try_counts(client, namespace, outcomes, results)
    finally:
        _clear(client, (namespace, neighbours))
    return list(results.values())


def _set_up(client, namespace, neighbours, cases):
    scheduling.create_all(client, NODES, (node for case in cases for node in case.nodes))
    client.create(NODES, objects.node("last"))
    for resource in _STORAGE:
        found = (each for case in cases for each in case.storage if each["kind"] == resource.kind)
        scheduling.create_all(client, resource, found)
    scheduling.create_all(client, _DAEMON_SETS, (d for case in cases for d in case.daemon_sets))

    def daemons_tried():
        pods = client.list(PODS, neighbours)
        return sum(bool(pod["spec"].get("nodeName") or unschedulable(pod)) for pod in pods)

    eventually(daemons_tried, sum(len(case.nodes) * len(case.daemon_sets) for case in cases))
    residents = [each for case in cases for each in zip(case.residents, case.states, strict=True)]
    # Those that finish go first: the scheduler frees their host ports even if others share them.
    for states in (("Succeeded", "Failed"), ("Pending", "Terminating")):
        batch = [(pod, state) for pod, state in residents if state in states]
        scheduling.create_all(client, PODS, (pod for pod, _ in batch))
        for pod, state in batch:
            name, home = pod["metadata"]["name"], pod["metadata"]["namespace"]
            if state == "Terminating":
                client.delete(PODS, name, home)
            elif state != "Pending":
                client.patch(PODS, name, {"status": {"phase": state}}, home, subresource="status")
    _let_the_scheduler_catch_up(client, namespace, "set-up")


def _let_the_scheduler_catch_up(client, namespace, name):
    """Watches keep order: once this pod is bound, the scheduler has seen all the others."""
    client.create(PODS, objects.pod(namespace, name, nodeSelector={objects.HOSTNAME: "last"}))
    eventually(lambda: client.get(PODS, name, namespace)["spec"].get("nodeName"))


def _schedule(client, outcomes, pods):
    """The node of each pod, or None."""
    names = [pod["metadata"]["name"] for pod in pods]
    scheduling.create_all(client, PODS, pods)
    try:
        eventually(lambda: outcomes.undecided(names), [])
    except AssertionError as error:
        for name in outcomes.undecided(names):
            status = client.get(PODS, name, pods[0]["metadata"]["namespace"])["status"]
            error.add_note(f"{name}: {status.get('conditions')}")
        raise
    return [outcomes.nodes.get(name) for name in names]


def _try_and_remove(client, namespace, outcomes, pods, step):
    nodes = _schedule(client, outcomes, pods)
    for pod in pods:
        client.delete(PODS, pod["metadata"]["name"], namespace, grace_seconds=0)
    _let_the_scheduler_catch_up(client, namespace, step)
    return nodes


def _try_pins(client, namespace, outcomes, results):
    view, pinned, within_stock = snapshot(client), {}, set()
    for case in results:
        policy = SpreadPolicy(case.name, case.zone, pods=parse_selector(f"app={case.name}"))
        view.spread_policies.set(case.name, policy)
    mutator = Mutator(LiveView(view), Settings())
    for case in results:
        pod = case.copy("pinned")
        owned = pod | {"metadata": pod["metadata"] | {"ownerReferences": [_OWNER]}}
        owned["spec"] = client.create(PODS, pod, dry_run=True)["spec"] | _label_keys_unmerged(pod)
        decision = decide(view, _record(namespace, owned))
        stats = decision.stats
        # A pin that asks an autoscaler for room is not meant to be bound yet.
        if decision.labels and stats and stats.viable():
            reply = mutator.handle(json.dumps(review_of(owned, dry_run=True)).encode())
            pinned[case] = patched(owned, json.loads(reply)) | {"metadata": pod["metadata"]}
            # Ballast gets past a domain that is down, or out of a volume's reach, on purpose.
            if all(axis.live.all() for axis in stats.layout.axes) and not case.uses_spares:
                within_stock.add(case)

    nodes = _try_and_remove(client, namespace, outcomes, list(pinned.values()), "pinned")
    bound = dict(zip(pinned, nodes, strict=True))
    for case, node in bound.items():
        results[case].predicted["pin is bound"] = True
        results[case].observed["pin is bound"] = node is not None
    again = {case: node for case, node in bound.items() if node and case in within_stock}
    unpinned = [_preferring(case.copy("unpinned"), node) for case, node in again.items()]
    nodes = _try_and_remove(client, namespace, outcomes, unpinned, "unpinned")
    for (case, wanted), node in zip(again.items(), nodes, strict=True):
        results[case].predicted["allowed with no pin"] = wanted
        results[case].observed["allowed with no pin"] = node


def _label_keys_unmerged(pod):
    """A webhook sees the API server's defaults, but comes before it merges label keys."""
    return {"affinity": pod["spec"].get("affinity")}


def _preferring(pod, node):
    """A preference that outweighs the other scores, and changes no filter."""
    named = {"key": objects.HOSTNAME, "operator": "In", "values": [node]}
    preferred = [{"weight": 100, "preference": {"matchExpressions": [named]}}]
    spec = json.loads(json.dumps(pod["spec"]))
    affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    affinity["preferredDuringSchedulingIgnoredDuringExecution"] = preferred
    spec["tolerations"].append({"key": "spot", "operator": "Exists", "effect": "PreferNoSchedule"})
    return pod | {"spec": spec}


def _record(namespace, pod):
    return admit(workload_of(Document("probe", pod).in_namespace(namespace)), Surroundings()).record


def _try_counts(client, namespace, outcomes, results):
    view, answers = snapshot(client), {}
    for case in results:
        pod = _record(namespace, case.probe)
        passing = evaluate(view, pod).passing()
        answers[case] = fit(view, pod), {node.name for row, node in view.nodes if passing[row]}

    # The first copies go alone, since only they meet the state that `passing` is about.
    firsts = _schedule(client, outcomes, [case.copy("p0") for case in results])
    rest = {
        case: [case.copy(f"p{n + 1}") for n in range(a.fits)] for case, (a, _) in answers.items()
    }
    _schedule(client, outcomes, [pod for pods in rest.values() for pod in pods])
    for (case, (answer, open_nodes)), first in zip(answers.items(), firsts, strict=True):
        others = (outcomes.nodes.get(pod["metadata"]["name"]) for pod in rest[case])
        landed = [node for node in (first, *others) if node]
        predicted = [each.name for each in answer.nodes for _ in range(each.fits)]
        used = set(landed)
        if case.keys or answer.not_modelled:
            # Among open nodes the scheduler chooses freely: only its first pick and the zones tell.
            used = open_nodes | {first} if first else set()
            landed, predicted = (list(map(case.place_of, nodes)) for nodes in (landed, predicted))
        if any("order of placement" in each for each in answer.not_modelled):
            predicted = landed
        results[case].predicted |= {"open": open_nodes, "pods": Counter(predicted)}
        results[case].observed |= {"open": used, "pods": Counter(landed)}


def _clear(client, namespaces):
    for resource in (_DAEMON_SETS, PODS, *reversed(_STORAGE), NODES):
        for namespace in namespaces if resource.namespaced else [None]:
            scheduling.delete_all(client, resource, namespace)
    for namespace in namespaces:  # A DaemonSet may have replaced a pod as it was being deleted.
        eventually(
            lambda n=namespace: scheduling.delete_all(client, PODS, n) or client.list(PODS, n), []
        )
