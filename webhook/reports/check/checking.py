"""Compares the cluster with a change to the cluster without it, and gives the verdict."""

from collections import defaultdict
from enum import Enum, auto
from typing import TYPE_CHECKING

from webhook.api.errors import InvalidInput
from webhook.api.names import some_of
from webhook.api.selectors import ZONE
from webhook.apiserver import Surroundings
from webhook.apiserver.limit_ranges import LIMIT_RANGES
from webhook.apiserver.replacements import inadmissible
from webhook.cluster.view import ClusterView
from webhook.kube import resources
from webhook.reports.check import overview
from webhook.reports.check.affected_nodes import affected_nodes
from webhook.reports.check.affected_workloads import WORKLOAD_KINDS, targets_of
from webhook.reports.check.applying import with_objects
from webhook.reports.check.assumed_cluster import ASSUMPTION
from webhook.reports.check.change import Change
from webhook.reports.check.disruption_problems import drains_to_compare
from webhook.reports.check.findings import PositionFinder, finding_of
from webhook.reports.check.manifest_warnings import manifest_warnings
from webhook.reports.check.problems import Problem
from webhook.reports.check.simulation import Simulation
from webhook.reports.check.targets import CheckTarget, Scale
from webhook.reports.check.unjudged import unjudged
from webhook.reports.check.verdict import CheckedCluster, CheckFinding, CheckRule, CheckVerdict
from webhook.reports.installation import FoundInstallation, installation_of
from webhook.reports.whatif.answer import describe_curable
from webhook.reports.whatif.assessment import NOTES_ON_FIGURES
from webhook.reports.whatif.recovery import as_seen_by

if TYPE_CHECKING:
    from webhook.kube.client import Client

# Without these kinds, a changed workload's pods or their number could be wrong.
_NEEDED = {LIMIT_RANGES, resources.AUTOSCALERS, *WORKLOAD_KINDS.values()}
_FOUND_BY_LOSING_ZONES = (CheckRule.ZONE_LOSS, CheckRule.DOWNTIME, CheckRule.INVALID)
# The search for remedies takes most of a check's time if the cluster has many old findings.
_MOST_OLD_REMEDIES = 20
_OLD_REMEDY = "run ballast check with no manifests, which seeks remedies for the cluster as it is"
_ASSUMPTIONS = (
    "Each new pod lands on the node that the scheduler is likeliest to pick, and becomes Ready.",
    "A scale-down that Ballast does not steer removes pods in the order that is worst for zones.",
    "Nothing is deleted: an object that is in no file stays as it is.",
    "Only the nodes that the change could affect are drained, so there may be more old findings.",
)


class _Group(Enum):
    NEW = auto()
    OLD = auto()
    WARNING = auto()


def check(
    view: ClusterView,
    change: Change,
    client: "Client | None",
    assumed: FoundInstallation | None,
    cluster: CheckedCluster,
) -> CheckVerdict:
    """Judge a change. If `assumed` is None, the view says whether Ballast enforces.

    If there is no client, the view is that of an assumed cluster.
    """
    return _Comparison(view, change, client, assumed).verdict(cluster)


class _Comparison:
    def __init__(
        self,
        view: ClusterView,
        change: Change,
        client: "Client | None",
        assumed: FoundInstallation | None,
    ) -> None:
        self._view, self._change, self._assumed = view, change, assumed
        self._today = assumed or installation_of(view)
        self._before = before = Surroundings((), client)
        self._after = after = Surroundings(change.documents, client)
        if error := next(after.misplaced(), None):
            raise InvalidInput(error)
        self._changed = changed = with_objects(view, change, after)
        with_policies = as_seen_by(changed, self._today.settings)
        self._targets, self._left_out = targets_of(view, with_policies, change, before, after)
        view.inadmissible = inadmissible(view, before)
        mended = (e for e in self._targets if e.refusals(False) and not e.refusals(True))
        mended_pods = (pod for each in mended for pod in each.running)
        changed.inadmissible = inadmissible(changed, after).without(mended_pods)
        self._workloads = {name for e in self._targets for name in (e.name, e.name_in_whatif)}
        self._positions = PositionFinder(change, self._targets, changed)
        self._findings = defaultdict[_Group, dict[str, CheckFinding]](dict)

    def verdict(self, cluster: CheckedCluster) -> CheckVerdict:
        view, change = self._view, self._change
        simulations = [self._compare_at(scale) for scale in _distinct_scales(self._targets)]
        first, missing = simulations[0], self._missing(simulations)
        cluster.nodes, cluster.pods = int(view.nodes.present.sum()), len(view.pods)
        cluster.ballast = self._today.note
        if first.ballast.note != self._today.note:
            cluster.ballast += f" After the change: {first.ballast.note}"
        assumptions = [ASSUMPTION] if self._before.client is None else []
        assumptions += _ASSUMPTIONS if change.files else ()
        assumptions += (
            e for a in first.answers for e in a.assumptions if e not in NOTES_ON_FIGURES
        )
        scenarios = [scenario for answer in first.answers for scenario in answer.scenarios]
        return CheckVerdict(
            passes=not (self._findings[_Group.NEW] or missing),
            cluster=cluster,
            manifests=change.files,
            findings=self._listed(_Group.NEW),
            old_findings=self._listed(_Group.OLD),
            warnings=self._listed(_Group.WARNING),
            missing=missing,
            surge_would_remove=describe_curable(scenarios),
            zones=overview.zones(simulations),
            workloads=overview.locations(first, self._workloads),
            waived=first.answers[0].waived if first.answers else [],
            not_modelled=self._not_modelled(first, missing),
            assumptions=list(dict.fromkeys(assumptions)),
        )

    def _compare_at(self, scale: Scale) -> Simulation:
        """Add the findings at one scale. Returns the simulation of the cluster with the change."""
        change, after = self._change, self._simulate(scale, is_changed=True)
        touched = {*change.positions, *self._workloads}
        # A change to Ballast's own settings may affect the drain of any node.
        is_local = change.files and after.ballast.settings == self._today.settings
        found = after.problems(affected_nodes(after.view, touched) if is_local else None)
        problems = [e for e in found.values() if e.fails or not touched or e.about in touched]
        old = self._without_the_change(scale, problems) if change.files and problems else {}
        if scale is Scale.CURRENT:
            failing = {each.about for each in problems if each.rule is CheckRule.ZONE_LOSS}
            warnings = manifest_warnings(after.applied, after.requirements, change.positions)
            problems += (each for each in warnings if each.about not in failing)
            problems += unjudged(self._left_out, self._targets, self._changed, after.applied)

        groups = defaultdict[_Group, list[Problem]](list)
        for each in problems:
            group = _group_of(each, old.get(each.id), change)
            if group and each.id not in self._findings[group]:
                groups[group].append(each)
        for group, members in groups.items():
            self._add(group, members, after, scale)
        return after

    def _simulate(self, scale: Scale, *, is_changed: bool) -> Simulation:
        view = self._changed if is_changed else self._view
        namespaces = sorted({name.namespace for name in self._change.positions} - {""})
        return Simulation(
            view, self._assumed, self._targets, scale, namespaces, is_changed=is_changed
        )

    def _without_the_change(self, scale: Scale, problems: list[Problem]) -> dict[str, Problem]:
        """Only the disruptions that could show the same problems are simulated."""
        before = self._simulate(scale, is_changed=False)
        loses_zones = any(each.rule in _FOUND_BY_LOSING_ZONES for each in problems)
        return before.problems(drains_to_compare(before.view, problems), loses_zones=loses_zones)

    def _add(self, group: _Group, problems: list[Problem], after: Simulation, scale: Scale) -> None:
        """Each group has its own search, so that no new remedy adds nodes for an old finding."""
        if group is _Group.OLD and len(problems) > _MOST_OLD_REMEDIES:
            problems = [each._replace(remedy=each.remedy or _OLD_REMEDY) for each in problems]
        else:
            problems = after.with_remedies(problems)
        for each in problems:
            if group is _Group.OLD:
                position = self._positions.of_object(each.about)
            else:
                position = self._positions.of_cause(each)
            self._findings[group][each.id] = finding_of(each, scale, position)

    def _listed(self, group: _Group) -> list[CheckFinding]:
        """A finding that is new at any scale is listed only as new."""
        elsewhere = {} if group is _Group.NEW else self._findings[_Group.NEW]
        findings = (each for each in self._findings[group].values() if each.id not in elsewhere)
        return sorted(findings, key=lambda each: (list(CheckRule).index(each.rule), each.id))

    def _missing(self, simulations: list[Simulation]) -> list[str]:
        """What the verdict needs, and could not read."""
        missing = overview.missing(simulations, self._view)
        unlisted = _NEEDED & {*self._before.unseen, *self._after.unseen}
        missing += sorted({each.plural for each in unlisted} - {*missing})
        if ZONE not in self._view.nodes.label_keys:
            missing.append(f"zones, since no node has the label {ZONE}")
        return missing

    def _not_modelled(self, first: Simulation, missing: list[str]) -> list[str]:
        view, unlisted = self._view, (*self._before.unseen, *self._after.unseen)
        names = (e.plural for e in unlisted if e not in _NEEDED and e.plural not in missing)
        notes = [f"{name}, which could not be listed" for name in names]
        notes += overview.unknowns(self._targets)
        if zoneless := [node.name for _, node in view.nodes if ZONE not in node.labels]:
            notes.append(f"the loss of nodes with no zone label: {some_of(sorted(zoneless))}")
        notes += (str(each) for each in view.skipped.failures if str(each) not in missing)
        notes += (e for answer in first.answers for s in answer.scenarios for e in s.not_modelled)
        return list(dict.fromkeys(notes))


def _distinct_scales(targets: list[CheckTarget]) -> list[Scale]:
    """The scales that differ in the size of some workload. The current one comes first."""
    by_sizes: dict[tuple[int, ...], Scale] = {}
    for scale in Scale:
        by_sizes.setdefault(tuple(each.size(scale, True) for each in targets), scale)
    return list(by_sizes.values())


def _group_of(problem: Problem, before: Problem | None, change: Change) -> _Group | None:
    """None for a warning that the cluster has without the change too."""
    is_new = problem.is_certainly_new or before is None or problem.severity.exceeds(before.severity)
    # With no change, Pending pods only cause a warning. A sound cluster has some as a node starts.
    if problem.fails and (change.files or problem.rule is not CheckRule.PENDING):
        return _Group.NEW if is_new or (before and not before.fails) else _Group.OLD
    return _Group.WARNING if is_new else None
