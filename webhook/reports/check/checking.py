"""Compares the cluster with a change to the cluster without it, and gives the verdict."""

from collections import Counter
from typing import TYPE_CHECKING

from webhook.api.errors import InvalidInput
from webhook.api.names import some_of
from webhook.api.selectors import ZONE
from webhook.apiserver import Surroundings
from webhook.apiserver.limit_ranges import LIMIT_RANGES
from webhook.apiserver.replacements import inadmissible
from webhook.cluster.view import ClusterView
from webhook.inputs.positions import Position
from webhook.kube import resources
from webhook.kube.isolation import ObjectName
from webhook.reports.check import overview
from webhook.reports.check.applying import with_objects
from webhook.reports.check.assumed import ASSUMPTION
from webhook.reports.check.budget_counts import selected
from webhook.reports.check.cautions import cautions
from webhook.reports.check.change import Change, name_of
from webhook.reports.check.disruption_flaws import drains_behind
from webhook.reports.check.flaws import Flaw
from webhook.reports.check.inspection import Inspection
from webhook.reports.check.reach import nodes_in_reach
from webhook.reports.check.targets import CheckTarget, End
from webhook.reports.check.touched import WORKLOAD_KINDS, targets_of
from webhook.reports.check.unjudged import unjudged
from webhook.reports.check.verdict import CheckedCluster, CheckFinding, CheckRule, CheckVerdict
from webhook.reports.installation import FoundInstallation, installation_of
from webhook.reports.whatif.answer import describe_curable
from webhook.reports.whatif.assessment import NOTES_ON_FIGURES
from webhook.reports.whatif.recovery import as_seen_by

if TYPE_CHECKING:
    from webhook.kube.client import Client

# Without these a changed workload's pods, or their number, could be wrong.
_NEEDED = {LIMIT_RANGES, resources.AUTOSCALERS, *WORKLOAD_KINDS.values()}
_OF_ZONES = (CheckRule.ZONE_LOSS, CheckRule.DOWNTIME, CheckRule.INVALID)
_NO_REMEDY = "none of the changes that Ballast tried puts it right"
# The search for remedies takes most of a check's time if the cluster has many old findings.
_MOST_OLD_REMEDIES = 20
_OLD_REMEDY = "run ballast check with no manifests, which seeks remedies for the cluster as it is"
_ASSUMPTIONS = (
    "Each new pod lands on the node that the scheduler is likeliest to pick, and becomes Ready.",
    "A scale-down that Ballast does not steer removes pods in the order that is worst for zones.",
    "Nothing is deleted: an object that is in no file stays as it is.",
    "Only the drains that the change could affect are played, so there may be more old findings.",
)


def check(
    view: ClusterView,
    change: Change,
    client: "Client | None",
    assumed: FoundInstallation | None,
    cluster: CheckedCluster,
) -> CheckVerdict:
    """With no client, the view is an assumed one. Unless it is `assumed`, Ballast is read."""
    today = assumed or installation_of(view)
    before, after = Surroundings((), client), Surroundings(change.documents, client)
    if faults := list(after.misplaced()):
        raise InvalidInput(faults[0])
    changed = with_objects(view, change, after)
    targets, left_out = targets_of(view, as_seen_by(changed, today.settings), change, before, after)
    view.inadmissible = inadmissible(view, before)
    mended = (each for each in targets if each.refusals(False) and not each.refusals(True))
    changed.inadmissible = inadmissible(changed, after).without(
        p for e in mended for p in e.running
    )
    namespaces = sorted({name.namespace for name in change.positions} - {""})
    workloads = {name for each in targets for name in (each.name, each.known_as)}
    touched = {*change.positions, *workloads}
    blame = _Blame(change, targets, changed)

    groups: dict[str, dict[str, CheckFinding]] = {"new": {}, "old": {}, "warnings": {}}
    inspections = []
    for end in _ends(targets):
        now = Inspection(changed, assumed, targets, end, namespaces, is_changed=True)
        inspections.append(now)
        is_local = change.files and now.ballast.settings == today.settings
        drained = nodes_in_reach(now.view, touched) if is_local else None
        flaws = [
            e for e in now.flaws(drained).values() if e.fails or not touched or e.about in touched
        ]
        old: dict[str, Flaw] = {}
        if change.files and flaws:
            then = Inspection(view, assumed, targets, end, namespaces, is_changed=False)
            is_zonal = any(each.rule in _OF_ZONES for each in flaws)
            old = then.flaws(drains_behind(then.view, flaws), loses_zones=is_zonal)
        if end is End.NOW:
            failing = {each.about for each in flaws if each.rule is CheckRule.ZONE_LOSS}
            found = cautions(now.played, now.requirements, change.positions)
            flaws += (each for each in found if each.about not in failing)
            flaws += unjudged(left_out, targets, changed, now.played)
        places = {each.id: _group_of(each, old, change) for each in flaws}
        fresh = [e for e in flaws if (group := places[e.id]) and e.id not in groups[group]]
        for flaw in _with_remedies(now, fresh, places):
            group = places[flaw.id]
            position = blame.own(flaw.about) if group == "old" else blame.cause(flaw)
            groups[group][flaw.id] = _finding(flaw, end, position)

    first = inspections[0]
    missing = overview.missing(inspections, view)
    unseen = [*before.unseen, *after.unseen]
    missing += sorted({each.plural for each in unseen if each in _NEEDED} - {*missing})
    if ZONE not in view.nodes.label_keys:
        missing.append(f"zones, since no node has the label {ZONE}")
    unknown = [f"{e.plural}, which could not be listed" for e in unseen if e not in _NEEDED]
    unknown += overview.unknowns(targets)
    if zoneless := [node.name for _, node in view.nodes if ZONE not in node.labels]:
        unknown.append(f"the loss of nodes with no zone label: {some_of(sorted(zoneless))}")
    unknown += (str(each) for each in view.skipped.failures if str(each) not in missing)
    premises = [
        e for answer in first.answers for e in answer.assumptions if e not in NOTES_ON_FIGURES
    ]
    unknown += (e for answer in first.answers for s in answer.scenarios for e in s.not_modelled)
    cluster.nodes, cluster.pods = int(view.nodes.present.sum()), len(view.pods)
    cluster.ballast = first.ballast.note
    new = groups["new"]
    return CheckVerdict(
        passes=not (new or missing),
        cluster=cluster,
        manifests=change.files,
        findings=_in_order(new),
        old_findings=[each for each in _in_order(groups["old"]) if each.id not in new],
        warnings=[each for each in _in_order(groups["warnings"]) if each.id not in new],
        missing=missing,
        surge_would_remove=describe_curable([s for each in first.answers for s in each.scenarios]),
        zones=overview.zones(inspections),
        workloads=overview.locations(first, workloads),
        waived=first.answers[0].waived if first.answers else [],
        not_modelled=list(dict.fromkeys(unknown)),
        assumptions=list(
            dict.fromkeys(
                [*[ASSUMPTION] * (client is None), *_ASSUMPTIONS * bool(change.files), *premises]
            )
        ),
    )


def _with_remedies(now: Inspection, flaws: list[Flaw], groups: dict[str, str]) -> list[Flaw]:
    """New and old ones are searched apart, or a new remedy would add the old ones' nodes too."""
    new = now.with_remedies([each for each in flaws if groups[each.id] != "old"])
    old = [each for each in flaws if groups[each.id] == "old"]
    if len(old) <= _MOST_OLD_REMEDIES:
        return new + now.with_remedies(old)
    return new + [each._replace(remedy=each.remedy or _OLD_REMEDY) for each in old]


def _ends(targets: list[CheckTarget]) -> list[End]:
    """Those that differ in some workload's size."""
    sizes = {tuple(each.size(end, True) for each in targets): end for end in reversed(End)}
    return [end for end in End if end in sizes.values()]


def _group_of(flaw: Flaw, old: dict[str, Flaw], change: Change) -> str:
    """Empty for a warning that is no news."""
    before = old.get(flaw.id)
    is_new = flaw.is_certainly_new or before is None or flaw.gravity.exceeds(before.gravity)
    # Pods are Pending in a sound cluster too, while a node starts.
    if flaw.fails and (change.files or flaw.rule is not CheckRule.PENDING):
        return "new" if is_new or (before and not before.fails) else "old"
    return "warnings" if is_new else ""


def _finding(flaw: Flaw, end: End, position: Position | None) -> CheckFinding:
    def sentence(text: str) -> str:
        is_a_key = "/" in text.partition(" ")[0]
        return f"{text[:1] if is_a_key else text[:1].upper()}{text[1:].rstrip('.')}."

    if end is End.LEAST and "restart its rollout" in flaw.remedy:  # The next scale-down undoes it.
        flaw = flaw._replace(remedy="raise the autoscaler's minimum, or let Ballast steer its pods")
    message = f"{end}, {flaw.message[:1].lower()}{flaw.message[1:]}" if end else flaw.message
    return CheckFinding(
        id=flaw.id,
        rule=flaw.rule,
        namespace=flaw.about.namespace,
        kind=flaw.about.kind,
        name=flaw.about.name,
        message=sentence(message),
        remedy=sentence(flaw.remedy or _NO_REMEDY),
        file=position and position.file,
        line=position and position.line,
        template=(position and position.template) or None,
    )


def _in_order(findings: dict[str, CheckFinding]) -> list[CheckFinding]:
    return sorted(findings.values(), key=lambda each: (list(CheckRule).index(each.rule), each.id))


class _Blame:
    """Finds the manifest that a finding points to."""

    def __init__(self, change: Change, targets: list[CheckTarget], view: ClusterView) -> None:
        self._change, self._targets, self._view = change, targets, view
        self._scalers = {scale.target: name_of(each) for each, scale in change.scale_ranges}
        self._operated = {each.known_as: each.name for each in targets}

    def own(self, name: ObjectName) -> Position | None:
        positions, name = self._change.positions, self._operated.get(name, name)
        return positions.get(name) or positions.get(self._scalers.get(str(name), name))

    def cause(self, flaw: Flaw) -> Position | None:
        """The object itself, or a workload under its budget, or the one that grows the most."""
        kind, namespace, name = flaw.about
        budget = self._view.budgets.find(namespace, name) if kind == "PodDisruptionBudget" else None
        covered = Counter(
            map(self._view.workload_of, selected(self._view, namespace, budget) if budget else ())
        )
        by_growth = sorted(self._targets, key=lambda each: (each.name not in covered, -each.growth))
        suspects = [flaw.about, *(each.name for each in by_growth)]
        suspects += sorted(self._change.positions, key=lambda each: each.namespace != namespace)
        return next(filter(None, map(self.own, suspects)), None)
