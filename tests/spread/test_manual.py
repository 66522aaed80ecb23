"""The examples work, and the manual lists every cause of a rescue."""

from pathlib import Path

from webhook.spread.rescue import RescueCause

ROOT = Path(__file__).parents[2]
CAPACITY = "karpenter.sh/capacity-type"


def test_the_example_policies_apply_and_hold_together(cluster, ballast):
    for zone in "ab":
        for kind in ("spot", "on-demand"):
            cluster.add_node(f"{zone}-{kind}", zone, labels={CAPACITY: kind})
    for example in (ROOT / "examples/spread").iterdir():
        cluster.apply(example.read_text())
    web = cluster.deploy(replicas=20)
    assert (web.pods_by(CAPACITY), web.pods_by_zone()) == (
        {"spot": 14, "on-demand": 6},
        {"a": 10, "b": 10},
    )
    web.scale(10)
    assert (web.pods_by(CAPACITY), web.pods_by_zone()) == (
        {"spot": 7, "on-demand": 3},
        {"a": 5, "b": 5},
    )


def test_the_manual_lists_every_cause_of_a_rescue():
    page = (ROOT / "docs/spread.md").read_text()
    assert [each for each in RescueCause if f"`{each}`" not in page] == []
