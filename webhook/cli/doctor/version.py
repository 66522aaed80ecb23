"""Checks that this is a version of Kubernetes that Ballast was tested with."""

from webhook.api.versions import NEWEST_TESTED, minor_version_of
from webhook.cli.doctor.findings import Doubt
from webhook.kube.client import Client


def check_version(client: Client) -> str:
    version = client.server_version()
    if minor_version_of(version) > NEWEST_TESTED:
        raise Doubt(
            f"Kubernetes {version} is newer than any that this Ballast was tested with "
            f"(1.{NEWEST_TESTED}). A pod with a field that Ballast does not know gets no pin, "
            "rescue or move",
            "upgrade Ballast; `ballast workloads` names the workloads that have such a field",
        )
    return f"Kubernetes {version}" if version else "the API server does not tell its version"
