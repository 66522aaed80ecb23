"""The entries of Ballast's webhook configurations, and how they come to carry its token.

With no flag on the control plane, the only secret that the API server can show a webhook is a part
of its path. A manifest cannot hold that secret, and each sync would put the manifest's path back.
So Ballast leaves the path of the *declared* entry alone. It adds an *authenticated* copy of that
entry, and switches the declared one off with a match condition. No manifest names the copy or the
condition, so kubectl, Helm and GitOps tools keep both.

The copy of the /mutate entry also has a *narrowing*, which follows the policies, and which no
manifest could hold either.
"""

import re
from typing import Any, NamedTuple

from webhook.api.names import KUBE_SYSTEM
from webhook.api.probe import PROBE_ANNOTATION

Entry = dict[str, Any]

NOTICE_POLICY = "/notice-policy"
VALIDATE_EVICTION = "/validate-eviction"
ROUTES = ("/mutate", "/validate-binding", VALIDATE_EVICTION, NOTICE_POLICY)
COPY_PREFIX = "authenticated."
SUPERSEDED = {"name": "its-authenticated-copy-is-called", "expression": "false"}
STEERABLE = "ballast-could-steer-the-pod"


def _rule(group: str, *resources: str, updates: bool = False) -> dict[str, Any]:
    matched = {"apiGroups": [group], "apiVersions": ["*"], "resources": list(resources)}
    return matched | {"operations": ["CREATE", "UPDATE"] if updates else ["CREATE"], "scope": "*"}


# A new workload's policy may come next in the same file, and its pods do not wait for that.
_POLICIES_AND_WORKLOADS = [
    _rule("kubeballast.io", "spreadpolicies", "namespacedspreadpolicies", updates=True),
    _rule("apps", "deployments", "statefulsets", "replicasets"),
    _rule("batch", "jobs"),
]
_MAY_NEED_MORE_PODS_SENT = {
    "name": "a-policy-has-a-new-spec-or-a-user-creates-a-plain-workload",
    "expression": 'request.kind.kind.endsWith("SpreadPolicy")'
    ' ? request.operation == "CREATE" || object.spec != oldObject.spec'
    " : !has(object.metadata.ownerReferences)"
    " && !has(object.spec.template.spec.topologySpreadConstraints)",
}

_ANY_ROUTE = "|".join(ROUTES)
_ROUTE_AND_TOKEN = re.compile(rf"({_ANY_ROUTE})(?:/([^/]+))?$")
_TOKEN_IN_TEXT = re.compile(rf"({_ANY_ROUTE})/[\w.-]+")


class Narrowing(NamedTuple):
    """Which pods the API server sends to /mutate, and what it sends to /notice-policy."""

    expression: str = ""  # With none, it sends every pod.
    notices_policies: bool = False
    opening: str = ""  # If set, it also sends the Leases that have this value as their probe label.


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
    return with_narrowing(wanted, namespace, narrowing_of(entries))


def narrowing_of(entries: list[Entry]) -> Narrowing:
    conditions = [each for entry in entries for each in entry.get("matchConditions", ())]
    notices = [entry for entry in entries if route_of(entry) == NOTICE_POLICY]
    labels = [entry.get("objectSelector", {}).get("matchLabels", {}) for entry in notices]
    return Narrowing(
        next((each["expression"] for each in conditions if each["name"] == STEERABLE), ""),
        bool(notices),
        next((each[PROBE_ANNOTATION] for each in labels if PROBE_ANNOTATION in each), ""),
    )


def with_narrowing(entries: list[Entry], namespace: str, narrowing: Narrowing) -> list[Entry]:
    wanted = []
    for entry in entries:
        is_copy = entry["name"].startswith(COPY_PREFIX) and is_addressed_to(entry, namespace)
        if _is_for_kube_system(entry):  # Its objectSelector is narrow enough.
            wanted.append(entry)
        elif is_copy and route_of(entry) == "/mutate":
            wanted += [*_notices(entry, namespace, narrowing), _narrowed(entry, narrowing)]
        elif not (is_copy and route_of(entry) == NOTICE_POLICY):
            wanted.append(entry)
    return wanted


def declared_conditions(entry: Entry) -> list[dict[str, str]]:
    """Those of a copy's match conditions that Ballast did not write."""
    return [each for each in entry.get("matchConditions", ()) if each["name"] != STEERABLE]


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
    return _with_conditions(entry, wanted)


def replacing(configuration: dict[str, Any], entries: list[Entry]) -> dict[str, Any]:
    """A merge patch that fails with a conflict if the configuration has changed since."""
    version = configuration["metadata"]["resourceVersion"]
    return {"metadata": {"resourceVersion": version}, "webhooks": entries}


def without_tokens(text: str) -> str:
    """The API server's errors quote the URL that it called."""
    return _TOKEN_IN_TEXT.sub(r"\1/TOKEN", text)


def _is_for_kube_system(entry: Entry) -> bool:
    return bool(entry["name"].removeprefix(COPY_PREFIX).startswith(KUBE_SYSTEM))


def _authenticated(entry: Entry, token: str) -> Entry:
    return with_condition(entry, SUPERSEDED, False) | {
        "name": COPY_PREFIX + entry["name"],
        "clientConfig": _calling(entry, rf"\1/{token}"),
        # Under `Fail`, the API server would show the URL to whoever created the pod.
        "failurePolicy": "Ignore",
    }


def _narrowed(copy: Entry, narrowing: Narrowing) -> Entry:
    own = [{"name": STEERABLE, "expression": narrowing.expression}] if narrowing.expression else []
    return _with_conditions(copy, declared_conditions(copy) + own)


def _notices(copy: Entry, namespace: str, narrowing: Narrowing) -> list[Entry]:
    """Each spells out the API server's defaults, so that it reads back as it was written."""

    def notice(name: str, rules: list[dict[str, Any]], **fields: object) -> Entry:
        return _with_conditions(copy, []) | {
            "name": f"{COPY_PREFIX}{name}.{copy['name'].removeprefix(COPY_PREFIX)}",
            "clientConfig": _calling(copy, rf"{NOTICE_POLICY}/\2"),
            "rules": rules,
            "objectSelector": {},
            "reinvocationPolicy": "Never",
            **fields,
        }

    if not narrowing.notices_policies:
        return []
    policies = notice(
        "policies", _POLICIES_AND_WORKLOADS, matchConditions=[_MAY_NEED_MORE_PODS_SENT]
    )
    proof = notice(
        "proof",
        [_rule("coordination.k8s.io", "leases")],
        namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        objectSelector={"matchLabels": {PROBE_ANNOTATION: narrowing.opening}},
    )
    return [policies, proof] if narrowing.opening else [policies]


def _with_conditions(entry: Entry, conditions: list[dict[str, str]]) -> Entry:
    others = {field: value for field, value in entry.items() if field != "matchConditions"}
    return others | ({"matchConditions": conditions} if conditions else {})


def _calling(entry: Entry, route_and_token: str) -> dict[str, Any]:
    """The entry's clientConfig with another end to its path, given as a template for `re.sub`."""
    config: dict[str, Any] = entry["clientConfig"]
    address = _ROUTE_AND_TOKEN.sub(route_and_token, _address(entry))
    return config | (
        {"url": address} if "url" in config else {"service": config["service"] | {"path": address}}
    )


def _address(entry: Entry) -> str:
    config = entry["clientConfig"]
    return str(config.get("url") or config["service"].get("path", ""))
