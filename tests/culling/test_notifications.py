"""Warnings and stops, on their way to a person."""

from tests.culling.harness import verdicts
from tests.culling.servers import DAY, Recorded
from tests.support.waiting import eventually
from webhook.api.timestamps import parse_timestamp
from webhook.culling.notebook import Key

CREATOR = "notebooks.kubeflow.org/creator"


def test_separate_runs_warn_once_wait_and_then_stop(kubeflow, receiver):
    kubeflow.add("old", Recorded(9 * DAY), annotations={CREATOR: "ada@example.com"})
    env = {"WARNING_TIME": "4s", "NOTIFY_WEBHOOK_URL": receiver.url}

    assert verdicts(kubeflow.once("--dry-run", **env)) == {"old": "would warn (Idle)"}
    assert verdicts(kubeflow.once(**env)) == {"old": "warned (Idle)"}
    eventually(lambda: kubeflow.once(**env) and kubeflow.stopped(), {"old"})

    warning, stop = receiver.messages
    assert receiver.events() == [("warning", "old"), ("stopped", "old")]
    assert (warning["owner"], warning["reason"]) == ("ada@example.com", "Idle")
    assert all(warning[field] in warning["text"] for field in ("owner", "stopAt", "advice"))
    assert "run a cell" in warning["advice"]
    assert parse_timestamp(warning["stopAt"]) >= parse_timestamp(warning["time"]) + 4
    assert kubeflow.annotations("old")[Key.STOPPED] == stop["stopAt"] >= warning["stopAt"]
    assert kubeflow.events("old") == ["Culled", "CullingSoon"]


def test_a_receiver_that_hangs_delays_no_check_and_no_exit(kubeflow, receiver):
    receiver.refusals = [None]
    kubeflow.add("first", Recorded(2 * DAY))
    culler = kubeflow.start(NOTIFY_WEBHOOK_URL=receiver.url)
    eventually(lambda: receiver.requests)

    kubeflow.add("second", Recorded(2 * DAY))

    eventually(kubeflow.stopped, {"first", "second"})
    assert receiver.requests == 1
    assert culler.process.terminate() == 0
    assert "did not take: 2" in culler.process.output()
    assert "s3cret" not in culler.process.output()


def test_a_fault_is_retried_a_redirect_is_not_followed_and_names_stay_text(kubeflow, receiver):
    receiver.refusals = [302, 503, 429]
    for name in ("a", "b"):
        kubeflow.add(name, Recorded(2 * DAY), annotations={CREATOR: "`<!channel>\n@all"})

    done = kubeflow.run(NOTIFY_WEBHOOK_URL=receiver.url)

    (message,) = receiver.messages
    assert (done.returncode, receiver.requests) == (0, 4)
    assert "of `'&lt;!channel&gt; @all` was stopped" in message["text"]
    assert "it answered 302, so this was not delivered" in done.stderr
    assert "s3cret" not in done.stderr
