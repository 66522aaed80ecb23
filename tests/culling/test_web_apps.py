"""Which answers to Jupyter's paths come from a web app, and which may hide a Jupyter server."""

import asyncio
import time

import pytest

from tests.culling.servers import APP, HOUR, PAGE, Recorded, ok, stamp
from webhook.culling.evidence import Server
from webhook.culling.notebook import Notebook, Ref, ServerAddress
from webhook.culling.probes.fetch import MAX_BYTES, open_session
from webhook.culling.probes.servers import ServerProbe
from webhook.sandbox.notebooks import Response

PREFIX = "/notebook/team/nb"
TO_THE_HUB = Response(302, location="/hub/user/nobody")
FILLER = b"<p>Quarterly figures</p>" * 100


def page(body):
    return Response(200, b"<html>" + FILLER + body)


def ask(gateway, server, vacant=TO_THE_HUB, known=None, reported=None, dry_run=False, **details):
    async def go():
        address = ServerAddress(
            gateway.origin + PREFIX,
            owns_root=False,
            proxied=True,
            vacant_url=gateway.template.format(namespace="team", name="nobody"),
            **details,
        )
        notebook = Notebook(Ref("", "nb"), address=address, reported=reported or time.time())
        async with open_session() as session:
            return await ServerProbe(session, None, 30).ask(notebook, known, dry_run)

    gateway.backends[PREFIX] = server
    gateway.route("team", "nobody", lambda _: vacant)
    return asyncio.run(go())


@pytest.mark.parametrize(
    "answer",
    [
        APP,
        Response(404),
        Response(200, b"Hello"),
        ok({"message": "Hello"}),
        Response(
            200, b'<title>Sales</title><a href="about">About</a><script src=main.js></script>'
        ),
        page(b"<p>Log information</p><script>fetch(u, {headers: {Authorization: t}})</script>"),
        page(b"<a href=/hub/logout>Log out</a><script src=login-menu.js></script>"),
        page(b"<h1>Catalog index</h1><form><input name=author></form>"),
        page(b" " * MAX_BYTES),
    ],
)
def test_a_web_app(gateway, answer):
    activity = ask(gateway, lambda _: answer)
    assert (activity.server, activity.problem) == (Server.WEB_APP, None)


@pytest.mark.parametrize(
    "answer",
    [
        PAGE,
        page(b"<input name=p TYPE='password'>"),
        page(b"<title>Example Corp - Single Sign-On</title>"),
        page(b'<form method=post action="/oauth2/start"><button>Weiter</button></form>'),
        page(b'<meta http-equiv="refresh" content="0; url=https://id.example">'),
        page(b'<script>window.location = "/hub/login"</script>'),
        page(b"<h1><span>Sign</span> <b>in</b></h1>"),
        page(b"<button><span>Log&nbsp;in with Example</span></button>"),
        page(b'<a href="/oauth2/start">Continue</a>'),
        page(b'<script src="/static/login.js"></script>'),
        page(b"<div id=userLoginForm></div>"),
        page(b"<!-- <input type=password>"),
        Response(200, b"<form method=post><input name=tunnus><button>Jatka</button></form>"),
        Response(200, b'<a href="https://id.example/">Jatka</a>'),
        Response(200, b'<script>location.replace("/start")</script>'),
        Response(200, b"<style>" + b" " * MAX_BYTES + b"</style><input type=password>"),
        Response(200),
        Response(302, location=f"{PREFIX}/again"),
        ok({"error": "Not authenticated"}),
        ok([{"execution_state": "thinking", "last_activity": stamp()}]),
        Response(302, location=f"{PREFIX}/login?next=x"),
        Response(302, location=f"{PREFIX}/auth-sign-in"),
        Response(302, location="/hub/user/nb/"),
        Response(302, location="https://id.example/"),
        Response(403),
        Response(503),
    ],
)
def test_a_login_page_or_a_fault(gateway, answer):
    assert ask(gateway, lambda _: answer).problem


def test_a_jupyter_server_with_one_odd_endpoint(gateway):
    idle = Recorded(HOUR)
    assert ask(gateway, lambda path: APP if "kernels" in path else idle(path)).problem


@pytest.mark.parametrize("answer", [APP, Response(404)])
def test_an_answer_that_a_server_which_does_not_exist_gets_too(gateway, answer):
    assert ask(gateway, lambda _: answer, vacant=answer).problem


@pytest.mark.parametrize("target", ["/", "/session/new", "/app/"])
def test_a_redirect_within_the_server_is_judged_by_the_page_that_it_leads_to(gateway, target):
    def leading_to(answer):
        return lambda path: answer if path == target else Response(302, location=PREFIX + target)

    assert ask(gateway, leading_to(APP)).server is Server.WEB_APP
    assert ask(gateway, leading_to(page(b"<input type=password>"))).problem
    assert ask(gateway, leading_to(Response(404))).problem


def test_a_login_that_shows_only_on_the_front_page(gateway):
    assert ask(gateway, lambda path: PAGE if path == "/" else Response(404)).problem


@pytest.mark.parametrize(
    "target", ["2/", "/../x/", "/%2e%2e/x/", "/..%2Fx/", "/..\\x/", "/gpu", "//gpu/", "/%67pu/x"]
)
def test_no_redirect_leads_to_another_server(gateway, target):
    heard = []

    def server(path):
        heard.append(path.partition("?")[0])
        return Response(302, location=PREFIX + target)

    gateway.route("team", "nb2", server)
    gateway.route("team", "x", server)
    assert ask(gateway, server, shadowed=frozenset({"gpu"})).problem
    assert set(heard) == {"/api/kernels", "/healthz"}


@pytest.fixture
def counted(gateway):
    """Makes the server refuse every request to upgrade, and lists the times of the others."""
    times = []

    class Refusing(gateway.RequestHandlerClass):
        def do_GET(self):  # noqa: N802
            if self.path.startswith(PREFIX):
                if "Upgrade" in self.headers:
                    return self.send_error(400)
                times.append(time.time())
            return super().do_GET()

    gateway.RequestHandlerClass = Refusing
    return times


def test_a_dry_run_sends_a_counted_request_only_if_no_other_reaches_the_hub(gateway, counted):
    assert ask(gateway, lambda _: APP, dry_run=True).problem
    assert counted == []
    assert ask(gateway, Recorded(HOUR), Response(400), dry_run=True).server is Server.JUPYTER


def test_the_trace_of_a_counted_request_is_not_use_and_later_use_is(gateway, counted):
    known = ask(gateway, lambda _: APP).recognition
    assert counted
    for reported, worked in [(known.at - 0.1, None), (known.at + 0.1, known.at + 0.1)]:
        assert ask(gateway, None, known=known, reported=reported).worked == worked
