"""Asks the kernels themselves whether they are running a cell.

A server knows only a kernel's last status message, and that message may not be about the cell. It
may be about a debugger's request before Jupyter Server 2.15, or about a widget's message on a
subshell in any version. But a kernel handles the requests on its shell channel in order, so a
kernel that answers there is idle.
"""

import asyncio
import re
import uuid
from collections.abc import Sequence
from typing import Any

import aiohttp
import msgspec

from webhook.culling.evidence import ProblemCause
from webhook.culling.probes.fetch import MAX_BYTES, ProbeFailed, open_session
from webhook.culling.probes.visit import Visit

# From this version of Jupyter Server on, control messages do not change a kernel's reported state.
_TRUSTED_FROM = (2, 15)
# Each websocket costs the server five sockets to the kernel.
_AT_ONCE = 16


class _MessageHeader(msgspec.Struct):
    msg_id: str = ""


class _KernelMessage(msgspec.Struct):
    channel: str = ""
    parent_header: _MessageHeader = msgspec.field(default_factory=_MessageHeader)


class _NoWebsocket(Exception):
    pass


class KernelProbe:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        # aiohttp offers no other way to keep a websocket's handshake from following redirects.
        redirects = aiohttp.TraceConfig()
        redirects.on_request_redirect.append(_refuse)
        self._session = open_session(redirects)

    async def close(self) -> None:
        await self._session.close()

    async def any_busy(self, visit: Visit, kernels: Sequence[str]) -> bool:
        """Whether any kernel is busy. Raises ProbeFailed if there is no reliable way to tell."""
        try:
            async with asyncio.timeout(self._timeout):
                try:
                    if await self._any_silent(visit, kernels):
                        return True
                except _NoWebsocket:
                    await _require_trusted_version(visit)
                    return False
                # A cell may have started while the kernels were being asked, so ask the server
                # again. But the request to a kernel makes an old server say "busy" for a moment, so
                # "busy" must be said twice.
                if not await _lists_busy(visit):
                    return False
                await asyncio.sleep(self._timeout / 20)
                return await _lists_busy(visit)
        except TimeoutError:
            raise ProbeFailed(
                ProblemCause.TIMEOUT, "its kernels were not reached in time"
            ) from None

    async def _any_silent(self, visit: Visit, kernels: Sequence[str]) -> bool:
        for start in range(0, len(kernels), _AT_ONCE):
            asked = (self._answers(visit, each) for each in kernels[start : start + _AT_ONCE])
            answers = await asyncio.gather(*asked)
            if False in answers:
                return True
            if None in answers:
                raise _NoWebsocket
        return False

    async def _answers(self, visit: Visit, kernel: str) -> bool | None:
        """Whether the kernel answers in time. None if the request could not be sent."""
        address, request_id = visit.address, uuid.uuid4().hex
        try:
            async with self._session.ws_connect(
                visit.url("api", "kernels", kernel, "channels").update_query(session_id=request_id),
                headers=address.headers,
                ssl=address.tls or True,
                max_msg_size=MAX_BYTES,
            ) as socket:
                await socket.send_json(_kernel_info_request(request_id))
                try:
                    async with asyncio.timeout(self._timeout / 2):
                        return await _await_answer(socket, request_id)
                except TimeoutError:
                    return False
        except (aiohttp.ClientError, OSError, ValueError, RecursionError, _NoWebsocket):
            return None


async def _lists_busy(visit: Visit) -> bool:
    return any(kernel.execution_state == "busy" for kernel in await visit.kernels())


async def _await_answer(socket: aiohttp.ClientWebSocketResponse, request_id: str) -> bool | None:
    """Wait for the reply, and for the status messages that come before and after it."""
    awaited = ["shell", "iopub", "iopub"]
    async for frame in socket:
        if frame.type is aiohttp.WSMsgType.TEXT:
            message = msgspec.json.decode(frame.data, type=_KernelMessage)
            if message.parent_header.msg_id == request_id and message.channel in awaited:
                awaited.remove(message.channel)
            if not awaited:
                return True
    return None


def _kernel_info_request(request_id: str) -> dict[str, Any]:
    header = {
        "msg_id": request_id,
        "msg_type": "kernel_info_request",
        "session": request_id,
        "username": "ballast-culler",
        "version": "5.3",
    }
    return {
        "channel": "shell",
        "header": header,
        "parent_header": {},
        "metadata": {},
        "content": {},
    }


async def _require_trusted_version(visit: Visit) -> None:
    try:
        version = await visit.version()
    except ProbeFailed as failure:
        if failure.problem.cause is ProblemCause.NOT_FOUND:
            return  # This is not Jupyter Server, which always reports its version.
        version = ""
    numbers = tuple(map(int, re.findall(r"\d{1,9}", version, re.ASCII)[:2]))
    # The classic Notebook server has the same fault, and its versions run from 4 to 6.
    if not _TRUSTED_FROM <= numbers < (4,):
        raise ProbeFailed(
            ProblemCause.KERNEL_UNKNOWN,
            "its kernels cannot be asked, and before 2.15 Jupyter Server can call a busy one idle",
        )


async def _refuse(*_: object) -> None:
    raise _NoWebsocket
