"""Every loop of `ballast serve`, a step at a time, and every command, in the test's process."""

import contextlib
import gc
import io
import json

from prometheus_client import REGISTRY

from tests.support.builders import World
from webhook.api.settings import Mode, Settings
from webhook.capacity import controllers as capacity
from webhook.cli.app import build
from webhook.cluster.sync import watches
from webhook.reports.cluster_info import ClusterInfos
from webhook.reports.whatif.gauges import ZoneLossGauges
from webhook.spread import controllers as spread

_COMMAND = build()


def failures(*causes):
    """How many failures have been confined so far, by loop."""
    (family,) = (each for each in REGISTRY.collect() if each.name == "ballast_object_failures")
    counts = {}
    for name, labels, value, *_ in family.samples:
        if name.endswith("_total") and labels["cause"] in (causes or labels.values()):
            counts[labels["loop"]] = counts.get(labels["loop"], 0) + value
    return counts


class Loops:
    """It stands where the supervisor does, so a loop that is added later is run here too."""

    def __init__(self, cluster, rebalance=Mode.AUDIT):
        settings = Settings(rebalance=rebalance, rebalance_after=0, namespace=cluster.namespace)
        self.world = World(settings)
        client, live = cluster.client, self.world.live
        self._watches = watches(client, live)
        self.steps = {
            "cluster-info": ClusterInfos(client, live).step,
            "whatif": ZoneLossGauges(live, settings).step,
            "expiry": self.world.view.expire,
            "old history": self.world.view.forget_old_history,
        }
        for feature in (spread, capacity):
            feature.start(self, client, live, settings, lambda: True)
        self.steps["metrics"] = lambda: [
            list(feature.collector(live).collect()) for feature in (spread, capacity)
        ]

    def every_while(self, wanted, name, period, step, pause=None):
        self.steps[name] = step

    def run(self, *names, rounds=3):
        """Rounds are a minute apart on the loops' clock, and each starts from a new list."""
        for _ in range(rounds):
            for watch in self._watches.values():
                watch.load()
            for name in names or self.steps:
                self.steps[name]()
            self.world.now += 60


def command(cluster, *arguments):
    """The exit status and standard output. An error is raised, where a user would see one line."""
    argv, output = [*arguments, f"--kubeconfig={cluster.kubeconfig}"], io.StringIO()
    try:
        with contextlib.redirect_stdout(output):
            status = _COMMAND.main(argv, "ballast", standalone_mode=False)
    finally:
        gc.enable()  # `whatif` turns the collector off.
    return status or 0, output.getvalue()


def answer(cluster, *arguments):
    return json.loads(command(cluster, *arguments, "-ojson")[1])
