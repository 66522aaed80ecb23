"""`HOST:PORT` as flags spell it, and the listening socket behind it."""

import errno
import ipaddress
import socket
from contextlib import suppress
from typing import NamedTuple, Self

from webhook.api.errors import BallastError, InvalidInput

BACKLOG = 2048

_FIXES = {
    errno.EADDRINUSE: "stop what is using the port, or choose another",
    errno.EACCES: "choose a port above 1023",
}


class Address(NamedTuple):
    host: str  # Empty or "::" for every interface, of whichever IP families the machine has.
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        # `$(POD_IP):8443` has no brackets on an IPv6 cluster, so the last colon decides.
        host, colon, port = text.strip().rpartition(":")
        host = host.removeprefix("[").removesuffix("]")
        is_port = port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535
        is_host = host.isascii() and all(c.isalnum() or c in ".-_:%" for c in host)
        if not (colon and is_port and is_host):
            raise InvalidInput(f"{text!r} is not HOST:PORT; write it like 127.0.0.1:8443 or :8443")
        return cls(host, int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        with suppress(ValueError):
            return ipaddress.ip_address(self.host).is_loopback
        return self.host == "localhost"

    def listen(self) -> socket.socket:
        host = "" if self.host == "::" else self.host
        both = not host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
        try:
            return socket.create_server(
                (host, self.port), family=family, backlog=BACKLOG, dualstack_ipv6=both
            )
        except (OSError, TypeError) as error:  # TypeError: a host name that IDNA cannot encode.
            cause = str(getattr(error, "strerror", None) or error).split(" (while")[0]
            fix = _FIXES.get(getattr(error, "errno", 0), "use an address of this machine")
            raise BallastError(f"cannot listen on {self}: {cause}; {fix}") from None


def hang_up(sock: socket.socket) -> None:
    """Wake the thread that is reading this socket. That thread closes it."""
    with suppress(OSError):
        socket.socket.shutdown(sock, socket.SHUT_RDWR)  # Beneath TLS, whose state is that thread's.
