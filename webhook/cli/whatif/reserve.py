"""`ballast whatif reserve`: the spare room that it takes to survive the loss of any one zone."""

from typing import TYPE_CHECKING, Annotated

import typer

from webhook.api.names import some_of
from webhook.api.quantity import describe_amounts
from webhook.api.selectors import ZONE
from webhook.api.settings import DEFAULTS
from webhook.cli.options import Context, Kubeconfig, SnapshotFile
from webhook.cli.output import Format, Output, print_data, print_skipped, print_table, progress_bar
from webhook.cli.plan.flags import CatalogFile
from webhook.cli.whatif.disruption import Namespaces, Stock, Workloads, read_view, scope_of

if TYPE_CHECKING:
    from webhook.reports.reserve.answer import ReserveAnswer

_MAX_ROWS = 20


def command(
    key: Annotated[
        str,
        typer.Argument(
            metavar="[KEY]",
            help="The node label that divides the cluster into domains, any one of which may be "
            "lost.",
        ),
    ] = ZONE,
    namespace: Namespaces = None,
    workloads: Workloads = "",
    catalog: CatalogFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot_file: SnapshotFile = None,
    stock: Stock = False,
    check: Annotated[
        bool,
        typer.Option(
            "--check",
            help="Exit 1 if the cluster lacks the room to survive the loss of some domain.",
        ),
    ] = False,
    output: Output = Format.TABLE,
) -> None:
    """Say how much spare room it takes to survive the loss of any one zone, and what it costs.

    Example: ballast whatif reserve -n shop --catalog eu-west-1.csv
    """
    from webhook.planner.catalog import EXAMPLE, read_catalog
    from webhook.reports.installation import FoundInstallation, installation_of
    from webhook.reports.reserve.question import ask

    if "=" in key:
        raise typer.BadParameter(
            "a reserve covers every value; give the key alone", param_hint="KEY"
        )
    priced = read_catalog(catalog or EXAMPLE)
    view = read_view(kubeconfig, context, snapshot_file, is_drain=False, is_stock=stock)
    if stock:
        view.placeholders.clear()
        ballast = FoundInstallation(None, "The cluster is stock Kubernetes, with no Ballast.")
    elif not (ballast := installation_of(view)).settings:
        ballast = FoundInstallation(DEFAULTS, "Ballast enforces, as it must to hold a reserve.")
    with progress_bar("Sizing the reserve"):
        answer = ask(view, key, scope_of(view, namespace, workloads).covers, ballast, priced)
    if answer.monthly_cost:
        source = "your catalogue" if catalog else "the example catalogue; see `ballast catalog`"
        answer.assumptions.append(f"Prices are on demand, from {source}.")
    if output is Format.TABLE:
        _print(answer)
    else:
        print_data(answer, output)
    if check and not answer.covered:
        raise typer.Exit(1)


def _print(answer: "ReserveAnswer") -> None:
    print(*_summary(answer), "", sep="\n")
    print_table(
        ("domain", "its loss", "reserve", "held", "nodes to add"),
        (
            (
                each.name,
                "covered" if each.covered else f"{each.pending} Pending",
                describe_amounts(each.reserve),
                describe_amounts(each.held),
                ", ".join(f"{n.count} like {n.like} ({n.shape})" for n in each.nodes_to_add) or "-",
            )
            for each in answer.domains
        ),
    )
    if stranded := answer.cannot_follow:
        print("\nNo room would bring these pods back, so the reserve does not cover them:")
        rows = [(w.namespace, f"{w.kind.lower()}/{w.name}", w.pods, w.reason) for w in stranded]
        print_table(("namespace", "workload", "pods", "why"), rows[:_MAX_ROWS])
        if len(rows) > _MAX_ROWS:
            print(f"{len(rows) - _MAX_ROWS} more are in the output of -o json.")
    if answer.rivals:
        names = some_of(answer.rivals)
        print(f"\nNot protected, but given room because they could take it first: {names}.")
    if answer.savings:
        print("\nWith a negative priority, a workload is not protected and gives way. That saves:")
        print_table(
            ("namespace", "workload", "reserve", "nodes", "a month"),
            (
                (
                    each.namespace,
                    f"{each.kind.lower()}/{each.name}",
                    describe_amounts(each.reserve),
                    each.nodes,
                    "-" if each.monthly_cost is None else f"${each.monthly_cost:,.2f}",
                )
                for each in answer.savings
            ),
        )
    print()
    if answer.unreadable:
        print(f"Not read, and so left out: {', '.join(answer.unreadable)}.")
    print_skipped(answer.skipped)
    print("Assumed:", *answer.assumptions, sep="\n  ")


def _summary(answer: "ReserveAnswer") -> list[str]:
    room = describe_amounts(answer.reserve)
    lines = [f"The reserve for the loss of any one {answer.topology_key} is {room}."]
    if count := answer.nodes_to_add:
        lines.append(f"Today's nodes lack some of it: add {count} node{'s' * (count > 1)}.")
    elif answer.covered:
        lines.append("Today's nodes have that room.")
    if answer.monthly_cost is None:
        lines.append("Its cost is unknown: pass a --catalog that has the nodes' instance types.")
    elif answer.monthly_cost:
        new = answer.monthly_cost_of_new_nodes
        more = f" The new nodes cost ${new:,.2f}." if new else ""
        lines.append(f"The room costs ${answer.monthly_cost:,.2f} a month.{more}")
    return lines
