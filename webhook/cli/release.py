"""`ballast release`: frees the pods that wait on a pin, when Ballast is off or gone.

A nodeSelector cannot be edited, so the only release is a replacement pod.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.cli.options import AllNamespaces, Context, Kubeconfig, LabelSelector, Namespace
from webhook.cli.output import print_table, progress

if TYPE_CHECKING:
    from webhook.api.objects import Pod
    from webhook.cluster.pod_record import PodRecord
    from webhook.kube.client import Client


def command(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    selector: LabelSelector = "",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the pods, and delete none.")
    ] = False,
) -> None:
    """Replace the pinned pods that still wait for a node, and name those that cannot be replaced.

    Only pods of a ReplicaSet or StatefulSet are deleted, and never one that has a node.
    Uninstall Ballast or set --mode=Off first, or the replacements may be pinned again.

    Example: ballast release --all-namespaces --dry-run
    """
    from webhook.api.objects import Pod
    from webhook.cluster.pod_record import record_of
    from webhook.kube.client import ApiError, Unreachable, connect
    from webhook.kube.resources import PODS

    client = connect(kubeconfig, context)
    scope = None if all_namespaces else namespace or client.namespace
    unbound = "spec.nodeName=,status.phase=Pending"
    rows, failures = [], []
    for pod in client.list(PODS, scope, into=Pod, labels=selector, fields=unbound):
        record = record_of(pod)
        if record.pin and not record.terminating:
            pin = ",".join(map("=".join, record.pin))
            try:
                outcome = _reason_to_keep(client, record) or (
                    "would be released" if dry_run else _release(client, pod)
                )
            except ApiError as error:  # One namespace's refusal must not strand the others' pods.
                failures.append(error)
                outcome = "failed"
            rows.append((record.namespace, record.name, pin, outcome))
            if failures and isinstance(failures[-1], Unreachable):
                break
    if rows:
        print_table(("namespace", "pod", "pin", "outcome"), rows)
    else:
        progress(f"No pinned pod is waiting in {f'namespace {scope}' if scope else 'the cluster'}.")
    if failures:
        raise failures[-1]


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
