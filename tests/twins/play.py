"""Plays a history with and without Ballast, and compares the twins after every event."""

import contextlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from tests.support.waiting import eventually
from tests.twins.history import History
from tests.twins.moves import await_last_move
from tests.twins.twin import Twin

# Longer than a dead leader's Lease and a rescue together.
PATIENCE = 60
_COSTS_READY = {"scale": Twin.has_costs_in_order, "roll": Twin.frees_a_full_zone_first}


@dataclass
class Outcome:
    history: History
    faults: list[str] = field(default_factory=list)
    # Added up over every workload after every event.
    ballast: Counter = field(default_factory=Counter)
    stock: Counter = field(default_factory=Counter)


def play(stage, history):
    outcome = Outcome(history)
    ours, theirs = twins = [Twin(stage, history, with_ballast) for with_ballast in (True, False)]
    alike = set(ours.apps)  # Both twins have so far run the same number of their pods.
    stage.catch_up()
    try:
        with contextlib.ExitStack() as troubles:
            for index, (verb, *arguments) in enumerate([("start",), *history.events]):
                if verb in ("refuse", "lag", "leader"):
                    troubles.enter_context(_trouble(stage, twins, verb, *arguments))
                    continue
                before = [{name: twin.by_zone(name) for name in twin.apps} for twin in twins]
                old_pins = {name: ours.pins(name) for name in ours.apps}
                faults = partial(_faults, ours, theirs, verb, before, old_pins)
                try:
                    if verb in _COSTS_READY and ours.apps[arguments[0]].kind == "Deployment":
                        stage.await_leaders_work(partial(_COSTS_READY[verb], ours, arguments[0]))
                    for twin in twins:
                        getattr(twin, verb)(*arguments)
                    eventually(faults, [], timeout=PATIENCE)
                    troubles.close()
                    if history.rebalanced:
                        await_last_move(stage, ours)
                        eventually(faults, [], timeout=PATIENCE)
                except AssertionError as error:
                    states = "; ".join(map(_describe, twins))
                    outcome.faults.append(f"after event {index}, {verb}: {error}; {states}")
                    break
                alike = {n for n in alike if _available(ours, n) == _available(theirs, n)}
                outcome.ballast.update(_figures(ours, before[0], alike))
                outcome.stock.update(_figures(theirs, before[1], alike))
    finally:
        for twin in twins:
            twin.remove()
    return outcome


def play_all(stage, histories, at_once=4):
    with ThreadPoolExecutor(at_once) as pool:
        yield from pool.map(lambda history: play(stage, history), histories)


def shrink(stage, history):
    """The history with every event and workload left out that it fails without."""
    while True:
        failing = (each for each in play_all(stage, history.smaller()) if each.faults)
        if (found := next(failing, None)) is None:
            return history
        history = found.history


@contextlib.contextmanager
def _trouble(stage, twins, verb, how=None):
    if verb == "lag":
        with stage.lagging(how):
            yield
    elif verb == "leader":
        with ThreadPoolExecutor(1) as pool:
            change = pool.submit(stage.change_leader, how)
            yield
            change.result()
    else:
        for twin in twins:
            twin.set_refusing(True)
        yield
        for twin in twins:
            twin.set_refusing(False)


def _faults(ours, theirs, verb, before, old_pins):
    if unsettled := ours.unsettled() + theirs.unsettled():
        return [f"{name} has not settled" for name in unsettled]
    faults = []
    for name, app in ours.apps.items():
        if theirs.has_any_cost(name):
            faults.append(f"{name} has deletion costs in the twin without Ballast")
        lead = _available(ours, name) - _available(theirs, name)
        # Two runs never pack their nodes alike, so the pin is to blame only if the scheduler has a
        # node for the same pod without it.
        if lead < 0 and ours.would_run_unpinned(name):
            faults.append(f"{name} has a Pending pod that would run with no pin")
        # Where stock keeps maxSkew only by leaving pods Pending, Ballast runs them on purpose.
        is_kept = not _breaks_max_skew(theirs, name, before[1][name]) and lead <= 0
        is_worse = _skew(ours, ours.by_zone(name)) > _skew(theirs, theirs.by_zone(name))
        # Ballast acts by costs and pins. The rest is chance, such as how many pods a drain takes.
        is_to_blame = verb == "scale" or _pinned_too_many(ours, name, old_pins[name])
        if is_kept and is_worse and is_to_blame and _breaks_max_skew(ours, name, before[0][name]):
            faults.append(f"{name} breaks its hard constraint")
        nodes = {ours.node_of(pod) for pod in ours.pods(name)}
        could_go_anywhere = app.spread != "hard" and not app.extra
        if could_go_anywhere and _has_alone(ours, nodes & ours.preempted() - theirs.preempted()):
            faults.append(f"{name} preempted a pod that stock leaves running")
    return faults


def _pinned_too_many(twin, name, old_pins):
    """Whether the last pod to join a zone that is beyond maxSkew came with a new pin.

    Any other pod is the scheduler's choice, as it would be without Ballast.
    """
    counts, pins = twin.by_zone(name), twin.pins(name)
    least = min((counts[zone] for zone in twin.open_zones()), default=0)
    uids = ((pod, pod.metadata.uid) for pod in twin.pods(name))  # In order of creation.
    last = {twin.node_of(pod)[:1] or pins.get(uid): uid for pod, uid in uids}
    new = pins.keys() - old_pins.keys()
    return any(counts[zone] > least + 1 and uid in new for zone, uid in last.items())


def _has_alone(twin, nodes):
    """Whether one of these nodes has no pod that a hard rule could have sent there."""
    bound = [app for app in twin.apps.values() if app.spread == "hard" or app.extra]
    return bool(nodes - {twin.node_of(pod) for app in bound for pod in twin.pods(app.name)})


def _available(twin, name):
    return min(twin.running(name), twin.apps[name].replicas)


def _skew(twin, counts):
    pods = [counts[zone] for zone in twin.open_zones()] or [0]
    return max(pods) - min(pods)


def _breaks_max_skew(twin, name, before):
    """A zone that returns is empty, and no one is to blame for that."""
    is_hard = twin.apps[name].spread == "hard"
    return is_hard and _skew(twin, twin.by_zone(name)) > max(1, _skew(twin, before))


def _figures(twin, before, alike):
    return {
        "skew": sum(_skew(twin, twin.by_zone(name)) for name in twin.apps),
        "skew, of as many pods": sum(_skew(twin, twin.by_zone(name)) for name in alike),
        "broken": sum(_breaks_max_skew(twin, name, before[name]) for name in twin.apps),
        "missing": sum(app.replicas - _available(twin, name) for name, app in twin.apps.items()),
        "preempted": len(twin.preempted()),
    }


def _describe(twin):
    def place(pod):
        notes = pod.metadata.annotations or {}
        pin = list(pod.spec.node_selector.values())[1:]
        return f"{twin.node_of(pod) or pin}:{notes.get('kubeballast.io/reason', '')}"

    return str({name: sorted(map(place, twin.pods(name))) for name in twin.apps})
