"""A TCP relay on loopback: a Service in front of replicas, or a slow or silent network."""

import contextlib
import itertools
import queue
import socket
import threading
import time

from webhook.server.address import hang_up


class Relay:
    """Gives each connection to the next of `backends` that accepts it."""

    def __init__(self, backends, port=0):
        self.backends = list(backends)
        self.delay = 0.0  # Of all that the backends send, in seconds.
        self._listener = socket.create_server(("127.0.0.1", port), backlog=512)
        self.port = self._listener.getsockname()[1]
        self._turns = itertools.count()
        self._flowing = threading.Event()
        self._flowing.set()
        self._sockets, self._lost = set(), set()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self):
        self._acceptor.start()
        return self

    def __exit__(self, *_):
        hang_up(self._listener)
        with contextlib.suppress(OSError):  # Not every system wakes `accept` on a shutdown.
            socket.create_connection(("127.0.0.1", self.port), 1).close()
        self._listener.close()
        self._acceptor.join(5)
        self.cut()
        self.resume()

    def stall(self):
        """Keep every connection open, and carry nothing."""
        self._flowing.clear()

    def resume(self):
        self._flowing.set()

    def lose(self):
        """The connections of this moment stay open and never carry anything again."""
        self._lost |= self._sockets

    def cut(self):
        for sock in list(self._sockets):
            hang_up(sock)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _dial(self):
        backends, turn = list(self.backends), next(self._turns)
        for offset in range(len(backends)):
            port = backends[(turn + offset) % len(backends)]
            with contextlib.suppress(OSError):
                return socket.create_connection(("127.0.0.1", port))
        return None

    def _relay(self, client):
        with client:
            if not (server := self._dial()):
                return
            with server:
                self._sockets |= {client, server}
                answers = (server, client, self._delayed(server))
                back = threading.Thread(target=self._pump, args=answers, daemon=True)
                back.start()
                self._pump(client, server, _chunks(client))
                back.join()
                self._sockets -= {client, server}

    def _delayed(self, source):
        """Read ahead, so that the delay is added once and not for each chunk."""
        arrived = queue.SimpleQueue()

        def read():
            with contextlib.suppress(OSError):
                for data in _chunks(source):
                    arrived.put((time.monotonic() + self.delay, data))
            arrived.put(None)

        threading.Thread(target=read, daemon=True).start()
        for due, data in iter(arrived.get, None):
            time.sleep(max(0, due - time.monotonic()))
            yield data

    def _pump(self, source, target, chunks):
        try:
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for data in chunks:
                self._flowing.wait()
                if source not in self._lost:
                    target.sendall(data)
            self._flowing.wait()
            target.shutdown(socket.SHUT_WR)
        except OSError:
            hang_up(source)
            hang_up(target)


def _chunks(source):
    return iter(lambda: source.recv(1 << 16), b"")
