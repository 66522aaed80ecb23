"""`ballast serve`'s routes, state and server, fed from an Inventory instead of an API server.

Beside them are the empty route that they are compared with, and routes that drive the feed.
"""

import itertools
import json
import sys
import threading
import time
from pathlib import Path

from flask import request
from prometheus_client import REGISTRY

from tests.bench.scale.client import TOKEN
from tests.bench.scale.inventory import Inventory
from webhook.api.names import Names
from webhook.api.settings import Settings
from webhook.capacity import controllers as capacity
from webhook.cluster.kinds import Kind
from webhook.cluster.live import LiveView
from webhook.cluster.refusals import Refusals
from webhook.cluster.sync import EXPIRY_PERIOD, watches
from webhook.runtime.credentials import CallerCredentials
from webhook.runtime.interpreter import tune_interpreter
from webhook.runtime.supervisor import Supervisor
from webhook.server import replica
from webhook.server.address import Address
from webhook.server.dispatch import Dispatcher
from webhook.server.extender import Extender
from webhook.server.forward import Forwarder
from webhook.server.gate import Gate
from webhook.server.mutate import Mutator
from webhook.server.ops import OpsServer
from webhook.server.runner import HttpServer
from webhook.spread import controllers as spread
from webhook.tls.keychain import Keychain, Material


def memory():
    """Resident memory now and at its peak, in MiB."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    now, peak = (int(status[name].split()[0]) / 1024 for name in ("VmRSS", "VmHWM"))
    return {"now": now, "peak": peak}


class Feed:
    def __init__(self, inventory, live):
        self.inventory, self.live = inventory, live
        self.watches = watches(inventory, live)
        self.events = (e for step in itertools.count() for e in inventory.churn(step))
        self.stop = threading.Event()
        self.thread = None

    def load(self):
        for watch in self.watches.values():
            watch.load()

    def absorb(self, events):
        """Seconds spent on the events themselves, without making them."""
        spent = 0.0
        for _ in range(events // 1000):
            batch = list(itertools.islice(self.events, 1000))
            started = time.perf_counter()
            for line in batch:
                self.watches[Kind.PODS].feed(line)
            spent += time.perf_counter() - started
        return spent

    def trickle(self):
        due = time.monotonic()
        while not self.stop.wait(max(0.0, due - time.monotonic())):
            self.watches[Kind.PODS].feed(next(self.events))
            due += 1 / 500

    def relist(self):
        while not self.stop.is_set():
            self.watches[Kind.PODS].load()

    def in_background(self, name):
        self.stop.set()
        if self.thread:
            self.thread.join()
        self.stop.clear()
        self.thread = name and threading.Thread(target=getattr(self, name), daemon=True)
        if self.thread:
            self.thread.start()


class GateWithABypass(Gate):
    """Checks a token as always. A call with none is let in unchecked, to be timed beside it."""

    def admit(self, caller, environ):
        if "HTTP_BALLAST_TOKEN" in environ:
            super().admit(caller, environ)


def main(port, ops_port, certificate, key, inventory):
    tune_interpreter()
    live = LiveView()
    feed = Feed(Inventory(**json.loads(inventory)), live)
    bare, started = memory()["now"], time.perf_counter()
    feed.load()
    loaded = {"bare": bare, "seconds": time.perf_counter() - started}

    keychain = Keychain(())
    keychain.load(Material(Path(certificate).read_bytes(), Path(key).read_bytes()))
    credentials = CallerCredentials(None, keychain, "", Names())
    credentials.tokens.set(TOKEN.encode())
    gate = GateWithABypass(keychain, credentials, None, None)
    handlers = Mutator(live, Settings()), Extender(live, Settings())
    app = replica.application(*handlers, Dispatcher(None, Forwarder(keychain)), gate)
    app.add_url_rule("/empty", "empty", lambda: "{}", methods=["POST"])

    @app.post("/bench")
    def drive():
        order = request.get_json(force=True)
        feed.in_background(order.get("background"))
        with live as view:
            view.reservations.expire(float("inf"))
        return loaded | memory()

    @app.post("/fork")
    def fork():
        view = live.fork()
        pod = next(iter(view.pods))
        view.remove_pod(pod.namespace, pod.name)
        return "{}"

    @app.post("/relabel")
    def relabel():
        with live as view:
            node, stamp = view.nodes.get("node-0"), str(view.nodes.epoch)
            view.nodes.put(node._replace(labels={**node.labels, "stamp": stamp}))
        return "{}"

    def expire():
        with live as view:
            view.expire()
            view.refusals = Refusals()  # No admitted pod appears here, and no pin is to blame.

    Supervisor().every("expiry", EXPIRY_PERIOD, expire)
    for loops in (spread, capacity):
        REGISTRY.register(loops.collector(live))
    listener = Address.parse(f"127.0.0.1:{port}").listen()
    ops = Address.parse(f"127.0.0.1:{ops_port}")
    with OpsServer(ops, health=lambda: None, readiness=lambda: None):
        HttpServer(app, listener, handshake=keychain.accept).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
