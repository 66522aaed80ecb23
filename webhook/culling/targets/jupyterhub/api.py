"""JupyterHub's REST API. No redirect is followed, so the token goes to the given origin alone."""

import asyncio
import json
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from webhook.api.errors import BallastError, InvalidInput
from webhook.api.timestamps import parse_timestamp
from webhook.culling.credentials import trust
from webhook.culling.probes.address import is_http_url
from webhook.culling.probes.fetch import open_session
from webhook.culling.settings import CullSettings

log = logging.getLogger(__name__)

T = TypeVar("T")

# The hub answers a stop within 10 s, and a busy hub can take as long to return a page of users.
_TIMEOUT = 30.0
# A page of 200 users with large spawn options is under 1 MiB.
_MAX_BYTES = 32 << 20
# If more users than this have an oversized record, the fault is the hub's and not the users'.
_MAX_OVERSIZED = 10
_NOT_A_HUB = "--jupyterhub-url must be the address at which users open the hub"


class HubUnavailable(BallastError):
    """The hub failed, but the same request may work later with no change of settings."""


class _NoSuchThing(Exception):
    pass


class _TooLarge(InvalidInput):
    pass


class _ServerModel(msgspec.Struct, gc=False):
    ready: bool = False
    pending: str | None = None
    started: str | None = None
    last_activity: str | None = None
    url: str = ""
    # The user chooses these options, so they can have any form.
    user_options: Any = None

    def __post_init__(self) -> None:
        # A server with an unreadable time would look as if it was never used, and be stopped early.
        if any(at and parse_timestamp(at) is None for at in (self.started, self.last_activity)):
            raise ValueError("a time cannot be read")


class _UserModel(msgspec.Struct, gc=False):
    name: str
    groups: tuple[str, ...] | None = None
    # Each server is decoded separately, as each user is, so that a malformed one hides no other.
    servers: dict[str, Any] = {}


class _NextPage(msgspec.Struct):
    offset: int


class _Pagination(msgspec.Struct):
    next: _NextPage | None = None


class _UserPage(msgspec.Struct):
    items: list[Any]
    pagination: _Pagination = msgspec.field(name="_pagination")


class _TokenOwner(msgspec.Struct):
    scopes: frozenset[str]


class UserToken(msgspec.Struct, frozen=True, gc=False):
    id: str
    created: str
    scopes: tuple[str, ...] = ()
    expires_at: str | None = None
    # The hub returns the token's secret only once, when the token is created.
    token: str = ""

    def __repr__(self) -> str:
        return f"UserToken({self.id!r})"


class HubServer(NamedTuple):
    """A server that is ready. The hub itself ends servers that take too long to start."""

    user: str
    # Empty for the default server.
    name: str
    url: str
    started: str
    last_activity: str | None
    groups: tuple[str, ...] | None
    profile: str
    # The names of the owner's named servers. For example, a server named `api` receives the
    # requests for this server's /api.
    shadowed: frozenset[str] = frozenset()

    @property
    def full_name(self) -> str:
        return f"{self.user}/{self.name}" if self.name else self.user


def parse_hub_url(text: str) -> URL:
    """The hub's base URL.

    The URL of the hub's API, or of one of its usual pages, is accepted too.
    """
    url = URL(text.strip()) if is_http_url(text.strip()) else None
    # The error does not quote the text, because someone may have put a token in it.
    if url is None or url.user or url.password or url.query:
        raise InvalidInput(
            "--jupyterhub-url must look like https://hub.example.com, with no user or query; "
            "the token goes in JUPYTERHUB_API_TOKEN"
        )
    return url.with_path(re.sub(r"(/hub(/api|/home|/admin|/login)?)?/*$", "", url.path, count=1))


class HubApi:
    """A client for one hub.

    It raises InvalidInput for a wrong URL, token or scope, and HubUnavailable for other failures.
    """

    def __init__(self, url: str, settings: CullSettings) -> None:
        self.base = parse_hub_url(url)
        if not settings.hub_token:
            raise InvalidInput("--jupyterhub-url needs a token in JUPYTERHUB_API_TOKEN")
        self.tls = trust(settings.hub_ca_file)
        self._settings = settings
        self._session: aiohttp.ClientSession | None = None
        self._skipped: set[str] = set()

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    async def scopes(self) -> frozenset[str]:
        """The token's scopes, including implied ones.

        Some have a filter, such as `!group=staff`.
        """
        return (await self._get("user", _TokenOwner)).scopes

    async def servers(self) -> tuple[list[HubServer], bool]:
        """The ready servers, and whether the list is certain to be complete.

        A list of several pages is not, because a stop between two requests can shift a user to a
        page that was already read.
        """
        found: list[HubServer] = []
        offset, limit = 0, self._settings.hub_page_size
        while True:
            try:
                page = await self._get(f"users?state=ready&{offset=}&{limit=}", _UserPage)
            except _TooLarge:  # Users choose their own spawn options, at any length.
                if limit == 1 and offset > len(found) + _MAX_OVERSIZED:
                    raise
                if limit == 1:
                    self._skip("a user", "its record is too large")
                    offset, limit = offset + 1, self._settings.hub_page_size
                else:
                    limit = max(1, limit // 16)
                continue
            found += (server for user in page.items for server in self._ready(user))
            # Use the offset of the next page. Its URL names whichever host the hub believes itself
            # to be.
            following = page.pagination.next
            if following is None or following.offset <= offset:
                return found, offset == 0
            offset = following.offset

    async def server(self, user: str, name: str) -> HubServer | None:
        record = await self._user(user)
        found = self._ready(record) if record else ()
        return next((each for each in found if each.name == name), None)

    async def is_running(self, user: str, name: str) -> bool | None:
        """Whether a server runs, or None if it does not exist. Every user has a default server."""
        if (record := await self._user(user, "?include_stopped_servers=1")) is None:
            return None
        servers = self._convert(record, _UserModel).servers
        if name and name not in servers:
            return None
        server = self._convert(servers.get(name, {}), _ServerModel)
        return server.ready or server.pending == "spawn"

    async def create_token(self, user: str, scope: str, note: str, seconds: int) -> UserToken:
        body = {"scopes": [scope], "note": note, "expires_in": seconds}
        try:
            answer = await self._request("POST", f"users/{_escape(user)}/tokens", body)
        except _NoSuchThing:
            raise InvalidInput("the hub does not know its owner") from None
        return self._decode(answer, UserToken)

    async def has_token(self, user: str, token: UserToken) -> bool:
        """Whether the token still exists.

        The hub reuses ids, so the creation time is compared too.
        """
        try:
            answer = await self._request("GET", _token_path(user, token))
        except _NoSuchThing:
            return False
        return self._decode(answer, UserToken).created == token.created

    async def delete_token(self, user: str, token: UserToken) -> None:
        if await self.has_token(user, token):
            with suppress(_NoSuchThing):
                await self._request("DELETE", _token_path(user, token))

    async def switch(self, user: str, name: str, stopped: bool) -> bool:
        """Stop or start a server. Returns False if there is no such server.

        The DELETE has no body, so it stops the server and removes nothing.
        """
        path = f"users/{_escape(user)}/" + (f"servers/{_escape(name)}" if name else "server")
        try:
            await self._request("DELETE" if stopped else "POST", path)
        except _NoSuchThing:
            return False
        return True

    async def _user(self, user: str, query: str = "") -> dict[str, Any] | None:
        try:
            body = await self._request("GET", f"users/{_escape(user)}{query}")
        except _NoSuchThing:
            return None
        return self._decode(body, dict[str, Any])

    async def _get(self, path: str, shape: type[T]) -> T:
        try:
            return self._decode(await self._request("GET", path), shape)
        except _NoSuchThing:
            raise InvalidInput(f"there is no hub at {self.base} (404); {_NOT_A_HUB}") from None

    def _decode(self, body: bytes, shape: type[T]) -> T:
        """Decode with `json`, because spawn options can hold NaN or half a surrogate pair.

        msgspec would refuse the whole answer for either.
        """
        try:
            record = json.loads(body)
        except (ValueError, RecursionError):
            record = None
        return self._convert(record, shape)

    def _convert(self, record: object, shape: type[T]) -> T:
        try:
            return msgspec.convert(record, shape)
        except ValueError:
            raise InvalidInput(
                f"{self.base} does not answer like JupyterHub 2 or later; {_NOT_A_HUB}"
            ) from None

    def _ready(self, record: object) -> Iterator[HubServer]:
        try:
            user = msgspec.convert(record, _UserModel)
        except ValueError as error:
            self._skip(repr(record.get("name")) if isinstance(record, dict) else "a user", error)
            return
        for name, fields in user.servers.items():
            try:
                if server := _ready_server(user, name, msgspec.convert(fields, _ServerModel)):
                    yield server
            except ValueError as error:
                self._skip(repr(f"{user.name}/{name}"), error)

    def _skip(self, what: str, why: object) -> None:
        if what not in self._skipped:
            self._skipped.add(what)
            log.warning("skipping %s on the hub: %s", what[:200], why)

    async def _request(self, method: str, path: str, content: object = None) -> bytes:
        self._session = self._session or open_session()
        request = self._session.request(
            method,
            URL(f"{str(self.base).rstrip('/')}/hub/api/{path}", encoded=True),
            headers={
                "Authorization": f"token {self._settings.hub_token}",
                # Without this media type, the hub returns a bare list and silently truncates it.
                "Accept": "application/jupyterhub-pagination+json",
            },
            json=content,
            ssl=self.tls or True,
            allow_redirects=False,
        )
        try:
            async with asyncio.timeout(_TIMEOUT), request as response:
                body = bytearray()
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > _MAX_BYTES:
                        raise _TooLarge(f"{self.base} sent over {_MAX_BYTES >> 20} MiB")
        except aiohttp.ClientConnectorCertificateError:
            raise InvalidInput(
                f"the certificate of {self.base} is not trusted; set JUPYTERHUB_CA_FILE"
            ) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            cause = "no answer in time" if isinstance(error, TimeoutError) else "no connection"
            raise HubUnavailable(
                f"cannot reach the hub at {self.base} ({cause}); check --jupyterhub-url"
            ) from None
        if response.status >= 300:
            raise self._refusal(response, bytes(body))
        return bytes(body)

    def _refusal(self, response: aiohttp.ClientResponse, body: bytes) -> Exception:
        status = response.status
        if status == 404:
            return _NoSuchThing()
        if status < 400:
            location = self._quote(response.headers.get("Location", "").partition("?")[0])
            return InvalidInput(
                f"{self.base} redirects to {location}, and the token is not sent on; {_NOT_A_HUB}"
            )
        if status >= 500 or status == 429:
            return HubUnavailable(f"the hub at {self.base} answered {status}")
        if "X-JupyterHub-Version" not in response.headers:
            return InvalidInput(
                f"{self.base} answered {status}, and not as a hub does; "
                "check --jupyterhub-url and JUPYTERHUB_API_TOKEN"
            )
        try:
            message = self._quote(str(msgspec.json.decode(body)["message"]))
        except (ValueError, LookupError, TypeError, RecursionError):
            message = ""
        if status in (401, 403) and not re.search("scope|permission", message):
            return InvalidInput(f"the hub at {self.base} does not accept JUPYTERHUB_API_TOKEN")
        return InvalidInput(f"the hub answered {status}: {message}")

    def _quote(self, text: str) -> str:
        return repr(text.replace(self._settings.hub_token, "***")[:200])


def _escape(name: str) -> str:
    return quote(name, safe="")


def _token_path(user: str, token: UserToken) -> str:
    return f"users/{_escape(user)}/tokens/{_escape(token.id)}"


def _ready_server(user: _UserModel, name: str, server: _ServerModel) -> HubServer | None:
    """The server, if it is ready. Raises ValueError if its name could lead to another server."""
    if not server.ready or server.pending:
        return None
    names = (user.name, name)
    if not user.name or any("/" in each or each in (".", "..") for each in names):
        raise ValueError("its name is not one segment of a URL")
    # This raises ValueError for half a surrogate pair, which could not be stored.
    "".join(names).encode()
    options = server.user_options
    profile = options.get("profile") if isinstance(options, dict) else None
    return HubServer(
        user.name,
        name,
        server.url,
        server.started or "",
        server.last_activity,
        user.groups,
        profile if isinstance(profile, str) else "",
        shadowed=frozenset(() if name else filter(None, user.servers)),
    )
