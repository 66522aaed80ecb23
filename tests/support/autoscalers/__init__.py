"""Stand-ins for Cluster Autoscaler and Karpenter, on the sandbox's real API server.

    with Cloud(cluster.client, cluster.namespace) as cloud, Karpenter(cloud):
        cloud.add_nodes(a=1, b=1, c=1)
        cloud.out_of_stock.add("c")
        cluster.deploy(replicas=18, cpu=1)
        assert cloud.bought == {"a": 1, "b": 1}

docs/autoscalers.md gives the runs of the real programs that they follow. Only their timers differ.
"""

from tests.support.autoscalers.cloud import Cloud
from tests.support.autoscalers.cluster_autoscaler import ClusterAutoscaler
from tests.support.autoscalers.karpenter import Karpenter

__all__ = ["Cloud", "ClusterAutoscaler", "Karpenter"]
