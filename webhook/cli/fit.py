"""`ballast fit`: how many more of a pod the cluster takes."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.api.quantity import describe_amount
from webhook.cli.options import Context, Kubeconfig
from webhook.cli.output import Format, Output, print_data, print_table

if TYPE_CHECKING:
    from webhook.inputs.manifests import Workload
    from webhook.reports.fit import Fit

_MAX_ROWS = 20


def command(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A Pod or a workload; - for standard input.")
    ],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NS",
            help="For a manifest that names none. Without it: the context's namespace.",
        ),
    ] = None,
    workload: Annotated[
        str | None,
        typer.Option(metavar="[KIND/]NAME", help="Which one, if the file holds several."),
    ] = None,
    output: Output = Format.TABLE,
) -> None:
    """Count how many more of a pod fit, where, and what runs out first.

    It only reads the cluster, and needs nothing installed in it.

    Example: ballast fit deployment.yaml -o json
    """
    import msgspec

    from webhook.cluster.sync import snapshot
    from webhook.inputs.manifests import choose_workload
    from webhook.kube.client import connect
    from webhook.reports.fit import fit
    from webhook.reports.from_manifest import pod_from_manifest
    from webhook.reports.revision import as_its_controller_labels_it

    chosen = choose_workload(file, workload)
    client = connect(kubeconfig, context)
    cluster, namespace = snapshot(client), namespace or client.namespace
    chosen = as_its_controller_labels_it(cluster, chosen, namespace)
    pod, unknowns = pod_from_manifest(client, chosen, namespace)
    answer = fit(cluster, pod)
    answer.not_modelled += unknowns
    subject = str(chosen._replace(namespace=pod.namespace))
    if output is Format.TABLE:
        _print(subject, chosen, pod.demand.requests, answer)
    else:
        about = {"workload": subject, "replicas": chosen.replicas, "requests": pod.demand.requests}
        print_data(msgspec.to_builtins(answer) | about, output)


def _print(subject: str, workload: "Workload", requests: Mapping[str, int], answer: "Fit") -> None:
    count = "1 more pod of {} fits" if answer.fits == 1 else f"{answer.fits} more pods of {{}} fit"
    wanted = f"; its manifest asks for {workload.replicas}" if workload.replicas != 1 else ""
    print(f"{count.format(subject)}{wanted}.")
    asked = [f"{name} {describe_amount(name, n)}" for name, n in requests.items() if name != "pods"]
    print(f"Each requests {', '.join(sorted(asked)) or 'nothing'}.")
    if not (answer.limited_by or answer.ruled_out):
        print("The cluster has no nodes.")
    for title, reasons in (("Runs out", answer.limited_by), ("Ruled out", answer.ruled_out)):
        if reasons:
            counted = (f"{why} ({n} node{'s' * (n > 1)})" for why, n in reasons.items())
            print(f"{title}: {', '.join(counted)}.")
    for unknown in answer.not_modelled:
        print(f"Not modelled: {unknown}.")
    if answer.nodes:
        print()
        rows = ((each.name, each.fits, each.limited_by) for each in answer.nodes[:_MAX_ROWS])
        print_table(("node", "fits", "limited by"), rows)
    if len(answer.nodes) > _MAX_ROWS:
        print(f"and {len(answer.nodes) - _MAX_ROWS} more nodes, which -o json lists")
