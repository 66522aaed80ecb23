"""What each controller does to reach a new size or a new template.

Each `advance` goes as far as it can now. Another workload may then free the room that this one
waits for.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from itertools import chain, count, islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from webhook.api.selectors import HOSTNAME, ZONE
from webhook.cluster.budgets import scaled
from webhook.cluster.pod_record import PodRecord
from webhook.inputs.rollouts import Strategy
from webhook.kube.isolation import ObjectName
from webhook.reports.rollouts.pod_factory import PodFactory
from webhook.reports.rollouts.stage import Setback, Stage
from webhook.scheduling import evaluate


class Goal(NamedTuple):
    """The state that a workload's manifest asks for."""

    name: ObjectName
    size: int
    running: list[PodRecord]  # Its pods before the change, Pending ones included.
    current: PodFactory  # Makes more pods like the running ones.
    next: PodFactory | None = None  # None if the template stays.
    strategy: Strategy = Strategy()
    in_order: bool = False
    first_ordinal: int = 0
    # The replacement of each pod, for pods that keep their names and volumes.
    successors: Sequence[PodRecord] = ()

    @property
    def replaces_in_turn(self) -> bool:
        return bool(self.name.kind == "StatefulSet" or self.current.claims or self.successors)


class RolloutPace(NamedTuple):
    surge: int
    unavailable: int

    @classmethod
    def of(cls, strategy: Strategy, size: int) -> "RolloutPace":
        if strategy.type == "Recreate":
            return cls(0, size)
        limits = strategy.rolling_update.max_surge, strategy.rolling_update.max_unavailable
        surge, unavailable = ("25%" if each is None else each for each in limits)
        surge = scaled(surge, size, round_up=True)
        return cls(surge, max(scaled(unavailable, size, round_up=False), int(not surge)))


class Reconciler(ABC):
    def __init__(self, stage: Stage, goal: Goal) -> None:
        self.stage, self.goal = stage, goal
        self.old = [each for each in goal.running if each.node]
        self.new: list[PodRecord] = []
        self.setback: Setback | None = None  # What the controller is waiting for.
        for pod in goal.running:
            if not pod.node:  # A Pending pod is created again, so that it sees the changed cluster.
                stage.stop(pod)

    @abstractmethod
    def advance(self) -> None: ...

    @property
    def size(self) -> int:
        return self.goal.size

    @property
    def is_stalled(self) -> bool:
        """Whether pods of the old template stay, or none of the new one can run."""
        return bool(self.goal.next and self.goal.running and self.setback and self._is_unfinished)

    @property
    def _is_unfinished(self) -> bool:
        return bool(self.old) or not self.new

    @property
    def short(self) -> int:
        return max(0, self.size - len(self.old) - len(self.new))

    def _start(self, pod: PodRecord, among: list[PodRecord]) -> bool:
        result = self.stage.start(pod, among)
        if isinstance(result, Setback):
            self.setback = result
            return False
        among.append(result)
        return True


class Replicated(Reconciler):
    """A Deployment, and whatever else keeps a number of interchangeable pods."""

    def __init__(self, stage: Stage, goal: Goal) -> None:
        super().__init__(stage, goal)
        self._pace, self._made = RolloutPace.of(goal.strategy, goal.size), 0
        self._stop_old(len(self.old) - goal.size)

    def advance(self) -> None:
        while self.step():
            pass

    def step(self) -> bool:
        """Start the pods that the strategy allows, then stop some. Returns whether any stopped."""
        goal, pace, before, self.setback = self.goal, self._pace, len(self.old), None
        if goal.next is None:
            self._grow(goal.current, self.old, goal.size)
            return False
        self._grow(goal.next, self.new, min(goal.size, goal.size + pace.surge - before))
        self._stop_old(before + len(self.new) - max(0, goal.size - pace.unavailable))
        return len(self.old) < before

    def _grow(self, factory: PodFactory, pods: list[PodRecord], size: int) -> None:
        name = self.goal.name
        while len(pods) < size:
            self._made += 1
            own = name.name if name.kind == "Pod" else f"{name.name}-new{self._made}"
            if not self._start(factory.make(own), pods):
                return

    def _stop_old(self, surplus: int) -> None:
        if surplus > 0 and self.old:
            self.old.sort(key=self._order_of_leaving().__getitem__)
            for pod in self.old[:surplus]:
                self.stage.stop(pod)
            del self.old[:surplus]

    def _order_of_leaving(self) -> dict[PodRecord, tuple[object, ...]]:
        """The order in which a ReplicaSet deletes pods.

        A ReplicaSet ignores zones, so ties are broken in the way that empties a zone.
        """
        nodes, pods = self.stage.view.nodes, self.old
        zone = {p: node.labels.get(ZONE, "") if (node := nodes.get(p.node)) else "" for p in pods}
        on_node, in_zone = Counter(pod.node for pod in pods), Counter(zone.values())
        decision = self.stage.decision(pods[0].replacement())
        is_kept_even = decision is not None and any(rule.key == ZONE for rule in decision.rules)
        order: dict[PodRecord, tuple[object, ...]] = {}
        seen = Counter[str]()
        for pod in pods:
            seen[zone[pod]] += 1
            own = -seen[zone[pod]] if is_kept_even else 0
            cost = next(e for e in (pod.foreign_cost, pod.deletion_cost, own) if e is not None)
            order[pod] = pod.ready, cost, -on_node[pod.node], in_zone[zone[pod]], zone[pod]
        return order


class Stateful(Reconciler):
    """A StatefulSet, or an operator that behaves like one.

    It creates the missing pods, and then replaces the others one at a time, from the last down.
    """

    def __init__(self, stage: Stage, goal: Goal) -> None:
        super().__init__(stage, goal)
        self._successors = {each.name: each for each in goal.successors}
        numbered = (f"{goal.name.name}-{each}" for each in count(goal.first_ordinal))
        names = chain(self._successors, (each for each in numbered if each not in self._successors))
        self._places = {name: place for place, name in enumerate(islice(names, goal.size))}
        self._is_replacing = False
        for pod in [each for each in self.old if each.name not in self._places]:
            stage.stop(pod)
            self.old.remove(pod)

    @property
    def _is_unfinished(self) -> bool:
        return self._is_replacing or bool(self._outdated())

    def advance(self) -> None:
        self.setback = None
        while self._fill_gaps() and (outdated := self._outdated()):
            self._is_replacing = True
            pod = max(outdated, key=lambda each: self._places[each.name])
            self.stage.stop(pod)
            self.old.remove(pod)

    def _next_for(self, name: str) -> PodFactory | None:
        is_held_back = self._places[name] < self.goal.strategy.rolling_update.partition
        return None if is_held_back else self.goal.next

    def _outdated(self) -> list[PodRecord]:
        return [each for each in self.old if self._next_for(each.name)]

    def _fill_gaps(self) -> bool:
        """Create the missing pods. Returns whether every pod then runs."""
        goal, claims = self.goal, self.stage.view.storage.claims
        present = {each.name for each in (*self.old, *self.new)}
        for name in (each for each in self._places if each not in present):
            factory = self._next_for(name) or goal.current
            pod = self._successors.get(name) or factory.make(name)
            fresh = [
                (claim, request)
                for claim, (_, request) in zip(pod.claims, factory.claims, strict=False)
                if claims.find(pod.namespace, claim) is None
            ]
            if refused := next(filter(None, (self.stage.add_claim(pod, *e) for e in fresh)), None):
                self.setback = refused
                break
            among = [*self.old, *self.new]
            if self._start(pod, among):
                (self.new if self._next_for(name) else self.old).append(among[-1])
            # The later pods would do no better.
            elif goal.in_order or len(fresh) == len(factory.claims):
                break
        return self.setback is None


class Daemon(Reconciler):
    """A DaemonSet: one pod on each allowed node. Nodes do not compete, so all change at once."""

    def __init__(self, stage: Stage, goal: Goal) -> None:
        super().__init__(stage, goal)
        self._factory = goal.next or goal.current
        # With no owner, this copy is not kept off the nodes that have a pod of the old template.
        pod = self._factory.pod
        self._ownerless = replace(pod, identity=replace(pod.identity, owner=None))
        self._wanted = evaluate(stage.view, self._ownerless).eligible()
        self._surges = goal.strategy.rolling_update.max_surge not in (None, 0, "0", "0%")

    @property
    def size(self) -> int:
        return int(self._wanted.sum())

    @property
    def _is_unfinished(self) -> bool:
        return True

    def advance(self) -> None:
        stage, nodes, self.setback = self.stage, self.stage.view.nodes, None
        if self.goal.next and not self._surges:
            self._stop(self.old)
        done = {pod.node for pod in (self.new if self.goal.next else self.old + self.new)}
        passing = evaluate(stage.view, self._ownerless).passing()
        for row in (each for each in np.flatnonzero(self._wanted) if nodes.names[each] not in done):
            node = nodes.records[row]
            assert node
            pod = self._factory.make(f"{self.goal.name.name}-{node.name}")
            pod = replace(pod, pin=((HOSTNAME, node.labels.get(HOSTNAME, "")),))
            result = stage.refusal(pod) or (
                stage.bind(pod, row) if passing[row] else stage.force(pod)
            )
            if isinstance(result, Setback):
                self.setback = result
            else:
                self.new.append(result)
        if self.goal.next:
            waiting = {nodes.names[row] for row in np.flatnonzero(self._wanted)}
            waiting -= {pod.node for pod in self.new}
            self._stop([pod for pod in self.old if pod.node not in waiting])

    def _stop(self, pods: list[PodRecord]) -> None:
        for pod in pods:
            self.stage.stop(pod)
        gone = {pod.name for pod in pods}
        self.old = [pod for pod in self.old if pod.name not in gone]


def reconciler_of(stage: Stage, goal: Goal) -> Reconciler:
    if goal.replaces_in_turn:
        return Stateful(stage, goal)
    return Daemon(stage, goal) if goal.name.kind == "DaemonSet" else Replicated(stage, goal)
