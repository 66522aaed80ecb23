"""`ballast doctor`: finds the faults that failing open would otherwise hide."""

from typing import Annotated

import typer

from webhook.api.duration import parse_duration
from webhook.api.names import DEFAULT_NAMESPACE
from webhook.cli.doctor.findings import Check, Verdict
from webhook.cli.options import Context, Kubeconfig, checked_name
from webhook.cli.output import Format, Output, print_data, print_table, progress
from webhook.cli.serve import checked_namespace, parsed


def command(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NS",
            help="The namespace in which Ballast is installed. The default is the namespace that "
            f"Ballast's webhook configuration points to, or else {DEFAULT_NAMESPACE}.",
        ),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name",
            metavar="NAME",
            callback=checked_name,
            help="The name of Ballast's webhook configuration. By default, the command looks "
            "for it in the cluster.",
        ),
    ] = None,
    only: Annotated[
        list[Check] | None,
        typer.Option(
            metavar="CHECK", help=f"Run only this check. Repeatable. One of {', '.join(Check)}."
        ),
    ] = None,
    wait: Annotated[
        str, typer.Option(metavar="DURATION", help="Try failed checks again for this long.")
    ] = "0s",
    pod_namespace: Annotated[
        str | None,
        typer.Option(
            metavar="NS",
            help="The namespace in which to create the dry-run pods. The default is any "
            "namespace that the webhook selects.",
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The scheduler to test. The default is ballast-scheduler if that is installed, "
            "or else default-scheduler.",
        ),
    ] = None,
    skip_scheduler: Annotated[
        bool,
        typer.Option(
            "--skip-scheduler",
            help="Skip the extender check, which is the only check that creates a real pod.",
        ),
    ] = False,
    output: Output = Format.TABLE,
) -> None:
    """Check an installation from end to end, and name the fix for each fault.

    To test the scheduler, the command creates one pod in Ballast's namespace, and deletes it again.
    If the webhook does not answer, the command briefly registers a second webhook to learn why.
    That webhook matches only the command's own pod. The exit code is 1 if a check fails.

    Example: ballast doctor --context staging
    """
    from webhook.cli.doctor.examination import examine
    from webhook.cli.doctor.installation import Installation, locate
    from webhook.kube.client import connect

    namespace = None if namespace is None else checked_namespace(namespace)
    patience = parsed("--wait", parse_duration, wait)
    wanted = [check for check in Check if check in (only or Check)]
    if skip_scheduler:
        wanted = [check for check in wanted if check is not Check.EXTENDER]
    client = connect(kubeconfig, context)
    client.request("GET", "/api")  # Report bad credentials once, and not for each check.
    ballast = Installation(client, *locate(client, namespace, name), pod_namespace)
    findings = examine(ballast, wanted, scheduler, patience)
    if output == Format.TABLE:
        rows = []
        for finding in findings:
            rows.append((finding.check, finding.verdict.value, finding.detail))
            if finding.fix:
                rows.append(("", "", f"Fix: {finding.fix}"))
        print_table(("check", "result", "detail"), rows)
    else:
        print_data({"checks": findings}, output)
    if failed := [finding.check for finding in findings if finding.verdict is Verdict.FAILED]:
        progress(f"error: failed checks: {', '.join(failed)}")
        raise typer.Exit(1)
