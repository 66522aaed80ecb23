"""Creates a token for each server, which opens that server and nothing else.

The hub's proxy passes a request's token on to the server, where the server's owner can read it. So
each probe carries a token in the owner's own name, which gives the owner no new access.
"""

import asyncio
import logging
import re
import time
from collections.abc import Coroutine, Set
from typing import Any, NamedTuple, TypeVar

from webhook.api.errors import BallastError, InvalidInput
from webhook.culling.settings import CullSettings
from webhook.culling.targets.jupyterhub.api import HubApi, HubServer, UserToken

log = logging.getLogger(__name__)

T = TypeVar("T")

LIFETIME = 600
# The hub takes about 7 ms to revoke a token, so this many can be revoked well within a pod's grace
# period. Any further token is revoked as soon as its probe ends.
MAX_KEPT = 500
# On exit, the culler gives up on a hub that has revoked no token for this long.
_PATIENCE = 10.0
# The hub does not count the use of a token as its owner's activity if the note starts like this.
_NOTE = "Server at {url}, asked by Ballast whether it is idle"
_HUB_LIMIT = re.compile(r"must not exceed ([1-9]\d{0,8})\b")


class _Minted(NamedTuple):
    user: str
    token: UserToken
    # When to replace the token, on the monotonic clock. It leaves time for a whole probe.
    renew_at: float


class ServerTokens:
    """The tokens of one culler.

    If the culler is killed, its tokens expire, and the hub deletes them within an hour.
    """

    def __init__(self, api: HubApi, settings: CullSettings) -> None:
        self._api = api
        self._lifetime = LIFETIME
        # A check calls `ask`, `measure` and `confirm`, and each of them may take `probe_timeout`.
        self._margin = 3 * settings.probe_timeout
        self._slots = asyncio.Semaphore(settings.hub_concurrency)
        # The tokens in use by the server's full name, and the servers whose token is kept after a
        # probe.
        self._held: dict[str, _Minted] = {}
        self._kept: set[str] = set()
        # Every token that may still exist, and those among them that the hub failed to revoke.
        self._unrevoked: set[_Minted] = set()
        self._failed: set[_Minted] = set()
        self._calls: set[asyncio.Task[Any]] = set()

    def keeps(self, full_name: str) -> bool:
        return full_name in self._kept

    async def take(self, server: HubServer, verify: bool) -> str:
        """A token for one probe. Call `release` when the probe ends.

        With `verify`, the hub is first asked whether a kept token still exists.
        """
        name = server.full_name
        minted = self._held.get(name)
        if minted and (time.monotonic() > minted.renew_at or (verify and await self._lost(minted))):
            await self.revoke(name)
            minted = None
        if minted is None:
            async with self._slots:
                minted = self._held[name] = await self._finish(self._mint(server))
            if len(self._kept) < MAX_KEPT:
                self._kept.add(name)
        return minted.token.token

    async def release(self, full_name: str) -> None:
        if full_name not in self._kept:
            await self.revoke(full_name)

    async def revoke(self, full_name: str) -> None:
        if minted := self._held.pop(full_name, None):
            await self._revoke(minted)

    async def keep_only(self, full_names: Set[str]) -> None:
        """Revoke the tokens of other servers, and try again where the hub failed to revoke."""
        now, retries = time.monotonic(), list(self._failed)
        self._kept &= full_names
        self._failed.clear()
        unused = [
            name
            for name, minted in self._held.items()
            if name not in full_names or now > minted.renew_at + self._margin
        ]
        self._kept.difference_update(unused)
        await asyncio.gather(*map(self.revoke, unused), *map(self._revoke, retries))

    async def close(self) -> None:
        """Revoke every token, for as long as the hub goes on answering."""
        revoking = asyncio.create_task(self._revoke_all())
        before = None
        while not revoking.done() and len(self._unrevoked) != before:
            before = len(self._unrevoked)
            await asyncio.wait([revoking], timeout=_PATIENCE)
        revoking.cancel()
        if self._unrevoked:
            count = len(self._unrevoked)
            log.warning("tokens not revoked: %d; they expire within %d s", count, self._lifetime)

    async def _revoke_all(self) -> None:
        await asyncio.gather(*self._calls, return_exceptions=True)
        await asyncio.gather(*map(self._revoke, list(self._unrevoked)))

    async def _finish(self, call: Coroutine[Any, Any, T]) -> T:
        """Finish a call even if its check is cancelled, so that the token it creates is revoked."""
        self._calls.add(task := asyncio.create_task(call))
        task.add_done_callback(self._calls.discard)
        return await asyncio.shield(task)

    async def _mint(self, server: HubServer) -> _Minted:
        scope, seconds = f"access:servers!server={server.user}/{server.name}", self._lifetime
        began, note = time.monotonic(), _NOTE.format(url=server.url[:500])
        try:
            token = await self._api.create_token(server.user, scope, note, seconds)
        except InvalidInput as error:
            # The hub reveals its token_expires_in_max_seconds only in this error.
            if not (limit := _HUB_LIMIT.search(str(error))) or int(limit[1]) >= seconds:
                raise
            self._lifetime = int(limit[1])
            return await self._mint(server)
        minted = _Minted(server.user, token, began + max(seconds - self._margin, seconds / 2))
        self._unrevoked.add(minted)
        # JupyterHub 2 ignores the scopes that were asked for, and grants all of the owner's.
        identity = {f"read:users:{field}!user={server.user}" for field in ("name", "groups")}
        if set(token.scopes) - identity != {scope} or not token.expires_at:
            self._failed.add(minted)
            raise InvalidInput("the hub did not limit it to one server, which takes JupyterHub 3")
        return minted

    async def _lost(self, minted: _Minted) -> bool:
        async with self._slots:
            return not await self._api.has_token(minted.user, minted.token)

    async def _revoke(self, minted: _Minted) -> None:
        try:
            async with self._slots:
                await self._api.delete_token(minted.user, minted.token)
        except BallastError:
            if time.monotonic() < minted.renew_at + LIFETIME:
                self._failed.add(minted)
                return
        self._unrevoked.discard(minted)
