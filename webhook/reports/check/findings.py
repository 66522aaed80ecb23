"""Turns a problem into a finding: whole sentences, and the manifest that it points to."""

from collections import Counter

from webhook.cluster.view import ClusterView
from webhook.inputs.positions import Position
from webhook.kube.isolation import ObjectName
from webhook.reports.advice.template_changes import RESTART
from webhook.reports.check.budget_counts import selected
from webhook.reports.check.change import Change, name_of
from webhook.reports.check.problems import Problem
from webhook.reports.check.targets import CheckTarget, Scale
from webhook.reports.check.verdict import CheckFinding

_NO_REMEDY = "none of the changes that Ballast tried puts it right"
_AT_THE_MINIMUM = "raise the autoscaler's minimum, or let Ballast steer its pods"


def finding_of(problem: Problem, scale: Scale, position: Position | None) -> CheckFinding:
    message, remedy = problem.message, problem.remedy or _NO_REMEDY
    if scale is not Scale.CURRENT:
        message = f"{scale}, {message[:1].lower()}{message[1:]}"
    # A restart would even out the pods, but the next scale-down would undo that.
    if scale is Scale.MINIMUM and RESTART in remedy:
        remedy = _AT_THE_MINIMUM
    return CheckFinding(
        id=problem.id,
        rule=problem.rule,
        namespace=problem.about.namespace,
        kind=problem.about.kind,
        name=problem.about.name,
        message=_sentence(message),
        remedy=_sentence(remedy),
        file=position and position.file,
        line=position and position.line,
        template=(position and position.template) or None,
    )


def _sentence(text: str) -> str:
    is_a_key = "/" in text.partition(" ")[0]
    return f"{text[:1] if is_a_key else text[:1].upper()}{text[1:].rstrip('.')}."


class PositionFinder:
    """Finds the manifest that a finding points to."""

    def __init__(self, change: Change, targets: list[CheckTarget], view: ClusterView) -> None:
        self._change, self._targets, self._view = change, targets, view
        self._scalers = {scale.target: name_of(each) for each, scale in change.scale_ranges}
        self._operated = {each.name_in_whatif: each.name for each in targets}

    def of_object(self, name: ObjectName) -> Position | None:
        positions, name = self._change.positions, self._operated.get(name, name)
        return positions.get(name) or positions.get(self._scalers.get(str(name), name))

    def of_cause(self, problem: Problem) -> Position | None:
        """The object's own manifest, else a workload under its budget, else what grows the most."""
        kind, namespace, name = problem.about
        budget = self._view.budgets.find(namespace, name) if kind == "PodDisruptionBudget" else None
        covered = Counter(
            map(self._view.workload_of, selected(self._view, namespace, budget) if budget else ())
        )
        by_growth = sorted(self._targets, key=lambda each: (each.name not in covered, -each.growth))
        suspects = [problem.about, *(each.name for each in by_growth)]
        suspects += sorted(self._change.positions, key=lambda each: each.namespace != namespace)
        return next(filter(None, map(self.of_object, suspects)), None)
