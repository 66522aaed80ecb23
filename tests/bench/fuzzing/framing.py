"""Damaged HTTP, for the TLS port, the ops port and the dashboard."""

import json
import re
import socket
import ssl
from urllib.parse import quote

from tests.bench.fuzzing.mutations import damage_bytes, damage_text
from tests.dashboard.running import Dashboard
from tests.support.serving import review
from webhook.sandbox.shipped import SERVICE_HOST

PATIENCE = 30


def fuzz(rng, inputs, cluster, replica, tally):
    tls = ssl.create_default_context(cafile=replica.ca_file())
    body = json.dumps(review(uid="fuzz", dry_run=True))
    route = f"/mutate/{replica.headers()['Ballast-Token']}"
    posts = [
        (f"POST {route}?timeout=2s", f"Content-Length: {len(body)}\r\n\r\n", body),
        (
            f"POST {route}",
            f"Transfer-Encoding: chunked\r\n\r\n{len(body):x}\r\n",
            f"{body}\r\n0\r\n\r\n",
        ),
    ]
    accept = "Accept: application/openmetrics-text;version=1.0.0;q=0.5,text/plain\r\n\r\n"
    probes = [(f"GET {path}", accept, "") for path in ("/healthz", "/readyz", "/metrics")]

    def pages():
        first, second = (quote(damage_text(rng, word)[:1000]) for word in ("pool", "waiting"))
        paths = ["/", "/static/main.js", f"/api/overview?groupBy={first}&search={second}"]
        paths.append(f"/api/explain?namespace={cluster.namespace}&name={second}")
        return [(f"GET {path}", "Range: bytes=0-99\r\n\r\n", "") for path in paths]

    with Dashboard(cluster.sandbox) as dashboard:
        dashboard.view()
        targets = [
            ("HTTP, TLS port", replica.port, tls, lambda: posts),
            ("HTTP, ops port", replica.ops_port, None, lambda: probes),
            ("HTTP, dashboard", dashboard.port, None, pages),
        ]
        for index in range(inputs):
            name, port, context, requests = targets[index % len(targets)]
            line, headers, rest = rng.choice(requests())
            head = f"{line} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{headers}"
            sent = (
                damage_bytes(rng, head) if rng.random() < 0.8 else head.encode()
            ) + rest.encode()
            try:
                status = _status(port, context, sent)
            except TimeoutError:
                tally.fail(name, "a hang", sent)
                continue
            if status >= 500:
                tally.fail(name, f"status {status}", sent)
            else:
                tally.count(name, accepted=status == 200)


def _status(port, context, request):
    """0 if the server hangs up without one, as it may on a request that is cut short."""
    sock = socket.create_connection(("127.0.0.1", port), PATIENCE)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with context.wrap_socket(sock, server_hostname=SERVICE_HOST) if context else sock as sock:
        try:
            sock.sendall(request)
            socket.socket.shutdown(sock, socket.SHUT_WR)  # Beneath TLS, which can still be read.
            answer = sock.recv(4096)
        except TimeoutError:
            raise
        except OSError:
            return 0
    status = re.match(rb"HTTP/1\.\d (\d+)", answer)
    return int(status[1]) if status else 0
