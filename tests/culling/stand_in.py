"""One small server that plays any number of Jupyters. A name starts with how its server behaves.

python -m tests.culling.stand_in PORT [--terminals]
"""

import asyncio
import re
import sys

from aiohttp import web

from tests.culling.servers import DAY, HOUR, stamp
from webhook.sandbox import loopback
from webhook.sandbox.processes import free_port

_PATH = re.compile(r"/(hanging|overdue|busy|idle)[^/]*/(?:[^/]+/)?api/(status|kernels|terminals)$")


def start(processes, *flags):
    """Its port."""
    port = free_port()
    process = processes.start("servers", [sys.executable, "-m", __name__, str(port), *flags])
    process.wait_until(lambda: loopback.answers(port, "/idle/api/status"))
    return port


def serve(port, terminals):
    started, worked = stamp(9 * DAY), {"overdue": stamp(3 * DAY), "idle": stamp(HOUR)}

    async def answer(request):
        if not (match := _PATH.search(request.path)):
            raise web.HTTPNotFound
        kind, endpoint = match.groups()
        if kind == "hanging":
            await asyncio.Event().wait()
        last = worked.get(kind) or stamp()
        state = "busy" if kind == "busy" else "idle"
        has_terminal = kind == "busy" or terminals
        bodies = {
            "status": {"started": started, "last_activity": last},
            "kernels": [{"id": "k", "execution_state": state, "last_activity": last}] * 3,
            "terminals": [{"name": "1", "last_activity": last}] if has_terminal else [],
        }
        return web.json_response(bodies[endpoint])

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    web.run_app(app, host="127.0.0.1", port=port, backlog=1024, handler_cancellation=True)


if __name__ == "__main__":
    serve(int(sys.argv[1]), terminals="--terminals" in sys.argv)
