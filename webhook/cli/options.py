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
        help="What the names of Ballast's own objects start with: the chart's fullnameOverride.",
    ),
]
Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        "--kubeconfig",
        metavar="FILE",
        help="Without it: KUBECONFIG, then the pod's service account, then ~/.kube/config.",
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
        help="Read this in place of a cluster: a snapshot, a kubectl list or a dump's folder.",
    ),
]
Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", metavar="NS", help="Without it: the context's namespace."),
]
AllNamespaces = Annotated[
    bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")
]
LabelSelector = Annotated[
    str,
    typer.Option("--selector", "-l", metavar="LABELS", help="For example app=web,tier!=db."),
]
JupyterHubUrl = Annotated[
    str | None,
    typer.Option(metavar="URL", help="A hub's public URL. Its token is JUPYTERHUB_API_TOKEN."),
]
StateFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Holds a hub's clocks. Without it: a ConfigMap, or with no cluster ~/.local/state.",
    ),
]
ServerSide = Annotated[
    bool,
    typer.Option(
        "--server-side", help="Create each manifest's pod in a dry run, to see what webhooks do."
    ),
]
