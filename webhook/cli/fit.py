"""`ballast fit`: how many more of a pod the cluster takes."""

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.api.quantity import describe_amount
from webhook.cli.options import Context, Kubeconfig, ServerSide, SnapshotFile
from webhook.cli.output import Format, Output, print_data, print_skipped, print_table, progress

if TYPE_CHECKING:
    from webhook.inputs.workloads import Workload
    from webhook.reports.fit import Fit

_MAX_ROWS = 20


def command(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A manifest file, - for standard input, or the KIND/NAME of a workload in the "
            "cluster.",
        ),
    ],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot_file: SnapshotFile = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NS",
            help="The namespace for a manifest that names no namespace. The default is the "
            "context's namespace.",
        ),
    ] = None,
    workload: Annotated[
        str | None,
        typer.Option(metavar="[KIND/]NAME", help="The workload to use, if the file holds several."),
    ] = None,
    server_side: ServerSide = False,
    output: Output = Format.TABLE,
) -> None:
    """Count how many more copies of a pod would fit, on which nodes, and what runs out first.

    It only reads the cluster, and needs nothing installed in it.

    Example: ballast fit deployment.yaml -o json
    """
    import msgspec

    from webhook.cli.doctor.settings import installed_scope
    from webhook.cli.source import open_cluster
    from webhook.cli.subject import load, reference_in
    from webhook.inputs.amounts import implausible_amounts
    from webhook.reports.fit import fit

    connect = cache(partial(open_cluster, kubeconfig, context, snapshot_file))
    source = reference_in(str(file)) or file
    view, chosen, admitted = load(source, workload, connect, namespace, server_side)
    pod, subject = admitted.record, str(chosen)
    for doubt in implausible_amounts(chosen.pod.spec):
        progress(f"warning: {doubt}")
    answer = fit(view, pod, admitted.refusals, installed_scope(connect()))
    answer.not_modelled = list(dict.fromkeys([*answer.not_modelled, *admitted.unknowns]))
    if output is Format.TABLE:
        _print(subject, chosen, pod.demand.requests, answer)
    else:
        about = {"workload": subject, "replicas": chosen.replicas, "requests": pod.demand.requests}
        print_data(msgspec.to_builtins(answer) | about, output)


def _print(subject: str, workload: "Workload", requests: Mapping[str, int], answer: "Fit") -> None:
    count = "1 more pod of {} fits" if answer.fits == 1 else f"{answer.fits} more pods of {{}} fit"
    asks = workload.replicas != 1
    print(f"{'At least ' * answer.at_least}{count.format(subject)}", end="")
    print(f"; its manifest asks for {workload.replicas}." if asks else ".")
    for refusal in answer.refused:
        print(f"The API server would refuse it: {refusal}.")
    if answer.room is not None:
        print(f"The nodes have room for {answer.room}.")
    asked = [f"{name} {describe_amount(name, n)}" for name, n in requests.items() if name != "pods"]
    print(f"Each requests {', '.join(sorted(asked)) or 'nothing'}.")
    if not (answer.limited_by or answer.ruled_out or answer.at_least):
        print("The cluster has no nodes.")
    for title, reasons in (("Runs out", answer.limited_by), ("Ruled out", answer.ruled_out)):
        if reasons:
            counted = (f"{why} ({n} node{'s' * (n > 1)})" for why, n in reasons.items())
            print(f"{title}: {', '.join(counted)}.")
    for unknown in answer.not_modelled:
        print(f"Not modelled: {unknown}.")
    print_skipped(answer.skipped)
    if answer.nodes:
        print()
        rows = ((each.name, each.fits, each.limited_by or "-") for each in answer.nodes[:_MAX_ROWS])
        print_table(("node", "fits", "limited by"), rows)
    if len(answer.nodes) > _MAX_ROWS:
        print(f"and {len(answer.nodes) - _MAX_ROWS} more nodes, which -o json lists")
