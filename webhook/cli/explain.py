"""`ballast explain`: why a pod goes where it goes, or nowhere."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.api.errors import BallastError
from webhook.cli.options import Context, Kubeconfig, Namespace, ServerSide, SnapshotFile
from webhook.cli.output import (
    READING,
    Format,
    Output,
    print_data,
    print_skipped,
    print_table,
    progress_bar,
)

if TYPE_CHECKING:
    from webhook.reports.explain import Explanation, RuleAnswer

_MAX_ROWS = 30


def command(
    pod: Annotated[
        str | None,
        typer.Argument(
            metavar="POD", help="A pod's name, the KIND/NAME of a workload, or a manifest file."
        ),
    ] = None,
    filename: Annotated[
        Path | None,
        typer.Option(
            "--filename", "-f", metavar="FILE", help="A manifest file, or - for standard input."
        ),
    ] = None,
    workload: Annotated[
        str | None,
        typer.Option(metavar="[KIND/]NAME", help="The workload to use, if the file holds several."),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot_file: SnapshotFile = None,
    namespace: Namespace = None,
    server_side: ServerSide = False,
    output: Output = Format.TABLE,
) -> None:
    """Show which zone, or other domain, Ballast would choose for a pod, and why.

    The output gives the pods in each domain, whether the pod could run there, and the room on each
    node. The command decides afresh, from the cluster as it is now. It only reads the cluster.

    Example: ballast explain deployment/web -n shop
    """
    if (pod is None) == (filename is None):
        raise typer.BadParameter("give either a pod's name or a manifest", param_hint="POD")

    from webhook.cli.doctor.settings import installed_scope
    from webhook.cli.source import open_cluster
    from webhook.cli.subject import is_file, load, reference_in
    from webhook.cluster.sync import snapshot
    from webhook.kube.isolation import Unanswered
    from webhook.kube.resources import PODS
    from webhook.reports.explain import explain

    connect = cache(partial(open_cluster, kubeconfig, context, snapshot_file))
    reference = reference_in(pod) if pod else None
    source = filename or (Path(pod) if pod and is_file(pod) else None)
    if reference and reference.resource is PODS:
        pod, reference = reference.name, None
    if subject := source or reference:
        view, chosen, admitted = load(subject, workload, connect, namespace, server_side)
        if chosen.kind == "Pod":  # A pod that already runs must not block itself.
            view.remove_pod(chosen.namespace, chosen.name)
        answer = explain(view, admitted.record, installed_scope(connect()))
        answer.refused, unknowns = admitted.refusals, admitted.unknowns
    elif "/" in str(pod):
        raise BallastError(f"{pod} is neither a file nor a workload such as deployment/web")
    else:
        client = connect()
        with progress_bar(READING):
            view, namespace = snapshot(client), namespace or client.namespace
        if (namespace, str(pod)) in view.placeholders.by_name:
            raise BallastError(f"{pod} is a placeholder; see `kubectl describe capacitypolicies`")
        if (namespace, str(pod)) in view.reserve_pods:
            raise BallastError(f"{pod} holds a reserve; see `kubectl describe reservepolicies`")
        for failure in view.skipped.failures:
            if failure.about == (PODS.kind, namespace, pod):
                raise Unanswered(failure)
        if (found := view.pods.get(namespace, str(pod))) is None:
            raise BallastError(
                f"no unfinished pod {pod} in namespace {namespace}; check the name and -n"
            )
        answer, unknowns = explain(view, found, installed_scope(client)), []
    unseen = (f"{each}, for want of the right to list them" for each in view.unseen)
    answer.not_modelled = list(dict.fromkeys([*answer.not_modelled, *unseen, *unknowns]))
    if output is Format.TABLE:
        _print(answer)
    else:
        print_data(answer, output)


def _print(answer: "Explanation") -> None:
    def labels(pin: dict[str, str]) -> str:
        return ",".join(f"{key}={value}" for key, value in pin.items())

    for title, text in (
        ("Pod", answer.pod),
        ("Refused", "; ".join(answer.refused)),
        ("Node", answer.node),
        ("Pinned to", labels(answer.pinned_to)),
        ("Scheduler", answer.scheduler_says),
        ("Cause", answer.cause and answer.cause.text),
        ("Next step", answer.cause and answer.cause.next_step),
        ("Choice now", labels(answer.choice) or "no pin"),
        ("Would prefer", labels(answer.preference)),
        ("Reason", f"{answer.reason}: {answer.meaning}"),
        ("Not modelled", "; ".join(answer.not_modelled)),
    ):
        if text:
            print(f"{title + ':':<14}{text}")
    print_skipped(answer.skipped)
    for rule in answer.rules:
        _print_rule(rule)

    print()
    rows = [
        (
            each.node,
            each.room,
            "; ".join(f"{o.reason} ({o.detail})".removesuffix(" ()") for o in each.objections)
            or "could take the pod",
        )
        for each in answer.nodes
    ]
    _print_some(("node", "room", "verdict"), rows)


def _print_rule(rule: "RuleAnswer") -> None:
    policy = f", policy {rule.policy}" if rule.policy else ""
    print(f"\n{rule.topology_key}: maxSkew {rule.max_skew}, {rule.when_unsatisfiable}{policy}")
    print(f"Counting {rule.counts}")
    rows = [
        (
            each.name,
            "-" if each.pods is None else each.pods,
            each.room,
            ("chosen: " if each.chosen else "") + each.why,
        )
        for each in sorted(rule.domains, key=lambda each: not each.chosen)
    ]
    _print_some(("domain", "pods", "room", "verdict"), rows)


def _print_some(header: tuple[str, ...], rows: Sequence[Sequence[object]]) -> None:
    print_table(header, rows[:_MAX_ROWS])
    if len(rows) > _MAX_ROWS:
        print(f"and {len(rows) - _MAX_ROWS} more, which -o json lists")
