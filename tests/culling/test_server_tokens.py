"""What a hub's servers are sent. The hub and its proxy are real, and the servers take notes."""

import asyncio
import http.client
import os
import signal
import threading
import time
from urllib.parse import quote, unquote

import pytest

from tests.culling import stand_in
from tests.culling.harness import DEFAULTS, outlast, verdicts
from tests.culling.hub import Hub, token
from tests.culling.servers import HOUR, Recorded, ok, stamp
from tests.support.waiting import eventually
from webhook.culling.culler import Culler
from webhook.culling.settings import CullSettings
from webhook.culling.targets.jupyterhub import servers, tokens
from webhook.culling.targets.jupyterhub.api import HubApi
from webhook.culling.targets.jupyterhub.ledger import Ledger
from webhook.culling.targets.jupyterhub.stores import FileStore
from webhook.sandbox.launcher import COMMAND
from webhook.sandbox.notebooks import Response
from webhook.sandbox.processes import Processes

pytestmark = pytest.mark.slow

LONGEST_TOKEN = 120
KERNEL = {"id": "cf891bd1-b3b6-42fd-af7c-9f7e0c0531f8", "execution_state": "idle"}


@pytest.fixture(scope="module")
def shared_hub():
    with Processes() as processes:
        yield Hub(processes, activity_interval=3600, longest_token=LONGEST_TOKEN)


@pytest.fixture
def hub(shared_hub, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    shared_hub.clear()
    yield shared_hub
    for daemon in shared_hub.daemons:
        daemon.process.kill()


@pytest.fixture
def spawn(hub, gateway):
    """Starts servers, and returns the list of all that they are sent: each path and its headers."""
    heard = []

    class Listening(gateway.RequestHandlerClass):
        def do_GET(self):  # noqa: N802
            heard.append((unquote(self.path), dict(self.headers)))
            super().do_GET()

        def end_headers(self):
            self.send_header("Set-Cookie", "session=mine; Path=/")
            super().end_headers()

    def spawn(*names, server=None, **options):
        idle = Recorded(idle=HOUR)
        for name in names:
            user = name.partition("/")[0]
            prefix = f"/jupyter/user/{quote(user, safe='@~')}"
            for each in (prefix, quote(unquote(prefix), safe="/@!=&+")):
                gateway.backends[each] = lambda path: (server or idle)(path[path.find("/api") :])
        hub.spawn(*names, port=gateway.server_port, **options)
        heard.clear()
        return heard

    gateway.RequestHandlerClass = Listening
    return spawn


def credentials(heard):
    return {headers.get("authorization") or headers.get("Authorization") for _, headers in heard}


def ask_the_hub(hub, path, authorization):
    connection = http.client.HTTPConnection("127.0.0.1", hub.port)
    connection.request("GET", f"/jupyter/hub/api/{path}", headers={"Authorization": authorization})
    with connection.getresponse() as response:
        status = response.status
    connection.close()
    return status


def test_each_server_gets_one_token_of_its_own_and_the_exit_revokes_it(hub, spawn):
    names = ["ada", "ada/gpu", "zoë@example.com", "a!user=ada", "x&y+z"]
    heard = spawn(*names)
    active = {user["name"]: user["last_activity"] for user in hub.api("GET", "users")}
    culler = hub.start("--dry-run")
    culler.probes(4 * len(names))

    sent, minted = credentials(heard), [t for ts in hub.minted().values() for t in ts]
    assert len(sent) == len(minted) == len(names)
    assert {s for each in minted for s in each["scopes"] if not s.startswith("read:users:")} == {
        f"access:servers!server={name if '/' in name else name + '/'}" for name in names
    }
    assert all(each["expires_at"] <= stamp(-LONGEST_TOKEN) for each in minted)
    for name in names[1:]:
        assert len(credentials(each for each in heard if f"/user/{name}/api" in each[0])) == 1
    assert {(ask_the_hub(hub, "user", t), ask_the_hub(hub, "users", t)) for t in sent} == {
        (200, 403)
    }
    assert {user["name"]: user["last_activity"] for user in hub.api("GET", "users")} == active
    assert "s3cret" not in str(heard)
    assert "session=mine" not in str(heard)

    hub.api("DELETE", "users/ada/servers/gpu")
    eventually(lambda: len(hub.minted()["ada"]), 1)
    assert culler.process.terminate() == 0
    assert hub.minted() == {}
    assert not any(each.split()[1] in culler.process.output() for each in sent)


def test_a_websocket_carries_that_token_too_and_no_redirect_is_followed(hub, spawn):
    idle = Recorded(idle=HOUR)
    away = Response(307, location="/jupyter/user/bob/api/stolen")

    def with_a_kernel(path):
        if path.startswith("/api/kernels?"):
            return ok([KERNEL | {"last_activity": stamp(HOUR)}])
        return away if "/channels" in path else idle(path)

    spawn("bob", server=Recorded(idle=0, state="busy"))
    spawn("eve", server=lambda _: away)
    heard = spawn("ada", server=with_a_kernel)

    assert verdicts(hub.once(IDLE_TIME="1ms"))["ada"] == "stopped (Idle)"

    assert any("/channels" in path for path, _ in heard)
    assert not any("stolen" in path for path, _ in heard)
    assert (len(credentials(heard)), "s3cret" in str(heard), hub.minted()) == (3, False, {})


@pytest.mark.parametrize("name", ["api", "healthz"])
def test_a_named_server_is_not_sent_the_default_servers_token(hub, spawn, name):
    heard = spawn("ada", f"ada/{name}", server=lambda _: Response(404))
    assert verdicts(hub.once(IDLE_TIME="1h"))["ada"] == "keep (unknown)"
    assert len(credentials(each for each in heard if f"/user/ada/{name}" in each[0])) == 1


@pytest.mark.parametrize("role", ["access", "no-access"])
def test_without_the_scope_nothing_is_sent_or_stopped(hub, spawn, role):
    heard = spawn("ada")
    done = hub.run(role=role, IDLE_TIME="1ms", CULL_BY_USAGE="true")
    assert (done.returncode, heard, set(hub.running())) == (0, [], {"ada"})
    assert "lacks the scope tokens" in done.stderr
    assert "NoServerToken" in done.stdout


@pytest.mark.parametrize(
    ("flag", "name"), [("--once", "TERM"), ("--once", "HUP"), ("--ops-listen=127.0.0.1:0", "HUP")]
)
def test_a_culler_that_is_ended_by_a_signal_revokes_its_tokens(hub, spawn, flag, name):
    answer = threading.Event()
    answer.set()
    heard = spawn("ada", server=lambda _: answer.wait() and Response(404))
    answer.clear()
    # The tests may themselves run under nohup.
    argv = ["env", "--default-signal=HUP", *COMMAND, "cull", flag, f"--jupyterhub-url={hub.url}"]
    env = DEFAULTS | {"JUPYTERHUB_API_TOKEN": token("culler"), "PROBE_TIMEOUT": "1h"}
    culler = hub.processes.start("culler", argv, env)
    eventually(lambda: heard)

    os.kill(culler.pid, signal.Signals[f"SIG{name}"])

    eventually(lambda: not culler.running)
    answer.set()
    assert (hub.minted(), "Traceback" in culler.output()) == ({}, False)


def with_tokens(hub, use):
    async def run():
        settings = CullSettings(hub_token=token("culler"))
        api = HubApi(hub.url, settings)
        try:
            return await use(tokens.ServerTokens(api, settings), await api.server("ada", ""))
        finally:
            await api.close()

    return asyncio.run(run())


def test_a_token_is_renewed_in_time_and_expires_if_the_culler_is_killed(hub, spawn, monkeypatch):
    async def use(minting, server):
        first = await minting.take(server, verify=False)
        outlast(1, since=time.time())
        assert await minting.take(server, verify=False) != first
        assert len(hub.minted()["ada"]) == 1

    spawn("ada")
    monkeypatch.setattr(tokens, "LIFETIME", 2)
    with_tokens(hub, use)
    eventually(hub.minted, {})


def test_a_deleted_token_is_replaced_and_the_one_that_took_its_id_is_left(hub, spawn):
    async def use(minting, server):
        first = await minting.take(server, verify=False)
        ((minted,),) = hub.minted().values()
        hub.api("DELETE", f"users/ada/tokens/{minted['id']}")
        own = hub.api("POST", "users/ada/tokens", {"note": "mine"})
        assert own["id"] == minted["id"]
        assert await minting.take(server, verify=True) != first
        await minting.close()
        return own

    spawn("ada")
    assert ask_the_hub(hub, "user", f"token {with_tokens(hub, use)['token']}") == 200


def test_on_a_large_hub_servers_take_turns_but_one_that_is_due_never_waits(
    hub, spawn, monkeypatch, tmp_path
):
    monkeypatch.setattr(tokens, "MAX_KEPT", 1)
    monkeypatch.setattr(servers, "_MAX_TURNS", 2)
    spawn("a", "b", "c", "d", "e")
    spawn("due", server=Recorded(idle=0, state="busy"), profile="brief")
    settings = CullSettings(hub_token=token("culler"), profile_idle_time={"brief": 1})
    ledger = Ledger(FileStore(tmp_path / "clocks"))
    target = servers.JupyterHubServers(
        HubApi(hub.url, settings), ledger, None, settings, lambda: False
    )

    async def passes():
        await target.take_over()
        for _ in range(3):
            asked = set()
            for ref in sorted(await target.list()):
                async with target.access(await target.get(ref), is_due=False) as notebook:
                    asked |= {ref.name} if hasattr(notebook.address, "token") else set()
            assert len(hub.minted()) == 1
            turns.append(asked)
        await target.close()

    turns = []
    asyncio.run(passes())
    assert [len(asked) for asked in turns] == [2, 3, 3]
    assert set().union(*turns) == {*"abcde", "due"}

    monkeypatch.setattr(servers, "_MAX_TURNS", 0)
    target = servers.JupyterHubServers(
        HubApi(hub.url, settings), ledger, None, settings, lambda: False
    )
    states = {r.notebook.ref.name: r.state for r in Culler([target], None, settings, True).once()}
    assert states == dict.fromkeys("abcde", "unknown") | {"due": "active"}


def test_450_users_are_all_seen_and_no_token_is_left(hub):
    names = [f"{'idle' if number % 50 == 0 else 'busy'}-{number}" for number in range(450)]
    hub.spawn(*names, port=stand_in.start(hub.processes))

    rows = hub.once(IDLE_TIME="1ms")

    assert verdicts(rows) == {
        name: "stopped (Idle)" if "idle" in name else "keep (active)" for name in names
    }
    assert (len(hub.running()), hub.minted()) == (441, {})
