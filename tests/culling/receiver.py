"""A webhook's receiver on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Receiver(ThreadingHTTPServer):
    """Takes every message, once it has given each of `refusals`. None among them hangs."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/services/s3cret"
        self.messages, self.refusals, self.requests = [], [], 0
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def events(self):
        return [(each["event"], each["name"]) for each in self.messages]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        receiver.requests += 1
        status = receiver.refusals.pop(0) if receiver.refusals else 200
        if status is None:
            receiver.closing.wait()
            return
        if status == 200 and self.headers["Content-Type"] == "application/json":
            receiver.messages.append(json.loads(body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Retry-After", "1")
        self.end_headers()

    def log_message(self, *arguments):
        pass
