"""Runs the ReservePolicies in two loops.

Sizing can take seconds, and works on a fork. The other loop looks every second for an outage and
for pods that the reserve is in the way of, keeps the pause pods, and writes the statuses.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

from webhook.api.objects import Metadata
from webhook.api.reserve_policy import ReservePolicy, ReservePolicyObject, reserve_policy_of
from webhook.api.settings import Settings
from webhook.capacity.reserve.changes import Holding
from webhook.capacity.reserve.keeper import Keeper
from webhook.cluster.live import LiveView
from webhook.cluster.reserve_pods import held_by_node, total
from webhook.kube.client import Client, Json
from webhook.kube.isolation import Isolation, ObjectName
from webhook.kube.resources import RESERVE_POLICIES
from webhook.kube.status import keep_times, write_status
from webhook.kube.watch import Watch
from webhook.reports.reserve.outages import Outages
from webhook.reports.reserve.passes import Sized, enforces, holding_of, size_policy
from webhook.reports.reserve.status import Gauges, Hindrance, Situation, status_of
from webhook.reports.whatif.assessment import at_rest
from webhook.runtime.pace import Pace
from webhook.runtime.supervisor import Supervisor

_PERIOD = 1.0
_RESYNC = 30.0  # For changes that move no pod, such as a new annotation.
_REST, _LONGEST_REST = 10, 30.0  # After sizing: times its CPU, and seconds.
_PATIENCE = 10.0  # A shortfall must last so long to buy a node. Most drains of a node are over.


@dataclass
class _Tracked:
    """One generation of a policy."""

    policy: ReservePolicy
    outages: Outages
    sized: Sized = field(default_factory=Sized)
    written: Json = field(default_factory=dict)


class _Policies(dict[str, ReservePolicyObject]):
    """What the watch has shown, by name."""

    def begin_list(self) -> None:
        self._unlisted = set(self)

    def put(self, item: ReservePolicyObject) -> None:
        self._unlisted.discard(item.metadata.name)
        self[item.metadata.name] = item

    def remove(self, metadata: Metadata) -> None:
        self.pop(metadata.name, None)

    def end_list(self) -> None:
        for name in self._unlisted:
            self.pop(name, None)


class Reserves:
    def __init__(self, client: Client, live: LiveView, settings: Settings) -> None:
        self._client, self._live, self._settings = client, live, settings
        self._objects = _Policies()
        self._watch = Watch(
            client, RESERVE_POLICIES, ReservePolicyObject, self._objects, optional=True
        )
        self._keeper, self._gauges = Keeper(client, live, settings), Gauges()
        self._isolation, self._pace = Isolation("reserve-status", live.clock), Pace(_REST)
        # Each loop replaces these whole, so the other needs no lock to read them.
        self._tracked: dict[ReservePolicy, _Tracked] = {}
        self._holding: Holding | None = None
        self._seen: tuple[object, ...] = ()
        self._sized_at = self._rests_until = -inf

    def start(self, supervisor: Supervisor, leads: Callable[[], bool]) -> None:
        def may_act() -> bool:
            return leads() and self._watch.fresh

        supervisor.spawn("watch-reservepolicies", self._watch.run)
        supervisor.every_while(may_act, "reserve-sizing", _PERIOD, self.size)
        supervisor.every_while(may_act, "reserve", _PERIOD, self.keep, self.pause)

    def pause(self) -> None:
        """Another replica may act meanwhile."""
        self._tracked, self._holding, self._seen = {}, None, ()
        self._gauges.show({})

    def size(self) -> None:
        tracked, now = list(self._tracked.values()), self._live.clock()
        with self._live as view:
            seen = [(each.policy, each.outages.since) for each in tracked], view.nodes.version
        is_edited = seen[:1] != self._seen[:1]
        is_due = seen != self._seen or now >= self._sized_at + _RESYNC
        if not (tracked and (is_edited or (is_due and now >= self._rests_until))):
            return
        self._seen, self._sized_at, began = seen, now, time.thread_time()
        fork = at_rest(self._live.fork(self._isolation))
        results = [
            each.sized if each.outages.since else size_policy(fork, each.policy, self._settings)
            for each in tracked
        ]
        pairs = zip((each.policy for each in tracked), results, strict=True)
        holding = holding_of(fork, (p for p in pairs if enforces(p[0], self._settings)))
        patience = min(_PATIENCE, self._settings.reserve_shrink_after)
        last = self._holding
        holding.asks_at = last.asks_at if last and last.new_nodes else now + patience
        if self._seen is seen:  # Otherwise the lead was lost meanwhile.
            self._holding = None if any(each.outages.since for each in tracked) else holding
            for each, sized in zip(tracked, results, strict=True):
                each.sized = sized
        rest = min(_REST * (time.thread_time() - began), _LONGEST_REST)
        self._rests_until = self._live.clock() + rest

    def keep(self) -> None:
        if self._pace.is_resting:
            return
        with self._pace.working():
            tracked = self._track()
            enforcing = [each for each in tracked if enforces(each.policy, self._settings)]
            down = [f"{e.policy.key}={name}" for e in tracked for name in e.outages.since]
            if down:  # What was worked out before says nothing of the cluster afterwards.
                self._holding = None
            policies = [each.policy for each in enforcing]
            self._keeper.step(policies, self._holding, is_frozen=bool(down))
            situations = {each.policy: self._situation(each, down) for each in tracked}
            self._gauges.show(situations)
            for each in self._isolation.in_turn(tracked, _name_of):
                with self._isolation.confine(_name_of(each)):
                    self._report(each, situations[each.policy])

    def _track(self) -> list[_Tracked]:
        tracked = {}
        for _, item in sorted(self._objects.copy().items()):
            policy = reserve_policy_of(item)
            known = self._tracked.get(policy)
            each = known or _Tracked(policy, Outages(policy.key, item.recorded_outages()))
            with self._live as view:
                each.outages.look(view, each.sized.in_use)
            tracked[policy] = each
        if self._tracked.keys() - tracked.keys():
            self._holding = None
        self._tracked = tracked
        return list(tracked.values())

    def _situation(self, each: _Tracked, down: list[str]) -> Situation:
        sized, by_node = each.sized, held_by_node(self._keeper.pods())
        with self._live as view:
            nodes, has_autoscaler = view.nodes.records.copy(), view.autoscalers.is_present
        rooms: dict[str, list[dict[str, int]]] = {}
        for node in nodes:
            if node and node.name in by_node:
                rooms.setdefault(node.labels.get(each.policy.key, ""), []).append(
                    by_node[node.name]
                )
        hindrance = sized.fault
        if not enforces(each.policy, self._settings):
            hindrance = Hindrance("Audit", "nothing is held unless Ballast and the policy enforce")
        elif down:
            hindrance = Hindrance("Outage", f"no node is asked for until {down[0]} is back")
        elif self._keeper.problem:
            hindrance = Hindrance("WriteFailed", self._keeper.problem)
        return Situation(
            answer=sized.answer,
            fault=sized.fault,
            hindrance=hindrance,
            down=each.outages.since,
            held={domain: total(own) for domain, own in rooms.items()},
            unheld=sorted(sized.rooms.on_nodes.keys() - by_node.keys()),
            has_autoscaler=has_autoscaler,
        )

    def _report(self, each: _Tracked, situation: Situation) -> None:
        status = status_of(each.policy, self._live.clock(), situation)
        keep_times(status, each.written)
        if status != each.written:
            write_status(self._client, RESERVE_POLICIES, each.policy.name, status)
            each.written = status


def _name_of(each: _Tracked) -> ObjectName:
    return ObjectName(RESERVE_POLICIES.kind, "", each.policy.name)
