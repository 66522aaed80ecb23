"""Which DaemonSet each node falls to, and how a view counts their pods."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.extender import GPU, Scheduling, owned_by, pod, policy_of, record
from webhook.api.annotations import PLACEHOLDER
from webhook.api.selectors import HOSTNAME, INSTANCE_TYPE
from webhook.capacity.placeholders.groups import NodeNames, groups_for
from webhook.cluster.node_record import NodeRecord
from webhook.reports.fit import fit
from webhook.reports.report import build_report
from webhook.scheduling import evaluate

GIB = 1 << 30


def policy(name="policy", **spec):
    return policy_of(name, enforcement="Placeholders", **spec)


def node(name, cpu=10, kind=None, more=(), **labels):
    labels |= {HOSTNAME: name} | ({INSTANCE_TYPE: kind} if kind else {})
    return NodeRecord(name, labels, {"cpu": 1000 * cpu, "memory": 64 * GIB, **dict(more)})


def placeholders_on(target, groups, nodes):
    """The requests of each DaemonSet whose affinity takes in a node."""
    names = NodeNames(nodes)
    return [
        dict(key.requests)
        for key, group in groups.items()
        if any(
            t.matches(target.name, target.labels) for t in (*names.only(group.named), *group.terms)
        )
    ]


LABELS = st.dictionaries(
    st.sampled_from(["pool", "zone", INSTANCE_TYPE, HOSTNAME]), st.sampled_from("ab")
)
EXPRESSIONS = st.builds(
    lambda key, operator, value: (
        {"key": key, "operator": operator} | ({"values": [value]} if "In" in operator else {})
    ),
    st.sampled_from(["pool", "zone", INSTANCE_TYPE]),
    st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist"]),
    st.sampled_from("ab"),
)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(
    st.lists(
        st.tuples(st.lists(EXPRESSIONS, max_size=2), st.sampled_from(["10%", "25%", 1, 6])),
        max_size=3,
    ),
    st.lists(st.tuples(LABELS, st.sampled_from([4000, 10_000])), max_size=6),
    LABELS,
)
def test_a_node_gets_the_strictest_headroom_and_none_ever_gets_two(specs, shapes, newcomer):
    policies = [
        policy(f"p{n}", nodeSelector={"matchExpressions": tests}, headroom={"cpu": cpu})
        for n, (tests, cpu) in enumerate(specs)
    ]
    nodes = [NodeRecord(f"n{n}", labels, {"cpu": cpu}) for n, (labels, cpu) in enumerate(shapes)]

    groups = groups_for(policies, nodes, ())

    for each in nodes:
        total = each.allocatable["cpu"]
        asked = [p.headroom["cpu"].of(total) for p in policies if p.nodes.matches(each.labels)]
        most = max((amount for amount in asked if amount <= total), default=0)
        assert placeholders_on(each, groups, nodes) == [{"cpu": most}] * bool(most)
    later = NodeRecord("later", newcomer | {HOSTNAME: "later"}, {})
    covering = placeholders_on(later, groups, nodes)
    assert len(covering) <= any(each.nodes.matches(later.labels) for each in policies)
    remembered = [shape for group in groups.values() for shape in group.shapes]
    assert groups_for(policies, nodes, remembered) == groups


def test_a_node_that_has_yet_to_join_is_covered_by_its_instance_type():
    nodes = [node("a", 10, "small"), node("b", 10, "small"), node("c", 40, "large")]
    groups = groups_for([policy(headroom={"cpu": "20%"})], nodes, ())

    def size(kind):
        return placeholders_on(node("new", kind=kind), groups, nodes)

    assert (size("small"), size("large")) == ([{"cpu": 2000}], [{"cpu": 8000}])
    assert size("never-seen") == size("small")


def test_an_instance_type_is_still_covered_after_its_last_node_has_gone():
    policies, small = [policy(headroom={"cpu": "20%"})], node("a", 10, "small")
    before = groups_for(policies, [small, node("c", 40, "large")], ())

    after = groups_for(policies, [small], [s for each in before.values() for s in each.shapes])

    assert placeholders_on(node("new", kind="large"), after, [small]) == [{"cpu": 8000}]


def test_an_amount_covers_a_pool_that_has_no_node():
    gpus = policy(nodeSelector={"matchLabels": {"pool": "gpu"}}, headroom={"cpu": 2})
    groups = groups_for([gpus], [], ())

    assert placeholders_on(node("new", pool="gpu"), groups, []) == [{"cpu": 2000}]
    assert placeholders_on(node("new", pool="web"), groups, []) == []


@pytest.mark.parametrize(
    ("headroom", "more", "requests"),
    [
        ({"cpu": 11, "memory": "1Gi"}, {}, {"memory": GIB}),
        ({"cpu": 1, GPU: 1}, {}, {"cpu": 1000}),
        ({GPU: "10%"}, {GPU: 8}, {GPU: 1}),
        ({"memory": "10%"}, {}, {"memory": 6554 << 20}),
        ({"hugepages-1Gi": "10%"}, {"hugepages-1Gi": 4 * GIB}, {"hugepages-1Gi": GIB}),
    ],
)
def test_a_placeholder_asks_only_for_what_its_node_can_give(headroom, more, requests):
    nodes = [node("a", more=more)]
    groups = groups_for([policy(headroom=headroom)], nodes, ())
    assert placeholders_on(nodes[0], groups, nodes) == [requests]


def test_a_placeholder_is_headroom_to_reports_and_fit_even_with_its_policy_unseen():
    world = Scheduling()
    world.add_node("a", cpu=10)
    idle = owned_by("DaemonSet", pod(cpu=2, labels={PLACEHOLDER: "x"}))
    world.see(idle, "a")
    world.see(pod(cpu=1), "a")

    (figures,) = build_report(world.view).nodes
    answer = fit(world.view, record(pod(cpu=1)))

    assert (figures.requested["cpu"], figures.requested["pods"]) == (1000, 1)
    assert (figures.free["cpu"], figures.headroom["cpu"], figures.available["cpu"]) == (
        9000,
        2000,
        7000,
    )
    assert (answer.fits, answer.runs_out_first) == (7, "cpu headroom")

    world.capacity_policy(enforcement="Placeholders", headroom={"cpu": "20%"})
    assert fit(world.view, record(pod(cpu=1))).fits == 7
    labels = [each.label for each in evaluate(world.view, record(pod(cpu=1))).bounds()]
    assert labels.count("cpu headroom") == 1

    world.view.capacity_policies.set("policy", None)
    world.view.see_deletion("default", idle["metadata"]["name"])
    assert fit(world.view, record(pod(cpu=1))).fits == 9


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        ({"nodeSelector": {"matchLabels": {"pool": "a b"}}}, "'a b' is not a label value"),
        ({"nodeSelector": {"matchLabels": {"Example.com/x": "a"}}}, "is not a label key"),
        ({"exempt": {"minPriority": 0}}, "spec.exempt: placeholders cannot"),
    ],
)
def test_a_policy_that_would_spoil_the_daemon_sets_is_ignored(spec, error):
    broken = policy(headroom={"cpu": 1}, **spec)
    assert error in broken.error
    assert not broken.has_placeholders


@pytest.mark.parametrize(
    "labels", [{"eks.amazonaws.com/compute-type": "fargate"}, {"type": "virtual-kubelet"}]
)
def test_a_node_that_runs_no_daemon_set_gets_no_placeholder(labels):
    nodes = [node("real"), node("virtual", **labels)]
    groups = groups_for([policy(headroom={"cpu": 1})], nodes, ())
    assert [placeholders_on(each, groups, nodes) for each in nodes] == [[{"cpu": 1000}], []]
