"""From a bare Debian machine to Ready nodes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from tests.real_nodes.harness import images, network, tools
from tests.real_nodes.harness.control_plane import ControlPlane
from tests.real_nodes.harness.enclosure import Enclosure
from tests.real_nodes.harness.node import Node
from webhook.sandbox.processes import Processes

# Uneven on purpose: with one node in each zone, stock Kubernetes keeps zones even by accident.
ZONES = {"a-0": "a", "a-1": "a", "b-0": "b"}
# Loading an image is the slow step, so only this node has Jupyter's.
NOTEBOOK_NODE = "b-0"


def prepare():
    """Install every program, and return the images. Both are cached."""
    tools.install_debian_packages()
    tools.cluster_programs()
    tools.helm()
    return images.build_all()


@contextmanager
def real_cluster():
    """Yields the control plane, once every node takes pods."""
    built = prepare()
    with Processes() as processes, closing(Enclosure(processes)) as enclosure:
        network.add_bridge(enclosure)
        nodes = [Node(enclosure, n, *named) for n, named in enumerate(ZONES.items(), start=1)]
        network.route_to_pods(enclosure, nodes)
        for node in nodes:
            network.route_to_pods(node.host, [other for other in nodes if other is not node])
            node.start_containerd(images.PAUSE)

        with ThreadPoolExecutor() as pool:
            loads = [pool.submit(_load_images, node, built) for node in nodes]
            control_plane = ControlPlane(enclosure, nodes)
            for node in nodes:
                node.join(control_plane)
            for load in loads:
                load.result()
        for node in nodes:
            node.wait_until_ready(control_plane.client)
        yield control_plane


def _load_images(node, built):
    for name, image in built.items():
        if name != "notebook" or node.name == NOTEBOOK_NODE:
            node.load(image.archive)
