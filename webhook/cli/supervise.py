"""`ballast supervise`: the first process of a sidecar."""

import sys
from typing import Annotated, Any

import typer

# Everything from the first argument on belongs to the child, flags included.
CONTEXT_SETTINGS = {"allow_interspersed_args": False, "ignore_unknown_options": True}

_EVERY_INTERFACE = ("", "::", "0.0.0.0")


def command(
    context: typer.Context,
    arguments: Annotated[
        list[str],
        typer.Argument(metavar="ARGS...", help="The Ballast command to run, with its flags."),
    ],
) -> None:
    """Run another command, and restart it when it exits or hangs.

    Use this in a sidecar container, whose exit would make its whole pod unready. The command is
    also restarted when /healthz on its --ops-listen has failed for a minute, or when it nears the
    container's memory limit. SIGTERM is passed on to the command, and ends both processes.

    Example: ballast supervise cull --ops-listen :8081
    """
    from webhook.runtime.watchdog import Watchdog
    from webhook.server import logs

    logs.configure()
    health = _ops_address(context.find_root().command, arguments)
    Watchdog([sys.executable, "-P", "-m", "webhook", *arguments], health).run()


def _ops_address(root: Any, arguments: list[str]) -> tuple[str, int] | None:
    """Where the child will serve /healthz, by its own flags, variables and defaults.

    If those hold a mistake, the child reports it.
    """
    from webhook.api.errors import InvalidInput
    from webhook.server.address import Address

    name, *flags = arguments
    if name not in root.commands:
        return None
    given = root.commands[name].make_context(name, flags, resilient_parsing=True).params
    try:
        host, port = Address.parse(given.get("ops_listen") or "")
    except InvalidInput:
        return None
    # With port 0 the kernel chooses, and only the child knows.
    return ("127.0.0.1" if host in _EVERY_INTERFACE else host, port) if port else None
