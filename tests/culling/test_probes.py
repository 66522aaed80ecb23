import asyncio
import threading

import pytest

from tests.culling.servers import (
    HOUR,
    PAGE,
    CodeServer,
    KernelsOnly,
    OpenDataHub,
    Recorded,
    ok,
    refused,
    stamp,
)
from webhook.api.errors import InvalidInput
from webhook.culling.evidence import ProblemCause, Recognition, Server
from webhook.culling.notebook import Notebook, Ref, ServerAddress
from webhook.culling.probes.address import UrlTemplate
from webhook.culling.probes.fetch import MAX_BYTES, open_session
from webhook.culling.probes.servers import ServerProbe
from webhook.sandbox.notebooks import Gateway, Response
from webhook.sandbox.processes import free_port

JUPYTER, CODE_SERVER = Recognition(Server.JUPYTER, 0), Recognition(Server.CODE_SERVER, 0)


def ask(template, known=None, hint=None, timeout=30, **details):
    async def go():
        async with open_session() as session:
            address = ServerAddress(UrlTemplate(template).fill(Ref("team", "nb")), hint, **details)
            notebook = Notebook(Ref("team", "nb"), address=address)
            return await ServerProbe(session, None, timeout).ask(notebook, known)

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
        (Response(403), ProblemCause.FORBIDDEN),
        (Response(401), ProblemCause.FORBIDDEN),
        (Response(503), ProblemCause.SERVER_ERROR),
        (None, ProblemCause.SERVER_ERROR),
        (PAGE, ProblemCause.LOGIN_PAGE),
        (Response(200), ProblemCause.WRONG_SHAPE),
        (Response(200, b"\xff\xfe"), ProblemCause.WRONG_SHAPE),
        (Response(200, b'[{"a":' * 20_000), ProblemCause.WRONG_SHAPE),
        (ok({"message": "fine"}), ProblemCause.WRONG_SHAPE),
        (ok(None), ProblemCause.WRONG_SHAPE),
        (ok([{"execution_state": "idle", "last_activity": "yesterday"}]), ProblemCause.WRONG_SHAPE),
        (Response(200, b"[" + b" " * MAX_BYTES + b"]"), ProblemCause.OVERSIZED),
        (Response(302, location="?again"), ProblemCause.REDIRECT),
        (Response(302, location="http://127.0.0.1:1/login"), ProblemCause.REDIRECT),
    ],
)
def test_a_bad_answer_from_any_endpoint_is_a_problem(probe, endpoint, response, cause):
    assert probe(idle_but(endpoint, response), known=JUPYTER).problem.cause is cause


@pytest.mark.parametrize(
    ("endpoint", "cause"),
    [("/api/status", None), ("/api/terminals", None), ("/api/kernels", ProblemCause.NO_ENDPOINT)],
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
    assert probe(Recorded(HOUR, "computing")).problem.cause is ProblemCause.WRONG_SHAPE


def test_a_time_with_no_zone_is_not_guessed_at(probe):
    kernels = ok([{"execution_state": "idle", "last_activity": stamp(HOUR).removesuffix("Z")}])
    assert probe(idle_but("/api/kernels", kernels)).problem.cause is ProblemCause.WRONG_SHAPE


def test_a_redirect_to_another_origin_is_not_followed(probe):
    with Gateway() as elsewhere:
        other = Recorded(HOUR)
        elsewhere.route("team", "nb", other)
        away = Response(302, location=f"{elsewhere.origin}/notebook/team/nb/api/kernels")
        assert probe(lambda path: away).problem.cause is ProblemCause.REDIRECT
    assert other.requests == []


def test_a_server_that_hangs_times_out(probe):
    release = threading.Event()
    activity = probe(lambda path: release.wait(60) and None, timeout=0.2)
    release.set()
    assert activity.problem.cause is ProblemCause.TIMEOUT


def test_a_closed_port_is_unreachable():
    assert ask(f"http://127.0.0.1:{free_port()}/{{name}}").problem.cause is ProblemCause.UNREACHABLE


@pytest.mark.parametrize("at_root", [True, False])
def test_code_server_is_read_without_a_beat(gateway, at_root):
    server = CodeServer(idle=HOUR)
    beat = server.beat
    if at_root:
        gateway.backends["/healthz"] = lambda rest: server("/healthz" + rest)
    gateway.route("team", "nb", (lambda path: server("/notebook" + path)) if at_root else server)

    for known in (None, CODE_SERVER):
        activity = ask(gateway.template, known, Server.CODE_SERVER)
        assert (activity.server, activity.busy) == (Server.CODE_SERVER, False)
        assert activity.worked == pytest.approx(beat, abs=0.01)
    assert server.beat == beat


def test_code_server_with_a_browser_connected_is_busy(probe):
    assert probe(CodeServer(idle=30), hint=Server.CODE_SERVER).busy


def test_a_heartbeat_of_zero_is_not_1970(probe):
    activity = probe(CodeServer(idle=None), hint=Server.CODE_SERVER)
    assert (activity.worked, activity.problem) == (None, None)


def test_a_code_server_that_fails_once_is_not_then_woken_by_jupyters_requests(probe):
    asked = []
    activity = probe(lambda path: asked.append(path) or Response(503), known=CODE_SERVER)
    assert (activity.problem.cause, asked) == (ProblemCause.SERVER_ERROR, ["/healthz"])


def test_a_shared_hosts_heartbeat_does_not_speak_for_a_jupyter_notebook(gateway, probe):
    gateway.backends["/healthz"] = lambda _: CodeServer(idle=HOUR)("/healthz")
    assert probe(Recorded(HOUR, "busy")).busy


@pytest.mark.parametrize("hint", [None, Server.JUPYTER, Server.CODE_SERVER])
@pytest.mark.parametrize("health", ["../codeserver/healthz/", "http://127.0.0.1:8888/healthz/"])
def test_open_data_hubs_shim_is_read_without_a_beat(probe, hint, health):
    shim = OpenDataHub(HOUR, health)
    beat = shim.server.beat
    activity = probe(shim, hint=hint)
    assert (activity.problem, activity.worked, shim.server.beat) == (None, int(beat), beat)


def test_a_shim_that_was_never_opened_has_no_time_and_no_problem(probe):
    activity = probe(OpenDataHub(idle=None))
    assert (activity.problem, activity.worked) == (None, None)


@pytest.mark.parametrize("hint", [None, Server.JUPYTER])
def test_an_image_with_one_made_up_kernel_is_asked_nothing_else(probe, hint):
    image = KernelsOnly(idle=HOUR)
    beat = image.beat
    again = probe(image, known=probe(image, hint=hint).recognition)
    assert (again.busy, again.worked, image.beat) == (False, pytest.approx(beat, abs=0.01), beat)


@pytest.mark.parametrize(
    ("make", "hint"),
    [
        (lambda: KernelsOnly(HOUR, kernel="cf891bd1-b3b6-42fd-af7c-9f7e0c0531f8"), None),
        (lambda: KernelsOnly(HOUR), Server.CODE_SERVER),
        (lambda: CodeServer(HOUR), None),
        (lambda: CodeServer(HOUR), Server.JUPYTER),
    ],
)
def test_the_trace_of_a_wrong_guess_is_not_use_and_later_use_is(probe, make, hint):
    server = make()
    first = probe(server, hint=hint)
    trace = server.beat
    second = probe(server, known=first.recognition)
    assert (first.busy, second.busy, second.worked, server.beat) == (False, False, None, trace)
    server.beat += 0.5
    assert probe(server, known=second.recognition).busy


@pytest.mark.parametrize("answer", [Response(302, location="/login"), Response(403)])
def test_a_login_that_lets_only_the_kernels_through_is_not_taken_for_an_imitation(probe, answer):
    activity = probe(lambda path: ok([]) if path.startswith("/api/kernels") else answer)
    assert activity.problem is not None


def test_a_proxy_that_refuses_the_uncounted_form_is_asked_plainly(probe):
    answers, idle = [Response(400)], Recorded(HOUR)
    activity = probe(lambda path: answers.pop() if answers else idle(path), proxied=True)
    assert (activity.server, activity.problem) == (Server.JUPYTER, None)


def test_behind_a_shared_proxy_no_redirect_takes_the_token_to_another_server(gateway, probe):
    gateway.route("team", "victim", victim := Recorded(HOUR))
    away = Response(302, location="/notebook/team/victim/api/kernels")
    assert probe(lambda path: away, proxied=True).problem.cause is ProblemCause.REDIRECT
    assert victim.requests == []


@pytest.mark.parametrize(
    ("server", "details", "cause"),
    [
        (lambda path: Response(404), {}, ProblemCause.NO_ENDPOINT),
        (lambda path: PAGE, {"hint": Server.RSTUDIO}, ProblemCause.NO_ENDPOINT),
        (lambda path: PAGE, {}, ProblemCause.LOGIN_PAGE),
        (refused, {"hint": Server.RSTUDIO}, ProblemCause.FORBIDDEN),
        (lambda path: Response(404), {"hint": Server.JUPYTER}, ProblemCause.NOT_FOUND),
        (lambda path: Response(404), {"known": JUPYTER}, ProblemCause.NOT_FOUND),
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
    assert template.fill(Ref("8080", "nb")) == url


@pytest.mark.parametrize("text", ["{name}", "ftp://host/{name}", "http://h/{nmae}", "http://[/"])
def test_a_bad_template_is_refused(text):
    with pytest.raises(InvalidInput, match="--notebook-url"):
        UrlTemplate(text)


@pytest.mark.parametrize("url", ["http://me:s3cret@{name}/{oops}", "http://{name}?token=s3cret"])
def test_a_url_that_would_hand_every_server_one_credential_is_refused(url):
    with pytest.raises(InvalidInput, match="no user and no query") as error:
        UrlTemplate(url)
    assert "s3cret" not in str(error.value)
