"""The wheel runs the whole demo, and so `ballast serve`, with no checkout in sight.

It borrows this environment's dependencies, so as to need no network. test_from_scratch.py does not.
"""

import json
import re
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.installs import CHECKOUT, assert_demo_outcome, run
from tests.support.waiting import eventually
from webhook.kube.client import connect
from webhook.kube.resources import NODES
from webhook.sandbox import loopback

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", home, cwd=CHECKOUT)
    venv.create(home / "env")
    pip = (sys.executable, "-m", "pip", "--python", home / "env/bin/python")
    run(*pip, "install", "--no-index", "--no-deps", *home.glob("*.whl"), cwd=home)
    (packages,) = home.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return home


def test_the_wheel_carries_the_manifests(home):
    show = "from webhook.sandbox.shipped import MANIFESTS; print(MANIFESTS)"
    packaged = Path(run(home / "env/bin/python", "-c", show, cwd=home).stdout.strip())
    assert packaged.is_relative_to(home)

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*")}

    assert files(packaged) == files(CHECKOUT / "manifests")


def test_the_wheel_carries_the_dashboards_page(home):
    static = "webhook/dashboard/static/*"
    packaged = {path.name for path in home.glob(f"env/lib/*/site-packages/{static}")}
    assert packaged == {path.name for path in CHECKOUT.glob(static)} > {"index.html"}


def test_kubectl_runs_it_as_a_plugin(home, cluster, monkeypatch):
    monkeypatch.setenv("PATH", str(home / "env/bin"))
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    plugin = (cluster.sandbox.bin / "kubectl", "ballast")
    cluster.add_node("only")
    answer = json.loads(run(*plugin, "capacity", "-o", "json", cwd=home).stdout)
    assert [node["name"] for node in answer["nodes"]] == ["only"]

    help_text = " ".join(run(*plugin, "notebooks", "stop", "-h", cwd=home).stdout.split())
    assert help_text.startswith("Usage: kubectl ballast notebooks stop")
    assert "Example: kubectl ballast notebooks stop" in help_text


def test_the_demo_shows_all_three_jobs_and_leaves_nothing(home, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = run(home / "env/bin/ballast", "demo", cwd=home)
    assert_demo_outcome(done.stdout)
    assert "Starting etcd" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_kept_demo_has_a_dashboard_and_a_kubeconfig_until_ctrl_c(home):
    with subprocess.Popen(
        [home / "env/bin/ballast", "demo", "--keep"],
        cwd=home,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as demo:
        try:
            output = ""
            while "-m webhook" not in output and (line := demo.stdout.readline()):
                output += line
            assert "KUBECONFIG" in output, output + demo.stderr.read()
            kubeconfig = Path(re.search(r"KUBECONFIG=(\S+)", output)[1])
            assert len(connect(kubeconfig).list(NODES)) == 10
            dashboard = int(re.search(r"Dashboard: +http://127.0.0.1:(\d+)", output)[1])
            eventually(lambda: b"kind: SpreadPolicy" in loopback.get(dashboard, "/api/overview")[1])

            demo.send_signal(signal.SIGINT)
            assert demo.wait(60) == 0
        finally:
            demo.kill()
        assert "Traceback" not in demo.stderr.read()
    assert not kubeconfig.exists()
    assert not loopback.answers(dashboard, "/")
