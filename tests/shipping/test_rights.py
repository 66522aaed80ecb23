"""The shipped rights are the ones that the security page explains, and no broader."""

import re

from tests.support.installs import CHECKOUT
from webhook.sandbox import shipped


def granted(sandbox):
    return {
        (item["metadata"]["name"], resource, verb)
        for overlay in ("second-scheduler", "rebalance")
        for item in shipped.render(sandbox, f"overlays/{overlay}")
        for rule in item.get("rules", ())
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def documented():
    page = (CHECKOUT / "docs" / "security.md").read_text().partition("## Rights")[2]
    rows = re.findall(r"^\| `([\w-]+)` \|(.*?)\|(.*?)\| \S.* \|$", page, re.M)
    return {
        (role, resource, verb)
        for role, resources, verbs in rows
        for resource in re.findall(r"`(.*?)`", resources)
        for verb in re.findall(r"\w+", verbs)
    }


def test_each_verb_has_its_reason_in_the_manual(control_plane):
    assert granted(control_plane) == documented()


def test_ballast_cannot_read_other_secrets_or_change_other_webhooks(installed):
    rules = installed.sandbox.kubectl(
        *("auth", "can-i", "--list", "--no-headers", f"--namespace={shipped.NAMESPACE}"),
        f"--as=system:serviceaccount:{shipped.NAMESPACE}:{shipped.NAME}",
    )
    sensitive = [" ".join(row.split()) for row in rules.splitlines()]
    assert sorted(row for row in sensitive if re.match("secrets|mutating", row)) == [
        "mutatingwebhookconfigurations.admissionregistration.k8s.io [] [ballast] [get patch]",
        "secrets [] [] [create]",
        "secrets [] [ballast-callers] [get update]",
        "secrets [] [ballast-tls] [get update]",
    ]
