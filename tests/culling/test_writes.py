import msgspec
import pytest

from tests.culling.history import DAY, HOUR, MINUTE, START, History, failing, jupyter
from tests.support.builders import World
from webhook.api.timestamps import format_timestamp
from webhook.culling.evidence import ProblemCause
from webhook.culling.notebook import Key, Notebook, Ref
from webhook.culling.summary import summarize
from webhook.culling.targets.custom import CustomObject
from webhook.culling.targets.notebooks import KubeflowNotebooks
from webhook.reports.report import build_report

EVERY_MINUTE = range(0, 12 * HOUR, MINUTE)


@pytest.mark.parametrize("activity", [jupyter(worked=START + 0.25), failing()])
def test_a_notebook_that_does_not_change_is_written_once(activity):
    history = History(idle_time=DAY)
    for at in EVERY_MINUTE:
        history.check(at + 1, activity)
        if at == HOUR:
            history.restart_culler()
    assert history.writes == 1


@pytest.mark.parametrize(
    "activity",
    [
        lambda at: jupyter(busy=True),
        lambda at: jupyter(worked=START + at),
        lambda at: jupyter(worked=START + at, busy=at % 120 == 0),
        lambda at: jupyter(worked=START, touched=START + at),
    ],
    ids=["long cell", "printing terminal", "short cells", "open tab"],
)
def test_a_notebook_in_use_is_written_every_ten_minutes(activity):
    history = History(idle_time=DAY)
    for at in EVERY_MINUTE:
        history.check(at, activity(at))
    assert history.writes == len(EVERY_MINUTE) // 10


def test_the_exact_mark_is_written_once_the_work_ends():
    history = History(idle_time=DAY)
    history.check(0, jupyter(busy=True))
    history.check(60, jupyter(worked=START + 45))
    history.check(120, jupyter(worked=START + 45))
    assert history.notebook.annotations[Key.LAST_ACTIVITY] == format_timestamp(START + 45)


def test_activity_withdraws_a_warning_without_waiting_for_the_throttle():
    history = History(warning_time=None)
    history.check(HOUR - 5, jupyter(worked=START))
    history.check(HOUR - 4, jupyter(busy=True))
    assert Key.WARNING not in history.notebook.annotations
    assert history.events == ["CullingSoon", "CullingWithdrawn"]


def test_a_problem_is_announced_when_it_begins_or_changes():
    history = History()
    for at, cause in enumerate(
        [ProblemCause.FORBIDDEN, ProblemCause.FORBIDDEN, ProblemCause.TIMEOUT]
    ):
        history.check(at, failing(cause))
        history.restart_culler()
    assert history.events == [ProblemCause.FORBIDDEN, ProblemCause.TIMEOUT]


def test_no_key_would_be_copied_into_the_pod_template():
    assert [key for key in Key if "notebook" not in key] == [Key.STOPPED]


@pytest.mark.parametrize(
    ("activity", "expected"),
    [
        (jupyter(worked=START), ("idle", 600, 3000)),
        (jupyter(busy=True), ("active", 0, 3300)),
        (failing(), ("unknown", None, None)),
    ],
)
def test_the_annotations_alone_tell_idle_time_and_time_left(activity, expected):
    history = History()
    history.check(300, activity)
    summary = summarize(history.notebook, START + 600)
    assert (summary.state, summary.idle_seconds, summary.seconds_left) == expected


@pytest.mark.parametrize(
    ("limits", "gpus"),
    [
        ({"nvidia.com/gpu": "2", "cpu": "4"}, 2),
        ({"amd.com/gpu": 1}, 1),
        ({"nvidia.com/mig-1g.5gb": "3"}, 3),
        ({"nvidia.com/gpu": "1", "nvidia.com/gpumem": "8000"}, 1),
        ({"nvidia.com/gpu": "many"}, 0),
        ("none", 0),
    ],
)
def test_gpus_are_counted_from_the_template_however_odd(limits, gpus):
    template = {"spec": {"containers": [{"resources": {"limits": limits}}]}}
    body = msgspec.json.encode({"spec": {"template": template}, "status": {"containerState": []}})
    assert KubeflowNotebooks.read(msgspec.json.decode(body, type=CustomObject)).gpus == gpus


def test_a_busy_notebook_that_no_culler_has_seen_for_long_is_not_called_active():
    history = History()
    history.check(0, jupyter(busy=True))
    summary = summarize(history.notebook, START + 3 * HOUR)
    assert (summary.state, summary.idle_seconds, summary.seconds_left) == ("unchecked", None, None)
    assert summary.note == "Busy 3h ago, and not checked since"


@pytest.mark.parametrize(
    ("resource", "is_gpu"),
    [
        *((name, True) for name in ("nvidia.com/gpu", "nvidia.com/gpu.shared", "amd.com/gpu")),
        *(
            (name, True)
            for name in ("nvidia.com/mig-1g.5gb", "gpu.intel.com/i915", "habana.ai/gaudi")
        ),
        *((name, False) for name in ("nvidia.com/gpumem", "aliyun.com/gpu-mem", "rdma/hca")),
    ],
)
def test_the_culler_and_the_capacity_report_agree_on_what_a_gpu_is(resource, is_gpu):
    world = World()
    world.add_node("node", allocatable={resource: 2})
    (node,) = build_report(world.view).nodes
    held = Notebook(Ref("team", "nb"), requests={resource: 2}).gpus
    assert (held == 2, resource in node.unusable) == (is_gpu, is_gpu)
