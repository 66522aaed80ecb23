"""With one object that makes the code raise, or that may not be written, the others are served.

The bad object always comes first by name.
"""

import contextlib
import json

import pytest
from prometheus_client import REGISTRY

from tests.isolation.loading import store
from tests.isolation.odd_clusters import GPU, LONG_AGO
from tests.isolation.running import Loops, answer, command, failures
from tests.support.builders import replica
from tests.support.cluster import by_zone
from tests.support.waiting import eventually
from webhook.api.annotations import DELETION_COST, PIN
from webhook.api.errors import BallastError
from webhook.capacity import inventory
from webhook.capacity.controllers.waker import RETRY_ANNOTATION
from webhook.capacity.placeholders.manifests import POLICIES_ANNOTATION
from webhook.cluster import view
from webhook.cluster.tallies import Tallies
from webhook.dashboard.routes import create_app
from webhook.dashboard.source import ClusterSource
from webhook.kube import resources
from webhook.kube.client import ApiError
from webhook.planner import current_fleet
from webhook.sandbox import objects
from webhook.sandbox.objects import ZONE
from webhook.scheduling import Evaluation

ADMISSION = "admissionregistration.k8s.io/v1"
HELD = "1 node(s) must keep cpu free (CapacityPolicy headroom)"


def add_workload(cluster, app, stranded=False):
    """Four pods in zone a, of two zones. A `stranded` one has one pod, pinned to a third."""
    namespace, size = cluster.namespace, 1 if stranded else 4
    deployment = objects.deployment(namespace, app, size, spread=by_zone(hard=False))
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": app, "uid": app}
    about = {"name": f"{app}-abc", "namespace": namespace}
    about["ownerReferences"] = [owner | {"controller": True}]
    manifests = [deployment, deployment | {"kind": "ReplicaSet", "metadata": about}]
    since = {"lastTransitionTime": LONG_AGO}
    for index in range(size):
        if stranded:
            note = {PIN: json.dumps({"nodeSelector": {ZONE: "c"}})}
            details = {"nodeSelector": {ZONE: "c"}, "annotations": note}
            verdict = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            status = {"conditions": [verdict | since | {"message": HELD}]}
        else:
            details = {"nodeName": "a-0"}
            status = {"conditions": [{"type": "Ready", "status": "True"} | since]}
        pod = replica(app, spread=by_zone(hard=False), **details)
        pod["metadata"] |= {"name": f"{app}-{index}", "namespace": namespace}
        manifests.append(pod | {"status": status})
    store(cluster, manifests)


@pytest.fixture
def two_of_each(still):
    for zone in "ab":
        still.add_node(f"{zone}-0", zone, labels={"owner": {"a": "bad", "b": "good"}[zone]})
    for name in ("bad", "good"):
        add_workload(still, name)
        still.spread_policy(name, topologyKey=ZONE, podSelector={"matchLabels": {"app": name}})
    return still


def raising(monkeypatch, holder, function, is_bad):
    real = getattr(holder, function)

    def call(*arguments):
        if is_bad(*arguments):
            raise KeyError("injected")
        return real(*arguments)

    monkeypatch.setattr(holder, function, call)


def break_counting(monkeypatch):
    """Every decision about a workload counts its pods, or else looks for their nodes."""
    raising(monkeypatch, Evaluation, "__init__", lambda *it: "bad" in repr(it[2].identity.labels))
    raising(monkeypatch, Tallies, "get", lambda _, kind, group: "bad" in repr(group))


def dashboard(cluster):
    source = ClusterSource(cluster.client)
    for watch in source._watches:
        watch.load()
    return create_app(source, "test").test_client()


def named(entries):
    return [f"{each['kind']} {each['name']}" for each in entries]


def annotated(cluster, key):
    notes = {p["metadata"]["name"]: p["metadata"].get("annotations", {}) for p in cluster.pods()}
    return [name for name in notes if key in notes[name]]


def with_status(cluster, resource):
    return [each["metadata"]["name"] for each in cluster.client.list(resource) if "status" in each]


def loops_that_failed(before, cause):
    return {loop for loop, count in failures(cause).items() if count > before.get(loop, 0)}


def test_each_loop_serves_the_workload_after_one_that_makes_it_raise(
    two_of_each, monkeypatch, caplog
):
    cluster, before = two_of_each, failures("Bug")
    for name in ("bad-waiting", "good-waiting"):
        add_workload(cluster, name, stranded=True)
    break_counting(monkeypatch)
    Loops(cluster).run()

    loops = {"spread-status", "workloads", "rebalance", "rescue", "deletion-costs", "whatif"}
    assert loops_that_failed(before, "Bug") == {*loops, "held-events"}
    assert len(set(caplog.messages)) == len(caplog.messages)
    assert all("bad" in line for line in caplog.messages if "skipping" in line)
    assert annotated(cluster, DELETION_COST) == [f"good-{n}" for n in range(4)]
    assert [e["involvedObject"]["name"] for e in cluster.events(reason="Rescued")] == [
        "good-waiting-0"
    ]
    assert cluster.client.get(resources.SPREAD_POLICIES, "good")["status"]["skew"] == 4
    good = {"workload_namespace": cluster.namespace, "kind": "Deployment", "workload": "good"}
    for metric, labels, value in (
        ("workload_skew", good | {"key": ZONE}, 4),
        ("rebalance_planned_moves", {"mode": "Audit"}, 2),
        ("zone_loss_survives", {"zone": "a"}, 0),
    ):
        assert REGISTRY.get_sample_value(f"ballast_{metric}", labels) == value, metric


@contextlib.contextmanager
def refusing_bad_objects(cluster, reason):
    """An admission policy refuses every write to an object whose name or policy is `bad`."""
    name, every = f"refuse-{cluster.namespace}", ["*"]
    rule = {"apiGroups": every, "apiVersions": every, "operations": every}
    rule["resources"] = ["pods", "daemonsets", "*/status"]
    policies = f"metadata.?annotations[?'{POLICIES_ANNOTATION}'].orValue('')"
    held_for = f"(object == null ? oldObject : object).{policies}"
    test = f"!request.name.startsWith('bad') && {held_for} != 'bad'"
    head = {"apiVersion": ADMISSION, "metadata": {"name": name}}
    validation = {"expression": test, "reason": reason}
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}
    cluster.create(head | {"kind": "ValidatingAdmissionPolicy", "spec": spec})
    spec = {"policyName": name, "validationActions": ["Deny"]}
    cluster.create(head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": spec})

    def is_allowed():
        with contextlib.suppress(ApiError):
            return bool(cluster.create_pod("bad-probe", dry_run=True))
        return False

    eventually(is_allowed, False)
    try:
        yield
    finally:
        cluster.kubectl("delete", "validatingadmissionpolicybinding", name)
        eventually(is_allowed)


@pytest.mark.parametrize("reason", ["Forbidden", "Invalid"])
def test_each_loop_serves_the_object_after_one_whose_write_is_refused(two_of_each, reason, caplog):
    cluster, before = two_of_each, failures("Refused")
    held = {"headroom": {"cpu": 1}, "enforcement": "Placeholders"}
    for name in ("bad", "good"):
        add_workload(cluster, f"{name}-waiting", stranded=True)
        cluster.capacity_policy(name, nodeSelector={"matchLabels": {"owner": name}}, **held)
        info = {"apiVersion": "kubeballast.io/v1alpha1", "kind": "ClusterInfo", "spec": {}}
        cluster.create(info | {"metadata": {"name": name}})
    loops = Loops(cluster)

    with refusing_bad_objects(cluster, reason):
        loops.run("wake", rounds=1)
        assert annotated(cluster, RETRY_ANNOTATION) == ["good-waiting-0"]
        loops.run()

    statuses = {"spread-status", "policy-status", "cluster-info"}
    others = {"wake", "rescue", "deletion-costs", "placeholders"}
    assert loops_that_failed(before, "Refused") == statuses | others
    assert len(set(caplog.messages)) == len(caplog.messages)
    for kind in (resources.SPREAD_POLICIES, resources.CAPACITY_POLICIES, resources.CLUSTER_INFOS):
        assert with_status(cluster, kind) == ["good"]
    assert annotated(cluster, DELETION_COST) == [f"good-{n}" for n in range(4)]
    assert len(cluster.events("good-waiting-0", "Rescued")) == 1
    assert placeholders(cluster) == ["good"]

    loops.run()
    assert placeholders(cluster) == ["bad", "good"]
    assert with_status(cluster, resources.CAPACITY_POLICIES) == ["bad", "good"]
    assert len(annotated(cluster, DELETION_COST)) == 8


def placeholders(cluster):
    daemon_sets = cluster.client.list(resources.DAEMON_SETS, cluster.namespace)
    return sorted(each["metadata"]["annotations"][POLICIES_ANNOTATION] for each in daemon_sets)


def test_placeholders_that_may_not_be_deleted_leave_no_others_behind(two_of_each):
    cluster = two_of_each
    for index, name in enumerate(("bad", "good", "other", "third")):
        cluster.add_node(name, labels={"pool": name})
        held = {"headroom": {"cpu": 1 + index}, "enforcement": "Placeholders"}
        cluster.capacity_policy(name, nodeSelector={"matchLabels": {"pool": name}}, **held)
    loops = Loops(cluster)
    loops.run("placeholders", rounds=1)
    assert "bad" in placeholders(cluster)
    cluster.kubectl("delete", "capacitypolicies", "--all")
    with refusing_bad_objects(cluster, "Forbidden"):
        loops.run("placeholders", rounds=1)
    assert placeholders(cluster) == ["bad"]


def test_each_command_answers_for_the_others_and_names_the_workload_that_it_skipped(
    two_of_each, monkeypatch
):
    cluster, here = two_of_each, f"--namespace={two_of_each.namespace}"
    cluster.kubectl("annotate", "namespace", cluster.namespace, "kubeballast.io/survive=Recovers")
    assert command(cluster, "whatif", "lose", f"{ZONE}=a", "--check")[0] == 0
    break_counting(monkeypatch)

    def workloads(found):
        return named(found["scenarios"][0]["workloads"])

    for arguments, served in (
        (("workloads", here), lambda found: named(found["workloads"])),
        (("whatif", "rebalance"), lambda found: named(found["workloads"])),
        (("whatif", "lose", f"{ZONE}=a", "--with-ballast"), workloads),
        (("whatif", "drain", f"-l{ZONE}=a", "--with-ballast"), workloads),
        (("whatif", "drain", f"-l{ZONE}=a", "--max-surge=1", "--with-ballast"), workloads),
        (("capacity",), lambda found: named(found["findings"][0]["cases"])),
    ):
        found = answer(cluster, *arguments)
        assert [each.rpartition("/")[2].split()[-1] for each in served(found)] == ["good"]
        assert named(found["skipped"]) == ["Deployment bad"], arguments
        line = f"Skipped Deployment {cluster.namespace}/bad: a bug in Ballast"
        assert line in command(cluster, *arguments)[1]
    assert command(cluster, "whatif", "lose", f"{ZONE}=a", "--check", "--with-ballast")[0] == 1
    for verb in ("explain", "fit"):
        assert answer(cluster, verb, "deployment/good", here)["skipped"] == []
        with pytest.raises(BallastError, match=r"cannot answer for Pod \S+/bad: a bug in Ballast"):
            command(cluster, verb, "deployment/bad", here)

    page = dashboard(cluster)
    overview = eventually(lambda: page.get("/api/overview").json["view"])
    assert named(overview["workloads"]["rows"]) == ["Deployment good"]
    assert [each.split(":")[0] for each in overview["whole"]["warnings"]] == [
        f"Skipped Deployment {cluster.namespace}/bad"
    ]
    lost = eventually(lambda: page.get("/api/whatif?zone=a&assume=ballast").json)
    assert named(lost["workloads"]["rows"]) == ["Deployment good"]
    assert named(lost["answer"]["skipped"]) == ["Deployment bad"]
    refusal = page.get(f"/api/explain?namespace={cluster.namespace}&name=bad-0")
    assert (refusal.status_code, refusal.text[:21]) == (500, "cannot answer for Pod")


def test_a_pod_that_cannot_be_read_is_named_by_every_answer_and_fails_a_check(
    two_of_each, monkeypatch
):
    cluster, here = two_of_each, f"--namespace={two_of_each.namespace}"
    for module in (view, current_fleet):
        raising(monkeypatch, module, "record_of", lambda pod, *_: pod.metadata.name == "bad-0")

    for arguments in (
        ("capacity",),
        ("workloads", here),
        ("fit", "deployment/good", here),
        ("explain", "good-0", here),
        ("whatif", "lose", ZONE),
        ("whatif", "rebalance"),
    ):
        assert named(answer(cluster, *arguments)["skipped"]) == ["Pod bad-0"], arguments
        assert f"Skipped Pod {cluster.namespace}/bad-0" in command(cluster, *arguments)[1]
    assert command(cluster, "whatif", "drain", f"-l{ZONE}=b", "--check")[0] == 1
    with pytest.raises(BallastError, match="cannot answer for Pod"):
        command(cluster, "explain", "bad-0", here)
    plan = answer(cluster, "plan", "--cluster")
    assert (plan["partial"], plan["leftOut"][0]["name"]) == (True, f"Pod {cluster.namespace}/bad-0")
    page = dashboard(cluster)
    overview = eventually(lambda: page.get("/api/overview").json["view"])
    assert "bad-0" in overview["whole"]["warnings"][0]

    info = {"apiVersion": "kubeballast.io/v1alpha1", "kind": "ClusterInfo", "spec": {}}
    cluster.create(info | {"metadata": {"name": "info"}})
    loops = Loops(cluster)

    def gaps():
        loops.run("cluster-info", rounds=1)
        conditions = cluster.client.get(resources.CLUSTER_INFOS, "info")["status"]["conditions"]
        return [each["message"] for each in conditions if each["type"] == "Complete"]

    assert gaps() == [f"the figures leave out Pod {cluster.namespace}/bad-0"]
    cluster.client.delete(resources.PODS, "bad-0", cluster.namespace, grace_seconds=0)
    assert gaps() == []


def test_a_node_whose_devices_cannot_be_counted_spoils_no_scrape_or_report(still, monkeypatch):
    for name in ("bad", "good"):
        still.add_node(name, allocatable={GPU: 2})
    raising(monkeypatch, inventory, "unit_of", lambda _, labels, __: "bad" in labels.values())
    loops = Loops(still)
    loops.run("metrics", rounds=1)

    (devices,) = (each for each in loops.steps["metrics"]()[1] if each.name == "ballast_devices")
    assert {sample.labels["node"] for sample in devices.samples} == {"good"}
    report = answer(still, "capacity")
    assert (len(report["nodes"]), named(report["skipped"])) == (2, ["Node bad"])
