"""Finds out which user of this machine made a connection, since every user can reach loopback."""

import os
from contextlib import suppress
from pathlib import Path

# Linux lists each TCP socket here, with its owner. Other systems have no such tables.
_SOCKET_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))


def is_another_user(client_port: int, server_port: int) -> bool:
    """Whether the client's socket is known to belong to neither this process's user nor root."""
    client, server = f":{client_port:04X}", f":{server_port:04X}"
    for table in _SOCKET_TABLES:
        with suppress(OSError):
            for line in table.read_text().splitlines()[1:]:
                _, local, remote, _, _, _, _, owner, *_ = line.split()
                is_client = local.endswith(client) and remote.endswith(server)
                if is_client and int(owner) not in (0, os.geteuid()):
                    return True
    return False
