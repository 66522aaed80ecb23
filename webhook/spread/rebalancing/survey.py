"""Goes over every workload, a little at a time: reports what Audit would move, and what is due."""

import time
from collections import Counter
from collections.abc import Iterator

from webhook.api.settings import Mode, Settings
from webhook.cluster.live import LiveView
from webhook.cluster.pod_identity import Owner
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import Isolation
from webhook.spread.rebalancing.events import (
    PLANNED,
    SKIPPED,
    Announcer,
    describe_plan,
    subject_of,
)
from webhook.spread.rebalancing.halts import Halt, HaltReason
from webhook.spread.rebalancing.pacing import Pacing
from webhook.spread.rebalancing.planning import WorkloadPlan, plan_in_steps
from webhook.spread.rebalancing.skips import SkipReason
from webhook.spread.workloads import WorkloadName

# The seconds that one step may spend on planning, so that admissions keep most of the CPU.
_STEP_TIME = 0.025
# After a pass, the survey rests for this multiple of the pass's CPU time, within these limits.
_REST, _SHORTEST_REST, _LONGEST_REST = 30, 0.5, 300.0
# The API server keeps an Event for an hour.
_SAY_AGAIN = 3600.0


class SkewSurvey:
    def __init__(
        self, live: LiveView, settings: Settings, pacing: Pacing, announcer: Announcer
    ) -> None:
        self._live, self._settings = live, settings
        self._pacing, self._announcer = pacing, announcer
        self.due: dict[WorkloadName, Owner] = {}  # The Starter takes workloads from here.
        self._isolation = Isolation("rebalance")
        self._halt: Halt | None = None
        self._pass: Iterator[None] | None = None
        self._cpu_spent = self._rests_until = 0.0
        self._last_events: dict[WorkloadName, tuple[str, float]] = {}

    def pause(self) -> None:
        self._pass = None
        self.due.clear()
        PLANNED.clear()
        SKIPPED.clear()

    def step(self, halt: Halt | None) -> None:
        self._halt, started = halt, time.monotonic()
        if started < self._rests_until:
            return
        self._pass = self._pass or self._go_over(self._live.fork(self._isolation))
        cpu = time.thread_time()
        is_cut_short = any(time.monotonic() > started + _STEP_TIME for _ in self._pass)
        self._cpu_spent += time.thread_time() - cpu
        if not is_cut_short:
            rest = min(max(_REST * self._cpu_spent, _SHORTEST_REST), _LONGEST_REST)
            self._pass, self._cpu_spent, self._rests_until = None, 0.0, time.monotonic() + rest

    def _go_over(self, fork: ClusterView) -> Iterator[None]:
        skewed, moves, skipped = set(), Counter[Mode](), Counter[SkipReason]()
        for number, planned in enumerate(plan_in_steps(fork, self._settings), 1):
            fork.trim_caches(number)
            if planned:
                skewed.add(name := planned.workload.name)
                with self._isolation.confine(name.object_name):
                    self._pacing.see_skewed(name, fork.clock())
                    if planned.moves:
                        moves[planned.terms(self._settings).mode] += len(planned.moves)
                        self._offer(fork, planned)
                    if planned.skip:
                        skipped[planned.skip.reason] += 1
            yield
        fork.pods.dismantle()
        self._pacing.forget_all_but(skewed, fork.clock())
        self._last_events = {
            name: said for name, said in self._last_events.items() if name in skewed
        }
        for mode in (Mode.AUDIT, Mode.ENFORCE):
            PLANNED.labels(mode).set(moves[mode])
        for reason in SkipReason:
            SKIPPED.labels(reason).set(skipped[reason])

    def _offer(self, fork: ClusterView, planned: WorkloadPlan) -> None:
        workload, now = planned.workload, fork.clock()
        mode, after, _ = planned.terms(self._settings)
        if not (workload.owner and self._pacing.is_due(planned, fork.nodes, after, now)):
            return
        if mode is Mode.AUDIT:
            reason, message = "WouldRebalance", f"Would move {describe_plan(planned)}"
        elif self._halt and self._halt.reason is HaltReason.MISSING_RIGHTS:
            reason, message = "CannotRebalance", self._halt.message
        else:
            self.due[workload.name] = workload.owner
            return
        said, when = self._last_events.get(workload.name, ("", 0.0))
        if message != said or now > when + _SAY_AGAIN:
            self._last_events[workload.name] = message, now
            subject, is_warning = subject_of(fork, workload), mode is Mode.ENFORCE
            self._announcer.say(workload.namespace, subject, reason, message, is_warning)
