"""One malformed object affects only itself. Each case is a sound object with one field spoiled."""

import copy
import gzip
import json
import random
import subprocess
import sys

import pytest

from tests.culling.harness import cull_once
from tests.culling.servers import DAY, Recorded, ok, stamp
from tests.culling.test_workspaces import crds, workspace_kind  # noqa: F401
from tests.support.commands import run_ballast
from webhook.culling.notebook import Key
from webhook.culling.targets.workspaces import WORKSPACE_KINDS, WORKSPACES
from webhook.kube.resources import PODS
from webhook.sandbox.notebooks import NOTEBOOKS, Response, notebook

TEXTS = ["", "x", "..", "a/b", "-1", "1e999", "9" * 40, "//[", "\u0000", "never", "1ms"]
TEXTS += ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:00", "jupyter 9999-12-31T23:59:59Z"]
VALUES = [*TEXTS, None, True, -1, 2**63 - 1, 1e308, [], [None], {}, {"": {"": []}}]
NOTES = dict.fromkeys(set(Key) - {Key.STOPPED}, "")


def paths(node, above=()):
    children = node.items() if isinstance(node, dict) else enumerate(node)
    for key, child in children:
        yield (*above, key)
        if isinstance(child, dict | list):
            yield from paths(child, (*above, key))


def spoiled(rng, sound, values=VALUES):
    *parents, last = rng.choice(list(paths(sound)))
    node = whole = copy.deepcopy(sound)
    for key in parents:
        node = node[key]
    node[last] = rng.choice(values)
    return whole


def odd_notes(rng):
    return {key: rng.choice(TEXTS) for key in rng.sample(sorted(NOTES), 4)}


def names_in(done):
    assert "Traceback" not in done.stderr, done.stderr
    return {row["name"] for row in json.loads(done.stdout)["notebooks"]}


@pytest.mark.usefixtures("crds")
def test_notebooks_workspaces_and_pods(kubeflow, cluster):
    rng, client, namespace = random.Random(23), cluster.client, cluster.namespace
    notebook_parts = {
        "spec": notebook(namespace, "x", gpus=1)["spec"],
        "status": {"containerState": {"running": {"startedAt": stamp(DAY)}}},
    }
    for number in range(60):
        name, kind = f"odd-{number}", workspace_kind(f"odd-{number}", at_root=False)
        options = {"imageConfig": "image", "podConfig": "big_gpu"}
        workspace_parts = {
            "spec": {"paused": False, "kind": name, "podTemplate": {"options": options}},
            "status": {
                "lastRunningTime": 1,
                "podTemplatePod": {"name": f"{name}-0"},
                "activity": {"rules": {"pauseWorkspace": {"eligibleAfter": 1}}},
            },
        }
        client.create(WORKSPACE_KINDS, kind | spoiled(rng, {"spec": kind["spec"]}))
        kubeflow.gateway.route(namespace, name, Recorded(2 * DAY))
        for resource, sound in ((NOTEBOOKS, notebook_parts), (WORKSPACES, workspace_parts)):
            parts = spoiled(rng, sound)
            metadata = {"namespace": namespace, "name": name, "annotations": odd_notes(rng)}
            client.create(resource, {"metadata": metadata, "spec": parts["spec"]})
            client.patch(
                resource, name, {"status": parts["status"]}, namespace, subresource="status"
            )
        if number % 6 == 0:
            limits = {"cpu": rng.choice(["1e30", "9Ei", "1.0000001"])}
            cluster.create_pod(f"{name}-0", labels={"notebook-name": name}, limits=limits)
            client.patch(
                PODS, f"{name}-0", {"metadata": {"annotations": odd_notes(rng)}}, namespace
            )
    kubeflow.add("sound", Recorded(2 * DAY))
    kubeflow.add("sound-busy", Recorded(0, "busy"))

    def listed():
        return run_ballast("notebooks", "-A", "-ojson", f"--kubeconfig={cluster.kubeconfig}")

    assert "sound" in names_in(listed())
    assert "sound" in names_in(kubeflow.run("-ojson", MAX_AGE="365d", NOT_READY_TIME="1d"))
    assert {"sound", "sound-busy"} & kubeflow.stopped() == {"sound"}
    assert "sound" in names_in(listed())
    done = run_ballast(
        "notebooks",
        "start",
        "odd-0",
        "sound",
        "-n",
        namespace,
        f"--kubeconfig={cluster.kubeconfig}",
    )
    assert (done.returncode, "sound" in kubeflow.stopped()) == (1, False)


def test_every_notebook_that_is_left_out_is_named(kubeflow, cluster):
    """No known object makes Ballast fail, so the commands run with two faults put in."""
    program = """
import runpy
from webhook.culling import summary
from webhook.culling.targets.notebooks import KubeflowNotebooks as Kind
read, locate, summarize = Kind.read, Kind.locate, summary.summarize
Kind.read = staticmethod(lambda i: 1 / 0 if "unread" in i.metadata.name else read(i))
Kind.locate = lambda self, n: 1 / 0 if "crash" in n.ref.name else locate(self, n)
summary.summarize = lambda n, now: 1 / 0 if "crash" in n.ref.name else summarize(n, now)
runpy.run_module("webhook", run_name="__main__")
"""
    bad = {"crash-a", "crash-b", "unread-a", "unread-b"}
    for name in (*bad, "sound"):
        kubeflow.add(name, Recorded(0))

    def run(*arguments):
        argv = [sys.executable, "-c", program, *arguments, f"--kubeconfig={cluster.kubeconfig}"]
        return subprocess.run(argv, capture_output=True, text=True)

    done = run("notebooks", "-n", cluster.namespace, "-ojson")
    assert names_in(done) == {"sound"}
    assert {each["name"] for each in json.loads(done.stdout)["skipped"]} == bad
    assert run("notebooks", "-A").stdout.count("Skipped Notebook") == len(bad)
    urls = f"--notebook-url={kubeflow.gateway.template}"
    done = run("cull", "--once", "--dry-run", "-ojson", urls)
    assert (done.returncode, "sound" in names_in(done)) == (1, True)
    assert {name for name in bad if name in done.stderr.splitlines()[-1]} == bad


def test_a_hubs_users_servers_and_clocks(gateway, tmp_path):
    """A real hub would not store these records, so a stand-in serves them."""
    rng, started, users, clocks = random.Random(23), stamp(DAY), [], {}
    values = [*VALUES, float("nan"), "\ud800"]
    for name in (*(f"odd-{number}" for number in range(300)), "sound"):
        server = {"ready": True, "pending": None, "url": f"/user/{name}/"}
        server |= {"started": started, "last_activity": started, "user_options": {"profile": ""}}
        user = {"name": name, "groups": ["staff"], "servers": {"": server}}
        entry = {"started": started, "annotations": odd_notes(rng), "gpus": {"nvidia.com/gpu": 1}}
        users.append(user if name == "sound" else spoiled(rng, [user], values)[0])
        clocks[name] = spoiled(rng, entry | {"stoppedAt": None})
    clocks["sound"] = {"started": started, "gpus": {"nvidia.com/gpu": 3}}
    (tmp_path / "clocks").write_bytes(gzip.compress(json.dumps(clocks).encode()))

    def hub(path):
        if path == "/user":
            return ok({"scopes": ["list:users", "read:servers", "delete:servers"]})
        return ok({"items": users, "_pagination": {}}) if "?" in path else Response(404)

    gateway.backends["/odd/hub/api"] = hub
    flags = (f"--jupyterhub-url={gateway.origin}/odd", f"--state-file={tmp_path}/clocks", "-ojson")

    for done in (
        cull_once(*flags, JUPYTERHUB_API_TOKEN="t", MAX_AGE="365d"),
        run_ballast("notebooks", *flags, JUPYTERHUB_API_TOKEN="t"),
    ):
        assert "sound" in names_in(done)
        rows = {row["name"]: row for row in json.loads(done.stdout)["notebooks"]}
        assert rows["sound"]["gpus"] == 3
