import json

from tests.culling.servers import DAY, HOUR, Recorded
from tests.support.commands import run_ballast
from webhook.culling.notebook import Key


def notebooks(kubeflow, *arguments):
    return run_ballast("notebooks", f"--kubeconfig={kubeflow.cluster.kubeconfig}", *arguments)


def test_the_list_shows_what_the_culler_recorded_and_probes_nothing(kubeflow):
    server = kubeflow.add("idle", Recorded(2 * HOUR), gpus=2)
    kubeflow.once()
    kubeflow.add("new", Recorded(HOUR))
    kubeflow.add("odd", server, annotations={Key.STOPPED: "", Key.STOP_REASON: "\x1b[2J[red]"})
    probes = server.probes

    idle, new, odd = json.loads(notebooks(kubeflow, "list", "-A", "-ojson").stdout)["notebooks"]
    table = notebooks(kubeflow, "-n", kubeflow.namespace).stdout

    assert (idle["state"], idle["gpus"], idle["idleSeconds"] // HOUR) == ("idle", 2, 2)
    assert idle["secondsLeft"] // HOUR == 21
    assert (new["state"], odd["state"]) == ("unchecked", "stopped")
    assert table.splitlines()[-1].endswith(r"\x1b[2J[red]")
    assert server.probes == probes


def test_a_notebook_stopped_and_started_by_hand_gets_a_whole_new_period(kubeflow):
    kubeflow.add("nb", Recorded(9 * DAY))
    kubeflow.add("locked", Recorded(9 * DAY), annotations={Key.STOPPED: "true"})

    notebooks(kubeflow, "stop", "nb", "locked", "-n", kubeflow.namespace)
    assert kubeflow.annotations("nb")[Key.STOP_REASON].startswith("Requested")
    assert kubeflow.annotations("locked") == {Key.STOPPED: "true"}

    notebooks(kubeflow, "start", f"{kubeflow.namespace}/nb")
    assert kubeflow.once()["nb"]["verdict"] == "keep (idle)"


def test_a_wrong_name_gets_one_line(kubeflow):
    done = notebooks(kubeflow, "start", "nope")
    assert done.returncode == 1
    assert done.stderr == "error: there is no notebook default/nope; see `ballast notebooks -A`\n"
