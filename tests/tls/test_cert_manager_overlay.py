"""certs/ as kustomize renders it. cert-manager itself does not run here."""

from pathlib import Path, PurePosixPath

import yaml

from webhook.cli.app import build

CERTS = Path(__file__).parents[2] / "certs"


def test_the_certificate_reaches_the_flags_and_both_webhooks(control_plane):
    rendered = yaml.safe_load_all(control_plane.kubectl("kustomize", CERTS))
    items = {(item["kind"], item["metadata"]["name"]): item for item in rendered}
    certificate = items["Certificate", "ballast"]["spec"]

    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        configuration = items[kind, "ballast"]
        source = configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"]
        assert source == "ballast-system/ballast"
        service = configuration["webhooks"][0]["clientConfig"]["service"]
        assert "{name}.{namespace}.svc".format(**service) in certificate["dnsNames"]

    pod = items["Deployment", "ballast"]["spec"]["template"]["spec"]
    webhook = next(container for container in pod["containers"] if container["name"] == "webhook")
    volume = next(volume for volume in pod["volumes"] if "secret" in volume)
    mount = next(mount for mount in webhook["volumeMounts"] if mount["name"] == volume["name"])
    files = {e["name"]: e["value"] for e in webhook["env"] if e["name"].startswith("BALLAST_TLS")}
    assert volume["secret"] == {"secretName": certificate["secretName"]}
    assert {str(PurePosixPath(file).parent) for file in files.values()} == {mount["mountPath"]}
    assert set(files) < {parameter.envvar for parameter in build().commands["serve"].params}
