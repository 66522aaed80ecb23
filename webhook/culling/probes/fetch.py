"""One GET with a size limit. A user controls the notebook's server, so its answer is untrusted."""

from collections.abc import Callable, Mapping
from ssl import SSLContext
from typing import NamedTuple, TypeVar

import aiohttp
import msgspec
from yarl import URL

from webhook.culling.evidence import NotebookProblem, ProblemCause

T = TypeVar("T")

# A kernel takes 200 bytes of /api/kernels, so this is room for more than a thousand of them.
MAX_BYTES = 256 * 1024
# Open Data Hub's images redirect once or twice on the way to their /api/kernels.
MAX_REDIRECTS = 3
_REDIRECTS = (301, 302, 303, 307, 308)


class ProbeFailed(Exception):
    def __init__(self, cause: ProblemCause, detail: str, fix: str = "") -> None:
        self.problem = NotebookProblem(cause, detail, fix)


class Reply(NamedTuple):
    # What was requested, in words that are safe to show. It holds no host and no credentials.
    subject: str
    status: int
    body: bytes
    # The target of a redirect that was not followed.
    location: URL | None = None

    @property
    def is_server_error(self) -> bool:
        is_answer = self.status == 200 or self.location is not None
        return not is_answer and _cause_of(self.status) is ProblemCause.SERVER_ERROR

    def read(self, shape: type[T]) -> T:
        if self.location is not None:
            raise ProbeFailed(ProblemCause.REDIRECT, f"{self.subject} redirects to another page")
        if self.status != 200:
            raise ProbeFailed(_cause_of(self.status), f"{self.subject} answered {self.status}")
        try:
            return msgspec.json.decode(self.body, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            if self.body.lstrip().startswith(b"<"):
                raise ProbeFailed(
                    ProblemCause.LOGIN_PAGE, f"{self.subject} is a web page"
                ) from None
            raise ProbeFailed(
                ProblemCause.WRONG_SHAPE, f"{self.subject} has the wrong shape"
            ) from None


def open_session(*traces: aiohttp.TraceConfig) -> aiohttp.ClientSession:
    """A session that keeps no cookies or connections between servers.

    Callers set the time limit.
    """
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
        trace_configs=list(traces),
    )


async def fetch(
    session: aiohttp.ClientSession,
    url: URL,
    subject: str,
    *,
    follow: Callable[[URL], bool] = lambda _: False,
    headers: Mapping[str, str] | None = None,
    tls: SSLContext | None = None,
    limit: int = MAX_BYTES,
    truncate: bool = False,
) -> Reply:
    """GET a URL, and follow the redirects that `follow` accepts.

    A redirect to another origin is never followed, so a token in `headers` reaches no other host.
    """
    try:
        for _ in range(MAX_REDIRECTS + 1):
            request = session.get(url, allow_redirects=False, headers=headers, ssl=tls or True)
            async with request as response:
                if response.status not in _REDIRECTS:
                    body = await _read(response, limit) if response.status == 200 else b""
                    if len(body) > limit and not truncate:
                        detail = f"{subject} is larger than {limit // 1024} KiB"
                        raise ProbeFailed(ProblemCause.OVERSIZED, detail)
                    return Reply(subject, response.status, body)
                target = url.join(URL(response.headers.get("Location", "")))
            if (target.scheme, target.host, target.port) != (url.scheme, url.host, url.port):
                raise ProbeFailed(ProblemCause.REDIRECT, f"{subject} redirects to another origin")
            if not follow(target):
                return Reply(subject, response.status, b"", target)
            url = target
    except aiohttp.ClientConnectorCertificateError:
        raise ProbeFailed(ProblemCause.UNREACHABLE, "its certificate is not trusted") from None
    except aiohttp.ClientConnectorError:
        raise ProbeFailed(ProblemCause.UNREACHABLE, "the server cannot be reached") from None
    except (aiohttp.ClientError, OSError, ValueError):
        raise ProbeFailed(ProblemCause.SERVER_ERROR, f"{subject} broke off its answer") from None
    raise ProbeFailed(ProblemCause.REDIRECT, f"{subject} redirects more than {MAX_REDIRECTS} times")


async def _read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """Read the body, but stop just past the limit."""
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)


def _cause_of(status: int) -> ProblemCause:
    if status in (401, 403):
        return ProblemCause.FORBIDDEN
    return ProblemCause.NOT_FOUND if status == 404 else ProblemCause.SERVER_ERROR
