"""Checks that Ballast's ServiceAccount has the shipped rights that its settings call for."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from webhook.api.names import DEFAULT_NAME, Names
from webhook.api.settings import Mode
from webhook.cli.doctor import probe
from webhook.cli.doctor.findings import Doubt, Fault
from webhook.cli.doctor.installation import REAPPLY, Installation, flag_values
from webhook.kube.resources import ACCESS_REVIEWS
from webhook.sandbox.shipped import MANIFESTS

_ENFORCE_ROLE = f"{DEFAULT_NAME}-enforce"
_CULLER = Names().culler  # The name of the culler's role and of its Lease.
# The first is for Ballast's users, and the second has a check of its own.
_NOT_CHECKED_HERE = (f"{DEFAULT_NAME}-report-reader", f"{DEFAULT_NAME}-rebalance")


class Right(NamedTuple):
    role: str
    namespaced: bool
    group: str
    resource: str
    name: str
    verb: str


def check_rights(ballast: Installation) -> str:
    user = user_of(ballast)
    mode = probe.running_settings(ballast).mode
    shipped = list(_shipped())
    needed = _needed(ballast, shipped, mode)
    if missing := [right for right in needed if not has_right(ballast, user, right)]:
        names = list(dict.fromkeys(f"{right.verb} {right.resource}" for right in missing))
        more = f" and {len(names) - 4} more" if len(names) > 4 else ""
        detail = f"{user} cannot {', '.join(names[:4])}{more}"
        if all(right.role == _CULLER for right in missing):
            raise Doubt(detail, f"if you cull notebooks, {REAPPLY}")
        raise Fault(detail, REAPPLY)
    detail = f"{user} has all {len(needed)} that {mode} mode needs"
    if any(has_right(ballast, user, right) for right in shipped if right.role == _ENFORCE_ROLE):
        return detail if mode is Mode.ENFORCE else f"{detail}, and could still change pods"
    return f"{detail}, and cannot change pods"


def user_of(ballast: Installation) -> str:
    account = ballast.pod_spec().get("serviceAccountName", ballast.names.base)
    return f"system:serviceaccount:{ballast.namespace}:{account}"


def _needed(ballast: Installation, rights: list[Right], mode: Mode) -> list[Right]:
    culler = ballast.container("cull")
    rights = [right for right in rights if right.role not in _NOT_CHECKED_HERE]
    if mode is not Mode.ENFORCE:
        rights = [right for right in rights if right.role != _ENFORCE_ROLE]
    if flag_values(ballast.container("serve"), "tls-cert-file"):
        rights = [right for right in rights if right.name != Names().secret]
    if ballast.pod_spec() and not culler:
        rights = [right for right in rights if _CULLER not in (right.role, right.name)]
    culler_only_reports = "--dry-run" in culler["args"] if culler else mode is not Mode.ENFORCE
    if culler_only_reports:
        rights = [right for right in rights if (right.role, right.verb) != (_CULLER, "patch")]
    return rights


def has_right(ballast: Installation, user: str, right: Right) -> bool:
    resource, _, subresource = right.resource.partition("/")
    attributes = {
        "namespace": ballast.namespace if right.namespaced else "",
        "group": right.group,
        "resource": resource,
        "subresource": subresource,
        "name": re.sub(f"^{DEFAULT_NAME}", ballast.names.base, right.name),
        "verb": right.verb,
    }
    groups = ["system:serviceaccounts", f"system:serviceaccounts:{ballast.namespace}"]
    spec = {"user": user, "groups": groups, "resourceAttributes": attributes}
    review = ballast.client.create(ACCESS_REVIEWS, {"metadata": {}, "spec": spec})
    return bool(review["status"]["allowed"])


def _shipped() -> Iterator[Right]:
    for role in yaml.safe_load_all((MANIFESTS / "base" / "rbac.yaml").read_text()):
        yield from (
            Right(role["metadata"]["name"], role["kind"] == "Role", group, resource, name, verb)
            for rule in role.get("rules", ())
            for group in rule["apiGroups"]
            for resource in rule["resources"]
            for name in rule.get("resourceNames", [""])
            for verb in rule["verbs"]
        )
