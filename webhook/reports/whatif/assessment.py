"""Answers a question about one or more disruptions, with Ballast and without."""

from collections.abc import Callable, Iterator, Sequence
from math import inf

from msgspec.structs import replace

from webhook.api.names import some_of
from webhook.api.settings import DEFAULTS, Settings
from webhook.cluster.controllers import kind_of
from webhook.cluster.kinds import FOR_DEVICES, Kind, Kinds
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import ObjectName
from webhook.reports.faults import despite_faults, ignored_policies
from webhook.reports.whatif import new_nodes
from webhook.reports.whatif.answer import Answer, Scenario
from webhook.reports.whatif.blockers import blockers
from webhook.reports.whatif.displacement import Displacement
from webhook.reports.whatif.disruptions import Disruption
from webhook.reports.whatif.outcomes import Headcounts, Outcome
from webhook.reports.whatif.remedies import add_remedies
from webhook.scheduling import evaluate

Advance = Callable[[float], None]  # Told each share of one scenario that gets done.

_POLICIES = {Kind.SPREAD_POLICIES, Kind.CAPACITY_POLICIES}
_NEVER_READ = {Kind.SERVICES, Kind.CLUSTER_INFOS, Kind.QUOTAS}
_ASSUMPTIONS = (
    "No autoscaler adds a node.",
    "Pods may compete for room in any order, and the count of Pending pods is that of the worst.",
    "The likely count takes the highest priority first, and then the largest pod.",
)
_OUTAGE = (
    "Lost nodes stay, tainted. Their pods are evicted after tolerationSeconds, 300 by default."
)
_DRAIN = "Every node is cordoned first, and every pod is evicted, past any blocker."
_UPGRADE = "Nodes go in order of name, and each step starts from the likely end of the one before."


def kinds_read(*, is_drain: bool, is_stock: bool) -> Kinds:
    unread = _NEVER_READ | (_POLICIES if is_stock else set())
    return frozenset(Kind) - unread - (set() if is_drain else {Kind.BUDGETS})


def at_rest(fork: ClusterView) -> ClusterView:
    """Leave a fork of the live view with only what the API server holds."""
    fork.reservations.expire(inf)
    fork.bindings.expire(inf)
    fork.stale = frozenset()
    return fork


def assess(
    view: ClusterView,
    disruptions: Sequence[Disruption],
    settings: Settings | None,
    advance: Advance = lambda _: None,
) -> Answer:
    """Each disruption by itself, worst first. With no settings, for a cluster with no Ballast."""

    def play_all(view: ClusterView) -> list[Scenario]:
        census = Headcounts(view)
        return sorted((play(census, each) for each in disruptions), key=_worst_first)

    def play(census: Headcounts, disruption: Disruption) -> Scenario:
        displacement = Displacement(census.view, disruption, {})
        outcome = Outcome(displacement, census, settings, lambda share: advance(share / 2))
        stock = outcome if settings else None
        if settings and not _is_as_stock(outcome):
            stock = Outcome(displacement, census, None, explains=False)
        scenario = _scenario(outcome, stock, census, settings)
        advance(0.5 if displacement.batches else 1)
        return scenario

    scenarios = despite_faults(view, name_of(disruptions), play_all)
    return _answer(view, scenarios, settings, _DRAIN if disruptions[0].is_drain else _OUTAGE)


def assess_upgrade(
    view: ClusterView,
    steps: Sequence[Disruption],
    surge: int,
    settings: Settings | None,
    advance: Advance = lambda _: None,
) -> Answer:
    """One scenario a step, in their order. The first `surge` nodes of each are replaced first."""

    def play_all(view: ClusterView) -> list[Scenario]:
        scenarios, as_stock = [], _upgrade(view, steps, surge, None)
        for outcome, census in _upgrade(view, steps, surge, settings):
            stock = next(as_stock)[0] if settings else None
            scenarios.append(_scenario(outcome, stock, census, settings))
            advance(1)
        return scenarios

    return _answer(view, despite_faults(view, name_of(steps), play_all), settings, _UPGRADE)


def name_of(disruptions: Sequence[Disruption]) -> ObjectName:
    return ObjectName("Nodes", "", some_of([each.name for each in disruptions]))


def _upgrade(
    view: ClusterView, steps: Sequence[Disruption], surge: int, settings: Settings | None
) -> Iterator[tuple[Outcome, Headcounts]]:
    for step in steps:
        before = view.fork()
        for name in step.nodes[:surge]:
            new_nodes.add_copy(before, name, f"{name}+new")
        census = Headcounts(before)
        outcome = Outcome(Displacement(before, step, {}), census, settings)
        yield outcome, census

        view = outcome.recovery.view
        for index, name in enumerate(step.nodes):
            node = before.nodes.get(name)
            assert node
            view.add_node(node)
            if index < surge:
                for pod in view.nodes.pods[view.nodes.row_of[name]]:
                    view.remove_pod(pod.namespace, pod.name)
                view.remove_node(name)
        for result in outcome.recovery.results.values():
            for pod in result.landed:
                if view.pods.get(pod.namespace, pod.name) is pod:
                    view.add_pod(replace(pod, ready=True))
            for pod, *_ in result.pending:
                view.add_pod(replace(pod, uid=f"pending/{pod.namespace}/{pod.name}"))


def _is_as_stock(outcome: Outcome) -> bool:
    decisions = (result.decision for result in outcome.recovery.results.values())
    has_policies = outcome.recovery.view.capacity_policies.by_name
    return not (has_policies or any(each and each.rules for each in decisions))


def _scenario(
    outcome: Outcome, stock: Outcome | None, census: Headcounts, settings: Settings | None
) -> Scenario:
    displacement, rows = outcome.displacement, outcome.workloads
    add_remedies(outcome, census, settings)
    for key, row in rows.items() if stock else ():
        assert stock
        row.stock_pending = (
            stock.workloads[key].pending if key in stock.workloads else row.already_pending
        )
    is_drain = displacement.disruption.is_drain
    found = blockers(census.view, displacement.losses, rows) if is_drain else []
    return Scenario(
        name=displacement.disruption.name,
        nodes=sorted(displacement.disruption.nodes),
        survives=not found and all(row.recovers for row in rows.values()),
        totals=outcome.totals,
        workloads=list(rows.values()),
        blockers=found,
        stock=stock.totals if stock else None,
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
    view: ClusterView, scenarios: list[Scenario], settings: Settings | None, assumption: str
) -> Answer:
    unseen = set(view.unseen)
    if unseen & FOR_DEVICES and not any(pod.placement.device_claims for pod in view.pods):
        unseen -= FOR_DEVICES  # Few roles include them, and here they would change nothing.
    skipped, ignored = view.skipped.failures, ignored_policies(view) if settings else []
    return Answer(
        survives=not (unseen or skipped) and all(each.survives for each in scenarios),
        stock=settings is None,
        scenarios=scenarios,
        unreadable=sorted(unseen),
        skipped=skipped,
        assumptions=[assumption, *_ASSUMPTIONS, *ignored],
    )


def _worst_first(scenario: Scenario) -> tuple[object, ...]:
    totals = scenario.totals
    counts = totals.down, totals.not_recovering, totals.pending, totals.lost
    return scenario.survives, [-count for count in counts], scenario.name
