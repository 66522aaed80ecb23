"""Plays a history with and without Ballast, and again until the judge has its verdicts."""

import contextlib
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field

from tests.support.waiting import eventually
from tests.twins import judge, timers
from tests.twins.costs import await_costs, has_any_cost
from tests.twins.history import History
from tests.twins.judge import Finding, Kind, Subject, Verdict
from tests.twins.moves import await_last_move
from tests.twins.records import READY, ZONE, Moment
from tests.twins.twin import Twin, note
from webhook.api.annotations import PIN, REASON

# For one step: a dead leader's Lease, and a few waits for a move.
PATIENCE = 60 + 3 * timers.TO_STRAIGHTEN
_QUEUEING = 0.8  # A pod is created within this of the last, even if its admission waits.


@dataclass
class Outcome:
    history: History
    moments: list[Moment] = field(default_factory=list)
    places: list[str] = field(default_factory=list)  # For people: each step's pods, with reasons.
    findings: list[Finding] = field(default_factory=list)
    replays: list["Outcome"] = field(default_factory=list)
    seconds: float = 0.0
    # Added up over every workload after every step of the first play.
    ballast: Counter = field(default_factory=Counter)
    stock: Counter = field(default_factory=Counter)

    @property
    def faults(self):
        return [self.describe(each) for each in self.findings if each.verdict is Verdict.FAULT]

    def describe(self, finding):
        troubles, events = self.history.steps[finding.step]
        step = ", ".join(" ".join(map(str, each)) for each in troubles + events)
        subject = " ".join(filter(None, finding.subject))
        where = [self, *self.replays][finding.play].places[finding.step]
        return f"{subject} after step {finding.step} ({step}): {finding.grounds}\n{where}"


def play(stage, history, replays_at_once=3):
    """One fault fails a history, so the suspicions that are open by then stay open."""
    outcome = _play_once(stage, history, history.steps)
    plays = [outcome]
    while True:
        findings = judge.judge(*(each.moments for each in plays))
        open_steps = [each.step for each in findings if each.verdict is Verdict.SUSPECT]
        stuck = [f._replace(play=n) for n, each in enumerate(plays) for f in each.findings]
        if not open_steps or stuck or any(each.verdict is Verdict.FAULT for each in findings):
            outcome.findings, outcome.replays = findings + stuck[:1], plays[1:]
            return outcome
        steps = [history.steps[: max(open_steps) + 1]] * replays_at_once
        with ThreadPoolExecutor(len(steps)) as pool:
            plays += pool.map(lambda each: _play_once(stage, history, each), steps)


def play_all(stage, histories):
    """Each outcome as soon as it is known. A history that is replayed takes many minutes."""
    with ThreadPoolExecutor(stage.at_once) as pool:
        for done in as_completed([pool.submit(play, stage, each) for each in histories]):
            yield done.result()


def shrink(stage, history):
    """The history with every event and workload left out that it fails without."""
    while True:
        failing = (each for each in play_all(stage, history.smaller()) if each.faults)
        if (found := next(failing, None)) is None:
            return history
        history = found.history


def _play_once(stage, history, steps):
    """Its only finding is that the twins did not come to rest."""
    outcome = Outcome(history)
    with stage.places, contextlib.ExitStack() as cleanup:
        began = time.monotonic()
        ours, theirs = twins = [Twin(stage, history, with_it) for with_it in (True, False)]
        for twin in twins:
            cleanup.callback(twin.remove)
        stage.catch_up()
        outcome.moments.append(Moment(ours.state(), theirs.state()))
        for index, (troubles, events) in enumerate(steps):
            try:
                outcome.moments.append(_step(stage, twins, outcome.moments, troubles, events))
            except AssertionError as error:
                restless = Finding(index, Subject(Kind.RESTLESS), Verdict.FAULT, str(error))
                outcome.findings.append(restless)
                break
            finally:
                outcome.places.append("\n".join(map(_describe, ("Ballast", "stock"), twins)))
            assert not has_any_cost(theirs), "Ballast has touched the twin that is without it"
            _add_figures(outcome, ours)
        if history.evicts:
            outcome.ballast["gaps"], outcome.stock["gaps"] = ours.gaps, theirs.gaps
        outcome.seconds = time.monotonic() - began
    return outcome


def _step(stage, twins, moments, troubles, events):
    ours = twins[0]
    for verb, *arguments in events:
        if verb in ("scale", "roll"):
            await_costs(stage, ours, verb, arguments[0])
    was_blind = bool({("refuse",), ("leader", "kill"), ("leader", "freeze")} & set(troubles))
    with contextlib.ExitStack() as until_rest:
        with contextlib.ExitStack() as until_queued:
            for verb, *how in troubles:
                stack = until_queued if verb == "scheduler" else until_rest
                stack.enter_context(_trouble(stage, twins, verb, *how))
            # Ballast's twin goes first, or Ballast would leave room for the other's queued pods.
            for twin in twins:
                for verb, *arguments in events:
                    getattr(twin, verb)(*arguments)
                    if any(each[0] == "scheduler" for each in troubles):
                        _await_queueing(twin)
        eventually(lambda: ours.unsettled() + twins[1].unsettled(), [], timeout=PATIENCE)
    if events[-1][0] in ("regain", "recover"):
        stage.catch_up()  # Nobody can know that a zone is back before the news arrives.
    if ours.history.rebalanced:
        await_last_move(stage, ours)
    return _at_rest(stage, twins, moments, was_blind)


def _await_queueing(twin):
    began = time.monotonic()
    eventually(lambda: time.monotonic() - max(began, twin.changed_at) > _QUEUEING)


def _at_rest(stage, twins, moments, was_blind):
    """A twin that looks worse gets the time that Ballast's timers need to put it right."""
    began, earlier = time.monotonic(), (judge.measures(moments) or [{}])[-1]
    proved = {each.subject for each in judge.judge(moments) if each.verdict is Verdict.FAULT}

    def rested():
        now = Moment(*(twin.state() for twin in twins), was_blind)
        if any(twin.unsettled() for twin in twins):
            return None
        doubts = judge.suspicions(judge.measures([*moments, now])[-1])
        new = (each for each in doubts.keys() - proved if doubts[each] != earlier.get(each))
        waits = [_wait_for(each.kind, doubts[each]) for each in new]
        for state in (now.ballast, now.stock):
            if any(pod.node is None for pod in state.pods):
                is_stranded = any(map(state.stranded, state.workloads.values()))
                waits.append(timers.TO_RESCUE if is_stranded else _QUEUEING)
        wait = max(waits, default=0)
        due = [max(began, *(twin.changed_at for twin in twins)) + wait]
        due += [stage.scheduling_since() + min(wait, timers.TO_REST)] if wait else []
        due += [stage.led_since + wait] if wait > timers.TO_REST else []
        return now if time.monotonic() >= max(due) else None

    # Other histories' troubles can prolong the wait, so only the twins' own unrest has a limit.
    while not (now := rested()):
        if time.monotonic() > began + PATIENCE:
            for twin in twins:
                assert twin.changed_at < began + PATIENCE, "pods kept coming and going"
                assert not twin.unsettled(), f"{twin.unsettled()} did not settle"
        time.sleep(0.2)
    return now


def _wait_for(kind, measure):
    if kind is Kind.HARD and measure.breach != judge.OVERFILLED:
        return timers.TO_STRAIGHTEN
    return timers.TO_RESCUE if kind is Kind.PENDING else timers.TO_REST


@contextlib.contextmanager
def _trouble(stage, twins, verb, how=None):
    if verb == "lag":
        with stage.lagging(how):
            yield
    elif verb == "scheduler":
        with stage.scheduler_held(how):
            yield
    elif verb == "leader":
        with ThreadPoolExecutor(1) as pool:
            change = pool.submit(stage.upset_leader, how, begun := threading.Event())
            begun.wait()
            yield
            change.result()
    else:
        for twin in twins:
            twin.set_refusing(True)
        yield
        for twin in twins:
            twin.set_refusing(False)


def _add_figures(outcome, ours):
    """The judge does not read these. Its standards, applied to stock, check the judge itself."""
    swapped = [Moment(each.stock, each.ballast, was_blind=True) for each in outcome.moments]
    for figures, moments in ((outcome.ballast, outcome.moments), (outcome.stock, swapped)):
        state, taken = moments[-1].ballast, judge.measures(moments)[-1]
        figures["standards broken"] += sum(bool(each.breach) for each in taken.values())
        figures["broken"] += sum(bool(m.ballast) for s, m in taken.items() if s.kind is Kind.HARD)
        figures["preempted"] = len(state.victims)
        zones = {node.domains[ZONE] for node in state.nodes if node.health == READY}
        for workload in state.workloads.values():
            counts = Counter(pod.node[0] for pod in state.pods_of(workload.name) if pod.node)
            pods = [counts[zone] for zone in zones] or [0]
            figures["skew"] += max(pods) - min(pods)
            figures["missing"] += state.not_running(workload)
            figures["pods"] += len(state.pods_of(workload.name))
    outcome.ballast["pinned"] += sum(bool(note(pod, PIN)) for pod in ours.pods(*ours.apps))


def _describe(title, twin):
    def places(name):
        found = Counter((twin.node_of(p) or "Pending", note(p, REASON)) for p in twin.pods(name))
        each = (f"{node}{f'({why})' if why else ''}*{n}" for (node, why), n in found.items())
        return " ".join(sorted(each)).replace("*1 ", " ").removesuffix("*1")

    return f"    {title}: " + "; ".join(f"{name} {places(name)}" for name in twin.apps)
