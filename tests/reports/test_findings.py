import pytest
import yaml

from tests.reports.whatif.test_installation import add_webhook
from tests.support.builders import World, bare, replica
from webhook.api.selectors import HOSTNAME
from webhook.api.timestamps import format_timestamp
from webhook.cluster.kinds import Kind
from webhook.culling.notebook import Key, Notebook, Ref
from webhook.culling.summary import Summary, summarize
from webhook.reports.findings import find
from webhook.reports.findings.finding import MAX_CASES
from webhook.reports.report import build_report
from webhook.reports.workloads import survey_workloads
from webhook.spread.decisions import Reason

GPU = "nvidia.com/gpu"
APART = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}}
        ]
    }
}


@pytest.fixture
def world():
    return World(a=1, b=1, c=1)


def findings(world, notebooks=()):
    cluster = world.view
    return find(cluster, survey_workloads(cluster), build_report(cluster).nodes, notebooks)


def test_a_balanced_cluster_has_no_findings(world):
    world.place(replica(), a=2, b=2, c=2)
    assert findings(world) == []


def test_the_gain_counts_only_the_workloads_that_ballast_could_even_out(world):
    world.place(replica("web"), a=5, b=1)
    world.place(replica("batch", kind="Job"), a=9)
    (finding,) = findings(world)
    assert finding.title == "2 skewed workloads"
    assert finding.gain == (
        "Ballast could even out 1 of them. "
        "Losing the largest zone of each would then cost 2 pods, not 5."
    )
    assert [case.name for case in finding.cases] == ["default/batch", "default/web"]
    assert yaml.safe_load(finding.policy)["spec"]["podSelector"] == {"matchLabels": {"app": "web"}}


@pytest.mark.parametrize(
    ("details", "why"),
    [
        ({"kind": "Job"}, "could not be rescued"),
        ({"resourceClaims": [{"name": "gpu"}]}, "does not evaluate"),
        ({"schedulerName": "volcano"}, "scheduler is not listed"),
    ],
)
def test_no_policy_is_offered_for_pods_that_the_webhook_would_not_pin(world, details, why):
    world.place(replica(**details), a=3)
    (finding,) = findings(world)
    assert finding.policy == ""
    assert why in finding.cases[0].fact


def test_nothing_is_promised_where_the_other_zones_are_full(world):
    world.place(replica(), a=3)
    world.fill("b-0", "c-0")
    (finding,) = findings(world)
    assert (finding.gain, finding.policy) == ("A new policy would not help.", "")
    assert finding.cases[0].fact == "3/0/0 by zone; no emptier domain has room for its pods"


def test_no_policy_is_offered_twice_or_for_the_control_planes_namespace(world):
    system = replica("dns")
    system["metadata"]["namespace"] = "kube-system"
    world.place(system, a=2)
    world.place(replica(), a=3)
    world.add_policy("zones", podSelector={"matchLabels": {"app": "web"}})
    (finding,) = findings(world)
    assert finding.policy == ""
    assert [case.fact for case in finding.cases] == [
        "3/0/0 by zone; SpreadPolicy zones covers it already",
        "2/0/0 by zone; Ballast leaves this namespace alone",
    ]


@pytest.mark.parametrize(
    ("details", "policy", "why"),
    [
        ({"kind": "Job"}, {}, Reason.NOT_RESCUABLE),
        ({"kind": "Kafka"}, {}, Reason.NOT_OPTED_IN),
        ({"annotations": {"kubeballast.io/ignore": "true"}}, {}, Reason.OPTED_OUT),
        ({"schedulerName": "volcano"}, {}, Reason.OTHER_SCHEDULER),
        ({}, {"mode": "Audit"}, Reason.AUDITED),
    ],
)
def test_a_policy_does_not_cover_a_workload_that_gets_no_pin(world, details, policy, why):
    world.place(replica(**details), a=3)
    world.add_policy("zones", **policy)
    (finding,) = findings(world)
    assert finding.cases[0].fact.endswith(f"SpreadPolicy zones selects it, but {why.meaning}")


def test_a_policy_selects_by_labels_that_outlast_a_release(world):
    for index in range(3):
        pod = replica("db", kind="StatefulSet")
        pod["metadata"]["labels"] = {
            "role": "db",
            "helm.sh/chart": "db-1.2.3",
            "controller-revision-hash": "abc",
            "statefulset.kubernetes.io/pod-name": f"db-{index}",
        }
        world.see(pod, "a-0")
    policy = yaml.safe_load(findings(world)[0].policy)
    assert policy["spec"]["podSelector"] == {"matchLabels": {"role": "db"}}


def test_only_the_worst_cases_are_listed_but_all_are_counted(world):
    for index in range(MAX_CASES + 3):
        world.place(replica(f"app{index}"), a=2)
    (finding,) = findings(world)
    policies = list(yaml.safe_load_all(finding.policy))
    assert (finding.count, len(finding.cases), len(policies)) == (MAX_CASES + 3, *[MAX_CASES] * 2)


def test_gpus_keep_what_the_median_gpu_in_use_has_beside_it(world):
    for name in ("starved", "roomy", "cordoned"):
        world.add_node(name, "a", allocatable={GPU: 8}, cordoned=name == "cordoned")
    world.fill("starved", "cordoned")
    world.see(bare("small", cpu=1, memory="1Gi", requests={GPU: 1}), "roomy")
    world.see(bare("usual", cpu=6, memory="24Gi", requests={GPU: 3}), "roomy")
    (finding,) = findings(world)
    assert (finding.count, [case.name for case in finding.cases]) == (8, ["starved"])
    assert finding.gain.startswith("Of 12 free GPUs, 8 ")
    spec = yaml.safe_load(finding.policy)["spec"]
    assert spec == {"pack": [GPU], "keepPerFree": {GPU: {"cpu": "2", "memory": "8Gi"}}}


def test_with_no_gpu_in_use_each_keeps_half_its_share_of_the_node(world):
    world.add_node("starved", "a", allocatable={GPU: 4})
    world.fill("starved")
    kept = yaml.safe_load(findings(world)[0].policy)["spec"]["keepPerFree"]
    assert kept == {GPU: {"cpu": "2", "memory": "8Gi"}}


def test_a_notebook_is_idle_after_an_hour_and_never_when_nothing_is_known(world):
    idle_hours_and_gpus = {"lunch": (0.9, 1), "cpu": (7, 0), "gpu": (3, 2), "new": (1, 1)}
    notebooks = [
        Summary("team", name, "unchecked", int(hours * 3600), None, gpus, "")
        for name, (hours, gpus) in idle_hours_and_gpus.items()
    ]
    unknown = Summary("team", "unknown", "unknown", None, None, 8, "")
    exempt = Summary("team", "exempt", "exempt", 9 * 3600, None, 8, "")
    assert findings(world, [unknown, exempt]) == []
    (finding,) = findings(world, [*notebooks, exempt])
    assert [case.name for case in finding.cases] == ["team/gpu", "team/new", "team/cpu"]
    assert finding.gain == (
        "3 GPUs held idle for an hour or more. Past the suggested limits: 1 notebook, with 2 GPUs."
    )


def test_rebalancing_is_promised_only_for_the_workloads_that_it_would_move(world):
    world.place(replica("db", kind="StatefulSet"), a=3)
    (finding,) = findings(world)
    assert finding.advice.endswith("Rebalancing would move none of these pods.")
    assert finding.cases[0].fact.endswith("no policy sets evictFirst (it is a StatefulSet)")
    world.place(replica(), a=3)
    assert "Enforce, 1 workload could even out sooner" in findings(world)[0].advice
    world.add_policy(rebalance={"evictFirst": True})
    assert "Enforce, 2 workloads could even out sooner" in findings(world)[0].advice


KEPT = {"keepPerFree": {GPU: {"cpu": "1"}}}


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        (KEPT, f"CapacityPolicy mine already keeps room beside {GPU}."),
        (KEPT | {"mode": "Audit"}, "CapacityPolicy mine is in Audit mode"),
        (KEPT | {"nodeSelector": {"matchLabels": {"a": "b"}}}, "CapacityPolicy mine to starved."),
        ({"pack": [GPU]}, f"Add `keepPerFree: {{{GPU}: {{cpu: 2, memory: 8Gi}}}}` to that policy."),
    ],
)
def test_no_second_policy_is_offered_for_a_gpu_that_has_one(world, spec, advice):
    world.add_node("starved", "a", allocatable={GPU: 4})
    world.fill("starved")
    world.put(Kind.CAPACITY_POLICIES, {"metadata": {"name": "mine"}, "spec": spec})
    (finding,) = findings(world)
    assert finding.policy == ""
    assert advice in finding.advice


def idle_for_nine_hours(world, state=None, stops_in=None, namespace=None):
    annotations = {Key.LAST_ACTIVITY: format_timestamp(world.now - 9 * 3600)}
    if state:
        annotations |= {Key.STATE: state, Key.STOP_AT: format_timestamp(world.now + stops_in)}
        annotations[Key.WARNING] = "Will be stopped"
    notebook = Notebook(
        Ref("team", "draft"), annotations=annotations, namespace_annotations=namespace or {}
    )
    return summarize(notebook, world.now)


@pytest.mark.parametrize(
    ("state", "stops_in", "advice", "fact"),
    [
        (None, None, "Install Ballast first.", "0 GPUs"),
        ("idle", 7200, "Ballast's culler is at work", "stops in 2h"),
        ("warned", -30, "Ballast's culler is at work", "was due to stop 30s ago"),
        ("warned", -7200, "Ballast's culler has missed the stop time", "was due to stop 2h ago"),
    ],
)
def test_the_idle_finding_knows_what_the_culler_has_done(world, state, stops_in, advice, fact):
    (finding,) = findings(world, [idle_for_nine_hours(world, state, stops_in)])
    assert finding.advice.startswith(advice)
    assert finding.cases[0].fact.endswith(fact)
    assert bool(finding.policy) == (state is None)


def test_nobody_is_told_to_install_a_ballast_that_is_running(world):
    world.see(replica("ballast", labels={"app.kubernetes.io/name": "ballast"}), "a-0")
    (finding,) = findings(world, [idle_for_nine_hours(world)])
    assert finding.advice.startswith("Ballast is installed, but culling is off")


def test_nobody_is_told_to_install_a_ballast_whose_webhook_is_there(world):
    add_webhook(world)
    (finding,) = findings(world, [idle_for_nine_hours(world)])
    assert finding.advice.startswith("Ballast is installed, but culling is off")


def test_the_idle_finding_follows_the_limits_that_a_namespace_sets(world):
    assert findings(world, [idle_for_nine_hours(world, namespace={Key.IDLE_TIME: "never"})]) == []
    (finding,) = findings(world, [idle_for_nine_hours(world, namespace={Key.IDLE_TIME: "7d"})])
    assert "Past the suggested limits: 0 notebooks" in finding.gain


def test_a_stop_time_in_the_past_says_that_nothing_has_checked_since(world):
    summary = idle_for_nine_hours(world, "warned", -7200)
    assert (summary.state, summary.seconds_left) == ("unchecked", None)
    assert summary.note == "Its stop time passed 2h ago, and nothing has checked it since"
