import asyncio
import threading

import pytest

from tests.culling.servers import HOUR, CodeServer, OpenDataHub, Recorded, ok, refused, stamp
from webhook.api.errors import InvalidInput
from webhook.culling.evidence import Cause, Server
from webhook.culling.notebook import Key, Notebook, Ref
from webhook.culling.probes.address import UrlTemplate
from webhook.culling.probes.fetch import MAX_BYTES, open_session
from webhook.culling.probes.servers import ServerProbe
from webhook.sandbox.notebooks import Gateway, Response
from webhook.sandbox.processes import free_port

LOGIN = Response(200, b"\n<!DOCTYPE html><title>Sign in</title>")


def ask(template, known=None, hint=None, timeout=30):
    async def go():
        async with open_session() as session:
            notebook = Notebook(Ref("team", "nb"), annotations={Key.SERVER_TYPE: hint})
            return await ServerProbe(session, UrlTemplate(template), timeout).ask(notebook, known)

    return asyncio.run(go())


@pytest.fixture
def probe(gateway):
    def probe(server, **details):
        gateway.route("team", "nb", server)
        return ask(gateway.template, **details)

    return probe


def idle_but(endpoint, response):
    idle = Recorded(idle=HOUR)
    return lambda path: response if path.startswith(endpoint) else idle(path)


@pytest.mark.parametrize("endpoint", ["/api/status", "/api/kernels", "/api/terminals"])
@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (Response(403), Cause.FORBIDDEN),
        (Response(401), Cause.FORBIDDEN),
        (Response(503), Cause.SERVER_ERROR),
        (None, Cause.SERVER_ERROR),
        (LOGIN, Cause.LOGIN_PAGE),
        (Response(200), Cause.WRONG_SHAPE),
        (Response(200, b"\xff\xfe"), Cause.WRONG_SHAPE),
        (Response(200, b'[{"a":' * 20_000), Cause.WRONG_SHAPE),
        (ok({"message": "fine"}), Cause.WRONG_SHAPE),
        (ok(None), Cause.WRONG_SHAPE),
        (ok([{"execution_state": "idle", "last_activity": "yesterday"}]), Cause.WRONG_SHAPE),
        (Response(200, b"[" + b" " * MAX_BYTES + b"]"), Cause.OVERSIZED),
        (Response(302, location="?again"), Cause.REDIRECT),
        (Response(302, location="/login"), Cause.NOT_FOUND),
    ],
)
def test_a_bad_answer_from_any_endpoint_is_a_problem(probe, endpoint, response, cause):
    assert probe(idle_but(endpoint, response)).problem.cause is cause


@pytest.mark.parametrize(
    ("endpoint", "cause"),
    [("/api/status", None), ("/api/terminals", None), ("/api/kernels", Cause.NOT_FOUND)],
)
def test_only_the_kernels_endpoint_must_exist(probe, endpoint, cause):
    problem = probe(idle_but(endpoint, Response(404))).problem
    assert (problem and problem.cause) is cause


@pytest.mark.parametrize(
    ("state", "busy"), [("busy", True), ("idle", False), ("starting", False), ("dead", False)]
)
def test_only_a_busy_kernel_is_busy(probe, state, busy):
    activity = probe(Recorded(HOUR, state))
    assert (activity.busy, activity.problem) == (busy, None)


def test_a_kernel_state_that_is_new_to_us_is_not_taken_for_idle(probe):
    assert probe(Recorded(HOUR, "computing")).problem.cause is Cause.WRONG_SHAPE


def test_a_time_with_no_zone_is_not_guessed_at(probe):
    kernels = ok([{"execution_state": "idle", "last_activity": stamp(HOUR).removesuffix("Z")}])
    assert probe(idle_but("/api/kernels", kernels)).problem.cause is Cause.WRONG_SHAPE


def test_a_redirect_to_another_origin_is_not_followed(probe):
    with Gateway() as elsewhere:
        other = Recorded(HOUR)
        elsewhere.route("team", "nb", other)
        away = Response(302, location=f"{elsewhere.origin}/notebook/team/nb/api/kernels")
        assert probe(lambda path: away).problem.cause is Cause.REDIRECT
    assert other.requests == []


def test_a_server_that_hangs_times_out(probe):
    release = threading.Event()
    activity = probe(lambda path: release.wait(60) and None, timeout=0.2)
    release.set()
    assert activity.problem.cause is Cause.TIMEOUT


def test_a_closed_port_is_unreachable():
    assert ask(f"http://127.0.0.1:{free_port()}/{{name}}").problem.cause is Cause.UNREACHABLE


@pytest.mark.parametrize("at_root", [True, False])
def test_code_server_is_read_without_a_beat(gateway, at_root):
    server = CodeServer(idle=HOUR)
    beat = server.beat
    if at_root:
        gateway.backends["/healthz"] = lambda rest: server("/healthz" + rest)
    gateway.route("team", "nb", (lambda path: server("/notebook" + path)) if at_root else server)

    for known in (None, Server.CODE_SERVER):
        activity = ask(gateway.template, known)
        assert (activity.server, activity.busy) == (Server.CODE_SERVER, False)
        assert activity.worked == pytest.approx(beat, abs=0.01)
    assert server.beat == beat


def test_code_server_with_a_browser_connected_is_busy(probe):
    assert probe(CodeServer(idle=30)).busy


def test_a_heartbeat_of_zero_is_not_1970(probe):
    activity = probe(CodeServer(idle=None))
    assert (activity.worked, activity.problem) == (None, None)


def test_a_code_server_that_fails_once_is_not_then_woken_by_jupyters_requests(probe):
    asked = []
    activity = probe(lambda path: asked.append(path) or Response(503), known=Server.CODE_SERVER)
    assert (activity.problem.cause, asked) == (Cause.SERVER_ERROR, ["/healthz"])


def test_a_shared_hosts_heartbeat_does_not_speak_for_a_jupyter_notebook(gateway, probe):
    gateway.backends["/healthz"] = lambda _: CodeServer(idle=HOUR)("/healthz")
    assert probe(Recorded(HOUR, "busy"), hint="jupyter").busy


def test_open_data_hubs_shim_is_followed_to_its_kernel(probe):
    shim = OpenDataHub(idle=HOUR)
    activity = probe(shim)
    assert (activity.problem, activity.worked) == (None, int(shim.server.beat))


@pytest.mark.parametrize(
    ("server", "details", "cause"),
    [
        (lambda path: Response(404), {}, Cause.NO_ENDPOINT),
        (lambda path: LOGIN, {"hint": "group-two"}, Cause.NO_ENDPOINT),
        (lambda path: LOGIN, {}, Cause.LOGIN_PAGE),
        (refused, {"hint": "group-two"}, Cause.FORBIDDEN),
        (lambda path: Response(404), {"hint": "jupyter"}, Cause.NOT_FOUND),
        (lambda path: Response(404), {"known": Server.JUPYTER}, Cause.NOT_FOUND),
    ],
)
def test_a_server_with_no_endpoint_is_told_from_a_broken_one(probe, server, details, cause):
    assert probe(server, **details).problem.cause is cause


@pytest.mark.parametrize(
    ("template", "url"),
    [
        (UrlTemplate.in_cluster("corp"), "http://nb.8080.svc.corp/notebook/8080/nb"),
        (UrlTemplate("http://127.0.0.1:{namespace}/{name}/"), "http://127.0.0.1:8080/nb/"),
    ],
)
def test_placeholders_may_stand_anywhere(template, url):
    assert str(template.base(Ref("8080", "nb"))) == url


@pytest.mark.parametrize("text", ["{name}", "ftp://host/{name}", "http://h/{nmae}", "http://[/"])
def test_a_bad_template_is_refused(text):
    with pytest.raises(InvalidInput, match="--notebook-url"):
        UrlTemplate(text)
