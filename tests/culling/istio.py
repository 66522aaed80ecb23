"""How Istio decides on a request, by its reference for AuthorizationPolicy. No Istio runs here."""

from typing import NamedTuple

ROOT_NAMESPACE = "istio-system"


class Request(NamedTuple):
    principal: str
    namespace: str
    path: str = "/"
    method: str = "GET"
    port: str = "8888"
    app: str = "notebook"


def is_allowed(policies, request):
    """A workload that no ALLOW policy selects takes all. Any other takes only what one allows."""
    specs = [policy["spec"] for policy in policies if _selects(policy, request)]
    allowing = [spec for spec in specs if spec.get("action", "ALLOW") == "ALLOW"]
    denying = [spec for spec in specs if spec.get("action") == "DENY"]
    return not _any_rule(denying, request) and (not allowing or _any_rule(allowing, request))


def _selects(policy, request):
    metadata, labels = policy["metadata"], policy["spec"].get("selector", {}).get("matchLabels", {})
    return (
        metadata["namespace"] in (ROOT_NAMESPACE, request.namespace)
        and labels.items() <= {"app": request.app}.items()
        and metadata.get("annotations", {}).get("istio.io/dry-run") != "true"
    )


def _any_rule(specs, request):
    facts = {
        "principals": request.principal,
        "namespaces": request.principal.split("/")[2],
        "paths": request.path.partition("?")[0],
        "methods": request.method,
        "ports": request.port,
    }

    def any_fits(entries, key):
        return not entries or any(
            all(
                any(_matches(p, facts[field]) for p in patterns)
                for field, patterns in e[key].items()
            )
            for e in entries
        )

    rules = (rule for spec in specs for rule in spec.get("rules", ()))
    return any(
        any_fits(r.get("from"), "source") and any_fits(r.get("to"), "operation") for r in rules
    )


def _matches(pattern, value):
    if pattern.startswith("*"):
        return value.endswith(pattern[1:])
    return value.startswith(pattern[:-1]) if pattern.endswith("*") else value == pattern
