"""`ballast cull` as it runs in a pod."""

import json
import threading
import time

import pytest

from tests.culling.servers import DAY, HOUR, MINUTE, CodeServer, Recorded, refused, stamp
from tests.support.waiting import eventually
from webhook.api.timestamps import parse_timestamp
from webhook.culling.notebook import Key
from webhook.kube.client import NotFound
from webhook.kube.resources import DEFINITIONS
from webhook.sandbox.notebooks import NOTEBOOKS, install_crd


def test_metrics_tell_what_was_stopped_freed_and_left_unknown(kubeflow):
    kubeflow.add("idle", Recorded(2 * DAY), gpus=2)
    kubeflow.add("busy", Recorded(2 * DAY, "busy"))
    kubeflow.add("refused", refused, annotations={Key.LAST_ACTIVITY: stamp(2 * DAY)})
    culler = kubeflow.start()

    states = ("stopped", "active", "unknown", "idle")
    eventually(lambda: [culler.metric("ballast_notebooks", state=s) for s in states], [1, 1, 1, 0])
    idle = {"namespace": kubeflow.namespace, "name": "idle"}
    stopped_at = parse_timestamp(kubeflow.annotations("idle")[Key.STOPPED])
    assert culler.metric("notebook_culling_total", **idle) == 1
    assert int(culler.metric("last_notebook_culling_timestamp_seconds", **idle)) == stopped_at
    freed = ("gpus", "cpu_cores", "memory_bytes")
    assert [culler.metric(f"ballast_notebook_freed_{x}_total") for x in freed] == [2, 2, 8 << 30]
    assert culler.metric("ballast_notebook_problems", reason="ProbeForbidden") == 1
    (event,) = kubeflow.cluster.events("refused")
    assert "AuthorizationPolicy" in event["message"]

    kubeflow.cluster.client.delete(NOTEBOOKS, "idle", kubeflow.namespace)
    eventually(lambda: culler.metric("notebook_culling_total"), 0)


def test_after_the_first_pass_neither_idle_nor_busy_notebooks_are_written(kubeflow):
    kubeflow.add("idle", Recorded(HOUR))
    kubeflow.add("busy", Recorded(HOUR, "busy"))
    kubeflow.add("refused", refused)
    culler = kubeflow.start()
    eventually(lambda: culler.metric("ballast_notebooks"), 3)
    culler.probes(30)

    assert culler.metric("ballast_culler_writes_total", result="ok") == 3


def test_a_warning_is_given_once_and_withdrawn_on_activity(kubeflow):
    server = kubeflow.add("nearly", Recorded(DAY - 20 * MINUTE))
    culler = kubeflow.start(WARNING_TIME="")
    culler.probes(3)
    written = kubeflow.annotations("nearly")
    assert written[Key.STOP_AT] in written[Key.WARNING]
    notice = parse_timestamp(written[Key.STOP_AT]) - parse_timestamp(written[Key.WARNED_AT])
    assert 30 * MINUTE <= notice <= 30 * MINUTE + 1

    server.state = "busy"

    eventually(lambda: kubeflow.events("nearly"), ["CullingSoon", "CullingWithdrawn"])
    assert Key.WARNING not in kubeflow.annotations("nearly")


def test_a_stop_and_start_between_two_checks_gives_a_whole_new_period(kubeflow):
    kubeflow.add("bounced", Recorded(20 * HOUR))
    kubeflow.start(IDLENESS_CHECK_PERIOD="1h")
    eventually(lambda: Key.STOP_AT in kubeflow.annotations("bounced"))

    started = int(time.time())
    kubeflow.annotate("bounced", {Key.STOPPED: "true"})
    kubeflow.annotate("bounced", {Key.STOPPED: None})

    def stop_at():
        return parse_timestamp(kubeflow.annotations("bounced").get(Key.STOP_AT)) or 0

    eventually(lambda: stop_at() >= started + DAY)


def test_a_notebook_that_comes_back_as_another_kind_of_server_is_recognised(kubeflow):
    kubeflow.add("nb", Recorded(HOUR))
    culler = kubeflow.start()
    culler.probes(2)
    kubeflow.annotate("nb", {Key.STOPPED: "true"})
    eventually(lambda: kubeflow.annotations("nb")[Key.STATE], "stopped")

    kubeflow.gateway.route(kubeflow.namespace, "nb", CodeServer(idle=0))
    kubeflow.annotate("nb", {Key.STOPPED: None})

    eventually(lambda: kubeflow.annotations("nb").get(Key.SERVER, "").startswith("code-server"))


def test_a_hanging_server_holds_up_neither_other_notebooks_nor_shutdown(kubeflow):
    release, asked = threading.Event(), []
    kubeflow.add("hangs", lambda path: asked.append(path) or (release.wait(200) and None))
    culler = kubeflow.start(PROBE_TIMEOUT="10m")
    eventually(lambda: asked)

    kubeflow.add("idle", Recorded(2 * DAY))

    eventually(kubeflow.stopped, {"idle"})
    assert len(asked) == 1
    assert culler.process.terminate() == 0
    release.set()


def test_two_replicas_work_as_one_and_either_can_carry_on(kubeflow):
    kubeflow.add("refused", refused)
    replicas = [kubeflow.start("--leader-elect", "--namespace=ballast-system") for _ in range(2)]
    eventually(lambda: sum(replica.metric("ballast_leader") for replica in replicas), 1)
    follower, leader = sorted(replicas, key=lambda replica: replica.metric("ballast_leader"))
    first = kubeflow.add("first", Recorded(2 * DAY))
    eventually(kubeflow.stopped, {"first"})
    eventually(lambda: leader.metric("ballast_notebooks"), 2)
    leader.probes(3)
    assert (first.probes, follower.metric("ballast_notebook_probes_total")) == (2, 0)

    leader.process.terminate()
    kubeflow.add("second", Recorded(2 * DAY))

    eventually(kubeflow.stopped, {"first", "second"})
    assert (kubeflow.events("first"), kubeflow.events("refused")) == (
        ["Culled"],
        ["ProbeForbidden"],
    )
    follower.process.terminate()


def test_the_built_in_culler_is_noticed_but_not_its_old_traces(kubeflow):
    kubeflow.add("nb", Recorded(HOUR), annotations={Key.BUILTIN_CHECK: stamp(DAY)})
    culler = kubeflow.start()
    culler.probes(2)
    assert culler.metric("ballast_culler_builtin_detected") == 0

    kubeflow.annotate("nb", {Key.BUILTIN_CHECK: stamp()})

    eventually(lambda: culler.metric("ballast_culler_builtin_detected"), 1)
    culler.probes(3)
    assert culler.process.output().count("built-in culler is running too") == 1


@pytest.mark.parametrize(
    ("env", "words", "error"),
    [
        ({"ENABLE_CULLING": "false"}, "culling is disabled", 0),
        ({"IDLE_TIME": "1 day"}, "IDLE_TIME", 1),
    ],
)
def test_off_or_misconfigured_it_stays_up_and_says_why(kubeflow, env, words, error):
    server = kubeflow.add("idle", Recorded(9 * DAY))
    culler = kubeflow.start(**env)

    assert words in culler.process.output()
    assert culler.metric("ballast_culler_config_error") == error
    assert culler.metric("ballast_culler_enabled") == 0
    assert culler.ready
    assert culler.process.terminate() == 0
    assert server.requests == []


def test_without_the_crd_it_waits_quietly_and_picks_it_up(kubeflow, cluster):
    def is_gone():
        try:
            cluster.client.list(NOTEBOOKS)
        except NotFound:
            return True
        return False

    cluster.client.delete(DEFINITIONS, "notebooks.kubeflow.org")
    eventually(is_gone)
    culler = kubeflow.start()
    eventually(lambda: culler.metric("ballast_culler_last_pass_timestamp_seconds"))
    assert culler.ready
    assert {json.loads(line)["level"] for line in culler.process.output().splitlines()} == {"info"}

    install_crd(cluster.sandbox)
    kubeflow.add("idle", Recorded(2 * DAY))

    eventually(kubeflow.stopped, {"idle"})
