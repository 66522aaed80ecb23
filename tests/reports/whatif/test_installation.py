"""The answer is for the cluster as it is: with Ballast only where Ballast is known to enforce."""

import msgspec
import pytest
from msgspec.structs import replace

from tests.reports.whatif.imagined import Imagined, row_of
from tests.support.builders import replica
from tests.support.cluster import by_zone
from webhook.api.annotations import PLACEHOLDER
from webhook.api.names import SPREAD_WEBHOOK
from webhook.api.selectors import ZONE
from webhook.cluster.controllers import Deployment
from webhook.cluster.kinds import Kind
from webhook.reports.installation import installation_of

OWN = {"name": "ballast", "namespace": "ballast-system"}


def deployment(*args, **container):
    template = {"spec": {"containers": [{"args": ["serve", *args], **container}]}}
    return {"metadata": OWN, "spec": {"template": template}}


def add_webhook(world, **fields):
    entry = {"name": SPREAD_WEBHOOK, "clientConfig": {"service": OWN}, **fields}
    world.put(Kind.WEBHOOKS, {"metadata": {"name": "ballast"}, "webhooks": [entry]})


def install(world, manifest, nodes="a-0 b-0", **webhook):
    add_webhook(world, **webhook)
    world.put(Kind.DEPLOYMENTS, manifest)
    for node in nodes.split():
        pod = world.see(replica("ballast"), node, namespace=OWN["namespace"])
        world.view.add_pod(replace(pod, ready=True))


def as_it_is(world):
    return world.answer(ballast=installation_of(world.view))


@pytest.fixture
def world():
    world = Imagined(a=1, b=1, c=1)
    world.run("web", "a-0 b-0 c-0", spread=by_zone())
    return world


def test_with_no_ballast_the_check_fails_and_the_gain_is_shown(world):
    answer = as_it_is(world)
    [scenario] = answer.scenarios
    assert (answer.survives, answer.stock, scenario.with_ballast.failing) == (False, True, 0)
    assert (row_of(scenario).pending, row_of(scenario).ballast_pending) == (1, 0)
    assert answer.installation.startswith("Ballast is not installed")


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (deployment(), "enforces in every namespace"),
        (deployment("--mode=Audit", "--mode", "enforce"), "enforces in every namespace"),
        (deployment("--mode=Audit"), "mode is Audit"),
        (deployment("--mode", "off"), "mode is Off"),
        (deployment(env=[{"name": "BALLAST_MODE", "value": "Audit"}]), "mode is Audit"),
        (deployment(env=[{"name": "BALLAST_MODE", "valueFrom": {}}]), "could not be read"),
        (deployment(envFrom=[{"configMapRef": {}}]), "could not be read"),
        (deployment("--mode=$(MODE)"), "could not be read"),
    ],
)
def test_the_mode_is_read_off_the_deployment(world, manifest, words):
    install(world, manifest)
    answer = as_it_is(world)
    assert (words in answer.installation, answer.survives) == (True, "enforces" in words)


@pytest.mark.parametrize(("audited_in", "enforces"), [("default", False), ("shop", True)])
def test_a_teams_audits_say_nothing_of_a_mode_that_cannot_be_read(world, audited_in, enforces):
    install(world, deployment("--mode=$(MODE)"))
    world.add_policy(team="shop", mode="Audit" if audited_in == "default" else "Enforce")
    pin = ((ZONE, "a"),)
    world.view.add_pod(replace(world.see(replica(), "a-0"), pin=pin))
    world.view.add_pod(replace(world.see(replica(), "a-0", namespace=audited_in), audited_pin=pin))
    assert bool(installation_of(world.view).settings) == enforces


def test_a_namespace_that_the_webhook_leaves_out_is_judged_as_under_stock(world):
    install(world, deployment(), namespaceSelector={"matchLabels": {"enabled": "true"}})
    world.put(Kind.NAMESPACES, {"metadata": {"name": "default"}})
    answer = as_it_is(world)
    assert (answer.survives, answer.scenarios[0].with_ballast.pending) == (False, 0)
    world.put(Kind.NAMESPACES, {"metadata": {"name": "default", "labels": {"enabled": "true"}}})
    assert as_it_is(world).survives


@pytest.mark.parametrize("nodes", ["", "c-0"])
def test_a_ballast_that_is_down_or_is_lost_with_the_zone_pins_nothing(world, nodes):
    install(world, deployment(), nodes)
    assert row_of(as_it_is(world).scenarios[0]).pending == 1


def test_webhooks_that_cannot_be_listed_count_as_no_ballast_and_no_gap(world):
    install(world, deployment())
    world.view.lack(Kind.WEBHOOKS)
    answer = as_it_is(world)
    assert (answer.stock, answer.unreadable) == (True, [])


@pytest.mark.parametrize(
    ("spec", "is_pinned", "enforces"),
    [({}, True, True), ({}, False, False), ({"selector": {"app": "ballast"}}, True, False)],
)
def test_a_ballast_outside_the_cluster_is_known_by_its_pins(world, spec, is_pinned, enforces):
    add_webhook(world)
    world.put(Kind.SERVICES, {"metadata": OWN, "spec": spec})
    if is_pinned:
        world.see(world.admit(replica(spread=by_zone())), "a-0")
    assert (installation_of(world.view).settings is not None) == enforces


def test_no_other_argument_or_variable_of_a_deployment_is_kept():
    manifest = deployment("--key=s3cret", "--mode=Off", env=[{"name": "KEY", "value": "s3cret"}])
    kept = msgspec.json.encode(msgspec.convert(manifest, Deployment))
    assert (b"s3cret" in kept, b"--mode=Off" in kept) == (False, True)


def test_placeholders_keep_their_room_even_where_ballast_is_not_counted_on(world):
    world.run("large", "c-0", cpu=12)
    world.put(Kind.CAPACITY_POLICIES, {"metadata": {"name": "p"}, "spec": {"headroom": {"cpu": 8}}})
    for node in ("a-0", "b-0"):
        world.see(replica("held", kind="DaemonSet", cpu=8, labels={PLACEHOLDER: "p"}), node)
    answers = as_it_is(world), world.answer(ballast=None), world.answer()
    rows = [row_of(each.scenarios[0], "large") for each in answers]
    assert [(row.pending, row.stock_pending) for row in rows] == [(1, None), (0, None), (1, 0)]
