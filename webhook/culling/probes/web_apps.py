"""Tells a web app from a login page. Either may answer Jupyter's paths with a page of its own.

A web app can be judged by its traffic. Behind a login page there may be a Jupyter server with a
running cell. So a server is a web app only if Jupyter's paths and its front page were all opened,
and each of them either does not exist or shows an app.
"""

import asyncio
import re

from yarl import URL

from webhook.culling.evidence import ProblemCause
from webhook.culling.probes.fetch import MAX_BYTES, MAX_REDIRECTS, ProbeFailed
from webhook.culling.probes.pages import has_login_words, shows_app
from webhook.culling.probes.visit import Visit

_JUPYTER_FIELDS = re.compile(rb'"(?:execution_state|last_activity)"')


async def is_web_app(visit: Visit) -> bool:
    """Whether the server is clearly a web app. Raises ProbeFailed."""
    # If /healthz cannot be asked, the server may be code-server.
    visit.require_own(visit.url("healthz"), "/healthz")
    if visit.address.vacant_url and await _is_answered_for(visit.of_vacant_url()):
        return False
    for url in (visit.api_url("kernels"), visit.api_url("status"), visit.url("")):
        if not await _leads_to_app(visit, url):
            return False
    return True


async def _is_answered_for(nobody: Visit) -> bool:
    """Whether a server that does not exist gives an answer other than a redirect.

    If so, the answers come from something in front of every server, such as a wrong route.
    """
    try:
        return (await nobody.page(nobody.api_url("kernels"))).location is None
    except ProbeFailed as failure:
        return failure.problem.cause is not ProblemCause.REDIRECT


async def _leads_to_app(visit: Visit, url: URL) -> bool:
    asked = url.path.rstrip("/")
    for _ in range(MAX_REDIRECTS + 1):
        reply = await visit.page(url)
        if reply.status == 200:
            return await asyncio.to_thread(_is_apps_page, visit, url, reply.body)
        if reply.location is None:
            # A 404 counts only for the page that was asked for. After a redirect, it proves
            # nothing.
            return reply.status == 404 and url.path.rstrip("/") == asked
        url = reply.location
        if not visit.owns(url) or _may_be_login(visit, url):
            return False
    return False


def _may_be_login(visit: Visit, target: URL) -> bool:
    """Whether a redirect may lead to a login, which often keeps the requested path in its query."""
    query = " ".join(target.query.values())
    return "api/" in query or has_login_words(f"{target.path} {query}".replace(visit.base.path, ""))


def _is_apps_page(visit: Visit, url: URL, body: bytes) -> bool:
    def is_own(link: str) -> bool:
        try:
            return visit.owns(url.join(URL(link)))
        except ValueError:
            return False

    start = body.strip()
    # An empty list is a Jupyter server with no kernel.
    if start == b"[]" or (start.startswith((b"[", b"{")) and _JUPYTER_FIELDS.search(body)):
        return False
    return shows_app(body, len(body) > MAX_BYTES, visit.base.raw_path, is_own)
