"""Running Deployments in a hand-made cluster state, and what would be planned for them."""

from msgspec.structs import replace

from tests.support.builders import replica
from tests.support.cluster import by_zone
from webhook.cluster.kinds import Kind
from webhook.spread.rebalancing.planning import plan

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def run(world, nodes, app="web", *, kind="ReplicaSet", spec=None, metadata=None, **details):
    """A Ready pod on each of `nodes`, which are names between spaces. Returns their records."""
    nodes, namespace = nodes.split(), details.pop("namespace", "default")
    size = {"replicas": details.pop("replicas", len(nodes))}
    top = {"name": app, "namespace": namespace, "uid": app, **(metadata or {})}
    if kind == "ReplicaSet":
        parent = {"apiVersion": "apps/v1", "kind": "Deployment", "name": app, "uid": app}
        own = {"name": f"{app}-abc", "uid": f"{app}-abc", "namespace": namespace}
        own["ownerReferences"] = [parent | {"controller": True}]
        world.put(Kind.REPLICA_SETS, {"metadata": own, "spec": size})
    kinds = {"ReplicaSet": Kind.DEPLOYMENTS, "StatefulSet": Kind.STATEFUL_SETS, "Job": Kind.JOBS}
    world.put(kinds[kind], {"metadata": top, "spec": size | (spec or {})})
    pod = replica(app, kind=kind, **{"spread": by_zone()} | details) | {"status": READY}
    return [world.see(pod, node, namespace=namespace) for node in nodes]


def put(world, kind, name, **parts):
    world.put(kind, {"metadata": {"name": name, "namespace": "default"}, **parts})


def plans(world):
    return list(plan(world.view.fork(), world.settings))


def outcome(world):
    """The one skewed workload's number of moves, its counts after them, and why it stays."""
    (planned,) = plans(world)
    return len(planned.moves), planned.after[0].pods, planned.skip and planned.skip.reason


def carry_out(world, move, row):
    """The cluster after a move whose replacement the scheduler has bound to this row's node."""
    pod, view = move.pod, world.view
    view.remove_pod(pod.namespace, pod.name)
    name, node = f"{pod.name}x", view.nodes.names[row]
    view.add_pod(replace(pod, name=name, uid=name, pin=move.to.pin, node=node))
