"""Options that mean the same in every command, spelled as kubectl spells them."""

import re
from pathlib import Path
from typing import Annotated

import typer


def checked_name(text: str | None) -> str | None:
    if text is not None and not re.fullmatch("[a-z]([-a-z0-9]{0,61}[a-z0-9])?", text):
        raise typer.BadParameter(f"{text[:70]!r} cannot name a Service; use a-z, 0-9 and hyphens")
    return text


Name = Annotated[
    str,
    typer.Option(
        "--name",
        metavar="NAME",
        callback=checked_name,
        help="The prefix of the names of Ballast's own objects. In the Helm chart, this is "
        "fullnameOverride.",
    ),
]
Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        "--kubeconfig",
        metavar="FILE",
        help="The kubeconfig file. By default, Ballast tries KUBECONFIG, then the pod's "
        "service account, then ~/.kube/config.",
    ),
]
Context = Annotated[
    str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig context to use.")
]
SnapshotFile = Annotated[
    Path | None,
    typer.Option(
        "--snapshot",
        metavar="FILE",
        help="Read the cluster from this file or folder. It can come from `ballast "
        "snapshot`, `kubectl get -o json` or `kubectl cluster-info dump`.",
    ),
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        metavar="NS",
        help="The namespace to look in. The default is the context's namespace.",
    ),
]
AllNamespaces = Annotated[
    bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")
]
LabelSelector = Annotated[
    str,
    typer.Option(
        "--selector",
        "-l",
        metavar="LABELS",
        help="Include only objects with these labels, such as app=web,tier!=db.",
    ),
]
JupyterHubUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="The URL at which users open a JupyterHub. Put the hub's token in "
        "JUPYTERHUB_API_TOKEN.",
    ),
]
StateFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="The file that stores the idle times and warnings of a hub's servers. The "
        "default is a ConfigMap, or a file in ~/.local/state if no cluster is named.",
    ),
]
ServerSide = Annotated[
    bool,
    typer.Option(
        "--server-side",
        help="Send each manifest's pod to the API server as a dry run, so that the answer "
        "includes what admission webhooks change in the pod.",
    ),
]
