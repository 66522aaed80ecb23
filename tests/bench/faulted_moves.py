"""The part of a fault run's wave that is being rebalanced when the fault strikes."""

from tests.support.rebalancing import Witness, controllers, messages
from tests.support.waiting import eventually
from webhook.kube.resources import DEPLOYMENTS, SPREAD_POLICIES
from webhook.sandbox.objects import ZONE

REPLICAS = 12


class MovingWorkload:
    """A Deployment in zones a and b, whose policy then gains zone c."""

    def __init__(self, cluster, name, cpu):
        self.cluster, self.name = cluster, name
        cluster.spread_policy(
            name,
            topologyKey=ZONE,
            podSelector={"matchLabels": {"app": name}},
            domains=[{"name": "a"}, {"name": "b"}],
            rebalance={"mode": "Enforce", "after": "0s"},
        )
        cluster.kubectl("wait", f"spreadpolicy/{name}", "--for=condition=Valid", "--timeout=120s")
        self.workload = cluster.deploy(name, replicas=REPLICAS, cpu=cpu)
        self.witness = Witness(cluster, name)

    def start_moving(self):
        self.witness.__enter__()
        self.cluster.client.patch(SPREAD_POLICIES, self.name, {"spec": {"domains": None}})
        eventually(lambda: self.witness.created, interval=0.01)

    def judge(self):
        """Returns the moves undone, and what went wrong."""
        failures = []
        try:
            # A move that is undone is tried again after a minute.
            eventually(self.workload.pods_by_zone, dict.fromkeys("abc", REPLICAS // 3), timeout=240)
            eventually(lambda: controllers(self.workload), ["ReplicaSet"] * REPLICAS)
        except AssertionError as error:
            failures.append(f"not rebalanced: {error}")
        self.witness.__exit__()
        if self.witness.fewest_ready < REPLICAS:
            failures.append(f"a move left {self.witness.fewest_ready} of {REPLICAS} pods Ready")
        self.cluster.client.delete(DEPLOYMENTS, self.name, self.cluster.namespace)
        return len(messages(self.cluster, "MoveUndone", self.name)), failures
