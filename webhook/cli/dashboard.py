"""`ballast dashboard`."""

import logging
from typing import Annotated
from urllib.parse import urlsplit

import typer

from webhook.api.errors import InvalidInput
from webhook.cli.options import Context, Kubeconfig, SnapshotFile
from webhook.cli.output import READING, progress, progress_bar


def command(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot_file: SnapshotFile = None,
    listen: Annotated[
        str,
        typer.Option(
            metavar="HOST:PORT",
            help="The loopback address to serve the page on. With port 0, Ballast picks a free "
            "port.",
        ),
    ] = "127.0.0.1:8090",
) -> None:
    """Show the cluster in a browser, and what Ballast could improve there.

    It only reads, and needs nothing installed in the cluster.

    Example: ballast dashboard --context staging
    """
    from webhook.cli.source import describe, open_cluster
    from webhook.dashboard.routes import create_app, is_loopback
    from webhook.dashboard.source import ClusterSource, SavedSource
    from webhook.kube.saved import SavedCluster
    from webhook.runtime.interpreter import tune_interpreter
    from webhook.runtime.supervisor import Supervisor
    from webhook.server.address import Address
    from webhook.server.runner import HttpServer

    address = Address.parse(listen)
    if not is_loopback(address.host):
        raise InvalidInput(
            f"the dashboard has no login, so it listens only on loopback, not on {address}; "
            f"use --listen 127.0.0.1:{address.port}, and `ssh -L` to reach it from elsewhere"
        )
    # The page reports an outage once. The log would report it again for each of a dozen watches.
    logging.getLogger("webhook.kube.watch").addFilter(lambda log: "cannot watch" not in log.msg)
    tune_interpreter()
    client, supervisor = open_cluster(kubeconfig, context, snapshot_file), Supervisor()
    with address.listen() as listener:
        if isinstance(client, SavedCluster):
            source: ClusterSource = SavedSource(client)
            name = describe(client)
        else:
            source, name = ClusterSource(client), context or urlsplit(client.host).netloc
        with progress_bar(READING):
            source.start(supervisor)
        print(f"http://{address._replace(port=listener.getsockname()[1])}/", flush=True)
        progress(f"Showing {name}, read-only. Ctrl-C stops.")
        HttpServer(create_app(source, name), listener).run()
    supervisor.stop()
