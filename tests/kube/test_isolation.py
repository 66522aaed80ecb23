import json

import pytest
from prometheus_client import REGISTRY

from webhook.api.errors import InvalidInput
from webhook.kube.errors import ApiError, Unreachable, refusal
from webhook.kube.isolation import Isolation, ObjectName


def named(name):
    return ObjectName("Pod", "shop", name)


def answer(code, message="no"):
    return refusal(json.dumps({"message": message}).encode(), code)


def go_over(isolation, names, errors):
    served = []
    for name in isolation.in_turn(names, named):
        with isolation.confine(named(name)):
            if name in errors:
                raise errors[name]
            served.append(name)
    return served


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (KeyError(""), "Bug"),
        (InvalidInput("no such unit"), "Invalid"),
        *((answer(code), "Refused") for code in (400, 403, 404, 409, 422)),
        (answer(500, 'failed calling webhook "policy.example.com"'), "Refused"),
    ],
)
def test_a_failure_is_confined_counted_and_logged_once(error, cause, caplog, request):
    now, loop = 0, request.node.name
    isolation = Isolation(loop, lambda: now)
    for _ in range(3):
        assert go_over(isolation, "abc", {"a": error}) == ["b", "c"]
        now += 100
    assert [(each.name, each.cause) for each in isolation.failures] == [("a", cause)]
    assert ["Pod shop/a" in line for line in caplog.messages] == [True]
    labels = {"loop": loop, "cause": cause}
    assert REGISTRY.get_sample_value("ballast_object_failures_total", labels) == 3
    assert go_over(isolation, "abc", {}) == ["b", "c", "a"]
    assert isolation.failures == []


@pytest.mark.parametrize(
    "error",
    [Unreachable("cut"), *map(answer, (401, 429, 503, 504)), answer(500, "etcdserver: no leader")],
)
def test_an_outage_ends_the_pass_and_the_next_one_starts_with_the_other_objects(error):
    now = 0
    isolation = Isolation("test", lambda: now)
    with pytest.raises(ApiError):
        go_over(isolation, "abc", {"a": error})
    now = 100
    assert isolation.in_turn("abc", named) == ["b", "c", "a"]


def test_an_object_that_keeps_failing_is_tried_less_often_but_once_a_minute():
    now, tries = 0, []
    isolation = Isolation("test", lambda: now)
    for now in range(200):
        tries += [now] * isolation.is_due(named("a"))
        go_over(isolation, "a", {"a": answer(403)})
    assert tries == [0, 1, 3, 7, 15, 31, 63, 123, 183]


def test_many_failures_do_not_flood_the_log_and_each_is_named_in_time(caplog):
    now, errors = 0, {str(number): answer(403) for number in range(25)}
    isolation = Isolation("test", lambda: now)
    for lines in (10, 20, 25, 25):
        go_over(isolation, errors, errors)
        assert len(set(caplog.messages)) == len(caplog.messages) == lines
        now += 61
