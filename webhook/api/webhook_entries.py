"""The entries of Ballast's webhook configurations, and how they come to carry its token.

With no flag on the control plane, the only secret that the API server can show a webhook is a part
of its path. A manifest cannot hold that secret, and each sync would put the manifest's path back.
So Ballast leaves the path of the *declared* entry alone. It adds an *authenticated* copy of that
entry, and switches the declared one off with a match condition. No manifest names the copy or the
condition, so kubectl, Helm and GitOps tools keep both.
"""

import re
from typing import Any

Entry = dict[str, Any]

ROUTES = ("/mutate", "/validate-binding")
COPY_PREFIX = "authenticated."
SUPERSEDED = {"name": "its-authenticated-copy-is-called", "expression": "false"}

_ANY_ROUTE = "|".join(ROUTES)
_ROUTE_AND_TOKEN = re.compile(rf"({_ANY_ROUTE})(?:/([^/]+))?$")
_TOKEN_IN_TEXT = re.compile(rf"({_ANY_ROUTE})/[\w.-]+")


def with_token(entries: list[Entry], namespace: str, token: str) -> list[Entry]:
    """What a configuration should hold, so that the API server calls Ballast with this token."""
    wanted = []
    for entry in entries:
        if not is_addressed_to(entry, namespace):
            wanted.append(entry)
        elif not entry["name"].startswith(COPY_PREFIX):
            has_copy = route_of(entry) is not None
            wanted.append(with_condition(entry, SUPERSEDED, has_copy))
            if has_copy:
                wanted.append(_authenticated(entry, token))
    return wanted


def is_addressed_to(entry: Entry, namespace: str) -> bool:
    """A Ballast that is run with another --namespace must not break the installed one."""
    service = entry["clientConfig"].get("service")
    return service is None or service["namespace"] == namespace


def is_superseded(entry: Entry) -> bool:
    return SUPERSEDED in entry.get("matchConditions", ())


def route_of(entry: Entry) -> str | None:
    found = _ROUTE_AND_TOKEN.search(_address(entry))
    return found[1] if found else None


def token_of(entry: Entry) -> str | None:
    found = _ROUTE_AND_TOKEN.search(_address(entry))
    return found[2] if found else None


def with_condition(entry: Entry, condition: dict[str, str], present: bool) -> Entry:
    """The entry with or without one match condition, and with its others in their order."""
    conditions = entry.get("matchConditions", [])
    if (condition in conditions) == present:
        return entry
    wanted = [*conditions, condition] if present else [c for c in conditions if c != condition]
    others = {field: value for field, value in entry.items() if field != "matchConditions"}
    return others | ({"matchConditions": wanted} if wanted else {})


def replacing(configuration: dict[str, Any], entries: list[Entry]) -> dict[str, Any]:
    """A merge patch that fails with a conflict if the configuration has changed since."""
    version = configuration["metadata"]["resourceVersion"]
    return {"metadata": {"resourceVersion": version}, "webhooks": entries}


def without_tokens(text: str) -> str:
    """The API server's errors quote the URL that it called."""
    return _TOKEN_IN_TEXT.sub(r"\1/TOKEN", text)


def _authenticated(entry: Entry, token: str) -> Entry:
    config = dict(entry["clientConfig"])
    address = _ROUTE_AND_TOKEN.sub(rf"\1/{token}", _address(entry))
    config |= (
        {"url": address} if "url" in config else {"service": config["service"] | {"path": address}}
    )
    return with_condition(entry, SUPERSEDED, False) | {
        "name": COPY_PREFIX + entry["name"],
        "clientConfig": config,
        # Under `Fail`, the API server would show the URL to whoever created the pod.
        "failurePolicy": "Ignore",
    }


def _address(entry: Entry) -> str:
    config = entry["clientConfig"]
    return str(config.get("url") or config["service"].get("path", ""))
