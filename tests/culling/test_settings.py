from pathlib import Path

import pytest
import yaml

from webhook.api.errors import InvalidInput
from webhook.culling.evidence import ProblemCause
from webhook.culling.limits import limits_for
from webhook.culling.notebook import Key, Notebook, Ref
from webhook.culling.settings import NEVER, CullSettings
from webhook.culling.variables import describe_settings, read_settings

HOUR = 3600
EXAMPLE = Path(__file__).parents[2] / "examples/culling/settings.yaml"


def read(**environment):
    return read_settings(environment)[0]


def test_the_defaults_are_kubeflows():
    settings = read(ENABLE_CULLING="", IDLE_TIME=" ")
    assert (settings.enabled, settings.idle_time, settings.period) == (False, 24 * HOUR, 60)


@pytest.mark.parametrize("name", ["IDLE_TIME", "CULL_IDLE_TIME"])
@pytest.mark.parametrize(
    ("text", "seconds"),
    [("5", 300), ("0.5", 30), ("8s", 8), ("90m", 5400), ("2H", 7200), (" 1h30m\r\n", 5400)],
)
def test_both_names_take_minutes_or_a_duration(name, text, seconds):
    assert read(**{name: text}).idle_time == seconds


def test_the_old_name_works_and_is_pointed_out():
    settings, remarks = read_settings({"IDLE_TIME": "5", "CULLING_CHECK_PERIOD": "2"})
    assert "CULL_IDLE_TIME=5m IDLENESS_CHECK_PERIOD=2m" in describe_settings(settings)
    assert [remark.split()[0] for remark in remarks] == ["IDLE_TIME", "CULLING_CHECK_PERIOD"]


def test_the_new_name_wins_as_it_does_in_kubeflow():
    settings, remarks = read_settings({"IDLE_TIME": "5", "CULL_IDLE_TIME": "60"})
    assert settings.idle_time == HOUR
    assert remarks == ["IDLE_TIME is ignored, because CULL_IDLE_TIME is set too"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("IDLE_TIME", text) for text in ("soon", "0", "-5", "nan", "inf", "1e3", "9" * 400)),
        ("CULL_IDLE_TIME", "99999d"),
        ("CULLING_CHECK_PERIOD", "0s"),
        ("IDLENESS_CHECK_PERIOD", "never"),
        ("ENABLE_CULLING", "yes"),
        ("CLUSTER_DOMAIN", "cluster.local/x"),
        ("CPU_THRESHOLD", "0"),
        ("CPU_THRESHOLD", "half"),
        ("GPU_THRESHOLD", "101"),
        ("PROMETHEUS_URL", "prometheus:9090"),
        ("GPU_QUERY", "up"),
        *(("GROUP_IDLE_TIME", text) for text in ("1h", "staff=soon", "=1h", "a=1h,a=2h")),
        ("JUPYTERHUB_CONCURRENCY", "0"),
        ("JUPYTERHUB_CA_FILE", __file__),
        ("PROMETHEUS_CA_FILE", "/no/such/file"),
    ],
)
def test_a_bad_setting_is_named(name, text):
    with pytest.raises(InvalidInput, match=f"^{name}[= ]"):
        read(**{name: text})


def test_a_password_is_never_printed():
    assert "secret" not in describe_settings(read(PROMETHEUS_URL="https://me:secret@prom"))
    with pytest.raises(InvalidInput) as error:
        read(PROMETHEUS_URL="me:secret@prom")
    assert "secret" not in str(error.value)


def test_the_example_is_valid():
    settings = read(**yaml.safe_load(EXAMPLE.read_text())["data"])
    assert (settings.enabled, settings.gpu_idle_time) == (True, 2 * HOUR)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("JUPYTERHUB_API_TOKEN", "s3cret", "s3cret\nmore"),
        ("PROMETHEUS_TOKEN", "s3cret", "s3cret\u2026"),
        ("PROMETHEUS_TOKEN_FILE", "", "s3cret"),
        ("NOTIFY_WEBHOOK_URL", "https://chat.example/s3cret", "chat.example/s3cret"),
    ],
)
def test_a_secret_is_printed_neither_when_right_nor_when_wrong(name, good, bad):
    settings = read(**{name: good})
    assert "s3cret" not in describe_settings(settings) + repr(settings)
    with pytest.raises(InvalidInput, match=f"^{name} is not valid") as error:
        read(**{name: bad})
    assert "s3cret" not in str(error.value)


def test_limits_by_name_are_read_as_people_write_them():
    settings = read(GROUP_IDLE_TIME=" Data Science = 90;cn=staff=Never,\r\nstudents=1H,")
    assert settings.group_idle_time == {"Data Science": 5400, "cn=staff": NEVER, "students": HOUR}


def limits(own=None, namespace=None, gpus=0, cap=NEVER, **whose):
    notebook = Notebook(
        Ref("team", "nb"),
        annotations={} if own is None else {Key.IDLE_TIME: own},
        requests={"nvidia.com/gpu": gpus},
        namespace_annotations=namespace or {},
        **whose,
    )
    by_group = {"students": HOUR, "staff": 24 * HOUR}
    settings = CullSettings(
        idle_time=6 * HOUR,
        gpu_idle_time=2 * HOUR,
        max_idle_time=cap * HOUR,
        group_idle_time=by_group,
        group_max_age=by_group,
        profile_idle_time={"batch": 72 * HOUR},
        profile_max_age={"batch": NEVER},
    )
    return limits_for(notebook, settings)


def test_the_age_limit_differs_by_group_and_profile_too():
    assert limits(groups=("students",)).age == HOUR
    assert limits(groups=("students",), profile="batch").age == NEVER


@pytest.mark.parametrize(
    ("given", "hours"),
    [
        ({}, 6),
        ({"gpus": 1}, 2),
        ({"namespace": {Key.IDLE_TIME: "12h"}}, 12),
        ({"namespace": {Key.IDLE_TIME: "12h"}, "own": "60"}, 1),
        ({"namespace": {Key.IDLE_TIME: "12h"}, "gpus": 1}, 12),
        ({"namespace": {Key.IDLE_TIME: "never"}, "gpus": 1}, NEVER),
        ({"namespace": {Key.GPU_IDLE_TIME: "never"}, "gpus": 1}, NEVER),
        ({"namespace": {Key.IDLE_TIME: "never", Key.GPU_IDLE_TIME: "9h"}, "gpus": 1}, 9),
        ({"namespace": {Key.IDLE_TIME: "3h", Key.GPU_IDLE_TIME: "9h"}, "gpus": 1}, 3),
        ({"namespace": {Key.GPU_IDLE_TIME: "1h"}, "groups": ("staff",), "gpus": 1}, 24),
        ({"namespace": {Key.GPU_IDLE_TIME: "1h"}, "profile": "batch", "gpus": 1}, 72),
        ({"namespace": {Key.IDLE_TIME: "1h"}, "gpus": 1}, 1),
        ({"namespace": {Key.GPU_IDLE_TIME: "4h"}, "gpus": 1}, 4),
        ({"namespace": {Key.GPU_IDLE_TIME: "4h"}}, 6),
        ({"own": "9h", "gpus": 1}, 9),
        ({"groups": ("students",), "namespace": {Key.IDLE_TIME: "12h"}}, 1),
        ({"groups": ("students", "staff", "other")}, 24),
        ({"groups": ("other",)}, 6),
        ({"groups": None}, 24),
        ({"groups": ("staff",), "gpus": 1}, 24),
        ({"groups": ("other",), "gpus": 1}, 2),
        ({"groups": ("students",), "profile": "batch"}, 72),
        ({"profile": "batch", "cap": 48}, 48),
        ({"own": "Never"}, NEVER),
        ({"own": "never", "cap": 48}, 48),
        ({"own": "30d", "cap": 48}, 48),
        ({"namespace": {Key.IDLE_TIME: "never"}, "cap": 48}, 48),
    ],
)
def test_the_most_specific_limit_wins_under_the_cap(given, hours):
    assert limits(**given).idle == hours * HOUR


@pytest.mark.parametrize("text", ["7 days", "0", "-1", "", "1\n2"])
def test_a_bad_annotation_gives_the_longest_limit_allowed(text):
    assert limits(own=text).idle == NEVER
    assert limits(namespace={Key.IDLE_TIME: text}, gpus=1, cap=48).idle == 48 * HOUR
    assert [problem.cause for problem in limits(own=text).problems] == [ProblemCause.BAD_ANNOTATION]
