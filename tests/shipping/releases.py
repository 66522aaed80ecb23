"""A real Helm release in the sandbox. Its containers run as processes, with their pod's rights."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.support.commands import run_ballast
from tests.support.helm import CHART, helm
from tests.support.waiting import eventually
from tests.support.workload import is_running
from webhook.kube.resources import DEPLOYMENTS, PODS
from webhook.sandbox import launcher, loopback
from webhook.sandbox.processes import free_port

_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}
# A post-renderer, so that the API server never has a ClusterIP to dial.
_ON_LOOPBACK = """
import sys, yaml
from webhook.sandbox.shipped import on_loopback
items = filter(None, yaml.load_all(sys.stdin, yaml.CSafeLoader))
yaml.dump_all((on_loopback(item, int(sys.argv[1])) for item in items), sys.stdout, yaml.CSafeDumper)
"""


def audit_flags(folder):
    (folder / "policy.json").write_text(json.dumps(_AUDIT_POLICY))
    return [f"--audit-policy-file={folder}/policy.json", f"--audit-log-path={folder}/audit.log"]


class Release:
    def __init__(self, sandbox, folder, namespace, name="ballast"):
        self.sandbox, self.namespace, self.name = sandbox, namespace, name
        self.port = free_port()
        self.processes = []
        self._plugins = folder / "plugins"
        (self._plugins / "loopback").mkdir(parents=True)
        (folder / "loopback.py").write_text(_ON_LOOPBACK)
        command = {"command": sys.executable, "args": [f"{folder}/loopback.py", str(self.port)]}
        plugin = {
            "apiVersion": "v1",
            "type": "postrenderer/v1",
            "name": "loopback",
            "version": "1.0.0",
            "runtime": "subprocess",
            "runtimeConfig": {"platformCommand": [command]},
        }
        (self._plugins / "loopback" / "plugin.yaml").write_text(json.dumps(plugin))

    def helm(self, verb, *arguments, values=None):
        return helm(
            *(verb, "ballast", *arguments, f"--namespace={self.namespace}"),
            values=values,
            kubeconfig=self.sandbox.kubeconfig,
            env={"HELM_PLUGINS": str(self._plugins)},
        )

    def apply(self, verb, values, *flags, chart=CHART):
        return self.helm(verb, chart, "--post-renderer=loopback", *flags, values=values)

    def pod_spec(self):
        deployment = self.sandbox.client.get(DEPLOYMENTS, self.name, self.namespace)
        return deployment["spec"]["template"]["spec"]

    def start(self):
        """Run each container of the Deployment as it stands, and wait for the webhook."""
        self.stop()
        pod = self.pod_spec()
        kubeconfig = self.sandbox.kubeconfig_for(self.namespace, pod["serviceAccountName"])
        ports = [free_port() for _ in pod["containers"]]
        for container, ops in zip(pod["containers"], ports, strict=True):
            args = [each.replace("$(POD_NAMESPACE)", self.namespace) for each in container["args"]]
            args += [f"--kubeconfig={kubeconfig}", f"--ops-listen=127.0.0.1:{ops}"]
            if "serve" in args:
                args += [f"--{flag}=127.0.0.1:{self.port}" for flag in ("listen", "advertise")]
                args += ["--drain=0s"]
            env = {each["name"]: each["value"] for each in container["env"] if "value" in each}
            argv = [*launcher.COMMAND, *args]
            self.processes.append(self.sandbox.processes.start(container["name"], argv, env))
        for process, ops in zip(self.processes, ports, strict=True):
            process.wait_until(lambda ops=ops: loopback.answers(ops, "/readyz"), "become ready")

    def stop(self):
        while self.processes:
            self.processes.pop().terminate()

    def test(self, *flags):
        """`helm test`, with this process as the test pod's kubelet. Returns its process."""
        client = self.sandbox.client
        label = "app.kubernetes.io/name=ballast-test"
        before = [pod["metadata"]["uid"] for pod in client.list(PODS, labels=label)]

        def started():
            pods = filter(is_running, client.list(PODS, labels=label))
            return running.done() or [pod for pod in pods if pod["metadata"]["uid"] not in before]

        with ThreadPoolExecutor() as pool:
            running = pool.submit(self.helm, "test", "--timeout=60s")
            pods = eventually(started)
            assert not running.done(), running.result()
            (pod,) = pods
            spec = pod["spec"]
            kubeconfig = self.sandbox.kubeconfig_for(self.namespace, spec["serviceAccountName"])
            done = run_ballast(*spec["containers"][0]["args"], f"--kubeconfig={kubeconfig}", *flags)
            status = {"status": {"phase": "Failed" if done.returncode else "Succeeded"}}
            client.patch(
                PODS, pod["metadata"]["name"], status, self.namespace, subresource="status"
            )
            assert (running.exception() is None) == (done.returncode == 0), running.exception()
        return done

    def doctor(self, *flags):
        done = run_ballast("doctor", f"--kubeconfig={self.sandbox.kubeconfig}", "-ojson", *flags)
        return {each["check"]: each for each in json.loads(done.stdout)["checks"]}

    def may(self, verb, resource, subresource=""):
        account = f"system:serviceaccount:{self.namespace}:{self.name}"
        attributes = {"verb": verb, "resource": resource, "subresource": subresource}
        review = {"spec": {"user": account, "resourceAttributes": attributes}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return json.loads(self.sandbox.client.request("POST", path, review))["status"]["allowed"]
