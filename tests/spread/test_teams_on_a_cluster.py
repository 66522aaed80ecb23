"""A team with a built-in role in one namespace, against the real API server."""

import json

import pytest

from tests.support.installs import CHECKOUT
from tests.support.waiting import eventually
from webhook.kube.client import Invalid
from webhook.kube.resources import SPREAD_POLICIES, TEAM_POLICIES

pytestmark = pytest.mark.usefixtures("ballast")

CAPACITY = "karpenter.sh/capacity-type"
EXAMPLE = CHECKOUT / "examples/spread/team-spot-ratio.yaml"


def member(cluster, role):
    """The name of a user who has this built-in role in the test's namespace."""
    cluster.kubectl("create", "serviceaccount", role)
    account = f"{cluster.namespace}:{role}"
    cluster.kubectl(
        "create", "rolebinding", role, f"--clusterrole={role}", f"--serviceaccount={account}"
    )
    return f"system:serviceaccount:{account}"


def may(cluster, user, verb, namespace=None, **more):
    attributes = {"group": "kubeballast.io", "resource": TEAM_POLICIES.plural, "verb": verb}
    attributes |= {"namespace": namespace or cluster.namespace, **more}
    review = {"spec": {"user": user, "resourceAttributes": attributes}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return json.loads(cluster.client.request("POST", path, body=review))["status"]["allowed"]


def test_the_built_in_roles_cover_it(cluster):
    admin, edit, view = (member(cluster, role) for role in ("admin", "edit", "view"))
    for user in (admin, edit):
        eventually(lambda user=user: all(may(cluster, user, verb) for verb in ("create", "list")))
        assert not may(cluster, user, "create", "default")
        assert not may(cluster, user, "patch", subresource="status")
        assert not may(cluster, user, "create", resource=SPREAD_POLICIES.plural)
    eventually(lambda: may(cluster, view, "watch"))
    assert not may(cluster, view, "create")


def test_a_team_sets_its_own_spot_ratio_until_the_cluster_forbids_it(cluster):
    for name in ("spot", "on-demand"):
        cluster.add_node(name, labels={CAPACITY: name})
    user = member(cluster, "edit")
    eventually(lambda: may(cluster, user, "create"))
    cluster.kubectl("apply", f"--as={user}", "-f", EXAMPLE)
    web = cluster.deploy(replicas=10)
    assert web.pods_by(CAPACITY) == {"spot": 7, "on-demand": 3}

    def status():
        found = cluster.client.get(TEAM_POLICIES, "web-spot-ratio", cluster.namespace)
        said = found.get("status", {})
        reasons = [c["reason"] for c in said.get("conditions", ()) if c["type"] == "Applies"]
        return reasons, [(each["workload"], each["domains"]) for each in said.get("placements", ())]

    eventually(status, (["Governs"], [("deployment/web", {"spot": 7, "on-demand": 3})]))
    cluster.spread_policy(topologyKey=CAPACITY, domains=[{"name": "on-demand"}])
    eventually(
        lambda: cluster.client.get(SPREAD_POLICIES, "policy").get("status", {}).get("overriddenBy"),
        [f"NamespacedSpreadPolicy {cluster.namespace}/web-spot-ratio"],
    )
    other = cluster.deploy(replicas=2, namespace=cluster.add_namespace())
    assert other.pods_by(CAPACITY) == {"on-demand": 2}

    cluster.client.patch(SPREAD_POLICIES, "policy", {"spec": {"allowOverride": False}})
    eventually(status, (["Overridden"], []))
    assert web.roll_out().pods_by(CAPACITY) == {"on-demand": 10}


def test_the_schema_refuses_an_enormous_selector(cluster):
    many = [f"value-{number}" for number in range(65)]
    for selector in (
        {"matchLabels": dict.fromkeys(many, "x")},
        {"matchExpressions": [{"key": "app", "operator": "In", "values": many}]},
    ):
        with pytest.raises(Invalid, match="Too many"):
            cluster.team_policy(topologyKey=CAPACITY, podSelector=selector)
