"""Lets a twin's rebalancing run its course."""

from tests.support.waiting import eventually
from webhook.api.settings import DEFAULTS
from webhook.cluster.kinds import Kind
from webhook.cluster.sync import snapshot
from webhook.reports.rebalance import rebalance_plan

# A move that a trouble has spoilt is tried again after one minute, and then after two.
PATIENCE = 240


def await_last_move(stage, twin):
    """Fails if the moves do not end, or if a workload has fewer pods running meanwhile."""
    at_first = {name: min(twin.running(name), app.replicas) for name, app in twin.apps.items()}
    short = set()

    def work_left():
        short.update(name for name, running in at_first.items() if twin.running(name) < running)
        view = snapshot(stage.client, Kind)
        plan = rebalance_plan(view, DEFAULTS, twin.name)
        released = [pod.name for pod in view.pods.released.values() if pod.namespace == twin.name]
        return released + [move.pod for move in plan.moves]

    eventually(work_left, [], timeout=PATIENCE, interval=0.5)
    assert not short, f"a move left {short} short of pods"
