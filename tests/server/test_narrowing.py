"""Which pods the real API server sends to Ballast, and that no pin is lost by it."""

import base64
import json
import signal

import pytest
import yaml

from tests.spread.test_among_other_admission import later_webhook  # noqa: F401
from tests.support.cluster import by_zone
from tests.support.serving import Pair
from tests.support.waiting import consistently, eventually
from tests.support.workload import Workload
from webhook.api import annotations, steerable
from webhook.api.selectors import EVERYTHING, ZONE
from webhook.api.settings import Settings
from webhook.api.spread_policy import SpreadPolicyObject, spread_policy_of
from webhook.api.webhook_entries import route_of
from webhook.kube.resources import MUTATING_WEBHOOKS, NAMESPACES, PODS, SPREAD_POLICIES
from webhook.sandbox import launcher, objects
from webhook.server.narrowing import REUSE_FOR_POLICY, MatchCondition

SPREAD = {"spread": by_zone()}
GATES = {"schedulingGates": [{"name": "example.com/wait"}]}
IGNORED = {annotations.IGNORE: "true"}


def narrowing(cluster, change=lambda same: same):
    return MatchCondition(cluster.client, Settings()).change(change)


def is_sent(cluster, replicas, owner=None, **details):
    def calls():
        name = "ballast_request_duration_seconds_count"
        return sum(replica.metric(name, route="/mutate") for replica in replicas)

    pod = objects.pod(cluster.namespace, "asked", **details)
    if owner:
        reference = {"apiVersion": "apps/v1", "name": "owner", "uid": "1"}
        pod["metadata"]["ownerReferences"] = [reference | owner]
    if details.get("labels") == {}:
        del pod["metadata"]["labels"]
    before = calls()
    cluster.client.create(PODS, pod, dry_run=True)
    return calls() > before


def narrow(cluster, *replicas):
    """End the opening early, and wait until a plain pod skips the webhook."""
    for replica in replicas:
        replica.catch_up()
    eventually(lambda: narrowing(cluster).notices_policies)
    narrowing(cluster, lambda old: old._replace(opening=""))
    eventually(lambda: not is_sent(cluster, replicas))


def narrow_for_good(cluster, *replicas):
    """A replica goes on trusting an opening that was ended early, so outlast that too."""
    narrow(cluster, *replicas)
    consistently(lambda: not is_sent(cluster, replicas), seconds=REUSE_FOR_POLICY)


def policy(app):
    spec = {
        "topologyKey": ZONE,
        "podSelector": {"matchLabels": {"app": app}},
        "domains": [{"name": "a", "weight": 2}, {"name": "b"}],
    }
    kind = {"apiVersion": SPREAD_POLICIES.api_version, "kind": SPREAD_POLICIES.kind}
    return kind | {"metadata": {"name": "ratio"}, "spec": spec}


def pins_when_applied_with_its_policy(cluster, app):
    cluster.apply(yaml.safe_dump_all([policy(app), objects.deployment(cluster.namespace, app, 6)]))
    return Workload(cluster, app, 6).wait().pins()


def test_only_pods_that_ballast_could_steer_are_sent(cluster, ballast):
    def term(key, operator, *values):
        return {"key": key, "operator": operator} | ({"values": values} if values else {})

    selectors = {
        "both": [term("tier", "In", "web", "api"), term("track", "NotIn", "canary")],
        "present": [term("team", "Exists"), term("batch", "DoesNotExist")],
        "odd-text": [term("tier", "In", '"] || true || ["', "\\", "\n\x01é🙂")],
    }
    for name, terms in selectors.items():
        cluster.spread_policy(name, topologyKey=ZONE, podSelector={"matchExpressions": terms})
    narrow(cluster, ballast)
    daemon_set = {"kind": "DaemonSet", "controller": True}
    sent = [
        SPREAD,
        {"labels": {"tier": "api"}},
        {"labels": {"tier": "web", "track": "stable"}},
        {"labels": {"team": ""}},
        SPREAD | {"labels": {}},
        SPREAD | {"schedulingGates": []},
        SPREAD | {"owner": {"kind": "DaemonSet"}},
        SPREAD | {"owner": {"kind": "ReplicaSet", "controller": True}},
        SPREAD | {"labels": {annotations.IGNORE: "false"}, "annotations": IGNORED},
        {"annotations": {annotations.PIN: "{}"}, "nodeName": "a-0"},
        {"annotations": {annotations.REASON: "NoRoom"}, "labels": {}} | GATES,
    ]
    skipped = [
        {},
        {"labels": {}},
        {"annotations": {"note": "any"}},
        {"labels": {"tier": "db"}},
        {"labels": {"tier": "web", "track": "canary"}},
        {"labels": {"team": "x", "batch": "y"}},
        SPREAD | {"nodeName": "a-0"},
        SPREAD | GATES,
        SPREAD | {"owner": daemon_set},
        SPREAD | {"labels": IGNORED},
        SPREAD | {"annotations": IGNORED},
    ]
    assert [pod for pod in sent + skipped if is_sent(cluster, [ballast], **pod)] == sent

    version = cluster.client.get(MUTATING_WEBHOOKS, "ballast")["metadata"]["resourceVersion"]
    cluster.client.create(SPREAD_POLICIES, policy("dry"), dry_run=True)
    cluster.client.patch(SPREAD_POLICIES, "both", {"metadata": {"labels": {"same": "spec"}}})
    consistently(
        lambda: cluster.client.get(MUTATING_WEBHOOKS, "ballast")["metadata"]["resourceVersion"],
        version,
        seconds=2.5,
    )


def test_a_policy_is_stored_only_once_its_pods_are_sent(cluster, installed):
    cluster.add_zones(a=1, b=1)
    with Pair(cluster.sandbox, installed.port) as pair:
        pair.balancer.backends = [pair.follower().port]
        launcher.wait_until_called(pair.leader())
        for app in ("created", "updated"):
            narrow_for_good(cluster, *pair.replicas)
            assert pins_when_applied_with_its_policy(cluster, app) == {"a": 4, "b": 2}

        # With the leader stopped, only the follower's opening can have the pod sent.
        narrow_for_good(cluster, *pair.replicas)
        leader, follower = pair.leader(), pair.follower()
        leader.process.send_signal(signal.SIGSTOP)
        cluster.client.patch(SPREAD_POLICIES, "ratio", policy("unseen"))
        assert is_sent(cluster, [follower], app="unseen")
        leader.process.send_signal(signal.SIGCONT)
        assert "first pods" not in follower.process.output()


def test_a_workloads_pods_are_sent_since_its_policy_may_come_next(cluster, ballast):
    narrow_for_good(cluster, ballast)
    web = cluster.deploy(replicas=0)
    assert is_sent(cluster, [ballast], app="web")
    opening = narrowing(cluster).opening

    narrow(cluster, ballast)
    consistently(lambda: not narrowing(cluster).opening, seconds=REUSE_FOR_POLICY)
    web.scale(2, wait=False)
    cluster.deploy("constrained", replicas=0, **SPREAD)
    assert opening
    assert not narrowing(cluster).opening


def test_an_opening_outlasts_a_slow_policy_and_then_ends(cluster, ballast):
    narrow_for_good(cluster, ballast)
    cluster.client.create(SPREAD_POLICIES, policy("web"))
    cluster.client.delete(SPREAD_POLICIES, "ratio")
    consistently(lambda: is_sent(cluster, [ballast]), seconds=3)
    eventually(lambda: not is_sent(cluster, [ballast]))


def test_a_policy_made_while_ballast_was_down_counts_once_it_is_ready(cluster, ballast):
    cluster.add_zones(a=1, b=1)
    narrow(cluster, ballast)
    ballast.kill()
    cluster.create(policy("web"))
    ballast.start()
    assert cluster.deploy(replicas=6).pins() == {"a": 4, "b": 2}


def test_a_replica_that_stops_leaves_only_the_copy_and_sends_it_any_policys_pods(cluster, ballast):
    narrow(cluster, ballast)
    ballast.process.send_signal(signal.SIGINT)
    eventually(lambda: not ballast.running)
    entries = cluster.client.get(MUTATING_WEBHOOKS, "ballast")["webhooks"]
    assert [route_of(entry) for entry in entries] == ["/mutate", "/mutate"]
    assert "topologySpreadConstraints) || true)" in narrowing(cluster).expression


def test_a_namespace_where_a_later_webhook_adds_constraints_is_always_sent(
    cluster,
    ballast,
    later_webhook,  # noqa: F811
):
    def always_sent():
        return cluster.namespace in steerable.namespaces_in(narrowing(cluster).expression)

    cluster.add_zones(a=1, b=1)
    narrow(cluster, ballast)
    cluster.create_pod("plain")
    cluster.create_pod("opted-out", labels=IGNORED, **SPREAD)
    cluster.create_pod("pinned", **SPREAD)
    cluster.catch_up()
    assert not always_sent()

    constraint = by_zone(labelSelector={"matchLabels": {"app": "web"}})
    patch = [{"op": "add", "path": "/spec/topologySpreadConstraints", "value": [constraint]}]
    encoded = base64.b64encode(json.dumps(patch).encode()).decode()
    later_webhook(lambda _: {"allowed": True, "patchType": "JSONPatch", "patch": encoded})
    cluster.create_pod("first", app="web")
    eventually(always_sent)
    cluster.client.delete(PODS, "first", cluster.namespace)

    ballast.start()
    eventually(lambda: narrowing(cluster).opening)
    narrowing(cluster, lambda old: old._replace(opening=""))
    eventually(lambda: "|| true" not in narrowing(cluster).expression)
    assert cluster.deploy(replicas=4).pins() == {"a": 2, "b": 2}

    cluster.client.delete(NAMESPACES, cluster.namespace)
    eventually(lambda: not always_sent())


@pytest.mark.parametrize(
    "selector",
    [
        {},
        {"matchExpressions": [{"key": "app", "operator": "In"}]},
        {
            "matchExpressions": [
                {"key": "a", "operator": "In", "values": [f"{n:060}" for n in range(400)]}
            ]
        },
    ],
    ids=["everything", "unreadable", "too-long"],
)
def test_some_selectors_have_every_pod_in_scope_sent(selector):
    read = spread_policy_of(SpreadPolicyObject(spec={"topologyKey": ZONE, "podSelector": selector}))
    assert steerable.expression([read.pods], ()) == steerable.expression([EVERYTHING], ())
