"""Changes to Ballast's policies, to its own installation, and to what it may do for a workload."""

import json

import pytest

from tests.reports.check.shop import (
    ZONES,
    Shop,
    apart,
    by_zone,
    ids_in,
    named,
    pods_of,
    verdict_on,
    with_spec,
)
from webhook.api.annotations import SURGE_EVICTIONS
from webhook.api.names import EVICTION_WEBHOOK, SPREAD_WEBHOOK
from webhook.sandbox.objects import ZONE

SHOP = Shop()
ADMIN_BUDGET = "drain-blocked/shop/PodDisruptionBudget/admin"
WEB_LOSS = "zone-loss/shop/Deployment/web"


def policy(kind, app, *zones):
    spec = {"topologyKey": ZONE, "podSelector": {"matchLabels": {"app": app}}}
    spec |= {"domains": [{"name": each} for each in zones], "fallbackAfter": "1m"}
    return SHOP.other("kubeballast.io/v1alpha1", kind, "zones", spec)


@pytest.mark.parametrize("kind", ["SpreadPolicy", "NamespacedSpreadPolicy"])
def test_a_policy_is_judged_by_where_it_sends_the_next_rollout(kind):
    in_one_zone = [policy(kind, "web", ZONES[0])]
    verdict = verdict_on(in_one_zone, "--with-ballast")
    assert (ids_in(verdict), pods_of(verdict, "web")) == ([WEB_LOSS], [6])
    assert verdict["findings"][0]["line"] == 1
    assert verdict_on(in_one_zone, "--stock")["passes"]
    assert verdict_on([policy(kind, "web", *ZONES[:2])], "--with-ballast")["passes"]


def test_a_policy_is_not_blamed_for_a_rollout_that_would_stall_without_it(edited):
    def keep_api_apart_by_zone(lists):
        specs = [each["spec"] for each in named(lists["Pod"], "api")]
        specs += (each["spec"]["template"]["spec"] for each in named(lists["Deployment"], "api"))
        for spec in specs:
            spec["affinity"] = apart("api", ZONE)

    change = [policy("NamespacedSpreadPolicy", "api", *ZONES)]
    verdict = verdict_on(change, "--with-ballast", snapshot=edited(keep_api_apart_by_zone))
    assert "rollout-stalls/shop/Deployment/api" in ids_in(verdict, "oldFindings")
    assert ids_in(verdict) == []


def test_a_reserve_policy_is_named_as_not_judged():
    reserve = SHOP.other("kubeballast.io/v1alpha1", "ReservePolicy", "zones", {"mode": "Audit"})
    assert ids_in(verdict_on([reserve]), "warnings") == ["not-judged/ReservePolicy/zones"]


def webhooks(kind, *names):
    service = {"service": {"namespace": "shop", "name": "worker"}}
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": f"{kind}WebhookConfiguration",
        "metadata": {"name": "worker"},
        "webhooks": [{"name": each, "clientConfig": service} for each in names],
    }


def ballast(*flags):
    """The shop's worker stands in for Ballast's Deployment."""
    made = SHOP.worker()
    made["spec"]["template"]["spec"]["containers"][0]["args"] = ["serve", *flags]
    return made


@pytest.fixture
def installed(edited):
    """The shop needs Ballast: web's constraint counts a lost zone, and admin has a budget."""

    def install(lists):
        lists["MutatingWebhookConfiguration"].append(webhooks("Mutating", SPREAD_WEBHOOK))
        lists["ValidatingWebhookConfiguration"].append(webhooks("Validating", EVICTION_WEBHOOK))
        [own] = named(lists["Deployment"], "worker")
        own["spec"]["template"]["spec"]["containers"][0]["args"] = ["serve"]
        specs = [each["spec"] for each in named(lists["Pod"], "web")]
        specs += (each["spec"]["template"]["spec"] for each in named(lists["Deployment"], "web"))
        for spec in specs:
            spec["topologySpreadConstraints"][0]["nodeTaintsPolicy"] = "Ignore"
        status = {"currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1}
        lists["PodDisruptionBudget"].append(
            SHOP.budget("admin", minAvailable=1) | {"status": status}
        )

    return edited(install)


def opted_out(manifest, *path):
    part = manifest = json.loads(json.dumps(manifest))
    for key in path:
        part = part[key]
    part["metadata"]["annotations"] = {SURGE_EVICTIONS: "false"}
    return manifest


ELSEWHERE = webhooks("Mutating", SPREAD_WEBHOOK)
ELSEWHERE["webhooks"][0]["namespaceSelector"] = {"matchLabels": {"team": "other"}}
NAMESPACE = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (ballast("--rebalance=Enforce"), None),
        (webhooks("Validating", EVICTION_WEBHOOK), None),
        (SHOP.web(9, spread=by_zone(nodeTaintsPolicy="Ignore")), None),
        (ballast("--mode=Audit"), WEB_LOSS),
        (with_spec(ballast(), replicas=0), WEB_LOSS),
        (ELSEWHERE, WEB_LOSS),
        (webhooks("Validating", "binding.kubeballast.io"), ADMIN_BUDGET),
        (SHOP.admin(strategy={"type": "Recreate"}), ADMIN_BUDGET),
        (opted_out(SHOP.admin()), ADMIN_BUDGET),
        (opted_out(SHOP.admin(), "spec", "template"), ADMIN_BUDGET),
        (opted_out(NAMESPACE), ADMIN_BUDGET),
    ],
)
def test_a_change_that_takes_away_what_ballast_did_for_a_workload_fails(
    installed, manifest, expected
):
    verdict = verdict_on([manifest], snapshot=installed)
    assert ids_in(verdict, "oldFindings") == []
    assert expected in ids_in(verdict) if expected else verdict["passes"]
