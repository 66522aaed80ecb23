"""Finds a remedy for each workload that misses its requirement, or that stops a drain.

Each remedy is applied to a fork of today's cluster, and the disruption is then simulated again. A
change of template is applied through its rollout. The remedies are tried all together, as a user
would apply them. First come the changes that no new node can replace, then more nodes, and last the
changes that give up a rule.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Container
from functools import partial

from webhook.api.annotations import SURVIVE
from webhook.api.settings import Settings
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.survival import QUORUM
from webhook.reports.advice import rollouts
from webhook.reports.advice.template_changes import edited
from webhook.reports.whatif import new_nodes, remedy_plans, staying_up
from webhook.reports.whatif.answer import Blocker, BlockerKind, RecoveryKind, Remedy, Scenario
from webhook.reports.whatif.displacement import Displacement, WorkloadKey, workload_of
from webhook.reports.whatif.headcounts import Headcounts
from webhook.reports.whatif.new_nodes import Order
from webhook.reports.whatif.outcomes import Outcome
from webhook.reports.whatif.remedy_plans import RemedyPlan

# The work allowed, in pods and nodes simulated. Once it is used up, a number of nodes that is
# enough is not cut down any further.
_EFFORT = 20_000
_GROWTH = (1, 3, 9)
_MOST_RULES_GIVEN_UP = 3
_TAKE_A_ROLLOUT = (BlockerKind.RETURNS, BlockerKind.BARE, BlockerKind.OPT_OUT)
_OUT_OF_SERVICE = (
    "in the outage, once the lost nodes are known to be off, "
    "taint them node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
)


def add_remedies(
    scenario: Scenario,
    outcome: Outcome,
    headcounts: Headcounts,
    settings: Settings | None,
    only: Container[WorkloadKey] | None = None,
) -> None:
    """With `only`, a remedy is sought for those workloads and budgets, and for no others."""
    blockers = [
        e for e in scenario.blockers if only is None or (e.namespace, e.kind, e.name) in only
    ]
    blocked: dict[WorkloadKey, set[BlockerKind]] = defaultdict(set)
    for blocker in blockers:
        for key in _to_be_changed(blocker, outcome):
            blocked[key].add(blocker.reason)
    failing = [
        e.key for e in scenario.workloads if not e.passes and (only is None or e.key in only)
    ]
    if not (failing or blocked):
        return
    remedies = _RemedySearch(outcome, headcounts, settings, failing, blocked).run()
    for row in (each for each in scenario.workloads if not each.passes):
        row.remedy = remedies.get(row.key)
    for blocker in blockers:
        keys = _to_be_changed(blocker, outcome)
        if keys and all(key in remedies for key in keys):
            actions = dict.fromkeys(remedies[key].action for key in keys)
            nodes = next(filter(None, (remedies[key].nodes for key in keys)), [])
            blocker.remedy = Remedy(action="; ".join(actions), nodes=nodes)


def _to_be_changed(blocker: Blocker, outcome: Outcome) -> list[WorkloadKey]:
    """The workloads whose remedies would remove a blocker.

    A budget that runs out is freed by whatever gives the replacements a node.
    """
    if blocker.reason in _TAKE_A_ROLLOUT:
        return [(blocker.namespace, blocker.kind, blocker.name)]
    if blocker.reason is not BlockerKind.EXHAUSTED:
        return []
    return [
        key
        for key, loss in outcome.displacement.losses.items()
        if key[0] == blocker.namespace and outcome.workloads[key].recovery is RecoveryKind.NONE
        if any(pod.name in blocker.pods for pod in loss.pods)
    ]


class _RemedySearch:
    def __init__(
        self,
        outcome: Outcome,
        headcounts: Headcounts,
        settings: Settings | None,
        failing: Collection[WorkloadKey],
        blocked: dict[WorkloadKey, set[BlockerKind]],
    ) -> None:
        self._first, self._view, self._settings = outcome, headcounts.view, settings
        self._disruption, self._effort = outcome.displacement.disruption, _EFFORT
        self._pods: dict[WorkloadKey, list[PodRecord]] = defaultdict(list)
        keys = dict.fromkeys([*failing, *blocked])
        for namespace in {key[0] for key in keys}:
            for pod in self._view.pods.in_namespace(namespace):
                if not (pod.terminating or pod.identity.released):
                    self._pods[workload_of(self._view, pod)].append(pod)
        # A drain that a budget paces goes on only as the replacements come up.
        is_drain, rows = self._disruption.is_drain, outcome.workloads
        self._must_recover = {key for key in keys if is_drain or rows[key].must_recover}
        self._plans = {key: self._plan_for(key, blocked.get(key, ())) for key in keys}
        # For the workloads whose changes can be made.
        self._steps: dict[WorkloadKey, list[str]] = {}
        self._for_rollouts: dict[WorkloadKey, Order] = {}
        self._changed = self._view

    def run(self) -> dict[WorkloadKey, Remedy]:
        for _ in range(1 + _MOST_RULES_GIVEN_UP):
            unaided = self._make_changes()
            order, best = self._grow(unaided)
            short = [key for key in self._steps if self._shortfall(best, key)]
            plans = self._plans
            if not sum(remedy_plans.give_up_a_rule(self._first, k, plans[k]) for k in short):
                break
        helped = [key for key in self._steps if self._is_met(best, key)]
        if not any(self._shortfall(unaided, key) for key in helped):
            order = {}
        if order:
            order = new_nodes.trimmed(order, partial(self._is_enough, best, helped))
        return {
            key: self._remedy(key, best, {} if self._is_met(unaided, key) else order)
            for key in helped
        }

    def _plan_for(self, key: WorkloadKey, blockers: Collection[BlockerKind]) -> RemedyPlan:
        first, plan, row = self._first, RemedyPlan(), self._first.workloads[key]
        remedy_plans.against_blockers(first, key, blockers, plan)
        if key in self._must_recover:
            remedy_plans.against_holds(first, key, plan)
            if plan.changes or plan.adjustments or row.stranded:
                remedy_plans.against_rules(first, key, plan)
        if row.kept_serving + row.preempted < row.must_serve and self._pods[key]:
            staying_up.against_downtime(self._view, self._disruption, row, self._pods[key], plan)
        return plan

    def _make_changes(self) -> Outcome:
        """Apply every plan to a new fork.

        Returns the outcome with those changes and no new nodes.
        """
        self._changed, self._steps, self._for_rollouts = self._view.fork(), {}, {}
        for key, plan in self._plans.items():
            for adjustment in plan.adjustments:
                adjustment.make(self._changed)
            if (steps := self._roll_out(key, plan)) is not None:
                self._steps[key] = [each.action for each in plan.adjustments if each.action] + steps
        return self._play({}) if any(self._steps.values()) else self._first

    def _roll_out(self, key: WorkloadKey, plan: RemedyPlan) -> list[str] | None:
        pods, steps = self._pods[key], list[str]()
        if not pods and (plan.changes or plan.replicas):
            return None  # Its only pods are terminating, so there is nothing to change.
        if plan.changes:
            remedy_plans.keep_even(pods, self._disruption.key, plan)
            # A workload that can do without a member can also give one a new, empty volume.
            may_renew = self._first.workloads[key].requirement == QUORUM
            roll_out = partial(rollouts.roll_out, may_renew_volumes=may_renew)
            found = roll_out(self._changed, pods, plan.changes)
            if found is None and (order := self._room_to_spread(pods, plan)):
                larger = new_nodes.with_nodes(self._changed, order)
                if (found := roll_out(larger, pods, plan.changes)) is not None:
                    self._changed, self._for_rollouts[key] = larger, order
            if found is None:
                return None
            is_adopted = remedy_plans.UNDER_A_DEPLOYMENT in found
            steps += (each for each in found if not (is_adopted and each == rollouts.CREATE_AGAIN))
        if plan.replicas:
            sample = self._changed.pods.get(pods[0].namespace, pods[0].name)
            if not (
                sample and staying_up.scale_up(self._changed, sample, len(pods), plan.replicas)
            ):
                return None
            steps.append(f"run {plan.replicas} replicas")
        return steps

    def _room_to_spread(self, pods: list[PodRecord], plan: RemedyPlan) -> Order:
        if not any(each.moves for each in plan.changes):
            return {}
        new = edited(pods[0].replacement(), plan.changes)
        return new_nodes.for_spreading(self._changed, self._disruption, new, len(pods))

    def _grow(self, unaided: Outcome) -> tuple[Order, Outcome]:
        """Add nodes for as long as that helps."""

        def total(outcome: Outcome) -> int:
            return sum(self._shortfall(outcome, key) for key in left)

        order: Order = {}
        best, left = unaided, [key for key in self._steps if self._shortfall(unaided, key)]
        guess = new_nodes.estimate(self._changed, unaided, left) if left else {}
        for times in _GROWTH if guess else ():
            larger = {name: count * times for name, count in guess.items()}
            outcome = self._play(larger)
            if total(outcome) < total(best):
                order, best = larger, outcome
            elif times > 1:
                break
            if not total(best):
                break
        return order, best

    def _shortfall(self, outcome: Outcome, key: WorkloadKey) -> int:
        """The pods that more nodes could save: those that find no node, and those preempted."""
        if (row := outcome.workloads.get(key)) is None:
            return 0
        waiting = row.stranded if key in self._must_recover else 0
        return waiting + min(row.preempted, max(0, row.must_serve - row.kept_serving))

    def _is_met(self, outcome: Outcome, key: WorkloadKey) -> bool:
        """Whether a workload now meets its requirement.

        A pod that only waits for its node to be tainted out-of-service counts as replaced.
        """
        if (row := outcome.workloads.get(key)) is None:
            return True
        loss = outcome.displacement.losses.get(key)
        is_held = key in self._must_recover and loss and any(h.is_final for h in loss.holds)
        return not (is_held or self._shortfall(outcome, key) or row.kept_serving < row.must_serve)

    def _is_enough(self, best: Outcome, helped: Collection[WorkloadKey], order: Order) -> bool:
        if self._effort <= 0:
            return False
        outcome = self._play(order)
        return all(self._is_met(outcome, key) for key in helped) and all(
            outcome.passes(key) for key in outcome.workloads if best.passes(key)
        )

    def _play(self, order: Order) -> Outcome:
        view = new_nodes.with_nodes(self._changed, order)
        displacement = Displacement(view, self._disruption)
        self._effort -= view.nodes.size + sum(len(each.pods) for each in displacement.batches)
        return Outcome(displacement, Headcounts(view), self._settings, explains=False)

    def _remedy(self, key: WorkloadKey, best: Outcome, order: Order) -> Remedy:
        every = Counter(order) + Counter(self._for_rollouts.get(key, {}))
        nodes, actions = new_nodes.describe(self._changed, every), list(self._steps[key])
        if nodes:  # They come first, so that a rollout can use them.
            is_drained = self._disruption.is_drain and not every.keys().isdisjoint(
                self._disruption.nodes
            )
            added = "add " + " and ".join(map(str, nodes))
            actions.insert(0, added + ", outside the drain" * is_drained)
        loss = best.displacement.losses.get(key)
        if key in self._must_recover and loss and loss.holds:
            actions.append(_OUT_OF_SERVICE)
        if any(SURVIVE in each for each in self._first.workloads[key].misses):
            actions.append(f"correct its {SURVIVE} annotation")
        action = ", and ".join(dict.fromkeys(actions)) or "apply the other workloads' remedies"
        return Remedy(action=action, nodes=nodes)
