from fractions import Fraction
from pathlib import Path

import pytest

from tests.support.planning import fleet_of
from webhook.api.errors import InvalidInput
from webhook.planner.allocatable import Reserves
from webhook.planner.expression import parse_pods
from webhook.planner.inputs import read_inputs

README = Path("examples/plan/kubesurvival.yaml").read_text()
TENTH = Reserves(flat=Fraction(1, 10))
ONE, TWO = (("cpu", "1"),), (("cpu", "2"),)


@pytest.mark.parametrize("single_type", [True, False])
def test_the_readme_workload_takes_nine_t3_medium_and_that_is_proven(planned, single_type):
    report = planned(README, reserves=TENTH, single_type=single_type)
    assert fleet_of(report) == {"t3.medium": 9}
    assert (report.hourly_cost, report.lower_bound) == (0.3744, 0.3744)


@pytest.mark.parametrize(
    ("text", "pods"),
    [
        ("pod(cpu: 1) * 2 * 3", {ONE: 6}),
        ("2 * pod(cpu: 1) + pod(cpu: 2)", {ONE: 2, TWO: 1}),
        ('(pod(cpu: "1") + (3 * pod(cpu: 2)) * 2) * 5', {ONE: 5, TWO: 30}),
        ("pod() * 3", {(): 3}),
        ("pod(cpu: 1,) * 3", {ONE: 3}),
        ("# one\npod(cpu: 1) +\t\n# two\npod(cpu: 1) # with no newline", {ONE: 2}),
        ("pod(cpu: 1) * 0 + pod(cpu: 2) * 007", {TWO: 7}),
        ('pod(memory: "1Gi", gpu: 2)', {(("gpu", "2"), ("memory", "1Gi")): 1}),
    ],
)
def test_the_expression_language(text, pods):
    assert parse_pods(text) == pods


BAD = {
    "line 4, column 3: expected '.', '.' or the end, but found 'pod'": "pod(cpu: 1)\n  pod(cpu: 2)",
    "line 3, column 16: expected pod.*but found the end": "pod(cpu: 1) +",
    "line 3, column 7: expected cpu, memory, gpu or '.', but found 'ram'": "pod(ram: 1)",
    "line 3, column 15: memory: '1GB' is not a quantity": 'pod(memory: "1GB")',
    "line 3, column 12: cpu: -1 is negative": 'pod(cpu: "-1")',
    "line 3, column 15: cpu is given twice": "pod(cpu: 1, cpu: 2)",
    "line 3, column 11: expected a whole number, but found '1.5'": "pod() * 1.5",
    "expected a whole number, but found 'pod'": "2 * pod() * pod()",
    "expected '.' and the pods to repeat": "3",
    "line 3, column 8: expected '.', '.' or the end, but found '.'": "pod())",
    "line 3, column 11: this makes more than the limit": "pod() * " + "9" * 5000,
    "more than the limit of 1,000,000 pods": "(" * 9 + "pod()" + " * 100)" * 9,
    "nested more than 100 deep": "(" * 100_000,
}


@pytest.mark.parametrize("message", BAD)
def test_a_syntax_error_gives_its_place_in_the_file(write, message):
    with pytest.raises(InvalidInput, match=message):
        read_inputs([write(f"nodes: {{}}\npods: |\n  {BAD[message]}\n")], hpa_at_max=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pods: |\n  pod(cpu: 1)\n+ pod(cpu: 2)\n", "line 3, column 1: this is outside"),
        ("pods: |\n  pod(cpu: 1)\nmore: |\n  pod(cpu: 2)\n", "line 3, column 1: this is outside"),
        ("pods: pod(cpu: 1) * 3\n", r"line 1, column 14: .* after `pods: \|`"),
        ("pods: >\n  pod(cpu: 1) # a\n  + pod(cpu: 2)\n", "line 2, column 15: this comment runs"),
    ],
)
def test_pods_that_yaml_would_hide_are_not_dropped(write, text, message):
    with pytest.raises(InvalidInput, match=message):
        read_inputs([write(text)], hpa_at_max=False)


def test_trailing_tabs_repeats_and_unknown_types_do_not_stop_a_plan(planned):
    report = planned(
        "nodes:\n  aws:\n    region: us-west-2\n    instanceTypes:\n"
        "    - g4dn.12xlarge\t\n    - g4dn.12xlarge\t\n    - g4dn.12xlarg\n"
        'pods: |\n  pod(cpu: 2, memory: "4Gi", gpu: 3) * 30\n'
    )
    assert fleet_of(report) == {"g4dn.12xlarge": 30}
    assert (
        report.warnings[0]
        == "the catalogue has no prices for us-west-2; those of us-east-1 are used"
    )
    assert "g4dn.12xlarg is not in the catalogue (nearest: g4dn.12xlarge" in report.warnings[1]


def test_a_misspelt_key_does_not_open_the_whole_catalogue(planned):
    with pytest.raises(InvalidInput, match=r"nodes\.aws\.instancetypes; expected instanceTypes"):
        planned(README.replace("instanceTypes", "instancetypes"))
