"""Bugs and floods inside a replica: a handler that raises, a loop that dies, endless reviews."""

import json

import pytest
from prometheus_client import REGISTRY

from tests.support import builders
from tests.support.serving import review
from tests.support.waiting import eventually
from webhook.cluster import reservations
from webhook.kube.errors import ApiError
from webhook.runtime.supervisor import Supervisor
from webhook.sandbox.objects import ZONE, spread_by
from webhook.server.dispatch import Dispatcher, Route
from webhook.server.forward import Forwarder
from webhook.server.limits import REVIEW
from webhook.server.review import admit_unchanged
from webhook.tls.keychain import Keychain


def test_a_handler_that_raises_admits_the_pod_and_is_counted(caplog):
    def errors():
        labels = {"route": "/mutate", "reason": "InternalError"}
        return REGISTRY.get_sample_value("ballast_fail_open_total", labels) or 0

    before = errors()
    route = Route("/mutate", REVIEW.size, lambda _: 1 / 0, admit_unchanged)
    body = json.dumps(review(uid="unlucky")).encode()
    answer = Dispatcher(None, Forwarder(Keychain([]))).answer(route, body, hops=0)
    assert json.loads(answer)["response"] == {"uid": "unlucky", "allowed": True}
    assert errors() == before + 1
    assert {record.uid for record in caplog.records} == {"unlucky"}


def test_a_loop_that_crashes_is_restarted():
    supervisor, runs = Supervisor(), []

    def crash(_):
        runs.append("ran")
        raise RuntimeError("a bug")

    supervisor.spawn("crashing", crash)
    eventually(lambda: len(runs) >= 2)
    assert supervisor.healthy
    supervisor.stop(wait=5)


def test_an_api_error_is_logged_once_for_each_spell_of_it(caplog):
    supervisor, outcomes = Supervisor(), ["down", "down", "up", "down", "down"]

    def step():
        if outcomes and outcomes.pop() == "down":
            raise ApiError("down")

    supervisor.every("flapping", 0.001, step)
    eventually(lambda: not outcomes)
    supervisor.stop(wait=5)
    assert caplog.messages.count("flapping: down") == 2


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_loop_that_cannot_be_restarted_makes_the_process_unhealthy():
    def exit_thread(_):
        raise SystemExit

    supervisor = Supervisor()
    supervisor.spawn("exiting", exit_thread)
    eventually(lambda: not supervisor.healthy)


def test_reservations_stop_growing_at_their_limit_and_pods_are_still_admitted(monkeypatch):
    monkeypatch.setattr(reservations, "LIMIT", 100)
    world = builders.World(a=2, b=2)
    pods = [builders.bare(f"app-{n}", spread=spread_by(ZONE), cpu="1m") for n in range(150)]
    pins = [builders.pin_of(world.admit(pod)) for pod in pods]
    assert [pin is not None for pin in pins] == [True] * 100 + [False] * 50
    assert len(world.view.reservations) == 100
