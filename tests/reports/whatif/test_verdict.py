"""Each workload's requirement, and whether a disruption leaves it met."""

import pytest

from tests.reports.whatif.imagined import Imagined, row_of, tolerating
from tests.support.cluster import by_zone
from webhook.api.annotations import SURVIVE
from webhook.api.errors import InvalidInput
from webhook.api.selectors import ZONE, parse_selector
from webhook.cli.whatif.tables import print_answer
from webhook.cluster.kinds import Kind
from webhook.reports.whatif.requirements import VerdictScope

SPOT = "karpenter.sh/capacity-type"


def annotated(name, value, **metadata):
    return {"metadata": {"name": name, "annotations": {SURVIVE: value}, **metadata}}


@pytest.fixture
def world():
    return Imagined(a=1, b=1, c=1)


@pytest.mark.parametrize(
    ("kind", "nodes", "requirement", "misses"),
    [
        ("ReplicaSet", "c-0 c-0 c-0", "ServesAndRecovers", ["keeps 0 serving and needs 1"]),
        ("ReplicaSet", "a-0 c-0 c-0", "ServesAndRecovers", []),
        ("ReplicaSet", "c-0", "Recovers", []),
        ("Job", "c-0 c-0", "Recovers", []),
        ("DaemonSet", "c-0", "Recovers", []),
        (None, "c-0", "Recovers", ["does not recover"]),
    ],
)
def test_the_default_for_pods_with_no_volume(world, kind, nodes, requirement, misses):
    world.run("web", nodes, kind)
    answer = world.answer()
    [row] = answer.scenarios[0].workloads
    assert (row.requirement, row.misses, answer.survives) == (requirement, misses, not misses)


@pytest.mark.parametrize("kind", ["StatefulSet", "StrimziPodSet"])
@pytest.mark.parametrize(
    ("nodes", "misses"),
    [
        ("a-0 b-0 c-0", []),
        ("a-0 c-0 c-0", ["keeps 1 serving and needs 2"]),
        ("a-0 b-0 c-0 c-0", ["keeps 2 serving and needs 3"]),
        ("a-0 b-0 b-0 c-0 c-0", []),
        ("a-0 c-0", ["does not recover"]),
    ],
)
def test_three_or_more_with_volumes_must_keep_a_majority(world, kind, nodes, misses):
    world.run_on_disks("db", nodes, kind)
    assert row_of(world.lose(), "db").misses == misses


def test_a_majority_is_of_the_pods_that_the_stateful_set_wants(world):
    world.set_replicas(5, "db", kind=Kind.STATEFUL_SETS)
    world.run_on_disks("db", "a-0 b-0 c-0")
    assert row_of(world.lose(), "db").misses == ["keeps 2 serving and needs 3"]


@pytest.mark.parametrize(
    ("survive", "passes"),
    [
        *(("Recovers", True), ("Ignore", True), ("Quorum", False)),
        *(("2", True), ("3", False), ("40%", True), ("41%", False)),
    ],
)
@pytest.mark.parametrize("place", ["workload", "pods", "namespace"])
def test_the_annotation_sets_another_requirement(world, place, survive, passes):
    world.run("web", "a-0 b-0 c-0 c-0 c-0", survive=survive if place == "pods" else None)
    if place == "namespace":
        world.put(Kind.NAMESPACES, annotated("default", survive))
    if place == "workload":
        world.put(Kind.NAMESPACES, annotated("default", "100%"))
        deployment = annotated("web", survive, namespace="default") | {"spec": {"replicas": 5}}
        world.put(Kind.DEPLOYMENTS, deployment)
    answer = world.answer()
    assert (row_of(answer.scenarios[0]).requirement, answer.survives) == (survive, passes)
    assert [each.name for each in answer.waived] == ["web"] * (survive == "Ignore")


@pytest.mark.parametrize("value", ["ignore", "Ignored", "", "-1", "101%", "1.5", "2 ", "٢"])
@pytest.mark.parametrize("kind", [Kind.NAMESPACES, Kind.DEPLOYMENTS, Kind.PODS])
def test_an_unknown_value_is_named_and_fails_even_far_from_the_loss(world, capsys, kind, value):
    world.run("web", "a-0 b-0", survive=value if kind is Kind.PODS else None)
    if kind is Kind.NAMESPACES:
        world.put(kind, annotated("default", value))
    if kind is Kind.DEPLOYMENTS:
        world.put(kind, annotated("web", value, namespace="default"))
    print_answer(answer := world.answer(), "Losing")
    assert (answer.survives, answer.waived, len(answer.invalid)) == (False, [], 1)
    subject = "Namespace default" if kind is Kind.NAMESPACES else "Deployment default/web"
    assert f"{subject}: {SURVIVE} is {value!r}, and must be Quorum" in capsys.readouterr().out


def test_pods_of_negative_priority_fail_nothing_and_are_listed(world):
    world.run("web", "a-0 c-0", cpu=8)
    world.run("pause", "a-0 b-0 b-0 c-0", cpu=8, priority=-10)
    answer = world.answer()
    assert (row_of(answer.scenarios[0], "pause").pending, answer.survives) == (2, True)
    assert [(each.name, each.source) for each in answer.waived] == [("pause", "negative priority")]


def test_a_pod_that_is_preempted_stops_serving(world):
    world.run("web", "c-0", cpu=16, priority=100)
    world.run("filler", "b-0", cpu=16, priority=100)
    world.run("api", "a-0 a-0", survive="1")
    assert row_of(world.lose(), "api").misses == ["keeps 0 serving and needs 1"]


def test_only_a_budget_keeps_a_drain_from_taking_every_replica_at_once(world):
    world.run("web", "c-0 c-0 c-0")
    assert row_of(world.drain()).misses == ["keeps 0 serving and needs 1"]
    world.budget("web", "web", pods=3, allowed=1, maxUnavailable=1)
    assert (row_of(world.drain()).kept_serving, world.drain().survives) == (2, True)
    assert not world.lose().survives


def test_a_scope_narrows_the_verdict_and_not_the_simulation(world):
    world.run("filler", "a-0 b-0", cpu=15)
    world.run("large", "c-0", cpu=2)
    world.run("small", "c-0")
    world.put(Kind.NAMESPACES, {"metadata": {"name": "empty"}})

    def judged(scope):
        answer = world.answer(scope=scope)
        return answer.survives, [row.name for row in answer.scenarios[0].workloads]

    assert judged(VerdictScope(pods=parse_selector("app=large"))) == (False, ["large"])
    assert judged(VerdictScope(pods=parse_selector("app=small"))) == (True, ["small"])
    assert judged(VerdictScope(frozenset({"empty"}))) == (True, [])


@pytest.mark.parametrize(
    ("scope", "words"),
    [
        (VerdictScope(frozenset({"shop"})), "there is no namespace 'shop'"),
        (VerdictScope(pods=parse_selector("app=wbe")), "no pod matches app=wbe"),
    ],
)
def test_a_scope_that_covers_nothing_is_an_error(world, scope, words):
    world.run("web", "c-0")
    with pytest.raises(InvalidInput, match=words):
        scope.check(world.view)


def test_a_long_table_says_how_to_see_the_rest(world, capsys):
    for index in range(25):
        world.run(f"w{index}", "c-0")
    for all_rows, rows in ((False, 20), (True, 25)):
        print_answer(world.answer(), "Losing", all_rows)
        printed = capsys.readouterr().out
        assert (printed.count("deployment/w"), "which --all" in printed) == (rows, not all_rows)


@pytest.mark.parametrize(
    ("size", "lost", "tolerated", "seconds"),
    [(1, 1, 300, 360), (1, 1, 30, 90), (100, 100, 300, 1350), (100, 60, 300, 6350)],
)
def test_recovery_takes_the_controllers_queue_and_the_toleration(size, lost, tolerated, seconds):
    world = Imagined(a=size, b=1)
    for index in range(lost):
        world.add_node(f"a-{index}", "a", labels={"rack": "1"})
    world.run("web", "a-0", tolerations=tolerating(tolerated))
    scenario = world.lose("rack=1")
    assert (scenario.recovery_seconds, row_of(scenario).recovery_seconds) == (seconds, seconds)


@pytest.mark.parametrize(
    ("label", "deleted", "seconds"),
    [
        *((f"{SPOT}=spot", None, 80), (f"{SPOT}=spot", False, None)),
        *(("pool=cheap", None, None), ("pool=cheap", True, 80)),
    ],
)
def test_spot_nodes_are_deleted_so_that_no_eviction_stops(label, deleted, seconds):
    world = Imagined(a=5)
    for index in range(3):
        world.add_node(f"a-{index}", "a", labels={SPOT: "spot", "pool": "cheap"})
    world.run("db", "a-0 a-4", "StatefulSet", tolerations=tolerating(300))
    answer = world.answer(label, None, deleted)
    assert (answer.survives, answer.scenarios[0].recovery_seconds) == (bool(seconds), seconds)


def test_a_domain_whose_nodes_are_deleted_holds_no_minimum(world):
    world.run("web", "a-0 b-0 c-0", spread=by_zone())
    fates = (world.answer(f"{ZONE}=c", None, deleted) for deleted in (False, True))
    assert [each.scenarios[0].totals.pending for each in fates] == [1, 0]


def test_an_upgrade_does_not_put_a_replica_beside_its_only_sibling(world):
    world.run("web", "a-0 b-0")
    world.run("filler", "c-0", cpu=4)
    assert [step.survives for step in world.upgrade(ZONE, unavailable=1)] == [True] * 3
