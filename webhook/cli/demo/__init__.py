"""`ballast demo`: the main jobs on a real control plane, each outcome read back from it."""

from typing import Annotated

import typer


def command(
    keep: Annotated[
        bool,
        typer.Option(
            "--keep",
            help="After the demo, keep the control plane running until Ctrl-C, with a dashboard "
            "and a kubeconfig.",
        ),
    ] = False,
) -> None:
    """Watch Ballast work on a real, temporary Kubernetes control plane on this machine.

    It needs neither Docker nor a cluster, and never reads your kubeconfig. The first run downloads
    etcd and Kubernetes into your cache folder.

    Example: ballast demo --keep
    """
    from webhook.cli.demo import tour

    tour.run(keep)
