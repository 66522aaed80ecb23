"""`ballast release`: ends every move, and frees the pods that wait on a pin.

It needs no running Ballast. A nodeSelector cannot be edited, so the only release from a pin is a
replacement pod.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from webhook.api.errors import BallastError
from webhook.cli.options import AllNamespaces, Context, Kubeconfig, LabelSelector
from webhook.cli.output import print_table, progress

if TYPE_CHECKING:
    from webhook.api.objects import Metadata, Pod
    from webhook.cluster.pod_record import PodRecord
    from webhook.kube.client import Client


class _ReleaseRow(NamedTuple):
    namespace: str
    pod: str
    pin: str
    outcome: str
    problem: str = ""


def command(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NS",
            help="Act only in this namespace. By default, the command ends moves in every "
            "namespace, and replaces pinned pods in the context's namespace.",
        ),
    ] = None,
    all_namespaces: AllNamespaces = False,
    selector: LabelSelector = "",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the pods, and change none.")
    ] = False,
) -> None:
    """End every move in progress, and replace the pinned pods that still wait for a node.

    If Ballast was moving a pod to another zone, the old pod goes back to its ReplicaSet, which then
    deletes any surplus pod. A pinned pod is deleted only if it has no node, and only if a
    ReplicaSet or a StatefulSet will replace it. Uninstall Ballast or set --mode=Off first.
    Otherwise Ballast may pin and move pods again.

    Example: ballast release --all-namespaces --dry-run
    """
    from webhook.kube.client import connect

    client = connect(kubeconfig, context)
    scope = None if all_namespaces else namespace or client.namespace
    moving = _moving_pods(client, scope, selector, everywhere=not namespace)
    rows: list[_ReleaseRow] = []
    try:
        # Moves come first, since undoing one deletes its waiting replacement.
        rows += _end_moves(client, moving, dry_run)
        rows += _free_pinned_pods(client, scope, selector, dry_run)
    finally:
        if rows:
            print_table(_ReleaseRow._fields[:-1], (row[:-1] for row in rows))
    if not rows:
        place = f"namespace {scope}" if scope else "the cluster"
        progress(f"No move is in progress, and no pinned pod is waiting in {place}.")
    if failed := [row for row in rows if row.problem]:
        more = f" (and {len(failed) - 1} more failed)" if failed[1:] else ""
        raise BallastError(f"{failed[0].namespace}/{failed[0].pod}: {failed[0].problem}{more}")


def _moving_pods(
    client: "Client", scope: str | None, selector: str, *, everywhere: bool
) -> list["Metadata"]:
    """The pods being moved, by default in all namespaces, since only a move left behind harms."""
    from webhook.kube.client import Forbidden
    from webhook.spread.rebalancing.writes import list_released

    if everywhere and scope:
        with suppress(Forbidden):
            return list_released(client, None, selector)
    pods = list_released(client, scope, selector)
    if everywhere and scope:
        progress(f"Looking for moves only in namespace {scope}: you cannot list every pod.")
    return pods


def _end_moves(client: "Client", pods: list["Metadata"], dry_run: bool) -> Iterator[_ReleaseRow]:
    from webhook.spread.rebalancing.undoing import undo_all

    failures = {} if dry_run else undo_all(client, pods)
    for pod in pods:
        if failure := failures.get(pod.uid):
            yield _ReleaseRow(pod.namespace, pod.name, "-", "failed", failure.message)
        else:
            outcome = "move would be undone" if dry_run else "move undone"
            yield _ReleaseRow(pod.namespace, pod.name, "-", outcome)


def _free_pinned_pods(
    client: "Client", scope: str | None, selector: str, dry_run: bool
) -> Iterator[_ReleaseRow]:
    from webhook.api import annotations
    from webhook.api.objects import Pod
    from webhook.cluster.pod_record import record_of
    from webhook.kube.client import Unreachable
    from webhook.kube.isolation import ObjectName, failure_of
    from webhook.kube.resources import PODS

    unbound = "spec.nodeName=,status.phase=Pending"
    for pod in client.list(PODS, scope, into=Pod, labels=selector, fields=unbound):
        note, metadata = annotations.read_pin(pod), pod.metadata
        pairs = annotations.pinned_pairs(pod, note) if note else ()
        if not pairs or metadata.deletion_timestamp:
            continue
        row = _ReleaseRow(
            metadata.namespace, metadata.name, ",".join(map("=".join, pairs)), "failed"
        )
        try:
            outcome = _reason_to_keep(client, record_of(pod)) or (
                "would be released" if dry_run else _release(client, pod)
            )
        except Exception as error:  # One pod's failure must not strand the others.
            name = ObjectName(PODS.kind, row.namespace, row.pod)
            yield row._replace(problem=failure_of(name, error).message)
            if isinstance(error, Unreachable):
                return
        else:
            yield row._replace(outcome=outcome)


def _reason_to_keep(client: "Client", pod: "PodRecord") -> str | None:
    from webhook.cluster.controllers import Controller, controller_record_of
    from webhook.kube.client import NotFound
    from webhook.kube.resources import REPLICA_SETS, STATEFUL_SETS

    owner = pod.identity.owner
    if owner is None:
        return "kept: nothing would replace it; delete it and apply its manifest again"
    if not owner.replaces_freely:
        return f"kept: its {owner.kind} may count a deletion as a failure; delete it if you agree"
    if pod.wait and pod.wait.nominated:
        return f"kept: the scheduler is making room for it on {pod.wait.nominated}"
    resource = REPLICA_SETS if owner.kind == REPLICA_SETS.kind else STATEFUL_SETS
    with suppress(NotFound):
        found = client.get(resource, owner.name, pod.namespace, into=Controller)
        controller = controller_record_of(found)
        if controller.uid == owner.uid and not controller.refused:
            return None
    return f"kept: its {owner.kind} is gone or cannot create pods"


def _release(client: "Client", pod: "Pod") -> str:
    from webhook.kube.client import Conflict, NotFound
    from webhook.kube.resources import PODS

    seen = pod.metadata
    try:
        # Binding changes the version, so a pod that has just been given a node is safe.
        client.delete(
            PODS, seen.name, seen.namespace, uid=seen.uid, resource_version=seen.resource_version
        )
    except NotFound:
        return "already gone"
    except Conflict:
        return "kept: it changed meanwhile; run this again"
    return "released"
