"""Forty changes to the shop. `python -m tests.bench.check_proof` settles each by applying it."""

from tests.reports.check.shop import ZONES, apart, by_zone, near
from webhook.sandbox.objects import HOSTNAME, ZONE

_FOR_EVER = [{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}]
_TWO_ZONES = {
    "nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [
                {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [*ZONES[:2]]}]}
            ]
        }
    }
}


def _cron_job(shop):
    template = shop.app("report", 1, cpu=2, restartPolicy="Never")["spec"]["template"]
    spec = {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": {"template": template}}}
    return shop.other("batch/v1", "CronJob", "report", spec)


# The manifests, and the start of an id that `check` must report.
HARMFUL = {
    "one zone": (lambda s: [s.web(nodeSelector={ZONE: ZONES[0]})], "zone-loss/{}/Deployment/web"),
    "quorum in two zones": (
        lambda s: [s.db(name="queue", affinity=_TWO_ZONES)],
        "zone-loss/{}/StatefulSet/queue",
    ),
    "spread that counts a lost zone": (
        lambda s: [s.web(spread=by_zone(nodeTaintsPolicy="Ignore"))],
        "zone-loss/{}/Deployment/web",
    ),
    "minDomains": (lambda s: [s.web(spread=by_zone(minDomains=3))], "zone-loss/{}/Deployment/web"),
    "a pod a node": (lambda s: [s.web(cpu="4100m")], "zone-loss/{}/Deployment/web"),
    "larger than a node": (lambda s: [s.api(cpu=9)], "rollout-stalls/{}/Deployment/api"),
    "anti-affinity on every node": (lambda s: [s.api(6)], "drain-strands/{}/Deployment/api"),
    "anti-affinity by zone": (
        lambda s: [s.api(affinity=apart("api", ZONE))],
        "rollout-stalls/{}/Deployment/api",
    ),
    "a budget of nothing": (
        lambda s: [s.budget("web", maxUnavailable=0)],
        "drain-blocked/{}/PodDisruptionBudget/web",
    ),
    "down to the budget": (lambda s: [s.api(2)], "drain-blocked/{}/PodDisruptionBudget/api"),
    "two budgets": (
        lambda s: [s.budget("web", "second", minAvailable=1)],
        "drain-blocked/{}/Deployment/web",
    ),
    "an even quorum": (lambda s: [s.db(4)], "zone-loss/{}/StatefulSet/db"),
    "a large DaemonSet": (lambda s: [s.agent(cpu=6)], ""),
    "past the nodes at the maximum": (
        lambda s: [s.worker(cpu=2), s.autoscaler("worker", 2, 20)],
        "pods-pending/{}/Deployment/worker",
    ),
    "down to the budget at the minimum": (
        lambda s: [s.autoscaler("api", 2, 4)],
        "drain-blocked/{}/PodDisruptionBudget/api",
    ),
    "no quota to surge": (
        lambda s: [s.quota("11"), s.api(image="pause:2")],
        "rollout-stalls/{}/Deployment/api",
    ),
    "never evicted": (lambda s: [s.web(tolerations=_FOR_EVER)], "zone-loss/{}/Deployment/web"),
    "a label that no node has": (
        lambda s: [s.worker(nodeSelector={"disk": "ssd"})],
        "rollout-stalls/{}/Deployment/worker",
    ),
    "beside a single pod": (
        lambda s: [s.app("cache", 2, affinity=near("admin", HOSTNAME))],
        "zone-loss/{}/Deployment/cache",
    ),
    "a host port": (lambda s: [s.web(host_port=80)], "zone-loss/{}/Deployment/web"),
}

HARMLESS = {
    "nothing new": lambda s: s.manifests(),
    "a new image": lambda s: [s.web(image="pause:2")],
    "more replicas": lambda s: [s.web(9)],
    "fewer replicas": lambda s: [s.web(3)],
    "larger pods": lambda s: [s.web(cpu=1)],
    "a fourth pod apart": lambda s: [s.api(4)],
    "a quorum of five": lambda s: [s.db(5)],
    "a larger database": lambda s: [s.db(cpu=2)],
    "a budget in percent": lambda s: [s.budget("web", maxUnavailable="50%")],
    "soft spread": lambda s: [s.web(spread=by_zone(hard=False))],
    "a new service": lambda s: [
        s.app("cart", 3, spread=by_zone()),
        s.budget("cart", minAvailable=2),
    ],
    "a new single pod": lambda s: [s.app("docs", 1)],
    "a higher maximum": lambda s: [s.autoscaler("worker", 2, 8)],
    "quota to surge": lambda s: [s.quota("16"), s.api(image="pause:2")],
    "recreate": lambda s: [s.admin(image="pause:2", strategy={"type": "Recreate"})],
    "a slightly larger DaemonSet": lambda s: [s.agent(cpu="300m")],
    "two apart by zone": lambda s: [s.app("lock", 2, affinity=apart("lock", ZONE))],
    "three with a host port": lambda s: [s.app("edge", 3, host_port=80, spread=by_zone())],
    "a waived pair in one zone": lambda s: [
        s.app("preview", 2, nodeSelector={ZONE: ZONES[0]}, survive="Ignore")
    ],
    "a nightly job": lambda s: [_cron_job(s)],
}

CHANGES = {name: make for name, (make, _) in HARMFUL.items()} | HARMLESS
