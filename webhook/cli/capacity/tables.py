"""The capacity report as tables for a terminal, and as CSV."""

import csv
import sys
from collections.abc import Iterator

from webhook.api.devices import DeviceKind
from webhook.api.dra import CLASS_RESOURCE
from webhook.api.quantity import describe_amount, describe_amounts
from webhook.capacity.inventory import DeviceCount
from webhook.cli.output import print_table
from webhook.reports.report import Figures, GroupTotals, NodeFigures, Report, Totals

_FIGURES = Figures.__struct_fields__
_HELD_NAMED = 5
_UNITS = {DeviceKind.MIG_SLICE: " slices", DeviceKind.SHARE: " shares"}


def print_report(report: Report, *, wide: bool) -> None:
    counts, totals = report.counts, report.totals
    if not counts.all:
        print("No nodes found.")
    else:
        (_print_every_figure if wide else _print_nodes)(report)
        print(
            f"\n{counts.all} node{'s' * (counts.all > 1)}: {counts.schedulable} schedulable, "
            f"{counts.not_ready} not ready, {counts.cordoned} cordoned, {counts.tainted} tainted\n"
        )
        parts = {"all": totals.all}
        if totals.unhealthy.nodes:
            parts |= {"healthy": totals.healthy, "unhealthy": totals.unhealthy}
        if counts.schedulable < counts.all:
            parts["schedulable"] = totals.schedulable
        print_table(
            ("nodes", "resource", *_FIGURES[:-1], "largest slot"),
            (row for name, part in parts.items() for row in _total_rows(name, part)),
        )
        if totals.all.devices:
            print()
            print_table(
                ("devices", "kind", "total", "allocated", "free"),
                ([d.name, _kind(d), d.total, d.allocated, d.free] for d in totals.all.devices),
            )
    if notes := list(_notes(report)):
        print("", *notes, sep="\n")


def print_csv(report: Report) -> None:
    """One row for each node and resource, in exact units, for a spreadsheet to pivot."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    grouped = ["group"] if report.group_by else []
    writer.writerow(["node", *grouped, "status", "resource", *_FIGURES])
    for node in report.nodes:
        # Kubernetes lets no name or label start with a character that makes a cell a formula.
        about = [node.name, *[node.group or ""] * len(grouped), _status(node)]
        for resource in node.allocatable:
            amounts = (getattr(node, figure).get(resource, 0) for figure in _FIGURES)
            writer.writerow([*about, resource, *amounts])
        for each in _classes(node):
            counts = {"allocatable": each.total, "requested": each.allocated}
            counts |= {"free": each.free, "available": each.free}
            writer.writerow(
                [*about, CLASS_RESOURCE + each.name, *(counts.get(f, 0) for f in _FIGURES)]
            )
    if storage := report.shared_storage:
        space = {"allocatable": storage.total, "requested": storage.used}
        space |= {"free": storage.free, "available": storage.free}
        about = [""] * (2 + len(grouped))
        writer.writerow([*about, "shared-storage", *(space.get(each, 0) for each in _FIGURES)])


def _print_nodes(report: Report) -> None:
    """Each cell is requested over allocatable. With --group-by, a row is a group."""
    total = report.totals.all
    resources = [
        resource
        for resource in total.allocatable
        if resource != "ephemeral-storage" or total.requested[resource]
    ]

    def cells(figures: NodeFigures | Totals) -> list[str]:
        devices = {(each.name, each.kind): each for each in figures.devices}
        counts = (devices.get((each.name, each.kind)) for each in _classes(total))
        return [
            *(_use(figures, resource) for resource in resources),
            *(_fraction(each.name, each.allocated, each.total) if each else "-" for each in counts),
        ]

    titles = [*resources, *(each.name for each in _classes(total))]

    if report.groups is None:
        rows = ([node.name, _status(node), *cells(node)] for node in report.nodes)
        print_table(("node", "status", *titles), rows)
    else:
        print_table(
            (report.group_by, "schedulable", *titles),
            ([_label(group), _open(group), *cells(group.totals.all)] for group in report.groups),
        )


def _print_every_figure(report: Report) -> None:
    """One row for each resource of each node, or of each group."""
    parts: list[tuple[str, str, Figures]]
    if report.groups is None:
        header = "node", "status"
        parts = [(node.name, _status(node), node) for node in report.nodes]
    else:
        header = report.group_by, "schedulable"
        parts = [(_label(each), _open(each), each.totals.all) for each in report.groups]
    print_table(
        (*header, "resource", *_FIGURES[:-1]),
        ([name, state, *row] for name, state, figures in parts for row in _amounts(figures)),
    )


def _label(group: GroupTotals) -> str:
    return "<none>" if group.value is None else group.value or '""'


def _open(group: GroupTotals) -> str:
    return f"{group.counts.schedulable}/{group.counts.all}"


def _use(figures: NodeFigures | Totals, resource: str) -> str:
    allocatable, requested = (
        figures.allocatable.get(resource, 0),
        figures.requested.get(resource, 0),
    )
    if not (allocatable or requested):
        return "-"
    return _fraction(resource, requested, allocatable, _unit(figures, resource))


def _unit(figures: NodeFigures | Totals, resource: str) -> str:
    """The unit to show. It is "" unless a GPU resource counts something other than whole cards."""
    kinds = {each.kind for each in figures.devices if each.name == resource}
    return " mixed" if len(kinds) > 1 else _UNITS.get(next(iter(kinds), DeviceKind.CARD), "")


def _fraction(resource: str, part: int, whole: int, unit: str = "") -> str:
    used = f"{describe_amount(resource, part)}/{describe_amount(resource, whole)}{unit}"
    return f"{used} ({100 * part // whole}%)" if whole else used


def _classes(figures: NodeFigures | Totals) -> list[DeviceCount]:
    return [each for each in figures.devices if each.kind is DeviceKind.DEVICE_CLASS]


def _kind(count: DeviceCount) -> str:
    return (
        f"{count.kind} (of {count.cards} card{'s' * (count.cards > 1)})"
        if count.cards
        else count.kind
    )


def _status(node: NodeFigures) -> str:
    marks = {"Cordoned": node.cordoned, "Tainted": node.tainted}
    return ",".join(["Ready" if node.ready else "NotReady", *(m for m in marks if marks[m])])


def _amounts(figures: Figures) -> Iterator[list[str]]:
    for resource, allocatable in figures.allocatable.items():
        if allocatable or figures.requested[resource]:
            amounts = (getattr(figures, figure)[resource] for figure in _FIGURES[:-1])
            yield [resource, *(describe_amount(resource, each) for each in amounts)]


def _total_rows(name: str, totals: Totals) -> Iterator[list[str]]:
    for resource, *amounts in _amounts(totals):
        slot = totals.largest_slot.get(resource)
        largest = f"{describe_amount(resource, slot.amount)} on {slot.node}" if slot else "-"
        yield [name, resource + _unit(totals, resource), *amounts, largest]


def _notes(report: Report) -> Iterator[str]:
    total = report.totals.all
    if total.reserve:
        held_room = describe_amounts(total.reserve)
        yield f"Reserve: pause pods hold {held_room} of the free room, and give way to other pods."
    for resource, count in total.unusable.items():
        if count:
            yield (
                f"Unusable: {count} free {resource}, "
                "on nodes with no room for any pod shape that asks for them."
            )
    if held := report.held_by_policy.count:
        named = report.held_by_policy.pods[:_HELD_NAMED]
        more = f" and {held - len(named)} more" if held > len(named) else ""
        yield f"Held back only by a CapacityPolicy: {', '.join(named)}{more}."
    if storage := report.shared_storage:
        used, size = (describe_amount("memory", n or 0) for n in (storage.used, storage.total))
        yield f"Shared storage at {storage.path}: {used} of {size} used."
