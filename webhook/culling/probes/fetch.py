"""One bounded GET. A notebook's server is run by its user, so nothing it sends is trusted."""

from typing import NamedTuple, TypeVar

import aiohttp
import msgspec
from yarl import URL

from webhook.culling.evidence import Cause, Problem

T = TypeVar("T")

# A kernel takes 200 bytes of /api/kernels, so this is room for more than a thousand of them.
MAX_BYTES = 256 * 1024
# Open Data Hub needs two: to its health check, then to the same with a trailing slash.
MAX_REDIRECTS = 3
_REDIRECTS = (301, 302, 303, 307, 308)


class ProbeFailed(Exception):
    def __init__(self, cause: Cause, detail: str) -> None:
        self.problem = Problem(cause, detail)


class Reply(NamedTuple):
    # What was asked for, in words that are safe to show: no host, no credentials.
    subject: str
    status: int
    body: bytes
    redirected: bool

    @property
    def missing(self) -> bool:
        """Whether the endpoint does not exist. A 404 after a redirect is about another page."""
        return self.status == 404 and not self.redirected

    def read(self, shape: type[T]) -> T:
        if self.status != 200:
            raise ProbeFailed(_cause_of(self.status), f"{self.subject} answered {self.status}")
        try:
            return msgspec.json.decode(self.body, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            if self.body.lstrip().startswith(b"<"):
                raise ProbeFailed(Cause.LOGIN_PAGE, f"{self.subject} is a web page") from None
            raise ProbeFailed(Cause.WRONG_SHAPE, f"{self.subject} has the wrong shape") from None

    def read_if(self, shape: type[T]) -> T | None:
        try:
            return self.read(shape)
        except ProbeFailed:
            return None


def open_session() -> aiohttp.ClientSession:
    """A session that carries nothing from one server to the next. Callers set the time limit."""
    return aiohttp.ClientSession(
        # code-server counts an open connection as a user.
        connector=aiohttp.TCPConnector(force_close=True, limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        headers={
            "Accept": "application/json",
            "Accept-Encoding": "identity",
            "User-Agent": "ballast-culler",
        },
        auto_decompress=False,
    )


async def fetch(
    session: aiohttp.ClientSession, url: URL, subject: str, limit: int = MAX_BYTES
) -> Reply:
    try:
        for hop in range(MAX_REDIRECTS + 1):
            async with session.get(url, allow_redirects=False) as response:
                if response.status not in _REDIRECTS:
                    body = await _read(response, subject, limit) if response.status == 200 else b""
                    return Reply(subject, response.status, body, redirected=hop > 0)
                url = _follow(url, response.headers.get("Location", ""), subject)
    except aiohttp.ClientConnectorError:
        raise ProbeFailed(Cause.UNREACHABLE, "the server cannot be reached") from None
    except (aiohttp.ClientError, OSError, ValueError):
        raise ProbeFailed(Cause.SERVER_ERROR, f"{subject} broke off its answer") from None
    raise ProbeFailed(Cause.REDIRECT, f"{subject} redirects more than {MAX_REDIRECTS} times")


def _follow(url: URL, location: str, subject: str) -> URL:
    target = url.join(URL(location))
    if (target.scheme, target.host, target.port) != (url.scheme, url.host, url.port):
        raise ProbeFailed(Cause.REDIRECT, f"{subject} redirects to another origin")
    return target


async def _read(response: aiohttp.ClientResponse, subject: str, limit: int) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > limit:
            raise ProbeFailed(Cause.OVERSIZED, f"{subject} is larger than {limit // 1024} KiB")
    return bytes(body)


def _cause_of(status: int) -> Cause:
    if status in (401, 403):
        return Cause.FORBIDDEN
    return Cause.NOT_FOUND if status == 404 else Cause.SERVER_ERROR
