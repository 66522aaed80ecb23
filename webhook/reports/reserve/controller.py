"""Runs the ReservePolicies in two loops.

One loop sizes the reserves. That can take seconds, so it works on a fork of the view. Another loop
runs every second: it looks for outages, creates and deletes pause pods, and writes the statuses.
"""

import time
from collections.abc import Callable, Iterable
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
_RESYNC = 30.0  # Sizing runs this often anyway, for changes that move no pod.
# After a pass, sizing rests for ten times the CPU time that it took, but at most for 30 s.
_REST, _LONGEST_REST = 10, 30.0
_PATIENCE = 10.0  # A shorter shortfall, as during a quick drain, buys no node.


@dataclass
class _Tracked:
    """One generation of a policy."""

    policy: ReservePolicy
    outages: Outages
    sized: Sized
    has_status: bool
    written: Json = field(default_factory=dict)


class _Policies(dict[str, ReservePolicyObject]):
    """The policies that the watch has shown, by name."""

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
        """Forget everything, since another replica may act until this one leads again."""
        self._tracked, self._holding, self._seen = {}, None, ()
        self._gauges.show({})

    def size(self) -> None:
        tracked, now = list(self._tracked.values()), self._live.clock()
        with self._live as view:
            seen = _states(tracked), view.nodes.version
        is_edited = seen[:1] != self._seen[:1]
        is_due = seen != self._seen or now >= self._sized_at + _RESYNC
        if not (tracked and (is_edited or (is_due and now >= self._rests_until))):
            return
        self._seen, self._sized_at, began = seen, now, time.thread_time()
        fork = at_rest(self._live.fork(self._isolation))
        sized = {
            policy: size_policy(fork, policy, self._settings)
            for policy, down in seen[0]
            if not down
        }
        holding = holding_of(fork, {p: s for p, s in sized.items() if enforces(p, self._settings)})
        patience, last = min(_PATIENCE, self._settings.reserve_shrink_after), self._holding
        holding.asks_at = last.asks_at if last and last.new_nodes else now + patience
        # Meanwhile the lead may have been lost, a policy edited, or a domain lost.
        if self._seen is seen and seen[0] == _states(self._tracked.values()):
            self._holding = holding
            for each in tracked:
                each.sized = sized.get(each.policy, each.sized)
        rest = min(_REST * (time.thread_time() - began), _LONGEST_REST)
        self._rests_until = self._live.clock() + rest

    def keep(self) -> None:
        if self._pace.is_resting:
            return
        with self._pace.working():
            tracked = self._track()
            enforcing = [each for each in tracked if enforces(each.policy, self._settings)]
            down = [f"{e.policy.key}={name}" for e in enforcing for name in e.outages.since]
            policies = [each.policy for each in enforcing]
            self._keeper.step(policies, self._holding, is_frozen=bool(down))
            situations = {each.policy: self._situation(each, down) for each in tracked}
            self._gauges.show(situations)
            due = [e for e in tracked if e.sized.is_done or e.outages.since or not e.has_status]
            for each in self._isolation.in_turn(due, _name_of):
                with self._isolation.confine(_name_of(each)):
                    self._report(each, situations[each.policy])

    def _track(self) -> list[_Tracked]:
        tracked, before = {}, _states(self._tracked.values())
        for _, item in sorted(self._objects.copy().items()):
            policy = reserve_policy_of(item)
            each = tracked[policy] = self._tracked.get(policy) or self._begin(policy, item)
            was_down = each.outages.since
            with self._live as view:
                each.outages.look(view, each.sized.in_use)
            if was_down and not each.outages.since:  # The answer from before the outage is stale.
                each.sized = Sized(in_use=each.sized.in_use)
        if before != _states(tracked.values()):
            self._holding = None
        self._tracked = tracked
        return list(tracked.values())

    def _begin(self, policy: ReservePolicy, item: ReservePolicyObject) -> _Tracked:
        """Neither an edit nor a change of leader forgets a domain whose nodes have vanished."""
        for old in self._tracked.values():
            if (old.policy.uid, old.policy.key) == (policy.uid, policy.key):
                return _Tracked(policy, old.outages, Sized(in_use=old.sized.in_use), False)
        recorded = item.recorded_domains()
        outages, sized = Outages(policy.key, recorded), Sized(in_use=frozenset(recorded))
        return _Tracked(policy, outages, sized, item.has_status)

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
        if self._keeper.problem and not (down or each.policy.audit):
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
            each.written, each.has_status = status, True


def _states(tracked: Iterable[_Tracked]) -> list[tuple[ReservePolicy, dict[str, float]]]:
    """Each policy, with its domains that are down."""
    return [(each.policy, each.outages.since) for each in tracked]


def _name_of(each: _Tracked) -> ObjectName:
    return ObjectName(RESERVE_POLICIES.kind, "", each.policy.name)
