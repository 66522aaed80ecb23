"""A plan for people to read."""

from collections.abc import Sequence

from webhook.api.names import some_of
from webhook.api.quantity import describe_amount
from webhook.cli.output import print_table
from webhook.planner.fleet import HOURS_A_MONTH
from webhook.planner.report import (
    Choice,
    Count,
    CurrentFleet,
    NodeGroup,
    PlanReport,
    Saving,
    Verification,
)

_NODES_NAMED = 10


def print_report(report: PlanReport) -> None:
    _print_fleet(report)
    nodes = _some(sum(each.count for each in report.nodes), "node")
    print(f"\n{_some(report.pods, 'pod')} on {nodes}: {_cost(report.hourly_cost)}.")
    if report.partial:
        print("This plan is partial: what it leaves out is named below.")
    if report.optimal:
        print(f"Proven optimal: the lower bound is ${report.lower_bound:,.4f}, a gap of 0%.")
    else:
        print(f"No fleet costs less than ${report.lower_bound:,.4f}, a gap of {report.gap:.2%}.")
    _say(f"Limited by: {report.limited_by}.")
    _say(_scheduler(report.verification, report.pods))
    _print_list("Left out:", _left_out(report))
    _print_list("Planned for, but the API server would refuse:", report.refused)
    if report.current:
        _print_today(report.current, report.saving)

    print()
    print_table(
        ("resource", "pods", "daemonsets", "allocatable", "used"),
        (
            (
                name,
                *(describe_amount(name, n) for n in (u.requested, u.daemon_sets, u.allocatable)),
                f"{u.share:.0%}",
            )
            for name, u in report.resources.items()
        ),
    )
    if report.alternatives:
        print()
        rows = (_alternative(each, report.hourly_cost) for each in report.alternatives)
        print_table(("next best", "$/hour", "$/month", "more"), rows)
    _print_list("Label the nodes that these pods select:", _pools(report))
    _print_list("Not modelled:", report.not_modelled)


def _print_fleet(report: PlanReport) -> None:
    resources = list(report.resources)
    has_spot = any(each.spot for each in report.nodes)
    zonal = any(each.zones for each in report.nodes)

    def row(group: NodeGroup) -> list[object]:
        used = (
            f"{group.requested[name] / (group.allocatable[name] * group.count):.0%}"
            if name in group.requested
            else "-"
            for name in resources
        )
        zones = [", ".join(f"{zone}: {count}" for zone, count in group.zones.items())] * zonal
        nodes = [group.count, *[group.spot] * has_spot]
        return [group.instance_type, *nodes, *_prices(group.hourly_cost), *used, *zones]

    header = [
        "type",
        "nodes",
        *["spot"] * has_spot,
        "$/hour",
        "$/month",
        *resources,
        *["zones"] * zonal,
    ]
    print_table(header, map(row, sorted(report.nodes, key=lambda group: -group.hourly_cost)))


def _alternative(choice: Choice, best: float) -> tuple[str, ...]:
    more = f"{choice.hourly_cost / best - 1:.1%}"
    return _fleet(choice.nodes), *_prices(choice.hourly_cost), more


def _left_out(report: PlanReport) -> list[str]:
    """The lines on what was left out. Nodes share a line, since Fargate has one for each pod."""
    nodes: dict[str, list[str]] = {}
    lines = []
    for each in report.left_out:
        if each.name.startswith("Node "):
            nodes.setdefault(each.reason, []).append(each.name)
        else:
            lines.append(f"{each.name}: {each.reason}")
    return lines + [f"{some_of(names, _NODES_NAMED)}: {reason}" for reason, names in nodes.items()]


def _print_today(today: CurrentFleet, saving: Saving | None) -> None:
    print()
    _say(f"Today: {_fleet(today.nodes)} at {_cost(today.hourly_cost)}, at the catalogue's prices.")
    if today.unpriced:
        names = [f"{name} ({kind or 'no type'})" for name, kind in today.unpriced.items()]
        _say(f"Not compared, for lack of a price: {some_of(names, _NODES_NAMED)}.")
    if saving is None:
        print("No saving is given, since none of the pods is known to run on these nodes.")
        return
    change = f"${abs(saving.monthly_saving):,.2f} a month {'more' if saving.share < 0 else 'less'}"
    fits = f"their {_some(saving.pods, 'pod')} would fit on {_fleet(saving.nodes)}"
    if saving.assuming:
        _say(f"Under the options given, {fits}: {change}, or {abs(saving.share):.0%}.")
    else:
        _say(
            f"Like for like, {fits}, in the same zones and pools: {change}, or {saving.share:.0%}."
        )
    print()
    rows = [
        (
            saving.assuming or "pods are packed tightly",
            _prices(saving.hourly_cost)[1],
            f"{saving.monthly_saving:.2f}",
            "-",
        )
    ]
    # If the first row needs an assumption, today's fleet may break the options, and gets no row.
    if not saving.assuming:
        rows.insert(0, ("nothing changes", _prices(today.hourly_cost)[1], "-", "-"))
    for each in saving.assumptions:
        gap = f"{max(each.hourly_cost / each.lower_bound - 1, 0):.1%}"
        rows.append(
            (each.assumption, _prices(each.hourly_cost)[1], f"{each.monthly_saving:.2f}", gap)
        )
    print_table(("assuming", "$/month", "saves", "gap"), rows)


def _scheduler(tried: Verification | None, pods: int) -> str:
    if tried is None:
        return "This is a tight packing. A scheduler that spreads may need more: try --verify."
    text = f"kube-scheduler placed {tried.placed:,} of {_some(pods, 'pod')} on these nodes."
    if tried.extra_nodes:
        extra = _some(sum(each.count for each in tried.extra_nodes), "more node")
        text += f" It needed {extra} ({_fleet(tried.extra_nodes)}): {_cost(tried.hourly_cost)}."
    if tried.never_placed:
        text += f" More nodes did not help {_some(tried.never_placed, 'pod')}."
    return text


def _pools(report: PlanReport) -> list[str]:
    pools: dict[str, dict[str, int]] = {}
    for each in report.placement:
        if labels := ",".join(f"{key}={value}" for key, value in each.labels.items()):
            types = pools.setdefault(labels, {})
            types[each.instance_type] = types.get(each.instance_type, 0) + each.count
    return [
        f"{labels}: {_fleet([Count(*entry) for entry in types.items()])}"
        for labels, types in pools.items()
    ]


def _print_list(title: str, lines: Sequence[str]) -> None:
    if lines:
        print(f"\n{title}")
        for line in lines:
            _say(f"  {line}")


def _fleet(nodes: Sequence[Count]) -> str:
    ordered = sorted(nodes, key=lambda each: -each.count)
    return some_of([f"{each.count:,} {each.instance_type}" for each in ordered])


def _prices(hourly: float) -> tuple[str, str]:
    return f"{hourly:.4f}", f"{hourly * HOURS_A_MONTH:.2f}"


def _cost(hourly: float) -> str:
    return f"${hourly:,.4f} an hour, ${hourly * HOURS_A_MONTH:,.2f} a month"


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _say(text: str) -> None:
    print(text if text.isprintable() else repr(text)[1:-1])
