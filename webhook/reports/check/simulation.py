"""Simulates the cluster with a change or without it, and finds every problem that it then has."""

from collections.abc import Container, Iterator, Sequence
from functools import cached_property

from webhook.api.selectors import ZONE
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.inputs.manifests import Document
from webhook.reports.check import rollout_problems
from webhook.reports.check.applying import run_controllers
from webhook.reports.check.budget_counts import recount_budgets
from webhook.reports.check.disruption_problems import assess_disruptions
from webhook.reports.check.problems import Problem, by_id
from webhook.reports.check.targets import CheckTarget, Scale
from webhook.reports.check.verdict import CheckRule
from webhook.reports.installation import FoundInstallation, installation_of
from webhook.reports.rollouts.controllers import Goal, Reconciler
from webhook.reports.whatif.answer import Answer
from webhook.reports.whatif.displacement import workload_of
from webhook.reports.whatif.disruptions import Disruption, each_drain, losses
from webhook.reports.whatif.headcounts import Headcounts
from webhook.reports.whatif.requirements import Requirements

# A problem's remedy is sought in at most this many of its disruptions. Six losses cover the zones
# of any region, and two drains show whether the remedy depends on the node.
_MOST_LOSSES, _MOST_DRAINS = 6, 2


class Simulation:
    def __init__(
        self,
        view: ClusterView,
        assumed: FoundInstallation | None,
        targets: Sequence[CheckTarget],
        scale: Scale,
        namespaces: Sequence[str],
        *,
        is_changed: bool,
    ) -> None:
        """Apply the targets at one scale. Unless `assumed`, the installation is the cluster's."""
        self._start, self._is_changed = view, is_changed
        self._targets = {each.name: each for each in targets if is_changed or each.live}
        self._goals = {name: each.goal(scale, is_changed) for name, each in self._targets.items()}
        lasting = [
            (goal, self._document(goal))
            for name, goal in self._goals.items()
            if not (self._targets[name].is_transient or self._refusals(goal))
        ]
        self.applied = run_controllers(view, (assumed or installation_of(view)).settings, lasting)
        self.view = self.applied.stage.view
        # The change may be to Ballast's own Deployment.
        self.ballast = assumed or installation_of(self.view)
        for namespace in {*namespaces, *(each.pod.namespace for each in self.applied.evicted)}:
            recount_budgets(self.view, namespace)
        self.answers: list[Answer] = []

    @cached_property
    def requirements(self) -> Requirements:
        return Requirements(Headcounts(self.view))

    def problems(
        self, drained: Container[str] | None, *, loses_zones: bool = True
    ) -> dict[str, Problem]:
        """The problems by id. Each node in `drained` is drained by itself, and None means all."""
        view, nodes = self.view, self.view.nodes
        zones = losses(nodes, ZONE) if loses_zones and ZONE in nodes.label_keys else []
        drains = [
            each
            for each in each_drain(nodes)
            if nodes.pods[nodes.row_of[each.name]] and (drained is None or each.name in drained)
        ]
        found = [
            *self._problems_of_targets(),
            *rollout_problems.pending_problems(self.applied, self._is_waived),
        ]
        for disruptions in (zones, drains):
            answer, problems = assess_disruptions(view, disruptions, self.ballast)
            self.answers += [answer] if answer else []
            found += problems
        return by_id(found)

    def with_remedies(self, problems: Sequence[Problem]) -> list[Problem]:
        """The same problems, with remedies. What-if tries out each remedy, so this is slow."""
        lacking = [e for e in problems if not e.remedy or e.rule is CheckRule.ZONE_LOSS]
        wanted = {(e.about.namespace, e.about.kind, e.about.name) for e in lacking}
        asked = dict.fromkeys(each for problem in lacking for each in _sampled(problem))
        remedied: dict[str, Problem] = {}
        for is_drain in (False, True):
            alike = [each for each in asked if each.is_drain is is_drain]
            _, found = assess_disruptions(self.view, alike, self.ballast, remedies=wanted)
            remedied |= {each.id: each for each in found if each.remedy}
        return [_with_remedy(each, remedied.get(each.id), asked) for each in problems]

    def _problems_of_targets(self) -> Iterator[Problem]:
        stage = self.applied.stage
        for name, goal in self._goals.items():
            target = self._targets[name]
            if refusals := self._refusals(goal):
                message = f"the API server would refuse it: {'; '.join(refusals)}"
                remedy = "correct the manifest, or the object that refuses it"
                is_new = self._is_changed and refusals != target.refusals(False)
                yield Problem(CheckRule.REFUSED, name, message, remedy, is_certainly_new=is_new)
            elif target.is_transient:
                yield from filter(None, [rollout_problems.cannot_start(stage, goal, goal.current)])
        for each in self.applied.reconcilers:
            if each.is_stalled:
                problem = rollout_problems.describe_stall(
                    self._start, stage.settings, each, self._document(each.goal)
                )
                # Only a change to the workload itself is certain to start this rollout.
                yield problem._replace(
                    is_certainly_new=self._targets[each.goal.name].has_new_template
                )
            elif not each.setback:
                yield from self._next_rollout(each)

    def _next_rollout(self, reconciler: Reconciler) -> Iterator[Problem]:
        """Try a rollout of the same template, on a fork that is then thrown away.

        A snapshot cannot show that only an argument or a variable has changed, so any manifest may
        start such a rollout.
        """
        goal, target = reconciler.goal, self._targets[reconciler.goal.name]
        running = [*reconciler.old, *reconciler.new]
        running = [pod for pod in running if self.view.pods.get(pod.namespace, pod.name)]
        if not (running and target.has_rollouts) or target.name.kind == "StatefulSet":
            return  # A StatefulSet stops each pod first, so the new pod has the same room.
        trial = goal._replace(running=running, next=target.later_revision(self._is_changed))
        problem = rollout_problems.try_rollout(
            self.view, self.ballast.settings, trial, self._document(goal)
        )
        if problem is None:
            return
        if self._is_changed and target.has_new_template and goal.next is None:
            yield problem._replace(is_certainly_new=True)
        else:
            # No such rollout starts now if one has just ended, or if the workload is new.
            fails = goal.next is None and target.may_exist
            message = problem.message.replace("its rollout stops", "its next rollout would stop", 1)
            yield problem._replace(message=message, fails=fails)

    def _refusals(self, goal: Goal) -> Sequence[str]:
        return self._targets[goal.name].refusals(self._is_changed)

    def _document(self, goal: Goal) -> Document:
        return self._targets[goal.name].version(self._is_changed).document

    def _is_waived(self, pod: PodRecord) -> bool:
        return self.requirements.of(workload_of(self.view, pod)).is_waived


def _sampled(problem: Problem) -> Sequence[Disruption]:
    """The disruptions in which the problem's remedy is sought."""
    if problem.disruption is None:
        return ()
    most = _MOST_DRAINS if problem.disruption.is_drain else _MOST_LOSSES
    return (problem.disruption, *problem.other_disruptions)[:most]


def _with_remedy(
    problem: Problem, remedied: Problem | None, asked: Container[Disruption]
) -> Problem:
    """A remedy that differs from node to node says so if it leaves some nodes out."""
    if remedied is None:
        return problem
    remedy, others = remedied.remedy, problem.other_disruptions
    if remedied.has_several_remedies and not all(each in asked for each in others):
        remedy += "; and likewise for each of the others"
    return problem._replace(remedy=remedy)
