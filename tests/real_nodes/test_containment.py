"""The cluster can change nothing on this machine, and reach nothing beyond itself."""

from pathlib import Path

from tests.real_nodes.harness.enclosure import FIRST_ID, IDS, child_running


def test_a_kubelets_root_is_nobody_on_this_machine(control_plane):
    for node in control_plane.nodes:
        kubelet = Path("/proc", str(child_running(node.kubelet, "kubelet")))
        assert (kubelet / "uid_map").read_text().split() == ["0", str(FIRST_ID), str(IDS)]
        assert f"Uid:\t{FIRST_ID}\t{FIRST_ID}\t" in (kubelet / "status").read_text()


def test_no_route_leads_out(control_plane):
    for host in (control_plane.enclosure, *(node.host for node in control_plane.nodes)):
        routes = host.run("ip", "route").splitlines()
        assert {route.partition(".")[0] for route in routes} == {"10"}
    links = control_plane.enclosure.run("ip", "-brief", "link").splitlines()
    own = {"lo", "bridge0", *(f"node{node.number}" for node in control_plane.nodes)}
    assert {link.split()[0].partition("@")[0] for link in links if "UP" in link} == own
