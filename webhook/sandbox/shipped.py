"""The manifests that users install, with the few changes that point them at loopback."""

import json
from collections.abc import Mapping
from pathlib import Path

import yaml

from webhook.kube.resources import DEFINITIONS
from webhook.sandbox.control_plane import Sandbox
from webhook.sandbox.objects import Manifest

NAMESPACE = "ballast-system"
NAME = "ballast"
SERVICE_HOST = f"{NAME}.{NAMESPACE}.svc"

# A wheel carries a copy beside this file; a checkout has the original at its top level.
_PACKAGED = Path(__file__).with_name("manifests")
MANIFESTS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "manifests"


def render(sandbox: Sandbox, folder: str = ".") -> list[Manifest]:
    """What `kubectl apply -k manifests/<folder>` would send."""
    return list(yaml.safe_load_all(sandbox.kubectl("kustomize", MANIFESTS / folder)))


def install(sandbox: Sandbox, port: int, folder: str = ".") -> None:
    """Apply the manifests so that the API server calls a Ballast on `port` of this machine.

    Deployments are left out: their pods would run nothing here, yet take room on the nodes.
    """
    items = [
        on_loopback(item, port) for item in render(sandbox, folder) if item["kind"] != "Deployment"
    ]
    everything = {"apiVersion": "v1", "kind": "List", "items": items}
    sandbox.kubectl("apply", "--validate=false", "-f", "-", stdin=json.dumps(everything))
    if crds := [i["metadata"]["name"] for i in items if i["kind"] == "CustomResourceDefinition"]:
        sandbox.api_server.wait_until(lambda: _established(sandbox, crds), "serve the CRDs")


def install_validating_webhooks(sandbox: Sandbox, port: int, folder: str = ".") -> None:
    """Switch an installation to the validating webhooks of another overlay."""
    (item,) = (i for i in render(sandbox, folder) if i["kind"] == "ValidatingWebhookConfiguration")
    sandbox.kubectl("apply", "-f", "-", stdin=json.dumps(on_loopback(item, port)))


def _established(sandbox: Sandbox, crds: list[str]) -> bool:
    """Whether the CRDs are established. `kubectl wait` fails on one with no conditions yet."""
    found = (
        sandbox.client.get(DEFINITIONS, name)["status"].get("conditions") or () for name in crds
    )
    return all(any((c["type"], c["status"]) == ("Established", "True") for c in f) for f in found)


def on_loopback(item: Manifest, port: int) -> Manifest:
    """Make the Service a name for localhost, since a ClusterIP is no address of this machine.

    The API server still checks the certificate against the Service's name, as in production.
    """
    if item["kind"] == "Service":
        item["spec"] = {"type": "ExternalName", "externalName": "localhost"}
    for webhook in item.get("webhooks", ()):
        webhook["clientConfig"]["service"]["port"] = port
    return item


def scheduler_config(
    port: int, tls_files: Mapping[str, str], folder: str = "scheduler"
) -> Manifest:
    """A shipped KubeSchedulerConfiguration, calling a Ballast on `port` of this machine."""
    config: Manifest = yaml.safe_load((MANIFESTS / folder / "config.yaml").read_text())
    (extender,) = config["extenders"]
    extender["urlPrefix"] = f"https://127.0.0.1:{port}"
    extender["tlsConfig"] |= tls_files
    return config
