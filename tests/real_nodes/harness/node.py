"""One real node: containerd, a kubelet and kube-proxy, on a host of their own in the enclosure."""

import json

from tests.real_nodes.harness import network
from webhook.kube.resources import NODES
from webhook.sandbox.objects import ZONE

SOCKET = "/run/containerd/containerd.sock"

# A user namespace may not manage cgroups, AppArmor or OOM scores.
_CONTAINERD = """
version = 2
root = "{root}"
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni = {{bin_dir = "{bin}", conf_dir = "{cni}"}}
"""

_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{SOCKET}",
    "clusterDNS": [network.CONTROL_PLANE],
    "clusterDomain": "cluster.local",
    "resolvConf": "",
    # For `kubectl logs` and `exec`. Nothing outside the enclosure can reach a kubelet.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    # With no cgroups, the kubelet's code for resizing a pod can panic when any pod ends.
    "featureGates": {"KubeletInUserNamespace": True, "InPlacePodVerticalScaling": False},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "localStorageCapacityIsolation": False,
    "failSwapOn": False,
    "maxPods": 250,
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    # The disk is this machine's, and an image that was collected could not be pulled again.
    "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
    "imageGCHighThresholdPercent": 100,
    # How soon the node says that it is Ready.
    "nodeStatusUpdateFrequency": "2s",
}


class Node:
    def __init__(self, enclosure, number, name, zone):
        self._enclosure = enclosure
        self.number, self.name, self.zone = number, name, zone
        self.host = enclosure.start_host(name)
        self.host.shell(f"""
            hostname {name}
            for folder in /run /var/log /var/lib; do mount -t tmpfs tmpfs $folder; done
            mount --make-rshared /
        """)
        network.attach(enclosure, self.host, number)

    def start_containerd(self, pause):
        enclosure, name = self._enclosure, self.name
        addresses = {
            "type": "host-local",
            "subnet": network.pod_range(self.number),
            "routes": [{"dst": "0.0.0.0/0"}],
        }
        cni = {
            "cniVersion": "1.0.0",
            "name": "pods",
            "plugins": [{"type": "ptp", "ipam": addresses}],
        }
        config = _CONTAINERD.format(
            root=enclosure.folder(f"{name}-containerd"),
            cni=enclosure.folder(f"{name}-cni"),
            bin=enclosure.bin,
            pause=pause,
        )
        enclosure.write(f"{name}-cni/pods.conflist", json.dumps(cni))
        path = enclosure.write(f"{name}-containerd.toml", config)
        containerd = self.host.start(f"{name}-containerd", "containerd", f"--config={path}")
        containerd.wait_until(lambda: "containerd successfully booted" in containerd.output())

    def load(self, archive):
        with archive.open("rb") as file:
            self.host.run("ctr", "--namespace=k8s.io", "images", "import", "-", stdin=file)

    def join(self, control_plane):
        config = self._enclosure.write(f"{self.name}-kubelet.json", json.dumps(_KUBELET))
        self.kubelet = self.host.start(
            f"{self.name}-kubelet",
            "kubelet",
            f"--config={config}",
            f"--kubeconfig={control_plane.kubeconfig_of(f'system:node:{self.name}')}",
            f"--node-ip={network.node_address(self.number)}",
            f"--node-labels={ZONE}={self.zone}",
        )
        proxy = control_plane.kubeconfig_of("system:kube-proxy")
        network.start_kube_proxy(self.host, self.name, proxy)

    def wait_until_ready(self, client):
        def takes_pods():
            found = client.list(NODES, fields=f"metadata.name={self.name}")
            return found and not found[0]["spec"].get("taints")

        self.kubelet.wait_until(takes_pods, "become Ready")
