"""The manual's commands print what it shows."""

import re
import shlex
from pathlib import Path

import pytest

from tests.reports.whatif.imagined import Imagined, tolerating
from tests.shipping.releases import Release
from tests.support.cluster import Cluster, by_zone
from tests.support.commands import run_ballast
from tests.support.helm import CHART
from tests.support.in_process import call_ballast
from tests.support.waiting import eventually
from webhook.cli.whatif.tables import print_answer
from webhook.kube.resources import BUDGETS
from webhook.reports.installation import installation_of
from webhook.reports.whatif import disruptions
from webhook.reports.whatif.assessment import assess
from webhook.sandbox.control_plane import Sandbox
from webhook.sandbox.objects import ZONE

DOCS = Path(__file__).parents[3] / "docs"
HASH = "pod-template-hash"
NAMESPACES = ("shop", "default")


def commands_of(page):
    """Each command of a page's console blocks, with the lines shown under it."""
    for block in re.findall(r"```console\n(.*?)```", (DOCS / page).read_text(), re.DOTALL):
        for step in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            yield command, [line for line in shown if line not in ("", "...")]


def missing(shown, printed):
    return [line for line in shown if line not in printed.splitlines()]


def test_the_examples_of_a_loss_and_a_drain(capsys):
    world = Imagined(a=1, b=1, c=1)
    usual = {"tolerations": tolerating(300)}
    world.run("web", "a-0 a-0 b-0 b-0 c-0 c-0", cpu=1, spread=by_zone(), **usual)
    world.run("search", "c-0 c-0 c-0", **usual)
    world.run("admin", "c-0", **usual)
    world.run_on_disks("nats", "a-0 b-0 c-0", **usual)
    world.budget("web", "web", pods=6, allowed=0, minAvailable=6)
    nodes, found = world.view.nodes, installation_of(world.view)
    for command, shown in commands_of("whatif.md"):
        if (words := shlex.split(command))[2] == "lose":
            print_answer(assess(world.view, disruptions.losses(nodes, words[3]), found), "Losing")
        else:
            print_answer(
                assess(world.view, [disruptions.drain(nodes, words[4])], found), "Draining"
            )
        printed = capsys.readouterr().out
        assert (bool(shown), missing(shown, printed)) == (True, []), printed


def test_the_example_of_a_check(monkeypatch):
    monkeypatch.chdir(DOCS.parent)
    [(command, shown)] = commands_of("check.md")
    assert missing(shown, call_ballast(*shlex.split(command)[1:]).stdout) == []


class Newcomer:
    """Types the commands into a sandbox, and stands in for the kubelet of Ballast's own pods."""

    def __init__(self, sandbox, folder):
        self.sandbox, self.release = sandbox, Release(sandbox, folder, "ballast-system")

    def type(self, command, status=0):
        command, _, file = command.partition(" > ")
        program, *words = shlex.split(command.replace("$image", "registry.example.com/ballast"))
        if program == "kubectl":
            printed = self.sandbox.kubectl(*words)
            if file:
                Path(file).write_text(printed)
            return printed
        if program == "helm":
            return self._helm(*words)
        assert program == "ballast"
        live = [] if "--snapshot" in words else [f"--kubeconfig={self.sandbox.kubeconfig}"]
        done = run_ballast(*words, *live)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def _helm(self, verb, name, *words):
        assert name == "ballast"
        self.release.stop()
        if verb == "uninstall":
            return self.release.helm(verb, *words, "--no-hooks")  # No kubelet runs them here.
        assert CHART.samefile(DOCS.parent / words[0])
        # The culler plays no part here, and is slow to start.
        printed = self.release.apply(verb, {"culler": {"runAs": "None"}}, *words[1:])
        self.release.start()
        return printed


@pytest.mark.slow
def test_the_first_hour(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Sandbox() as sandbox:  # Not the session's, which has Ballast installed already.
        cluster, user = Cluster(sandbox), Newcomer(sandbox, tmp_path)
        cluster.add_zones(a=1, b=1, c=1)
        sandbox.add_namespace("shop")
        web = cluster.deploy(replicas=6, namespace="shop", spread=by_zone(matchLabelKeys=[HASH]))
        in_c = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["c"]}]}
        wish = {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": in_c}]
        }
        mail = cluster.deploy("mail", replicas=1, namespace="shop", affinity={"nodeAffinity": wish})
        assert mail.pods_by_zone() == {"c": 1}
        stages = [["Audited", "Audited"], ["LeastLoaded", None], ["LeastLoaded", "LeastLoaded"]]
        for command, shown in commands_of("first-hour.md"):
            printed = user.type(command, status=int("Fails, with 1 new finding." in shown))
            assert missing(shown, printed) == [], printed
            if "rollout status" in command:
                web.wait()
            if "apply" in command:
                eventually(
                    lambda: sandbox.client.get(BUDGETS, "mail", "shop")["status"]["expectedPods"]
                )
            if "uncordon" in command:
                assert web.pods_by_zone() == {"a": 3, "b": 3}
                assert mail.pods_by_zone() in ({"a": 1}, {"b": 1})
            if command.startswith("helm") and "uninstall" not in command:
                eventually(lambda: [admission_in(cluster, n) for n in NAMESPACES], stages.pop(0))
        assert (stages, admission_in(cluster, "shop")) == ([], None)


def admission_in(cluster, namespace):
    """What admission says of a spread pod in a namespace."""
    pod = cluster.create_pod("probe", namespace=namespace, spread=by_zone(), dry_run=True)
    return pod["metadata"].get("annotations", {}).get("kubeballast.io/reason")
