"""`ballast serve` in the shapes that tests of serving need: with no cluster, and as a pair."""

import contextlib
import http.client
import json
import signal
import socket
import ssl
import uuid

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.relay import Relay
from tests.support.waiting import eventually
from webhook.kube.client import NotFound
from webhook.kube.resources import LEASES, PODS, SECRETS
from webhook.sandbox import launcher, loopback, objects, shipped
from webhook.sandbox.processes import free_port
from webhook.tls.authority import issue_server, new_authority

JSON = {"Content-Type": "application/json"}


def review(pod=None, *, uid=None, dry_run=False):
    """The AdmissionReview that the API server sends for a new pod."""
    pod = pod or objects.pod("default", "web", spread=objects.spread_by(objects.ZONE))
    return {
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": uid or str(uuid.uuid4()),
            "kind": {"group": "", "version": "v1", "kind": "Pod"},
            "resource": {"group": "", "version": "v1", "resource": "pods"},
            "namespace": pod["metadata"]["namespace"],
            "operation": "CREATE",
            "userInfo": {"username": "someone"},
            "object": pod,
            "oldObject": None,
            "dryRun": dry_run,
        },
    }


def made_up_review(pod, key, domains):
    """A review of a pod like this one that Ballast pins to one of these domains, and never sees."""
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": list(domains)}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "none", "uid": "none"}
    pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    pod["spec"]["affinity"] = {"nodeAffinity": required}
    for constraint in pod["spec"]["topologySpreadConstraints"]:
        constraint["whenUnsatisfiable"] = "ScheduleAnyway"
    return review(pod)


def exchange(connection, body=None, path="/mutate", headers=JSON):
    """One POST with no retry. Returns the response, with its body in `.data`."""
    connection.request("POST", path, json.dumps(review()) if body is None else body, headers)
    response = connection.getresponse()
    response.data = response.read()
    return response


def pin_of(cluster, app="probe"):
    """The zone that a pod would be pinned to now, through the API server, or None."""
    pod = objects.pod(cluster.namespace, app, spread=objects.spread_by(objects.ZONE))
    admitted = cluster.client.create(PODS, pod, dry_run=True)
    return admitted["spec"].get("nodeSelector", {}).get(objects.ZONE)


def forget(sandbox, *, lease=False, secret=False):
    """Remove what earlier replicas left, so that the next ones start from nothing."""
    for wanted, resource, name in ((lease, LEASES, "ballast"), (secret, SECRETS, "ballast-tls")):
        with contextlib.suppress(NotFound):
            if wanted:
                sandbox.client.delete(resource, name, shipped.NAMESPACE)


def kubeconfig_through(relay, kubeconfig):
    """A copy of a kubeconfig whose server is the relay."""
    config = yaml.safe_load(kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{relay.port}"
    path = kubeconfig.with_name(f"through-{relay.port}.kubeconfig")
    path.write_text(yaml.safe_dump(config))
    return path


def unreachable_kubeconfig(directory):
    """With a CA, as in a pod. Without one, every attempt of every watch reads the system's."""
    authority, _ = new_authority().write(directory, "down")
    cluster = {
        "server": f"https://127.0.0.1:{free_port()}",
        "certificate-authority": str(authority),
    }
    config = {
        "current-context": "down",
        "contexts": [{"name": "down", "context": {"cluster": "down", "user": "nobody"}}],
        "clusters": [{"name": "down", "cluster": cluster}],
        "users": [{"name": "nobody", "user": {"token": "none"}}],
    }
    path = directory / "down.kubeconfig"
    path.write_text(yaml.safe_dump(config))
    return path


class Alone:
    """A replica with certificate files and a cluster that is down, so it fails open."""

    def __init__(self, processes, directory, *flags):
        self.port, self.ops_port = free_port(), free_port()
        self.directory = directory
        self.authority = new_authority()
        self.ca_file, _ = self.authority.write(directory, "ca")
        certificate, key = issue_server(self.authority, ["127.0.0.1"]).write(directory, "tls")
        self.process = processes.start(
            "ballast",
            [
                *launcher.COMMAND,
                "serve",
                f"--kubeconfig={unreachable_kubeconfig(directory)}",
                f"--listen=127.0.0.1:{self.port}",
                f"--ops-listen=127.0.0.1:{self.ops_port}",
                f"--tls-cert-file={certificate}",
                f"--tls-key-file={key}",
                *flags,
            ],
        )
        self.process.wait_until(lambda: loopback.answers(self.ops_port, "/healthz"))

    def tcp(self):
        return socket.create_connection(("127.0.0.1", self.port), 30)

    def tls(self, identity=None):
        context = ssl.create_default_context(cafile=self.ca_file)
        if identity:
            context.load_cert_chain(*identity.write(self.directory, "caller"))
        return context.wrap_socket(self.tcp(), server_hostname="127.0.0.1")

    def connection(self, identity=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.sock, connection.auto_open = self.tls(identity), 0
        return connection

    def post(self, body=None, path="/mutate", identity=None):
        with contextlib.closing(self.connection(identity)) as connection:
            return exchange(connection, body, path)

    def metric(self, name, **labels):
        text = loopback.get(self.ops_port, "/metrics")[1].decode()
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def logs(self):
        return [json.loads(line) for line in self.process.output().split("\n")[:-1]]


class Pair:
    """Two replicas with leader election, behind a balancer on the port that the webhooks call."""

    def __init__(self, sandbox, port, *flags):
        self.sandbox = sandbox
        self.flags = ("--leader-elect", "--drain=3s", *flags)  # It also bounds a hand-over.
        self.replicas = [launcher.Replica(sandbox), launcher.Replica(sandbox)]
        self.balancer = Relay([], port)

    def __enter__(self):
        forget(self.sandbox, lease=True)
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(self.balancer)
            for replica in self.replicas:
                cleanup.callback(replica.kill)
                replica.start(*self.flags, wait=False)
            for replica in self.replicas:
                self._admit(replica)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def leader(self):
        def leaders():
            running = [replica for replica in self.replicas if replica.running]
            return [r for r in running if r.metric("ballast_leader")]

        (leader,) = eventually(leaders)
        return leader

    def wait_until_called(self):
        """The API server keeps its connection to one replica, so for a moment it is given one."""
        leader, backends = self.leader(), self.balancer.backends
        self.balancer.backends = [leader.port]
        launcher.wait_until_called(leader)
        self.balancer.backends = backends

    def follower(self):
        leader = self.leader()
        return next(replica for replica in self.replicas if replica is not leader)

    def restart(self, replica, number=signal.SIGTERM):
        """Signal a replica, and replace it. As in a Service, traffic leaves it after the signal."""
        replica.process.send_signal(number)
        self.balancer.backends.remove(replica.port)
        eventually(lambda: not replica.running)
        status = replica.process.returncode
        replica.start(*self.flags, wait=False)
        self._admit(replica)
        return status

    def _admit(self, replica):
        replica.process.wait_until(lambda: replica.ready, "become ready")
        self.balancer.backends.append(replica.port)
