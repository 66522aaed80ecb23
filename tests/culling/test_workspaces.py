"""Kubeflow Workspaces on a real API server, with the shipped rights."""

import asyncio
import json
import time

import pytest

from tests.culling.harness import reference_to, verdicts
from tests.culling.servers import DAY, HOUR, CodeServer, Recorded
from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from webhook.culling.notebook import Key, Ref
from webhook.culling.targets.workspaces import (
    POD_LABEL,
    SERVICES,
    WORKSPACE_KINDS,
    WORKSPACES,
    KubeflowWorkspaces,
)
from webhook.kube.resources import DEFINITIONS
from webhook.runtime.supervisor import Supervisor
from webhook.sandbox.notebooks import install_crd


def workspace_kind(name, at_root):
    image = {"id": "image", "spec": {"ports": [{"id": name, "port": 8888}]}}
    sizes = [
        {"id": size, "spec": {"resources": {"limits": {"nvidia.com/gpu": gpus}}}}
        for size, gpus in [("small", 0), ("big_gpu", 2), ("batch", 0)]
    ]
    template = {
        "ports": [{"id": name, "httpProxy": {"removePathPrefix": at_root}}],
        "options": {"imageConfig": {"values": [image]}, "podConfig": {"values": sizes}},
    }
    return {"metadata": {"name": name}, "spec": {"podTemplate": template}}


class Workspaces:
    def __init__(self, kubeflow):
        self.kubeflow, self.client, self.namespace = (
            kubeflow,
            kubeflow.cluster.client,
            kubeflow.namespace,
        )

    def add(self, name, server, size="small", kind="jupyterlab", status=None):
        self.kubeflow.gateway.route(self.namespace, name, server)
        template = {"options": {"imageConfig": "image", "podConfig": size}}
        spec = {"paused": False, "kind": kind, "podTemplate": template}
        made = self.client.create(
            WORKSPACES, {"metadata": {"namespace": self.namespace, "name": name}, "spec": spec}
        )
        if status:
            self.client.patch(
                WORKSPACES, name, {"status": status}, self.namespace, subresource="status"
            )
        return made

    def get(self, name):
        return self.client.get(WORKSPACES, name, self.namespace)

    def paused(self):
        return {w["metadata"]["name"] for w in self.client.list(WORKSPACES) if w["spec"]["paused"]}


@pytest.fixture(scope="module")
def crds(control_plane):
    for resource in (WORKSPACES, WORKSPACE_KINDS):
        install_crd(control_plane, resource)
    for name, at_root in [("jupyterlab", False), ("codeserver", True)]:
        control_plane.client.create(WORKSPACE_KINDS, workspace_kind(name, at_root))
    yield
    for resource in (WORKSPACES, WORKSPACE_KINDS):
        control_plane.client.delete(DEFINITIONS, f"{resource.plural}.kubeflow.org")
        eventually(lambda resource=resource: not control_plane.client.serves(resource))


@pytest.fixture
def workspaces(crds, kubeflow):
    workspaces = Workspaces(kubeflow)
    yield workspaces
    workspaces.client.request("DELETE", WORKSPACES.path(workspaces.namespace))


def test_they_are_paused_under_the_same_limits_and_signals(kubeflow, workspaces, jupyter):
    jupyter.start_cell()
    workspaces.add("silent-cell", jupyter.forward)
    before = workspaces.add("old", Recorded(2 * DAY), status={"lastRunningTime": 0})
    workspaces.add("cpu", Recorded(3 * HOUR))
    workspaces.add("gpu", Recorded(3 * HOUR), "big_gpu")
    workspaces.add("batch", Recorded(2 * DAY), "batch")
    workspaces.add("code", CodeServer(2 * DAY), kind="codeserver")
    workspaces.add(
        "restarted", Recorded(2 * DAY), status={"lastRunningTime": int(time.time() * 1000)}
    )

    rows = kubeflow.once(
        GPU_IDLE_TIME="2h", PROFILE_IDLE_TIME="batch=3d", CULL_UNMEASURED_TERMINALS="true"
    )

    assert workspaces.paused() == {"old", "gpu", "code"}
    assert [rows["gpu"][key] for key in ("kind", "gpus")] == ["Workspace", 2]
    assert verdicts(rows)["silent-cell"] == "keep (active)"
    after = workspaces.get("old")
    assert after["spec"] == before["spec"] | {"paused": True}
    assert Key.STOPPED not in after["metadata"]["annotations"]
    assert kubeflow.events("old") == ["Culled"]


def test_one_is_warned_first_and_their_own_culler_is_noticed(kubeflow, workspaces, receiver):
    own_rule = {"activity": {"rules": {"pauseWorkspace": {"eligibleAfter": 1}}}}
    workspaces.add("ruled", Recorded(HOUR), status=own_rule)
    workspaces.add("old", Recorded(2 * DAY))
    culler = kubeflow.start(WARNING_TIME="1s", NOTIFY_WEBHOOK_URL=receiver.url)

    eventually(receiver.events, [("warning", "old"), ("stopped", "old")])

    assert workspaces.paused() == {"old"}
    assert culler.metric("ballast_notebook_stops_by_kind_total", kind="Workspace") == 1
    assert culler.metric("ballast_culler_builtin_detected") == 1


def test_the_service_and_pod_are_found_by_ownership_as_their_names_are_generated(
    kubeflow, workspaces
):
    cluster = kubeflow.cluster
    for name, kind in [("lab", "jupyterlab"), ("code", "codeserver")]:
        made = workspaces.add(name, None, kind=kind)
        for service, owners in [
            (f"a-copy-of-{name}", []),
            (f"ws-{name}-x7k2", [reference_to(made)]),
        ]:
            metadata = {
                "namespace": cluster.namespace,
                "name": service,
                "labels": {POD_LABEL: name},
            }
            spec = {"clusterIP": "None", "ports": [{"port": 8888}]}
            cluster.client.create(
                SERVICES, {"metadata": metadata | {"ownerReferences": owners}, "spec": spec}
            )
    kubeflow.add_pod("lab", POD_LABEL, "a-trainer")
    kubeflow.add_pod("lab", POD_LABEL, "ws-lab-q9f4", owner=workspaces.get("lab"))

    async def locate():
        supervisor = Supervisor()
        target = KubeflowWorkspaces(cluster.client, supervisor, lambda: False, None, "corp")
        await target.list()
        found = [await target.get(Ref(cluster.namespace, n, "Workspace")) for n in ("lab", "code")]
        supervisor.stop()
        return found

    lab, code = asyncio.run(locate())
    service = f"x7k2.{cluster.namespace}.svc.corp:8888"
    assert (
        lab.address.url
        == f"http://ws-lab-{service}/workspace/connect/{cluster.namespace}/lab/jupyterlab"
    )
    assert code.address.url == f"http://ws-code-{service}"
    assert lab.pod.name == "ws-lab-q9f4-0"


def test_the_command_lists_pauses_and_resumes_them(kubeflow, workspaces):
    def notebooks(*arguments):
        where = (f"--kubeconfig={kubeflow.cluster.kubeconfig}", "-n", kubeflow.namespace)
        return run_ballast("notebooks", *where, *arguments)

    workspaces.add("both", Recorded(9 * DAY), "big_gpu")
    kubeflow.add("both", Recorded(9 * DAY))
    rows = json.loads(notebooks("-ojson").stdout)["notebooks"]
    assert [(row["kind"], row["gpus"]) for row in rows] == [("Notebook", 0), ("Workspace", 2)]

    assert "--kind" in notebooks("stop", "both").stderr
    notebooks("stop", "both", "--kind=Workspace")
    assert (workspaces.paused(), kubeflow.stopped()) == ({"both"}, set())
    notebooks("start", "both", "--kind=workspace")
    kubeflow.once()
    assert (workspaces.paused(), kubeflow.stopped()) == (set(), {"both"})
