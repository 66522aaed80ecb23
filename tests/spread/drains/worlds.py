"""Evictions put to the webhook in a hand-made cluster state."""

import json

from msgspec.structs import replace

from tests.spread.rebalancing import worlds
from tests.support.builders import World
from webhook.api.annotations import DrainNote, MoveNote
from webhook.api.settings import Settings
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_identity import Owner
from webhook.sandbox.objects import ZONE
from webhook.server.evictions import EvictionGuard
from webhook.spread.drains import holding
from webhook.spread.drains.holding import Eviction
from webhook.spread.rebalancing.planning import as_released

SURGING = Settings(surge_evictions=True)
SPOT = {"karpenter.sh/capacity-type": "spot"}
APART_BY_ZONE = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "web"}}}
        ]
    }
}


def review_of(name, *, request=None, **eviction):
    sent = {"metadata": {"name": name, "namespace": "default"}, **eviction}
    asked = {"uid": "u", "operation": "CREATE", "namespace": "default", "name": name}
    asked |= {"kind": {"group": "policy", "kind": "Eviction"}, "object": sent, **(request or {})}
    return json.dumps({"apiVersion": "admission.k8s.io/v1", "request": asked}).encode()


class Draining(World):
    """The node a-0 is cordoned, and a-1 is free."""

    def __init__(self, settings=SURGING):
        super().__init__(settings, a=2)
        self.add_node("a-0", "a", cordoned=True)
        self.guard = EvictionGuard(self.live, settings)

    def run(self, nodes="a-0", app="web", **details):
        return worlds.run(self, nodes, app, **{"spread": ()} | details)

    def budget(self, name="web", *, healthy=1, desired=1, selector=None):
        status = {"currentHealthy": healthy, "desiredHealthy": desired, "expectedPods": healthy}
        status["disruptionsAllowed"] = max(0, healthy - desired)
        spec = {"selector": {"matchLabels": selector or {"app": "web"}}, "minAvailable": desired}
        worlds.put(self, Kind.BUDGETS, name, spec=spec, status=status)

    def quota(self, *, hard, used):
        status = {"hard": {"pods": str(hard)}, "used": {"pods": str(used)}}
        worlds.put(self, Kind.QUOTAS, "pods", spec={"hard": status["hard"]}, status=status)

    def ask(self, pod, answer=holding.answer):
        return answer(self.live, Eviction(pod.namespace, pod.name), self.settings).verdict.reason

    def respond(self, body):
        return json.loads(self.guard.handle(body))["response"]

    def release(self, pod, **drain):
        """As the watch shows it once the move has begun."""
        owner, now = pod.identity.owner, int(self.now)
        drain = DrainNote(**{"held_until": now + 90, "node_was_draining": True} | drain)
        note = MoveNote(pod.uid, owner.name, owner.uid, 0, now, now + 600, drain=drain)
        app, released = owner.workload[1], as_released(pod)
        identity = replace(released.identity, owner=Owner("apps/v1", "Deployment", app, app))
        self.view.add_pod(released := replace(released, identity=identity, move=note))
        return released
