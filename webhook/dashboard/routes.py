"""The dashboard's routes, and the guards that keep other web pages and other users out."""

import mimetypes
from collections import Counter
from ipaddress import ip_address

import msgspec
from flask import Flask, Response, request
from werkzeug.exceptions import Forbidden, HTTPException, InternalServerError, NotFound

from webhook.dashboard.local_users import is_another_user
from webhook.dashboard.overview import Overviews, PageQuery
from webhook.dashboard.source import ClusterSource
from webhook.dashboard.what_if import WhatIfAnswers, WhatIfQuestion
from webhook.kube.isolation import Unanswered
from webhook.reports.explain import explain

# An explanation lists only this many nodes, those that come closest to taking the pod.
_MAX_VERDICTS = 30

_HEADERS = {
    # Trusted Types turn any assignment of markup into an error, so names can only ever be text.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def create_app(source: ClusterSource, cluster_name: str) -> Flask:
    # Browsers load a module only with this type, and some systems give .js files another one.
    mimetypes.add_type("text/javascript", ".js")
    app = Flask(__name__)
    overviews, what_ifs = Overviews(source, cluster_name), WhatIfAnswers(source)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/overview")
    def overview() -> Response:
        return _json(overviews.get(msgspec.convert(request.args.to_dict(), PageQuery)))

    @app.get("/api/whatif")
    def whatif() -> Response:
        question = msgspec.convert(request.args.to_dict(), WhatIfQuestion)
        return _json(what_ifs.get(question, request.args.get("search", "").strip()))

    @app.get("/api/explain")
    def explanation() -> Response:
        view, query = source.view(), request.args
        pod = view.pods.get(query.get("namespace", ""), query.get("name", ""))
        if pod is None:
            raise NotFound("This pod has finished, or has been deleted.")
        answer = explain(view, pod)
        nodes, answer.nodes = answer.nodes, answer.nodes[:_MAX_VERDICTS]
        rest = Counter(
            ", ".join(each.reason for each in verdict.objections)
            for verdict in nodes[_MAX_VERDICTS:]
        )
        return _json(
            {
                "cause": answer.cause,
                "explanation": answer,
                "nodesLeftOut": rest.total(),
                "reasonsLeftOut": rest.most_common(),
            }
        )

    app.before_request(_refuse_foreign_host)
    app.before_request(_refuse_other_users)
    app.after_request(_add_headers)
    app.register_error_handler(HTTPException, _as_text)
    app.register_error_handler(Unanswered, lambda error: _as_text(InternalServerError(str(error))))
    return app


def _refuse_foreign_host() -> None:
    """Keep out a web site that points its own DNS name at loopback in order to read this page.

    Such a site's requests carry its name as `Host`. Any port passes, since a tunnel changes it.
    """
    header = request.headers.get("Host", "")
    name, colon, port = header.rpartition(":")
    host = name if colon and port.isdecimal() else header
    if not is_loopback(host.removeprefix("[").removesuffix("]")):
        raise Forbidden("The dashboard answers only to localhost and loopback addresses.")


def _refuse_other_users() -> None:
    """Another user would see the cluster with the rights of the one who started the dashboard."""
    connection = request.environ.get("gunicorn.socket")
    if connection and is_another_user(connection.client[1], connection.server[1]):
        raise Forbidden("The dashboard answers only the user who started it.")


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def _as_text(error: HTTPException) -> Response:
    return Response(f"{error.description}\n", error.code, mimetype="text/plain")


def _json(answer: object) -> Response:
    return Response(msgspec.json.encode(answer), content_type="application/json")
