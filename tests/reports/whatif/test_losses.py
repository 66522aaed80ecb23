"""What becomes of each kind of workload when nodes are lost."""

import pytest

from tests.reports.whatif.imagined import Imagined, row_of
from tests.reports.whatif.seeded import term
from tests.support.builders import replica
from tests.support.cluster import by_zone
from webhook.api.errors import InvalidInput
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.api.settings import DEFAULTS
from webhook.cluster.kinds import Kind
from webhook.reports.whatif import disruptions
from webhook.reports.whatif.assessment import assess

EVEN = "a-0 a-0 b-0 b-0 c-0 c-0"
UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}


@pytest.fixture
def world():
    return Imagined(a=1, b=1, c=1)


def test_a_lost_zone_holds_the_minimum_under_stock_and_not_with_ballast(world):
    world.run("web", EVEN, spread=by_zone())
    ours, stock = row_of(world.lose()), row_of(world.lose(stock=True))
    assert (ours.lost, ours.serving, ours.replaced, ours.pending) == (2, 4, 2, 0)
    assert (ours.recovers, ours.stock_pending) == (True, 2)
    assert (stock.pending, stock.recovers, stock.depends_on_order) == (2, False, False)
    assert stock.reasons == [f"topology spread on {ZONE}"]


def test_a_replacement_does_not_inherit_the_pin(world):
    world.set_replicas(3)
    for _ in range(3):
        pod = world.admit(replica(spread=by_zone(hard=False)))
        world.see(pod, pod["spec"]["nodeSelector"][ZONE] + "-0")
    assert row_of(world.lose(stock=True)).replaced == 1


def test_ballast_does_nothing_for_a_namespace_that_it_does_not_serve(world):
    world.put(
        Kind.NAMESPACES,
        {"metadata": {"name": "default", "labels": {"kubernetes.io/metadata.name": "kube-system"}}},
    )
    world.run("web", EVEN, spread=by_zone())
    assert row_of(world.lose()).pending == 2


def test_a_capacity_policy_binds_only_with_ballast(world):
    world.run("web", "a-0 b-0 c-0", cpu=7)
    world.put(Kind.CAPACITY_POLICIES, {"metadata": {"name": "p"}, "spec": {"headroom": {"cpu": 4}}})
    row = row_of(world.lose())
    assert (row.pending, row.stock_pending, row.reasons) == (1, 0, ["cpu headroom"])


def test_a_policy_that_falls_back_gets_past_a_full_zone(world):
    world.run("web", f"{EVEN} a-0 b-0 c-0", spread=by_zone())
    world.run("filler", "b-0", cpu="15700m")
    assert row_of(world.lose()).pending == 1
    world.add_policy(fallbackAfter="1m")
    assert row_of(world.lose()).pending == 0


def test_workloads_that_fail_come_first_and_so_does_the_worst_zone(world):
    world.run("web", EVEN, spread=by_zone())
    world.run("zeta", "b-0")
    worst, *others = assess(world.view, disruptions.losses(world.view.nodes, ZONE), None).scenarios
    assert (worst.name, len(others)) == (f"{ZONE}=b", 2)
    assert [(each.name, each.goes_down, each.recovers) for each in worst.workloads] == [
        ("web", False, False),
        ("zeta", True, True),
    ]


@pytest.mark.parametrize(
    ("details", "unreplaced", "recovers"),
    [
        ({"kind": "DaemonSet"}, 0, True),
        ({"kind": None}, 1, False),
        ({"kind": "StatefulSet"}, 1, False),
        ({"tolerations": [UNREACHABLE]}, 1, False),
        ({"tolerations": [{"operator": "Exists"}]}, 1, False),
    ],
)
def test_some_pods_are_lost_and_not_moved(world, details, unreplaced, recovers):
    world.run("web", "c-0", **details)
    [row] = world.lose().workloads
    assert (row.lost, row.replaced, row.pending) == (1, 0, 0)
    assert (row.unreplaced, row.recovers) == (unreplaced, recovers)


def test_the_default_toleration_only_delays_a_replacement(world):
    world.run("web", "c-0", tolerations=[UNREACHABLE | {"tolerationSeconds": 300}])
    assert row_of(world.lose()).replaced == 1


@pytest.mark.parametrize(
    ("fields", "reasons"),
    [
        ({"retries": 6}, []),
        ({"retries": 0}, ["the Job reaches its backoffLimit"]),
        ({"awaits_exit": True}, ["waits for the old pod to be gone"]),
    ],
)
def test_a_job_goes_on_unless_its_own_terms_forbid(world, fields, reasons):
    world.set_replicas(1, "web", kind=Kind.JOBS, **fields)
    world.run("web", "c-0", "Job")
    row = row_of(world.lose())
    assert (row.reasons, row.recovers, row.goes_down) == (reasons, not reasons, False)


def test_a_zonal_volume_follows_within_its_zone_only():
    world = Imagined(a=1, b=1, c=2)
    world.run_on_disks("db", "a-0 b-0 c-0", spread=by_zone())
    assert row_of(world.lose(f"{HOSTNAME}=c-0"), "db").pending == 0
    row = row_of(world.lose(), "db")
    assert (row.pending, row.depends_on_order, row.reasons[-1]) == (1, False, "volume out of reach")


def test_an_ordered_stateful_set_stops_at_its_first_pending_pod():
    world = Imagined(a=1, b=1, c=1)
    world.add_node("c-0", "c", labels={"pool": "old"})
    world.add_node("a-1", "a", labels={"pool": "old"})
    world.set_replicas(2, "db", kind=Kind.STATEFUL_SETS, in_order=True)
    world.run_on_disks("db", "c-0 a-1")
    assert row_of(world.drain("pool=old"), "db").pending == 2


def test_a_pod_that_cannot_finish_terminating_keeps_its_replacement_out_of_the_zone():
    world = Imagined(a=1, b=1, c=2)
    world.run("web", "a-0 b-0 c-0", affinity={"podAntiAffinity": term(ZONE, "web")})
    assert row_of(world.lose(f"{HOSTNAME}=c-0")).pending == 1
    assert row_of(world.drain(f"{HOSTNAME}=c-0")).pending == 0


@pytest.mark.parametrize(
    ("lost", "size", "is_frozen"),
    [(3, 5, True), (2, 3, False), (3, 6, False), (4, 4, False), (40, 51, False)],
)
def test_to_lose_most_of_a_small_zone_stops_evictions(lost, size, is_frozen):
    world = Imagined(a=size, b=1)
    for index in range(lost):
        world.add_node(f"a-{index}", "a", labels={"rack": "1"})
    world.run("web", "a-0 b-0")
    row = row_of(world.lose("rack=1"))
    assert (row.unreplaced, row.recovers) == (is_frozen, not is_frozen)


def test_a_pod_follows_the_one_that_it_must_run_beside(world):
    world.run("cache", "c-0")
    world.run("web", "c-0", cpu=2, affinity={"podAffinity": term(HOSTNAME, "cache")})
    assert world.drain().totals.pending == 0


def test_preemption_shifts_the_loss_to_a_workload_that_lost_nothing(world):
    world.run("web", "c-0", cpu=8, priority=100)
    world.run("batch", "a-0 " * 4 + "b-0 " * 4, cpu=4)
    scenario = world.lose()
    web, batch = row_of(scenario), row_of(scenario, "batch")
    assert (web.pending, batch.lost, batch.preempted, batch.pending) == (0, 0, 2, 2)
    assert (batch.likely_pending, scenario.survives) == (2, False)


def test_a_pod_that_never_preempts_waits(world):
    world.run("web", "c-0", cpu=8, priority=100, preemptionPolicy="Never")
    world.run("batch", "a-0 b-0", cpu=16)
    assert [(each.name, each.pending) for each in world.lose().workloads] == [("web", 1)]


def test_a_pod_that_was_pending_before_is_counted_and_not_blamed_on_the_loss(world):
    world.run("web", "a-0 c-0")
    world.see(replica(cpu=99), unschedulable=True)
    row = row_of(world.lose())
    assert (row.replicas, row.pending, row.already_pending, row.recovers) == (3, 1, 1, True)


def test_a_controller_that_is_scaling_down_replaces_only_what_it_wants(world):
    world.set_replicas(4)
    world.run("web", EVEN, spread=by_zone())
    assert row_of(world.lose(stock=True)).pending == 0


def test_to_lose_every_node_is_an_answer(world):
    world.run("web", EVEN, spread=by_zone())
    row = row_of(world.lose("kubernetes.io/os=linux"))
    assert (row.goes_down, row.pending, row.reasons) == (True, 6, ["no node is left"])


def test_what_is_not_modelled_is_named(world):
    world.run("kafka", "c-0", "StrimziPodSet", schedulerName="volcano")
    assert world.lose().not_modelled == [
        "whether a StrimziPodSet replaces a lost pod, for default/kafka",
        "the scheduler volcano, for default/kafka",
    ]


def test_the_view_is_left_as_it_was(world):
    world.run("web", EVEN, spread=by_zone(), cpu=7)
    before = list(world.view.pods), list(world.view.nodes)
    assess(world.view, disruptions.losses(world.view.nodes, ZONE), DEFAULTS)
    assert (list(world.view.pods), list(world.view.nodes)) == before


@pytest.mark.parametrize(
    ("ask", "text", "words"),
    [
        ("lose", "zone", f"labels are {ZONE}, "),
        ("lose", "", "labels are "),
        ("lose", f"{ZONE}=d", "are a, b, c"),
        ("lose", f"{ZONE}=", "are a, b, c"),
        ("drain", f"{ZONE} in (d,e)", "are a, b, c"),
        ("drain", "pool=blue", "no node matches pool=blue; the nodes' labels are "),
        ("drain", " ", "the selector is empty"),
        ("drain", "a=(", "cannot read the selector"),
    ],
)
def test_a_question_about_no_node_is_an_error_that_lists_what_exists(world, ask, text, words):
    with pytest.raises(InvalidInput) as error:
        getattr(world, ask)(text)
    assert words in str(error.value)


def test_a_pod_whose_node_is_gone_does_not_keep_its_workload_serving():
    world = Imagined(a=1, c=1)
    world.run("web", "c-0 gone")
    row = row_of(world.lose())
    assert (row.serving, row.goes_down) == (0, True)
