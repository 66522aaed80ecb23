from pathlib import Path

import pytest
import yaml

from webhook.api.errors import InvalidInput
from webhook.culling.evidence import Cause
from webhook.culling.limits import limits_for
from webhook.culling.notebook import Key, Notebook, Ref
from webhook.culling.settings import NEVER, CullSettings, describe_settings, read_settings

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


def limits(own=None, namespace=None, gpus=0, cap=NEVER):
    notebook = Notebook(
        Ref("team", "nb"),
        annotations={} if own is None else {Key.IDLE_TIME: own},
        requests={"nvidia.com/gpu": gpus},
    )
    settings = CullSettings(idle_time=6 * HOUR, gpu_idle_time=2 * HOUR, max_idle_time=cap * HOUR)
    return limits_for(notebook, namespace or {}, settings)


@pytest.mark.parametrize(
    ("given", "hours"),
    [
        ({}, 6),
        ({"gpus": 1}, 2),
        ({"namespace": {Key.IDLE_TIME: "12h"}}, 12),
        ({"namespace": {Key.IDLE_TIME: "12h"}, "own": "60"}, 1),
        ({"namespace": {Key.IDLE_TIME: "12h"}, "gpus": 1}, 2),
        ({"namespace": {Key.IDLE_TIME: "1h"}, "gpus": 1}, 1),
        ({"namespace": {Key.GPU_IDLE_TIME: "4h"}, "gpus": 1}, 4),
        ({"namespace": {Key.GPU_IDLE_TIME: "4h"}}, 6),
        ({"own": "9h", "gpus": 1}, 9),
        ({"own": "Never"}, NEVER),
        ({"own": "never", "cap": 48}, 48),
        ({"own": "30d", "cap": 48}, 48),
        ({"namespace": {Key.IDLE_TIME: "never"}, "cap": 48}, 48),
    ],
)
def test_notebook_over_namespace_over_global_under_the_cap(given, hours):
    assert limits(**given).idle == hours * HOUR


@pytest.mark.parametrize("text", ["7 days", "0", "-1", "", "1\n2"])
def test_a_bad_annotation_gives_the_longest_limit_allowed(text):
    assert limits(own=text).idle == NEVER
    assert limits(namespace={Key.IDLE_TIME: text}, gpus=1, cap=48).idle == 48 * HOUR
    assert [problem.cause for problem in limits(own=text).problems] == [Cause.BAD_ANNOTATION]
