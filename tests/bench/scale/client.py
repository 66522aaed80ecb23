"""An HTTPS client that does as little as it can, since its own time would flatter every ratio."""

import selectors
import socket
import statistics
from time import perf_counter

TOKEN = "0123456789" * 4
MUTATE = f"/mutate/{TOKEN}"


class Caller:
    def __init__(self, port, tls):
        plain = socket.create_connection(("127.0.0.1", port))
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = tls.wrap_socket(plain, server_hostname="127.0.0.1")

    def send(self, path, body):
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        request = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
        self.sent = perf_counter()
        self.socket.sendall(request)

    def receive(self):
        """The seconds since `send`, and the body."""
        head, _, body = self.socket.recv(1 << 16).partition(b"\r\n\r\n")
        length = int(head.lower().partition(b"content-length:")[2].split()[0])
        while len(body) < length:
            body += self.socket.recv(1 << 16)
        took = perf_counter() - self.sent
        assert head.startswith(b"HTTP/1.1 200"), head + body
        return took, body

    def post(self, path, body):
        self.send(path, body)
        return self.receive()


def take_turns(calls, rounds):
    """The median milliseconds of each call, given the round's number. They alternate by tens."""
    times = {name: [] for name in calls}
    for start in range(0, rounds, 10):
        for name, call in calls.items():
            times[name] += (call(number) for number in range(start, start + 10))
    return {name: statistics.median(each) * 1000 for name, each in times.items()}


def keep_busy(callers, path, bodies, requests):
    """Milliseconds for each request, in order, with one always in flight on every connection."""
    times = []
    with selectors.DefaultSelector() as selector:
        for caller in callers:
            caller.post(
                path, bodies[0]
            )  # Reads the session tickets, which would look like a reply.
            selector.register(caller.socket, selectors.EVENT_READ, caller)
        for index, caller in enumerate(callers):
            caller.send(path, bodies[index % len(bodies)])
        while selector.get_map():
            for key, _ in selector.select():
                times.append(key.data.receive()[0] * 1000)
                if len(times) < requests:
                    key.data.send(path, bodies[len(times) % len(bodies)])
                else:
                    selector.unregister(key.fileobj)
    return sorted(times)
