"""etcd, the three control plane components and cluster DNS, inside the enclosure.

Unlike the sandbox's, this control plane runs every controller and default admission plugin. Its
CA has no key identifiers, like an old EKS cluster's, which the image's Python refuses by default.
"""

import json
import secrets
import ssl

from tests.real_nodes.harness import network, tools
from tests.support.old_authority import without_key_identifiers
from webhook.kube.client import connect
from webhook.kube.resources import NAMESPACES, SERVICE_ACCOUNTS
from webhook.sandbox import loopback

PORT = 6443

_ETCD = "http://127.0.0.1:2379"
_SERVICE_ACCOUNTS_REQUESTS = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}


class ControlPlane:
    """`client`, `kubeconfig` and `kubectl` are the administrator's, through a published port."""

    def __init__(self, enclosure, nodes):
        self.enclosure, self.nodes = enclosure, nodes
        self.directory = enclosure.directory
        self._groups = {
            "admin": "system:masters",
            "system:kube-scheduler": "",
            "system:kube-proxy": "",
            **{f"system:node:{node.name}": "system:nodes" for node in nodes},
        }
        self._tokens = {user: secrets.token_hex(16) for user in self._groups}
        self._write_certificates()

        self._start("etcd", f"--data-dir={self.directory / 'etcd'}", "--unsafe-no-fsync")
        api_server = self._start_api_server()
        port = enclosure.publish(PORT)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(self._ca)
        api_server.wait_until(lambda: loopback.answers(port, "/readyz", tls))
        self.kubeconfig = self._write_kubeconfig("outside", "admin", f"127.0.0.1:{port}")
        self.client = connect(self.kubeconfig)

        admin = self.kubeconfig_of("admin")
        self.controller_manager = self._start_controller_manager(admin)
        scheduler = self.kubeconfig_of("system:kube-scheduler")
        self._start(
            "kube-scheduler", f"--kubeconfig={scheduler}", "--leader-elect=false", "--secure-port=0"
        )
        # The API server calls webhooks at their Service's address.
        network.start_kube_proxy(
            enclosure, "control-plane", self.kubeconfig_of("system:kube-proxy")
        )
        corefile = f"cluster.local {{\n kubernetes {{\n kubeconfig {admin} real\n }}\n}}\n"
        self._start("coredns", f"-conf={enclosure.write('Corefile', corefile)}")

    def kubectl(self, *arguments, stdin=None):
        flags = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.directory / 'kubectl'}"]
        kubectl = tools.kubernetes() / "kubectl"
        env = {"HOME": str(self.directory)}
        return tools.run(kubectl, *flags, *arguments, input=stdin or "", env=env)

    def add_namespace(self, name, labels=None):
        """Create a namespace and wait until it takes pods."""
        self.client.create(NAMESPACES, {"metadata": {"name": name, "labels": labels or {}}})
        self.controller_manager.wait_until(lambda: self.client.list(SERVICE_ACCOUNTS, name))

    def kubeconfig_of(self, user):
        """For a program inside the enclosure."""
        name = user.replace(":", "-")
        return self._write_kubeconfig(name, user, f"{network.CONTROL_PLANE}:{PORT}")

    def crashes(self):
        """The end of the log of each program that has stopped. Nothing restarts them."""
        hosts = (self.enclosure, *(node.host for node in self.nodes))
        stopped = [each for host in hosts for each in host.started if not each.running]
        return [f"{each.name} stopped: {each.output()[-3000:]}" for each in stopped]

    def audit_events(self):
        """Every request that a service account has made so far."""
        lines = (self.directory / "audit.log").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def _write_certificates(self):
        authority, serving = without_key_identifiers(
            "127.0.0.1", network.CONTROL_PLANE, network.API_SERVICE
        )
        self._ca = self.enclosure.write("ca.crt", authority.certificate_pem)
        self._certificate = self.enclosure.write("serving.crt", serving.certificate_pem)
        self._key = self.enclosure.write("serving.key", serving.key_pem)

    def _write_kubeconfig(self, name, user, address):
        path = self.directory / f"{name}.kubeconfig"
        cluster = {"server": f"https://{address}", "certificate-authority": str(self._ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "real",
            "clusters": [{"name": "real", "cluster": cluster}],
            "users": [{"name": "real", "user": {"token": self._tokens[user]}}],
            "contexts": [{"name": "real", "context": {"cluster": "real", "user": "real"}}],
        }
        return path if path.exists() else self.enclosure.write(path.name, json.dumps(config))

    def _start_api_server(self):
        write = self.enclosure.write
        tokens = "".join(
            f"{self._tokens[user]},{user},{user},{group}".rstrip(",") + "\n"
            for user, group in self._groups.items()
        )
        return self._start(
            "kube-apiserver",
            f"--etcd-servers={_ETCD}",
            f"--advertise-address={network.CONTROL_PLANE}",
            f"--secure-port={PORT}",
            f"--tls-cert-file={self._certificate}",
            f"--tls-private-key-file={self._key}",
            f"--service-cluster-ip-range={network.SERVICES}",
            "--authorization-mode=Node,RBAC",
            f"--token-auth-file={write('tokens.csv', tokens)}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._certificate}",
            f"--service-account-signing-key-file={self._key}",
            "--kubelet-preferred-address-types=InternalIP",
            f"--audit-policy-file={write('audit.json', json.dumps(_SERVICE_ACCOUNTS_REQUESTS))}",
            f"--audit-log-path={self.directory / 'audit.log'}",
        )

    def _start_controller_manager(self, kubeconfig):
        return self._start(
            "kube-controller-manager",
            f"--kubeconfig={kubeconfig}",
            f"--root-ca-file={self._ca}",
            f"--service-account-private-key-file={self._key}",
            f"--flex-volume-plugin-dir={self.directory / 'flex'}",
            "--kube-api-qps=200",
            "--kube-api-burst=200",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def _start(self, program, *flags):
        return self.enclosure.start(program, program, *flags)
