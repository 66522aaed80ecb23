"""One real control plane for each test process, and a clean share of it for each test."""

import compileall
import os
import sys

import pytest

from tests.support.cluster import Cluster
from webhook.sandbox import launcher, programs
from webhook.sandbox.control_plane import Sandbox

# They need root, and have a command of their own: `make test-cluster`.
collect_ignore = ["real_nodes"]
# These start first, so that no test process is left alone with one at the end.
LONGEST_FILES = (
    *("test_server_tokens.py", "test_histories.py", "test_jupyterhub.py", "test_narrowing.py"),
    *(
        "test_replicas.py",
        "test_wheel.py",
        "test_chart_moves.py",
    ),
    *("test_outage_remedies.py", "test_drain_remedies.py"),
)
# NumPy's other threads would only spin, in every process that the tests start.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="for tests on generated clusters")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests that `make test-unit` leaves out, before `-m` picks among them.

    The quick files go last, where they even out the test processes.
    """
    for item in items:
        if "control_plane" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: (item.path.name not in LONGEST_FILES, item.path not in slow))


@pytest.fixture
def seed(request):
    return request.config.getoption("--seed")


def pytest_configure(config):
    config.addinivalue_line("markers", "serve(*flags): flags for the `ballast` fixture's process")
    # Under PYTHONDONTWRITEBYTECODE, as in many containers, each of the hundreds of `ballast`
    # processes that the tests start would otherwise compile the package anew.
    sys.dont_write_bytecode = False  # The same goes for pytest's own rewriting of the tests.
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(config.rootpath / "webhook", quiet=2)


@pytest.fixture(scope="session", autouse=True)
def _no_real_cluster(tmp_path_factory):
    """Whatever a test forgets to pass, it finds neither the user's cluster nor their settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("BALLAST_", "KUBERNETES_")) and name != programs.ASSETS:
                patch.delenv(name)
        patch.setenv("KUBECONFIG", str(tmp_path_factory.getbasetemp() / "no-kubeconfig"))
        yield


@pytest.fixture(scope="session")
def control_plane():
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def installed(control_plane):
    """The shipped manifests, and the replica that they call, which may not be running."""
    return launcher.install(control_plane)


@pytest.fixture
def cluster(request, control_plane, installed):
    """Stock Kubernetes with no nodes, unless the test also asks for `ballast`."""
    if "ballast" not in request.fixturenames:
        installed.kill()
        control_plane.configure_scheduler(None)
    cluster = Cluster(control_plane)
    yield cluster
    control_plane.kubelet.start()
    cluster.clean_up()


@pytest.fixture
def ballast(request, cluster, installed):
    """`ballast serve` behind the shipped webhooks and extender, kept while its flags are the same.

    Its counters therefore carry over between tests: compare a metric before and after.
    """
    marker = request.node.get_closest_marker("serve")
    flags = marker.args if marker else ()
    if not (installed.running and installed.flags == flags and installed.ready):
        installed.start(*flags)
    launcher.connect(installed)
    cluster.catch_up = installed.catch_up
    already_logged = len(installed.process.output())
    yield installed
    print(installed.process.output()[already_logged:][-6000:])  # Shown only on failure.
