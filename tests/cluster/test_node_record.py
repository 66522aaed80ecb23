"""What Ballast reads from a node's taints."""

import msgspec
import pytest

from webhook.api.objects import Node
from webhook.cluster.node_record import node_record_of


@pytest.mark.parametrize(
    ("key", "is_starting"),
    [
        ("node.cilium.io/agent-not-ready", True),
        ("ebs.csi.aws.com/agent-not-ready", True),
        ("readiness.k8s.io/gpu-driver", True),
        ("node.cluster.x-k8s.io/uninitialized", True),
        ("karpenter.sh/unregistered", True),
        ("node.kubernetes.io/disk-pressure", False),
        ("dedicated", False),
    ],
)
def test_a_ready_node_is_still_starting_while_it_has_a_startup_taint(key, is_starting):
    node = {
        "metadata": {"name": "new", "creationTimestamp": "2027-01-01T00:00:00Z"},
        "spec": {"taints": [{"key": key, "effect": "NoSchedule"}]},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    }
    assert bool(node_record_of(msgspec.convert(node, Node)).starting_since) == is_starting
