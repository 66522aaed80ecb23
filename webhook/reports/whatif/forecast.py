"""What becomes of every batch of pods, in the likely scheduling order and at worst.

In most disruptions each pod either has room whatever the others do, or is kept out by a rule. The
worst-case bound shows that cheaply, and then no order needs to be simulated.
"""

from webhook.api.settings import Settings
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.batch_rules import BatchRules
from webhook.reports.whatif.competitors import CompetingPods
from webhook.reports.whatif.displacement import PodBatch, WorkloadKey
from webhook.reports.whatif.recovery import BatchResult, Recovery, admit, as_seen_by, ask_ballast
from webhook.reports.whatif.worst_case import Bounds, Risk, worst_case
from webhook.scheduling import Landing, evaluate
from webhook.spread.decisions import Decision, Pin
from webhook.spread.rules import rules_for


class Forecast:
    def __init__(
        self,
        view: ClusterView,
        batches: list[PodBatch],
        settings: Settings | None,
        *,
        explains: bool,
        plays: bool = True,
    ) -> None:
        """Without `plays`, nothing is simulated, and a pod counts as Pending if it might be."""
        self._view, self._batches = as_seen_by(view, settings), batches
        self._settings, self._explains, self._plays = settings, explains, plays
        self._unsteered: set[PodBatch] = set()
        self._recovery: Recovery | None = None
        self.results: dict[PodBatch, BatchResult] = {}
        self.risks: dict[WorkloadKey, Risk] = {}
        self.victims: list[PodRecord] = []
        if batches and not self._settle_by_the_bound():
            self._unsteered.clear()
            self.results, self.victims = self.recovery.results, self.recovery.victims
            self.risks = worst_case(self._view, {each: self.results[each] for each in batches})

    @property
    def recovery(self) -> Recovery:
        """The likely order, simulated in full on first use."""
        self._recovery = self._recovery or self._play(self._view.fork(), self._batches)
        return self._recovery

    def carry_out(self) -> Recovery:
        """Like `recovery`, but quicker, because it changes the view that the caller gave."""
        return self._recovery or self._play(self._view, self._batches)

    @property
    def is_as_stock(self) -> bool:
        """Whether Ballast makes no difference to any count."""
        decisions = (result.decision for result in self.results.values())
        is_steered = any(each and each.rules for each in decisions)
        return not (is_steered or self._view.capacity_policies.by_name)

    def _play(self, fork: ClusterView, batches: list[PodBatch]) -> Recovery:
        settings, unsteered = self._settings, self._unsteered
        return Recovery(fork, batches, settings, explains=self._explains, unsteered=unsteered)

    def _settle_by_the_bound(self) -> bool:
        """Get every result from the bound. Returns False if some batch depends on the others."""
        rules_by_batch = {batch: self._admitted(batch) for batch in self._batches}
        competitors = CompetingPods(self._view, rules_by_batch)
        with competitors.arriving():
            bounds = Bounds(competitors)
            if not bounds.judge_each(only_while_independent=self._plays):
                return False
            victims = {} if self._plays else bounds.victims()
        short = [
            b for b, each in rules_by_batch.items() if bounds.sure(b) < each.size or _is_mixed(each)
        ]
        is_settled = not bounds.may_preempt and all(map(bounds.is_independent, short))
        if self._plays and not is_settled:
            return False
        self.results = {batch: each.result for batch, each in rules_by_batch.items()}
        if not is_settled:
            self.risks = {key: Risk(len(b.pods), len(b.pods), True) for key, b in victims.items()}
            for batch in short:
                risk = self.risks.setdefault(batch.workload, Risk())
                risk.pending += len(batch.pods) - bounds.sure(batch)
                if rules_by_batch[batch].is_shut_out:
                    self.results[batch] = self._refused(rules_by_batch[batch].result)
            return True
        if partial := [batch for batch in short if not rules_by_batch[batch].is_shut_out]:
            self.results |= self._play(self._view.fork(), partial).results
        for batch in short:
            if rules_by_batch[batch].is_shut_out:
                self.results[batch] = self._refused(rules_by_batch[batch].result)
            if pending := len(self.results[batch].pending):
                risk = self.risks.setdefault(batch.workload, Risk())
                risk.pending += pending
                risk.depends_on_order |= self._explains and rules_by_batch[batch].may_land_early()
        return True

    def _admitted(self, batch: PodBatch) -> BatchRules:
        """Pass a batch through Ballast's admission, but only if a pin may help it.

        Without a policy, Ballast leaves no pod worse off, so the other batches need no decision.
        """
        view, batch_rules = self._view, BatchRules(self._view, batch)
        has_policy = bool(view.spread_policies.by_name) and any(
            rule.is_policys_own for rule in rules_for(view, batch.pods[0])
        )
        if batch.is_admitted or not (
            batch_rules.can_reach and (batch_rules.is_held_back or has_policy)
        ):
            self._unsteered.add(batch)
            batch_rules.follow(BatchResult(batch.pods))
        else:
            first = ask_ballast(view, batch.pods[0], self._settings)
            holds_for_all = _holds_for_siblings(first, batch_rules)
            pods = batch.pods if holds_for_all else admit(view, batch.pods, first, self._settings)
            batch_rules.follow(BatchResult(pods, decision=first))
        return batch_rules

    def _refused(self, result: BatchResult) -> BatchResult:
        why_not = evaluate(self._view, result.landed[0]).why_not() if self._explains else {}
        return BatchResult(
            [], [Landing(pod, why_not, False) for pod in result.landed], result.decision
        )


def _holds_for_siblings(first: Decision | None, batch_rules: BatchRules) -> bool:
    """Whether the first pod's decision is enough to count the whole batch.

    A decision says which constraints its pin keeps. That settles the count if the pod has no other
    hard constraint, and no policy gives the domains weights.
    """
    if not isinstance(first, Pin):
        return True
    is_plain = all(rule.adds and not rule.declared for rule in first.rules)
    return is_plain and all(
        each.constraint.key in dict(first.labels) for each in batch_rules.checks
    )


def _is_mixed(batch_rules: BatchRules) -> bool:
    """Whether some pods are pinned on other keys than the first, which the bound cannot count."""
    pods = batch_rules.result.landed
    return batch_rules.result.is_pinned and any(len(pod.pin) != len(pods[0].pin) for pod in pods)
