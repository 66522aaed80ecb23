"""A fleet that `ballast plan --survive` calls safe is one that `whatif lose` calls safe."""

import json
import random

import pytest

from tests.reports.whatif.imagined import Imagined
from tests.support.cluster import by_zone
from tests.support.planning import NO_RESERVE, app, avoiding, machine
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.api.settings import DEFAULTS
from webhook.cluster.kinds import Kind
from webhook.planner.catalog import Catalog
from webhook.planner.fleet_spec import PlanOptions
from webhook.planner.inputs import read_inputs
from webhook.planner.option_values import Loss
from webhook.planner.sandbox_objects import node_manifest
from webhook.reports.planning import answer
from webhook.reports.whatif.assessment import assess
from webhook.reports.whatif.disruptions import losses

CATALOG = Catalog([machine("small", 0.1, 4, 16), machine("large", 0.19, 8, 32)], [])
KEYS = {Loss.ZONE: ZONE, Loss.NODE: HOSTNAME}

pytestmark = pytest.mark.slow


def workloads(seed):
    draw = random.Random(seed)
    return {
        name: (
            draw.choice([1, 2, 3, 6, 9]),
            {"cpu": draw.choice(["500m", 1, 2, 3]), "memory": draw.choice(["1Gi", "4Gi"])}
            | draw.choice([{}, {}, {"spread": by_zone()}, {"affinity": avoiding(name)}]),
        )
        for name in ("api", "web", "worker")[: draw.randint(1, 3)]
    }


def as_planned(tmp_path, wanted, survive):
    """The planned nodes, with each pod where the plan puts it."""
    path = tmp_path / "workloads.json"
    path.write_text(json.dumps([app(name, n, **details) for name, (n, details) in wanted.items()]))
    options = PlanOptions(reserves=NO_RESERVE, survive=survive)
    fleet = answer(read_inputs([path], False), CATALOG, options, seconds=60, gap=0.05).fleet
    world, homes = Imagined(), dict.fromkeys(wanted, "")
    for index, batch in enumerate(each for each in fleet.batches for _ in range(each.count)):
        world.put(
            Kind.NODES, node_manifest(f"node-{index}", batch.offer, f"zone-{'abc'[index % 3]}")
        )
        for group, pods in batch.pods.items():
            homes[group.labels["app"]] += f"node-{index} " * pods
    for name, (_, details) in wanted.items():
        world.run(name, homes[name], **details)
    return world


def pending(world, loss):
    scenarios = assess(world.view, losses(world.view.nodes, KEYS[loss]), DEFAULTS).scenarios
    return max(each.totals.likely_pending for each in scenarios)


@pytest.mark.parametrize("loss", Loss)
def test_a_fleet_that_is_planned_to_survive_does(tmp_path, loss, seed):
    found = {
        case: pending(as_planned(tmp_path, workloads(case), loss), loss)
        for case in range(seed, seed + 8)
    }
    assert found == dict.fromkeys(found, 0)


@pytest.mark.parametrize("loss", Loss)
def test_the_cheapest_fleet_does_not(tmp_path, loss):
    assert pending(as_planned(tmp_path, {"web": (24, {"cpu": 1})}, None), loss) > 0
