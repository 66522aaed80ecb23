"""`ballast cull --once` on a real API server."""

import re

import pytest

from tests.culling.harness import verdicts
from tests.culling.servers import (
    AS_CODE_SERVER,
    DAY,
    HOUR,
    MINUTE,
    CodeServer,
    KernelsOnly,
    OpenDataHub,
    Recorded,
    stamp,
)
from webhook.culling.notebook import Key
from webhook.culling.targets.notebooks import POD_LABEL
from webhook.kube.resources import NAMESPACES, PODS
from webhook.sandbox.notebooks import Response


def test_a_stop_is_written_as_kubeflow_writes_it_and_touches_nothing_else(kubeflow):
    kubeflow.add("idle", Recorded(idle=6 * MINUTE), annotations={"owner": "ada"})
    kubeflow.add("recent", Recorded(idle=MINUTE))
    kubeflow.add("locked", Recorded(DAY), annotations={Key.STOPPED: "odh-notebook-controller-lock"})
    before = kubeflow.get("idle")

    done = kubeflow.run(IDLE_TIME="5")

    assert "CULL_IDLE_TIME=5m" in done.stderr
    assert kubeflow.stopped() == {"idle", "locked"}
    after, written = kubeflow.get("idle"), kubeflow.annotations("idle")
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", written[Key.STOPPED])
    assert re.fullmatch(r"Idle: idle since \S+, limit 5m", written[Key.STOP_REASON])
    assert {key for key in written if "notebook" not in key} == {"owner", Key.STOPPED}
    assert (after["spec"], after["metadata"].get("labels")) == (before["spec"], None)
    assert Key.LAST_ACTIVITY in kubeflow.annotations("recent")
    assert kubeflow.annotations("locked")[Key.STOPPED] == "odh-notebook-controller-lock"


def test_each_kind_of_server_is_judged_by_what_it_reports(kubeflow):
    kubeflow.add("code-idle", CodeServer(idle=2 * DAY), annotations=AS_CODE_SERVER, gpus=1)
    kubeflow.add("code-in-use", CodeServer(idle=5), annotations=AS_CODE_SERVER)
    kubeflow.add("code-unopened", CodeServer(idle=None), annotations=AS_CODE_SERVER)
    kubeflow.add("odh-idle", OpenDataHub(idle=2 * DAY))
    kubeflow.add("odh-recent", OpenDataHub(idle=HOUR))
    kubeflow.add("odh-2024b", OpenDataHub(idle=2 * DAY, health="http://127.0.0.1:8888/healthz/"))
    kubeflow.add("kernels-only", KernelsOnly(idle=2 * DAY))
    kubeflow.add("dead-kernel", Recorded(2 * DAY, "dead"))
    kubeflow.add("open-tab", Recorded(3 * DAY)).touched = stamp()
    kubeflow.add("rstudio", lambda path: Response(404), annotations={Key.LAST_ACTIVITY: stamp(DAY)})

    kubeflow.once()
    assert kubeflow.stopped() == {"dead-kernel", "open-tab"}
    kubeflow.once(CULL_UNMEASURED_TERMINALS="true")

    assert kubeflow.stopped() == {
        "code-idle",
        "odh-idle",
        "odh-2024b",
        "kernels-only",
        "dead-kernel",
        "open-tab",
    }
    assert kubeflow.events("rstudio") == ["NoActivityEndpoint"]


def test_what_a_wrong_first_guess_did_to_a_server_is_not_use_in_any_later_run(kubeflow):
    servers = {"code": CodeServer(idle=2 * DAY), "shim": KernelsOnly(idle=HOUR, kernel="1")}
    for name, server in servers.items():
        kubeflow.add(name, server)
    kubeflow.once()
    traces = [server.beat for server in servers.values()]

    rows = kubeflow.once(CULL_UNMEASURED_TERMINALS="true")

    assert verdicts(rows) == {"code": "keep (idle)", "shim": "keep (idle)"}
    assert rows["shim"]["idleSeconds"] >= HOUR
    assert [server.beat for server in servers.values()] == traces
    kubeflow.once(IDLE_TIME="1ms", CULL_UNMEASURED_TERMINALS="true")
    assert kubeflow.stopped() == {"code", "shim"}


def test_each_notebook_is_held_to_its_own_limit(kubeflow, cluster):
    strict = cluster.add_namespace()
    cluster.client.patch(NAMESPACES, strict, {"metadata": {"annotations": {Key.IDLE_TIME: "1h"}}})
    kubeflow.add("cpu", Recorded(3 * HOUR))
    kubeflow.add("gpu", Recorded(3 * HOUR), gpus=1)
    kubeflow.add("strict", Recorded(3 * HOUR), strict)
    kubeflow.add("own", Recorded(3 * HOUR), strict, annotations={Key.IDLE_TIME: "4h"})
    kubeflow.add("opted-out", Recorded(DAY), annotations={Key.IDLE_TIME: "never"})
    kubeflow.add("over-the-cap", Recorded(8 * DAY), annotations={Key.IDLE_TIME: "never"})
    kubeflow.add("typo", Recorded(DAY), annotations={Key.IDLE_TIME: "3 days"})

    kubeflow.once(IDLE_TIME="6h", GPU_IDLE_TIME="2h", MAX_IDLE_TIME="7d")

    assert kubeflow.stopped() == {"gpu", "strict", "over-the-cap"}
    assert kubeflow.events("typo") == ["BadAnnotation"]


def test_a_crash_loop_has_a_limit_of_its_own(kubeflow, cluster):
    kubeflow.add("crashing", lambda path: Response(503))
    # Open Data Hub generates the pod's name, so only ownership ties it to the notebook.
    kubeflow.add_pod("crashing", POD_LABEL, "nb-x7k2", owner=kubeflow.get("crashing"))
    status = {"conditions": [{"type": "Ready", "status": "False"}]}
    cluster.client.patch(
        PODS, "nb-x7k2-0", {"status": status}, cluster.namespace, subresource="status"
    )

    assert kubeflow.once(IDLE_TIME="1ms")["crashing"]["verdict"] == "keep (not-ready)"
    assert kubeflow.events("crashing") == []
    assert kubeflow.once(NOT_READY_TIME="1ms")["crashing"]["verdict"] == "stopped (NotReady)"


def test_a_dry_run_shows_its_reasons_and_writes_nothing(kubeflow, cluster):
    kubeflow.add("idle", Recorded(2 * DAY), gpus=4)
    kubeflow.add("busy", Recorded(2 * DAY, "busy"))
    kubeflow.add("stopped", Recorded(2 * DAY), annotations={Key.STOPPED: "true"})
    before = [kubeflow.version(name) for name in ("idle", "busy", "stopped")]

    lease = ("--leader-elect", f"--namespace={cluster.namespace}")
    done = kubeflow.run("--dry-run", *lease, ENABLE_CULLING="")

    header, busy, idle, _ = (re.split(r"\s{2,}", line) for line in done.stdout.splitlines())
    assert header == ["NAMESPACE", "NAME", "VERDICT", "IDLE", "LEFT", "GPUS", "EVIDENCE"]
    assert busy[2:6] == ["keep (active)", "0s", "1d", "0"]
    assert (idle[2], idle[4], idle[5]) == ("would stop (Idle)", "0s", "4")
    assert "last work 2d" in idle[6]
    assert [kubeflow.version(name) for name in ("idle", "busy", "stopped")] == before
    assert cluster.events() == []


def test_a_start_that_no_culler_saw_gives_a_whole_new_period(kubeflow):
    old = {Key.LAST_ACTIVITY: stamp(9 * DAY)}
    kubeflow.add("culled", Recorded(9 * DAY), annotations=old)
    kubeflow.add("by-hand", Recorded(9 * DAY), annotations=old | {Key.STOPPED: "true"})
    kubeflow.once()
    for name in kubeflow.stopped():
        kubeflow.annotate(name, {Key.STOPPED: None})

    for _ in range(2):
        rows = kubeflow.once()
        assert [row["secondsLeft"] > DAY - 2 * MINUTE for row in rows.values()] == [True, True]
    assert Key.STOP_REASON not in kubeflow.annotations("culled")


def test_a_stop_is_decided_on_a_fresh_probe_and_never_overwrites_a_change(kubeflow):
    def on_probe(name, number, act):
        server = Recorded(2 * DAY)

        def answer(path):
            if path.startswith("/api/kernels") and server.probes + 1 == number:
                act(server)
            return server(path)

        kubeflow.add(name, answer)

    def annotate(name, *changes):
        return lambda _: [kubeflow.annotate(name, change) for change in changes]

    on_probe("wakes", 2, lambda server: setattr(server, "state", "busy"))
    on_probe("opts-out", 2, annotate("opts-out", {Key.IDLE_TIME: "never"}))
    on_probe("by-hand", 2, annotate("by-hand", {Key.STOPPED: "mine"}))
    on_probe("bounced", 2, annotate("bounced", {Key.STOPPED: "mine"}, {Key.STOPPED: None}))
    on_probe("edited", 2, annotate("edited", {"owner": "ada"}))

    kubeflow.once()

    assert kubeflow.stopped() == {"by-hand", "edited"}
    assert kubeflow.annotations("by-hand")[Key.STOPPED] == "mine"
    assert kubeflow.events("edited") == ["Culled"]


@pytest.mark.parametrize(
    ("flags", "env", "status", "words"),
    [
        ((), {"ENABLE_CULLING": ""}, 0, "ENABLE_CULLING=true"),
        ((), {"CULLING_CHECK_PERIOD": "often"}, 1, "CULLING_CHECK_PERIOD='often'"),
        (("--leader-elect", "--namespace=default"), {}, 1, '"leases"'),
        (("--kubeconfig=/no/such/file",), {}, 1, "no kubeconfig at /no/such/file"),
    ],
)
def test_nothing_is_culled_when_it_is_off_or_misconfigured(kubeflow, flags, env, status, words):
    server = kubeflow.add("idle", Recorded(2 * DAY))

    done = kubeflow.run(*flags, **env)

    assert done.returncode == status
    assert words in done.stderr.splitlines()[-1]
    assert (kubeflow.stopped(), server.requests) == (set(), [])


def test_a_missing_right_is_named_and_no_stop_is_claimed(kubeflow, cluster):
    kubeflow.add("idle", Recorded(2 * DAY))
    name = f"reader-{cluster.namespace}"
    cluster.kubectl(
        "create", "clusterrole", name, "--verb=list,watch", "--resource=notebooks,pods,ns"
    )
    account = f"--serviceaccount={cluster.namespace}:default"
    cluster.kubectl("create", "clusterrolebinding", name, f"--clusterrole={name}", account)
    kubeflow.kubeconfig = cluster.sandbox.kubeconfig_for(cluster.namespace, "default")

    done = kubeflow.run()

    assert (done.returncode, done.stdout) == (1, "")
    assert 'cannot patch resource "notebooks"' in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
