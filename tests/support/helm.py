"""The real helm, kept away from the user's cluster, repositories and plugins."""

import json
import subprocess
import tempfile

import yaml

from webhook.sandbox import programs, shipped

CHART = shipped.MANIFESTS / "chart"


class HelmError(Exception):
    pass


def helm(*arguments, values=None, kubeconfig="/dev/null", env=None):
    """What it prints. `values` is a dict, or the text of a values file."""
    if values is not None:
        arguments = (*arguments, "--values=-")
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [programs.install(programs.HELM) / "helm", *arguments],
            input=values if isinstance(values, str) else json.dumps(values),
            capture_output=True,
            text=True,
            timeout=120,
            env={"HOME": home, "KUBECONFIG": str(kubeconfig), **(env or {})},
        )
    if done.returncode:
        raise HelmError(done.stderr)
    return done.stdout


def template(values=None, *flags, namespace=shipped.NAMESPACE, chart=CHART):
    return helm("template", "ballast", chart, f"--namespace={namespace}", *flags, values=values)


def by_name(text):
    """The objects of a YAML stream, by kind and name."""
    items = filter(None, yaml.load_all(text, yaml.CSafeLoader))
    return {(item["kind"], item["metadata"]["name"]): item for item in items}
