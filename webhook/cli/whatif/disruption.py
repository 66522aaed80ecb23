"""`ballast whatif lose` and `ballast whatif drain`."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.api.errors import InvalidInput
from webhook.api.settings import DEFAULTS
from webhook.cli.options import Context, Kubeconfig, SnapshotFile
from webhook.cli.output import READING, Format, Output, print_data, progress, progress_bar

if TYPE_CHECKING:
    from webhook.cluster.view import ClusterView
    from webhook.reports.whatif.answer import Answer
    from webhook.reports.whatif.assessment import Ballast
    from webhook.reports.whatif.requirements import VerdictScope

Stock = Annotated[bool, typer.Option("--stock", help="Answer as if Ballast were not installed.")]
WithBallast = Annotated[
    bool, typer.Option("--with-ballast", help="Answer as if Ballast were running in Enforce mode.")
]
NoNewNodes = Annotated[
    bool,
    typer.Option(
        "--no-new-nodes",
        help="Assume that no autoscaler adds a node, so that a workload must pass on "
        "today's nodes.",
    ),
]
Check = Annotated[
    bool,
    typer.Option(
        "--check", help="Exit 1 if a workload misses its requirement or a drain is blocked."
    ),
]
# This has its own variable. BALLAST_NAMESPACE says where Ballast runs, and must not silently narrow
# a check.
Namespaces = Annotated[
    list[str] | None,
    typer.Option(
        "--namespace",
        "-n",
        metavar="NS",
        help="Judge only the workloads in this namespace. Repeatable.",
        envvar="BALLAST_WHATIF_NAMESPACE",
    ),
]
Workloads = Annotated[
    str,
    typer.Option(metavar="LABELS", help="Judge only the workloads whose pods have these labels."),
]
AllRows = Annotated[bool, typer.Option("--all", help="Print every row of every table.")]

_PLACING = "Placing replacements"


def lose(
    domain: Annotated[
        str,
        typer.Argument(
            metavar="KEY[=VALUE]",
            help="The label of the nodes that are lost. With only a key, each value of the key "
            "is tried in turn.",
        ),
    ],
    deleted: Annotated[
        bool | None,
        typer.Option(
            "--deleted/--tainted",
            help="Whether the lost Node objects are deleted, or stay and are tainted. The "
            "default is --deleted for a label that marks spot nodes, and --tainted "
            "otherwise.",
            show_default=False,
        ),
    ] = None,
    namespace: Namespaces = None,
    workloads: Workloads = "",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot_file: SnapshotFile = None,
    stock: Stock = False,
    with_ballast: WithBallast = False,
    no_new_nodes: NoNewNodes = False,
    check: Check = False,
    all_rows: AllRows = False,
    output: Output = Format.TABLE,
) -> None:
    """Say what goes down and what recovers if some nodes are lost.

    Example: ballast whatif lose topology.kubernetes.io/zone
    """
    from webhook.reports.whatif.assessment import assess
    from webhook.reports.whatif.disruptions import losses

    _choose_one(stock, with_ballast)
    view = read_view(kubeconfig, context, snapshot_file, is_drain=False, is_stock=stock)
    if no_new_nodes:
        _forget_autoscalers(view)
    ballast, scope = _ballast(view, stock, with_ballast), scope_of(view, namespace, workloads)
    disruptions = losses(view.nodes, domain, deleted)
    with progress_bar(_PLACING, len(disruptions)) as advance:
        answer = assess(view, disruptions, ballast, advance, scope=scope)
    _finish(answer, "Losing", output, check, all_rows)


def drain(
    selector: Annotated[
        str,
        typer.Option(
            "--selector", "-l", metavar="LABELS", help="The labels of the nodes to drain."
        ),
    ],
    max_unavailable: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=0,
            help="Simulate a rolling upgrade that drains N nodes at a time, and then brings "
            "them back.",
        ),
    ] = 0,
    max_surge: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=0,
            help="Simulate a rolling upgrade that adds N new nodes at a time, and then drains N "
            "old ones.",
        ),
    ] = 0,
    delete_emptydir_data: Annotated[
        bool,
        typer.Option(
            "--delete-emptydir-data",
            help="Allow the eviction of pods with an emptyDir volume, as the flag of kubectl "
            "drain does.",
        ),
    ] = False,
    namespace: Namespaces = None,
    workloads: Workloads = "",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot_file: SnapshotFile = None,
    stock: Stock = False,
    with_ballast: WithBallast = False,
    no_new_nodes: NoNewNodes = False,
    check: Check = False,
    all_rows: AllRows = False,
    output: Output = Format.TABLE,
) -> None:
    """Say what would block a drain or an upgrade, and which pods would find no node.

    Example: ballast whatif drain -l pool=blue --check
    """
    from webhook.reports.whatif import disruptions
    from webhook.reports.whatif.assessment import assess, assess_upgrade

    _choose_one(stock, with_ballast)
    view = read_view(kubeconfig, context, snapshot_file, is_drain=True, is_stock=stock)
    if no_new_nodes:
        _forget_autoscalers(view)
    ballast, scope = _ballast(view, stock, with_ballast), scope_of(view, namespace, workloads)
    whole, at_a_time = disruptions.drain(view.nodes, selector), max_unavailable + max_surge
    whole = whole._replace(deletes_empty_dirs=delete_emptydir_data)
    steps = disruptions.in_steps(whole, at_a_time) if at_a_time else [whole]
    with progress_bar(_PLACING, len(steps)) as advance:
        if at_a_time:
            answer = assess_upgrade(view, steps, max_surge, ballast, advance, scope=scope)
        else:
            answer = assess(view, steps, ballast, advance, scope=scope)
    _finish(answer, "Draining", output, check, all_rows)


@progress_bar(READING)
def read_view(
    kubeconfig: Path | None,
    context: str | None,
    snapshot_file: Path | None,
    *,
    is_drain: bool,
    is_stock: bool,
) -> "ClusterView":
    from webhook.apiserver import Surroundings
    from webhook.apiserver.replacements import inadmissible
    from webhook.cli.source import open_cluster
    from webhook.cluster.kinds import Kind
    from webhook.cluster.sync import snapshot
    from webhook.reports.whatif.assessment import kinds_read

    wanted = kinds_read(is_drain=is_drain, is_stock=is_stock)
    client = open_cluster(kubeconfig, context, snapshot_file)
    view = snapshot(client, [kind for kind in Kind if kind in wanted])
    view.inadmissible = inadmissible(view, Surroundings((), client))
    gc.disable()  # Forks hold no cycles, and looking for some takes a sixth of the time.
    return view


def _forget_autoscalers(view: "ClusterView") -> None:
    from webhook.cluster.autoscalers import AutoscalerTable

    view.autoscalers = AutoscalerTable(view.clock)


def _choose_one(stock: bool, with_ballast: bool) -> None:
    if stock and with_ballast:
        raise InvalidInput("--stock and --with-ballast ask opposite questions; pass one of them")


def _ballast(view: "ClusterView", stock: bool, with_ballast: bool) -> "Ballast":
    from webhook.reports.installation import installation_of

    return None if stock else DEFAULTS if with_ballast else installation_of(view)


def scope_of(view: "ClusterView", namespaces: list[str] | None, workloads: str) -> "VerdictScope":
    from webhook.api.selectors import parse_selector
    from webhook.reports.whatif.requirements import VerdictScope

    scope = VerdictScope(frozenset(namespaces or ()), parse_selector(workloads))
    scope.check(view)
    return scope


def _finish(answer: "Answer", verb: str, output: Format, check: bool, all_rows: bool) -> None:
    from webhook.cli.whatif.tables import print_answer

    if output is Format.TABLE:
        print_answer(answer, verb, all_rows)
    else:
        print_data(answer, output)
    if answer.unreadable:
        kinds = ", ".join(answer.unreadable)
        progress(f"warning: this answer may be wrong, for want of the right to list {kinds}")
    for each in answer.invalid if output is not Format.TABLE else ():
        progress(f"warning: {each}")
    if check and not answer.survives:
        raise typer.Exit(1)
