"""`ballast certs`: certificates for running Ballast outside a cluster."""

import shlex
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from webhook.api.errors import BallastError
from webhook.api.names import DEFAULT_NAMESPACE
from webhook.cli.output import progress
from webhook.cli.serve import LOOPBACK, checked_namespace


def command(
    directory: Annotated[Path, typer.Argument(help="Where to write them.")] = Path("certs"),
    host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Another DNS name or IP address to serve. Repeatable."),
    ] = None,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", metavar="NS", help="The Service's namespace.")
    ] = DEFAULT_NAMESPACE,
    client: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Also write client.crt and client.key, for this caller."),
    ] = None,
    days: Annotated[int, typer.Option(min=1, max=3650, help="How long they are valid.")] = 90,
) -> None:
    """Write a CA and a serving certificate, for `ballast serve --tls-cert-file`.

    Run again, it keeps the directory's CA, and renews the rest for the names that they had.

    Example: ballast certs ./certs --host ballast.example.com
    """
    from webhook.tls.authority import service_hosts
    from webhook.tls.local import write_set

    hosts = [*service_hosts("ballast", checked_namespace(namespace)), *LOOPBACK, *(host or ())]
    try:
        written = write_set(directory, hosts, client, timedelta(days=days))
    except OSError as error:
        raise BallastError(
            f"cannot write certificates in {directory}: {error.strerror}; choose another directory"
        ) from None
    print(*written, sep="\n")
    certificate, key, authority = (directory / name for name in ("tls.crt", "tls.key", "ca.crt"))
    flags = ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-file", authority]
    progress(f"Use them with: ballast serve {shlex.join(map(str, flags))}")
