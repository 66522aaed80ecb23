"""The enclosure's addresses: hosts on one bridge, and a routed /24 of pods on each node."""

CONTROL_PLANE = "10.200.0.1"
SERVICES = "10.96.0.0/16"
API_SERVICE = "10.96.0.1"


def node_address(number):
    return f"10.200.0.{10 + number}"


def pod_range(number):
    return f"10.244.{number}.0/24"


def add_bridge(enclosure):
    # There is no default route. kube-proxy redirects a Service's address only if it has a route.
    enclosure.shell(f"""
        ip link add bridge0 type bridge
        ip address add {CONTROL_PLANE}/24 dev bridge0
        ip link set bridge0 up
        ip route add {SERVICES} dev bridge0
    """)


def attach(enclosure, host, number):
    """Plug a node into the bridge. Process 1 is the enclosure's first, which has the bridge."""
    host.shell(f"""
        ip link add eth0 type veth peer name node{number} netns 1
        ip address add {node_address(number)}/24 dev eth0
        ip link set lo up
        ip link set eth0 up
        ip route add {SERVICES} dev eth0
        echo 1 > /proc/sys/net/ipv4/ip_forward
    """)
    enclosure.shell(f"ip link set node{number} master bridge0 up")


def route_to_pods(host, nodes):
    for node in nodes:
        host.run("ip", "route", "add", pod_range(node.number), "via", node_address(node.number))


def start_kube_proxy(host, name, kubeconfig):
    return host.start(
        f"{name}-kube-proxy",
        "kube-proxy",
        f"--kubeconfig={kubeconfig}",
        f"--hostname-override={name}",
        "--proxy-mode=iptables",
        "--masquerade-all",
        # Each of these would set a sysctl or an OOM score that a user namespace may not.
        "--conntrack-max-per-core=0",
        "--conntrack-tcp-timeout-established=0",
        "--conntrack-tcp-timeout-close-wait=0",
        "--iptables-localhost-nodeports=false",
        "--oom-score-adj=0",
    )
