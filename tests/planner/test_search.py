"""Workloads too large to list every load."""

import itertools
from math import inf

import numpy as np
import pytest

from tests.bench.plan import synthetic
from webhook.api.errors import InvalidInput
from webhook.planner.catalog import EXAMPLE, read_catalog
from webhook.planner.fleet_spec import PlanOptions, build_spec
from webhook.planner.formulation import formulate
from webhook.planner.inputs import read_inputs
from webhook.planner.option_values import Loss
from webhook.planner.planning import plan
from webhook.planner.solver.budget import Budget
from webhook.planner.solver.columns import Relaxation
from webhook.planner.solver.parts import pack_in_parts
from webhook.planner.solver.problem import Load

pytestmark = pytest.mark.slow


@pytest.fixture
def spec(write):
    def spec(pods, **options):
        inputs = read_inputs([write(pods)], hpa_at_max=False)
        return build_spec(inputs, read_catalog(EXAMPLE), PlanOptions(**options))

    return spec


@pytest.mark.parametrize("times", [1, 100])
def test_thousands_of_pods_end_within_the_gap_asked_for(spec, times):
    steps = []
    asked = spec(synthetic(30, 5000, seed=1, times=times))
    answer = plan(asked, seconds=200, gap=0.02, progress=lambda *step: steps.append(step))
    assert answer.bound <= answer.fleet.cost <= answer.bound * 1.02
    costs, bounds = map(list, zip(*steps, strict=True))
    assert (costs, bounds) == (sorted(costs, reverse=True), sorted(bounds))
    assert costs[0] > costs[-1]


@pytest.mark.parametrize("ticks", [0, 30, 100])
def test_whenever_time_runs_out_there_is_a_plan_and_a_true_bound(spec, ticks):
    asked = spec(synthetic(15, 300, seed=2))
    hurried = plan(asked, seconds=ticks, gap=0.0, clock=itertools.count().__next__)
    patient = plan(asked, seconds=200, gap=0.03)
    assert 0 < hurried.bound <= patient.fleet.cost
    assert hurried.fleet.cost >= patient.bound


@pytest.mark.parametrize("loss", Loss)
def test_surviving_a_loss_shows_progress_before_the_first_fleet_is_ready(spec, loss):
    steps = []
    asked = spec(synthetic(3, 9, seed=1), survive=loss)
    answer = plan(asked, seconds=200, gap=0.0, progress=lambda *step: steps.append(step))
    assert steps[0] == (inf, 0)
    assert all(bound <= answer.bound + 1e-9 <= cost + 2e-9 for cost, bound in steps)


def test_hundreds_of_shapes_are_packed_in_parts(spec):
    asked = spec(synthetic(150, 1500, seed=3))
    at_once = plan(asked, seconds=0, gap=0.0)
    answer = plan(asked, seconds=200, gap=0.05)
    assert answer.fleet.cost <= answer.bound * 1.05 < at_once.fleet.cost


def test_a_question_too_large_for_memory_is_refused_before_it_is_built(spec, monkeypatch):
    monkeypatch.setattr("webhook.planner.formulation._MAX_ENTRIES", 100)
    with pytest.raises(InvalidInput, match="3 kinds of pod on 47 kinds of node"):
        plan(spec(synthetic(3, 3, seed=1)), seconds=0, gap=0.0)


def test_larger_parts_are_tried_only_while_there_is_time(spec, monkeypatch):
    monkeypatch.setattr("webhook.planner.solver.parts.PART_SIZE", 4)
    problem = formulate(spec(synthetic(12, 40, seed=1))).problem.undominated()

    def packings(budget):
        return list(filter(None, pack_in_parts(problem, np.ones(12), budget)))

    assert len(packings(Budget(lambda: 0, deadline=200, gap=0.05))) == 2
    assert len(packings(Budget(lambda: 0, deadline=0, gap=0.05))) == 1


@pytest.mark.parametrize(("share", "nodes"), [(0, 0), (0.5, 2), (inf, 4)])
def test_a_step_of_rounding_buys_only_full_nodes_within_its_share(spec, share, nodes):
    problem = formulate(spec(synthetic(5, 5, seed=1))).problem
    relaxation = Relaxation(problem, [])
    # The last load asks for a pod that the first has taken.
    relaxation.nodes = {Load(0, ((at, 1),)): 0.9 for at in range(4)} | {Load(1, ((0, 1),)): 0.1}
    relaxation.cost = 4.1 * problem.price[0]
    assert relaxation.filled_nodes(share).total() == nodes


def test_a_few_shapes_get_the_optimum_even_when_less_would_do(spec):
    asked = spec(
        {"pods": 'pod(cpu: "700m", memory: "3Gi") * 333 + pod(cpu: "1300m", memory: "1Gi") * 171'}
    )
    answer = plan(asked, seconds=200, gap=0.5)
    assert answer.fleet.cost == pytest.approx(answer.bound)
