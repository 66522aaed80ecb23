"""The sandbox's fixtures, under the same names, on real nodes. `make test-cluster` runs these."""

import pytest

from tests.real_nodes.harness.bring_up import real_cluster
from tests.real_nodes.harness.release import Release
from tests.real_nodes.harness.share import RealCluster
from webhook.sandbox import notebooks


def pytest_configure(config):
    config.addinivalue_line("markers", "helm(*flags): flags for the `ballast` fixture's release")


@pytest.fixture(scope="session")
def control_plane():
    with real_cluster() as control_plane:
        notebooks.install_crd(control_plane)
        yield control_plane


@pytest.fixture(scope="session")
def release(control_plane):
    """Not in ballast-system, to show that any namespace will do. It may not be installed."""
    control_plane.add_namespace("platform", {"pod-security.kubernetes.io/enforce": "restricted"})
    return Release(control_plane, "platform")


@pytest.fixture
def cluster(request, control_plane, release):
    """Stock Kubernetes, unless the test also asks for `ballast`."""
    if "ballast" not in request.fixturenames and release.flags is not None:
        release.uninstall()
    cluster = RealCluster(control_plane)
    yield cluster
    assert not control_plane.crashes(), "\n".join(control_plane.crashes())
    print(cluster.describe())  # Shown only on failure.
    cluster.clean_up()


@pytest.fixture
def ballast(request, cluster, release):
    """The chart, installed once and kept while its flags are the same."""
    marker = request.node.get_closest_marker("helm")
    flags = marker.args if marker else ()
    if release.flags != flags:
        release.install(*flags)
    yield release
    print(release.logs())
