import pytest

from tests.culling.harness import Kubeflow
from tests.culling.receiver import Receiver
from webhook.sandbox.jupyter import Jupyter
from webhook.sandbox.notebooks import Gateway, install_crd
from webhook.sandbox.processes import Processes


@pytest.fixture
def gateway():
    with Gateway() as gateway:
        yield gateway


@pytest.fixture
def kubeflow(cluster, installed, gateway):
    install_crd(cluster.sandbox)
    kubeflow = Kubeflow(cluster, gateway, installed.kubeconfig)
    yield kubeflow
    for daemon in kubeflow.daemons:
        daemon.process.kill()
        print(daemon.process.output()[-4000:])  # Shown only on failure.


@pytest.fixture(scope="module")
def jupyters():
    """Three real servers. The last has no terminals."""
    with Processes() as processes:
        flags = [(), (), ("--ServerApp.terminals_enabled=False",)]
        yield [server.wait() for server in [Jupyter(processes, *each) for each in flags]]


@pytest.fixture
def jupyter(jupyters):
    """The first of them. Afterwards all are cleared of kernels and terminals."""
    yield jupyters[0]
    for server in jupyters:
        for kernel in server.peek("kernels"):
            server.api("DELETE", f"kernels/{kernel['id']}")
    for server in jupyters[:2]:
        for terminal in server.peek("terminals"):
            server.api("DELETE", f"terminals/{terminal['name']}")


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver
