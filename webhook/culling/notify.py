"""Posts warnings and stops to a webhook, from a queue, so that no check waits for the receiver."""

import asyncio
import logging
import math
import time
from contextlib import suppress

import aiohttp
import msgspec

from webhook.api.timestamps import format_timestamp
from webhook.culling import metrics
from webhook.culling.notebook import Notebook
from webhook.culling.reasons import State, StopRule
from webhook.culling.target import Target
from webhook.culling.verdict import CullVerdict

log = logging.getLogger(__name__)

# This holds a warning and a stop for each of 5,000 notebooks, which take about 6 MiB.
_MAX_WAITING = 10_000
_TIMEOUT = 10.0
_MAX_PAUSE = 60.0
_GIVE_UP_AFTER = 3600.0
# On exit, the culler gives up on a receiver that has accepted no message for this long.
_PATIENCE = 3.0

_CANNOT_BE_KEPT = {
    StopRule.MAX_AGE: "Using it does not keep it: save your work, and start it again afterwards.",
    StopRule.NOT_READY: "It is kept if its pod becomes ready.",
}


class Notification(msgspec.Struct, rename="camel", frozen=True, gc=False):
    # A chat service shows this field. The other fields are for programs.
    text: str
    event: str
    kind: str
    namespace: str
    name: str
    owner: str
    reason: str
    detail: str
    time: str
    stop_at: str
    advice: str


def notification(
    target: Target, notebook: Notebook, verdict: CullVerdict, now: float
) -> Notification:
    """The message for a verdict that warns or stops."""
    deadline, ref, is_stop = verdict.deadline, notebook.ref, verdict.state is State.STOPPED
    assert deadline
    assert verdict.stop_at
    advice = target.how_to_start if is_stop else target.how_to_keep
    if not is_stop:
        advice = _CANNOT_BE_KEPT.get(deadline.rule, advice)
    stop_at = format_timestamp(now if is_stop else verdict.stop_at)
    owner = notebook.owner or ref.namespace
    what = f"{ref.kind} {_literal(str(ref))} of {_literal(owner)}"
    return Notification(
        text=f"{what} {'was' if is_stop else 'will be'} stopped at {stop_at}: {deadline}. {advice}",
        event="stopped" if is_stop else "warning",
        kind=ref.kind,
        namespace=ref.namespace,
        name=ref.name,
        owner=owner,
        reason=deadline.rule,
        detail=str(deadline),
        time=format_timestamp(now),
        stop_at=stop_at,
        advice=advice,
    )


def _literal(name: str) -> str:
    """Escape a name that a user chose, so that it cannot mention a channel or insert a link."""
    name = " ".join(name[:300].replace("`", "'").split())
    return f"`{name.replace('&', '&amp;').replace('<', '&lt;').replace('>', '&gt;')}`"


class Notifier:
    """Sends one message at a time, in order. The URL is a secret, so no log line holds it."""

    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session, self._url = session, url
        self._queue: asyncio.Queue[tuple[float, Notification]] = asyncio.Queue(_MAX_WAITING)
        self._unsent = 0
        # The receiver is assumed to be working until this time, on the monotonic clock.
        self._alive_until = -math.inf
        self._failure = ""
        self._sender = asyncio.create_task(self._send_all())

    def send(self, message: Notification) -> None:
        try:
            self._queue.put_nowait((time.monotonic(), message))
            self._unsent += 1
        except asyncio.QueueFull:
            self._drop(message, "too many are waiting")

    async def close(self) -> None:
        """Send the remaining messages, for as long as the receiver goes on accepting them."""
        began = time.monotonic()
        while self._unsent:
            if time.monotonic() > max(began, self._alive_until) + _PATIENCE:
                log.warning("notifications that NOTIFY_WEBHOOK_URL did not take: %d", self._unsent)
                break
            await asyncio.sleep(0.02)
        self._sender.cancel()
        with suppress(asyncio.CancelledError):
            await self._sender

    async def _send_all(self) -> None:
        while True:
            queued, message = await self._queue.get()
            await self._deliver(message, queued + _GIVE_UP_AFTER)
            self._unsent -= 1

    async def _deliver(self, message: Notification, give_up: float) -> None:
        pause, waited_as_told = 0.5, False
        while True:
            status, failure, retry_after = await self._post(message)
            if not failure:
                metrics.NOTIFICATIONS.labels("sent").inc()
                self._alive_until, self._failure = time.monotonic(), ""
                return None
            is_refusal = 300 <= status < 500 and status not in (408, 429)
            if is_refusal or time.monotonic() > give_up:
                return self._drop(message, failure)
            metrics.NOTIFICATIONS.labels("retried").inc()
            if failure != self._failure:
                log.warning("NOTIFY_WEBHOOK_URL: %s; trying again", failure)
            self._failure = failure
            if retry_after and not waited_as_told:  # Slack accepts one message a second.
                self._alive_until, waited_as_told = time.monotonic() + retry_after, True
            await asyncio.sleep(retry_after or pause)
            pause = min(2 * pause, _MAX_PAUSE)

    async def _post(self, message: Notification) -> tuple[int, str, float]:
        """Post once.

        Returns the status, what went wrong, and the pause that the receiver asks for.
        """
        try:
            async with (
                asyncio.timeout(_TIMEOUT),
                self._session.post(
                    self._url,
                    data=msgspec.json.encode(message),
                    headers={"Content-Type": "application/json"},
                    allow_redirects=False,
                ) as response,
            ):
                status, asked = response.status, response.headers.get("Retry-After", "")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return 0, f"no answer ({type(error).__name__})", 0
        pause = min(float(asked), _MAX_PAUSE) if status == 429 and asked.isdecimal() else 0
        return status, "" if 200 <= status < 300 else f"it answered {status}", pause

    def _drop(self, message: Notification, why: str) -> None:
        metrics.NOTIFICATIONS.labels("dropped").inc()
        log.warning("NOTIFY_WEBHOOK_URL: %s, so this was not delivered: %s", why, message.text)
