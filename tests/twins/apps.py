"""A history's workload: what the judge is told of it, and the manifests that say the same."""

from typing import NamedTuple

from tests.support.volumes import claim_template
from tests.twins import timers
from tests.twins.records import HOST, TIER, ZONE, Rule, Workload
from webhook.api.quantity import parse_amount
from webhook.sandbox import objects

STORAGE_CLASS = "twins"
REVISION = "revision"  # An annotation of the pod template.
EXCLUSIVE = ("anti-affinity", "port")
_WEIGHTS = {"spot": 7, "on-demand": 3}
_REVISION_LABELS = {"Deployment": "pod-template-hash", "StatefulSet": "controller-revision-hash"}


def label(twin, key):
    """Each twin has keys of its own, and the scheduler leaves out nodes that lack a hard key."""
    return objects.HOSTNAME if key == HOST else f"{twin}/{key}"


def millicores(cpu):
    return parse_amount("cpu", cpu)


class App(NamedTuple):
    name: str
    kind: str
    replicas: int
    spread: str | None  # By zone: "hard", "soft", or "policy" for a pod with no constraint.
    cpu: str = "100m"
    # One of EXCLUSIVE; a hard constraint by "hostname" or "tier"; "weights" by tier; a "selector"
    # for spot nodes; or a "claim" for each pod.
    extra: str | None = None
    taints: str = "Honor"  # Under the default, Ignore, stock waits for a zone that is lost.
    by_revision: bool = False
    min_domains: int = 1
    falls_back: bool = False
    host_skew: int = 1
    priority: str | None = None
    group: str | None = None  # Its constraints select every workload of this group.
    revision: int = 0

    @property
    def rules(self):
        is_hard = self.spread == "hard"
        own = {"by_revision": self.by_revision and self.kind in _REVISION_LABELS}
        zone = Rule(ZONE, is_hard, 1, self.min_domains, self.taints == "Honor", **own)
        first = {
            "policy": Rule(ZONE, is_in_pod=False),
            "soft": zone,
            "hard": zone._replace(falls_back=self.falls_back),
        }
        # With no hard key of the twin's own, only taints keep other twins' nodes out of the count.
        honors_taints = self.by_revision or not is_hard
        second = {
            "hostname": Rule(HOST, True, self.host_skew, honors_taints=honors_taints, **own),
            "tier": Rule(TIER, True, honors_taints=self.taints == "Honor", **own),
            "weights": Rule(TIER, is_in_pod=False, weights=_WEIGHTS),
        }
        return tuple(filter(None, (first.get(self.spread), second.get(self.extra))))

    @property
    def selector(self):
        return {TIER: "spot"} if self.extra == "selector" else {}

    def record(self, apps):
        others = (app.name for app in apps if app.group == self.group and app.name != self.name)
        return Workload(
            self.name,
            self.replicas,
            self.rules,
            millicores(self.cpu),
            shares_with=tuple(others) if self.group else (),
            selector=self.selector,
            is_exclusive=self.extra in EXCLUSIVE,
            revision=self.revision,
        )

    def template(self, twin):
        template = objects.pod_template(
            self.name,
            spread=[self._constraint(twin, rule) for rule in self.rules if rule.is_in_pod],
            cpu=self.cpu,
            labels={"group": self.group or self.name},
            annotations={REVISION: str(self.revision)},
            tolerations=[{"key": "pool", "value": twin}],
        )
        spec = template["spec"]
        if self.priority:
            spec["priorityClassName"] = self.priority
        if self.selector:
            spec["nodeSelector"] = {label(twin, key): name for key, name in self.selector.items()}
        if self.extra == "anti-affinity":
            own = {"labelSelector": {"matchLabels": {"app": self.name}}}
            terms = [own | {"topologyKey": objects.HOSTNAME}]
            required = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
            spec["affinity"] = {"podAntiAffinity": required}
        elif self.extra == "port":
            # Ballast takes a Pending pod with the same port for a rival, even in another pool.
            port = 1024 + (10 * int(twin.removeprefix("twin-")) + int(self.name[-1])) % 60_000
            spec["containers"][0]["ports"] = [{"containerPort": port, "hostPort": port}]
        return template

    def manifest(self, twin):
        template = self.template(twin)
        if self.kind == "Job":
            template["spec"]["restartPolicy"] = "Never"
            version, spec = "batch/v1", {"parallelism": self.replicas}
        else:
            selector = {"matchLabels": {"app": self.name}}
            version, spec = "apps/v1", {"replicas": self.replicas, "selector": selector}
        if self.kind == "StatefulSet" and self.replicas % 2:
            spec["podManagementPolicy"] = "Parallel"
        if self.extra == "claim":
            spec["volumeClaimTemplates"] = [claim_template("data", STORAGE_CLASS)]
        return {
            "apiVersion": version,
            "kind": self.kind,
            "metadata": {"name": self.name, "namespace": twin},
            "spec": spec | {"template": template},
        }

    def policies(self, twin, is_rebalanced):
        for rule in self.rules:
            spec = {}
            if rule.weights:
                spec["domains"] = [{"name": n, "weight": w} for n, w in rule.weights.items()]
            if rule.falls_back:
                spec["fallbackAfter"] = f"{timers.FALLBACK_AFTER:.3f}s"
            if is_rebalanced and rule.key == ZONE:
                spec["rebalance"] = {"mode": "Enforce", "after": "0s"}
            if spec or not rule.is_in_pod:
                spec["topologyKey"] = label(twin, rule.key)
                spec["podSelector"] = {"matchLabels": {"app": self.name}}
                spec["namespaceSelector"] = {"matchLabels": {"kubernetes.io/metadata.name": twin}}
                name = f"{twin}-{self.name}-{rule.key}"
                yield {"metadata": {"name": name, "labels": {"pool": twin}}, "spec": spec}

    def _constraint(self, twin, rule):
        fields = {"maxSkew": rule.max_skew}
        fields |= {"nodeTaintsPolicy": "Honor"} if rule.honors_taints else {}
        fields |= {"minDomains": rule.min_domains} if rule.min_domains > 1 else {}
        fields |= {"matchLabelKeys": [_REVISION_LABELS[self.kind]]} if rule.by_revision else {}
        fields |= {"labelSelector": {"matchLabels": {"group": self.group}}} if self.group else {}
        return objects.spread_by(label(twin, rule.key), hard=rule.is_hard, **fields)
