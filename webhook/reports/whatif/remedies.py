"""A remedy for each workload that does not recover. Each is played through before it is offered.

They are tried all together, as they would be applied: the changes that no node can stand in for,
then more nodes, and last the changes that give up a rule.
"""

from collections.abc import Collection, Iterable
from functools import partial
from itertools import chain

from msgspec.structs import replace

from webhook.api.settings import Settings
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.whatif import new_nodes, template_changes
from webhook.reports.whatif.answer import NewNodes, Remedy
from webhook.reports.whatif.displacement import (
    Displacement,
    WorkloadKey,
    replacement_of,
    workload_of,
)
from webhook.reports.whatif.new_nodes import Order
from webhook.reports.whatif.outcomes import Headcounts, Outcome
from webhook.reports.whatif.staying_up import remedies_for_downtime
from webhook.reports.whatif.template_changes import RELEASES, PodEdit
from webhook.scheduling import Evaluation, evaluate
from webhook.spread.decisions import Reason

# In pods and nodes played. Past it, a number of nodes that is enough is not cut down any further.
_EFFORT = 20_000
_MANY_PODS = 2000
_GROWTH = (1, 3, 9)


def add_remedies(outcome: Outcome, census: Headcounts, settings: Settings | None) -> None:
    remedies = _RemedySearch(outcome, census, settings).run()
    remedies |= remedies_for_downtime(outcome, census.view, settings)
    for key, row in outcome.workloads.items():
        row.remedy = remedies.get(key)


class _RemedySearch:
    def __init__(self, outcome: Outcome, census: Headcounts, settings: Settings | None) -> None:
        self._first, self._census, self._settings = outcome, census, settings
        self._changes: dict[WorkloadKey, list[PodEdit]] = {}
        self._effort = _EFFORT

    def run(self) -> dict[WorkloadKey, Remedy]:
        first = self._first
        failing = [key for key, row in first.workloads.items() if not row.recovers]
        # For these, the answer has played what happens once they are released.
        short = [key for key in failing if not self._only_waits(key)]
        fixed: set[WorkloadKey] = set(failing) - set(short)
        order: Order = {}
        if not short:
            return {key: self._remedy(key, []) for key in fixed}
        for key in failing:
            self._changes[key] = self._needed(key) if key in short else []
        is_edited = any(self._changes[key] or first.workloads[key].unreplaced for key in short)
        if is_edited and first.totals.lost > _MANY_PODS and self._fit_in_last(failing):
            return {key: self._remedy(key, []) for key in failing}
        unaided = self._play({}) if is_edited else first
        order, best = self._grow(unaided, short)
        if self._give_up_rules(best, short):
            unaided = self._play({})
            order, best = self._grow(unaided, short)

        helped = [key for key in short if best.recovers(key)]
        if order:
            order = new_nodes.trimmed(order, partial(self._is_enough, best))
        nodes = new_nodes.describe(self._census.view, order)
        return {
            key: self._remedy(key, [] if key in fixed or unaided.recovers(key) else nodes)
            for key in (*fixed, *helped)
        }

    def _only_waits(self, key: WorkloadKey) -> bool:
        row, loss = self._first.workloads[key], self._first.displacement.losses.get(key)
        is_played = loss is not None and not any(hold.is_final for hold in loss.holds)
        return is_played and row.pending <= row.already_pending

    def _evaluations(self, key: WorkloadKey) -> list[Evaluation]:
        """Of one replacement of each kind."""
        displacement = self._first.displacement
        pods = [batch.pods[0] for batch, _ in self._first.results_of(key)]
        pods = pods or [replacement_of(each) for each in displacement.lost_by(key)[:1]]
        return [evaluate(displacement.view, pod) for pod in pods]

    def _needed(self, key: WorkloadKey) -> list[PodEdit]:
        first = self._first
        decisions = (result.decision for _, result in first.results_of(key) if result.decision)
        pinning = (each for each in decisions if each.labels or each.reason is Reason.NO_ROOM)
        steered = {rule.key for each in pinning for rule in each.rules}
        facts = first.workloads[key].lost, steered, first.displacement.disruption
        found = (template_changes.needed(each, *facts) for each in self._evaluations(key))
        return _distinct(chain.from_iterable(found))

    def _give_up_rules(self, best: Outcome, short: Collection[WorkloadKey]) -> bool:
        is_changed = False
        for key in (each for each in short if not best.recovers(each)):
            reasons, known = best.workloads[key].reasons, self._changes[key]
            found = (template_changes.last_resorts(e, reasons) for e in self._evaluations(key))
            self._changes[key] = _distinct(chain(known, *found))
            is_changed |= len(self._changes[key]) > len(known)
        return is_changed

    def _grow(self, unaided: Outcome, short: Collection[WorkloadKey]) -> tuple[Order, Outcome]:
        """Add nodes for as long as that helps."""
        order: Order = {}
        best, left = unaided, [key for key in short if not unaided.recovers(key)]
        guess = new_nodes.estimate(self._census.view, unaided, left) if left else {}
        for times in _GROWTH if guess else ():
            larger = {name: count * times for name, count in guess.items()}
            outcome = self._play(larger)
            if _shortfall(outcome, left) < _shortfall(best, left):
                order, best = larger, outcome
            elif times > 1:
                break
            if not _shortfall(best, left):
                break
        return order, best

    def _is_enough(self, best: Outcome, order: Order) -> bool:
        if self._effort <= 0:
            return False
        outcome = self._play(order)
        return all(outcome.recovers(key) for key in outcome.workloads if best.recovers(key))

    def _fit_in_last(self, failing: list[WorkloadKey]) -> bool:
        """Whether they recover in the room that all the others leave, which is quicker to play."""
        first = self._first
        rows = (first.workloads[key] for key in failing)
        if any(row.pending > row.likely_pending or row.preempted for row in rows):
            return False
        view = first.recovery.view.fork()
        for key in failing:
            for _, result in first.results_of(key):
                for pod in (*result.landed, *(each.pod for each in result.pending)):
                    view.remove_pod(pod.namespace, pod.name)
            for pod in first.displacement.lost_by(key):
                view.add_pod(pod)
        return not self._play_on(view).totals.not_recovering

    def _play(self, order: Order) -> Outcome:
        return self._play_on(new_nodes.with_nodes(self._census.view, order))

    def _play_on(self, view: ClusterView) -> Outcome:
        edits = {key: partial(_apply, changes) for key, changes in self._changes.items()}
        # A change reaches the pods that stay as well, and their anti-affinity binds the new ones.
        for namespace in {key[0] for key, changes in self._changes.items() if changes}:
            for pod in view.pods.in_namespace(namespace):
                if pod.placement.anti_affinity and (edit := edits.get(workload_of(view, pod))):
                    view.add_pod(replace(pod, placement=edit(pod).placement))
        displacement = Displacement(view, self._first.displacement.disruption, edits)
        self._effort -= view.nodes.size + sum(len(each.pods) for each in displacement.batches)
        return Outcome(displacement, self._census, self._settings)

    def _remedy(self, key: WorkloadKey, nodes: list[NewNodes]) -> Remedy:
        loss = self._first.displacement.losses.get(key)
        actions = [change.action for change in self._changes.get(key, ())]
        if nodes:
            actions.append("add " + " and ".join(map(_in_words, nodes)))
        actions += (RELEASES[hold] for hold in (loss.holds if loss else ()))
        action = ", and ".join(dict.fromkeys(actions)) or "apply the other workloads' remedies"
        return Remedy(action=action, nodes=nodes)


def _shortfall(outcome: Outcome, keys: Collection[WorkloadKey]) -> int:
    rows = (outcome.workloads[key] for key in keys if not outcome.recovers(key))
    return sum(row.pending - row.already_pending for row in rows)


def _apply(changes: list[PodEdit], pod: PodRecord) -> PodRecord:
    for change in changes:
        pod = change.edit(pod)
    return pod


def _distinct(changes: Iterable[PodEdit]) -> list[PodEdit]:
    return list({change.action: change for change in changes}.values())


def _in_words(nodes: NewNodes) -> str:
    where = f" in {nodes.zone}" if nodes.zone else ""
    return f"{nodes.count} node{'s' * (nodes.count > 1)} like {nodes.like} ({nodes.shape}){where}"
