"""`ballast capacity`: how much room the cluster has left."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from webhook.api.errors import InvalidInput
from webhook.cli.options import Context, Kubeconfig, SnapshotFile
from webhook.cli.output import READING, print_data, print_skipped, progress, progress_bar


class CapacityFormat(StrEnum):
    TABLE = "table"
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"
    CSV = "csv"
    POLICIES = "policies"


def command(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot_file: SnapshotFile = None,
    selector: Annotated[
        str,
        typer.Option(
            "--selector", "-l", metavar="LABELS", help="Include only nodes with these labels."
        ),
    ] = "",
    group_by: Annotated[
        str, typer.Option(metavar="LABEL", help="Add up the nodes by the value of this label.")
    ] = "",
    exclude_pods: Annotated[
        str,
        typer.Option(
            metavar="LABELS", help="Count the requests of pods with these labels as free."
        ),
    ] = "",
    shared_storage: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="Also report the size and use of the file system at this path."
        ),
    ] = None,
    output: Annotated[
        CapacityFormat,
        typer.Option("--output", "-o", case_sensitive=False, help="The output format."),
    ] = CapacityFormat.TABLE,
) -> None:
    """Show what each node has, what is requested of it and what is left.

    It only reads the cluster, and needs nothing installed in it. Below the figures, the command
    says what Ballast could improve. With -o policies, it prints the manifests that would do so.

    Example: ballast capacity --group-by topology.kubernetes.io/zone
    """
    import msgspec

    from webhook.cli.capacity import tables
    from webhook.cli.capacity.findings import gather, print_findings
    from webhook.cli.source import open_cluster
    from webhook.cluster.kinds import WATCHED, Kind
    from webhook.cluster.sync import snapshot
    from webhook.reports.report import Scope, build_report
    from webhook.reports.shared_storage import measure

    scope = Scope.parse(selector, group_by, exclude_pods)
    storage = measure(shared_storage) if shared_storage else None
    if storage and storage.error:
        raise InvalidInput(f"--shared-storage: cannot measure {storage.path}: {storage.error}")

    with progress_bar(READING):
        client = open_cluster(kubeconfig, context, snapshot_file)
        cluster = snapshot(client, [*WATCHED, Kind.WEBHOOKS])
        report = build_report(cluster, scope)
        report.shared_storage = storage
        findings = [] if output is CapacityFormat.CSV else gather(client, cluster, report)
    report.skipped = cluster.skipped.failures
    is_table = output in (CapacityFormat.TABLE, CapacityFormat.WIDE)
    for warning in report.warnings + [f"skipped {each}" for each in report.skipped if not is_table]:
        progress(f"warning: {warning}")
    if output is CapacityFormat.CSV:
        tables.print_csv(report)
    elif is_table:
        tables.print_report(report, wide=output is CapacityFormat.WIDE)
        print_findings(findings)
        print_skipped(report.skipped)
    elif output is CapacityFormat.POLICIES:
        if policies := [each.policy for each in findings if each.policy]:
            print("---\n".join(policies), end="")
        else:
            progress("No finding calls for a policy.")
    else:
        print_data(msgspec.to_builtins(report) | {"findings": findings}, output)
