"""Answers a question about one or more disruptions, with Ballast and without."""

from collections.abc import Callable, Iterator, Sequence, Set
from math import inf

from msgspec.structs import replace

from webhook.api.names import some_of
from webhook.api.settings import DEFAULTS, Settings
from webhook.cluster.autoscalers import could_hide_a_failure
from webhook.cluster.controllers import kind_of
from webhook.cluster.kinds import FOR_DEVICES, FOR_INSTALLATION, Kind, Kinds
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import ObjectName
from webhook.reports.advice.node_copies import add_copy
from webhook.reports.faults import despite_faults, ignored_policies
from webhook.reports.installation import FoundInstallation
from webhook.reports.whatif.answer import (
    Answer,
    BlockerKind,
    RecoveryKind,
    Scenario,
    WorkloadOutcome,
)
from webhook.reports.whatif.blockers import blockers
from webhook.reports.whatif.displacement import Displacement, WorkloadKey
from webhook.reports.whatif.disruptions import Disruption
from webhook.reports.whatif.headcounts import Headcounts
from webhook.reports.whatif.outcomes import Outcome, totals_of
from webhook.reports.whatif.remedies import add_remedies
from webhook.reports.whatif.requirements import EVERY_WORKLOAD, Requirements, VerdictScope
from webhook.scheduling import evaluate

Advance = Callable[[float], None]  # Called with the number of further scenarios that are done.

# The Ballast to answer for: the one found in the cluster, one that enforces with these settings, or
# none.
Ballast = FoundInstallation | Settings | None

_POLICIES = {Kind.SPREAD_POLICIES, Kind.TEAM_POLICIES, Kind.CAPACITY_POLICIES}
_NEVER_READ = {Kind.CLUSTER_INFOS}
_LIKELY = "The likely count takes the highest priority first, and then the largest pod."
_ASSUMPTIONS = (
    "Worst means that the scheduler takes the pods in any order, and picks any node that passes.",
    "Even then, dozens of pods with a free choice of zone do not all pick the same one.",
    _LIKELY,
)
_TAINTED = "Lost nodes stay, tainted. The node controller has its default settings."
_DELETED = "Lost {}nodes are deleted, and their pods follow in about a minute."
_TIMES = "A time runs until the last replacement is created. It leaves out the pod's own start."
# These explain figures that only what-if prints.
NOTES_ON_FIGURES = (_LIKELY, _TIMES)
_DRAIN = "Every node is cordoned first, and every pod is evicted, past any blocker."
_HELD = "Where an eviction is held, the replacement is Ready within --surge-timeout."
_UPGRADE = "Nodes go in order of name, and each step starts from the likely end of the one before."
_NO_AUTOSCALER = "No autoscaler adds a node."
_AUTOSCALER = (
    "Counts are for today's nodes. An autoscaler may add nodes of the sizes that the cluster has."
)
_BALLAST_IS_LOST = "Every replica of Ballast is lost too, so these replacements get no pin."


def kinds_read(*, is_drain: bool, is_stock: bool) -> Kinds:
    unread = _NEVER_READ | (_POLICIES | FOR_INSTALLATION if is_stock else set())
    return frozenset(Kind) - unread - (set() if is_drain else {Kind.BUDGETS})


def at_rest(fork: ClusterView) -> ClusterView:
    """Strip a fork of the live view down to what the API server holds."""
    fork.reservations.expire(inf)
    fork.bindings.expire(inf)
    fork.stale = frozenset()
    return fork


def assess(
    view: ClusterView,
    disruptions: Sequence[Disruption],
    ballast: Ballast,
    advance: Advance = lambda _: None,
    *,
    scope: VerdictScope = EVERY_WORKLOAD,
    remedies: bool | Set[WorkloadKey] = True,
    compares: bool = True,
) -> Answer:
    """Assess each disruption by itself, and sort the scenarios worst first.

    With `compares`, each one is simulated both with and without Ballast. If `remedies` is a set,
    remedies are sought only for those workloads and budgets.
    """
    found, wider_settings = (
        _installation(ballast),
        _wider_settings(view, ballast) if compares else None,
    )

    def play_all(view: ClusterView) -> Answer:
        headcounts = Headcounts(view if ballast else _without_placeholders(view))
        scenarios = sorted((play(headcounts, each) for each in disruptions), key=_worst_first)
        return _answer(Requirements(headcounts, scope), scenarios, found, _premises(disruptions))

    def play(headcounts: Headcounts, disruption: Disruption) -> Scenario:
        is_lost = found.nodes and not disruption.is_drain and found.nodes <= {*disruption.nodes}
        settings = None if is_lost else found.settings
        displacement = Displacement(headcounts.view, disruption)
        outcome = Outcome(displacement, headcounts, settings)
        stock, steered = outcome if settings and compares else None, None
        if stock and not outcome.forecast.is_as_stock:
            bare = _without_placeholders(headcounts.view)
            start = displacement if bare is headcounts.view else Displacement(bare, disruption)
            stock = Outcome(
                start,
                headcounts if bare is headcounts.view else Headcounts(bare),
                None,
                explains=False,
            )
        if wider_settings and outcome.totals.pending:
            steered = Outcome(displacement, headcounts, wider_settings, explains=False)
        scenario = _scenario(outcome, stock, steered, headcounts, scope)
        if remedies:
            only = None if isinstance(remedies, bool) else remedies
            add_remedies(scenario, outcome, headcounts, settings, only)
        scenario.caveats += [_BALLAST_IS_LOST] if is_lost else []
        advance(1)
        return scenario

    return _with_gaps(view, despite_faults(view, name_of(disruptions), play_all))


def assess_upgrade(
    view: ClusterView,
    steps: Sequence[Disruption],
    surge: int,
    ballast: Ballast,
    advance: Advance = lambda _: None,
    *,
    scope: VerdictScope = EVERY_WORKLOAD,
) -> Answer:
    """Assess an upgrade, with one scenario for each step, in order.

    The first `surge` nodes of each step get their replacement nodes before they are drained.
    """
    found, wider_settings = _installation(ballast), _wider_settings(view, ballast)

    def play_all(view: ClusterView) -> Answer:
        settings, scenarios, differs = found.settings, [], False
        bare = _without_placeholders(view)
        view = view if ballast else bare
        as_stock = enumerate(_upgrade(bare, steps, surge, None))
        as_steered = enumerate(_upgrade(view, steps, surge, wider_settings))
        for index, (outcome, headcounts) in enumerate(_upgrade(view, steps, surge, settings)):
            # The upgrades to compare with are simulated only as far as some step needs them.
            stock, steered = outcome if settings else None, None
            if differs := differs or bool(settings and not outcome.forecast.is_as_stock):
                stock = next(each for at, (each, _) in as_stock if at == index)
            if wider_settings and outcome.totals.pending:
                steered = next(each for at, (each, _) in as_steered if at == index)
            scenarios.append(_scenario(outcome, stock, steered, headcounts, scope))
            add_remedies(scenarios[-1], outcome, headcounts, settings)
            advance(1)
        return _answer(Requirements(Headcounts(view), scope), scenarios, found, [_UPGRADE])

    return _with_gaps(view, despite_faults(view, name_of(steps), play_all))


def _installation(ballast: Ballast) -> FoundInstallation:
    if isinstance(ballast, FoundInstallation):
        return ballast
    assumed = "that Ballast enforces" if ballast else "stock Kubernetes, with no Ballast"
    return FoundInstallation(ballast, f"This answer assumes {assumed}.")


def _without_placeholders(view: ClusterView) -> ClusterView:
    """The view as it would be with no Ballast installed, and so with no placeholders.

    If Ballast is only down, its placeholders still hold their room.
    """
    if view.placeholders.by_name:
        view = view.fork()
        view.placeholders.clear()
    return view


def _wider_settings(view: ClusterView, ballast: Ballast) -> Settings | None:
    """The default settings, if they would steer pods that the installed Ballast leaves alone."""
    if not isinstance(ballast, FoundInstallation):
        return None
    if ballast.settings is None:
        return DEFAULTS
    own, default = (view.namespaces.matching(s.namespaces) for s in (ballast.settings, DEFAULTS))
    return DEFAULTS if default - own else None


def _premises(disruptions: Sequence[Disruption]) -> list[str]:
    if disruptions[0].is_drain:
        return [_DRAIN]
    fates = {each.is_deleted for each in disruptions}
    deleted = _DELETED.format("spot " * (len(fates) > 1))
    return [*(deleted if each else _TAINTED for each in sorted(fates)), _TIMES]


def name_of(disruptions: Sequence[Disruption]) -> ObjectName:
    return ObjectName("Nodes", "", some_of([each.name for each in disruptions]))


def _upgrade(
    view: ClusterView, steps: Sequence[Disruption], surge: int, settings: Settings | None
) -> Iterator[tuple[Outcome, Headcounts]]:
    headcounts = Headcounts(view.fork())
    for step in steps:
        before = headcounts.view
        for name in step.nodes[:surge]:
            add_copy(before, name, f"{name}+new")
        outcome = Outcome(Displacement(before, step), headcounts, settings)
        yield outcome, headcounts

        autoscalers = before.autoscalers
        if scale_up := outcome.scale_up:  # The new nodes stay for the next step.
            outcome, autoscalers = scale_up.outcome, scale_up.sources.autoscalers
        recovery = outcome.forecast.carry_out()
        view = recovery.view
        for index, name in enumerate(step.nodes):
            node = before.nodes.get(name)
            assert node
            view.add_node(node)
            if index < surge:
                for pod in view.nodes.pods[view.nodes.row_of[name]]:
                    view.remove_pod(pod.namespace, pod.name)
                view.remove_node(name)
        for result in recovery.results.values():
            for pod in result.landed:
                if view.pods.get(pod.namespace, pod.name) is pod:
                    view.add_pod(replace(pod, ready=True))
            for pod, *_ in result.pending:
                view.add_pod(replace(pod, uid=f"pending/{pod.namespace}/{pod.name}"))
        view.autoscalers = autoscalers
        changed = {batch.workload for batch in recovery.results}
        changed.update(outcome.displacement.losses, outcome.workloads)
        headcounts = headcounts.after(view, changed)


def _scenario(
    outcome: Outcome,
    stock: Outcome | None,
    steered: Outcome | None,
    headcounts: Headcounts,
    scope: VerdictScope,
) -> Scenario:
    displacement, covers = outcome.displacement, Requirements(headcounts, scope).covers

    def rows_of(played: Outcome) -> list[WorkloadOutcome]:
        return [row for key, row in played.workloads.items() if covers(key)]

    def pending(played: Outcome | None, row: WorkloadOutcome) -> int | None:
        if played is None:
            return None
        return same.pending if (same := played.workloads.get(row.key)) else row.already_pending

    rows, found = rows_of(outcome), []
    for row in rows:
        row.stock_pending, row.ballast_pending = pending(stock, row), pending(steered, row)
    if displacement.disruption.is_drain:
        own = {
            (key[0], pod.name)
            for key in filter(covers, displacement.losses)
            for pod in displacement.lost_by(key)
        }
        every = blockers(headcounts, outcome)
        found = [each for each in every if any((each.namespace, pod) in own for pod in each.pods)]
    needs_nodes = any(row.recovery is RecoveryKind.NEW_NODES for row in rows)
    deletes = displacement.disruption.deletes_empty_dirs
    notes = [each for each in found if deletes and each.reason is BlockerKind.LOCAL_DATA]
    found = [each for each in found if not (deletes and each.reason is BlockerKind.LOCAL_DATA)]
    return Scenario(
        name=displacement.disruption.name,
        nodes=sorted(displacement.disruption.nodes),
        survives=not found and all(row.passes for row in rows),
        totals=totals_of(rows),
        workloads=rows,
        blockers=found,
        notes=notes,
        stock=totals_of(rows_of(stock)) if stock else None,
        with_ballast=totals_of(rows_of(steered)) if steered else None,
        new_nodes=outcome.scale_up.new_nodes() if outcome.scale_up and needs_nodes else [],
        recovery_seconds=max(filter(None, (row.recovery_seconds for row in rows)), default=None),
        not_modelled=_not_modelled(displacement),
    )


def _not_modelled(displacement: Displacement) -> list[str]:
    subjects: dict[str, dict[str, None]] = {}
    for batch in displacement.batches:
        pod, (namespace, _, name) = batch.pods[0], batch.workload
        unknown = list(evaluate(displacement.view, pod).not_modelled())
        owner = pod.identity.owner
        if owner and not kind_of(owner) and owner.kind != "ReplicationController":
            unknown.append(f"whether a {owner.kind} replaces a lost pod")
        if pod.placement.scheduler not in DEFAULTS.schedulers:
            unknown.append(f"the scheduler {pod.placement.scheduler}")
        for each in unknown:
            subjects.setdefault(str(each), {})[f"{namespace}/{name}"] = None
    return [f"{what}, for {', '.join(names)}" for what, names in subjects.items()]


def _answer(
    requirements: Requirements,
    scenarios: list[Scenario],
    found: FoundInstallation,
    premises: list[str],
) -> Answer:
    invalid = requirements.invalid()
    premises += [_HELD] * any(row.surges for each in scenarios for row in each.workloads)
    return Answer(
        survives=not invalid and all(each.survives for each in scenarios),
        stock=found.settings is None,
        installation=found.note,
        scenarios=scenarios,
        waived=requirements.waived(),
        invalid=invalid,
        unreadable=[],
        skipped=[],
        assumptions=[*premises, *_ASSUMPTIONS],
    )


def unreadable_kinds(view: ClusterView, *, is_stock: bool) -> list[str]:
    """The kinds that could not be listed, and that could change an answer."""
    unseen = set(view.unseen) - FOR_INSTALLATION - (_POLICIES if is_stock else set())
    if unseen & FOR_DEVICES and not any(pod.placement.device_claims for pod in view.pods):
        unseen -= FOR_DEVICES  # Few roles may list these, and here they would change nothing.
    return sorted(unseen)


def _with_gaps(view: ClusterView, answer: Answer) -> Answer:
    """Name what the answer has had to leave out."""
    unseen = unreadable_kinds(view, is_stock=answer.stock)
    answer.unreadable, answer.skipped = unseen, view.skipped.failures
    answer.survives &= not (unseen or could_hide_a_failure(answer.skipped))
    answer.assumptions.append(_AUTOSCALER if view.autoscalers.is_present else _NO_AUTOSCALER)
    if refused := ", ".join(sorted(view.autoscalers.refused)):
        answer.assumptions.append(f"An autoscaler may have been missed: {refused} were not listed.")
    if unlisted := ", ".join(view.inadmissible.unlisted):
        answer.assumptions.append(f"A replacement may be refused: {unlisted} were not listed.")
    answer.assumptions += [] if answer.stock else ignored_policies(view)
    return answer


def _worst_first(scenario: Scenario) -> tuple[object, ...]:
    totals = scenario.totals
    counts = totals.failing, totals.down, totals.not_recovering, totals.pending, totals.lost
    return scenario.survives, [-count for count in counts], scenario.name
