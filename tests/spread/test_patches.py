"""Every patch applies, touches only the documented fields, and leaves a valid pod."""

import copy
import random

import pytest

from tests.support.builders import World, bare, pin_of, preference_of, replica
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.kube.resources import PODS
from webhook.sandbox.objects import spread_by

RACK = "example.com/rack"
FORGED = [
    "",
    "[]",
    '{"id": 1}',
    '{"id": "x", "nodeSelector": {"topology.kubernetes.io/zone": "a", "absent~/": "y"}}',
    *(
        f'{{"constraints": [{{"topologyKey": "{ZONE}", "whenUnsatisfiable": "{when}", {field}}}]}}'
        for when in ("DoNotSchedule", "ScheduleAnyway")
        for field in ('"minDomains": -1', '"minDomains": 2', '"nodeAffinityPolicy": "Sometimes"')
    ),
]
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
OWN_TERM = {
    "weight": 5,
    "preference": {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]},
}
AFFINITIES = [
    None,
    {},
    {"podAntiAffinity": {}},
    {"nodeAffinity": {}},
    {"nodeAffinity": {PREFERRED: []}},
    {"nodeAffinity": {PREFERRED: [OWN_TERM]}},
]


def random_pod(rng):
    spread = []
    for key, hard in rng.sample([(k, h) for k in (ZONE, RACK, HOSTNAME) for h in (0, 1)], 2):
        options = {
            "maxSkew": rng.randint(1, 3),
            "nodeAffinityPolicy": rng.choice(["Honor", "Ignore"]),
            "matchLabelKeys": ["pod-template-hash"],
        } | ({"minDomains": rng.randint(1, 3)} if hard else {})
        chosen = {name: value for name, value in options.items() if rng.random() < 0.5}
        spread.append(spread_by(key, hard=hard, **chosen))
    pod = replica(
        rng.choice("xyz"),
        rng.choice(["abc", "def"]),
        kind=rng.choice(["ReplicaSet", "Job"]),
        spread=spread,
    )
    if rng.random() < 0.7:
        pod["spec"]["nodeSelector"] = rng.choice(
            [None, {}, {"kubernetes.io/os": "linux"}, {ZONE: "a"}]
        )
    pod["metadata"]["annotations"] = rng.choice(
        [
            None,
            {},
            {"a": "b"},
            {"kubeballast.io/pin": rng.choice(FORGED)},
            {"kubeballast.io/preference": rng.choice(["", "=", f"{ZONE}=a"])},
        ]
    )
    if rng.random() < 0.6:
        pod["spec"]["affinity"] = copy.deepcopy(rng.choice(AFFINITIES))
    if rng.random() < 0.2:
        del pod["metadata"]["annotations"]
    return pod


def with_unknown_fields(value, name="metadata"):
    """Add a field wherever it cannot confine the pod. Anywhere else, it would prevent a pin."""
    if isinstance(value, list):
        return [with_unknown_fields(each, name) for each in value]
    if not isinstance(value, dict):
        return value
    maps = ("labels", "annotations", "nodeSelector", "matchLabels", "requests")
    inner = {k: each if k in maps else with_unknown_fields(each, k) for k, each in value.items()}
    if name in ("metadata", "labelSelector", PREFERRED):
        inner["fromTheFuture"] = {"deep": [1, {"er": None}]}
    return inner


def without_ballasts_fields(pod):
    pod = copy.deepcopy(pod)
    notes = pod["metadata"].pop("annotations", None) or {}
    selector = pod["spec"].pop("nodeSelector", None) or {}
    for constraint in pod["spec"]["topologySpreadConstraints"]:
        constraint.pop("minDomains", None)
        constraint.pop("nodeAffinityPolicy", None)
        for term in constraint["labelSelector"].pop("matchExpressions", ()):
            assert (term["key"], term["operator"]) == ("pod-template-hash", "NotIn")
    affinity = pod["spec"].pop("affinity", None) or {}
    nodes = affinity.pop("nodeAffinity", {})
    own_terms = [term for term in nodes.pop(PREFERRED, ()) if term["weight"] != 100]
    return pod, affinity, nodes, own_terms, notes.get("a"), selector.get("kubernetes.io/os")


@pytest.fixture
def world():
    world = World()
    for index in range(12):
        world.add_node(f"n{index}", "abc"[index % 3], labels={RACK: f"r{index % 2}"})
    world.see(bare("batch", cpu=8, priority=-10), "n2")  # So some pods only prefer zone c.
    return world


@pytest.mark.parametrize("seed", range(5))
def test_only_ballasts_fields_change_and_a_second_call_changes_none(world, seed):
    rng, pinned, preferring = random.Random(seed), 0, 0
    for _ in range(150):
        pod = with_unknown_fields(random_pod(rng))
        admitted = world.admit(pod)
        assert without_ballasts_fields(admitted) == without_ballasts_fields(pod)
        assert world.admit(admitted) == admitted
        pinned += pin_of(admitted) is not None
        preferring += preference_of(admitted) is not None
    assert pinned > 30
    assert preferring > 5


def test_the_api_server_accepts_every_patched_pod(world, cluster):
    rng = random.Random(7)
    for _ in range(150):
        admitted = world.admit(random_pod(rng))
        admitted["metadata"]["namespace"] = cluster.namespace
        stored = cluster.client.create(PODS, admitted, dry_run=True)
        assert pin_of(stored) == pin_of(admitted)
