"""What the tests of applied remedies share: a workload in zone c, and asking what-if about it."""

from tests.support.advice import is_rolled_out
from tests.support.waiting import eventually
from tests.support.workload import is_running
from webhook.api.selectors import ZONE
from webhook.cluster.kinds import Kind
from webhook.cluster.sync import snapshot
from webhook.kube.resources import QUOTAS
from webhook.reports.whatif import disruptions
from webhook.reports.whatif.assessment import assess
from webhook.sandbox import objects

LOST = f"{ZONE}=c"
EVERYTHING = [{"operator": "Exists", "effect": each} for each in ("NoSchedule", "NoExecute")]


def web(cluster, replicas, **details):
    return objects.deployment(cluster.namespace, "web", replicas, **details)


def started(cluster, manifest):
    cluster.create(manifest)
    eventually(lambda: is_rolled_out(cluster, manifest))
    return manifest


def in_c(cluster, manifest, **node):
    """Zones a and b come only once it runs."""
    cluster.add_zone("c", 1, **node)
    started(cluster, manifest)
    cluster.add_zones(a=1, b=1)
    return manifest


def quota(cluster, hard):
    metadata = {"name": "team", "namespace": cluster.namespace}
    cluster.client.create(QUOTAS, {"metadata": metadata, "spec": {"hard": hard}})
    eventually(lambda: cluster.client.get(QUOTAS, "team", cluster.namespace)["status"].get("used"))


def on_c(cluster):
    pods = cluster.pods("app=web")
    return [p for p in pods if p["spec"].get("nodeName") == "c-0" and is_running(p)]


def ask(cluster, is_drain):
    view = snapshot(cluster.client, Kind)
    asked = (
        [disruptions.drain(view.nodes, LOST)] if is_drain else disruptions.losses(view.nodes, LOST)
    )
    return assess(view, asked, None).scenarios[0]


def findings(scenario):
    failing = [row for row in scenario.workloads if not row.passes]
    return [each.remedy and each.remedy.action for each in (*scenario.blockers, *failing)]


def await_remedy(cluster, is_drain, words):
    """Budgets and quotas are counted a moment after each change."""

    def offered():
        actions = set(findings(ask(cluster, is_drain)))
        assert len(actions) == 1, actions
        [action] = actions
        assert words in str(action)
        return action

    return eventually(offered, interval=0.2)


def running_elsewhere(cluster):
    pods = (p for p in cluster.pods("app=web") if "deletionTimestamp" not in p["metadata"])
    return sum(is_running(p) and p["spec"]["nodeName"] != "c-0" for p in pods)


def size_of(manifest):
    return manifest["spec"].get("replicas") or manifest["spec"].get("parallelism", 1)


def tolerates_everything(cluster):
    manifest = web(cluster, 1, tolerations=EVERYTHING)
    pool = {"taints": [{"key": "pool", "value": "x", "effect": "NoSchedule"}]}
    return in_c(cluster, manifest, **pool), "and let it tolerate pool=x:NoSchedule"


def bare_pod(cluster):
    return in_c(cluster, objects.pod(cluster.namespace, "web")), "run it under a Deployment"
