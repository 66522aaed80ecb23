"""Writes docs/reference.md from the commands, CRDs and metrics themselves.

python -m tests.manual.reference
"""

import importlib
import pkgutil
from enum import EnumType
from pathlib import Path

import yaml
from prometheus_client.metrics import MetricWrapperBase

import webhook
from tests.support.builders import World
from webhook.capacity import controllers as capacity
from webhook.cli.app import build
from webhook.spread import controllers as spread
from webhook.spread.decisions import Reason
from webhook.spread.drains.verdicts import EvictionReason

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/reference.md"

INTRODUCTION = """# Reference

Every flag, field, annotation and metric. This page is written by `python -m tests.manual.reference`, and a test keeps it current.

[Commands](#commands) · [Custom resources](#custom-resources) · [Annotations and labels](#annotations-and-labels) · [Reasons](#reasons) · [Metrics](#metrics)

## Commands

You can also set each flag with an environment variable. For example, `BALLAST_OPS_LISTEN` sets `--ops-listen`. The culler has [variables of its own](culling.md#settings).

Results go to standard output, and progress goes to standard error. `NO_COLOR` turns colours off, and `ballast --install-completion` sets up completion in your shell.
[Spreading](spread.md#see-how-your-workloads-are-spread) explains the terms *pin*, *domain* and *skew*.

| Exit code | Meaning |
|---|---|
| 0 | Success |
| 1 | A failure, named in one line; or a failed check |
| 2 | A bad flag or argument |
| 130 | Interrupted |
"""  # noqa: E501

# Without the prefix `kubeballast.io/`: where each is found, who writes it, and the page on it.
ANNOTATIONS = {
    "ignore": ("Pod, Namespace", "you", "`true` opts out of [spreading](spread.md)"),
    "allow-pin": ("Pod, Namespace", "you", "`true` lets an [operator's pods](spread.md) be pinned"),
    "rebalance": ("Pod, workload, Namespace", "you", "`false` opts out of [moves](rebalancing.md)"),
    "surge-evictions": (
        "Pod, Deployment, Namespace",
        "you",
        "`false` keeps Ballast from [delaying the pod's eviction](drains.md)",
    ),
    "survive": (
        "Pod, workload, Namespace",
        "you",
        "Sets [what the workload must survive](whatif.md#what-a-workload-must-survive)",
    ),
    "released": (
        "Pod",
        "serve",
        "A label that keeps the value of the pod's `pod-template-hash` during a "
        "[move](rebalancing.md#a-move)",
    ),
    "move": ("Pod", "serve", "The record of the pod's move"),
    "enabled": (
        "Namespace, Pod",
        "you",
        "A label. `true` opts a namespace in under the [`opt-in` "
        "overlay](install.md#with-kustomize), and a pod [in "
        "`kube-system`](install.md#workloads-in-kube-system)",
    ),
    "metrics": (
        "Namespace",
        "you",
        "A label. `enabled` lets the namespace's pods [scrape Ballast's "
        "metrics](operating.md#scraping)",
    ),
    "pin": (
        "Pod",
        "serve",
        "The pod's pin, and the original values of [the fields that Ballast "
        "changed](spread.md#what-ballast-changes-in-a-pod)",
    ),
    "reason": ("Pod", "serve", "[Why](#reasons) the pod was or was not pinned"),
    "preference": ("Pod", "serve", "The domains that the pod [prefers](spread.md#preferences)"),
    "audit": ("Pod", "serve", "In Audit mode, what Enforce mode would have done with the pod"),
    "deletion-cost": ("Pod", "serve", "A copy of the deletion cost that Ballast set"),
    "retry": (
        "Pod",
        "serve",
        "Ballast changes this to make the scheduler retry a pod that a CapacityPolicy had refused",
    ),
    "placeholder": ("DaemonSet, Pod", "serve", "The label of a [placeholder](capacity.md)"),
    "reserve": ("Pod", "serve", "The label of a pod that holds [a reserve](reserve.md)"),
    "policies": (
        "DaemonSet",
        "serve",
        "The CapacityPolicies whose headroom the DaemonSet's placeholders hold",
    ),
    "node-shapes": (
        "DaemonSet",
        "serve",
        "The instance types that the DaemonSet's placeholders are sized for",
    ),
    "probe": ("Pod", "doctor", "Asks the webhook or the extender to show that it is called"),
    "batch": ("Pod", "plan", "A label that is used only on the local control plane of `--verify`"),
    "ca-bundle": ("Deployment", "serve", "Restarts the second scheduler when the CA changes"),
    "hand-over": (
        "Lease",
        "serve",
        "The replicas use this to agree on the next leader while the leader shuts down",
    ),
    "notebook-idle-time": (
        "Notebook, Namespace",
        "you",
        "The [idle limit](culling.md), or `never`",
    ),
    "notebook-gpu-idle-time": ("Namespace", "you", "The idle limit for notebooks with GPUs"),
    "notebook-max-age": ("Namespace", "you", "How long a notebook may run, like `MAX_AGE`"),
    "notebook-not-ready-time": (
        "Namespace",
        "you",
        "How long a notebook's pod may be Pending or crashing, like `NOT_READY_TIME`",
    ),
    "notebook-state": (
        "Notebook",
        "cull",
        "The notebook's state at the last check, such as `idle`",
    ),
    "notebook-stop-at": (
        "Notebook",
        "cull",
        "When the notebook will be stopped if nothing changes",
    ),
    "notebook-warning": (
        "Notebook",
        "cull",
        "The warning that the notebook is about to be stopped",
    ),
    "notebook-warned-at": ("Notebook", "cull", "When the warning was given"),
    "notebook-warning-id": (
        "Notebook",
        "cull",
        "Identifies the deadline that the warning announced, so that the warning is not repeated",
    ),
    "notebook-server": (
        "Notebook",
        "cull",
        "The kind of the notebook's server, if it is not Jupyter",
    ),
    "notebook-clocks": (
        "ConfigMap",
        "cull",
        "The label of the ConfigMap that stores [a hub's idle times and "
        "warnings](jupyterhub.md#where-warnings-are-stored)",
    ),
    "notebook-problem": ("Notebook", "cull", "What is wrong, and the likely fix"),
    "notebook-stop-reason": ("Notebook", "cull", "Why the notebook was stopped"),
    "notebook-resumed-at": (
        "Notebook",
        "cull",
        "When the notebook was last started after a stop. Its idle time counts from no "
        "earlier than that",
    ),
    "notebook-not-ready-since": ("Notebook", "cull", "When the notebook's pod stopped being Ready"),
}


def table(header, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(str(c).split()).replace("|", "\\|") for c in cells) + " |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)]) + "\n"


def code(value):
    return "" if value is None or value is False or value in ("", (), []) else f"`{value}`"


def commands(command=None, path="ballast"):
    """Every command that does something, with the words that call it."""
    for name, each in (command or build()).commands.items():
        if hasattr(each, "commands"):
            yield from commands(each, f"{path} {name}")
        else:
            yield f"{path} {name}", each


def flags():
    for path, command in commands():
        rows = []
        for each in command.params:
            names = (
                each.opts + each.secondary_opts
                if each.opts[0][0] == "-"
                else [each.metavar or each.name.upper()]
            )
            kind = each.type_descriptor.annotation
            choices = ", ".join(map(code, kind)) if isinstance(kind, EnumType) else ""
            default = "on" if each.default is True else code(each.default)
            meaning = f"{each.help} One of {choices}." if choices else each.help
            rows.append((", ".join(map(code, names)), default, meaning))
        yield f"### `{path}`\n\n{command.help.strip().splitlines()[0]}\n"
        yield table(("Flag", "Default", "Meaning"), rows)


def fields(schema, path):
    for name, field in schema.get("properties", {}).items():
        here = f"{path}.{name}".lstrip(".")
        kind = " or ".join(map(code, field.get("enum", ()))) or field.get("type", "quantity")
        if path:
            yield code(here), kind, code(field.get("default")), field.get("description", "")
        if "matchLabels" not in field.get("properties", ()) and name != "conditions":
            yield from fields(field.get("items", field), here + "[]" * ("items" in field))


def resources():
    for path in sorted((ROOT / "manifests/crds").glob("*.yaml"), reverse=True):
        spec = yaml.safe_load(path.read_text())["spec"]
        (version,) = spec["versions"]
        schema = version["schema"]["openAPIV3Schema"]
        yield f"### {spec['names']['kind']}\n"
        scope = "namespaced" if spec["scope"] == "Namespaced" else "cluster-scoped"
        about = schema["description"].strip()
        yield f"`{spec['group']}/{version['name']}`, {scope}. {about}\n"
        yield table(("Field", "Type", "Default", "Meaning"), fields(schema, ""))


def metrics():
    found = {}
    for module in pkgutil.walk_packages(webhook.__path__, "webhook."):
        if not module.name.endswith("__main__"):
            for each in vars(importlib.import_module(module.name)).values():
                if isinstance(each, MetricWrapperBase):
                    (family,) = each.describe()
                    found[family.name] = family, each._labelnames
    world = World()
    world.add_node("node", allocatable={"nvidia.com/gpu": 1})
    for loops in (spread, capacity):
        for family in loops.collector(world.live).collect():
            found[family.name] = family, family.samples[0].labels
    for name, (family, labels) in sorted(found.items()):
        name += "_total" * (family.type == "counter")
        yield code(name), family.type, ", ".join(map(code, labels)), family.documentation


def render():
    annotations = ((code(f"kubeballast.io/{key}"), *row) for key, row in ANNOTATIONS.items())
    parts = [
        INTRODUCTION,
        *flags(),
        "## Custom resources\n",
        *resources(),
        "## Annotations and labels\n",
        table(("Key", "On", "Written by", "Meaning"), annotations),
        "Ballast also writes `controller.kubernetes.io/pod-deletion-cost` and\n"
        "`cluster-autoscaler.kubernetes.io/pod-scale-up-delay` on pods,\n"
        "`karpenter.sh/do-not-disrupt` on a pod whose eviction it holds, and\n"
        "`kubeflow-resource-stopped` and `notebooks.kubeflow.org/last-activity` on Notebooks.\n"
        "Workspaces have the same annotations as Notebooks, but are stopped by `spec.paused`.\n",
        "## Reasons\n",
        "A reason says why a pod did or did not get a pin. The first five reasons come with a\n"
        "pin. `ballast_admissions_total` counts the pods by reason.\n",
        table(("Reason", "Meaning"), ((code(each), each.meaning) for each in Reason)),
        "## Reasons for evictions\n",
        "For the first two reasons, Ballast [delays the eviction](drains.md). For the others, it\n"
        "lets the eviction through. `ballast_evictions_total` counts the evictions by reason.\n",
        table(("Reason", "Meaning"), ((code(each), each.meaning) for each in EvictionReason)),
        "## Metrics\n",
        "Metrics are served at `/metrics`, on the port of `--ops-listen`. `ballast cull` serves\n"
        "the metrics about notebooks and the culler, and `ballast serve` serves the others.\n",
        table(("Name", "Type", "Labels", "Meaning"), metrics()),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render())
