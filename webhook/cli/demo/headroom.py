"""Scene four: a pod that fits is kept off a node, because a policy wants that room left free."""

from webhook.api.objects import Pod
from webhook.cli.output import print_table
from webhook.kube.resources import CAPACITY_POLICIES, EVENTS, NODES, PODS
from webhook.sandbox import objects
from webhook.sandbox.control_plane import Sandbox
from webhook.sandbox.launcher import Replica

_NAMESPACE = "data"
_NODE = "database-0"
_POOL = {"pool": "database"}
_HEADROOM = "25%"


def show(sandbox: Sandbox, ballast: Replica) -> None:
    client = sandbox.client
    sandbox.add_namespace(_NAMESPACE)
    sandbox.add_node(_NODE, "a", cpu=8, memory="32Gi", labels=_POOL)
    policy = {"nodeSelector": {"matchLabels": _POOL}, "headroom": {"cpu": _HEADROOM}}
    client.create(CAPACITY_POLICIES, {"metadata": {"name": "database"}, "spec": policy})
    ballast.catch_up()

    cores = client.get(NODES, _NODE)["status"]["allocatable"]["cpu"]
    print(f"\n4. Node {_NODE} has {cores} CPUs, and a CapacityPolicy keeps {_HEADROOM} free\n")
    rows = [_schedule(sandbox, name, cpu) for name, cpu in (("primary", 5), ("report", 2))]
    print_table(("pod", "cpu", "node", "event"), (row[:4] for row in rows))
    for name, *_, message in rows:
        if message:
            print(f"\nThe scheduler's Event on {name}: {message}")


def _schedule(sandbox: Sandbox, name: str, cpu: int) -> tuple[str, int, str, str, str]:
    """Create a pod, and return its row: what the scheduler did, and its words if it refused."""
    client = sandbox.client
    client.create(PODS, objects.pod(_NAMESPACE, name, cpu=cpu, nodeSelector=_POOL))
    about = f"involvedObject.name={name},reportingComponent=default-scheduler"
    event, *_ = sandbox.scheduler.wait_until(
        lambda: client.list(EVENTS, _NAMESPACE, fields=about), f"consider {name}"
    )
    node = client.get(PODS, name, _NAMESPACE, into=Pod).spec.node_name
    # What follows the first sentence is about preemption and claims, which play no part here.
    refusal = "" if node else event["message"].partition(". ")[0]
    return name, cpu, node or "none", event["reason"], refusal
