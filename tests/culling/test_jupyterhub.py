"""A real hub and proxy. Where a test is about the hub and not its servers, one plays them all."""

import asyncio
import base64
import gzip
import json
import shutil
import socket
import threading
import time
from types import SimpleNamespace

import flask
import pytest
from werkzeug.serving import make_server

from tests.culling import stand_in
from tests.culling.harness import outlast, verdicts
from tests.culling.hub import Hub, token
from tests.culling.servers import APP, HOUR, PAGE, Recorded, stamp
from tests.dashboard.running import Dashboard
from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from webhook.api.errors import BallastError
from webhook.culling.notebook import Key, Notebook, Ref
from webhook.culling.targets.jupyterhub.pods import HubPods
from webhook.culling.targets.jupyterhub.stores import CONFIG_MAPS, LABEL
from webhook.kube.resources import PODS
from webhook.runtime.supervisor import Supervisor
from webhook.sandbox import loopback
from webhook.sandbox.notebooks import Response
from webhook.sandbox.processes import Processes, free_port

pytestmark = pytest.mark.slow

USER = "hub.jupyter.org/username"
STOPPED, ACTIVE, IDLE, UNKNOWN = "stopped (Idle)", "keep (active)", "keep (idle)", "keep (unknown)"
WARNED = "warned (Idle)"


@pytest.fixture(scope="module")
def shared_hub():
    with Processes() as processes:
        yield Hub(processes), stand_in.start(processes)


@pytest.fixture
def hub(shared_hub, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("JUPYTERHUB_API_TOKEN", token("admin"))
    hub, _ = shared_hub
    hub.clear()
    yield hub
    print(hub.process.output()[-3000:])  # Shown only on failure.


@pytest.fixture
def played(shared_hub):
    """The spawn options of a server that the stand-in plays."""
    return {"port": shared_hub[1]}


def listed(*flags):
    done = run_ballast("notebooks", "-o", "json", *flags)
    assert done.returncode == 0, done.stderr
    return {row["name"]: row for row in json.loads(done.stdout)["notebooks"]}


def test_real_servers_with_no_cluster_at_all(hub):
    cell, named, tab = hub.spawn("ada@example.com", "ada@example.com/old", "zoë")
    cell.start_cell("import time; time.sleep(86400)")
    named.run_cell(named.start_kernel())
    tab.run_cell(tab.start_kernel())

    own_clock = named.peek("status")["last_activity"]
    traffic = hub.traffic()
    assert verdicts(hub.once("--dry-run")) == {
        "ada@example.com": ACTIVE,
        "ada@example.com/old": IDLE,
        "zoë": IDLE,
    }
    assert hub.traffic() == traffic, "the proxy counted a probe"
    assert named.peek("status")["last_activity"] == own_clock

    culler = hub.start(IDLE_TIME="2s", WARNING_TIME="1s")

    def poll_as_a_tab_does():
        with socket.create_connection(("127.0.0.1", hub.port)) as connection:
            request = "GET /jupyter/user/zo%C3%AB/api/sessions HTTP/1.0\r\nHost: 127.0.0.1\r\n"
            connection.sendall(f"{request}Authorization: token {token('admin')}\r\n\r\n".encode())
            return b" 200 " in connection.recv(100)

    assert poll_as_a_tab_does()
    eventually(lambda: (poll_as_a_tab_does(), set(hub.running()))[1], {"ada@example.com"})
    eventually(lambda: culler.metric("ballast_notebook_stops_by_kind_total", kind="JupyterHub"), 2)
    assert culler.metric("ballast_notebook_warnings_total", kind="JupyterHub") >= 2
    assert culler.metric("ballast_notebooks_by_kind", kind="JupyterHub", state="active") == 1
    assert culler.process.terminate() == 0
    assert "s3cret" not in culler.process.output()
    kept = hub.api("GET", "users/ada@example.com?include_stopped_servers=1")["servers"]
    assert (kept["old"]["stopped"], len(hub.api("GET", "users"))) == (True, 2)


def test_the_warning_holds_across_runs_and_a_new_start_voids_it(hub, played, receiver):
    hub.spawn("idle", "idle-again", **played)
    env = {"IDLE_TIME": "1ms", "WARNING_TIME": "1h", "NOTIFY_WEBHOOK_URL": receiver.url}
    for _ in range(2):
        assert set(verdicts(hub.once(**env)).values()) == {"warned (Idle)"}
    assert sorted(receiver.events()) == [("warning", "idle"), ("warning", "idle-again")]
    where = f"--jupyterhub-url={hub.url}/hub/api/"
    assert HOUR - 60 < listed(where)["idle"]["secondsLeft"] <= HOUR + 1

    for verb in ("stop", "start"):
        assert run_ballast("notebooks", verb, "idle-again", where).returncode == 0
    outlast(2, since=time.time() - 0.5)

    rows = hub.once(**env | {"WARNING_TIME": "1s"})
    assert verdicts(rows) == {"idle": STOPPED, "idle-again": "warned (Idle)"}
    assert listed(where)["idle"]["note"].startswith("Idle: idle since")
    assert "no server idle/new" in run_ballast("notebooks", "start", "idle/new", where).stderr


def test_limits_differ_by_group_profile_and_kind_of_server(hub, played):
    hub.spawn("busy-staff", "busy-student", "idle-staff", "idle-x", "idle-x/named", **played)
    hub.spawn("idle-batch", profile="batch", **played)
    hub.api("POST", "groups/staff/users", {"users": ["busy-staff", "idle-staff"]})
    env = {"GROUP_IDLE_TIME": "staff=1d", "PROFILE_IDLE_TIME": "batch=never"}

    rows = hub.once(role="groups", IDLE_TIME="1ms", CULL_NAMED_SERVERS="false", **env)

    assert verdicts(rows) == {
        "busy-staff": ACTIVE,
        "idle-staff": IDLE,
        # It may mint tokens only for the staff.
        "busy-student": UNKNOWN,
        "idle-x": UNKNOWN,
        "idle-x/named": "keep (exempt)",
        "idle-batch": "keep (exempt)",
    }
    rows = hub.once(role="groups-unread")
    assert (rows["idle-staff"]["verdict"], rows["idle-x"]["verdict"]) == (IDLE, UNKNOWN)


def test_the_hub_is_asked_again_just_before_a_stop(hub, gateway):
    def restart_during_the_probe(path):
        if path.startswith("/api/terminals") and not restarted:
            restarted.append(True)
            hub.api("DELETE", "users/ada/server")
            hub.api("POST", "users/ada/server")
        return server(path)

    server, restarted = Recorded(idle=HOUR), []
    gateway.backends["/jupyter/user/ada"] = restart_during_the_probe
    hub.spawn("ada", port=gateway.server_port)
    outlast(3, since=time.time())

    assert verdicts(hub.once(IDLE_TIME="3s")) == {"ada": IDLE}
    assert restarted


def test_a_wrong_url_token_scope_or_store_is_named_and_stops_nothing(
    hub, played, gateway, tmp_path
):
    hub.spawn("idle", **played)
    heard = []
    gateway.backends["/moved/hub/api"] = lambda _: Response(302, location=f"{gateway.origin}/a/b/c")
    gateway.backends["/a/b/c"] = heard.append
    gateway.backends["/site/hub/api"] = lambda _: Response(200, b"<html>")
    (notes := tmp_path / "notes.txt").write_text("mine")

    for flag, details, words in [
        ("--jupyterhub-url=hub.example.com", {}, "must look like"),
        (f"--jupyterhub-url={hub.url}?token={token('culler')}", {}, "must look like"),
        (f"--jupyterhub-url=http://127.0.0.1:{free_port()}", {}, "cannot reach the hub"),
        (f"--jupyterhub-url=http://127.0.0.1:{hub.port}", {}, "--jupyterhub-url must be"),
        (f"--jupyterhub-url={gateway.origin}/moved", {}, "the token is not sent on"),
        (f"--jupyterhub-url={gateway.origin}/site", {}, "does not answer like JupyterHub"),
        ("-otable", {"JUPYTERHUB_API_TOKEN": ""}, "needs a token"),
        ("-otable", {"role": "unknown"}, "does not accept JUPYTERHUB_API_TOKEN"),
        ("-otable", {"role": "reader"}, "lacks delete:servers"),
        ("-otable", {"role": "one-user"}, "lacks delete:servers for idle"),
        ("-otable", {"GROUP_IDLE_TIME": "staff=1d"}, "lacks read:users:groups"),
        (f"--state-file={notes}", {}, "is some other file"),
        (f"--state-file={notes}/clocks", {}, "cannot keep the hub's clocks"),
    ]:
        done = hub.run(flag, IDLE_TIME="1ms", **details)
        assert (done.returncode, words in done.stderr.splitlines()[-1]) == (1, True), done.stderr

    assert (set(hub.running()), heard, notes.read_text()) == ({"idle"}, [], "mine")
    rows = hub.once(f"--jupyterhub-url={hub.api_port_url}", IDLE_TIME="1ms")
    assert "the hub's proxy, not its API port" in rows["idle"]["evidence"]


def test_in_a_cluster_pods_tell_the_gpus_and_the_clocks_are_a_config_map(hub, played, kubeflow):
    cluster = kubeflow.cluster
    hub.spawn("idle", "idle/gpu", "idle-kept", **played)
    kubeflow.add("notebook", Recorded(idle=0, state="busy"))

    def add_pod(name, user, server=None, component="singleuser-server", own=None, **details):
        cluster.create_pod(name, labels={USER: "slug", "component": component}, **details)
        notes = {USER: user, "hub.jupyter.org/servername": server, Key.IDLE_TIME: own}
        cluster.client.patch(PODS, name, {"metadata": {"annotations": notes}}, cluster.namespace)

    gpu = {"limits": {"nvidia.com/gpu": 1}}
    add_pod("default", "idle")
    add_pod("worker", "idle", component="dask-worker", **gpu)
    add_pod("named", "idle", "gpu", **gpu)
    add_pod("kept", "idle-kept", own="never", **gpu)
    env = {"JUPYTERHUB_API_TOKEN": token("culler"), "GPU_IDLE_TIME": "1ms", "WARNING_TIME": "1h"}

    assert verdicts(kubeflow.once(f"--jupyterhub-url={hub.url}", **env)) == {
        "notebook": ACTIVE,
        "idle": IDLE,
        "idle/gpu": "warned (Idle)",
        "idle-kept": "keep (exempt)",
    }
    assert kubeflow.events("named").count("CullingSoon") == 1
    rows = listed("-A", f"--kubeconfig={cluster.kubeconfig}")
    with Dashboard(cluster.sandbox) as dashboard:
        shown = {row["name"]: row for row in dashboard.view()["notebooks"]["rows"]}
    for each in (rows, shown):
        assert len(each) == 4
        assert [each["idle/gpu"][key] for key in ("kind", "state", "gpus")] == [
            "JupyterHub",
            "warned",
            1,
        ]
    cluster.kubectl("delete", "configmap", "-n", "ballast-system", "ballast-culler-clocks")


def test_beside_a_hub_only_what_was_asked_for_is_culled(hub, played, kubeflow, tmp_path):
    cluster = kubeflow.cluster
    hub.spawn("idle", **played)
    cluster.create_pod("server", labels={USER: "idle", "component": "singleuser-server"})
    cluster.kubectl("annotate", "pod", "server", f"{USER}=idle")
    cluster.kubectl("annotate", "namespace", cluster.namespace, f"{Key.IDLE_TIME}=never")
    kubeflow.add("old", Recorded(idle=0, state="busy"))
    (tmp_path / ".kube").mkdir()
    shutil.copy(kubeflow.kubeconfig, tmp_path / ".kube/config")
    address, version = cluster.client.host, kubeflow.version("old")
    urls = f"--notebook-url={kubeflow.gateway.template}"

    for at_hand in (
        {"HOME": str(tmp_path), "KUBECONFIG": ""},
        {"KUBECONFIG": str(kubeflow.kubeconfig)},
    ):
        assert verdicts(hub.once(IDLE_TIME="1ms", **at_hand)) == {"idle": "keep (exempt)"}
    assert not cluster.client.list(CONFIG_MAPS, labels=LABEL)
    done = hub.run(urls, **at_hand)
    assert (done.returncode, "add --kubeflow" in done.stderr) == (1, True)
    assert set(hub.once(f"--kubeconfig={kubeflow.kubeconfig}")) == {"idle"}
    assert kubeflow.version("old") == version

    done = hub.run("--kubeflow", urls, **at_hand)
    assert (hub.url in done.stderr, address in done.stderr) == (True, True)
    assert kubeflow.annotations("old")[Key.STATE] == "exempt"
    cluster.kubectl("delete", "configmap", "-n", "ballast-system", "ballast-culler-clocks")


def test_an_unnamed_cluster_that_cannot_be_read_stops_no_server(hub, played, cluster):
    hub.spawn("idle", **played)
    stranger = cluster.sandbox.kubeconfig_for(cluster.namespace, "default")

    done = hub.run(IDLE_TIME="1ms", KUBECONFIG=str(stranger))

    assert (done.returncode, set(hub.running())) == (1, {"idle"})
    assert "KUBECONFIG=/dev/null" in done.stderr.splitlines()[-1]


def test_a_namesakes_pod_in_an_unnamed_cluster_is_not_believed(cluster):
    cluster.create_pod("server", labels={USER: "ada", "component": "singleuser-server"})
    cluster.kubectl("annotate", "pod", "server", f"{USER}=ada")
    supervisor, server = Supervisor(), SimpleNamespace(user="ada", name="")
    pods = HubPods(cluster.client, supervisor, is_named=False)
    asyncio.run(pods.follow())
    supervisor.stop()

    assert pods.attach(Notebook(Ref("", "ada"), started=time.time()), server).pod
    with pytest.raises(BallastError, match="did not start with it"):
        pods.attach(Notebook(Ref("", "ada"), started=time.time() - HOUR), server)


def test_a_hub_keeps_its_warnings_under_another_url(hub, played, kubeflow, receiver):
    hub.spawn("idle", **played)
    env = {"IDLE_TIME": "1ms", "WARNING_TIME": "1h", "NOTIFY_WEBHOOK_URL": receiver.url}
    moved = f"--jupyterhub-url={hub.url.replace('127.0.0.1', 'localhost')}"
    named, admin = (f"--kubeconfig={each.kubeconfig}" for each in (kubeflow, kubeflow.cluster))

    hub.once(named, **env)
    assert listed(moved, admin)["idle"]["state"] == "warned"
    assert verdicts(hub.once(named, moved, **env)) == {"idle": WARNED}
    assert receiver.events() == [("warning", "idle")]
    hub.once(named, moved, IDLE_TIME="1ms")

    rows = json.loads(run_ballast("notebooks", "-A", "-ojson", admin).stdout)["notebooks"]
    assert [row["state"] for row in rows] == ["stopped"]
    kubeflow.cluster.kubectl("delete", "configmap", "-n", "ballast-system", "-l", LABEL)


@pytest.mark.parametrize("store", ["file", "ConfigMap", "unnamed cluster"])
def test_stored_warnings_with_no_id_still_count_beside_a_damaged_entry(
    hub, played, kubeflow, receiver, tmp_path, store
):
    hub.spawn("idle-due", "idle-waiting", "idle-damaged", **played)
    outlast(0.01, since=time.time())
    running, entries = hub.running(), {"idle-damaged": {"started": 7}}
    for name, ago in (("idle-due", 2 * HOUR), ("idle-waiting", 0)):
        started = running[name]["started"]
        notes = {
            Key.STATE: "warned",
            Key.WARNED_AT: stamp(ago),
            Key.WARNING: "Will be stopped at 2027-01-01T00:00:00Z: "
            f"idle since {started[:19]}Z, limit 1ms",
        }
        entries[name] = {"started": started, "annotations": notes}
    content = gzip.compress(json.dumps(entries).encode())
    if store == "file":
        (tmp_path / "clocks").write_bytes(content)
        flag = f"--state-file={tmp_path}/clocks"
    else:
        metadata = {"namespace": "ballast-system", "name": "ballast-culler-clocks"}
        data = {"clocks.json.gz": base64.b64encode(content).decode()}
        kubeflow.cluster.client.apply(CONFIG_MAPS, {"metadata": metadata, "binaryData": data})
        flag = f"--kubeconfig={kubeflow.kubeconfig}"
    env = {"IDLE_TIME": "1ms", "WARNING_TIME": "1h", "NOTIFY_WEBHOOK_URL": receiver.url}
    if store == "unnamed cluster":
        flag, env["KUBECONFIG"] = "-ojson", str(kubeflow.kubeconfig)

    for _ in range(2):
        rows = verdicts(hub.once(flag, **env))
        assert (rows["idle-waiting"], rows["idle-damaged"]) == (WARNED, WARNED)

    assert sorted(receiver.events()) == [("stopped", "idle-due"), ("warning", "idle-damaged")]
    kubeflow.cluster.kubectl("delete", "configmap", "-n", "ballast-system", "-l", LABEL)


def test_a_web_app_goes_by_the_hubs_record_and_a_login_page_does_not(hub, gateway):
    heard = []
    answers = {
        "unused": APP,
        "used": APP,
        "login": PAGE,
        "redirected": Response(302, location="/jupyter/hub/login"),
    }
    for name, answer in answers.items():
        gateway.backends[f"/jupyter/user/{name}"] = lambda _, n=name, a=answer: heard.append(n) or a
    gateway.backends["/jupyter/user/was-jupyter"] = Recorded(idle=0, state="busy")
    gateway.backends["/jupyter/user/slow-jupyter"] = lambda _: APP
    hub.spawn(*answers, "was-jupyter", "slow-jupyter", port=gateway.server_port)
    traffic, env = hub.traffic(), {"IDLE_TIME": "5s"}

    assert "web-app" in hub.once()["unused"]["evidence"]
    heard.clear()
    hub.once()
    assert ("unused" in heard, hub.traffic()) == (False, traffic)

    gateway.backends["/jupyter/user/was-jupyter"] = lambda _: APP
    gateway.backends["/jupyter/user/slow-jupyter"] = Recorded(idle=HOUR, state="busy")
    outlast(5, since=time.time())
    before = hub.running()["used"]["last_activity"]
    loopback.get(hub.port, "/jupyter/user/used/")
    eventually(lambda: hub.running()["used"]["last_activity"] != before)

    assert verdicts(hub.once(**env)) == {
        "unused": STOPPED,
        "used": IDLE,
        "login": UNKNOWN,
        "redirected": UNKNOWN,
        "was-jupyter": UNKNOWN,
        "slow-jupyter": ACTIVE,
    }


def test_a_flask_app_is_recognized_without_being_woken(hub):
    app = flask.Flask("sales")
    app.add_url_rule("/<path:path>", "page", lambda path: APP.body)
    server = make_server("127.0.0.1", 0, app)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        hub.spawn("sales", port=server.server_port)
        traffic = hub.traffic()
        for flags in (["--dry-run"], []):
            assert "web-app" in hub.once(*flags)["sales"]["evidence"]
        assert hub.traffic() == traffic
        assert verdicts(hub.once(IDLE_TIME="1ms")) == {"sales": STOPPED}
    finally:
        server.shutdown()


def test_odd_spawn_options_hide_no_server(hub, played):
    odd = {"nan": float("nan"), "half": "\ud800", "listed": {"profile": [1]}}
    for name, value in odd.items():
        hub.spawn(f"idle-{name}", profile=value, **played)
    assert verdicts(hub.once()) == {f"idle-{name}": IDLE for name in odd}
    assert len(listed(f"--jupyterhub-url={hub.url}")) == 3
