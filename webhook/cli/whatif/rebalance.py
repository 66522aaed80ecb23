"""`ballast whatif rebalance`: the moves that would bring each workload back into balance."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.cli.options import Context, Kubeconfig, SnapshotFile
from webhook.cli.output import Format, Output, print_data, print_skipped, print_table, progress_bar

if TYPE_CHECKING:
    from webhook.reports.rebalance import RebalancePlan, SkewedWorkload

_DOMAINS_SHOWN = 6


def command(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot_file: SnapshotFile = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace", "-n", metavar="NS", help="Show only the workloads in this namespace."
        ),
    ] = None,
    output: Output = Format.TABLE,
) -> None:
    """Show which pods `serve --rebalance Enforce` would move, and why it would leave the others.

    Example: ballast whatif rebalance -n shop
    """
    from webhook.api.errors import BallastError, InvalidInput
    from webhook.api.settings import DEFAULTS, Mode
    from webhook.cli.doctor.settings import installed_settings
    from webhook.cli.source import open_cluster
    from webhook.cluster.kinds import WATCHED, Kind
    from webhook.cluster.sync import snapshot
    from webhook.reports.rebalance import rebalance_plan

    client = open_cluster(kubeconfig, context, snapshot_file)
    with progress_bar("Planning moves"):
        view = snapshot(client, WATCHED)
        if needed := [
            kind for kind in view.unseen if kind in (Kind.REPLICA_SETS, Kind.DEPLOYMENTS)
        ]:
            raise BallastError(
                f"a plan needs the right to list {' and '.join(needed)} in all namespaces"
            )
        if namespace and view.namespaces.by_name and namespace not in view.namespaces.by_name:
            raise InvalidInput(f"there is no namespace {namespace[:70]!r}")
        installed = installed_settings(client)[0] or DEFAULTS
        answer = rebalance_plan(
            view, replace(installed, mode=Mode.ENFORCE, rebalance=DEFAULTS.rebalance), namespace
        )
    if output is Format.TABLE:
        _print(answer)
    else:
        print_data(answer, output)


def _print(answer: "RebalancePlan") -> None:
    if not answer.workloads:
        other = " other" * bool(answer.skipped)
        print(f"Every{other} workload is within its maxSkew, so nothing would move.")
    else:
        header = ("namespace", "workload", "now", "moves", "after", "why it stays")
        print_table(header, map(_row, answer.workloads))
    if answer.moves:
        print()
        print_table(
            ("namespace", "pod", "from", "to", "order"),
            (
                (
                    move.namespace,
                    move.pod,
                    move.node,
                    ",".join(move.destination.values()) or "an emptier node",
                    "evict first" if move.evicts_first else "new pod first",
                )
                for move in answer.moves
            ),
        )
    for note in answer.notes:
        print(note)
    print_skipped(answer.skipped)


def _row(workload: "SkewedWorkload") -> tuple[object, ...]:
    now = "; ".join(_counts(each.pods, each.skew) for each in workload.spread)
    after = "; ".join(_counts(each.pods_after, each.skew_after) for each in workload.spread)
    name = f"{workload.kind.lower()}/{workload.name}"
    return workload.namespace, name, now, workload.moves, after, workload.message or "-"


def _counts(pods: dict[str, int], skew: int) -> str:
    if len(pods) > _DOMAINS_SHOWN:
        return f"skew {skew}"
    return ",".join(f"{domain}={count}" for domain, count in pods.items())
