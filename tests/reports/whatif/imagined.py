"""A view filled by hand, and the questions that tests put to it."""

from msgspec.structs import replace

from tests.support.builders import World, bare, replica
from tests.support.volumes import bound_pair
from webhook.api.annotations import SURVIVE
from webhook.api.selectors import ZONE
from webhook.api.settings import DEFAULTS
from webhook.cluster.kinds import Kind
from webhook.reports.whatif import disruptions
from webhook.reports.whatif.assessment import assess, assess_upgrade


class Imagined(World):
    """Nodes have 16 CPUs, and are named a-0, a-1, b-0 and so on."""

    def run(self, name, nodes, kind="ReplicaSet", survive=None, **details):
        """A Ready pod on each node that the text names."""
        for index, node in enumerate(nodes.split()):
            pod = replica(name, kind=kind, **details) if kind else bare(name, **details)
            pod["metadata"]["name"] = f"{name}-{index}"
            if survive is not None:
                pod["metadata"]["annotations"] = {SURVIVE: survive}
            self.view.add_pod(replace(self.see(pod, node), ready=True))

    def run_on_disks(self, name, nodes, kind="StatefulSet", **details):
        """A StatefulSet whose volumes are each in their pod's zone."""
        self.run(name, nodes, kind, **details)
        for index, node in enumerate(nodes.split()):
            pod = self.view.pods.get("default", f"{name}-{index}")
            disk, claim = bound_pair("default", f"data-{pod.name}", (ZONE, node[0]))
            self.put(Kind.VOLUMES, disk)
            self.put(Kind.CLAIMS, claim)
            self.view.remove_pod("default", pod.name)
            self.view.add_pod(replace(pod, claims=(f"data-{pod.name}",)))

    def budget(self, name, app, *, pods, allowed, ready=None, **spec):
        ready = pods if ready is None else ready
        status = {"disruptionsAllowed": allowed, "currentHealthy": ready, "expectedPods": pods}
        status["desiredHealthy"] = spec.get("minAvailable", pods - spec.get("maxUnavailable", 0))
        spec["selector"] = {"matchLabels": {"app": app}}
        metadata = {"name": name, "namespace": "default"}
        self.put(Kind.BUDGETS, {"metadata": metadata, "spec": spec, "status": status})

    def answer(self, label=f"{ZONE}=c", ballast=DEFAULTS, deleted=None, **options):
        asked = disruptions.losses(self.view.nodes, label, deleted)
        return assess(self.view, asked, ballast, **options)

    def lose(self, label=f"{ZONE}=c", *, stock=False):
        return self._ask(disruptions.losses(self.view.nodes, label), stock)

    def drain(self, selector=f"{ZONE}=c", *, stock=False):
        return self._ask([disruptions.drain(self.view.nodes, selector)], stock)

    def upgrade(self, selector, *, unavailable=0, surge=0):
        whole = disruptions.drain(self.view.nodes, selector)
        steps = disruptions.in_steps(whole, unavailable + surge)
        return assess_upgrade(self.view, steps, surge, DEFAULTS).scenarios

    def _ask(self, asked, stock):
        return assess(self.view, asked, None if stock else DEFAULTS).scenarios[0]


def tolerating(seconds):
    key = "node.kubernetes.io/unreachable"
    return [{"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]


def row_of(scenario, name="web"):
    return next(row for row in scenario.workloads if row.name == name)
