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
    directory: Annotated[
        Path, typer.Argument(help="The folder to write the certificates to.")
    ] = Path("certs"),
    host: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A further DNS name or IP address for the serving certificate. Repeatable.",
        ),
    ] = None,
    namespace: Annotated[
        str,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NS",
            help="The namespace of Ballast's Service, whose name goes in the certificate.",
        ),
    ] = DEFAULT_NAMESPACE,
    client: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Also write client.crt and client.key, with this common name."
        ),
    ] = None,
    days: Annotated[
        int,
        typer.Option(
            min=1, max=3650, help="For how many days the serving and client certificates are valid."
        ),
    ] = 90,
) -> None:
    """Write a CA and a serving certificate, for `ballast serve --tls-cert-file`.

    If you run the command again, it keeps the folder's CA, and renews the other certificates with
    the names that they already have.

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
