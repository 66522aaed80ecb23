"""Which workloads Ballast steers, and how it tells people of those that it does not."""

import json

import pytest

from tests.support.builders import World, replica
from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from webhook.api.selectors import ZONE, parse_selector
from webhook.api.settings import Mode, Settings
from webhook.kube.resources import EVENTS, SPREAD_POLICIES
from webhook.spread.spelling import mismatch_of
from webhook.spread.steering import steering_of

SPREAD = {"spread": by_zone()}


@pytest.mark.parametrize(
    ("details", "settings", "policy", "reason"),
    [
        (SPREAD, {}, None, "LeastLoaded"),
        ({}, {}, {}, "LeastLoaded"),
        ({}, {}, None, "NothingToSpread"),
        ({}, {}, {"mode": "Audit"}, "Audited"),
        ({}, {}, {"topologyKey": "zone"}, "NoViableDomain"),
        (SPREAD, {"mode": Mode.AUDIT}, None, "Audited"),
        (SPREAD, {"mode": Mode.OFF}, None, "ModeOff"),
        (SPREAD, {"namespaces": parse_selector("team=shop")}, None, "NamespaceNotSelected"),
        (SPREAD | {"kind": "Kafka"}, {}, None, "OwnerNotOptedIn"),
        (SPREAD | {"schedulerName": "volcano"}, {}, None, "OtherScheduler"),
        (SPREAD | {"labels": {"kubeballast.io/ignore": "true"}}, {}, None, "OptedOut"),
        (SPREAD | {"cpu": 17}, {}, None, "NoRoom"),
    ],
)
def test_a_workload_that_is_not_steered_has_a_reason_and_advice(details, settings, policy, reason):
    world = World(a=1, b=1)
    if policy is not None:
        world.add_policy(**policy)
    pod = world.see(replica(**details), "a-0")
    steering = steering_of(world.view.fork(), pod, Settings(**settings))
    assert (steering.reason, steering.steered) == (reason, reason == "LeastLoaded")
    assert bool(steering.advice) != steering.steered


@pytest.mark.parametrize(
    ("key", "domains", "message"),
    [
        (ZONE, [], None),
        (ZONE, ["us-east-1a", "us-east-1b"], None),
        ("zone", [], f"No node has the label zone. The nearest is {ZONE}."),
        ("topology.kubernetes.io/Zone", ["x"], f"The nearest is {ZONE}."),
        ("topology.kubernetes.io/hostname", [], "The nearest is kubernetes.io/hostname."),
        (ZONE, ["US-EAST-1B"], "=US-EAST-1B (the nearest is us-east-1b)."),
        (ZONE, ["us-east-1a", "us-east-1"], "=us-east-1 (the nearest is us-east-1b)."),
        (ZONE, list("1234567"), "), or 2 more."),
    ],
)
def test_a_name_that_no_node_has_comes_with_the_nearest(key, domains, message):
    world = World(**{"us-east-1a": 1, "us-east-1b": 1})
    policy = world.add_policy(topologyKey=key, domains=[{"name": name} for name in domains])
    mismatch = mismatch_of(world.view.nodes, policy)
    assert mismatch.message.endswith(message) if message else mismatch is None


def test_a_misspelt_domain_shows_in_the_status_and_on_the_pods_that_wait(cluster, ballast):
    cluster.add_zones(east=1, west=1)
    domains = [{"name": "east"}, {"name": "wset"}]
    policy = cluster.spread_policy(
        topologyKey=ZONE, domains=domains, whenUnsatisfiable="DoNotSchedule"
    )
    web = cluster.deploy(replicas=2, wait=False).wait(running=1)
    said = f"No node has {ZONE}=wset (the nearest is west)."

    def found():
        conditions = cluster.client.get(SPREAD_POLICIES, "policy")["status"]["conditions"]
        return conditions[-1]["type"], conditions[-1]["status"], conditions[-1]["message"]

    (event,) = eventually(lambda: cluster.events(reason="UnknownDomain"))
    assert event["involvedObject"]["name"] == web.pending()[0]["metadata"]["name"]
    assert event["message"] == f"SpreadPolicy policy pinned it. {said}"
    assert found() == ("DomainsFound", "False", said)

    domains[1]["name"] = "west"
    cluster.client.patch(SPREAD_POLICIES, "policy", {"spec": {"domains": domains}})
    eventually(found, ("DomainsFound", "True", ""))
    about = f"involvedObject.uid={policy['metadata']['uid']}"
    events = cluster.client.list(EVENTS, fields=about)
    assert [(each["type"], each["message"]) for each in events] == [("Warning", said)]


def test_metrics_name_a_skewed_workload_and_one_that_is_no_longer_steered(cluster, ballast):
    cluster.add_zone("a", 1)
    cluster.add_zone("b", 1)
    web = cluster.deploy(replicas=4, spread=by_zone(hard=False), cpu=4)
    own = {"workload_namespace": cluster.namespace, "kind": "Deployment", "workload": "web"}
    cluster.add_zone("c", 1, cpu=1)
    eventually(lambda: ballast.metric("ballast_workload_skew", **own, key=ZONE), 2)
    assert not ballast.metric("ballast_workload_unsteered", **own)

    web.patch({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}})
    web.patch({"spec": {"template": {"spec": {"schedulerName": "volcano"}}}})
    eventually(web.pins, {None: 4})
    eventually(lambda: ballast.metric("ballast_workload_unsteered", **own, reason="OtherScheduler"))
    eventually(lambda: ballast.metric("ballast_workload_skew", **own), 0)


def test_the_command_needs_only_to_list_nodes_and_pods(cluster):
    cluster.add_zones(a=1)
    cluster.deploy("web", replicas=3, spread=by_zone(hard=False))
    cluster.deploy("plain", replicas=2)
    cluster.add_zones(b=1)
    reader = f"reader-{cluster.namespace}"
    cluster.kubectl("create", "serviceaccount", reader)
    cluster.kubectl("create", "clusterrole", reader, "--verb=list", "--resource=nodes,pods")
    account = f"--serviceaccount={cluster.namespace}:{reader}"
    cluster.kubectl("create", "clusterrolebinding", reader, f"--clusterrole={reader}", account)
    kubeconfig = cluster.sandbox.kubeconfig_for(cluster.namespace, reader)

    table = run_ballast("workloads", f"--kubeconfig={kubeconfig}", "-n", cluster.namespace).stdout
    assert [" ".join(line.split()) for line in table.splitlines()[1:3]] == [
        "deployment/web zone a=3 b=0 0 3 (max 1) 0/3 yes",
        "deployment/plain zone a=2 b=0 0 2 0/2 no: NothingToSpread",
    ]
    assert "To change: select it with a SpreadPolicy" in table
    assert "You may not read Ballast's webhook" in table
    assert "You may not list namespaces, " in table


def test_the_command_answers_as_the_installed_ballast_would(cluster, ballast):
    cluster.add_zones(a=1, b=1)
    cluster.deploy(replicas=4, **SPREAD)
    flag = f"--kubeconfig={cluster.kubeconfig}"
    answer = json.loads(run_ballast("workloads", flag, "-A", "-o", "json").stdout)
    (web,) = [each for each in answer["workloads"] if each["namespace"] == cluster.namespace]
    assert (answer["installed"], answer["notes"]) == (True, [])
    assert (web["pinned"], web["steered"], web["spreads"][0]["pods"]) == (4, True, {"a": 2, "b": 2})
    mistyped = run_ballast("workloads", flag, "-n", "shpo")
    assert (mistyped.returncode, "no namespace 'shpo'" in mistyped.stderr) == (1, True)
