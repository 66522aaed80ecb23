"""A scale-down or a rollout starts once Ballast has brought the deletion costs up to date."""

import time
from collections import Counter
from functools import partial

from tests.support.waiting import eventually
from tests.twins import timers
from tests.twins.apps import EXCLUSIVE
from tests.twins.twin import note
from webhook.api.annotations import DELETION_COST


def await_costs(stage, twin, verb, name):
    app = twin.apps[name]
    if app.kind != "Deployment" or not twin.pods(name):
        return
    is_plain = app.spread and not app.group and app.extra in (None, "hostname", *EXCLUSIVE)
    if is_plain and twin.running(name) == len(twin.pods(name)):
        is_done = _are_in_order if verb == "scale" else _free_a_full_zone_first
        stage.await_leaders_work(partial(is_done, twin, name))
    else:  # The right costs are not known here, so Ballast gets the quiet that it waits for.
        eventually(
            lambda: time.monotonic() - max(twin.changed_at, stage.led_since) > timers.TO_REST
        )


def has_any_cost(twin):
    return any(_cost(pod) is not None for pod in twin.pods(*twin.apps))


def _cost(pod):
    return note(pod, DELETION_COST)


def _are_in_order(twin, name):
    pods = twin.pods(name)
    if len(pods) < 2 or len({pod.metadata.controller for pod in pods}) > 1:
        return True
    if None in map(_cost, pods):
        return False
    ranks = [(twin.node_of(pod)[:1], -int(_cost(pod)) or 1) for pod in pods]
    counts = Counter(zone for zone, _ in ranks)
    is_ranked = len(set(ranks)) == len(pods) and all(0 < n <= counts[zone] for zone, n in ranks)
    return is_ranked and _crowded_nodes_come_last(
        sorted(zip(ranks, map(twin.node_of, pods), strict=True))
    )


def _crowded_nodes_come_last(ranked):
    """Otherwise Ballast is about to swap some costs, and a scale-down could come between writes."""
    on_node, layers = Counter(), []
    for (zone, _), node in ranked:
        on_node[node] += 1
        layers.append((zone, on_node[node]))
    return layers == sorted(layers)


def _free_a_full_zone_first(twin, name):
    """Whether the costs have followed the nodes, for pods that take a node each."""
    app, out = twin.apps[name], twin.cordoned
    sizes = Counter(n[0] for n in twin.history.nodes if n not in out and n[0] not in twin.lost)
    smallest = min(sizes.values(), default=0)
    if app.extra not in EXCLUSIVE or smallest * len(sizes) > app.replicas:
        return True
    pods = [pod for pod in twin.pods(name) if sizes[twin.node_of(pod)[:1]] > smallest]
    last = [pod for pod in pods if _cost(pod) == "0"]
    return {twin.node_of(pod)[0] for pod in pods} == {twin.node_of(pod)[0] for pod in last}
