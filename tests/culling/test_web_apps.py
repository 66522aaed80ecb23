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


def ask(gateway, server, vacant=TO_THE_HUB):
    async def go():
        address = ServerAddress(
            gateway.origin + PREFIX,
            owns_root=False,
            proxied=True,
            vacant_url=gateway.template.format(namespace="team", name="nobody"),
        )
        notebook = Notebook(Ref("", "nb"), address=address, reported=time.time())
        async with open_session() as session:
            return await ServerProbe(session, None, 30).ask(notebook)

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
        Response(302, location=f"{PREFIX}/app/"),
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
