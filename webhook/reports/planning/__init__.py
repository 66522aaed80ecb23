"""The answer of `ballast plan`: a plan that follows the SpreadPolicies, beside today's cost."""

import time
from typing import NamedTuple

from webhook.planner.attachments import unchecked
from webhook.planner.catalog import Catalog
from webhook.planner.fleet import Fleet, FleetSpec, Plan
from webhook.planner.fleet_spec import PlanOptions, build_spec, types_by_name
from webhook.planner.option_values import Loss
from webhook.planner.planning import plan
from webhook.planner.repacking import current_offers
from webhook.planner.report import PlanReport, report_on
from webhook.planner.solver.budget import Budget
from webhook.planner.strategies import Progress
from webhook.planner.workload import Inputs, Omission, Unplaceable
from webhook.reports.planning.saving import saving_of
from webhook.reports.planning.spread_policies import follow_spread_policies

# The share of the time that the plan itself gets, if there is a saving to work out too.
_FOR_THE_PLAN = 0.6


class PlanAnswer(NamedTuple):
    report: PlanReport
    spec: FleetSpec
    fleet: Fleet


def answer(
    inputs: Inputs,
    catalog: Catalog,
    options: PlanOptions,
    seconds: float,
    gap: float,
    progress: Progress = lambda cost, bound: None,
) -> PlanAnswer:
    budget = Budget(time.monotonic, time.monotonic() + seconds, gap)
    today = current_offers(
        inputs, types_by_name(inputs, catalog, options), options.hourly_volume_price
    )
    is_compared = any(today.keys() & group.hosts.keys() for group in inputs.running)
    follow_spread_policies(inputs, every_zone=options.survive is Loss.ZONE)
    own = budget.share(_FOR_THE_PLAN) if is_compared else budget
    spec, best = _for_what_fits(inputs, catalog, options, own, progress)
    inputs.left_out += unchecked(spec, best.fleet, inputs)
    report = report_on(spec, best, inputs, today)
    if is_compared:
        report.saving = saving_of(inputs, today, spec, best, options, budget)
    return PlanAnswer(report, spec, best.fleet)


def _for_what_fits(
    inputs: Inputs, catalog: Catalog, options: PlanOptions, budget: Budget, progress: Progress
) -> tuple[FleetSpec, Plan]:
    """Plan without the pods that can never run, so that one of them does not block the plan."""
    while True:
        spec = build_spec(inputs, catalog, options)
        try:
            return spec, plan(spec, budget.seconds, budget.gap, progress)
        except Unplaceable as error:
            if any(group.is_required for group in error.reasons):
                raise
            inputs.left_out += (Omission(g.name, f"it {why}") for g, why in error.reasons.items())
            dropped = {id(group.record) for group in error.reasons}
            inputs.groups = [group for group in inputs.groups if id(group.record) not in dropped]
            inputs.daemons = [each for each in inputs.daemons if id(each.record) not in dropped]
