"""The Flask application on the TLS port. It moves bytes, and leaves their meaning to handlers."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from time import perf_counter
from typing import IO
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask, Request, Response, request
from prometheus_client import Counter, Histogram
from werkzeug.exceptions import BadRequest, HTTPException

from webhook.api import webhook_entries
from webhook.api.errors import InvalidInput
from webhook.api.probe import Caller
from webhook.server import limits
from webhook.server.dispatch import MAX_HOPS, Dispatcher, Route
from webhook.server.forward import FORWARDED
from webhook.server.gate import OpenGate, hide_token

log = logging.getLogger(__name__)

SECONDS = Histogram(
    "ballast_request_duration_seconds",
    "Time spent on a request, for those that were answered.",
    ["route"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2),
)
REFUSED = Counter("ballast_requests_refused_total", "Requests given a 4xx.", ["route", "status"])

JSON = "application/json"
_FORWARDED = "HTTP_" + FORWARDED.upper().replace("-", "_")
# This is three times quicker than going through Flask's `request` proxy.
_this_request: Callable[[], Request] = request._get_current_object  # type: ignore[attr-defined]
_HOPS = {None: 0} | {str(hops): hops for hops in range(MAX_HOPS)}


class App(Flask):
    def __init__(
        self,
        routes: Sequence[Route],
        dispatcher: Dispatcher,
        cluster_report: Callable[[Mapping[str, str]], bytes],
        gate: OpenGate,
    ) -> None:
        super().__init__(__name__, static_folder=None)
        self.url_map.merge_slashes = False
        budget = limits.BodyBudget()
        for route in routes:
            view = _view(route, dispatcher, budget, gate)
            self.add_url_rule(route.path, route.path, view, methods=["POST"])

        @self.get("/api/v1/cluster")
        def cluster() -> Response:
            gate.admit(Caller.READER, request.environ)
            return Response(cluster_report(request.args), content_type=JSON)

        self.register_error_handler(HTTPException, _refuse)
        self.register_error_handler(InvalidInput, lambda error: _refuse(BadRequest(str(error))))

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        hide_token(environ)
        return self.wsgi_app(environ, start_response)


class _JsonResponse(Response):
    """A 200 with a JSON body. It skips Flask's header handling, which costs a tenth of a call."""

    def __init__(self, body: bytes) -> None:
        self._body = body

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        start_response("200 OK", [("Content-Type", JSON), ("Content-Length", str(len(self._body)))])
        return [self._body]


def _view(
    route: Route, dispatcher: Dispatcher, budget: limits.BodyBudget, gate: OpenGate
) -> Callable[[], Response]:
    observe = SECONDS.labels(route.path).observe
    caller = Caller.API_SERVER if route.path in webhook_entries.ROUTES else Caller.SCHEDULER

    def view() -> Response:
        started = perf_counter()
        environ = _this_request().environ
        gate.admit(caller, environ)
        stream, hops = environ["wsgi.input"], _HOPS.get(environ.get(_FORWARDED), MAX_HOPS)
        declared = int(environ.get("CONTENT_LENGTH") or 0)  # gunicorn has checked its form.
        if declared > limits.SMALL_BODY:
            result = answer_large(b"", stream, declared, hops)
        else:
            # A chunked body declares no length, so only reading it tells whether it is small.
            head = limits.read(stream, declared or limits.SMALL_BODY + 1)
            if len(head) <= limits.SMALL_BODY:
                result = dispatcher.answer(route, head, hops=hops)
            else:
                result = answer_large(head, stream, declared, hops)
        observe(perf_counter() - started)
        return _JsonResponse(result)

    def answer_large(head: bytes, stream: IO[bytes], declared: int, hops: int) -> bytes:
        limits.check_size(declared, route.max_bytes)
        size = declared or route.max_bytes + 1
        with budget.spend(size):
            body = head + limits.read(stream, size - len(head))
            limits.check_size(len(body), route.max_bytes)
            with budget.turn:
                return dispatcher.answer(route, body, hops=hops)

    return view


def _refuse(error: HTTPException) -> Response:
    route = request.url_rule.rule if request.url_rule else "other"
    REFUSED.labels(route, error.code).inc()
    # The description goes to the caller only, since it may quote the body.
    log.info("refused a request", extra={"route": route, "status": error.code})
    headers = [(name, value) for name, value in error.get_headers() if name == "Allow"]
    text = f"{error.description}\n".encode(errors="replace")
    return Response(text, error.code, headers, mimetype="text/plain")
