"""No team can pose as Cluster Autoscaler, and a real one is found wherever it is installed."""

import pytest

from tests.support.builders import World, reason_of, replica
from tests.support.cluster import by_zone
from tests.support.published import autoscaler_binding, autoscaler_status, node_group
from webhook.cli.doctor.autoscalers import doubts_about
from webhook.cluster.feeds import feeds_of
from webhook.cluster.kinds import Kind

CHART = {"helm.sh/chart": "cluster-autoscaler-9.46.0"}


def full_cluster_with_a_status_in(namespace):
    world = World(a=1, b=1)
    world.fill("a-0", "b-0")
    groups = node_group("ng-a"), node_group("ng-b")
    status = autoscaler_status(*groups, at=world.now, namespace=namespace)
    world.put(Kind.AUTOSCALER_STATUS, status)
    return world


def waits_for_a_node(world):
    return reason_of(world.admit(replica(spread=by_zone()), dry_run=True)) == "NodeRequested"


@pytest.mark.parametrize(
    ("namespace", "binding", "believed"),
    [
        ("kube-system", None, True),
        ("openshift-machine-api", None, True),
        ("addons", autoscaler_binding("addons", *["ca-aws-cluster-autoscaler"] * 2), True),
        ("addons", autoscaler_binding("addons", "scaler", "scaler", **CHART), True),
        ("shop", None, False),
        ("cluster-autoscaler", None, False),
        ("shop", autoscaler_binding("addons"), False),
        ("shop", autoscaler_binding("shop", "shop-reads", "view"), False),
    ],
)
def test_whose_status_is_believed(namespace, binding, believed):
    world = full_cluster_with_a_status_in(namespace)
    if binding:
        world.put(Kind.AUTOSCALER_BINDINGS, binding)
    assert waits_for_a_node(world) == believed
    assert bool(world.view.autoscalers.groups) == believed  # What-if adds nodes from these.
    is_named = any(f"status in {namespace}, " in each for each, _ in doubts_about(world.view))
    assert is_named != believed


def test_a_status_is_no_longer_believed_once_its_binding_is_gone():
    world = full_cluster_with_a_status_in("addons")
    world.put(Kind.AUTOSCALER_BINDINGS, autoscaler_binding("addons"))
    earlier = world.view.fork()
    feeds_of(world.view)[Kind.AUTOSCALER_BINDINGS].remove("", "cluster-autoscaler")
    assert not waits_for_a_node(world)
    assert earlier.autoscalers.is_present
