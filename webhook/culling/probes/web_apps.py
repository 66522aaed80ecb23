"""Tells a web app from a login page. Either may answer Jupyter's paths with a page of its own.

A web app can be judged by its traffic. Behind a login page there may be a Jupyter server with a
running cell, so any sign of one leaves the server unknown.
"""

import re

from webhook.culling.evidence import ProblemCause
from webhook.culling.probes.fetch import ProbeFailed, Reply
from webhook.culling.probes.visit import Visit

_LOGIN = (
    rb"(?:\b(?:log|sign)[-_ ]?[io]n|oauth|openid|\boidc|\bsaml|\bsso\b|\bauth\b"
    rb"|authenticat|authori[sz])"
)
_LOGIN_WORDS = re.compile(_LOGIN, re.IGNORECASE)
# In a whole page the words alone say little, since an app's scripts and menus hold them too.
_LOGIN_PAGE = re.compile(
    rb"""type\s{0,9}=\s{0,9}["']?password|http-equiv\s{0,9}=\s{0,9}["']?refresh[^>]{0,99}url"""
    rb"|(?:<(?:title|h[1-3]|button)\b[^<>]{0,200}>|<(?:form|input)\b|\blocation\b)[^<]{0,200}?"
    + _LOGIN,
    re.IGNORECASE,
)
# A body this short is a message and a link, with no room for an app.
_SHORT = 1024
_JUPYTER_FIELDS = re.compile(rb'"(?:execution_state|last_activity)"')


async def is_web_app(visit: Visit) -> bool:
    """Raises ProbeFailed."""
    for endpoint in ("kernels", "status"):
        if not _is_from_app(visit, await visit.page(endpoint)):
            return False
    return not (visit.address.vacant_url and await _is_answered_for(visit.of_vacant_url()))


async def _is_answered_for(nobody: Visit) -> bool:
    """Then the answers come from something in front of every server, such as a wrong route."""
    try:
        return (await nobody.page("kernels")).location is None
    except ProbeFailed as failure:
        return failure.problem.cause is not ProblemCause.REDIRECT


def _is_from_app(visit: Visit, reply: Reply) -> bool:
    if reply.location is not None:
        return _leads_to_own_page(visit, reply)
    if reply.status != 200:
        return reply.status == 404
    body = reply.body.strip()
    # An empty list is a Jupyter server with no kernel.
    if body == b"[]" or (body.startswith((b"[", b"{")) and _JUPYTER_FIELDS.search(body)):
        return False
    return not (_LOGIN_PAGE.search(body) or (len(body) < _SHORT and _LOGIN_WORDS.search(body)))


def _leads_to_own_page(visit: Visit, reply: Reply) -> bool:
    assert reply.location is not None
    prefix, target = visit.base.raw_path.rstrip("/") + "/", reply.location.raw_path_qs
    page = target.removeprefix(prefix)
    return page != target and "api/" not in page and not _LOGIN_WORDS.search(page.encode())
