"""The checker refuses each kind of wrong fleet."""

import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import pytest

from tests.support.cluster import by_hostname, by_zone
from tests.support.planning import NO_RESERVE, app, avoiding, machine
from webhook.planner.catalog import Catalog
from webhook.planner.check import InvalidPlan, check
from webhook.planner.fleet import Batch, Fleet
from webhook.planner.fleet_spec import PlanOptions, build_spec
from webhook.planner.inputs import read_inputs
from webhook.planner.option_values import Loss

CATALOG = Catalog([machine("x86", 1.0, 4), machine("arm", 1.0, 4, arch="arm64")], [])
ONE_NODE = [("x86", 0, [2])]
TWO_NODES = [("x86", 0, [1]), ("arm", 0, [1])]

# The fault: the workloads, the options, and nodes as (type, zone, pods of each workload).
WRONG = {
    "too little cpu": ([app("a", 2, cpu="2001m")], {}, ONE_NODE),
    "x86 has too little cpu": ([app("a", 2, cpu=2), app("d", 1, "DaemonSet")], {}, ONE_NODE),
    "has too little memory": ([app("a", 2, memory="30Gi")], {"headroom": Fraction(1, 5)}, ONE_NODE),
    "2 of its 3 pods placed": ([app("a", 3)], {}, ONE_NODE),
    "may not run on": ([app("a", 2, nodeSelector={"kubernetes.io/arch": "arm64"})], {}, ONE_NODE),
    "more than 1 pods that must spread": ([app("a", 2, spread=by_hostname())], {}, ONE_NODE),
    "share a x86": ([app("a", 1, affinity=avoiding("b")), app("b", 1)], {}, [("x86", 0, [1, 1])]),
    r"spread \[2, 0, 0\] over zones": ([app("a", 2, spread=by_zone())], {}, TWO_NODES),
    "must keep apart": ([app("a", 2, spread=by_zone(minDomains=9))], {}, TWO_NODES),
    "1 nodes, not 2": ([app("a", 2)], {"min_nodes": 2}, ONE_NODE),
    "mixes instance types": ([app("a", 2)], {"single_type": True}, TWO_NODES),
    "no spare node can replace": ([app("a", 2)], {"survive": Loss.NODE}, TWO_NODES),
    "without zone-a, .* 0 of its 2": ([app("a", 2)], {"survive": Loss.ZONE}, TWO_NODES),
}


def build(write, manifests, options, nodes):
    inputs = read_inputs([write(manifests)], hpa_at_max=False)
    spec = build_spec(inputs, CATALOG, PlanOptions(reserves=NO_RESERVE, **options))
    batches = [
        Batch(
            [offer for offer in spec.offers if offer.instance.name == name][zone],
            1,
            dict(zip(spec.groups, pods, strict=True)),
        )
        for name, zone, pods in nodes
    ]
    return spec, Fleet(batches)


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_fleet_is_refused(write, fault):
    with pytest.raises(InvalidPlan, match=fault):
        check(*build(write, *WRONG[fault]))


def test_a_fallback_may_not_use_the_zone_that_was_lost(write):
    spec, fleet = build(write, [app("a", 2)], {"survive": Loss.ZONE}, ONE_NODE)
    cheating = replace(fleet, without_zone=dict.fromkeys(spec.zones, fleet.batches))
    with pytest.raises(InvalidPlan, match="without zone-a, pods need nodes that are not there"):
        check(spec, cheating)


def test_a_bound_above_the_cost_is_never_taken_for_a_proof(write):
    spec, fleet = build(write, [app("a", 2)], {}, ONE_NODE)
    check(spec, fleet, bound=1.0)
    with pytest.raises(InvalidPlan, match="below the bound"):
        check(spec, fleet, bound=1.01)


def test_no_plan_is_returned_unchecked(planned, monkeypatch):
    monkeypatch.setattr("webhook.planner.formulation._room", lambda *_: {"cpu": 99_000, "pods": 99})
    manifest = app("a", 9, cpu=1, memory="0")
    with pytest.raises(InvalidPlan, match="too little cpu"):
        planned([manifest], CATALOG.types)


def test_the_checker_loads_none_of_the_solver():
    script = "import sys, webhook.planner.check; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "webhook.planner.check" in loaded
    assert not {"webhook.planner.solver", "webhook.planner.formulation"} & set(loaded)
