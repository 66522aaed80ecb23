"""Seeded histories: a small cluster, its workloads, and what happens to them."""

import random
from typing import NamedTuple

from tests.support.cluster import by_hostname, by_zone
from webhook.sandbox import objects

NODE_CPU = 8
_LAYOUTS = [(4, 3, 2), (4, 3, 2), (2, 2, 2), (3, 1, 2), (3, 2), (2, 2, 1, 2)]
_KINDS = ["Deployment"] * 5 + ["StatefulSet", "StatefulSet", "Job"]
_EXTRAS = [None] * 6 + ["anti-affinity", "port", "hostname"]
_EVENTS = {"scale": 6, "roll": 3, "drain": 5, "outage": 3, "fill": 2}
_TROUBLES = {"refuse": 2, "lag": 3, "leader": 0.4}


class App(NamedTuple):
    name: str
    kind: str
    replicas: int
    spread: str  # By zone: "hard", "soft", or "policy" for a pod with no constraint.
    cpu: str = "100m"
    extra: str | None = None
    taints: str = "Honor"  # Under the default, Ignore, stock waits for a zone that is lost.

    def template(self, pool):
        details = {"cpu": self.cpu, "nodeSelector": {"pool": pool}, "labels": {"by": self.spread}}
        zones = by_zone(hard=self.spread == "hard", nodeTaintsPolicy=self.taints)
        spread = [] if self.spread == "policy" else [zones]
        spread += [by_hostname()] if self.extra == "hostname" else []
        template = objects.pod_template(self.name, spread=spread, **details)
        if self.extra == "anti-affinity":
            own = {"labelSelector": {"matchLabels": {"app": self.name}}}
            terms = [own | {"topologyKey": objects.HOSTNAME}]
            required = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
            template["spec"]["affinity"] = {"podAntiAffinity": required}
        elif self.extra == "port":
            port = 8000 + int(self.name.removeprefix("app"))
            template["spec"]["containers"][0]["ports"] = [{"containerPort": port, "hostPort": port}]
        return template

    def manifest(self, pool):
        template = self.template(pool)
        if self.kind == "Job":
            template["spec"]["restartPolicy"] = "Never"
            version, spec = "batch/v1", {"parallelism": self.replicas}
        else:
            selector = {"matchLabels": {"app": self.name}}
            version, spec = "apps/v1", {"replicas": self.replicas, "selector": selector}
        if self.kind == "StatefulSet" and self.replicas % 2:
            spec["podManagementPolicy"] = "Parallel"
        return {
            "apiVersion": version,
            "kind": self.kind,
            "metadata": {"name": self.name, "namespace": pool},
            "spec": spec | {"template": template},
        }


class History(NamedTuple):
    """An event is a verb and its arguments. A trouble is one that lasts through the next event."""

    zones: dict[str, int]
    apps: tuple[App, ...]
    events: tuple[tuple, ...]
    rebalanced: bool = False  # Ballast also moves running pods.

    @property
    def nodes(self):
        return [f"{zone}{index}" for zone, size in self.zones.items() for index in range(size)]

    def smaller(self):
        """Each history that lacks one event, or one workload."""
        for index in reversed(range(len(self.events))):
            yield self._replace(events=self.events[:index] + self.events[index + 1 :])
        for app in self.apps if len(self.apps) > 1 else ():
            others = tuple(each for each in self.apps if each is not app)
            yield self._replace(
                apps=others, events=tuple(e for e in self.events if app.name not in e)
            )


def history_of(seed):
    chance = random.Random(seed)
    zones = dict(zip("abcd", chance.choice(_LAYOUTS), strict=False))
    history = History(zones, (), ())
    apps = tuple(_app(chance, f"app{n}", len(history.nodes)) for n in range(chance.randint(2, 4)))
    events, lost, sizes = [], None, {app.name: app.replicas for app in apps}
    for verb in chance.choices(list(_EVENTS), list(_EVENTS.values()), k=chance.randint(4, 7)):
        app = chance.choice(apps)
        if chance.random() < 0.4:
            (trouble,) = chance.choices(list(_TROUBLES), list(_TROUBLES.values()))
            how = {"refuse": (), "lag": (0.1, 0.3, 0.3, 1.0), "leader": ("stop", "stop", "kill")}
            events.append((trouble, chance.choice(how[trouble])) if how[trouble] else (trouble,))
        if verb == "outage":
            events.append(("regain", lost) if lost else ("lose", chance.choice(list(zones))))
            lost = None if lost else events[-1][1]
        elif verb == "fill":
            events.append(("fill", chance.choice(history.nodes), chance.choice(["low", "equal"])))
        elif verb == "drain":
            events.append(("drain", chance.choice(history.nodes)))
        elif verb == "roll" and app.kind != "Job":
            events.append(("roll", app.name))
        else:
            # Only a ReplicaSet lets anyone choose the pods that it removes.
            least = 1 if app.kind == "Deployment" else sizes[app.name]
            sizes[app.name] = chance.randint(least, max(least + 1, _most(app.extra, history.nodes)))
            events.append(("scale", app.name, sizes[app.name]))
    return History(zones, apps, tuple(events))


def _app(chance, name, nodes):
    extra, spread = chance.choice(_EXTRAS), chance.choice(["hard", "hard", "soft", "policy"])
    replicas = chance.randint(1, _most(extra, range(nodes)))
    cpu = chance.choice(["100m", "100m", "500m", "1"])
    taints = chance.choice(["Honor", "Ignore"])
    return App(name, chance.choice(_KINDS), replicas, spread, cpu, extra, taints)


def _most(extra, nodes):
    """A pod that wants a node to itself leaves a few spare, for drains and rollouts."""
    return max(2, len(nodes) - 3) if extra in ("anti-affinity", "port") else 9
