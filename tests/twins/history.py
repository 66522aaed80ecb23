"""Seeded histories: a small cluster, its workloads, and what happens to them."""

import random
from typing import NamedTuple

from tests.twins.apps import EXCLUSIVE, App

NODE_CPU = 8
_LAYOUTS = [(4, 3, 2), (4, 3, 2), (2, 2, 2), (3, 1, 2), (3, 2), (2, 2, 1, 2), (1, 1, 1)]
_KINDS = ["Deployment"] * 4 + ["StatefulSet", "StatefulSet", "Job"]
_EXTRAS = [None] * 6 + [*EXCLUSIVE, "hostname", "hostname", "tier", "weights", "selector"]
_EVENTS = {"scale": 6, "roll": 3, "drain": 4, "upgrade": 1.5, "outage": 3, "fill": 2}
TROUBLES = {
    "refuse": [()],
    "lag": [(0.1,), (0.3,), (0.3,), (1.0,)],  # Of Ballast's watches, in seconds.
    "scheduler": [("lag",), ("lag",), ("restart",)],
    "leader": [("stop",), ("stop",), ("kill",), ("freeze",)],
}
_TROUBLE_ODDS = [2, 3, 2, 0.5]


class History(NamedTuple):
    """An event is a method of Twin and its arguments. A trouble lasts through the next event.

    ("upgrade", ZONES) drains and uncordons each node of those zones in turn, and ("together",
    EVENT, ...) lets nothing come to rest between its events.
    """

    zones: dict[str, int]
    apps: tuple[App, ...]
    events: tuple[tuple, ...]
    rebalanced: bool = False  # Ballast also moves running pods.
    sizes: tuple[tuple[str, int], ...] = ()  # The nodes that do not have NODE_CPU.
    evicts: bool = False  # Drains use the Eviction API, and Ballast may hold an eviction.

    @property
    def nodes(self):
        return [f"{zone}{index}" for zone, size in self.zones.items() for index in range(size)]

    @property
    def steps(self):
        """Each is some troubles and some events, after which the twins come to rest."""
        steps, troubles = [((), (("start",),))], ()
        for event in self.events:
            if event[0] in TROUBLES:
                troubles += (event,)
                continue
            if event[0] == "upgrade":
                for node in (node for node in self.nodes if node[0] in event[1]):
                    steps += [(troubles, (("drain", node),)), ((), (("uncordon",),))]
                    troubles = tuple(each for each in troubles if each[0] in ("lag", "refuse"))
            else:
                steps.append((troubles, event[1:] if event[0] == "together" else (event,)))
            troubles = ()
        return steps

    def at_stocks_best(self):
        """With matchLabelKeys and nodeTaintsPolicy: Honor, in both twins."""
        apps = (app._replace(taints="Honor", by_revision=True) for app in self.apps)
        return self._replace(apps=tuple(apps))

    def smaller(self):
        """Each history that lacks one event, or one workload."""
        for index in reversed(range(len(self.events))):
            yield self._replace(events=self.events[:index] + self.events[index + 1 :])
        for app in self.apps if len(self.apps) > 1 else ():
            others = tuple(each for each in self.apps if each is not app)
            events = tuple(each for each in self.events if repr(app.name) not in repr(each))
            yield self._replace(apps=others, events=events)


def history_of(seed):
    """Every third is at stock's best settings. All end whole, so that anything bent shows."""
    chance = random.Random(seed)
    history = History(dict(zip("abcd", chance.choice(_LAYOUTS), strict=False)), (), ())
    apps = [_app(chance, f"app{n}", history) for n in range(chance.randint(2, 4))]
    if apps[0].extra in (None, "hostname") and apps[0].spread != "policy" and chance.random() < 0.4:
        apps[0] = apps[0]._replace(group="shared", falls_back=False)
        apps[1] = apps[0]._replace(name=apps[1].name, replicas=chance.randint(1, 6))
    history = history._replace(apps=tuple(apps))
    history = history._replace(events=(*_events(chance, history), ("recover",)))
    return history.at_stocks_best() if seed % 3 == 2 else history


def _events(chance, history):
    zones, lost, sizes = list(history.zones), None, {a.name: a.replicas for a in history.apps}
    for verb in chance.choices(list(_EVENTS), list(_EVENTS.values()), k=chance.randint(4, 7)):
        app = chance.choice(history.apps)
        if chance.random() < 0.4:
            (trouble,) = chance.choices(list(TROUBLES), _TROUBLE_ODDS)
            yield trouble, *chance.choice(TROUBLES[trouble])
        if verb == "outage":
            zone = lost or chance.choice(zones)
            yield "regain" if lost else "lose", zone
            lost = None if lost else zone
        elif verb == "fill":
            yield "fill", chance.choice(history.nodes + zones), chance.choice(["low", "equal"])
        elif verb == "drain":
            yield "drain", chance.choice(history.nodes)
        elif verb == "upgrade":
            yield "upgrade", chance.choice([*zones, "".join(zones)])
        elif verb == "roll" and app.kind != "Job":
            yield "roll", app.name
        else:
            # Only a ReplicaSet lets anyone choose the pods that it removes.
            least = 1 if app.kind == "Deployment" else sizes[app.name]
            sizes[app.name] = chance.randint(least, max(least + 1, _most(app.extra, history)))
            yield "scale", app.name, sizes[app.name]


def _app(chance, name, history):
    kind, extra = chance.choice(_KINDS), chance.choice(_EXTRAS)
    spread = chance.choice(["hard", "hard", "soft", "policy"])
    if extra in ("tier", "weights") and min(history.zones.values()) < 2:
        extra = None  # Only where each zone has both tiers can both keys always be met.
    if kind == "StatefulSet" and not extra and chance.random() < 0.7:
        extra = "claim"
    return App(
        name,
        kind,
        chance.randint(1, _most(extra, history)),
        spread,
        chance.choice(["100m", "100m", "500m", "1"]),
        extra,
        taints=chance.choice(["Honor", "Ignore"]),
        min_domains=len(history.zones) if spread == "hard" and chance.random() < 0.3 else 1,
        falls_back=spread == "hard" and chance.random() < 0.15,
        host_skew=chance.choice([1, 1, 2]),
        priority=chance.choice([None] * 4 + ["high", "low"]),
    )


def _most(extra, history):
    """A pod that wants a node to itself leaves a few spare, for drains and rollouts."""
    return max(2, len(history.nodes) - 3) if extra in EXCLUSIVE else 9
